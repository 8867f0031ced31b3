#include "neighbors/problem.hpp"

#include "core/check.hpp"
#include "core/for_each.hpp"

namespace motes::search {
namespace {

template <class T>
Cloud<T> checked_cloud(Call& call, std::string_view name, View<const T, 2> points,
                       std::string_view offsets_name,
                       const std::optional<View<const int64_t, 1>>& offsets, bool may_wait) {
  require_point_count(name, points.extent(0));
  // Without waiting, offsets on a GPU can only be checked there, with the other values.
  const bool unread = !may_wait && offsets && offsets->device().is_cuda();
  const Sets sets = unread ? unchecked_sets(call, offsets_name, *offsets, points.extent(0))
                           : checked_sets(call, offsets_name, offsets, points.extent(0));
  return {call.input(points).data(), sets, nullptr, nullptr};
}

template <class T>
void attach_cell(Call& call, const Cell<T>& cell, PairGeometry<T>& geometry) {
  const int dimensions = geometry.dimensions;
  const auto [count, rows, columns] = cell.values.extents();
  require(dimensions <= Cell<T>::most_dimensions, "a cell can have at most ",
          Cell<T>::most_dimensions, " dimensions, but the points have ", dimensions);
  if (cell.is_box) {
    require(columns == dimensions, "cell has ", columns, " edges, but the points have ", dimensions,
            " dimensions");
  } else {
    require(rows == dimensions && columns == dimensions, "cell must be ", dimensions, " by ",
            dimensions, " to match the points, not ", rows, " by ", columns);
  }
  require(!cell.is_per_set || count == geometry.points.sets.count, "there are ", count,
          " cells for ", geometry.points.sets.count, " sets");

  geometry.cell = call.input(cell.values).data();
  geometry.cell_stride = cell.is_per_set ? dimensions * dimensions : 0;
  geometry.cell_is_box = cell.is_box;
  for (int k = 0; k < dimensions; ++k) geometry.periodic |= unsigned{cell.periodic[k]} << k;
}

}  // namespace

template <class T>
Problem<T> checked_problem(Call& call, View<const T, 2> points, const Radius<T>& radius,
                           const NeighborOptions<T>& options, bool may_wait) {
  require_between("the number of columns in points", points.extent(1), 1, 1 << 20);
  require(!options.half || (!options.queries && !radius.per_query),
          "half needs a symmetric list, so it cannot go with queries or per-point radii");
  require(options.query_offsets.has_value() == (options.queries && options.offsets),
          "query_offsets must be given when, and only when, both queries and offsets are");
  require(options.capacity.value_or(0) >= 0, "capacity must not be negative, not ",
          options.capacity.value_or(0));

  PairGeometry<T> geometry{};
  geometry.dimensions = static_cast<int>(points.extent(1));
  geometry.points = checked_cloud(call, "points", points, "offsets", options.offsets, may_wait);
  geometry.queries = geometry.points;
  if (options.queries) {
    require(options.queries->extent(1) == points.extent(1), "queries has ",
            options.queries->extent(1), " columns, but points has ", points.extent(1));
    geometry.queries = checked_cloud(call, "queries", *options.queries, "query_offsets",
                                     options.query_offsets, may_wait);
    require(geometry.queries.sets.count == geometry.points.sets.count, "query_offsets describes ",
            geometry.queries.sets.count, " sets, but offsets describes ",
            geometry.points.sets.count);
  }
  if (radius.per_query) {
    require(radius.per_query->size() == geometry.queries.sets.rows, "radius has ",
            radius.per_query->size(), " values for ", geometry.queries.sets.rows, " query points");
    geometry.radii = call.input(*radius.per_query).data();
  } else {
    require(is_valid_radius(radius.value), "radius must be finite and not negative, not ",
            radius.value);
    geometry.radius = radius.value;
  }
  if (options.cell) attach_cell(call, *options.cell, geometry);

  const LeaveOut own = options.half ? LeaveOut::itself_and_earlier : LeaveOut::itself;
  return {.geometry = geometry, .leave_out = options.queries ? LeaveOut::none : own, .skin = 0};
}

template <class T>
void require_good(Call& call, const Problem<T>& problem, Verdict verdict) {
  if (!verdict.is_bad()) return;
  const std::string where = problem.sets() > 1 ? text(" in set ", verdict.set()) : "";
  require(verdict.fault() != Fault::bad_cell, "the cell", where,
          " is flat or not finite; its periodic vectors must be independent and nonzero");
  require(verdict.fault() != Fault::too_far_from_cell, "a point or the radius", where,
          " spans too many cell lengths for ", 8 * sizeof(T),
          "-bit coordinates; wrap the points into the cell");
  require(verdict.fault() != Fault::too_many_images, "the radius reaches more than ", most_images,
          " periodic images; use a smaller radius");
  require_good_values(call, problem);
  throw InvalidArgument("the input was changed during the call");
}

template <class T>
void require_good_values(Call& call, const Problem<T>& problem) {
  const PairGeometry<T>& geometry = problem.geometry;
  const auto check = [&](std::string_view name, const T* data, Extents<2> extents,
                         std::string_view rule, auto accepts) {
    const auto values = call.on_host(View<const T, 2>(data, extents, call.device()));
    if (!std::ranges::all_of(values, accepts)) reject_element(call, name, values, rule, accepts);
  };
  const auto is_good = [](T value) { return is_finite(value); };
  check("points", geometry.points.coordinates, {problem.point_count(), geometry.dimensions},
        finite_coordinates_rule, is_good);
  if (problem.has_queries())
    check("queries", geometry.queries.coordinates, {problem.query_count(), geometry.dimensions},
          finite_coordinates_rule, is_good);
  if (geometry.radii == nullptr) return;
  check("radius", geometry.radii, {problem.query_count(), 1},
        "radii must be finite and not negative", [](T radius) { return is_valid_radius(radius); });
}

template <class T>
double largest_coordinate(Call& call, const Problem<T>& problem) {
  const auto largest_in = [&](const Cloud<T>& cloud) {
    return largest(call, cloud.sets.rows * problem.geometry.dimensions,
                   Magnitude<T>{cloud.coordinates});
  };
  const double magnitude =
      std::max(largest_in(problem.geometry.points),
               problem.has_queries() ? largest_in(problem.geometry.queries) : 0);
  if (!is_finite(magnitude)) require_good_values(call, problem);
  return magnitude;
}

template double largest_coordinate(Call&, const Problem<float>&);
template double largest_coordinate(Call&, const Problem<double>&);
template Problem<float> checked_problem(Call&, View<const float, 2>, const Radius<float>&,
                                        const NeighborOptions<float>&, bool);
template Problem<double> checked_problem(Call&, View<const double, 2>, const Radius<double>&,
                                         const NeighborOptions<double>&, bool);
template void require_good_values(Call&, const Problem<float>&);
template void require_good_values(Call&, const Problem<double>&);
template void require_good(Call&, const Problem<float>&, Verdict);
template void require_good(Call&, const Problem<double>&, Verdict);

}  // namespace motes::search
