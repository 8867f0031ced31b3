#include "sum/cpu_leaves.hpp"

#include "core/prefetch.hpp"
#include "core/simd.hpp"

namespace motes::sums {
namespace {

using simd::Vec;

/// The hardware prefetcher stops at each 4 KB page, so ask for the next one.
template <class T>
void prefetch_ahead(const T* values, int count) {
  constexpr int distance = 4096 / sizeof(T);
  constexpr int line = 64 / sizeof(T);
  for (int i = 0; i < count; i += line) prefetch(values + distance + i);
}

/// Adds in double precision, which is exact if the exponents lie close enough together.
bool try_floats(const float* values, int count, ExactSum& total) {
  constexpr int chains = 8;  // enough to hide the latency of an addition
  constexpr int step = chains * simd::lanes<double>;
  constexpr int widest_spread = 53 - 24 - std::countr_zero<unsigned>(block_length / step);

  Vec<double> sums[chains]{};
  Vec<uint32_t> largest{};
  Vec<uint32_t> smallest = ~Vec<uint32_t>{};
  for (int i = 0; i < count; i += step) {
    prefetch_ahead(values + i, step);
#pragma GCC unroll 8
    for (int k = 0; k < step; k += simd::lanes<float>) {
      const auto magnitude = simd::bits_as<uint32_t>(simd::load(values + i + k)) << 1;
      largest = simd::max(largest, magnitude);
      smallest = simd::min(smallest, magnitude - 1);  // zeros wrap round, and so do not count
    }
#pragma GCC unroll 8
    for (int k = 0; k < chains; ++k) {
      sums[k] += simd::load_as_doubles(values + i + k * simd::lanes<double>);
    }
  }

  const int highest = static_cast<int>(simd::reduce_max(largest) >> 24);
  const int lowest = static_cast<int>(simd::reduce_min(smallest) >> 24);
  if (highest == 0xff || highest - lowest > widest_spread) return false;
  const Scaled unit = scale_float_total(0, lowest);
  Vec<int64_t> multiples{};
  for (const Vec<double>& sum : sums) {
    multiples += __builtin_convertvector(sum * power_of_two(1074 - unit.position), Vec<int64_t>);
  }
  total.add(Scaled{.value = simd::reduce_add(multiples), .position = unit.position});
  return true;
}

bool try_doubles(const double* values, int count, Window window, ExactSum& total) {
  constexpr int step = 16;
  const auto shifter = simd::bits_as<uint64_t>(simd::broadcast(window.upper_shifter()));

  Vec<uint64_t> upper{};
  Vec<uint64_t> lower{};
  Vec<uint64_t> changed{};
  Vec<uint64_t> residue{};
  for (int i = 0; i < count; i += step) {
    prefetch_ahead(values + i, step);
#pragma GCC unroll 8
    for (int k = 0; k < step; k += simd::lanes<double>) {
      const auto cut = window.cut(simd::load(values + i + k));
      upper += simd::bits_as<uint64_t>(cut.upper);
      lower += simd::bits_as<uint64_t>(cut.lower);
      changed |= simd::bits_as<uint64_t>(cut.upper) ^ shifter;
      residue |= simd::bits_as<uint64_t>(cut.residue);
    }
  }

  // A value too large for the window changes the shifter's sign or exponent.
  if (simd::reduce_or(changed >> 52 | residue << 1) != 0) return false;
  total.add(window.upper_total(simd::reduce_add(upper), count));
  total.add(window.lower_total(simd::reduce_add(lower), count));
  return true;
}

}  // namespace

template <Isa>
Leaves Leaves::build() {
  return {.try_floats = sums::try_floats, .try_doubles = sums::try_doubles};
}

template Leaves Leaves::build<simd::isa>();

}  // namespace motes::sums
