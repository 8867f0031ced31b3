// A balanced tree of boxes over the points inside their cells.
#pragma once

#include "core/memory.hpp"
#include "neighbors/kd_order.hpp"
#include "neighbors/problem.hpp"

namespace motes::search {

template <class T>
struct BoxTree : TreeShape {
  struct Point {
    T at[3];
    int32_t row;
  };

  struct Node {
    Box<T> box;
    int32_t first_row;  // the lowest of any point below
  };

  Point* points;  // by set
  Node* nodes;
};

template <class T>
BoxTree<T> build_tree(Call& call, const GridSearch<T>& search, Holdings& holdings);

// The steps of building it.

template <class T>
MOTES_SHARED typename BoxTree<T>::Point point_inside_cell(const GridSearch<T>& search,
                                                          int64_t row) {
  const PairGeometry<T>& geometry = search.geometry;
  typename BoxTree<T>::Point point{{}, static_cast<int32_t>(row)};
  locate(geometry, geometry.points, search.grids[geometry.points.sets.set_of(row)],
         geometry.home_image(geometry.points, point.row), point.at);
  return point;
}

/// Keys that sort as the coordinates along one axis do.
template <class T>
struct KeyAlongAxis {
  GridSearch<T> search;
  int axis;
  uint64_t* keys;
  int32_t* rows;

  MOTES_SHARED void operator()(int64_t row) const {
    keys[row] = sort_key(point_inside_cell(search, row).at[axis]);
    rows[row] = static_cast<int32_t>(row);
  }
};

/// Adds the upper `bits` bits of each row's rank along one axis to its place on the curve.
struct InterleaveRanks {
  Sets sets;
  const int32_t* ranked;
  int axis;
  int axes;
  int bits;
  uint64_t* places;

  MOTES_SHARED void operator()(int64_t rank) const {
    const int32_t row = ranked[rank];
    uint64_t place =
        axis == 0 ? static_cast<uint64_t>(sets.set_of(row)) << axes * bits : places[row];
    const uint64_t upper = rank >> (bit_length(sets.rows) - bits);
    for (int bit = 0; bit < bits; ++bit) place |= (upper >> bit & 1) << (bit * axes + axis);
    places[row] = place;
  }
};

template <class T>
struct FillPoints {
  GridSearch<T> search;
  const int32_t* order;
  typename BoxTree<T>::Point* points;

  MOTES_SHARED void operator()(int64_t i) const { points[i] = point_inside_cell(search, order[i]); }
};

/// Fills one level.
template <class T>
struct FillNodes {
  BoxTree<T> tree;
  int64_t first_node;

  MOTES_SHARED void operator()(int64_t index) const {
    using Node = typename BoxTree<T>::Node;
    constexpr T huge = unbounded<T>;
    Node node{{{huge, huge, huge}, {-huge, -huge, -huge}}, unbounded<int32_t>};
    const auto enclose = [&](const T(&low)[3], const T(&high)[3], int32_t row) {
      for (int axis = 0; axis < 3; ++axis) {
        node.box.low[axis] = std::min(node.box.low[axis], low[axis]);
        node.box.high[axis] = std::max(node.box.high[axis], high[axis]);
      }
      node.first_row = std::min(node.first_row, row);
    };
    const int64_t number = first_node + index;
    if (number >= tree.leaves) {
      const Range points = tree.points_below(number);
      for (int64_t i = points.begin; i < points.end; ++i) {
        const auto& point = tree.points[i];
        enclose(point.at, point.at, point.row);
      }
    } else {
      for (int64_t child = 2 * number; child < 2 * number + 2; ++child) {
        enclose(tree.nodes[child].box.low, tree.nodes[child].box.high, tree.nodes[child].first_row);
      }
    }
    tree.nodes[number] = node;
  }
};

}  // namespace motes::search
