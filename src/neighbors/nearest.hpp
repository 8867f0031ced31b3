// The k nearest, from grids of growing radius. A query is done once k points lie within the radius
// that it searched, so the first grid suits the densest part of a cloud and later ones the rest.
#pragma once

#include "core/atomics.hpp"
#include "neighbors/searcher.hpp"

namespace motes::search {

/// The distance from a sampled query to the nearest of some evenly spread points of its set, scaled
/// to what its k-th nearest would be at that density. Coincident points do not count.
template <class T>
struct SampleRadius {
  static constexpr int queries = 32;
  static constexpr int parts = 64;
  static constexpr int points_per_part = 64;

  struct Sample {
    double distance;
    double share_seen;
  };

  PairGeometry<T> geometry;
  Sample* samples;

  MOTES_SHARED void operator()(int64_t index) const {
    const int64_t query = geometry.queries.sets.rows * (index / parts) / queries;
    const Range points = geometry.points.sets.rows_of(geometry.queries.sets.set_of(query));
    const int64_t seen = std::min<int64_t>(points.size(), parts * points_per_part);
    double nearest = unbounded<double>;
    for (int64_t i = index % parts; i < seen; i += parts) {
      const T* const point = geometry.points.coordinates +
                             (points.begin + points.size() * i / seen) * geometry.dimensions;
      double gap = 0;  // along the worst axis, which cannot overflow
      for (int axis = 0; axis < geometry.dimensions; ++axis) {
        gap = std::max<double>(
            gap, std::abs(point[axis] -
                          geometry.queries.coordinates[query * geometry.dimensions + axis]));
      }
      if (gap > 0) nearest = std::min(nearest, gap);
    }
    samples[index] = {nearest, static_cast<double>(seen) / static_cast<double>(points.size())};
  }
};

template <class T>
struct NearestRows {
  int k;
  int32_t* indices;
  T* distances;
  int32_t* shifts;  // may be null
  bool* is_done;
  int64_t* open_count;
};

/// Runs for each query site.
template <class T>
struct FindNearest {
  GridSearch<T> search;
  NearestRows<T> rows;
  /// How often a query may widen its search in this grid, by half each time.
  int retries;

  MOTES_SHARED void operator()(int64_t site) const {
    Query<T> query;
    if (site >= *search.queries.count || !search.load_query(site, query) ||
        rows.is_done[query.row]) {
      return;
    }
    const int64_t first = int64_t{query.row} * rows.k;
    constexpr int held = 32;
    T held_squares[held];
    int32_t held_images[held];
    T* const squares = rows.k <= held ? held_squares : rows.distances + first;
    int32_t* const images = rows.k <= held ? held_images : rows.indices + first;

    for (int tries = 0; collect(query, squares, images) < rows.k; ++tries) {
      query.radius *= T{1.5};
      if (tries < retries && is_valid_radius(query.radius)) continue;
      atomic_add(rows.open_count, 1);
      return;
    }
    rows.is_done[query.row] = true;
    const T per_scale = 1 / detail::normalising_scale(query.radius);
    for (int i = 0; i < rows.k; ++i) {
      const Pair<T> pair = search.pair(query, images[i]);
      rows.distances[first + i] = std::sqrt(squares[i]) * per_scale;
      rows.indices[first + i] = pair.index();
      for (int axis = 0; rows.shifts != nullptr && axis < search.geometry.dimensions; ++axis) {
        rows.shifts[(first + i) * search.geometry.dimensions + axis] = pair.shift(axis);
      }
    }
  }

  /// Keeps the best k within the radius in order, and returns how many that is.
  MOTES_SHARED int collect(const Query<T>& query, T* squares, int32_t* images) const {
    const auto test = search.site_test(query);
    const bool sites_are_exact = search.geometry.periodic == 0 && search.geometry.dimensions <= 3;
    T limit = square(query.radius * test.scale);
    int count = 0;
    const auto offer = [&](int32_t site) {
      const int32_t image = search.points.images[site];
      const T squared = sites_are_exact ? search.scaled_square(query, test, site)
                                        : search.pair(query, image).squared_distance(test.scale);
      const auto precedes = [&](int i) {
        return squared < squares[i] || (squared == squares[i] && image < images[i]);
      };
      if (squared > limit || !search.admits(query, image) ||
          (count == rows.k && !precedes(count - 1))) {
        return;
      }
      int place = count < rows.k ? count++ : count - 1;
      for (; place > 0 && precedes(place - 1); --place) {
        squares[place] = squares[place - 1];
        images[place] = images[place - 1];
      }
      squares[place] = squared;
      images[place] = image;
      if (count == rows.k) limit = squares[count - 1];
    };

    // Sites are sifted first and offered in bulk, which spares the CPU its mispredicted branches
    // and keeps a warp together.
    constexpr int bulk = 64;
    int32_t sifted[bulk];
    int waiting = 0;
    const auto offer_waiting = [&] {
      for (int i = 0; i < waiting; ++i) offer(sifted[i]);
      waiting = 0;
    };
    search.grids[query.set].for_each_run(
        search.table, search.runs_near(query), [&](Range<int32_t> run) {
          for (int32_t site = run.begin; site < run.end; ++site) {
            sifted[waiting] = site;
            waiting += search.scaled_square(query, test, site) <= test.surely_out ? 1 : 0;
            if (waiting == bulk) offer_waiting();
          }
        });
    offer_waiting();
    return count;
  }
};

}  // namespace motes::search
