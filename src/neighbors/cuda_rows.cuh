// What follows either GPU search: offsets from counts, and then sorting and details, a warp to a
// row.
#pragma once

#include "core/cuda/algorithms.hpp"
#include "core/cuda/mailbox.cuh"
#include "core/cuda/warp.cuh"
#include "neighbors/searcher.hpp"

namespace motes::search {

using namespace cuda;

struct Tally {
  int64_t pairs;
  Verdict verdict;
};

/// A bitonic network with every comparison ascending, which sorts any length in place.
__device__ inline void sort_by_warp(int32_t* values, int count) {
  const auto exchange = [&](int64_t half, int64_t partner_bits) {
    for (int64_t pair = lane_index();; pair += warp_size) {
      const int64_t low = 2 * pair - (pair & (half - 1));
      if (low >= count) break;
      const int64_t high = low ^ partner_bits;
      if (high < count && values[high] < values[low]) {
        const int32_t smaller = values[high];
        values[high] = values[low];
        values[low] = smaller;
      }
    }
    __syncwarp();
  };
  for (int64_t sorted = 1; sorted < count; sorted *= 2) {
    exchange(sorted, 2 * sorted - 1);
    for (int64_t half = sorted / 2; half > 0; half /= 2) exchange(half, half);
  }
}

inline constexpr int row_warps = 4;

template <class T>
__global__ void __launch_bounds__(row_warps* warp_size)
    finish_sorted_rows(const __grid_constant__ PairGeometry<T> geometry,
                       const __grid_constant__ PairSink<T> sink) {
  constexpr int most_staged = 512;
  __shared__ int32_t staged[row_warps][most_staged];
  if (warp_in_grid() >= sink.rows.size()) return;
  const auto row = static_cast<int32_t>(sink.rows.begin + warp_in_grid());
  const Range entries = sink.entries_of(row);
  const auto count = static_cast<int>(entries.size());
  if (count == 0) return;

  int32_t* images = sink.indices + entries.begin;
  if (count <= most_staged) {
    for (int i = lane_index(); i < count; i += warp_size) staged[warp_in_block()][i] = images[i];
    images = staged[warp_in_block()];
    __syncwarp();
  }
  sort_by_warp(images, count);

  sink.write_row(geometry, geometry.queries.sets.set_of(row), row, images, lane_index(), warp_size);
}

/// Without sorting, a row's time is the latency of a chain of loads, so a warp takes several.
inline constexpr int lanes_per_unsorted_row = 8;

template <class T>
__global__ void __launch_bounds__(256, 6)
    finish_unsorted_rows(const __grid_constant__ PairGeometry<T> geometry,
                         const __grid_constant__ PairSink<T> sink) {
  const int64_t index = thread_in_grid() / lanes_per_unsorted_row;
  if (index >= sink.rows.size()) return;
  const auto row = static_cast<int32_t>(sink.rows.begin + index);
  const Range entries = sink.entries_of(row);
  if (entries.size() == 0) return;
  sink.write_row(geometry, geometry.queries.sets.set_of(row), row, sink.indices + entries.begin,
                 lane_index() % lanes_per_unsorted_row, lanes_per_unsorted_row);
}

template <class T>
void finish_on_gpu(const Call& call, const PairGeometry<T>& geometry, const PairSink<T>& sink) {
  if (sink.sort) {
    launch(call, finish_sorted_rows<T>,
           {ceil_div(sink.rows.size(), row_warps), row_warps * warp_size}, geometry, sink);
  } else if (sink.needs_details()) {
    launch(call, finish_unsorted_rows<T>,
           thread_per_item(int64_t{sink.rows.size()} * lanes_per_unsorted_row), geometry, sink);
  }
}

}  // namespace motes::search
