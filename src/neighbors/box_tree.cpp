#include "neighbors/box_tree.hpp"

#include "core/arrays.hpp"
#include "core/for_each.hpp"

namespace motes::search {
namespace {

/// For the GPU, which sorts quickly: a Morton curve of the points' ranks on each axis, which no
/// clump or far point can upset.
template <class T>
Array<int32_t, 1> order_along_curve(Call& call, const GridSearch<T>& search) {
  const Sets& sets = search.geometry.points.sets;
  const int axes = std::min(search.geometry.dimensions, 3);
  const int set_bits = bit_length(sets.count - 1);
  const int bits = std::min(bit_length(sets.rows), (63 - set_bits) / axes);
  const auto keys = call.scratch<uint64_t>(sets.rows);
  const auto places = call.scratch<uint64_t>(sets.rows);
  const auto rows = call.scratch<int32_t>(sets.rows);
  for (int axis = 0; axis < axes; ++axis) {
    for_each(call, sets.rows, KeyAlongAxis<T>{search, axis, keys.data(), rows.data()});
    const auto ranked = sort_by_key(call, keys, rows.data(), 8 * sizeof(T));
    for_each(call, sets.rows,
             InterleaveRanks{sets, ranked.data(), axis, axes, bits, places.data()});
  }
  return sort_by_key(call, places, rows.data(), set_bits + axes * bits);
}

/// For the CPU: a k-d tree's split across the widest axis. Points stay within their set.
template <class T>
void split(const BoxTree<T>& tree, const Sets& sets, int64_t node) {
  using Point = typename BoxTree<T>::Point;
  const int64_t middle = tree.points_below(2 * node + 1).begin;
  if (middle >= tree.count) return;
  const Range below = tree.points_below(node);
  const Range own = sets.rows_of(sets.set_of(middle));
  const std::span points(tree.points + std::max(below.begin, own.begin),
                         tree.points + std::min(below.end, own.end));
  T sides[3];
  for (int axis = 0; axis < 3; ++axis) {
    T low = unbounded<T>;
    T high = -low;
    for (std::size_t i = 0; i < points.size(); i += 1 + points.size() / 64) {
      low = std::min(low, points[i].at[axis]);
      high = std::max(high, points[i].at[axis]);
    }
    sides[axis] = high - low;
  }
  const auto axis = std::ranges::max_element(sides) - sides;
  std::nth_element(points.data(), tree.points + middle, points.data() + points.size(),
                   [=](const Point& a, const Point& b) {
                     return std::pair(a.at[axis], a.row) < std::pair(b.at[axis], b.row);
                   });
}

}  // namespace

template <class T>
BoxTree<T> build_tree(Call& call, const GridSearch<T>& search, Holdings& holdings) {
  using Tree = BoxTree<T>;
  const Sets& sets = search.geometry.points.sets;
  const auto leaves =
      static_cast<int64_t>(std::bit_ceil<uint64_t>(ceil_div(sets.rows, Tree::leaf_size)));
  const Tree tree{holdings.allocate<typename Tree::Point>(call, sets.rows), sets.rows,
                  holdings.allocate<typename Tree::Node>(call, 2 * leaves), leaves};
  const auto order = call.on_gpu() ? order_along_curve(call, search) : Array<int32_t, 1>();
  for_each(call, sets.rows, FillPoints<T>{search, order.data(), tree.points});
  for (int64_t level = 1; !call.on_gpu() && level < leaves; level *= 2) {
    call.parallel_ranges(level, ceil_div(level, 256), [&](Range<int64_t> nodes, int) {
      for (int64_t i = nodes.begin; i < nodes.end; ++i) split(tree, sets, level + i);
    });
  }
  for (int64_t level = leaves; level > 0; level /= 2) {
    for_each(call, level, FillNodes<T>{tree, level}, 2048);
  }
  return tree;
}

template BoxTree<float> build_tree(Call&, const GridSearch<float>&, Holdings&);
template BoxTree<double> build_tree(Call&, const GridSearch<double>&, Holdings&);

}  // namespace motes::search
