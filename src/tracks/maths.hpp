// Elementary functions from +, × and ÷ alone, so that every device gets the same bits.
#pragma once

#include <numbers>

#include "core/portable.hpp"

namespace motes::tracking {

inline constexpr float pi = std::numbers::pi_v<float>;

/// first + x · (second + x · …)
template <class Real, class... Rest>
MOTES_SHARED Real polynomial(Real x, float first, Rest... rest) {
  if constexpr (sizeof...(Rest) == 0) {
    return first;
  } else {
    return first + x * polynomial(x, rest...);
  }
}

/// The minimax fits below hold up to this sine, so tracks are followed only while they head
/// outwards at less than 53° from the radius.
inline constexpr float largest_sine = 0.8F;

/// asin(x) / x, given x², to 2e-6.
template <class Real>
MOTES_SHARED Real arc_per_sine(Real squared) {
  return polynomial(squared, 1.F, 0.166530617F, 0.0787274383F, 0.0111646901F, 0.164137966F,
                    -0.229446463F, 0.210467403F);
}

/// 1 / cos(asin(x)), given x², to 0.3%: enough for slopes and variances.
template <class Real>
MOTES_SHARED Real rough_secant(Real squared) {
  return polynomial(squared, 1.F, 0.583564566F, -0.261940039F, 1.51539251F);
}

/// atan2(y, x), to float32 rounding.
MOTES_SHARED float azimuth(float x, float y) {
  const float larger = std::max(std::abs(x), std::abs(y));
  const float ratio = std::min(std::abs(x), std::abs(y)) / std::max(larger, 1e-30F);
  float angle =
      ratio * polynomial(ratio * ratio, 1.F, -0.33333167F, 0.199941368F, -0.14214206F, 0.106789274F,
                         -0.0758054964F, 0.0435531929F, -0.0165809655F, 0.00297453459F);
  angle = std::abs(y) > std::abs(x) ? pi / 2 - angle : angle;
  return std::copysign(x < 0 ? pi - angle : angle, y);
}

/// The natural logarithm of a positive number, to 4e-4.
MOTES_SHARED float rough_log(float value) {
  const auto bits = std::bit_cast<int32_t>(value);
  const float excess = std::bit_cast<float>((bits & 0x7fffff) | 0x3f800000) - 1;
  return static_cast<float>((bits >> 23) - 127) * std::numbers::ln2_v<float> +
         excess * polynomial(excess, 1.F, -0.490486938F, 0.263230867F, -0.0799986047F);
}

/// The nearest whole number, for magnitudes below 2^22.
template <class Real>
MOTES_SHARED Real nearest_whole(Real value) {
  constexpr Real shifter = sizeof(Real) == 4 ? 0x1.8p23 : 0x1.8p52;
  return (value + shifter) - shifter;
}

/// The same angle, from −π to π.
template <class Real>
MOTES_SHARED Real wrapped(Real angle) {
  constexpr Real turn = 2 * std::numbers::pi_v<Real>;
  return angle - turn * nearest_whole(angle * (1 / turn));
}

}  // namespace motes::tracking
