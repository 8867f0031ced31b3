#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "motes/core.hpp"

namespace motes {

/// The exact sum of `values`, rounded once, to nearest with ties to even. Nothing overflows on the
/// way. Infinities, NaN and signed zeros follow IEEE 754, and the sum of no values is +0.
float sum(View<const float, 1> values, const Context& context = {});
double sum(View<const double, 1> values, const Context& context = {});

/// An exact total does not fit the integer type that was asked for.
class Overflow : public InvalidArgument {
 public:
  using InvalidArgument::InvalidArgument;
};

template <class T>
concept SumResult = std::same_as<T, float> || std::same_as<T, double> ||
                    std::same_as<T, std::int64_t> || std::same_as<T, std::uint64_t>;

template <class T>
concept Summand = SumResult<T> || std::same_as<T, std::int32_t>;

/// A floating-point result may be rounded to a 16-bit format, whose values it then holds exactly.
enum class Rounding : std::uint8_t { to_result_type, to_float16, to_bfloat16 };

struct SumOptions {
  /// Cuts the summed axis into segments: s is offsets[s] to offsets[s + 1].
  std::optional<View<const std::int64_t, 1>> offsets{};
  Rounding rounding = Rounding::to_result_type;
};

/// Sums the middle axis of (outer, length, inner), into (outer, segments, inner). Any run of
/// adjacent axes of an array can be viewed so. Only integers can have an integer result. A call on
/// a GPU waits only to check offsets, or for overflow.
template <SumResult Result, Summand T>
Array<Result, 3> sum_along(View<const T, 3> values, const SumOptions& options = {},
                           const Context& context = {});

/// An exact running total. Any split and order of the same values gives the same bytes.
class Accumulator {
 public:
  void add(View<const float, 1> values, const Context& context = {});
  void add(View<const double, 1> values, const Context& context = {});
  void add(View<const std::int32_t, 1> values, const Context& context = {});
  void add(View<const std::int64_t, 1> values, const Context& context = {});
  void add(View<const std::uint64_t, 1> values, const Context& context = {});

  Accumulator& operator+=(const Accumulator& other);
  friend Accumulator operator+(Accumulator one, const Accumulator& other) { return one += other; }
  friend bool operator==(const Accumulator&, const Accumulator&) = default;

  /// An integer result needs a whole total.
  template <SumResult Result = double>
  Result value(Rounding rounding = Rounding::to_result_type) const;

  /// At most 288 bytes, the same on every machine. docs/sum.md has the format.
  std::vector<std::byte> to_bytes() const;
  static Accumulator from_bytes(std::span<const std::byte> bytes);

 private:
  template <class T>
  void add_any(View<const T, 1> values, const Context& context);

  std::array<std::int64_t, 70> digits_{};
  unsigned seen_ = 0;
};

}  // namespace motes
