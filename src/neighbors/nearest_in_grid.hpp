// The k nearest in an even cloud. A query is done once k points lie within the radius that it
// searched. One that finds too few, or too many candidates, is left open.
#pragma once

#include "core/atomics.hpp"
#include "neighbors/best.hpp"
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
MOTES_SHARED bool sites_are_exact(const GridSearch<T>& search) {
  return search.geometry.periodic == 0 && search.geometry.dimensions <= 3;
}

template <class T>
struct NearestRows {
  int k;
  int32_t* indices;
  T* distances;
  int32_t* shifts;  // may be null
  bool* is_done;
  int64_t* open_count;

  MOTES_SHARED bool load_open_query(const GridSearch<T>& search, int64_t site,
                                    Query<T>& query) const {
    return site < *search.queries.count && search.load_query(site, query) && !is_done[query.row];
  }

  MOTES_SHARED void write(int64_t entry, const Pair<T>& pair, int dimensions, T distance) const {
    distances[entry] = distance;
    indices[entry] = pair.index();
    for (int axis = 0; shifts != nullptr && axis < dimensions; ++axis) {
      shifts[entry * dimensions + axis] = pair.shift(axis);
    }
  }
};

/// Runs for each query site.
template <class T, class Best>
struct FindInGrid {
  /// Past this a tree is quicker.
  static constexpr int64_t most_candidates = 2048;

  GridSearch<T> search;
  NearestRows<T> rows;

  MOTES_SHARED void operator()(int64_t site) const {
    Query<T> query;
    if (!rows.load_open_query(search, site, query)) return;
    // A periodic grid holds no images beyond its radius.
    for (int tries = search.geometry.periodic != 0 ? 1 : 4;
         tries > 0 && is_valid_radius(query.radius); --tries) {
      Best best(rows.k);
      if (!collect(query, best)) break;
      if (best.is_complete()) return write(query, best);
      query.radius *= T{1.5};
    }
    atomic_add(rows.open_count, 1);
  }

  MOTES_SHARED void write(const Query<T>& query, const Best& best) const {
    rows.is_done[query.row] = true;
    const T per_scale = 1 / detail::normalising_scale(query.radius);
    best.for_each([&](int place, Offer<T> offer) {
      rows.write(int64_t{query.row} * rows.k + place, search.pair(query, offer.order),
                 search.geometry.dimensions, std::sqrt(offer.squared) * per_scale);
    });
  }

  /// Sites are sifted first and offered in bulk, which spares the CPU its mispredicted branches and
  /// keeps a warp together. Returns false if there are too many.
  MOTES_SHARED bool collect(const Query<T>& query, Best& best) const {
    const auto test = search.site_test(query);
    constexpr int bulk = 256;
    int32_t sifted[bulk + 1];
    int count = 0;
    int64_t candidates = 0;
    search.grids[query.set].for_each_run(
        search.table, search.runs_near(query), [&](Range<int32_t> run) {
          candidates += run.size();
          for (int32_t site = run.begin; site < run.end && candidates <= most_candidates; ++site) {
            sifted[std::min(count, int{bulk})] = site;
            count += search.scaled_square(query, test, site) <= test.surely_out ? 1 : 0;
          }
        });
    if (candidates > most_candidates || count > bulk) return false;
    for (int i = 0; i < count; ++i) {
      const int32_t image = search.points.images[sifted[i]];
      const T squared = sites_are_exact(search)
                            ? search.scaled_square(query, test, sifted[i])
                            : search.pair(query, image).squared_distance(test.scale);
      if (squared <= square(query.radius * test.scale) && search.admits(query, image))
        best.consider({squared, image});
    }
    return true;
  }
};

}  // namespace motes::search
