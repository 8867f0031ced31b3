#include "motes/neighbors.hpp"

#include "motes/neighbor_grid.hpp"
#include "neighbors/lists.hpp"

namespace motes {
namespace {

using namespace search;

template <class T>
Neighbors<T> find_neighbors(View<const T, 2> points, const Radius<T>& radius,
                            const NeighborOptions<T>& options, const Context& context) {
  Call call(context, points.device());
  const Problem<T> problem =
      checked_problem(call, points, radius, options, !(options.capacity && call.on_gpu()));
  const auto contents = Contents::of(problem, options);
  if (options.capacity) {
    return list_within(call, *grid_searcher(call, problem, options.capacity), problem.query_count(),
                       *options.capacity, contents);
  }
  return whole_list(call, *fastest_searcher(call, problem), problem.query_count(), contents);
}

template <class T>
Array<int64_t, 1> find_counts(View<const T, 2> points, const Radius<T>& radius,
                              const NeighborOptions<T>& options, const Context& context) {
  Call call(context, points.device());
  const Problem<T> problem = checked_problem(call, points, radius, options);
  const auto offsets = call.scratch<int64_t>(problem.query_count() + 1);
  fastest_searcher(call, problem)->count(call, offsets.data(), false);
  auto counts = call.result<int64_t>({problem.query_count()});
  for_each(call, counts.size(), RowLengths{offsets.data(), counts.data()});
  call.deliver(counts);
  return counts;
}

}  // namespace

Neighbors<float> neighbors(View<const float, 2> points, Radius<float> radius,
                           const NeighborOptions<float>& options, const Context& context) {
  return find_neighbors(points, radius, options, context);
}

Neighbors<double> neighbors(View<const double, 2> points, Radius<double> radius,
                            const NeighborOptions<double>& options, const Context& context) {
  return find_neighbors(points, radius, options, context);
}

Array<int64_t, 1> count_neighbors(View<const float, 2> points, Radius<float> radius,
                                  const NeighborOptions<float>& options, const Context& context) {
  return find_counts(points, radius, options, context);
}

Array<int64_t, 1> count_neighbors(View<const double, 2> points, Radius<double> radius,
                                  const NeighborOptions<double>& options, const Context& context) {
  return find_counts(points, radius, options, context);
}

Array<int64_t, 2> neighbor_pairs(View<const int64_t, 1> offsets, View<const int32_t, 1> indices,
                                 int64_t first_row, const Context& context) {
  Call call(context, indices.device());
  require(!offsets.empty(), "offsets is empty; it needs one more entry than there are rows");
  require_point_count("offsets", offsets.size() - 1);
  auto pairs = call.result<int64_t, 2>({2, indices.size()});
  const ListAsPairs step{call.input(offsets).data(),
                         call.input(indices).data(),
                         static_cast<int32_t>(offsets.size() - 1),
                         indices.size(),
                         first_row,
                         pairs.data()};
  if (call.on_gpu()) {
    for_each(call, ceil_div(indices.size(), ListAsPairs::run), step);
  } else {
    call.parallel_ranges(indices.size(), light_grain,
                         [&](Range<int64_t> range, int) { step.write(range); });
  }
  call.deliver(pairs);
  return pairs;
}

template <class T>
NeighborGrid<T>::NeighborGrid(View<const T, 2> points, Radius<T> radius,
                              const NeighborOptions<T>& options, const Context& context) {
  struct Built {
    Holdings inputs;
    std::unique_ptr<GridSearcher<T>> searcher;
  };
  Call call(context, points.device());
  const auto built = std::make_shared<Built>();
  built->searcher = grid_searcher(call, checked_problem(call, points, radius, options));
  search_ = {built, &built->searcher->checked_grid(call)};
  built->inputs.keep_copies_of(call);
}

template class NeighborGrid<float>;
template class NeighborGrid<double>;

}  // namespace motes
