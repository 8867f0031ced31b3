#include "motes/nearest.hpp"

#include "core/arrays.hpp"
#include "neighbors/lists.hpp"
// GCC splits a loop over a cell's vectors at the sixth, and warns of the half that never runs.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wstringop-overflow"
#include "neighbors/nearest_in_tree.hpp"
#pragma GCC diagnostic pop

namespace motes {
namespace {

using namespace search;

template <class T>
void require_enough_points(Call& call, const Problem<T>& problem, int k) {
  require(k >= 1, "k must be at least 1, not ", k);
  const auto points = offsets_on_host(call, problem.geometry.points.sets);
  const auto queries = offsets_on_host(call, problem.geometry.queries.sets);
  for (int set = 0; set < problem.sets(); ++set) {
    const int64_t size = points[set + 1] - points[set];
    const int64_t available = size - (problem.has_queries() ? 0 : 1);
    require(
        queries[set] == queries[set + 1] || available >= k || (problem.is_periodic() && size > 0),
        "k is ", k, ", but a query", problem.sets() > 1 ? text(" in set ", set) : "", " has only ",
        available, " points to choose from");
  }
}

/// A radius that holds some more than k points where the cloud is fairly dense.
template <class T>
T typical_radius(Call& call, const Problem<T>& problem, int k) {
  using Sampler = SampleRadius<T>;
  const auto samples = call.scratch<typename Sampler::Sample>(Sampler::queries * Sampler::parts);
  for_each(call, samples.size(), Sampler{problem.geometry, samples.data()});
  const auto found = call.on_host<typename Sampler::Sample, 1>(samples);
  std::vector<double> radii;
  for (int query = 0; query < Sampler::queries; ++query) {
    const auto nearest = std::ranges::min(std::span(&found[query * Sampler::parts], Sampler::parts),
                                          {}, &Sampler::Sample::distance);
    const double radius =
        1.35 * nearest.distance *
        std::pow((k + 2) * 1.7 * nearest.share_seen, 1.0 / problem.geometry.dimensions);
    if (is_valid_radius(static_cast<T>(radius))) radii.push_back(radius);
  }
  if (radii.empty()) return 0;
  std::ranges::sort(radii);
  // In an even cloud the median is right. In a clustered one it would crowd the dense parts.
  return static_cast<T>(std::min(radii[radii.size() / 2], 2 * radii[radii.size() / 8]));
}

/// The least distance between opposite faces of any cell, and the longest vector's reach.
template <class T>
std::pair<double, double> measure_cells(Call& call, const Cell<T>& cell, PairGeometry<T> geometry) {
  geometry.cell = call.on_host(cell.values).data();
  double thinnest = unbounded<double>;
  double longest = 0;
  for (int set = 0; set < cell.values.extent(0); ++set) {
    Lattice lattice{};
    if (!invert_cell(geometry, set, lattice)) return {0, 0};  // which the grid will report
    for (int k = 0; k < geometry.dimensions; ++k) {
      if (!geometry.is_periodic(k)) continue;
      thinnest = std::min(thinnest, lattice.height(k, geometry.dimensions));
      for (int axis = 0; axis < geometry.dimensions; ++axis) {
        longest = std::max<double>(longest, std::abs(geometry.cell_entry(set, k, axis)));
      }
    }
  }
  return {thinnest, longest};
}

/// Brings the longest distance that can arise just below where its square overflows, which leaves
/// the most room for short ones.
template <class T>
T safe_scale(Call& call, const Problem<T>& problem, double longest_period = 0) {
  const PairGeometry<T>& geometry = problem.geometry;
  const double magnitude = std::max<double>(
      {longest_period * 0x1p24, std::numeric_limits<T>::min(), largest_coordinate(call, problem)});
  require(magnitude <= std::numeric_limits<T>::max() / 4 / geometry.dimensions,
          "the points lie too far apart for ", 8 * sizeof(T), "-bit distances");
  constexpr int top = std::numeric_limits<T>::max_exponent;
  return std::ldexp(
      T{1},
      std::min(top / 2 - 6 - bit_length(geometry.dimensions) - std::ilogb(magnitude), top - 2));
}

template <class T>
void find_in_grid_and_tree(Call& call, Problem<T> problem, const std::optional<Cell<T>>& cell,
                           int k, Nearest<T>& found) {
  const int64_t queries = problem.query_count();
  const auto is_done = scratch_of_bytes<bool>(call, queries, 0);
  const auto open_counts = scratch_of_bytes<int64_t>(call, 2, 0);
  NearestRows<T> rows{k,
                      found.indices.data(),
                      found.distances.data(),
                      found.shifts.data(),
                      is_done.data(),
                      open_counts.data()};

  // The grid also checks the values, and finds each point's place in its cell.
  const auto [thinnest, longest] = problem.is_periodic()
                                       ? measure_cells(call, *cell, problem.geometry)
                                       : std::pair(unbounded<double>, 0.0);
  const bool suits_grid = queries > 0 && k <= BestFew<T>::most;
  if (suits_grid)
    problem.geometry.radius =
        static_cast<T>(std::min<double>(typical_radius(call, problem, k), thinnest / 2));
  const auto searcher = grid_searcher(call, problem);
  const GridSearch<T>& grid = searcher->checked_grid(call);
  const int64_t sites = searcher->most_query_sites();
  if (suits_grid && call.on_gpu() && k <= BestInRegisters<T>::most) {
    for_each(call, sites, FindInGrid<T, BestInRegisters<T>>{grid, rows});
  } else if (suits_grid) {
    for_each(call, sites, FindInGrid<T, BestFew<T>>{grid, rows}, 256);
  }

  const int64_t open = suits_grid ? call.read(rows.open_count) : queries;
  const bool suits_shallow_tree =
      !call.on_gpu() && !cell && k <= most_in_packets && 64 * queries <= problem.point_count();
  if (open > 0 && suits_shallow_tree) {
    nearest_in_packets(call, problem, k, safe_scale(call, problem), found.indices.data(),
                       found.distances.data());
  } else if (open > 0) {
    rows.open_count = open_counts.data() + 1;  // the tree counts its own failures
    Holdings holdings;
    for_each(call, sites,
             FindInTree<T>{grid, build_tree(call, grid, holdings), rows,
                           safe_scale(call, problem, longest),
                           call.on_gpu() ? call.stop_flag() : nullptr},
             16);
    require(call.read(rows.open_count) == 0, "the nearest points to a query lie more than ",
            ShiftCodes(problem.geometry.periodic).largest(), " cell lengths away");
  }
}

/// Returns false where the grid is faster.
template <class T>
bool find_without_grid(Call& call, const Problem<T>& problem, int k, Nearest<T>& found) {
  const int dimensions = problem.geometry.dimensions;
  const auto run = [&](auto find) {
    find(call, problem, k, safe_scale(call, problem), found.indices.data(), found.distances.data());
    return true;
  };
  if constexpr (built_with_cuda) {
    if (call.on_gpu()) {
      const bool has_small_sets = problem.point_count() <= int64_t{problem.sets()} << 17;
      return k <= most_in_tiles && dimensions > (has_small_sets ? 3 : 5) &&
             run(nearest_in_tiles<T>);
    }
  }
  const bool is_worth_a_tree = dimensions > 3 || 8 * problem.query_count() >= problem.point_count();
  return k <= most_in_packets && is_worth_a_tree && run(nearest_in_packets<T>);
}

template <class T>
Nearest<T> find_nearest(View<const T, 2> points, int k, const NearestOptions<T>& options,
                        const Context& context) {
  Call call(context, points.device());
  const Problem<T> problem = checked_problem<T>(
      call, points, T{0}, {options.queries, options.cell, options.offsets, options.query_offsets});
  require_enough_points(call, problem, k);
  const int64_t queries = problem.query_count();
  Nearest<T> found{call.result<int32_t, 2>({queries, k}), call.result<T, 2>({queries, k}), {}};
  if (options.cell) {
    found.shifts = call.result<int32_t, 3>({queries, k, problem.geometry.dimensions});
  }
  if (options.cell || !find_without_grid(call, problem, k, found))
    find_in_grid_and_tree(call, problem, options.cell, k, found);
  call.deliver(found.indices, found.distances, found.shifts);
  return found;
}

}  // namespace

Nearest<float> nearest(View<const float, 2> points, int k, const NearestOptions<float>& options,
                       const Context& context) {
  return find_nearest(points, k, options, context);
}

Nearest<double> nearest(View<const double, 2> points, int k, const NearestOptions<double>& options,
                        const Context& context) {
  return find_nearest(points, k, options, context);
}

}  // namespace motes
