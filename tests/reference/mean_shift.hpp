// Mean shift one seed and one point at a time, in extended precision where that is free.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <functional>
#include <vector>

namespace reference {

using Point = std::vector<double>;

inline double squared_distance(const Point& a, const Point& b) {
  double total = 0;
  for (std::size_t axis = 0; axis < a.size(); ++axis) {
    total += (a[axis] - b[axis]) * (a[axis] - b[axis]);
  }
  return total;
}

struct Density {
  std::vector<Point> points;
  std::vector<double> weights;
  double bandwidth;
  bool gaussian;
  double cutoff;
};

struct Mode {
  double mass;
  Point position;
  int iterations;
  bool converged;
  /// In bandwidths, how near the length of any step came to the tolerance.
  double closest_call = INFINITY;
};

inline Mode climb(const Density& density, Point at, double tol, int max_iter) {
  const double h = density.bandwidth;
  const double window = density.gaussian ? density.cutoff * h : h;
  double closest_call = INFINITY;
  for (int step = 0;; ++step) {
    std::vector<long double> sums(at.size());
    long double pull = 0;
    double mass = 0;
    for (std::size_t i = 0; i < density.points.size(); ++i) {
      const double squared = squared_distance(density.points[i], at);
      if (squared > window * window) continue;
      const long double weight =
          density.weights[i] * (density.gaussian ? std::exp(-squared / (2 * h * h)) : 1);
      for (std::size_t a = 0; a < at.size(); ++a) {
        sums[a] += weight * (density.points[i][a] - static_cast<long double>(at[a]));
      }
      pull += weight;
      mass += density.weights[i];
    }
    if (mass == 0) return {0, at, step, true};
    const Point before = at;
    for (std::size_t a = 0; a < at.size(); ++a) at[a] = static_cast<double>(at[a] + sums[a] / pull);
    const double move = std::sqrt(squared_distance(at, before));
    const bool converged = move <= tol * h;
    closest_call = std::min(closest_call, std::abs(move / h - tol));
    if (converged || step == max_iter) return {mass, at, step, converged, closest_call};
  }
}

inline std::vector<Point> merge(std::vector<Mode> modes, double bandwidth) {
  std::ranges::sort(modes, std::greater{},
                    [](const Mode& mode) { return std::pair(mode.mass, mode.position); });
  std::vector<Point> centres;
  for (const Mode& mode : modes) {
    const auto covers = [&](const Point& centre) {
      return squared_distance(centre, mode.position) <= bandwidth * bandwidth;
    };
    if (mode.mass > 0 && std::ranges::none_of(centres, covers)) centres.push_back(mode.position);
  }
  return centres;
}

inline std::int64_t nearest(const std::vector<Point>& centres, const Point& point) {
  return std::ranges::min_element(
             centres, {}, [&](const Point& centre) { return squared_distance(centre, point); }) -
         centres.begin();
}

inline double estimate_bandwidth(const std::vector<Point>& points, double quantile) {
  const auto count = static_cast<double>(points.size());
  const int rank = std::max(static_cast<int>(count * quantile), 1) - 1;
  long double total = 0;
  std::vector<double> squared(points.size());
  for (const Point& from : points) {
    std::ranges::transform(points, squared.begin(),
                           [&](const Point& to) { return squared_distance(from, to); });
    std::ranges::nth_element(squared, squared.begin() + rank);
    total += std::sqrt(squared[rank]);
  }
  return static_cast<double>(total / count);
}

}  // namespace reference
