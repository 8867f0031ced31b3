#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>

#include "motes/core.hpp"

namespace motes {

/// One radius for all queries, or one for each.
template <class T>
struct Radius {
  Radius(T value) : value(value) {}
  Radius(View<const T, 1> per_query) : per_query(per_query) {}

  T value = 0;
  std::optional<View<const T, 1>> per_query;
};

/// A periodic cell in d dimensions, on any device.
template <class T>
struct Cell {
  static constexpr int most_dimensions = 6;
  using Flags = std::array<bool, most_dimensions>;
  static constexpr Flags every_axis = {true, true, true, true, true, true};

  /// A box with edges of shape (d).
  static Cell box(View<const T, 1> edges, Flags periodic = every_axis) {
    return {{edges.data(), {1, 1, edges.extent(0)}, edges.device()}, true, false, periodic};
  }
  /// The cell vectors as the rows of a (d, d) matrix.
  static Cell vectors(View<const T, 2> rows, Flags periodic = every_axis) {
    return {
        {rows.data(), {1, rows.extent(0), rows.extent(1)}, rows.device()}, false, false, periodic};
  }
  /// Such a matrix for each set of a batch: (sets, d, d).
  static Cell per_set(View<const T, 3> rows, Flags periodic = every_axis) {
    return {rows, false, true, periodic};
  }

  View<const T, 3> values;
  bool is_box;
  bool is_per_set;
  /// Which cell vectors repeat. The others are ignored, and may be zero.
  Flags periodic;
};

template <class T>
struct NeighborOptions {
  /// Rows of the result, of shape (m, d). By default the points, each without itself.
  std::optional<View<const T, 2>> queries{};
  std::optional<Cell<T>> cell{};
  /// For a batch: set s is rows offsets[s] to offsets[s + 1], and meets only itself.
  std::optional<View<const std::int64_t, 1>> offsets{};
  std::optional<View<const std::int64_t, 1>> query_offsets{};
  /// Each pair once: j > i, or j == i with the first nonzero shift positive.
  bool half = false;
  /// Orders each row by index and then by shift, which makes it the same on every device.
  bool sort = false;
  bool distances = false;
  bool vectors = false;
  /// Gives the per-pair arrays this length, padded with index −1 and zeros. A GPU call then does
  /// not wait, and can be captured in a CUDA graph.
  std::optional<std::int64_t> capacity{};
};

/// Row i is entries offsets[i] to offsets[i + 1]. Arrays that were not asked for are empty.
template <class T>
struct Neighbors {
  Array<std::int64_t, 1> offsets;
  Array<std::int32_t, 1> indices;
  /// (pairs, d), with a cell: vector = points[j] − queries[i] + shift · cell.
  Array<std::int32_t, 2> shifts;
  Array<T, 1> distances;
  Array<T, 2> vectors;
  /// With a capacity: whether the list was cut short, and the capacity that it needs. Bad values
  /// on a GPU give true and −1.
  Array<bool, 0> overflow;
  Array<std::int64_t, 0> required;
  /// The query of row 0. Nonzero only in blocks.
  std::int64_t first_row = 0;
};

/// For each query, every point no farther away than its radius. `points` has shape (n, d).
/// docs/neighbors.md defines the distance test to the last bit.
Neighbors<float> neighbors(View<const float, 2> points, Radius<float> radius,
                           const NeighborOptions<float>& options = {}, const Context& context = {});
Neighbors<double> neighbors(View<const double, 2> points, Radius<double> radius,
                            const NeighborOptions<double>& options = {},
                            const Context& context = {});

/// The length of each row of `neighbors`, with no pair stored.
Array<std::int64_t, 1> count_neighbors(View<const float, 2> points, Radius<float> radius,
                                       const NeighborOptions<float>& options = {},
                                       const Context& context = {});
Array<std::int64_t, 1> count_neighbors(View<const double, 2> points, Radius<double> radius,
                                       const NeighborOptions<double>& options = {},
                                       const Context& context = {});

/// A list as an array of shape (2, pairs): the queries, then the points. Padding gives −1 in both.
Array<std::int64_t, 2> neighbor_pairs(View<const std::int64_t, 1> offsets,
                                      View<const std::int32_t, 1> indices,
                                      std::int64_t first_row = 0, const Context& context = {});

/// The result of `neighbors` as runs of rows. The inputs must stay unchanged while this lives, and
/// every call must use the same device and stream.
template <class T>
class NeighborBlocks {
 public:
  /// A block has at most `max_pairs` entries, unless it is a single longer row.
  NeighborBlocks(View<const T, 2> points, Radius<T> radius, std::int64_t max_pairs,
                 const NeighborOptions<T>& options = {}, const Context& context = {});

  /// The next block, or nothing after the last.
  std::optional<Neighbors<T>> next(const Context& context = {});

 private:
  struct State;
  std::shared_ptr<State> state_;
};

/// `neighbors` for points that move a little between calls. It keeps its grid until a point has
/// moved more than half the skin, or anything else has changed, and reuses the memory of results
/// that were dropped. Use it from one thread at a time.
template <class T>
class NeighborList {
 public:
  explicit NeighborList(T radius, T skin = 0);

  /// Exactly the pairs that `neighbors` gives. `options.queries` must not be set.
  Neighbors<T> update(View<const T, 2> points, const NeighborOptions<T>& options = {},
                      const Context& context = {});

  /// How many updates built a new grid.
  std::int64_t rebuilds() const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace motes
