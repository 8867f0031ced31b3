// Puts each slice's peaks in order. Their cells are distinct, so a peak's place is the number of
// set bits before its own in a bitmap of cells. A block handles one window of that bitmap.
#pragma once

#include <cub/block/block_reduce.cuh>

#include "core/cuda/mailbox.cuh"
#include "hough/cuda_votes.cuh"

namespace motes::hough {

inline constexpr int order_threads = 1024;
inline constexpr int words_per_thread = 8;
inline constexpr uint32_t window_cells = order_threads * words_per_thread * 32;

struct Output {
  PeakColumns columns;
  int64_t capacity;
  int64_t* set_offsets;       // may be null
  const int64_t* first_peak;  // of each slice; null when there are few enough to add up here
};

/// Adds over the block. Every thread gets the result.
__device__ inline int64_t block_sum(int64_t value) {
  using Reduce = cub::BlockReduce<int64_t, order_threads>;
  __shared__ Reduce::TempStorage storage;
  __shared__ int64_t total;
  __syncthreads();
  const int64_t sum = Reduce(storage).Sum(value);
  if (threadIdx.x == 0) total = sum;
  __syncthreads();
  return total;
}

__device__ inline int64_t first_peak_of(int slice, const Slices& slices, const Output& out) {
  if (out.first_peak != nullptr) return out.first_peak[slice];
  int64_t before = 0;
  for (int s = lane_index(); s < slice; s += warp_size) before += slices.peak_counts[s];
  return warp_sum(before);
}

class CellBitmap {
 public:
  __device__ void clear() {
    for (auto& row : words_) row[threadIdx.x] = 0;
  }

  __device__ void set(uint32_t cell) { atomicOr(&word(cell / 32), 1U << cell % 32); }

  /// Prepares `rank_of`, and returns the number of set bits.
  __device__ int index() {
    int own = 0;
    for (const auto& row : words_) own += __popc(row[threadIdx.x]);
    int total = 0;
    Scan(scan_storage_).ExclusiveSum(own, before_[threadIdx.x], total);
    __syncthreads();
    return total;
  }

  __device__ int rank_of(uint32_t cell) {
    const uint32_t at = cell / 32;
    int rank = before_[at / words_per_thread] + __popc(word(at) & ((1U << cell % 32) - 1));
    for (uint32_t i = at - at % words_per_thread; i < at; ++i) rank += __popc(word(i));
    return rank;
  }

 private:
  using Scan = cub::BlockScan<int, order_threads, cub::BLOCK_SCAN_WARP_SCANS>;

  __device__ uint32_t& word(uint32_t at) {
    return words_[at % words_per_thread][at / words_per_thread];
  }

  uint32_t words_[words_per_thread][order_threads];
  int before_[order_threads];
  Scan::TempStorage scan_storage_;
};

static __global__ void __launch_bounds__(order_threads, 2)
    order_peaks(const __grid_constant__ Transform transform, Slices slices, PeakLists lists,
                int slice_count, Output out, Sender<Status> sender) {
  __shared__ CellBitmap bitmap;
  bitmap.clear();
  await_previous_kernel();
  const int slice = block_index() % slice_count;
  const uint32_t first_cell = blockIdx.x / slice_count * window_cells;
  const int count = slices.peak_counts[slice];
  const Peak* const peaks = lists.peaks + lists.start(slices, slice);
  Status status = *slices.status;
  int64_t first = first_peak_of(slice, slices, out);

  if (first_cell == 0 && threadIdx.x == 0) {
    const bool last = slice == slice_count - 1;
    if (out.set_offsets != nullptr) {
      const int set = slice / transform.slices();
      if (slice % transform.slices() == 0) out.set_offsets[set] = first;
      if (last) out.set_offsets[set + 1] = first + count;
    }
    status.peaks = first + count;
    if (last) sender.post(status);
  }
  if (count == 0 || status.out_of_room != 0 || first + count > out.capacity) return;

  __syncthreads();
  int earlier = 0;
  bool any_here = false;
  for (int i = thread_in_block(); i < count; i += order_threads) {
    const uint32_t cell = peaks[i].cell;
    earlier += cell < first_cell ? 1 : 0;
    if (cell - first_cell < window_cells) {
      bitmap.set(cell - first_cell);
      any_here = true;
    }
  }
  if (__syncthreads_or(any_here ? 1 : 0) == 0) return;
  if (first_cell != 0) first += block_sum(earlier);
  const int here = bitmap.index();

  // Only two columns are scattered. The rest follow from the cell, in coalesced writes.
  int32_t* const ordered_cells = out.columns.rho_bin + first;
  for (int i = thread_in_block(); i < count; i += order_threads) {
    const Peak peak = peaks[i];
    if (peak.cell - first_cell >= window_cells) continue;
    const int rank = bitmap.rank_of(peak.cell - first_cell);
    ordered_cells[rank] = static_cast<int32_t>(peak.cell);
    out.columns.votes[first + rank] = peak.votes;
  }
  __syncthreads();
  for (int i = thread_in_block(); i < here; i += order_threads) {
    transform.describe(slice, ordered_cells[i], out.columns, first + i);
  }
}

}  // namespace motes::hough
