// A k-d tree in any dimension, for open space on the CPU. Nearby queries walk it together, one in
// each lane of a vector. They do the exact test's own arithmetic, and bound boxes with it too, so
// nothing needs a second look and even ties can be ruled out.
#pragma once

#include "core/dispatch.hpp"
#include "neighbors/kd_order.hpp"
#include "neighbors/problem.hpp"

namespace motes::search {

template <class T>
struct PointTree : TreeShape {
  int64_t dimensions;
  /// From this one on, a node's points are tested, and not its children.
  int64_t first_scanned_node;
  /// In the tree's order. The coordinates are padded to a whole leaf.
  const int32_t* rows;
  const T* coordinates;
  /// For each node, its low corner and then its high one, and the lowest row below it.
  const T* boxes;
  const int32_t* first_rows;
};

/// Queries of one set.
template <class T>
struct Packet {
  const Problem<T>* problem;
  const int32_t* rows;
  int count;
  Range<int64_t> points;  // of that set
  /// Room for `dimensions` vectors, and for `nearest` 2k + 2 more.
  std::byte* room;
};

/// A point, and a bit for each query of a packet that it is a neighbour of.
struct Sighting {
  int32_t row;
  uint32_t queries;
};

template <class T>
struct TreeLeaves {
  int packet_size;
  /// Lists the sightings in the tree's order, and returns their end.
  Sighting* (*within)(const PointTree<T>& tree, const Packet<T>& packet, Sighting* sightings);
  /// Fills the queries' rows of the result. No square overflows under `scale`.
  void (*nearest)(const PointTree<T>& tree, const Packet<T>& packet, int k, T scale,
                  int32_t* indices, T* distances);

  template <Isa>
  static TreeLeaves build();
};

}  // namespace motes::search
