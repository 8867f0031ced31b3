#include "motes/nearest.hpp"

#include "core/arrays.hpp"
#include "neighbors/lists.hpp"
#include "neighbors/nearest.hpp"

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
T first_radius(Call& call, const Problem<T>& problem, int k) {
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
  if (radii.empty()) return std::numeric_limits<T>::min();
  std::ranges::sort(radii);
  // In an even cloud the median is right. In a clustered one it would crowd the dense parts.
  return std::max(static_cast<T>(std::min(radii[radii.size() / 2], 2 * radii[radii.size() / 8])),
                  std::numeric_limits<T>::min());
}

/// The sample cannot see images, and points outside the cell mislead it.
template <class T>
T suited_to_cell(Call& call, const Cell<T>& cell, T radius) {
  T longest = 0;
  for (const T value : call.on_host(cell.values)) {
    longest = std::max(longest, is_finite(value) ? std::abs(value) : 0);
  }
  return radius == std::numeric_limits<T>::min()
             ? longest / 16 + radius
             : std::min(radius, longest / 4 + std::numeric_limits<T>::min());
}

template <class T>
Nearest<T> find_nearest(View<const T, 2> points, int k, const NearestOptions<T>& options,
                        const Context& context) {
  Call call(context, points.device());
  Problem<T> problem = checked_problem<T>(
      call, points, T{0}, {options.queries, options.cell, options.offsets, options.query_offsets});
  require_enough_points(call, problem, k);
  const int64_t queries = problem.query_count();
  Nearest<T> found{call.result<int32_t, 2>({queries, k}), call.result<T, 2>({queries, k}), {}};
  if (options.cell) {
    found.shifts = call.result<int32_t, 3>({queries, k, problem.geometry.dimensions});
  }
  const auto is_done = scratch_of_bytes<bool>(call, queries, 0);

  T& radius = problem.geometry.radius;
  radius = queries > 0 ? first_radius(call, problem, k) : 0;
  if (problem.is_periodic()) radius = suited_to_cell(call, *options.cell, radius);
  for (int64_t open = queries; open > 0;) {
    // A periodic grid holds no images beyond its radius. In an open one a few stragglers can go any
    // distance.
    const int retries = problem.is_periodic() ? 0 : (open <= 16 ? 4096 : 3);
    const auto searcher = grid_searcher(call, problem);
    const GridSearch<T>& grid = searcher->checked_grid(call);
    const auto open_count = scratch_of_bytes<int64_t>(call, 1, 0);
    for_each(call, searcher->most_query_sites(),
             FindNearest<T>{grid,
                            {k, found.indices.data(), found.distances.data(), found.shifts.data(),
                             is_done.data(), open_count.data()},
                            retries},
             256);
    open = call.read(open_count.data());
    radius *= problem.is_periodic() ? T{1.5} : T{5};
    require(open == 0 || is_valid_radius(radius), "the points lie too far apart for ",
            8 * sizeof(T), "-bit distances");
  }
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
