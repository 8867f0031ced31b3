// Which values make up each total, and how a total is stored.
#pragma once

#include "core/atomics.hpp"
#include "core/exact_sum.hpp"
#include "motes/sum.hpp"

#define MOTES_FOR_EACH_SUMMAND(X) \
  X(float) X(double) X(std::int32_t) X(std::int64_t) X(std::uint64_t)

namespace motes::sums {

/// `count` values, `stride` apart.
template <class T>
struct Strip {
  const T* first;
  int64_t count;
  int64_t stride;
};

/// An array of (outer, length, inner). Totals are numbered as in (outer, segments, inner).
template <class T>
struct Layout {
  const T* values;
  int64_t outer;
  Sets segments;
  int64_t inner;

  MOTES_SHARED int64_t line_count() const { return outer * segments.count; }
  MOTES_SHARED int64_t total_count() const { return line_count() * inner; }

  /// A line is one segment of one outer index, and has a total for each inner index.
  MOTES_SHARED Strip<T> strip(int64_t line, int64_t column) const {
    const int64_t block = segments.offsets == nullptr ? line
                          : outer == 1                ? 0
                                                      : line / segments.count;
    const Range rows = segments.rows_of(static_cast<int>(line - block * segments.count));
    return {values + (block * segments.rows + rows.begin) * inner + column, rows.size(), inner};
  }
};

/// A floating-point format that is narrower than double by at least two bits.
struct NarrowFormat {
  int precision, least_exponent, greatest_exponent;

  MOTES_SHARED double round(double value) const {
    const int exponent = (static_cast<int>(std::bit_cast<uint64_t>(value) >> 52) & 0x7ff) - 1023;
    if (exponent > greatest_exponent) return value * unbounded<double>;
    const double shifter = 1.5 * power_of_two(std::max(exponent, least_exponent) + 53 - precision);
    const double rounded = (std::abs(value) + shifter) - shifter;
    return std::copysign(
        rounded < power_of_two(greatest_exponent + 1) ? rounded : unbounded<double>, value);
  }
};

struct Output {
  enum class Kind : std::uint8_t { float32, float64, int64, uint64, exact };

  void* totals;
  Kind kind;
  /// All zeros for double itself.
  NarrowFormat narrow;
  /// For integers: becomes nonzero if one does not fit.
  int64_t* overflowed;

  template <class Result>
  static Output of(Result* totals, Rounding rounding, int64_t* overflowed) {
    const Kind kind = std::is_same_v<Result, float>     ? Kind::float32
                      : std::is_same_v<Result, double>  ? Kind::float64
                      : std::is_same_v<Result, int64_t> ? Kind::int64
                                                        : Kind::uint64;
    const NarrowFormat narrow = rounding == Rounding::to_float16    ? NarrowFormat{11, -14, 15}
                                : rounding == Rounding::to_bfloat16 ? NarrowFormat{8, -126, 127}
                                : kind == Kind::float32             ? NarrowFormat{24, -126, 127}
                                                                    : NarrowFormat{};
    return {totals, kind, narrow, overflowed};
  }

  MOTES_SHARED bool is_narrow() const { return narrow.precision > 0; }
  MOTES_SHARED bool is_integer() const { return kind == Kind::int64 || kind == Kind::uint64; }

  /// The totals, if they are of floating-point type T and have all its bits. Otherwise null.
  template <class T>
  T* plain_totals() const {
    const bool is_plain = std::is_same_v<T, float>
                              ? kind == Kind::float32 && narrow.precision == 24
                              : std::is_same_v<T, double> && kind == Kind::float64 && !is_narrow();
    return is_plain ? static_cast<T*>(totals) : nullptr;
  }

  MOTES_SHARED void store_rounded(int64_t index, double value) const {
    // Devices differ in which NaN their arithmetic gives.
    const auto store_in = [&]<class T>(T* array) {
      array[index] =
          std::isnan(value) ? std::numeric_limits<T>::quiet_NaN() : static_cast<T>(value);
    };
    if (kind == Kind::float32) return store_in(static_cast<float*>(totals));
    store_in(static_cast<double*>(totals));
  }

  MOTES_SHARED void store_integer(int64_t index, Integer value) const {
    const bool fits = kind == Kind::int64 ? value == static_cast<int64_t>(value)
                                          : value == static_cast<uint64_t>(value);
    if (!fits) atomic_add(overflowed, 1);
    static_cast<uint64_t*>(totals)[index] = static_cast<uint64_t>(value);
  }

  /// Uses the digits up.
  MOTES_SHARED void store(int64_t index, ExactSum& total) const {
    store(index, total, total.nonzero_digits());
  }

  MOTES_SHARED void store(int64_t index, ExactSum& total, Range<int> nonzero) const {
    if (kind == Kind::exact) {
      static_cast<ExactSum*>(totals)[index] = total;
    } else if (is_integer()) {
      store_integer(index, total.whole_part());
    } else {
      const double rounded = total.round(is_narrow() ? RoundTo::odd : RoundTo::nearest, nonzero);
      store_rounded(index, is_narrow() ? narrow.round(rounded) : rounded);
    }
  }
};

}  // namespace motes::sums
