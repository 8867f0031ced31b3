#pragma once

#include "core/memory.hpp"
#include "neighbors/problem.hpp"

namespace motes::search {

/// Queues the building of the grid. A bad verdict, left in `*verdict` on the GPU, leaves the grid
/// without sites.
template <class T>
struct GpuGrid {
  GridSearch<T> search;
  Verdict* verdict;
  int64_t most_sites;
  int64_t most_query_sites;
};

template <class T>
GpuGrid<T> build_on_gpu(Call& call, const Problem<T>& problem, std::optional<int64_t> capacity,
                        Holdings& holdings);

/// Refreshes the coordinates of the sites of a grid without separate queries.
template <class T>
void locate_on_gpu(const Call& call, const GpuGrid<T>& grid);

}  // namespace motes::search
