// What follows either GPU search: sorting each row, and turning its images into details.
#pragma once

#include "core/cuda/algorithms.hpp"
#include "core/cuda/mailbox.cuh"
#include "core/cuda/warp.cuh"
#include "core/shell_sort.hpp"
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

/// A row whose images have been written. Rows are taken in the order of their sites, if there are
/// sites, so that a block reads the same points again and again.
template <class T>
struct OpenRow {
  int32_t row = 0;
  int32_t home_image = 0;
  int count = 0;
  Columns<T> columns{};

  __device__ OpenRow(const GridSearch<T>& search, const PairSink<T>& sink, int64_t number) {
    if (search.queries.images == nullptr) {
      if (number >= sink.rows.size()) return;
      home_image = row = static_cast<int32_t>(sink.rows.begin + number);
    } else {
      Query<T> query;
      if (number >= *search.queries.count || !search.load_query(number, query) ||
          !sink.rows.contains(query.row))
        return;
      row = query.row;
      home_image = query.image;
    }
    const Range entries = sink.entries_of(row);
    count = static_cast<int>(entries.size());
    columns = sink.starting_at(entries.begin, search.geometry.dimensions);
  }

  __device__ void write(const PairGeometry<T>& geometry, const int32_t* images, int lanes) const {
    RowWriter<T>(geometry, row, home_image)
        .write(columns, images, {lane_index() % lanes, count}, lanes);
  }
};

inline constexpr int sorting_warps = 8;

template <class T>
__global__ void __launch_bounds__(sorting_warps* warp_size)
    finish_sorted_rows(const __grid_constant__ GridSearch<T> search,
                       const __grid_constant__ PairSink<T> sink) {
  constexpr int most_staged = 512;
  __shared__ int32_t staged[sorting_warps][most_staged];
  const OpenRow<T> row(search, sink, warp_in_grid());
  if (row.count == 0) return;

  int32_t* images = row.columns.indices;
  if (row.count <= most_staged) {
    for (int i = lane_index(); i < row.count; i += warp_size)
      staged[warp_in_block()][i] = images[i];
    images = staged[warp_in_block()];
    __syncwarp();
  }
  sort_by_warp(images, row.count);
  row.write(search.geometry, images, warp_size);
}

/// Where most rows have a few entries, a warp for each would idle.
template <class T>
__global__ void sort_short_rows(const __grid_constant__ GridSearch<T> search,
                                const __grid_constant__ PairSink<T> sink) {
  // The long rows of a clump go to different warps.
  const OpenRow<T> row(search, sink, lane_index() * (grid_size() / warp_size) + warp_in_grid());
  const bool is_long = row.count > warp_size;
  if (!is_long) shell_sort(row.columns.indices, row.count);
  for (unsigned lanes = ballot(is_long); lanes != 0; lanes &= lanes - 1) {
    const int lane = lowest_bit(lanes);
    sort_by_warp(sink.indices + from_lane(row.columns.indices - sink.indices, lane),
                 from_lane(row.count, lane));
  }
}

/// Without sorting, a row's time is the latency of a chain of loads, so a warp takes two.
inline constexpr int row_lanes = 16;
inline constexpr int finishing_threads = 512;

template <class T>
__global__ void __launch_bounds__(finishing_threads, 2)
    finish_unsorted_rows(const __grid_constant__ GridSearch<T> search,
                         const __grid_constant__ PairSink<T> sink) {
  const OpenRow<T> row(search, sink, thread_in_grid() / row_lanes);
  if (row.count > 0) row.write(search.geometry, row.columns.indices, row_lanes);
}

/// The same for the usual periodic list. Shifts pass through shared memory, so that their stores
/// coalesce.
template <class T>
__global__ void __launch_bounds__(finishing_threads, 3)
    finish_shifted_rows(const __grid_constant__ GridSearch<T> search,
                        const __grid_constant__ PairSink<T> sink) {
  constexpr int in_flight = 4;
  constexpr int chunk = in_flight * row_lanes;
  __shared__ int32_t staged_shifts[finishing_threads / row_lanes][3 * chunk + row_lanes];
  const OpenRow<T> row(search, sink, thread_in_grid() / row_lanes);
  if (row.count == 0) return;
  int32_t* const staged = staged_shifts[threadIdx.x / row_lanes];
  const int lane = lane_index() % row_lanes;
  const unsigned lanes = ((1U << row_lanes) - 1) << (lane_index() - lane);
  const ImageRecord own = ImageRecord::of(search.geometry.queries, row.home_image);

  for (int64_t first = 0; first < row.count; first += chunk) {
    const auto count = static_cast<int>(min(row.count - first, int64_t{chunk}));
    const Columns<T> to{row.columns.indices + first, staged, nullptr, nullptr};
    ImageRecord records[in_flight];
#pragma unroll
    for (int k = 0; k < in_flight; ++k) {
      const int entry = lane + k * row_lanes;
      records[k] = ImageRecord::of(search.geometry.points, entry < count ? to.indices[entry] : 0);
    }
#pragma unroll
    for (int k = 0; k < in_flight; ++k) {
      if (lane + k * row_lanes < count) records[k].seen_from(own).write(to, lane + k * row_lanes);
    }
    __syncwarp(lanes);
#pragma unroll
    for (int k = 0; k < 3 * in_flight; ++k) {
      const int i = lane + k * row_lanes;
      if (i < 3 * count) row.columns.shifts[3 * first + i] = staged[i];
    }
    __syncwarp(lanes);
  }
}

/// `search` has at most `queries` queries. It needs only a geometry, if there is no grid.
template <class T>
void finish_on_gpu(const Call& call, const GridSearch<T>& search, int64_t queries,
                   const PairSink<T>& sink) {
  const bool has_short_rows = sink.room <= 8 * int64_t{sink.rows.size()};
  if (sink.sort && has_short_rows) {
    launch(call, sort_short_rows<T>, thread_per_item(queries), search, sink);
  }
  if (sink.sort && !has_short_rows) {
    launch(call, finish_sorted_rows<T>,
           thread_per_item(queries * warp_size, sorting_warps * warp_size), search, sink);
  } else if (sink.needs_details()) {
    launch(call,
           ImageRecord::suffices(search.geometry, sink) ? finish_shifted_rows<T>
                                                        : finish_unsorted_rows<T>,
           thread_per_item(queries * row_lanes, finishing_threads), search, sink);
  }
}

/// For rows that were filled in order, with no grid.
template <class T>
void finish_ordered_rows(const Call& call, const Problem<T>& problem, PairSink<T> sink) {
  sink.sort = false;
  finish_on_gpu(call, GridSearch<T>{problem.geometry}, sink.rows.size(), sink);
}

}  // namespace motes::search
