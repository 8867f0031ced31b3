#pragma once

#include "motes/neighbors.hpp"

namespace motes {

/// As in NeighborOptions.
template <class T>
struct NearestOptions {
  std::optional<View<const T, 2>> queries{};
  std::optional<Cell<T>> cell{};
  std::optional<View<const std::int64_t, 1>> offsets{};
  std::optional<View<const std::int64_t, 1>> query_offsets{};
};

/// A row for each query, nearest first, with ties by index and then by shift.
template <class T>
struct Nearest {
  Array<std::int32_t, 2> indices;
  Array<T, 2> distances;
  /// (queries, k, d), with a cell. Every periodic image counts as a point.
  Array<std::int32_t, 3> shifts;
};

/// The `k` nearest points to each query, by the distance of `neighbors`. Without queries, each
/// point asks and leaves itself out.
Nearest<float> nearest(View<const float, 2> points, int k,
                       const NearestOptions<float>& options = {}, const Context& context = {});
Nearest<double> nearest(View<const double, 2> points, int k,
                        const NearestOptions<double>& options = {}, const Context& context = {});

}  // namespace motes
