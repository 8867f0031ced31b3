// Two clusters in the plane.
#include <array>
#include <motes/mean_shift.hpp>
#include <print>
#include <vector>

int main() {
  const std::vector<std::array<float, 2>> points{{0, 1}, {1, 0}, {2, 2}, {8, 8}, {9, 8}};
  const auto clusters = motes::mean_shift(points, 3.0);
  for (int k = 0; k < clusters.counts.size(); ++k) {
    std::println("{} points round ({}, {})", clusters.counts[k], clusters.centers(k, 0),
                 clusters.centers(k, 1));
  }
}
