// The Hough transform as it is defined, with a dense accumulator.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <vector>

#include "motes/hough.hpp"

namespace reference {

/// sector, theta_bin, rho_bin, phi_bin, votes
using Peak = std::array<int, 5>;

template <class T>
std::vector<Peak> hough_peaks(motes::View<const T, 2> hits, const motes::HoughOptions& options) {
  constexpr double pi = std::numbers::pi;
  const int rho_bins = options.rho_bins;
  const int phi_bins = options.phi_bins;
  const auto rho_min = static_cast<float>(options.rho_range[0]);
  const auto rho_max = static_cast<float>(options.rho_range[1]);
  const float rho_step = (rho_max - rho_min) / static_cast<float>(rho_bins);
  std::vector<float> cosines;
  std::vector<float> sines;
  for (int k = 0; k < phi_bins; ++k) {
    const double phi = static_cast<float>(k) * static_cast<float>(2 * pi / phi_bins);
    cosines.push_back(static_cast<float>(std::cos(phi)));
    sines.push_back(static_cast<float>(std::sin(phi)));
  }

  const int slices = options.sectors * options.theta_bins;
  std::vector<int> accumulator(std::size_t{1} * slices * rho_bins * phi_bins);
  const auto votes = [&](std::size_t slice, int rho, int phi) -> int& {
    return accumulator[(slice * rho_bins + rho) * phi_bins + phi];
  };
  for (std::int64_t i = 0; i < hits.extent(0); ++i) {
    const std::array<double, 3> hit{hits(i, 0), hits(i, 1), hits(i, 2)};
    const double turn = std::atan2(hit[1], hit[0]) / (2 * pi);
    const double polar = std::atan2(std::hypot(hit[0], hit[1]), hit[2]) / pi;
    const int sector = std::min(static_cast<int>((turn < 0 ? turn + 1 : turn) * options.sectors),
                                options.sectors - 1);
    const int theta =
        std::min(static_cast<int>(polar * options.theta_bins), options.theta_bins - 1);
    const auto x = static_cast<float>(hit[0]);
    const auto y = static_cast<float>(hit[1]);
    for (int k = 0; k < phi_bins; ++k) {
      const float rho = (x * x + y * y) / 2 / (x * cosines[k] + y * sines[k]);
      if (rho_min < rho && rho <= rho_max) {
        ++votes(sector * options.theta_bins + theta,
                std::min(static_cast<int>((rho - rho_min) / rho_step), rho_bins - 1), k);
      }
    }
  }

  std::vector<Peak> peaks;
  for (int s = 0; s < slices; ++s) {
    for (int r = 1; r + 1 < rho_bins; ++r) {
      for (int k = 0; k < phi_bins; ++k) {
        const int own = votes(s, r, k);
        if (own >= options.threshold && own > votes(s, r - 1, k) && own >= votes(s, r + 1, k) &&
            own > votes(s, r, (k + phi_bins - 1) % phi_bins) &&
            own >= votes(s, r, (k + 1) % phi_bins)) {
          peaks.push_back({s / options.theta_bins, s % options.theta_bins, r, k, own});
        }
      }
    }
  }
  return peaks;
}

}  // namespace reference
