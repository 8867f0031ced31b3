#pragma once

#include "mean_shift/bandwidth.hpp"
#include "motes/mean_shift.hpp"

namespace motes::shift {

struct Weights {
  const double* values = nullptr;  // where the work runs; null if all are 1
  double per_weight = 1;           // a power of two that keeps their sums finite
  /// Whether they are whole, and few enough to be summed exactly.
  bool are_counts = true;
  std::vector<double> set_totals{};
};

/// Checked input, and the settings that follow from it.
template <class T>
struct Problem {
  Cloud<T> points;
  std::optional<Cloud<T>> given_seeds{};
  std::vector<int64_t> offsets{};  // on the host
  Weights weights{};
  std::vector<double> bandwidths{};
  Array<Scale, 1> scales{};
  Summing summing = Summing::exact;
};

template <class T>
Problem<T> checked_problem(Call& call, View<const T, 2> points, std::optional<double> bandwidth,
                           const MeanShiftOptions<T>& options);

}  // namespace motes::shift
