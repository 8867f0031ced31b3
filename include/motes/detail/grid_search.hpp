// A built grid, and the search for one query's neighbours in it.
#pragma once

#include "motes/detail/cell_grid.hpp"
#include "motes/detail/pair_geometry.hpp"

namespace motes::detail {

/// Images in the order of their cells, and within a cell by number.
template <class T>
struct Sites {
  T* coordinates[3];
  std::int32_t* images;
  const std::int32_t* count;
};

template <class T>
struct Query {
  T at[3];
  T radius;
  std::int32_t image;
  std::int32_t row;
  std::int32_t set;
};

struct alignas(8) QuerySite {
  std::int32_t site;
  std::int32_t row;
};

/// Where an image lies in the first three coordinates, to within the grid's noise.
template <class T>
MOTES_SHARED void locate(const PairGeometry<T>& geometry, const Cloud<T>& cloud,
                         const CellGrid& grid, std::int32_t image, T (&at)[3]) {
  const int dimensions = geometry.dimensions;
  const T* const point =
      cloud.coordinates + std::int64_t{geometry.row_of(cloud, image)} * dimensions;
  double moved[3];
  for (int axis = 0; axis < 3; ++axis) moved[axis] = axis < dimensions ? point[axis] : 0;
  if (cloud.images != nullptr) {
    for (int k = 0; k < dimensions; ++k) {
      const double shift = geometry.record(cloud, image)[1 + k];
      for (int axis = 0; axis < 3; ++axis) moved[axis] += shift * grid.periods[k][axis];
    }
  }
  for (int axis = 0; axis < 3; ++axis) at[axis] = static_cast<T>(moved[axis]);
}

/// Which images a query leaves out, by comparing their numbers with its own.
enum class LeaveOut : std::uint8_t { none, itself, itself_and_earlier };

MOTES_SHARED Range<std::int32_t> left_out(LeaveOut rule, std::int32_t own_image) {
  if (rule == LeaveOut::none) return {};
  return {rule == LeaveOut::itself ? own_image : 0, own_image + 1};
}

template <class T>
struct GridSearch {
  PairGeometry<T> geometry;
  const CellGrid* grids;  // one for each set
  const std::int32_t* table;
  Sites<T> points;
  Sites<T> queries;
  /// If not null, the sites of the queries, of which there are then `*queries.count`. Otherwise
  /// every site is tried as one.
  const QuerySite* query_sites;
  LeaveOut leave_out;
  /// How far sites have moved since they were put in cells.
  double drift;

  MOTES_SHARED std::int64_t site_of_query(std::int64_t number) const {
    return query_sites == nullptr ? number : query_sites[number].site;
  }

  MOTES_SHARED std::int32_t row_of_query(std::int64_t number) const {
    if (query_sites != nullptr) return query_sites[number].row;
    return geometry.row_of(geometry.queries, queries.images[number]);
  }

  /// Returns false for an image outside the cell, which asks nothing.
  MOTES_SHARED bool load_query(std::int64_t number, Query<T>& query) const {
    const std::int64_t site = site_of_query(number);
    for (int axis = 0; axis < 3; ++axis) query.at[axis] = queries.coordinates[axis][site];
    query.image = queries.images[site];
    query.row = row_of_query(number);
    if (query_sites == nullptr && !geometry.is_home(geometry.queries, query.image)) return false;
    query.set = geometry.queries.sets.set_of(query.row);
    query.radius = geometry.radius_of(query.row);
    return true;
  }

  MOTES_SHARED Range<std::int32_t> left_out_by(const Query<T>& query) const {
    return left_out(leave_out, query.image);
  }

  MOTES_SHARED bool admits(const Query<T>& query, std::int32_t image) const {
    return !left_out_by(query).contains(image);
  }

  MOTES_SHARED Pair<T> pair(const Query<T>& query, std::int32_t image) const {
    return {geometry, query.set, query.image, image};
  }

  /// No neighbour's site is farther away than this.
  MOTES_SHARED static double reach(const CellGrid& grid, double radius) {
    return (radius + grid.noise) * (1 + 0x1p-18);
  }

  MOTES_SHARED CellRuns runs_near(const Query<T>& query) const {
    const CellGrid& grid = grids[query.set];
    const Box<T> box{{query.at[0], query.at[1], query.at[2]},
                     {query.at[0], query.at[1], query.at[2]}};
    return grid.runs_near(box, reach(grid, query.radius) + drift);
  }

  /// Scaled squared distances between sites that settle a pair without the exact test.
  struct SiteTest {
    T scale;
    T surely_in;
    T surely_out;
  };

  MOTES_SHARED SiteTest site_test(const Query<T>& query) const {
    const T scale = normalising_scale(query.radius);
    const double far = reach(grids[query.set], query.radius) * scale;
    const double near = 2 * (query.radius * scale) - far;
    return {scale, static_cast<T>(near > 0 && geometry.dimensions <= 3 ? near * near : 0),
            static_cast<T>(far * far)};
  }

  MOTES_SHARED T scaled_square(const Query<T>& query, SiteTest test, std::int32_t site) const {
    T squared = 0;
    for (int axis = 0; axis < 3; ++axis) {
      const T step = (points.coordinates[axis][site] - query.at[axis]) * test.scale;
      squared += unfused_product(step, step);
    }
    return squared;
  }

  template <class Visit>
  MOTES_SHARED void for_each_image_in(Range<std::int32_t> run, const Query<T>& query, SiteTest test,
                                      Visit visit) const {
    for (std::int32_t site = run.begin; site < run.end; ++site) {
      const T squared = scaled_square(query, test, site);
      if (squared > test.surely_out) continue;
      const std::int32_t image = points.images[site];
      if (admits(query, image) &&
          (squared < test.surely_in || pair(query, image).is_within(query.radius))) {
        visit(image);
      }
    }
  }

  /// Calls `visit` with the image of each neighbour.
  template <class Visit>
  MOTES_SHARED void for_each_image(const Query<T>& query, Visit visit) const {
    const SiteTest test = site_test(query);
    grids[query.set].for_each_run(table, runs_near(query), [&](Range<std::int32_t> run) {
      for_each_image_in(run, query, test, visit);
    });
  }
};

}  // namespace motes::detail
