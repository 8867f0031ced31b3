// Small totals for when there are many. A few doubles hold nearly all of a sum, and a bound on the
// rest nearly always shows how it rounds. If not, the total is added up again in an ExactSum.
#pragma once

#include "sum/output.hpp"

namespace motes::sums {

/// Adds to `total`, and returns exactly what that lost (Knuth's TwoSum).
template <class V>
MOTES_SHARED V add_exactly(V& total, V value) {
  const V before = total;
  total += value;
  const V taken = total - before;
  return (before - (total - taken)) + (value - taken);
}

template <class V>
MOTES_SHARED V magnitude_of(V value) {
  if constexpr (std::is_same_v<V, double>) {
    return std::abs(value);
  } else {
    using Bits = decltype(value < value);
    return reinterpret_cast<V>(reinterpret_cast<Bits>(value) & unbounded<int64_t>);
  }
}

/// For floats or doubles `T`. `V` is double or a vector of them.
template <class T, class V = double>
struct QuickSum {
  static constexpr bool has_low_part = std::is_same_v<T, double>;

  V high = -V{};
  V low{};
  /// The sum of the magnitudes that were lost. Not finite if anything else was not.
  V slack{};
  /// The sum of the infinities and NaNs among doubles. In `high` they would look like an overflow.
  V specials{};

  MOTES_SHARED void add(V value) {
    add_to_high(value);
    if constexpr (has_low_part) specials += magnitude_of(value) < unbounded<double> ? V{} : value;
  }

  MOTES_SHARED void add(const QuickSum& other) {
    add_to_high(other.high);
    if constexpr (has_low_part) {
      slack += magnitude_of(add_exactly(low, other.low));
      specials += other.specials;
    }
    slack += other.slack;
  }

  MOTES_SHARED void add_to_high(V value) {
    const V lost = add_exactly(high, value);
    slack += magnitude_of(has_low_part ? add_exactly(low, lost) : lost);
  }

  /// The total, if some value was not finite. Otherwise any finite number.
  MOTES_SHARED V total_unless_finite() const { return has_low_part ? specials : high; }

  /// `low`, with any zero as −0, which leaves the sign of a zero total alone.
  MOTES_SHARED V harmless_low() const { return -(0 - low); }

  /// Returns false, having stored nothing, if it cannot tell how the sum rounds.
  MOTES_SHARED bool store(const Output& output, int64_t index) const {
    double nearest = high;
    const double rest = add_exactly(nearest, harmless_low());
    if (!is_finite(rest + slack + nearest)) {
      nearest = total_unless_finite();
      if (is_finite(nearest)) return false;
    } else if (output.is_narrow()) {
      const double margin = slack > 0 ? 2 * slack + std::abs(nearest) * 0x1p-51 : 0;
      const double below = output.narrow.round(to_odd(nearest, rest) - margin);
      if (slack > 0 && std::bit_cast<uint64_t>(below) !=
                           std::bit_cast<uint64_t>(output.narrow.round(nearest + margin))) {
        return false;
      }
      nearest = below;
    } else if (slack > 0) {
      const double margin = 2 * slack + std::abs(rest) * 0x1p-50;
      if (nearest + (rest + margin) != nearest || nearest + (rest - margin) != nearest)
        return false;
    }
    output.store_rounded(index, nearest);
    return true;
  }

  /// Rounding this again, to fewer bits, is as good as rounding `nearest` + `rest` once.
  MOTES_SHARED static double to_odd(double nearest, double rest) {
    const auto bits = std::bit_cast<int64_t>(nearest);
    if (rest == 0 || (bits & 1) != 0) return nearest;
    return std::bit_cast<double>(bits + ((rest > 0) == (nearest > 0) ? 1 : -1));
  }
};

struct IntegerSum {
  Integer total = 0;

  MOTES_SHARED void add(Integer value) { total += value; }
  MOTES_SHARED void add(const IntegerSum& other) { total += other.total; }

  MOTES_SHARED bool store(const Output& output, int64_t index) const {
    constexpr Integer exact_in_double = Integer{1} << 53;
    if (output.is_integer()) {
      output.store_integer(index, total);
      return true;
    }
    return -exact_in_double <= total && total <= exact_in_double &&
           QuickSum<float>{static_cast<double>(static_cast<int64_t>(total))}.store(output, index);
  }
};

template <class T>
using QuickSumOf = std::conditional_t<std::is_integral_v<T>, IntegerSum, QuickSum<T>>;

/// The plain way, for short strips.
template <class T>
MOTES_SHARED_RARE void store_exactly(Strip<T> strip, const Output& output, int64_t index) {
  ExactSum total{};
  total.seen = strip.count == 0 ? other_than_minus_zero : 0;
  for (int64_t i = 0; i < strip.count; ++i) total.add_value(strip.first[i * strip.stride]);
  output.store(index, total);
}

}  // namespace motes::sums
