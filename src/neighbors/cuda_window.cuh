// A warp takes 32 consecutive query sites, a lane to each. For each group among them it streams the
// nearby sites, culls them against the group's box, and shows the rest to all lanes, 32 at a time.
#pragma once

#include "core/cuda/warp.cuh"
#include "neighbors/group.hpp"
#include "neighbors/searcher.hpp"

namespace motes::search {

using namespace cuda;

/// Candidates waiting for their test: up to a batch, and the overflow of one more step.
struct CandidateRing {
  static constexpr int size = 2 * warp_size;

  Candidate<float> candidates[size];
  int32_t images[size];
};

/// Counts a lane's hits.
template <class T>
class HitCounter {
 public:
  struct Storage {};
  using Output = int32_t*;

  __device__ HitCounter(Storage&, const Output& counts, const GridSearch<T>& search)
      : counts_(counts), search_(search) {}

  __device__ bool start(const Query<T>&) { return true; }
  __device__ void add_image(int32_t) { ++count_; }

  __device__ void add_batch(const Query<T>& query, unsigned hits, const int32_t* images) {
    if (search_.leave_out != LeaveOut::itself_and_earlier) {
      count_ += __popc(hits);
      return;
    }
    for (; hits != 0; hits &= hits - 1) count_ += search_.admits(query, images[lowest_bit(hits)]) ? 1 : 0;
  }

  __device__ void end_group(bool is_member) {
    if (is_member && search_.leave_out == LeaveOut::itself) --count_;  // it always finds itself
  }

  __device__ void finish(const Query<T>& query) { counts_[query.row] = count_; }

 private:
  int32_t* counts_;
  const GridSearch<T>& search_;
  int32_t count_ = 0;
};

/// Queues a lane's hits in shared memory, and has the whole warp write each queue out.
template <class T>
class HitWriter {
  static constexpr int queue_length = 72;  // holds most whole rows, and still lets 20 warps fit

 public:
  struct Storage {
    int32_t queues[warp_size][queue_length + 1];
  };
  using Output = PairSink<T>;

  __device__ HitWriter(Storage& storage, const Output& sink, const GridSearch<T>& search)
      : storage_(storage), sink_(sink), search_(search) {}

  __device__ bool start(const Query<T>& query) {
    if (!sink_.rows.contains(query.row)) return false;
    const Range entries = sink_.entries_of(query.row);
    next_ = sink_.indices + entries.begin;
    room_ = static_cast<int32_t>(entries.size());
    return room_ > 0;
  }

  __device__ void add_image(int32_t image) {
    if (room_-- > 0) *next_++ = image;
  }

  __device__ void add_batch(const Query<T>& query, unsigned hits, const int32_t* images) {
    if (any_lane(queued_ + __popc(hits) > queue_length)) flush();
    int32_t* const queue = storage_.queues[lane_index()];
    const Range<int32_t> left_out = search_.left_out_by(query);
    for (; hits != 0; hits &= hits - 1) {
      const int32_t image = images[lowest_bit(hits)];
      queue[queued_] = image;
      queued_ += static_cast<uint32_t>(image - left_out.begin) < static_cast<uint32_t>(left_out.size()) ? 0 : 1;
    }
  }

  __device__ void end_group(bool) { flush(); }
  __device__ void finish(const Query<T>&) {}

 private:
  __device__ void flush() {
    const int length = min(queued_, room_);
    __syncwarp();
    for (unsigned left = ballot(length > 0); left != 0; left &= left - 1) {
      const int owner = lowest_bit(left);
      const int count = from_lane(length, owner);
      auto* const row = reinterpret_cast<int32_t*>(from_lane(reinterpret_cast<uintptr_t>(next_), owner));
#pragma unroll
      for (int first = 0; first < queue_length; first += warp_size) {
        const int i = first + lane_index();
        if (i < count) row[i] = storage_.queues[owner][i];
      }
    }
    __syncwarp();
    next_ += length;
    room_ -= length;
    queued_ = 0;
  }

  Storage& storage_;
  const PairSink<T>& sink_;
  const GridSearch<T>& search_;
  int32_t* next_ = nullptr;
  int32_t room_ = 0;
  int queued_ = 0;
};

/// Steps through the sites of some runs of cells, a warp's worth at a time.
class SiteStream {
 public:
  __device__ SiteStream(const CellGrid& grid, const int32_t* table, CellRuns runs)
      : grid_(grid), table_(table), runs_(runs) {}

  /// Gives this lane's site, or −1. Returns false when there are no more.
  __device__ bool next(int32_t& site) {
    while (current_.size() <= 0) {
      while (unread_ == 0) {
        if (!look_up_runs()) return false;
      }
      current_ = {from_lane(held_.begin, lowest_bit(unread_)), from_lane(held_.end, lowest_bit(unread_))};
      unread_ &= unread_ - 1;
    }
    site = lane_index() < current_.size() ? current_.begin + lane_index() : -1;
    current_.begin += warp_size;
    return true;
  }

 private:
  /// Two lanes look up each run, and hold one of its pieces each.
  __device__ bool look_up_runs() {
    const int count = runs_.rows * runs_.planes;
    if (looked_up_ >= count) return false;
    const int run = looked_up_ + lane_index() / 2;
    held_ = {};
    if (run < count) {
      const auto pieces = grid_.sites_in(table_, runs_, run % runs_.rows, run / runs_.rows);
      held_ = lane_index() % 2 == 0 ? pieces.main : pieces.wrapped;
    }
    looked_up_ += warp_size / 2;
    unread_ = ballot(held_.size() > 0);
    return true;
  }

  const CellGrid& grid_;
  const int32_t* table_;
  CellRuns runs_;
  int looked_up_ = 0;
  Range<int32_t> held_;
  unsigned unread_ = 0;
  Range<int32_t> current_;
};

template <class T>
struct LoadedSite {
  T at[3];
  int32_t image = -1;

  __device__ LoadedSite(const Sites<T>& sites, int32_t site) : at{} {
    if (site < 0) return;
    for (int axis = 0; axis < 3; ++axis) at[axis] = __ldg(sites.coordinates[axis] + site);
    image = __ldg(sites.images + site);
  }
};

/// Out of line, since it is rare and needs many registers.
template <class T>
__device__ __noinline__ bool passes_exact_test(const GridSearch<T>& search, int set,
                                               int32_t query_image, int32_t image, T radius) {
  return Pair<T>(search.geometry, set, query_image, image).is_within(radius);
}

/// Returns this lane's hits among `count` candidates, which are padded to a multiple of 8.
template <class T>
__device__ unsigned test_batch(const GridSearch<T>& search, const Query<T>& query, Probe probe,
                               float margin, const Candidate<float>* candidates,
                               const int32_t* images, int count) {
  const auto multiply_add = [](float a, float b, float c) { return __fmaf_rn(a, b, c); };
  unsigned hits = 0;
  float closest = far_norm;
  for (int first = (count - 1) & ~7; first >= 0; first -= 8) {
#pragma unroll
    for (int i = 7; i >= 0; --i) {
      const float excess = probe.excess(candidates[first + i], multiply_add);
      hits = __funnelshift_l(__float_as_uint(excess), hits, 1);
      closest = fminf(closest, fabsf(excess));
    }
  }
  if (closest <= margin) {
    for (int i = 0; i < count; ++i) {
      if (fabsf(probe.excess(candidates[i], multiply_add)) > margin) continue;
      const bool hit = passes_exact_test(search, query.set, query.image, images[i], query.radius);
      hits = (hits & ~(1U << i)) | unsigned{hit} << i;
    }
  }
  return hits;
}

template <class T, class Hits>
__device__ void search_group(const GridSearch<T>& search, const Query<T>& query,
                             const Query<T>& leader, bool is_member, CandidateRing& ring,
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
  const Frame<T> frame(grid, box, reach, search.geometry.dimensions);
  const Probe probe = is_member ? frame.probe(query) : Probe{0, 0, 0, far_norm};
  SiteStream stream(grid, search.table, grid.runs_near(box, reach + search.drift));

  int head = 0;
  int waiting = 0;
  int32_t next_site = -1;
  bool more = stream.next(next_site);
  LoadedSite<T> site(search.points, next_site);
  for (int steps = 1; more || waiting > 0; ++steps) {
    if (more) {
      const float x = frame.local(0, site.at[0]);
      const float y = frame.local(1, site.at[1]);
      const float z = frame.local(2, site.at[2]);
      const int32_t image = site.image;
      more = stream.next(next_site) && (steps % 1024 != 0 || !should_stop(stop));
      if (more) site = {search.points, next_site};  // arrives while this batch is tested

      const auto max = [](float a, float b) { return fmaxf(a, b); };
      const bool keep = image >= 0 && frame.squared_gap(fabsf(x), fabsf(y), fabsf(z), max) <= frame.squared_reach;
      const unsigned kept = ballot(keep);
      if (keep) {
        const int slot = (head + waiting + rank_in(kept)) % CandidateRing::size;
        ring.candidates[slot] = {x, y, z, x * x + y * y + z * z};
        ring.images[slot] = image;
      }
      waiting += __popc(kept);
      if (more ? waiting < warp_size : waiting == 0) continue;
    }
    const int count = min(waiting, warp_size);
    if (lane_index() >= count) ring.candidates[head + lane_index()] = {0, 0, 0, far_norm};
    __syncwarp();
    hits.add_batch(query,
                   test_batch(search, query, probe, frame.margin, ring.candidates + head,
                              ring.images + head, count),
                   ring.images + head);
    __syncwarp();
    head ^= warp_size;
    waiting -= count;
  }
  hits.end_group(is_member);
}

template <class T>
__device__ Query<T> query_from_lane(const Query<T>& query, int lane) {
  Query<T> copy{};
  for (int axis = 0; axis < 3; ++axis) copy.at[axis] = from_lane(query.at[axis], lane);
  copy.set = from_lane(query.set, lane);
  return copy;
}

/// Whether so few sites lie near these queries that each lane had better search alone.
template <class T>
__device__ bool is_sparse(const GridSearch<T>& search, const Query<T>& query, bool active) {
  constexpr int sites_in_own_row = 6;  // about 10 neighbours
  int nearby = 0;
  if (active) {
    const CellGrid& grid = search.grids[query.set];
    CellRuns row = search.runs_near(query);
    nearby = grid.sites_in(search.table, row, row.rows / 2, row.planes / 2).main.size();
  }
  return warp_sum(min(nearby, 1 << 20)) <= sites_in_own_row * __popc(ballot(active));
}

inline constexpr int window_warps = 2;

template <class T, class Hits>
__global__ void __launch_bounds__(window_warps* warp_size, 10)
    search_windows(const __grid_constant__ GridSearch<T> search,
                   const __grid_constant__ typename Hits::Output output, const int* stop) {
  __shared__ CandidateRing rings[window_warps];
  __shared__ typename Hits::Storage storage[window_warps];
  Hits hits(storage[warp_in_block()], output, search);
  Query<T> query{};
  const bool active = thread_in_grid() < *search.queries.count &&
                      search.load_query(thread_in_grid(), query) && hits.start(query);
  unsigned left = ballot(active);
  if (left == 0 || should_stop(stop)) return;

  const auto width = static_cast<T>(search.grids[query.set].row_width + 2 * search.drift);
  const Query<T> previous = query_from_lane(query, max(lane_index() - 1, 0));
  const bool scattered = __popc(ballot(active && !belongs_with(previous, query, width))) > 8;
  bool alone = is_sparse(search, query, active) && active;
  if (any_lane(alone)) left = 0;
  while (left != 0) {
    const Query<T> leader = query_from_lane(query, lowest_bit(left));
    const bool is_member = (left >> lane_index() & 1) != 0 && belongs_with(leader, query, width);
    const unsigned members = ballot(is_member);
    left &= ~members;
    if (scattered && __popc(members) < 4) {
      alone |= is_member;
    } else {
      search_group(search, query, leader, is_member, rings[warp_in_block()], hits, stop);
    }
  }
  if (alone) search.for_each_image(query, [&](int32_t image) { hits.add_image(image); });
  if (active) hits.finish(query);
}

}  // namespace motes::search
