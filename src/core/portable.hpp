// What code shared by the host, the GPU and the per-instruction-set leaves builds on.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>

#include "motes/detail/shared.hpp"

/// For lambdas that are called twice so that each copy is compiled with different constants.
#define MOTES_INLINE __attribute__((always_inline))

#ifdef __CUDACC__
#define MOTES_SHARED_RARE __host__ __device__ __noinline__
#else
#define MOTES_SHARED_RARE inline
#endif

namespace motes {

using detail::Sets;
using std::int16_t;
using std::int32_t;
using std::int64_t;
using std::uint32_t;
using std::uint64_t;

inline constexpr bool built_with_cuda = MOTES_WITH_CUDA;

/// Infinity, or the largest integer.
template <class T>
inline constexpr T unbounded =
    std::numeric_limits<T>::has_infinity ? std::numeric_limits<T>::infinity()
                                         : std::numeric_limits<T>::max();

MOTES_SHARED constexpr int64_t ceil_div(int64_t value, int64_t divisor) {
  return (value + divisor - 1) / divisor;
}

MOTES_SHARED constexpr int64_t round_up(int64_t value, int64_t multiple) {
  return ceil_div(value, multiple) * multiple;
}

template <class T>
MOTES_SHARED T square(T value) {
  return value * value;
}

template <class T>
MOTES_SHARED bool is_finite(T value) {
  return std::abs(value) < unbounded<T>;
}

/// 2^exponent, for the exponents of normal doubles.
MOTES_SHARED double power_of_two(int exponent) {
  return std::bit_cast<double>(static_cast<uint64_t>(exponent + 1023) << 52);
}

/// Maps doubles to integers of the same order, and back, for integer atomics and radix sorts.
MOTES_SHARED long long to_ordered(double value) {
  const auto bits = std::bit_cast<long long>(value);
  return bits < 0 ? bits ^ unbounded<long long> : bits;
}

MOTES_SHARED double from_ordered(long long key) {
  return std::bit_cast<double>(key < 0 ? key ^ unbounded<long long> : key);
}

/// An unsigned number, as wide as T, that sorts as `value` does.
template <class T>
MOTES_SHARED uint64_t sort_key(T value) {
  using Bits = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
  constexpr Bits sign = Bits{1} << (8 * sizeof(T) - 1);
  const auto bits = std::bit_cast<Bits>(value);
  return (bits & sign) != 0 ? static_cast<Bits>(~bits) : bits | sign;
}

/// The number of bits up to the highest set one.
MOTES_SHARED int bit_length(uint64_t value) {
#ifdef __CUDA_ARCH__
  return 64 - __clzll(static_cast<long long>(value));
#else
  return std::bit_width(value);
#endif
}

MOTES_SHARED int count_bits(uint32_t value) {
#ifdef __CUDA_ARCH__
  return __popc(value);
#else
  return __builtin_popcount(value);
#endif
}

/// The first index below `count` at which a monotonic test holds, or else `count`.
template <class Test>
MOTES_SHARED int64_t first_where(int64_t count, Test holds) {
  int64_t first = 0;
  while (count > 0) {
    const int64_t half = count / 2;
    const bool found = holds(first + half);
    first += found ? 0 : half + 1;
    count = found ? half : count - half - 1;
  }
  return first;
}

/// Part number `part` of [0, count) cut into `parts` nearly equal ranges.
MOTES_SHARED Range<int64_t> share_of(int64_t count, int64_t part, int64_t parts) {
  const int64_t length = ceil_div(count, parts);
  return {.begin = std::min(part * length, count), .end = std::min((part + 1) * length, count)};
}

}  // namespace motes
