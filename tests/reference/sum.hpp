// Sums on a long row of single bits, rounded by the C library's reading of a hexadecimal number.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <string>
#include <vector>

namespace reference {

template <class T>
T sum(const std::vector<T>& values) {
  const auto is_ordinary = [](T value) { return std::isfinite(value) && value != 0; };
  T special = values.empty() ? 0 : -0.0;
  for (const T value : values) special += is_ordinary(value) ? 0 : value;
  if (!std::isfinite(special) || std::ranges::none_of(values, is_ordinary)) return special;

  constexpr int lowest = -1200;
  std::vector<std::int64_t> bits(2400);
  for (const T value : values) {
    int exponent = 0;
    const auto mantissa =
        static_cast<std::int64_t>(std::ldexp(std::frexp(double{value}, &exponent), 53));
    bits[exponent - 53 - lowest] += mantissa % (1 << 26);
    bits[exponent - 53 - lowest + 26] += mantissa / (1 << 26);
  }
  const auto carry = [&] {
    for (std::size_t i = 0; i + 1 < bits.size(); ++i) {
      bits[i + 1] += bits[i] >> 1;
      bits[i] &= 1;
    }
  };
  carry();
  const bool negative = bits.back() < 0;
  if (negative) {
    for (std::int64_t& bit : bits) bit = -bit;
    carry();
  }

  std::string digits = negative ? "-0x" : "0x";
  for (std::size_t i = bits.size(); i > 0; i -= 4) {
    digits += "0123456789abcdef"[8 * bits[i - 1] + 4 * bits[i - 2] + 2 * bits[i - 3] + bits[i - 4]];
  }
  digits += "p" + std::to_string(lowest);
  if constexpr (sizeof(T) == 4) {
    return std::strtof(digits.c_str(), nullptr);
  } else {
    return std::strtod(digits.c_str(), nullptr);
  }
}

}  // namespace reference
