#include "mean_shift/lists.hpp"

#include "core/arrays.hpp"
#include "core/dispatch.hpp"
#include "core/for_each.hpp"

namespace motes::shift {

constexpr int64_t hashing_grain = 4096;

List weighted_rows(Call& call, int64_t rows, const double* weights) {
  auto list = call.scratch<int32_t>(rows);
  const auto flags = call.scratch<bool>(rows);
  for_each(call, rows, ListRows{weights, list.data(), flags.data()});
  return weights == nullptr ? std::move(list) : select_flagged(call, list, flags.data());
}

Array<bool, 1> flag_distinct(Call& call, Rows rows, View<const int32_t, 1> list, int32_t* leaders,
                             const Stage* stages) {
  const uint64_t size = std::bit_ceil<uint64_t>(2 * list.size());
  const auto table = scratch_of_bytes<int32_t>(call, static_cast<int64_t>(size), 0xff);
  const auto slots = call.scratch<int32_t*>(list.size());
  auto flags = call.scratch<bool>(list.size());
  for_each(call, list.size(),
           InsertRows{{rows, table.data(), size - 1}, list.data(), stages, slots.data()},
           hashing_grain);
  for_each(call, list.size(), FindLeaders{list.data(), slots.data(), leaders, flags.data()},
           hashing_grain);
  return flags;
}

Sets sets_in(Call& call, Sets sets, View<const int32_t, 1> list, Holdings& holdings) {
  if (sets.offsets == nullptr) return {nullptr, 1, list.size()};
  auto* const offsets = holdings.allocate<int64_t>(call, sets.count + 1);
  for_each(call, sets.count + 1, FindSetBounds{sets, list.data(), list.size(), offsets});
  return {offsets, sets.count, list.size()};
}

List along_curve(Call& call, Rows rows, View<const int32_t, 1> list) {
  const auto keys = call.scratch<uint64_t>(list.size());
  for_each(call, list.size(), MakeCurveKeys{rows, list.data(), keys.data()}, hashing_grain);
  return sort_by_key(call, keys, list.data(),
                     CurveKey::bits + bit_length(std::max(rows.sets.count - 1, 0)));
}

Rows allocate_rows(const Call& call, Sets sets, int width, Holdings& holdings) {
  return {holdings.allocate<double>(call, sets.rows * width), sets, width};
}

Support allocate_support(const Call& call, Sets sets, int width, Summing summing,
                         Holdings& holdings) {
  Support support{nullptr, column_stride(sets.rows), sets, width, summing};
  const int64_t values = support.stride * (width + support.term_count());
  support.columns = holdings.keep(scratch_of_bytes<double>(call, values, 0));
  return support;
}

}  // namespace motes::shift
