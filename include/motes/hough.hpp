#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "motes/core.hpp"

namespace motes {

struct HoughOptions {
  /// Equal parts of the azimuth [0, 2π), and of the polar angle [0, π]. Each pair is a slice that
  /// votes on its own. There can be 8,192 slices.
  int sectors = 4;
  int theta_bins = 16;
  /// Bins of the circle's radius, and of the direction of its centre; up to 65,536 each.
  int rho_bins = 1024;
  int phi_bins = 1024;
  /// Radii in (first, second] are counted, in the units of the hits.
  std::array<double, 2> rho_range = {500.0, 100000.0};
  /// The fewest votes in a peak.
  int threshold = 4;
  /// For a batch: set s is rows offsets[s] to offsets[s + 1]. May be on any device.
  std::optional<View<const std::int64_t, 1>> offsets{};
};

/// One entry per peak, sorted by set and then by the first four fields.
struct HoughPeaks {
  Array<std::int32_t, 1> sector;
  Array<std::int32_t, 1> theta_bin;
  Array<std::int32_t, 1> rho_bin;
  Array<std::int32_t, 1> phi_bin;
  Array<std::int32_t, 1> votes;
  Array<float, 1> rho;  ///< the centre of the bin
  Array<float, 1> phi;
  /// For a batch: set s has peaks set_offsets[s] to set_offsets[s + 1]. Otherwise empty.
  Array<std::int64_t, 1> set_offsets;

  std::int64_t size() const { return votes.size(); }
};

/// Finds circles through the beam (z) axis among `hits`, of shape (n, 3), as local maxima of a
/// Hough transform. docs/hough.md defines each vote to the last bit.
HoughPeaks hough_peaks(View<const float, 2> hits, const HoughOptions& options = {},
                       const Context& context = {});
HoughPeaks hough_peaks(View<const double, 2> hits, const HoughOptions& options = {},
                       const Context& context = {});

}  // namespace motes
