// The k nearest for the queries that the grid does not suit. In a cell the tree is searched once
// for each shift, in layers outwards, until the next layer is farther away than the k-th best.
#pragma once

#include "neighbors/box_tree.hpp"
#include "neighbors/lattice.hpp"
#include "neighbors/nearest_in_grid.hpp"

namespace motes::search {

/// Shifts along the periodic vectors, and their codes, which sort in the same order.
struct ShiftCodes {
  unsigned periodic;
  int bits;  // for each

  MOTES_SHARED explicit ShiftCodes(unsigned periodic) : periodic(periodic) {
    int vectors = 0;
    for (unsigned rest = periodic; rest != 0; rest &= rest - 1) ++vectors;
    bits = vectors <= 1 ? 24 : vectors == 2 ? 12 : 30 / vectors;
  }

  MOTES_SHARED int32_t largest() const { return (1 << (bits - 1)) - 1; }

  MOTES_SHARED int32_t encode(const int32_t* shift) const {
    int32_t code = 0;
    for (int k = 0; periodic >> k != 0; ++k) {
      if ((periodic >> k & 1) != 0) code = code << bits | (shift[k] + largest());
    }
    return code;
  }

  MOTES_SHARED int32_t decode(int32_t code, int vector) const {
    if (vector >= most_periodic_dimensions || (periodic >> vector & 1) == 0) return 0;
    for (unsigned later = periodic >> (vector + 1); later != 0; later &= later - 1) code >>= bits;
    return (code & ((1 << bits) - 1)) - largest();
  }
};

/// Runs for each query site.
template <class T>
struct FindInTree {
  GridSearch<T> search;
  BoxTree<T> tree;
  NearestRows<T> rows;
  T scale;  // a power of two under which no square overflows
  const int* stop;

  MOTES_SHARED void operator()(int64_t site) const {
    Query<T> query;
    if (!rows.load_open_query(search, site, query)) return;
    const PairGeometry<T>& geometry = search.geometry;
    const int64_t first = int64_t{query.row} * rows.k;
    int32_t* const shifts =
        geometry.periodic != 0 ? rows.shifts + first * geometry.dimensions : nullptr;
    BestHeap<T> best(rows.k, rows.distances + first, rows.indices + first, shifts,
                     geometry.dimensions);
    const int32_t unshifted[most_periodic_dimensions]{};
    descend(query, unshifted, best);
    if (geometry.periodic != 0 && !search_layers(query, best)) {
      atomic_add(rows.open_count, 1);
      return;
    }
    best.drain([&](int place, Offer<T, int64_t> offer) {
      with_pair(query, offer.order, [&](const Pair<T>& pair) {
        rows.write(first + place, pair, geometry.dimensions, std::sqrt(offer.squared) / scale);
      });
    });
  }

  /// Calls `visit` with the pair that an order in the heap stands for.
  template <class Visit>
  MOTES_SHARED void with_pair(const Query<T>& query, int64_t order, Visit visit) const {
    const auto row = static_cast<int32_t>(order >> 32);
    if (search.geometry.periodic == 0) return visit(search.pair(query, row));
    PairGeometry<T> geometry = search.geometry;
    const ShiftCodes codes(geometry.periodic);
    const int32_t* const home =
        geometry.record(geometry.points, geometry.home_image(geometry.points, row));
    int32_t record[1 + most_periodic_dimensions]{row};
    for (int k = 0; k < geometry.dimensions; ++k) {
      record[1 + k] = home[1 + k] + codes.decode(static_cast<int32_t>(order), k);
    }
    geometry.points.images = record;
    visit(Pair<T>(geometry, query.set, query.image, 0));
  }

  /// Returns false if it would need a shift that has no code.
  MOTES_SHARED bool search_layers(const Query<T>& query, BestHeap<T>& best) const {
    const PairGeometry<T>& geometry = search.geometry;
    Lattice lattice;
    invert_cell(geometry, query.set, lattice);
    // Side 2k is the low one along vector k. Each has the distance to its next layer.
    double heights[most_periodic_dimensions];
    double gaps[2 * most_periodic_dimensions];
    int32_t searched[2 * most_periodic_dimensions]{};
    for (int k = 0; k < geometry.dimensions; ++k) {
      gaps[2 * k] = gaps[2 * k + 1] = unbounded<double>;
      if (!geometry.is_periodic(k)) continue;
      heights[k] = lattice.height(k, geometry.dimensions);
      double along =
          lattice.along(k, geometry.queries.coordinates + int64_t{query.row} * geometry.dimensions,
                        geometry.dimensions);
      along += geometry.record(geometry.queries, query.image)[1 + k];
      gaps[2 * k] = along * heights[k];
      gaps[2 * k + 1] = (1 - along) * heights[k];
    }
    for (;;) {
      const auto side =
          static_cast<int>(std::min_element(gaps, gaps + 2 * geometry.dimensions) - gaps);
      const double gap = gaps[side] * (1 - 0x1p-10) - 4 * search.grids[query.set].noise;
      if (gap * scale > std::sqrt(best.worst().squared) || is_stopped()) return true;
      searched[side] += side % 2 == 0 ? -1 : 1;
      gaps[side] += heights[side / 2];
      if (std::abs(searched[side]) > ShiftCodes(geometry.periodic).largest()) return false;
      search_layer(query, searched, side, best);
    }
  }

  /// Takes every shift on one side of the box of shifts `bounds`.
  MOTES_SHARED void search_layer(const Query<T>& query, const int32_t* bounds, int side,
                                 BestHeap<T>& best) const {
    const int dimensions = search.geometry.dimensions;
    int32_t shift[most_periodic_dimensions]{};
    for (int k = 0; k < dimensions; ++k) shift[k] = bounds[k == side / 2 ? side : 2 * k];
    for (int k = 0; k < dimensions;) {
      descend(query, shift, best);
      for (k = 0; k < dimensions; ++k) {
        if (k == side / 2) continue;
        if (++shift[k] <= bounds[2 * k + 1]) break;
        shift[k] = bounds[2 * k];
      }
    }
  }

  MOTES_SHARED bool is_stopped() const { return stop != nullptr && atomic_load(stop) != 0; }

  /// The query as the points of one shift see it. Without a cell, its bounds round as the exact
  /// distance does, so that even ties can be ruled out.
  struct Viewpoint {
    T at[3];
    T scale;
    double noise;

    MOTES_SHARED T bound(const T (&low)[3], const T (&high)[3]) const {
      T squared = 0;
      for (int axis = 0; axis < 3; ++axis) {
        squared +=
            square(std::max(std::max(low[axis] - at[axis], at[axis] - high[axis]), T{0}) * scale);
      }
      return squared;
    }

    MOTES_SHARED Offer<T, int64_t> horizon(Offer<T, int64_t> worst) const {
      if (noise == 0) return worst;
      return {static_cast<T>(square((std::sqrt(worst.squared) + noise * scale) * (1 + 0x1p-18))),
              unbounded<int64_t>};
    }
  };

  MOTES_SHARED Viewpoint viewpoint(const Query<T>& query, const int32_t* shift) const {
    const CellGrid& grid = search.grids[query.set];
    double at[3] = {query.at[0], query.at[1], query.at[2]};
    double moved = 0;
    for (int k = 0; search.geometry.periodic >> k != 0; ++k) {
      for (int axis = 0; axis < 3; ++axis) {
        at[axis] -= shift[k] * grid.periods[k][axis];
        moved += std::abs(shift[k] * grid.periods[k][axis]);
      }
    }
    return {{static_cast<T>(at[0]), static_cast<T>(at[1]), static_cast<T>(at[2])},
            scale,
            2 * grid.noise + 8 * std::numeric_limits<T>::epsilon() * moved};
  }

  MOTES_SHARED_RARE void descend(const Query<T>& query, const int32_t* shift,
                                 BestHeap<T>& best) const {
    const PairGeometry<T>& geometry = search.geometry;
    const Range own = geometry.points.sets.rows_of(query.set);
    const Viewpoint view = viewpoint(query, shift);
    const ShiftCodes codes(geometry.periodic);
    const int32_t code = codes.encode(shift);
    const int32_t unshifted[most_periodic_dimensions]{};
    const bool holds_itself = search.leave_out != LeaveOut::none && code == codes.encode(unshifted);
    auto horizon = view.horizon(best.worst());
    const auto may_matter = [&](T bound, int32_t row) {
      return Offer<T, int64_t>{bound, int64_t{row} << 32}.precedes(horizon);
    };
    const auto pending = [&](int32_t node) {
      return Offer<T>{view.bound(tree.nodes[node].box.low, tree.nodes[node].box.high), node};
    };

    Offer<T> stack[32];
    int depth = 0;
    stack[depth++] = pending(1);
    for (int visits = 1; depth > 0 && (visits % 1024 != 0 || !is_stopped()); ++visits) {
      const auto [bound, node] = stack[--depth];
      const Range below = tree.points_below(node);
      const Range<int64_t> points{std::max(below.begin, own.begin), std::min(below.end, own.end)};
      if (points.size() <= 0 || !may_matter(bound, tree.nodes[node].first_row)) continue;
      if (node < tree.leaves) {
        const Offer<T> children[2] = {pending(2 * node), pending(2 * node + 1)};
        const int nearer = children[1].precedes(children[0]) ? 1 : 0;
        stack[depth++] = children[1 - nearer];
        stack[depth++] = children[nearer];
        continue;
      }
      for (int64_t i = points.begin; i < points.end; ++i) {
        const auto& point = tree.points[i];
        Offer<T, int64_t> offer{view.bound(point.at, point.at), int64_t{point.row} << 32 | code};
        if (!may_matter(offer.squared, point.row) || (holds_itself && point.row == query.row))
          continue;
        if (!sites_are_exact(search)) {
          with_pair(query, offer.order,
                    [&](const Pair<T>& pair) { offer.squared = pair.squared_distance(scale); });
        }
        best.consider(offer);
        horizon = view.horizon(best.worst());
      }
    }
  }
};

}  // namespace motes::search
