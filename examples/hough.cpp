// Ten hits on a circle of radius 2,000 through the beam axis.
#include <array>
#include <cmath>
#include <motes/hough.hpp>
#include <print>
#include <vector>

int main() {
  std::vector<std::array<double, 3>> hits;
  for (int layer = 1; layer <= 10; ++layer) {
    const double r = 100.0 * layer;
    const double azimuth = std::acos(r / (2 * 2000));
    hits.push_back({r * std::cos(azimuth), r * std::sin(azimuth), r / 2});
  }
  const auto peaks = motes::hough_peaks(hits, {.threshold = 10});
  for (int k = 0; k < peaks.size(); ++k) {
    std::println("{} votes: radius {:.6}, centre at {:.6} rad", peaks.votes[k], peaks.rho[k],
                 peaks.phi[k]);
  }
}
