// A warp takes 32 consecutive query sites, a lane to each. For each group among them it streams the
// nearby sites, culls them against the group's box, and shows the rest to all lanes, 32 at a time.
#pragma once

#include "neighbors/cuda_hits.cuh"
#include "neighbors/group.hpp"
#include "neighbors/searcher.hpp"

namespace motes::search {

/// Candidates waiting for their test: up to a batch, and the overflow of one more step.
struct CandidateRing {
  static constexpr int size = 2 * warp_size;

  Candidate<float> candidates[size];
  int32_t images[size];
};

/// Calls `visit(site, exists)` on every lane, for a warp's worth of the runs' sites at a time.
template <class Visit>
__device__ void for_each_site(const CellGrid& grid, const int32_t* table, CellRuns runs,
                              const int* stop, Visit visit) {
  // Two lanes look up each run, and hold one of its pieces each.
  for (int looked_up = 0; looked_up < runs.rows * runs.planes; looked_up += warp_size / 2) {
    const int run = looked_up + lane_index() / 2;
    Range<int32_t> held;
    if (run < runs.rows * runs.planes) {
      const auto pieces = grid.sites_in(table, runs, run % runs.rows, run / runs.rows);
      held = lane_index() % 2 == 0 ? pieces.main : pieces.wrapped;
    }
    for (unsigned left = ballot(held.size() > 0); left != 0; left &= left - 1) {
      const Range<int32_t> piece{from_lane(held.begin, lowest_bit(left)),
                                 from_lane(held.end, lowest_bit(left))};
      if (piece.size() > 4096 && should_stop(stop)) return;
      for (int32_t first = piece.begin; first < piece.end; first += warp_size) {
        visit(min(first + lane_index(), piece.end - 1), first + lane_index() < piece.end);
      }
    }
  }
}

/// One lane's part in testing its group's candidates. It keeps little in registers: the rare close
/// call reads its query again.
template <class T>
struct BatchTester {
  const GridSearch<T>& search;
  Probe probe;
  uint32_t doubt;
  Range<int32_t> left_out;

  /// The hits among `count` candidates, which are padded to a multiple of 8.
  __device__ unsigned test(const Candidate<float>* candidates, const int32_t* images,
                           int count) const {
    unsigned hits = 0;
    uint32_t closest = ~0U;
    for (int first = (count - 1) & ~7; first >= 0; first -= 8) {
#pragma unroll
      for (int i = 7; i >= 0; i -= 2) {
        const uint32_t upper = excess(candidates[first + i]);
        const uint32_t lower = excess(candidates[first + i - 1]);
        hits = __funnelshift_l(lower, __funnelshift_l(upper, hits, 1), 1);
        closest = __vimin3_u32(closest, upper, lower);
      }
    }
    if (closest <= doubt) hits |= settle_close_calls(candidates, images, count);
    return hits;
  }

  __device__ uint32_t excess(const Candidate<float>& candidate) const {
    return __float_as_uint(
        probe.excess(candidate, [](float a, float b, float c) { return __fmaf_rn(a, b, c); }));
  }

  __device__ unsigned settle_close_calls(const Candidate<float>* candidates, const int32_t* images,
                                         int count) const {
    Query<T> query;
    search.load_query(thread_in_grid(), query);
    unsigned hits = 0;
#pragma unroll 1
    for (int i = 0; i < count; ++i) {
      if (excess(candidates[i]) <= doubt && search.pair(query, images[i]).is_within(query.radius)) {
        hits |= 1U << i;
      }
    }
    return hits;
  }

  /// The candidates that this lane's query leaves out. A query's own site comes by only once.
  __device__ unsigned excluded(unsigned hits, const int32_t* images, int own_slot) const {
    if (search.leave_out != LeaveOut::itself_and_earlier) {
      return own_slot >= 0 && own_slot < warp_size ? 1U << own_slot : 0;
    }
    unsigned excluded = 0;
    for (; hits != 0; hits &= hits - 1) {
      excluded |= unsigned{left_out.contains(images[lowest_bit(hits)])} << lowest_bit(hits);
    }
    return excluded;
  }
};

/// What a group's lanes have in common.
template <class T>
struct GroupState {
  CandidateRing ring;
  alignas(16) unsigned char frame[sizeof(Frame<T>)];
};

template <class T>
__device__ Query<T> query_from_lane(const Query<T>& query, int lane) {
  Query<T> copy{};
  for (int axis = 0; axis < 3; ++axis) copy.at[axis] = from_lane(query.at[axis], lane);
  copy.set = from_lane(query.set, lane);
  return copy;
}

template <class T, class Hits>
__device__ void search_group(const GridSearch<T>& search, const Query<T>& query,
                             const Query<T>& leader, bool is_member, GroupState<T>& state,
                             Hits& hits, const int* stop) {
  const CellGrid& grid = search.grids[leader.set];
  Box<T> box;
  for (int axis = 0; axis < 3; ++axis) {
    const T at = is_member ? query.at[axis] : leader.at[axis];
    box.low[axis] = warp_min(at);
    box.high[axis] = warp_max(at);
  }
  const T radius = search.geometry.radii == nullptr ? search.geometry.radius
                                                    : warp_max(is_member ? query.radius : T{0});
  const double reach = GridSearch<T>::reach(grid, radius);
  const Frame<T> own_frame(grid, box, reach, search.geometry.dimensions);
  const BatchTester<T> tester{search, is_member ? own_frame.probe(query) : Probe{0, 0, 0, far_norm},
                              own_frame.doubt, search.left_out_by(query)};
  auto& frame = *reinterpret_cast<Frame<T>*>(state.frame);  // in shared memory, to spare registers
  __syncwarp();
  if (lane_index() == 0) frame = own_frame;
  __syncwarp();

  CandidateRing& ring = state.ring;
  int head = 0;
  int waiting = 0;
  int own_slot = -1;
  const auto test_batch = [&](int count) {
    __syncwarp();
    const unsigned found = tester.test(ring.candidates + head, ring.images + head, count);
    hits.add_batch(found & ~tester.excluded(found, ring.images + head, own_slot),
                   ring.images + head);
    __syncwarp();
    head ^= warp_size;
    waiting -= warp_size;
    own_slot -= own_slot >= 0 ? warp_size : 0;
  };
  const int32_t own_site = search.leave_out == LeaveOut::itself && is_member
                               ? static_cast<int32_t>(search.site_of_query(thread_in_grid()))
                               : -warp_size;
  const auto take = [&](int32_t site, bool exists) {
    const int32_t image = __ldg(search.points.images + site);
    const float x = frame.local(0, __ldg(search.points.coordinates[0] + site));
    const float y = frame.local(1, __ldg(search.points.coordinates[1] + site));
    const float z = frame.local(2, __ldg(search.points.coordinates[2] + site));
    const auto max = [](float a, float b) { return fmaxf(a, b); };
    const bool keep =
        exists && frame.squared_gap(fabsf(x), fabsf(y), fabsf(z), max) <= frame.squared_reach;
    const unsigned kept = ballot(keep);
    if (keep) {
      const unsigned slot =
          static_cast<unsigned>(head + waiting + rank_in(kept)) % CandidateRing::size;
      ring.candidates[slot] = {x, y, z, x * x + y * y + z * z};
      ring.images[slot] = image;
    }
    const auto own_lane = static_cast<unsigned>(own_site - from_lane(site, 0));
    if (own_lane < warp_size && (kept >> own_lane & 1) != 0) {
      own_slot = waiting + __popc(kept & ((1U << own_lane) - 1));
    }
    waiting += __popc(kept);
    if (waiting >= warp_size) test_batch(warp_size);
  };
  for_each_site(grid, search.table, grid.runs_near(box, reach + search.drift), stop, take);
  if (waiting > 0) {
    if (lane_index() >= waiting) ring.candidates[head + lane_index()] = {0, 0, 0, far_norm};
    test_batch(waiting);
  }
  hits.end_group();
}

/// Whether one lane gets through them sooner than a group can be set up.
template <class T>
__device__ bool has_few_candidates(const GridSearch<T>& search, const Query<T>& query) {
  constexpr int few = 96;
  int64_t sites = 0;
  search.grids[query.set].for_each_run(search.table, search.runs_near(query),
                                       [&](Range<int32_t> run) { sites += run.size(); });
  return sites <= few;
}

inline constexpr int window_warps = 2;

template <class T, class Hits>
__global__ void __launch_bounds__(window_warps* warp_size, Hits::blocks_per_multiprocessor)
    search_windows(const __grid_constant__ GridSearch<T> search,
                   const __grid_constant__ typename Hits::Output output,
                   const __grid_constant__ Logbook log, const int* stop) {
  __shared__ GroupState<T> states[window_warps];
  __shared__ typename Hits::Storage storage[window_warps];
  Hits hits(storage[warp_in_block()], output, log);
  Query<T> query{};
  const bool active = thread_in_grid() < *search.queries.count &&
                      search.load_query(thread_in_grid(), query) && hits.start(query.row);
  unsigned left = ballot(active);
  if (left == 0 || should_stop(stop)) return;
  if (hits.replay(active, states[warp_in_block()].ring.images)) return;

  const auto grouping = [&] { return Grouping<T>(search, query.set); };
  const Query<T> previous =
      query_from_lane(query, bit_length(left & ((1U << lane_index()) - 1)) - 1);
  if (2 * __popc(ballot(active && grouping().is_crowded(previous, query))) < __popc(left)) {
    const bool alone = active && has_few_candidates(search, query);
    if (alone) search.for_each_image(query, [&](int32_t image) { hits.add_image(image); });
    left &= ~ballot(alone);
  }
  while (left != 0) {
    const Query<T> leader = query_from_lane(query, lowest_bit(left));
    const bool is_member = (left >> lane_index() & 1) != 0 && grouping().joins(leader, query);
    left &= ~ballot(is_member);
    search_group(search, query, leader, is_member, states[warp_in_block()], hits, stop);
    query = {};  // read again, rather than held through the search
    if (active) search.load_query(thread_in_grid(), query);
  }
  hits.finish(active, query.row);
}

}  // namespace motes::search
