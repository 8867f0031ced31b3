// Merging modes and labelling points on the GPU.
#include <cub/block/block_scan.cuh>
#include <cub/device/device_merge_sort.cuh>

#include "core/arrays.hpp"
#include "core/cuda/cub_call.cuh"
#include "core/cuda/mailbox.cuh"
#include "core/cuda/warp.cuh"
#include "mean_shift/cuda_backend.hpp"

namespace motes::shift {
namespace {

using namespace cuda;

struct BySetThenRank {
  Seeds seeds;

  __device__ bool operator()(int32_t a, int32_t b) const {
    if (!seeds.sets.rows_of(seeds.sets.set_of(a)).contains(b)) return a < b;
    return seeds.outranks(a, b);
  }
};

/// Greedy suppression in rounds. A block settles the best undecided modes of its set among
/// themselves, and then all later modes are tested against the survivors at once.
constexpr int batch = 256;

struct Merging {
  Rows rows;
  const Scale* scales;
  const int32_t* ranked;
  Sets sets;
  bool* is_kept;     // starts true
  int32_t* settled;  // how many of each set's modes are
  int32_t* newest;   // the seeds kept in this round, from where the set's modes start
  int32_t* newest_count;
  int32_t* open_sets;

  __device__ bool covers(int32_t centre, int32_t mode, int set) const {
    return squared_distance(rows.width, rows[centre], rows[mode]) <= square(scales[set].bandwidth);
  }
};

/// Lists up to a batch of the next modes that are still kept, and moves `next` past them.
__device__ int collect_undecided(const Merging& merging, int64_t& next, int64_t end,
                                 int32_t* places) {
  using Scan = cub::BlockScan<int, batch>;
  __shared__ Scan::TempStorage storage;
  constexpr int per_thread = 8;
  int count = 0;
  while (count < batch && next < end) {
    const int64_t first = next + thread_in_block() * per_thread;
    int open[per_thread];
    int slots[per_thread];
    for (int k = 0; k < per_thread; ++k) {
      open[k] = first + k < end && merging.is_kept[first + k] ? 1 : 0;
    }
    int found = 0;
    Scan(storage).ExclusiveSum(open, slots, found);
    for (int k = 0; k < per_thread; ++k) {
      if (open[k] != 0 && count + slots[k] < batch) {
        places[count + slots[k]] = static_cast<int32_t>(first + k);
      }
    }
    __syncthreads();
    count = min(count + found, batch);
    next = count == batch ? places[batch - 1] + 1 : min(next + batch * per_thread, end);
  }
  return count;
}

__global__ void __launch_bounds__(batch)
    settle_best_modes(const __grid_constant__ Merging merging) {
  __shared__ int32_t places[batch];
  __shared__ int32_t seeds[batch];
  __shared__ int first_open[2][batch / warp_size];
  const int set = block_index();
  const Range modes = merging.sets.rows_of(set);
  int64_t next = modes.begin + merging.settled[set];
  const int count = collect_undecided(merging, next, modes.end, places);

  const int own = thread_in_block();
  bool open = own < count;
  if (open) seeds[own] = merging.ranked[places[own]];
  int kept = 0;
  for (;; ++kept) {
    const int in_warp = warp_min(open ? own : batch);
    if (lane_index() == 0) first_open[kept % 2][warp_in_block()] = in_warp;
    __syncthreads();
    const int best = warp_min(first_open[kept % 2][lane_index() % (batch / warp_size)]);
    if (best == batch) break;
    if (own == best) {
      merging.newest[modes.begin + kept] = seeds[own];
      open = false;
    } else if (open && merging.covers(seeds[best], seeds[own], set)) {
      merging.is_kept[places[own]] = open = false;
    }
  }
  if (own != 0) return;
  merging.settled[set] = static_cast<int32_t>(next - modes.begin);
  merging.newest_count[set] = kept;
  if (next < modes.end) atomicAdd(merging.open_sets, 1);
}

__global__ void strike_covered_modes(const __grid_constant__ Merging merging) {
  const int64_t place = thread_in_grid();
  if (place >= merging.sets.rows || !merging.is_kept[place]) return;
  const int set = merging.sets.set_of(place);
  const int64_t first = merging.sets.rows_of(set).begin;
  if (place < first + merging.settled[set]) return;
  bool covered = false;
  for (int i = 0; i < merging.newest_count[set]; ++i) {
    covered |= merging.covers(merging.newest[first + i], merging.ranked[place], set);
  }
  if (covered) merging.is_kept[place] = false;
}

Array<int32_t, 1> merge_modes(Call& call, const Seeds& seeds, const Scale* scales,
                              View<const int32_t, 1> modes, Sets mode_sets) {
  auto ranked = copy_to(call.device(), modes, call.stream());
  if (modes.empty()) return ranked;
  run_cub(call, "ranking modes", [&](void* scratch, std::size_t& bytes) {
    return cub::DeviceMergeSort::SortKeys(scratch, bytes, ranked.data(),
                                          static_cast<int>(ranked.size()), BySetThenRank{seeds},
                                          call.stream());
  });
  const auto is_kept = scratch_of_bytes<bool>(call, modes.size(), 1);
  const auto counters = zeroed_scratch<int32_t>(call, 2 * int64_t{mode_sets.count} + 1);
  const auto newest = call.scratch<int32_t>(modes.size());
  const Merging merging{{seeds.positions, seeds.sets, seeds.width},
                        scales,
                        ranked.data(),
                        mode_sets,
                        is_kept.data(),
                        counters.data() + 1,
                        newest.data(),
                        counters.data() + 1 + mode_sets.count,
                        counters.data()};
  do {
    constexpr int rounds_between_looks = 4;
    for (int round = 1; round <= rounds_between_looks; ++round) {
      if (round == rounds_between_looks) {
        fill_bytes(merging.open_sets, 0, sizeof(int32_t), call.stream());
      }
      launch(call, settle_best_modes, {mode_sets.count, batch}, merging);
      launch(call, strike_covered_modes, thread_per_item(modes.size(), 128), merging);
    }
  } while (fetch(call, merging.open_sets) > 0);
  return motes::select_flagged(call, ranked, is_kept.data());
}

template <int Width>
__global__ void label_points(Rows points, const __grid_constant__ Centres centres, int64_t* labels,
                             int64_t* counts, const int* stop) {
  const int64_t row = thread_in_grid();
  if (should_stop(stop) || row >= points.sets.rows) return;
  const int width = Width > 0 ? Width : points.width;
  const Range own = centres.sets.rows_of(points.sets.set_of(row));
  double held[Width + 1];
  for (int axis = 0; axis < Width; ++axis) held[axis] = points[row][axis];
  const double* const point = Width > 0 ? held : points[row];

  int64_t nearest = own.begin;
  double least = unbounded<double>;
#pragma unroll 4
  for (int64_t i = own.begin; i < own.end; ++i) {
    const double squared = squared_distance(width, point, centres.rows[centres.list[i]]);
    nearest = squared < least ? i : nearest;
    least = fmin(least, squared);
  }
  labels[row] = nearest - own.begin;
  const unsigned alike = __match_any_sync(__activemask(), nearest);
  if (lane_index() == lowest_bit(alike)) atomic_add(&counts[nearest], __popc(alike));
}

void label(Call& call, Rows points, const Centres& centres, int64_t* labels, int64_t* counts) {
  const bool may_be_slow = static_cast<double>(points.sets.rows) *
                               static_cast<double>(centres.sets.rows) * points.width >
                           1e11;
  with_width(points.width, [&]<int Width>() {
    launch(call, label_points<Width>, thread_per_item(points.sets.rows, 128), points, centres,
           labels, counts, may_be_slow ? call.stop_flag() : nullptr);
  });
  if (may_be_slow) fetch(call, counts);  // a wait that stays open to cancellation
}

}  // namespace

Backend gpu_backend() {
  return {on_gpu::tile_climber, merge_modes, label, on_gpu::ranked_distances};
}

}  // namespace motes::shift
