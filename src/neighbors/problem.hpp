#pragma once

#include "core/call.hpp"
#include "motes/detail/grid_search.hpp"
#include "motes/neighbors.hpp"

namespace motes::search {

using detail::Box;
using detail::CellGrid;
using detail::CellRuns;
using detail::Cloud;
using detail::GridSearch;
using detail::LeaveOut;
using detail::Pair;
using detail::PairGeometry;
using detail::Query;
using detail::QuerySite;
using detail::Sites;

/// Input whose shapes have been checked, where the work runs. It has no images yet.
template <class T>
struct Problem {
  PairGeometry<T> geometry;
  LeaveOut leave_out;
  /// Room for the points to move in before the grid must be rebuilt.
  double skin;

  MOTES_SHARED bool has_queries() const { return leave_out == LeaveOut::none; }
  MOTES_SHARED bool is_periodic() const { return geometry.periodic != 0; }
  MOTES_SHARED int sets() const { return geometry.points.sets.count; }
  MOTES_SHARED int64_t point_count() const { return geometry.points.sets.rows; }
  MOTES_SHARED int64_t query_count() const { return geometry.queries.sets.rows; }
};

/// Calls `visit` with a copy of the geometry. For the usual three dimensions it is compiled a
/// second time, with its loops over axes unrolled.
template <class T, class Visit>
MOTES_SHARED void with_known_shape(PairGeometry<T> geometry, Visit visit) {
  if (geometry.dimensions == 3) {
    geometry.dimensions = 3;
    visit(geometry);
  } else {
    visit(geometry);
  }
}

/// What is wrong with the values, which a GPU learns only as it works. Earlier kinds cause later
/// ones, so the greatest is reported.
enum class Fault : std::uint8_t { none, too_many_images, too_far_from_cell, bad_cell, bad_value };

struct Verdict {
  int32_t code = 0;  // ordered by fault, so that atomicMax can merge verdicts

  MOTES_SHARED static Verdict of(Fault fault, int set = 0) {
    return {fault == Fault::none ? 0 : static_cast<int32_t>(fault) << 24 | set};
  }
  MOTES_SHARED bool is_bad() const { return code != 0; }
  Fault fault() const { return static_cast<Fault>(code >> 24); }
  int set() const { return code & 0xffffff; }
};

inline constexpr int64_t most_images = 2'000'000'000;

template <class T>
MOTES_SHARED bool is_valid_radius(T radius) {
  return radius >= 0 && radius <= std::numeric_limits<T>::max() / 64;
}

template <class T>
Problem<T> checked_problem(Call& call, View<const T, 2> points, const Radius<T>& radius,
                           const NeighborOptions<T>& options, bool may_wait = true);

/// Throws the error that a bad verdict stands for.
template <class T>
void require_good(Call& call, const Problem<T>& problem, Verdict verdict);

/// Reads the coordinates and radii on the host, and throws for the first that is bad.
template <class T>
void require_good_values(Call& call, const Problem<T>& problem);

/// The greatest magnitude among the points and queries. Throws if one is not finite.
template <class T>
double largest_coordinate(Call& call, const Problem<T>& problem);

}  // namespace motes::search
