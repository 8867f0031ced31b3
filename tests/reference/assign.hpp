// Least-cost matchings of every size, by Bellman–Ford on the residual graph, with no duals.
#pragma once

#include <cmath>
#include <limits>
#include <vector>

namespace reference {

/// Long enough to hold 64-bit integers exactly.
using Real = long double;
inline constexpr Real forbidden = std::numeric_limits<Real>::infinity();

/// Entry k is the least total of k matches, for every k that can be reached. Costs should be
/// multiples of a common power of two, so that sums of them are exact.
inline std::vector<Real> least_totals(const std::vector<std::vector<Real>>& cost, int columns) {
  const auto rows = static_cast<int>(cost.size());
  std::vector<int> column_of(rows, -1);
  std::vector<int> row_of(columns, -1);
  for (std::vector<Real> totals{0};;) {
    std::vector<Real> distance(columns, forbidden);
    std::vector<int> via(columns);
    for (bool changed = true; changed;) {
      changed = false;
      for (int i = 0; i < rows; ++i) {
        const Real start = column_of[i] < 0 ? 0 : distance[column_of[i]] - cost[i][column_of[i]];
        for (int j = 0; j < columns; ++j) {
          if (j == column_of[i] || !(start + cost[i][j] < distance[j])) continue;
          distance[j] = start + cost[i][j];
          via[j] = i;
          changed = true;
        }
      }
    }
    int end = -1;
    for (int j = 0; j < columns; ++j) {
      if (row_of[j] < 0 && distance[j] < (end < 0 ? forbidden : distance[end])) end = j;
    }
    if (end < 0) return totals;
    totals.push_back(totals.back() + distance[end]);
    while (end >= 0) {
      row_of[end] = via[end];
      std::swap(end, column_of[row_of[end]]);
    }
  }
}

}  // namespace reference
