// Argument checks and the wording of their errors.
#pragma once

#include <array>
#include <charconv>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>

#include "core/call.hpp"

namespace motes {

/// Joins text and numbers. Numbers take the shortest form that reads back, in any locale.
template <class... Parts>
std::string text(const Parts&... parts) {
  std::string joined;
  const auto append = [&]<class Part>(const Part& part) {
    if constexpr (std::is_arithmetic_v<Part>) {
      std::array<char, 32> digits{};
      joined.append(digits.data(), std::to_chars(digits.begin(), digits.end(), part).ptr);
    } else {
      joined += part;
    }
  };
  (append(parts), ...);
  return joined;
}

template <class... Parts>
void require(bool condition, const Parts&... message) {
  if (!condition) throw InvalidArgument(text(message...));
}

template <class T>
void require_positive(std::string_view name, T value) {
  require(value > 0 && is_finite(value), name, " must be positive and finite, not ", value);
}

inline void require_between(std::string_view name, int64_t value, int64_t least, int64_t most) {
  require(least <= value && value <= most, name, " must be from ", least, " to ", most, ", not ",
          value);
}

/// Points are numbered in 32 bits, with room for loops to step past the end.
inline void require_point_count(std::string_view name, int64_t rows) {
  constexpr int64_t most = 2'000'000'000;
  require(rows <= most, name, " has ", rows, " rows, but at most ", most, " are supported");
}

/// Throws for the first element that `accepts` refuses. Back ends notice bad values in a pass that
/// they make anyway, and come here to say where.
template <class T, class Accepts>
[[noreturn]] void reject_element(Call& call, std::string_view name, View<const T, 2> values,
                                 std::string_view rule, Accepts accepts) {
  const View<const T, 2> host = call.on_host(values);
  const int64_t at = std::find_if_not(host.begin(), host.end(), accepts) - host.begin();
  require(at < host.size(), name, " was changed during the call");
  const T value = host[at];
  throw InvalidArgument(text(name, " has ", std::isnan(value) ? "NaN" : text(value), " at row ",
                             at / host.extent(1), ", column ", at % host.extent(1), "; ", rule));
}

inline constexpr std::string_view finite_coordinates_rule = "coordinates must be finite";

template <class T>
[[noreturn]] void reject_non_finite(Call& call, std::string_view name, View<const T, 2> points) {
  reject_element(call, name, points, finite_coordinates_rule,
                 [](T value) { return is_finite(value); });
}

/// Engines pack a set's number into their keys.
inline constexpr int32_t usual_most_sets = (1 << 24) - 1;

/// Checks the optional bounds of the sets in a batch of `rows` rows, and puts them where the work
/// runs.
Sets checked_sets(Call& call, std::string_view name,
                  const std::optional<View<const int64_t, 1>>& offsets, int64_t rows,
                  int32_t most_sets = usual_most_sets);

/// The same without reading the values, for back ends that check them with `is_sound`.
Sets unchecked_sets(Call& call, std::string_view name, View<const int64_t, 1> offsets, int64_t rows,
                    int32_t most_sets = usual_most_sets);

}  // namespace motes
