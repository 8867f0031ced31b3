// Groups hits by slice. Each set is cut into chunks; one kernel counts each chunk's hits by slice,
// and the next works out from those counts where they go. No global atomics, nothing to clear.
#pragma once

#include <cub/block/block_scan.cuh>

#include "core/cuda/launch.cuh"
#include "core/cuda/warp.cuh"
#include "hough/backends.hpp"

namespace motes::hough {

using namespace cuda;

/// What the kernels tell each other, and in the end the host.
struct Status {
  int64_t peaks;
  int saw_non_finite;
  int out_of_room;
};

struct Slices {
  Hit<float>* hits;
  int32_t* starts;       // one for each slice of the batch, then the number of hits
  int32_t* peak_counts;  // one for each slice, then a zero
  Status* status;
};

inline constexpr int chunk_threads = 1024;
inline constexpr int most_chunks_per_set = 128;

struct Chunks {
  int per_set;
  int16_t* slice_of_row;
  int32_t* counts;  // [set][chunk][slice]

  __device__ int set() const { return block_index() / per_set; }
  __device__ int chunk() const { return block_index() % per_set; }

  template <class T, class Visit>
  __device__ void for_each_row(const Problem<T>& problem, Visit visit) const {
    const Range in_set = problem.sets.rows_of(set());
    const Range own = share_of(in_set.size(), chunk(), per_set);
    for (int64_t i = own.begin + threadIdx.x; i < own.end; i += chunk_threads) {
      visit(in_set.begin + i);
    }
  }
};

template <class T>
__global__ void __launch_bounds__(chunk_threads)
    count_slices(Problem<T> problem, Chunks chunks, Status* status) {
  extern __shared__ int32_t histogram[];
  await_previous_kernel();
  const int slices = problem.transform.slices();
  for (int s = thread_in_block(); s < slices; s += chunk_threads) histogram[s] = 0;
  if (thread_in_grid() == 0) *status = {};
  __syncthreads();
  chunks.for_each_row(problem, [&](int64_t row) {
    const int slice = problem.slice_of(row);
    chunks.slice_of_row[row] = static_cast<int16_t>(slice);
    atomicAdd(&histogram[max(slice, 0)], 1);
  });
  __syncthreads();
  for (int s = thread_in_block(); s < slices; s += chunk_threads) {
    chunks.counts[int64_t{blockIdx.x} * slices + s] = histogram[s];
  }
}

/// Turns the set's counts into the position of this chunk's first hit in each slice.
template <class T>
__device__ void find_cursors(const Problem<T>& problem, Chunks chunks, Slices out, int32_t* cursors,
                             int32_t* totals) {
  using Scan = cub::BlockScan<int32_t, chunk_threads, cub::BLOCK_SCAN_WARP_SCANS>;
  __shared__ Scan::TempStorage scan_storage;
  const int slices = problem.transform.slices();
  const int32_t* const counts = chunks.counts + int64_t{chunks.set()} * chunks.per_set * slices;

  for (int s = thread_in_block(); s < slices; s += chunk_threads) cursors[s] = totals[s] = 0;
  __syncthreads();
#pragma unroll 4
  for (int i = thread_in_block(); i < chunks.per_set * slices; i += chunk_threads) {
    const int32_t count = counts[i];
    atomicAdd(&totals[i % slices], count);
    if (i / slices < chunks.chunk()) atomicAdd(&cursors[i % slices], count);
  }
  __syncthreads();

  auto start = static_cast<int32_t>(problem.sets.rows_of(chunks.set()).begin);
  for (int first = 0; first < slices; first += chunk_threads) {
    const int s = first + thread_in_block();
    int32_t before = 0;
    int32_t all = 0;
    Scan(scan_storage).ExclusiveSum(s < slices ? totals[s] : 0, before, all);
    if (s < slices) {
      cursors[s] += start + before;
      if (chunks.chunk() == 0) {
        out.starts[chunks.set() * slices + s] = start + before;
        out.peak_counts[chunks.set() * slices + s] = 0;
      }
    }
    start += all;
    __syncthreads();
  }
}

template <class T>
__global__ void __launch_bounds__(chunk_threads)
    scatter_hits(Problem<T> problem, Chunks chunks, Slices out) {
  extern __shared__ int32_t cursors[];
  await_previous_kernel();
  find_cursors(problem, chunks, out, cursors, cursors + problem.transform.slices());
  if (thread_in_grid() == 0) {
    out.starts[problem.slices()] = static_cast<int32_t>(problem.hits.extent(0));
    out.peak_counts[problem.slices()] = 0;
  }
  chunks.for_each_row(problem, [&](int64_t row) {
    const int slice = chunks.slice_of_row[row];
    if (slice < 0) out.status->saw_non_finite = 1;
    out.hits[atomicAdd(&cursors[max(slice, 0)], 1)] = problem.narrowed(row);
  });
}

}  // namespace motes::hough
