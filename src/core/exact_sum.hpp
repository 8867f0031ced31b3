// A fixed-point number wide enough to hold any sum of doubles exactly (Kulisch's long accumulator).
// Every fast path ends here, and this is the only place that rounds.
#pragma once

#include <type_traits>

#include "core/portable.hpp"

namespace motes {

template <class T>
using BitsOf = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;

/// Bit positions count from the smallest subnormal double. This is that of T's smallest subnormal.
template <class T>
inline constexpr int lowest_position = std::is_same_v<T, float> ? 1074 - 149 : 0;

/// value · 2^(position − 1074)
struct Scaled {
  int64_t value;
  int position;
};

/// A finite double, exactly.
MOTES_SHARED Scaled decompose(double number) {
  const auto bits = std::bit_cast<int64_t>(number);
  const int exponent = static_cast<int>(bits >> 52) & 0x7ff;
  const int normal = exponent != 0 ? 1 : 0;
  const int64_t mantissa = (bits & ((int64_t{1} << 52) - 1)) | int64_t{normal} << 52;
  return {.value = bits < 0 ? -mantissa : mantissa, .position = exponent - normal};
}

/// What the digits cannot record. NaN counts as both infinities, which also sum to NaN.
enum Seen : uint8_t { plus_infinity = 1, minus_infinity = 2, other_than_minus_zero = 4 };

MOTES_SHARED unsigned infinities_in(double number) {
  return (number < unbounded<double> ? 0U : unsigned{plus_infinity}) |
         (number > -unbounded<double> ? 0U : unsigned{minus_infinity});
}

template <class T>
MOTES_SHARED bool is_minus_zero(T number) {
  return std::bit_cast<BitsOf<T>>(number) == std::bit_cast<BitsOf<T>>(T{-0.0});
}

/// Value-initialise it to get zero.
struct ExactSum {
  static constexpr int digit_bits = 32;
  static constexpr int64_t digit_mask = (int64_t{1} << digit_bits) - 1;
  /// 2,098 bits for one double, 64 for the count, and the reach of `spread` above them.
  static constexpr int digit_count = 70;

  /// Their spare upper halves let 2^31 additions pass between calls of `carry`.
  int64_t digits[digit_count];
  unsigned seen;

  /// Cuts a term into three digits, and calls `add_digit(index, amount)` for each.
  template <class AddDigit>
  MOTES_SHARED static void spread(Scaled term, AddDigit add_digit) {
    const int first = term.position / digit_bits;
    const int shift = term.position % digit_bits;
    const int64_t upper = term.value >> (digit_bits - shift);
    add_digit(first, static_cast<int64_t>(static_cast<uint64_t>(term.value) << shift) & digit_mask);
    add_digit(first + 1, upper & digit_mask);
    add_digit(first + 2, upper >> digit_bits);
  }

  MOTES_SHARED void add(Scaled term) {
    spread(term, [this](int index, int64_t amount) { digits[index] += amount; });
  }

  /// Leaves `other_than_minus_zero` to the caller, who can tell that more cheaply.
  MOTES_SHARED void add(double number) {
    if (is_finite(number)) {
      add(decompose(number));
    } else {
      seen |= infinities_in(number);
    }
  }

  MOTES_SHARED void merge(const ExactSum& other) {
    for (int i = 0; i < digit_count; ++i) digits[i] += other.digits[i];
    seen |= other.seen;
    carry();
  }

  /// Multiplies by `sign`, and leaves all digits in [0, 2^32) but the last, which holds the sign.
  MOTES_SHARED void carry(int sign = 1) {
    int64_t pending = 0;
    for (int i = 0; i < digit_count - 1; ++i) {
      pending += sign * digits[i];
      digits[i] = pending & digit_mask;
      pending >>= digit_bits;
    }
    digits[digit_count - 1] = sign * digits[digit_count - 1] + pending;
  }

  /// The nearest T, ties to even. Uses the digits up.
  template <class T>
  MOTES_SHARED T round() {
    if ((seen & plus_infinity) != 0) {
      return (seen & minus_infinity) != 0 ? std::numeric_limits<T>::quiet_NaN() : unbounded<T>;
    }
    if ((seen & minus_infinity) != 0) return -unbounded<T>;
    if ((seen & other_than_minus_zero) == 0) return T{-0.0};

    carry();
    const bool negative = digits[digit_count - 1] < 0;
    if (negative) carry(-1);
    const T magnitude = round_magnitude<T>();
    return negative ? -magnitude : magnitude;
  }

 private:
  template <class T>
  MOTES_SHARED T round_magnitude() const {
    constexpr int precision = std::numeric_limits<T>::digits;
    int top = digit_count - 1;
    while (top > 0 && digits[top] == 0) --top;
    const int length = top * digit_bits + bit_length(digits[top]);
    const int last_kept = std::max(length - precision, int{lowest_position<T>});

    uint64_t mantissa = bits_from(last_kept);
    const bool half = last_kept > 0 && (bits_from(last_kept - 1) & 1) != 0;
    if (half && ((mantissa & 1) != 0 || any_bit_below(last_kept - 1))) ++mantissa;

    // The mantissa's leading 1 completes the exponent field, so subnormals need no case of their
    // own.
    const auto exponent = static_cast<uint64_t>(last_kept - lowest_position<T>);
    const uint64_t bits = (exponent << (precision - 1)) + mantissa;
    const uint64_t infinity = std::bit_cast<BitsOf<T>>(T{unbounded<T>});
    return std::bit_cast<T>(static_cast<BitsOf<T>>(std::min(bits, infinity)));
  }

  /// The 64 bits from `position` up.
  MOTES_SHARED uint64_t bits_from(int position) const {
    const auto digit = [&](int i) {
      return i < digit_count ? static_cast<uint64_t>(digits[i]) : 0;
    };
    const int first = position / digit_bits;
    const int shift = position % digit_bits;
    const uint64_t upper = digit(first + 1) | digit(first + 2) << digit_bits;
    return digit(first) >> shift | upper << (digit_bits - shift);
  }

  MOTES_SHARED bool any_bit_below(int position) const {
    int64_t bits = digits[position / digit_bits] & ((int64_t{1} << position % digit_bits) - 1);
    for (int i = position / digit_bits - 1; i >= 0 && bits == 0; --i) bits = digits[i];
    return bits != 0;
  }
};

}  // namespace motes
