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

template <class T>
Array<int32_t, 1> order_on_cpu(Call& call, const GridSearch<T>& search) {
  const Sets& sets = search.geometry.points.sets;
  const auto points = call.scratch<typename BoxTree<T>::Point>(sets.rows);
  call.parallel_ranges(sets.rows, light_grain, [&](Range<int64_t> rows, int) {
    for (int64_t row = rows.begin; row < rows.end; ++row)
      points[row] = point_inside_cell(search, row);
  });
  return kd_order(call, sets, 3, unbounded<int64_t>,
                  [&](int64_t row, int axis) { return points[row].at[axis]; });
}

}  // namespace

template <class T>
BoxTree<T> build_tree(Call& call, const GridSearch<T>& search, Holdings& holdings) {
  using Tree = BoxTree<T>;
  const Sets& sets = search.geometry.points.sets;
  const TreeShape shape = TreeShape::of(sets.rows);
  const Tree tree{shape, holdings.allocate<typename Tree::Point>(call, sets.rows),
                  holdings.allocate<typename Tree::Node>(call, 2 * shape.leaves)};
  const auto order = call.on_gpu() ? order_along_curve(call, search) : order_on_cpu(call, search);
  for_each(call, sets.rows, FillPoints<T>{search, order.data(), tree.points});
  for (int64_t level = shape.leaves; level > 0; level /= 2) {
    for_each(call, level, FillNodes<T>{tree, level}, 2048);
  }
  return tree;
}

template BoxTree<float> build_tree(Call&, const GridSearch<float>&, Holdings&);
template BoxTree<double> build_tree(Call&, const GridSearch<double>&, Holdings&);

}  // namespace motes::search
