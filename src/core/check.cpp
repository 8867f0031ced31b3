#include "core/check.hpp"

#include "core/for_each.hpp"

namespace motes {

Sets unchecked_sets(Call& call, std::string_view name, View<const int64_t, 1> offsets, int64_t rows,
                    int32_t most_sets) {
  const int64_t sets = offsets.size() - 1;
  require(sets >= 0, name, " is empty; it needs one more entry than there are sets");
  require(sets <= most_sets, name, " describes ", sets, " sets, but at most ", most_sets,
          " are supported");
  require(sets > 0 || rows == 0, name, " describes no set, but there are ", rows, " rows");
  return {.offsets = call.input(offsets).data(), .count = static_cast<int32_t>(sets), .rows = rows};
}

Sets checked_sets(Call& call, std::string_view name,
                  const std::optional<View<const int64_t, 1>>& offsets, int64_t rows,
                  int32_t most_sets) {
  if (!offsets) return {.offsets = nullptr, .count = 1, .rows = rows};
  const Sets checked = unchecked_sets(call, name, *offsets, rows, most_sets);
  const int64_t sets = checked.count;
  // Many offsets on a GPU come to the host only to say what is wrong with them.
  const bool stays_on_gpu = offsets->device().is_cuda() && call.on_gpu() && sets > 4096;
  if (stays_on_gpu && largest(call, sets, Unsoundness{checked}) == 0) return checked;
  const View<const int64_t, 1> host = call.on_host(*offsets);
  require(host[0] == 0, name, " must start at 0, not ", host[0]);
  for (int64_t i = 1; i <= sets; ++i) {
    require(host[i - 1] <= host[i], name, " must not fall, but goes from ", host[i - 1], " to ",
            host[i], " at index ", i);
  }
  require(host[sets] == rows, name, " must end at the number of rows, ", rows, ", not ",
          host[sets]);
  return checked;
}

}  // namespace motes
