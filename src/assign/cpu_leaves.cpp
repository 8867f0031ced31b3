#include "assign/cpu_scanner.hpp"
#include "core/prefetch.hpp"

namespace motes::matching {
namespace {

/// Unless it is `Careful`, it returns false and adds nothing if some cost may not be finite.
template <bool Careful, class Cost>
MOTES_SHARED bool add_to_survey(const Cost* costs, int32_t count, Survey<Cost>& survey) {
  using Costs = Vec<Cost>;
  Costs least[4];
  Costs most[4];
  Costs sums[4]{};
  for (int chain = 0; chain < 4; ++chain) {
    least[chain] = simd::broadcast(survey.least);
    most[chain] = simd::broadcast(survey.most);
  }
  decltype(Costs{} < Costs{}) plus{};
  decltype(plus) minus{};
  for_each_vector<simd::lanes<Cost>>(count, [&](int32_t j, int chain) {
    if (chain % 2 == 0) prefetch(reinterpret_cast<const char*>(costs + j) + 4096);
    Costs values = simd::load(costs + j);
    if constexpr (Careful) {
      plus |= ~(values < unbounded<Cost>);
      minus |= ~(values > -unbounded<Cost>);
      values += values * 0;  // infinities become NaN, which min and max pass over
    } else if constexpr (std::is_floating_point_v<Cost>) {
      sums[chain] += values;
    }
    least[chain] = simd::min(values, least[chain]);
    most[chain] = simd::max(values, most[chain]);
  });
  if (simd::reduce_add((sums[0] + sums[1]) + (sums[2] + sums[3])) * 0 != 0) return false;
  survey.merge(
      {simd::reduce_min(simd::min(simd::min(least[0], least[1]), simd::min(least[2], least[3]))),
       simd::reduce_max(simd::max(simd::max(most[0], most[1]), simd::max(most[2], most[3]))),
       simd::sign_bits(plus) != 0, simd::sign_bits(minus) != 0});
  return true;
}

template <class Cost>
void survey(const Cost* costs, int32_t count, Survey<Cost>& survey) {
  const bool has_gaps = survey.plus_infinity || survey.minus_infinity;
  if (!has_gaps && add_to_survey<false>(costs, count, survey)) return;
  if constexpr (std::is_floating_point_v<Cost>) add_to_survey<true>(costs, count, survey);
}

template <class Cost>
void scan(const Cost* costs, int32_t count, double factor, const double* v, int32_t start,
          double* minima, const Cost* upcoming, Shortlist& list) {
  if (v == nullptr) {
    fill_list(Scanner<Cost, false>(costs, count, factor, v, minima), start, upcoming, list);
  } else {
    fill_list(Scanner<Cost, true>(costs, count, factor, v, minima), start, upcoming, list);
  }
}

MOTES_SHARED Doubles listed_reduced(const Shortlist& list, const double* v, int slot) {
  return simd::load(list.prices + slot) - simd::gather(v, list.columns + slot);
}

BestTwo best_two(const Shortlist& list, const double* v) {
  constexpr int vectors = Shortlist::capacity / lanes;
  Doubles reduced[vectors];
  Doubles best = simd::broadcast(far<double>);
  Doubles second = best;
#pragma GCC unroll 12
  for (int k = 0; k < vectors; ++k) {
    reduced[k] = listed_reduced(list, v, k * lanes);
    second = simd::min(second, simd::max(best, reduced[k]));
    best = simd::min(best, reduced[k]);
  }
  const Doubles least = simd::broadcast(simd::reduce_min(best));
  Mask slots = 0;
#pragma GCC unroll 12
  for (int k = 0; k < vectors; ++k) slots |= simd::less_equal(reduced[k], least) << k * lanes;
  const double runner_up = simd::reduce_min(best == least ? second : best);
  return {least[0], (slots & (slots - 1)) != 0 ? least[0] : runner_up, __builtin_ctz(slots), slots};
}

uint32_t promising_slots(const Shortlist& list, const double* v, const double* distances,
                         double base, double horizon) {
  Mask slots = 0;
  for (int slot = 0; slot < list.count; slot += lanes) {
    const Doubles distance = listed_reduced(list, v, slot) + base;
    slots |= (simd::less(distance, simd::gather(distances, list.columns + slot)) &
              simd::less_equal(distance, simd::broadcast(horizon)))
             << slot;
  }
  return slots;
}

template <class Cost>
int32_t promising_columns(const Cost* costs, int32_t count, double factor, const double* v,
                          const double* distances, double base, double horizon, int32_t* columns) {
  const Pricing<double> pricing{factor, 0, 0};
  int32_t listed = 0;
  for (int32_t next = 0; next < count; next += lanes) {
    const int32_t j = std::min(next, count - lanes);
    const Doubles distance = load_reduced(costs + j, pricing, simd::load(v + j)) + base;
    const Mask found = simd::less(distance, simd::load(distances + j)) &
                       simd::less_equal(distance, simd::broadcast(horizon));
    simd::for_each_bit(found >> (next - j), [&](int lane) { columns[listed++] = next + lane; });
  }
  return listed;
}

}  // namespace

template <class Cost>
template <Isa>
Leaves<Cost> Leaves<Cost>::build() {
  return {matching::survey<Cost>, matching::scan<Cost>, matching::best_two,
          matching::promising_slots, matching::promising_columns<Cost>};
}

#define MOTES_INSTANTIATE(Cost) template Leaves<Cost> Leaves<Cost>::build<simd::isa>();
MOTES_FOR_EACH_COST(MOTES_INSTANTIATE)

}  // namespace motes::matching
