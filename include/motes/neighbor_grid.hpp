// Optional: visit neighbours from your own loop or CUDA kernel, with no list stored.
#pragma once

#include <memory>

#include "motes/detail/grid_search.hpp"
#include "motes/neighbors.hpp"

namespace motes {

/// What a visitor is given. It has `index()`, `shift(k)`, `vector(axis)` and `squared_distance()`.
template <class T>
using NeighborPair = detail::Pair<T>;

/// A handle to pass by value to code that runs on the grid's device.
template <class T>
class NeighborGridView {
 public:
  explicit NeighborGridView(const detail::GridSearch<T>& search) : search_(search) {}

  /// The number of queries.
  MOTES_SHARED std::int64_t size() const { return search_.geometry.queries.sets.rows; }

  /// Calls `visit(NeighborPair<T>)` for exactly the entries of that row of `neighbors`.
  template <class Visit>
  MOTES_SHARED void for_each_neighbor(std::int32_t row, Visit visit) const {
    const detail::PairGeometry<T>& geometry = search_.geometry;
    detail::Query<T> query{{},
                           geometry.radius_of(row),
                           geometry.home_image(geometry.queries, row),
                           row,
                           geometry.queries.sets.set_of(row)};
    locate(geometry, geometry.queries, search_.grids[query.set], query.image, query.at);
    search_.for_each_image(query, [&](std::int32_t image) { visit(search_.pair(query, image)); });
  }

 private:
  detail::GridSearch<T> search_;
};

/// The grid that `neighbors` would build, on the context's device and ready in its stream's order.
/// The inputs must stay unchanged while it is used. Options that shape a list are ignored.
template <class T>
class NeighborGrid {
 public:
  NeighborGrid(View<const T, 2> points, Radius<T> radius, const NeighborOptions<T>& options = {},
               const Context& context = {});

  NeighborGridView<T> view() const { return NeighborGridView<T>(*search_); }

 private:
  std::shared_ptr<const detail::GridSearch<T>> search_;
};

}  // namespace motes
