// Compiler vector types at the native width, and the few operations that they lack. For leaf files
// only: everything here has internal linkage, because its meaning depends on the compiler flags.
#pragma once

#include <array>
#include <cstring>
#include <type_traits>
#include <utility>

#include "core/dispatch.hpp"
#include "core/portable.hpp"

#ifdef __x86_64__
#include <immintrin.h>
#endif

namespace motes::simd {
namespace {

#if MOTES_LEAF_BYTES == 64
constexpr Isa isa = Isa::avx512;
#define MOTES_X86(name) _mm512_##name
#elif MOTES_LEAF_BYTES == 32
constexpr Isa isa = Isa::avx2;
#define MOTES_X86(name) _mm256_##name
#else
constexpr Isa isa = Isa::baseline;
#ifdef __x86_64__
#define MOTES_X86(name) _mm_##name
#endif
#endif

template <class T>
constexpr int lanes = MOTES_LEAF_BYTES / sizeof(T);

template <class T, int Lanes>
struct VectorOf {
  using Type [[gnu::vector_size(Lanes * sizeof(T))]] = T;
};

template <class T, int Lanes = lanes<T>>
using Vec = typename VectorOf<T, Lanes>::Type;

template <class V>
using LaneOf = std::remove_cvref_t<decltype(V{}[0])>;

/// Bit k stands for lane k.
using Mask = uint32_t;

/// The first `count` lanes, or all 16 or more.
MOTES_SHARED Mask first_lanes(int64_t count) {
  return (Mask{1} << std::min<int64_t>(count, most_lanes)) - 1;
}

template <class T, int Lanes = lanes<T>>
MOTES_SHARED Vec<T, Lanes> load(const T* from) {
  Vec<T, Lanes> vector;
  std::memcpy(&vector, from, sizeof vector);
  return vector;
}

template <class V>
MOTES_SHARED void store(LaneOf<V>* to, V vector) {
  std::memcpy(to, &vector, sizeof vector);
}

template <class T>
MOTES_SHARED Vec<T> broadcast(T value) {
  return value - Vec<T>{};
}

template <class T>
MOTES_SHARED Vec<T> lane_numbers() {
  Vec<T> numbers{};
  for (int lane = 0; lane < lanes<T>; ++lane) numbers[lane] = lane;
  return numbers;
}

template <class To, class V>
MOTES_SHARED Vec<To> bits_as(V vector) {
  return reinterpret_cast<Vec<To>>(vector);
}

/// Loads as many values as a vector of doubles holds. 64-bit integers must be below 2^51.
template <class T>
MOTES_SHARED Vec<double> load_as_doubles(const T* from) {
  const auto narrow = load<T, lanes<double>>(from);
  if constexpr (std::is_same_v<T, int64_t> && isa != Isa::avx512) {
    constexpr double shifter = 0x1.8p52;  // its last mantissa bit is worth 1
    return bits_as<double>(narrow + std::bit_cast<int64_t>(shifter)) - shifter;
  } else {
    return __builtin_convertvector(narrow, Vec<double>);
  }
}

/// Rounds two vectors of doubles into one of floats.
MOTES_SHARED Vec<float> to_floats(Vec<double> low, Vec<double> high) {
#if MOTES_LEAF_BYTES == 64
  return _mm512_insertf32x8(_mm512_castps256_ps512(_mm512_cvtpd_ps(low)), _mm512_cvtpd_ps(high), 1);
#elif MOTES_LEAF_BYTES == 32
  return _mm256_set_m128(_mm256_cvtpd_ps(high), _mm256_cvtpd_ps(low));
#else
  return __builtin_shufflevector(__builtin_convertvector(low, Vec<float, 2>),
                                 __builtin_convertvector(high, Vec<float, 2>), 0, 1, 2, 3);
#endif
}

/// If either is NaN, min and max give the second.
template <class V>
MOTES_SHARED V min(V a, V b) {
#ifdef MOTES_X86
  if constexpr (std::is_same_v<V, Vec<float>>) return MOTES_X86(min_ps)(a, b);
  if constexpr (std::is_same_v<V, Vec<double>>) return MOTES_X86(min_pd)(a, b);
#endif
  return a < b ? a : b;
}

template <class V>
MOTES_SHARED V max(V a, V b) {
#ifdef MOTES_X86
  if constexpr (std::is_same_v<V, Vec<float>>) return MOTES_X86(max_ps)(a, b);
  if constexpr (std::is_same_v<V, Vec<double>>) return MOTES_X86(max_pd)(a, b);
#endif
  return a > b ? a : b;
}

template <class V>
MOTES_SHARED V abs(V vector) {
  return reinterpret_cast<V>(bits_as<uint64_t>(vector) & ~bits_as<uint64_t>(-V{}));
}

/// a·b + c, fused only where that is fast. For filters whose margin allows either, and for
/// exact products.
template <class V>
MOTES_SHARED V rough_fma(V a, V b, V c) {
#if MOTES_LEAF_BYTES > 16
  if constexpr (std::is_same_v<V, Vec<float>>) return MOTES_X86(fmadd_ps)(a, b, c);
  if constexpr (std::is_same_v<V, Vec<double>>) return MOTES_X86(fmadd_pd)(a, b, c);
#endif
  return a * b + c;
}

/// a·b + c, rounded once. Slow on x86 before AVX2.
MOTES_SHARED Vec<double> fma(Vec<double> a, Vec<double> b, Vec<double> c) {
#if MOTES_LEAF_BYTES > 16
  return MOTES_X86(fmadd_pd)(a, b, c);
#else
  return Vec<double>{__builtin_fma(a[0], b[0], c[0]), __builtin_fma(a[1], b[1], c[1])};
#endif
}

/// Adds 1 to the lanes where a < b.
MOTES_SHARED Vec<int32_t> count_where_less(Vec<int32_t> counts, Vec<int32_t> a, Vec<int32_t> b) {
  if constexpr (isa == Isa::avx512) return a < b ? counts + 1 : counts;
  return counts - (a < b);  // cheaper than a blend
}

/// Loads one by one, which beats the gather instructions of many CPUs.
MOTES_SHARED Vec<double> gather(const double* values, const int32_t* indices) {
  return [&]<int... Lane>(std::integer_sequence<int, Lane...>) {
    return Vec<double>{values[indices[Lane]]...};
  }(std::make_integer_sequence<int, lanes<double>>{});
}

/// total + term in the lanes where a ≤ b, and total in the others.
MOTES_SHARED Vec<uint64_t> add_where_less_equal(Vec<uint64_t> total, Vec<uint64_t> term,
                                                Vec<double> a, Vec<double> b) {
  if constexpr (isa == Isa::avx512) return a <= b ? total + term : total;
  return total + (bits_as<uint64_t>(a <= b) & term);  // cheaper than a blend
}

template <class V>
MOTES_SHARED Mask sign_bits(V vector) {
  constexpr bool wide = sizeof(LaneOf<V>) == 8;
#if MOTES_LEAF_BYTES == 64
  return wide ? _mm512_movepi64_mask(bits_as<long long>(vector))
              : _mm512_movepi32_mask(bits_as<long long>(vector));
#elif defined(MOTES_X86)
  return wide ? MOTES_X86(movemask_pd)(bits_as<double>(vector))
              : MOTES_X86(movemask_ps)(bits_as<float>(vector));
#else
  const auto signs = bits_as<std::conditional_t<wide, int64_t, int32_t>>(vector);
  Mask mask = 0;
  for (int lane = 0; lane < lanes<LaneOf<V>>; ++lane) mask |= Mask{signs[lane] < 0} << lane;
  return mask;
#endif
}

template <class V>
MOTES_SHARED Mask less(V a, V b) {
#if MOTES_LEAF_BYTES == 64
  if constexpr (std::is_same_v<V, Vec<float>>) return _mm512_cmp_ps_mask(a, b, _CMP_LT_OQ);
  if constexpr (std::is_same_v<V, Vec<double>>) return _mm512_cmp_pd_mask(a, b, _CMP_LT_OQ);
#endif
  return sign_bits(a < b);
}

template <class V>
MOTES_SHARED Mask less_equal(V a, V b) {
#if MOTES_LEAF_BYTES == 64
  if constexpr (std::is_same_v<V, Vec<float>>) return _mm512_cmp_ps_mask(a, b, _CMP_LE_OQ);
  if constexpr (std::is_same_v<V, Vec<double>>) return _mm512_cmp_pd_mask(a, b, _CMP_LE_OQ);
#endif
  return sign_bits(a <= b);
}

MOTES_SHARED bool any_greater(Vec<int16_t> a, Vec<int16_t> b) {
#if MOTES_LEAF_BYTES == 64
  return _mm512_cmpgt_epi16_mask(bits_as<long long>(a), bits_as<long long>(b)) != 0;
#elif defined(MOTES_X86)
  return MOTES_X86(movemask_epi8)(bits_as<long long>(a > b)) != 0;
#else
  return sign_bits(bits_as<uint64_t>(a > b) != 0) != 0;
#endif
}

/// For each mask of `Lanes` lanes, the AVX2 permutation that moves them to the front.
template <int Lanes>
alignas(32) constexpr auto compress_orders = [] {
  constexpr int words = 8 / Lanes;
  std::array<std::array<int32_t, 8>, 1 << Lanes> orders{};
  for (int mask = 0; mask < 1 << Lanes; ++mask) {
    for (int word = 0, kept = 0; word < 8; ++word) {
      if ((mask >> (word / words) & 1) != 0) orders[mask][kept++] = word;
    }
  }
  return orders;
}();

/// Stores the lanes in `mask` side by side, followed by junk up to a whole vector.
template <class V>
MOTES_SHARED void store_compressed(LaneOf<V>* to, V vector, Mask mask) {
#if MOTES_LEAF_BYTES == 64
  // Merging into `raw` avoids a false dependency that Zen has in the zeroing form.
  const auto raw = bits_as<long long>(vector);
  store(to, reinterpret_cast<V>(sizeof *to == 8 ? _mm512_mask_compress_epi64(raw, mask, raw)
                                                : _mm512_mask_compress_epi32(raw, mask, raw)));
#elif MOTES_LEAF_BYTES == 32
  const auto order = load(compress_orders<lanes<LaneOf<V>>>[mask].data());
  store(to, reinterpret_cast<V>(_mm256_permutevar8x32_epi32(bits_as<long long>(vector),
                                                            bits_as<long long>(order))));
#else
  for (int lane = 0; lane < lanes<LaneOf<V>>; ++lane) {
    *to = vector[lane];
    to += mask >> lane & 1;
  }
#endif
}

MOTES_SHARED int count(Mask mask) { return __builtin_popcount(mask); }

/// Calls `visit` with the number of each set bit, lowest first.
template <class Visit>
MOTES_SHARED void for_each_bit(uint64_t bits, Visit visit) {
  for (; bits != 0; bits &= bits - 1) visit(__builtin_ctzll(bits));
}

/// Folds the lanes by halving. `combine` must accept vectors of any width, and scalars.
template <class V, class Combine>
MOTES_SHARED LaneOf<V> reduce(V vector, Combine combine) {
  constexpr int half = sizeof(V) / sizeof(LaneOf<V>) / 2;
  if constexpr (half == 1) {
    return combine(vector[0], vector[1]);
  } else {
    Vec<LaneOf<V>, half> halves[2];
    std::memcpy(halves, &vector, sizeof vector);
    return reduce(combine(halves[0], halves[1]), combine);
  }
}

template <class V>
MOTES_SHARED LaneOf<V> reduce_add(V vector) {
  return reduce(vector, [](auto a, auto b) { return a + b; });
}

template <class V>
MOTES_SHARED LaneOf<V> reduce_or(V vector) {
  return reduce(vector, [](auto a, auto b) { return a | b; });
}

template <class V>
MOTES_SHARED LaneOf<V> reduce_min(V vector) {
  return reduce(vector, [](auto a, auto b) { return a < b ? a : b; });
}

template <class V>
MOTES_SHARED LaneOf<V> reduce_max(V vector) {
  return reduce(vector, [](auto a, auto b) { return a > b ? a : b; });
}

#undef MOTES_X86

}  // namespace
}  // namespace motes::simd
