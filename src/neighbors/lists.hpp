// From a back end that is ready to search to a finished list.
#pragma once

#include "core/check.hpp"
#include "core/for_each.hpp"
#include "core/memory.hpp"
#include "neighbors/cpu_all_pairs.hpp"
#include "neighbors/cpu_tree.hpp"
#include "neighbors/elementwise.hpp"
#include "neighbors/searcher.hpp"

namespace motes::search {

/// What a list holds beside its indices.
struct Contents {
  int dimensions;
  bool shifts, distances, vectors, sorted;

  template <class T>
  static Contents of(const Problem<T>& problem, const NeighborOptions<T>& options) {
    return {problem.geometry.dimensions, options.cell.has_value(), options.distances,
            options.vectors, options.sort};
  }
};

template <class T>
std::unique_ptr<GridSearcher<T>> grid_searcher(Call& call, const Problem<T>& problem,
                                               std::optional<int64_t> capacity = {}) {
  if constexpr (built_with_cuda) {
    if (call.on_gpu()) return gpu_searcher(call, problem, capacity);
  }
  return cpu_searcher(call, problem);
}

template <class T>
std::unique_ptr<Searcher<T>> fastest_searcher(Call& call, const Problem<T>& problem) {
  if (!call.on_gpu()) {
    if (auto all_pairs = cpu_all_pairs_if_faster(call, problem)) return all_pairs;
  }
  if (problem.is_periodic()) return grid_searcher(call, problem);
  if (!call.on_gpu() && problem.geometry.dimensions > 3) return cpu_tree_searcher(call, problem);
  if constexpr (built_with_cuda) {
    if (call.on_gpu() && problem.geometry.dimensions > 3) {
      if (auto tiles = gpu_tiles_if_faster(call, problem)) return tiles;
    }
    constexpr int64_t few = 2048;
    if (call.on_gpu() && problem.point_count() <= few && problem.query_count() <= few)
      return gpu_all_pairs(problem);
  }
  return grid_searcher(call, problem);
}

template <class T>
void allocate_pairs(const Call& call, int64_t pairs, Contents contents, Neighbors<T>& list) {
  const int width = contents.dimensions;
  const double bytes_per_pair =
      sizeof(int32_t) * (1 + (contents.shifts ? width : 0)) +
      sizeof(T) * ((contents.distances ? 1 : 0) + (contents.vectors ? width : 0));
  const double bytes = bytes_per_pair * static_cast<double>(pairs);
  if (call.uses_host_for_results() && !fits_in_host_memory(bytes))
    throw too_large("", pairs, bytes);
  try {
    list.indices = call.result<int32_t>({pairs});
    if (contents.shifts) list.shifts = call.result<int32_t, 2>({pairs, width});
    if (contents.distances) list.distances = call.result<T>({pairs});
    if (contents.vectors) list.vectors = call.result<T, 2>({pairs, width});
  } catch (const OutOfMemory&) {
    throw too_large("", pairs, bytes);
  }
}

/// Completes a list whose offsets and first row are set, and hands it over.
template <class T>
Neighbors<T> complete(Call& call, Searcher<T>& searcher, Neighbors<T> list, int64_t pairs,
                      Contents contents) {
  allocate_pairs(call, pairs, contents, list);
  const int64_t rows = list.offsets.size() - 1;
  const PairSink<T> sink{
      {list.indices.data(), list.shifts.data(), list.distances.data(), list.vectors.data()},
      {static_cast<int32_t>(list.first_row), static_cast<int32_t>(list.first_row + rows)},
      list.offsets.data(),
      pairs,
      contents.sorted};
  if (pairs > 0) searcher.fill(call, sink);
  if (list.overflow.data() != nullptr) {
    for_each(call, pairs, PadList<T>{list.offsets.data() + rows, contents.dimensions, sink});
  }
  call.deliver(list.offsets, list.indices, list.shifts, list.distances, list.vectors, list.overflow,
               list.required);
  return list;
}

template <class T>
Neighbors<T> whole_list(Call& call, Searcher<T>& searcher, int64_t rows, Contents contents) {
  Neighbors<T> list;
  list.offsets = call.result<int64_t>({rows + 1});
  const int64_t pairs = searcher.count(call, list.offsets.data(), true);
  return complete(call, searcher, std::move(list), pairs, contents);
}

template <class T>
Neighbors<T> list_within(Call& call, GridSearcher<T>& searcher, int64_t rows, int64_t capacity,
                         Contents contents) {
  Neighbors<T> list;
  list.offsets = call.result<int64_t>({rows + 1});
  list.overflow = call.result<bool, 0>({});
  list.required = call.result<int64_t, 0>({});
  searcher.count_within(call, list.offsets.data(),
                        {capacity, list.overflow.data(), list.required.data()});
  return complete(call, searcher, std::move(list), capacity, contents);
}

}  // namespace motes::search
