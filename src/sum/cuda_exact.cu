// A few exact totals. Threads add into private state, and blocks into a shared ExactSum. Blocks
// that share a total add theirs into a global one, which the last of them rounds.
#include "core/cuda/launch.cuh"
#include "core/cuda/workspace.hpp"
#include "sum/backends.hpp"
#include "sum/cuda_adders.cuh"

namespace motes::sums {
namespace {

/// A strip as block-wide steps, padded with −0. Contiguous ones start on a 16-byte boundary.
template <class T>
struct Steps {
  static constexpr int length = block_threads * Tile<T>::length;

  const T* aligned;
  Range<int64_t> valid;
  int64_t stride;

  __device__ explicit Steps(Strip<T> strip) : stride(strip.stride) {
    const auto address = reinterpret_cast<std::uintptr_t>(strip.first);
    const auto skipped = static_cast<int64_t>(stride == 1 ? address % 16 / sizeof(T) : 0);
    aligned = strip.first - skipped;
    valid = {skipped, skipped + strip.count};
  }

  __device__ int64_t count() const { return ceil_div(valid.end, length); }

  __device__ Tile<T> load(int64_t step) const {
    constexpr int per_load = Tile<T>::per_load;
    const int64_t first = step * length + thread_in_block() * per_load;
    Tile<T> tile;
    if (stride == 1 && step * length >= valid.begin && (step + 1) * length <= valid.end) {
#pragma unroll
      for (int k = 0; k < loads_in_flight; ++k) {
        reinterpret_cast<int4*>(tile.values)[k] =
            __ldcs(reinterpret_cast<const int4*>(aligned + first) + k * block_threads);
      }
    } else {
#pragma unroll
      for (int k = 0; k < Tile<T>::length; ++k) {
        const int64_t index = first + k / per_load * (block_threads * per_load) + k % per_load;
        tile.values[k] = valid.contains(index) ? aligned[index * stride] : static_cast<T>(-0.0);
      }
    }
    return tile;
  }
};

/// Adds steps `part`, `part` + `parts` and so on.
template <class T>
__device__ void add_in_block(const Steps<T>& steps, int part, int parts, ExactSum& block_total) {
  __shared__ typename ThreadAdder<T>::Table table;
  Tile<T> tile = steps.load(part);
  __syncthreads();
  if (threadIdx.x < ExactSum::digit_count) block_total.digits[threadIdx.x] = 0;
  if (threadIdx.x == 0) block_total.seen = 0;
  __syncthreads();

  ThreadAdder<T> adder(table, block_total);
  bool only_minus_zeros = true;
  for (int64_t step = part; step < steps.count(); step += parts) {
    const Tile<T> next = steps.load(step + parts);
    if (only_minus_zeros) {
#pragma unroll
      for (const T value : tile.values) only_minus_zeros &= is_minus_zero(value);
    }
    adder.add(tile);
    tile = next;
  }
  adder.flush();
  if (any_lane(!only_minus_zeros) && lane_index() == 0) {
    atomicOr(&block_total.seen, unsigned{other_than_minus_zero});
  }
  __syncthreads();
}

/// Starts as zeros, and is left so.
struct Meeting {
  ExactSum total;
  unsigned arrivals;
};

/// True in the last of `parts` blocks, whose `block_total` is then the sum of them all.
__device__ bool meet(ExactSum& block_total, Meeting& meeting, int parts) {
  const int digit = thread_in_block();
  const bool has_digit = digit < ExactSum::digit_count;
  if (has_digit && block_total.digits[digit] != 0) {
    atomic_add(&meeting.total.digits[digit], block_total.digits[digit]);
  }
  if (digit == 0) atomicOr(&meeting.total.seen, block_total.seen);
  if (!is_last_block(&meeting.arrivals, parts)) return false;

  if (has_digit) {
    block_total.digits[digit] = load_fresh(&meeting.total.digits[digit]);
    meeting.total.digits[digit] = 0;
  }
  if (digit == 0) {
    block_total.seen = load_fresh(&meeting.total.seen);
    meeting.total.seen = meeting.arrivals = 0;
  }
  __syncthreads();
  return true;
}

/// As the member does, but by a warp.
__device__ Range<int> nonzero_digits(const ExactSum& total) {
  Range<int> own{ExactSum::digit_count, 0};
  for (int i = lane_index(); i < ExactSum::digit_count; i += warp_size) {
    if (total.digits[i] != 0) own = {min(own.begin, i), i + 1};
  }
  const int end = warp_max(own.end);
  return {min(warp_min(own.begin), end), end};
}

constexpr int blocks_per_multiprocessor = 4;

template <class T>
__global__ void __launch_bounds__(block_threads, blocks_per_multiprocessor)
    add_strips(const __grid_constant__ Layout<T> layout, HardTotals hard, Meeting* meetings,
               const __grid_constant__ Output output) {
  __shared__ ExactSum block_total;
  const int64_t count = hard.count != nullptr ? *hard.count : 1;
  const int parts = count < gridDim.x ? gridDim.x / max(static_cast<unsigned>(count), 1U) : 1;
  for (int64_t job = blockIdx.x / parts; job < count; job += gridDim.x) {
    const int64_t index = hard.count != nullptr ? hard.indices[job] : 0;
    const Strip<T> strip = layout.strip(index / layout.inner, index % layout.inner);
    add_in_block(Steps<T>(strip), block_index() % parts, parts, block_total);
    if (parts > 1 && !meet(block_total, meetings[job], parts)) return;
    if (warp_in_block() != 0) continue;
    const Range<int> nonzero = nonzero_digits(block_total);
    __syncwarp();
    if (threadIdx.x == 0) output.store(index, block_total, nonzero);
  }
}

}  // namespace

template <class T>
void exact_sums_on_gpu(Call& call, const Layout<T>& layout, HardTotals hard, const Output& output) {
  const int64_t steps = ceil_div(layout.segments.rows, Steps<T>::length) * layout.total_count();
  const int64_t blocks =
      std::min<int64_t>(steps, blocks_per_multiprocessor * limits(call.device()).multiprocessors);
  static_assert(sizeof(Meeting) <= workspace_bytes);
  auto* meetings = static_cast<Meeting*>(hard.count == nullptr ? stream_workspace(call) : nullptr);
  Array<Meeting, 1> own;
  if (meetings == nullptr && blocks > 1) {
    own = zeroed_scratch<Meeting>(call, hard.count == nullptr ? 1 : blocks / 2);
    meetings = own.data();
  }
  launch(call, add_strips<T>, {blocks, block_threads}, layout, hard, meetings, output);
}

#define MOTES_INSTANTIATE(T) \
  template void exact_sums_on_gpu(Call&, const Layout<T>&, HardTotals, const Output&);
MOTES_FOR_EACH_SUMMAND(MOTES_INSTANTIATE)

}  // namespace motes::sums
