// Two ways to add many values exactly with ordinary floating-point instructions.
#pragma once

#include "core/exact_sum.hpp"

namespace motes::sums {

/// Cuts doubles of similar size into two 51-bit integers, by Rump, Ogita and Oishi's error-free
/// extraction. Adding a shifter rounds a value to a multiple of the shifter's last bit, and leaves
/// that multiple in the mantissa, so the raw bits of such sums can be added up as integers.
class Window {
 public:
  /// This many cut values can be added up in 64 bits.
  static constexpr int capacity = 2048;
  /// Above this exponent field the upper shifter would overflow.
  static constexpr int largest_exponent = 2030;

  /// For values whose exponent field is at most `exponent`, or a little more.
  MOTES_SHARED explicit Window(int exponent = 0)
      : upper_(std::max(exponent + headroom + margin, level_bits + 1)) {}

  MOTES_SHARED bool holds(int exponent) const { return exponent + margin <= upper_; }
  MOTES_SHARED double upper_shifter() const { return shifter(upper_); }

  template <class V>
  struct Cut {
    V upper;
    V lower;
    V residue;  // zero if the value has no bits below the window
  };

  template <class V>
  MOTES_SHARED Cut<V> cut(V value) const {
    const double first = shifter(upper_);
    const double second = shifter(upper_ - level_bits);
    const V upper = value + first;
    const V rest = value - (upper - first);
    const V lower = rest + second;
    return {upper, lower, rest - (lower - second)};
  }

  /// What the summed raw bits of `count` upper, or lower, parts are worth.
  MOTES_SHARED Scaled upper_total(uint64_t bits, int count) const {
    return total(bits, count, upper_);
  }
  MOTES_SHARED Scaled lower_total(uint64_t bits, int count) const {
    return total(bits, count, upper_ - level_bits);
  }

 private:
  static constexpr int level_bits = 51;
  static constexpr int margin = 2;    // keeps value + shifter in the shifter's binade
  static constexpr int headroom = 4;  // so that the window seldom has to move up

  MOTES_SHARED static double shifter(int exponent) {
    return std::bit_cast<double>(static_cast<uint64_t>(exponent) << 52 | uint64_t{1} << 51);
  }

  MOTES_SHARED static Scaled total(uint64_t bits, int count, int exponent) {
    const uint64_t shifters = count * std::bit_cast<uint64_t>(shifter(exponent));
    return {.value = static_cast<int64_t>(bits - shifters), .position = exponent - 1};
  }

  int upper_;
};

/// Floats whose exponents share their top four bits span 39 bits, so a double adds 2^14 of them
/// without rounding. Infinities and NaN land in the last bin, and behave there as they should.
struct FloatBins {
  static constexpr int count = 16;
  static constexpr int capacity = 1 << 14;

  MOTES_SHARED static unsigned of(float value) { return std::bit_cast<uint32_t>(value) >> 27 & 15; }
};

/// A finite `total` of floats whose exponent fields are all at least `exponent`, exactly.
MOTES_SHARED Scaled scale_float_total(double total, int exponent) {
  const int position = lowest_float_position + std::max(exponent - 1, 0);
  return {.value = static_cast<int64_t>(total * power_of_two(1074 - position)),
          .position = position};
}

}  // namespace motes::sums
