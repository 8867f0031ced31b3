// Prices as vectors. For leaf files only.
#pragma once

#include "assign/cpu_leaves.hpp"
#include "core/simd.hpp"

namespace motes::matching {
namespace {

using simd::Mask;
using simd::Vec;
using Doubles = Vec<double>;

constexpr int lanes = simd::lanes<double>;

/// price − v for a vector of columns.
template <class Cost, class Dual>
MOTES_SHARED Vec<Dual> load_reduced(const Cost* costs, const Pricing<Dual>& pricing, Vec<Dual> v) {
  if constexpr (std::is_integral_v<Dual>) {
    const auto shifted =
        __builtin_convertvector(simd::load<Cost, lanes>(costs), Vec<Dual>) - pricing.origin;
    return (pricing.factor < 0 ? -shifted : shifted) - v;
  } else {
    return simd::rough_fma(simd::load_as_doubles(costs), simd::broadcast(pricing.factor), -v);
  }
}

/// Calls `visit(column, chain)` for vectors that cover a row. The last may overlap the one before.
/// `chain` cycles through 0 to 3, as a constant, so that running minima need not wait for each
/// other.
template <int Lanes = lanes, class Visit>
MOTES_SHARED void for_each_vector(int32_t count, Visit visit) {
  int32_t column = 0;
  for (; column + 4 * Lanes <= count; column += 4 * Lanes) {
#pragma GCC unroll 4
    for (int chain = 0; chain < 4; ++chain) visit(column + chain * Lanes, chain);
  }
  for (; column < count; column += Lanes) visit(std::min(column, count - Lanes), 0);
}

template <class Dual>
class RunningMinimum {
 public:
  MOTES_SHARED void add(Vec<Dual> values, int chain) {
    chains_[chain] = simd::min(values, chains_[chain]);
  }
  MOTES_SHARED Dual result() const {
    return simd::reduce_min(
        simd::min(simd::min(chains_[0], chains_[1]), simd::min(chains_[2], chains_[3])));
  }

 private:
  Vec<Dual> chains_[4] = {simd::broadcast(far<Dual>), simd::broadcast(far<Dual>),
                          simd::broadcast(far<Dual>), simd::broadcast(far<Dual>)};
};

}  // namespace
}  // namespace motes::matching
