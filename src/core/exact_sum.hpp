// A fixed-point number wide enough to hold any sum of doubles exactly (Kulisch's long accumulator).
#pragma once

#include <type_traits>

#include "core/portable.hpp"

namespace motes {

template <class T>
using BitsOf = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;

/// Bit positions count from the smallest subnormal double. These are those of the smallest
/// subnormal float, and of 1.
inline constexpr int lowest_float_position = 1074 - 149;
inline constexpr int unit_position = 1074;

/// Holds any sum of 64-bit integers.
using Integer = __int128;

/// Rounding to odd keeps a trace of what was lost, for a second rounding to fewer bits.
enum class RoundTo : uint8_t { nearest, odd };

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
enum Seen : uint8_t {
  plus_infinity = 1,
  minus_infinity = 2,
  any_infinity = plus_infinity | minus_infinity,
  other_than_minus_zero = 4
};

MOTES_SHARED unsigned infinities_in(double number) {
  return (number < unbounded<double> ? 0U : unsigned{plus_infinity}) |
         (number > -unbounded<double> ? 0U : unsigned{minus_infinity});
}

template <class T>
MOTES_SHARED bool is_minus_zero(T number) {
  return std::is_floating_point_v<T> &&
         std::bit_cast<BitsOf<T>>(number) == std::bit_cast<BitsOf<T>>(static_cast<T>(-0.0));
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

  /// Calls `add_term` with three terms that make up a number below 2^127.
  template <class AddTerm>
  MOTES_SHARED static void split(Integer number, AddTerm add_term) {
    for (int part = 0; part < 3; ++part, number >>= digit_bits) {
      add_term(Scaled{.value = static_cast<int64_t>(part < 2 ? number & digit_mask : number),
                      .position = unit_position + part * digit_bits});
    }
  }

  MOTES_SHARED void add(Integer number) {
    split(number, [this](Scaled term) { add(term); });
  }

  /// Adds a number of any type, and all that must be seen of it.
  template <class T>
  MOTES_SHARED void add_value(T value) {
    add(std::conditional_t<std::is_integral_v<T>, Integer, double>{value});
    seen |= is_minus_zero(value) ? 0 : other_than_minus_zero;
  }

  MOTES_SHARED void merge(const ExactSum& other) {
    for (int i = 0; i < digit_count; ++i) digits[i] += other.digits[i];
    seen |= other.seen;
    carry({0, digit_count});
  }

  /// Empty, at 0, if there is none.
  MOTES_SHARED Range<int> nonzero_digits() const {
    Range<int> used{digit_count, 0};
    for (int i = 0; i < digit_count; ++i) {
      if (digits[i] != 0) used = {std::min(used.begin, i), i + 1};
    }
    return {std::min(used.begin, used.end), used.end};
  }

  /// Leaves the digits of the magnitude, all below 2^32. Returns whether the sum was negative.
  MOTES_SHARED bool take_magnitude() { return take_magnitude(with_carry(nonzero_digits())); }

  /// Ties go to even. Uses the digits up.
  MOTES_SHARED double round() { return round(RoundTo::nearest, nonzero_digits()); }

  /// For callers that can find `nonzero_digits` sooner.
  MOTES_SHARED double round(RoundTo way, Range<int> nonzero) {
    if ((seen & plus_infinity) != 0) {
      return (seen & minus_infinity) != 0 ? std::numeric_limits<double>::quiet_NaN()
                                          : unbounded<double>;
    }
    if ((seen & minus_infinity) != 0) return -unbounded<double>;
    if ((seen & other_than_minus_zero) == 0) return -0.0;

    const Range<int> used = with_carry(nonzero);
    const bool negative = take_magnitude(used);
    const double magnitude = round_magnitude(used, way);
    return negative ? -magnitude : magnitude;
  }

  MOTES_SHARED bool is_whole() const {
    ExactSum copy = *this;
    copy.take_magnitude();
    return !copy.any_bit_below(unit_position, 0);
  }

  /// Uses the digits up. One that is beyond 64 bits is only sure to stay so.
  MOTES_SHARED Integer whole_part() {
    const bool negative = take_magnitude();
    const int top = nonzero_digits().end - 1;
    const bool is_huge =
        top >= 0 && top * digit_bits + bit_length(digits[top]) > unit_position + 64;
    const Integer magnitude = is_huge ? Integer{1} << 64 : bits_from(unit_position);
    return negative ? -magnitude : magnitude;
  }

 private:
  MOTES_SHARED static Range<int> with_carry(Range<int> used) {
    return {used.begin, std::min(used.end + 1, int{digit_count})};
  }

  /// Multiplies by `sign`, and leaves all of `some` in [0, 2^32) but the last, which holds the
  /// sign.
  MOTES_SHARED void carry(Range<int> some, int sign = 1) {
    int64_t pending = 0;
    for (int i = some.begin; i < some.end - 1; ++i) {
      pending += sign * digits[i];
      digits[i] = pending & digit_mask;
      pending >>= digit_bits;
    }
    digits[some.end - 1] = sign * digits[some.end - 1] + pending;
  }

  MOTES_SHARED bool take_magnitude(Range<int> used) {
    carry(used);
    const bool negative = digits[used.end - 1] < 0;
    if (negative) carry(used, -1);
    return negative;
  }

  MOTES_SHARED double round_magnitude(Range<int> used, RoundTo way) const {
    constexpr int precision = std::numeric_limits<double>::digits;
    int top = used.end - 1;
    while (top >= used.begin && digits[top] == 0) --top;
    if (top < used.begin) return 0;
    const int last_kept = std::max(top * digit_bits + bit_length(digits[top]) - precision, 0);

    uint64_t mantissa = bits_from(last_kept);
    const bool half = last_kept > 0 && (bits_from(last_kept - 1) & 1) != 0;
    const bool more = last_kept > 0 && any_bit_below(last_kept - 1, used.begin);
    if (way == RoundTo::odd) {
      mantissa |= half || more ? 1 : 0;
    } else if (half && (more || (mantissa & 1) != 0)) {
      ++mantissa;
    }

    // The mantissa's leading 1 completes the exponent field, so subnormals need no case of their
    // own.
    const uint64_t bits = (static_cast<uint64_t>(last_kept) << (precision - 1)) + mantissa;
    return std::bit_cast<double>(
        std::min(bits, std::bit_cast<uint64_t>(double{unbounded<double>})));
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

  MOTES_SHARED bool any_bit_below(int position, int lowest_digit) const {
    int64_t bits = digits[position / digit_bits] & ((int64_t{1} << position % digit_bits) - 1);
    for (int i = position / digit_bits - 1; i >= lowest_digit && bits == 0; --i) bits = digits[i];
    return bits != 0;
  }
};

}  // namespace motes
