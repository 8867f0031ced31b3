#pragma once

#include <vector>

#include "core/check.hpp"
#include "core/for_each.hpp"
#include "mean_shift/steps.hpp"

namespace motes::shift {

/// Input where the work runs.
template <class T>
struct Cloud {
  View<const T, 2> values;
  Sets sets;
  double magnitude;  // of the largest coordinate

  int dimensions() const { return static_cast<int>(values.extent(1)); }

  static Cloud checked(Call& call, std::string_view name, View<const T, 2> points,
                       std::string_view offsets_name,
                       const std::optional<View<const int64_t, 1>>& offsets) {
    require_point_count(name, points.extent(0));
    require_between(text("the number of columns in ", name), points.extent(1), 1, 1 << 20);
    Cloud cloud{call.input(points), checked_sets(call, offsets_name, offsets, points.extent(0)), 0};
    cloud.magnitude = largest(call, points.size(), Magnitude<T>{cloud.values.data()});
    if (!is_finite(cloud.magnitude)) reject_non_finite(call, name, points);
    return cloud;
  }
};

/// Squares of coordinates up to this, in our units, cannot overflow.
inline constexpr double largest_coordinate = 0x1p480;

/// The units for a cloud when no bandwidth can set them: as fine as its largest coordinate allows.
inline double finest_units(double magnitude) {
  return std::ldexp(1.0, std::min(400 - std::ilogb(std::max(magnitude, 0x1p-1000)), 1000));
}

/// One estimate for each set.
template <class T>
std::vector<double> estimate_bandwidths(Call& call, const Cloud<T>& cloud, double quantile);

}  // namespace motes::shift
