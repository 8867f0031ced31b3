#include "neighbors/box_tree.hpp"

#include "core/arrays.hpp"
#include "core/for_each.hpp"

namespace motes::search {

template <class T>
BoxTree<T> build_tree(Call& call, const GridSearch<T>& search, Holdings& holdings) {
  using Tree = BoxTree<T>;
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
  const auto order = sort_by_key(call, places, rows.data(), set_bits + axes * bits);

  const auto leaves =
      static_cast<int64_t>(std::bit_ceil<uint64_t>(ceil_div(sets.rows, Tree::leaf_size)));
  const Tree tree{holdings.allocate<typename Tree::Point>(call, sets.rows), sets.rows,
                  holdings.allocate<typename Tree::Node>(call, 2 * leaves), leaves};
  for (int64_t level = leaves; level > 0; level /= 2) {
    for_each(call, level, FillNodes<T>{search, tree, order.data(), level}, 2048);
  }
  return tree;
}

template BoxTree<float> build_tree(Call&, const GridSearch<float>&, Holdings&);
template BoxTree<double> build_tree(Call&, const GridSearch<double>&, Holdings&);

}  // namespace motes::search
