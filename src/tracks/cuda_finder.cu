// An event is one chain of kernels, and one wait. The events of a batch take turns at a few
// streams, so that one's copy and another's thin last stages run beside a third's votes.
#include <cooperative_groups.h>

#include <deque>

#include "core/cuda/algorithms.hpp"
#include "core/cuda/mailbox.cuh"
#include "core/cuda/scratch_layout.hpp"
#include "core/cuda/side_stream.cuh"
#include "tracks/backends.hpp"
#include "tracks/contest.hpp"
#include "tracks/cuda_votes.cuh"
#include "tracks/follower.hpp"
#include "tracks/slice_maker.hpp"

namespace motes::tracking {
namespace {

struct Counters {
  int64_t candidates, seeds;
  int32_t kept;
  int32_t undecided[2];  // in even and odd rounds
  unsigned arrivals;
};

struct Report {
  bool lost_candidates;
  int64_t seeds;
  int32_t tracks, stray_hits, non_finite_hits;
};

struct Unsorted {
  Hit* hits;
  int2* places;  // a cell, and a rank in it
  int32_t count;
};

struct Winners {
  int32_t* trails;
  FittedTrack* tracks;
};

template <class T>
__global__ void locate_hits(const __grid_constant__ Event event, const T* xyz, Unsorted unsorted) {
  if (thread_in_grid() >= unsorted.count) return;
  const auto row = static_cast<int32_t>(thread_in_grid());
  Hit hit{};
  int surface = none;
  const int32_t cell = event.grid.locate(event.setup, xyz, row, hit, surface);
  unsorted.hits[row] = hit;
  unsorted.places[row] = {cell, atomicAdd(&event.grid.starts[cell], 1)};
}

__global__ void outline_slices(const __grid_constant__ Setup setup, Slice* outlines) {
  const auto index = static_cast<int32_t>(thread_in_grid());
  if (index < setup.slice_count) outlines[index] = SliceMaker(setup).outline(index);
}

/// Two steps that need only the cells' starts. The slow one gets the first blocks.
__global__ void complete_slices_and_place_hits(const __grid_constant__ Event event,
                                               const Slice* outlines, Slice* slices,
                                               Unsorted unsorted) {
  const int64_t row = thread_in_grid() - event.setup.slice_count;
  if (row < 0) {
    slices[thread_in_grid()] =
        SliceMaker(event.setup).completed(outlines[thread_in_grid()], event.grid);
  } else if (row < unsorted.count) {
    const int2 place = unsorted.places[row];
    event.grid.hits[event.grid.starts[place.x] + place.y] = unsorted.hits[row];
  }
}

/// Few items with long, divergent paths end soonest when they are spread thinly over the warps.
template <class Visit>
__device__ void for_each_spread(int64_t count, Visit visit) {
  const int64_t warps = grid_size() / warp_size;
  const int64_t per_warp = min(ceil_div(count, warps), int64_t{warp_size});
  if (lane_index() >= per_warp) return;
  for (int64_t i = warp_in_grid() * per_warp + lane_index(); i < count; i += warps * per_warp)
    visit(i);
}

constexpr int spread_threads = 128;
constexpr int spread_blocks_per_multiprocessor = 4;

__global__ void __launch_bounds__(spread_threads, spread_blocks_per_multiprocessor)
    sow_candidates(const __grid_constant__ Event event, CandidateList list, const int* stop) {
  await_previous_kernel();
  for_each_spread(list.size(), [&](int64_t i) {
    if (load_fresh(stop) == 0) sow(event, list.items[i]);
  });
}

__global__ void __launch_bounds__(spread_threads, spread_blocks_per_multiprocessor)
    follow_seeds(const __grid_constant__ Event event, const int* stop) {
  await_previous_kernel();
  for_each_spread(event.store.size_if_complete(), [&](int64_t i) {
    if (load_fresh(stop) == 0) Follower(event, event.store.trails[i]).run();
  });
}

__global__ void find_twins(const __grid_constant__ Event event) {
  await_previous_kernel();
  const int64_t count = event.store.size_if_complete();
  // By step, so that the lanes of a warp are all busy or all idle.
  for (int64_t i = thread_in_grid(); i < count * most_steps; i += grid_size()) {
    find_twin(event, event.store.trails[i % count], static_cast<int>(i / count));
  }
}

constexpr int contest_threads = 512;

__global__ void __launch_bounds__(contest_threads)
    hold_contest(const __grid_constant__ Event event, Lot* lots, Counters* counters,
                 Winners winners) {
  const auto grid = cooperative_groups::this_grid();
  const int64_t count = event.store.size_if_complete();
  for (int round = 0;; ++round) {
    for_each_spread(count, [&](int64_t i) {
      if (bid(event.setup, lots, event.store.trails[i], round))
        atomic_store(&counters->undecided[round & 1], 1);
    });
    grid.sync();
    if (load_fresh(&counters->undecided[round & 1]) == 0) return;
    if (thread_in_grid() == 0) counters->undecided[(round + 1) & 1] = 0;
    for_each_spread(count, [&](int64_t i) {
      if (claim(lots, event.store.trails[i], round))
        winners.trails[atomicAdd(&counters->kept, 1)] = static_cast<int32_t>(i);
    });
    grid.sync();
  }
}

__global__ void __launch_bounds__(spread_threads)
    fit_tracks(const __grid_constant__ Event event, Counters* counters, Winners winners,
               int64_t candidate_room, Sender<Report> sender) {
  for_each_spread(counters->kept, [&](int64_t i) {
    memset(&winners.tracks[i], 0, sizeof(FittedTrack));  // the host copies its spare rows too
    fit(event, event.store.trails[winners.trails[i]], winners.tracks[i]);
  });
  if (!is_last_block(&counters->arrivals) || threadIdx.x != 0) return;
  const HitGrid& grid = event.grid;
  sender.post({counters->candidates > candidate_room, counters->seeds, counters->kept,
               grid.count_in(grid.stray_cell(event.setup)),
               grid.count_in(grid.non_finite_cell(event.setup))});
}

/// Searches one event at a time, on one stream.
template <class T>
class Lane {
 public:
  /// `setup` points to the GPU's memory.
  Lane(Call& parent, const Setup& setup, const Slice* outlines, bool on_own_stream)
      : side_(on_own_stream ? std::make_unique<SideStream>(record_event(parent.stream()))
                            : nullptr),
        context_{.stream = side_ ? side_->get() : parent.stream(),
                 .cancelled = [&parent] { return parent.checkpoint(), false; }},
        call_(context_, parent.device()),
        setup_(setup),
        outlines_(outlines),
        stop_(parent.stop_flag()) {
    call_.share_stop_flag(parent);
  }

  void start(View<const T, 2> hits) {
    hits_ = hits;
    queue(usual_capacity(hits.extent(0)), false);
  }

  Findings finish() {
    Report report = mailbox_.receive();
    while (report.lost_candidates || report.seeds > capacity_) {
      queue(capacity_for(report.seeds * (report.lost_candidates ? 4 : 1) + 1), true);
      report = mailbox_.receive();
    }
    Findings findings{default_allocator().array<FittedTrack, 1>({report.tracks}, Device::cpu()),
                      report.stray_hits, report.non_finite_hits > 0};
    copy_bytes(findings.tracks.data(), Device::cpu(), winners_.tracks, call_.device(),
               findings.tracks.bytes(), call_.stream());
    return findings;
  }

 private:
  void queue(int64_t capacity, bool is_crowded) {
    const int64_t count = hits_.extent(0);
    const bool needs_copy = !hits_.device().is_cuda();
    capacity_ = capacity;
    Event event{
        setup_, nullptr, {.columns = HitGrid::columns_for(setup_, count)}, {.capacity = capacity}};
    const int64_t cells = event.grid.cell_count(setup_) + 1;
    const int64_t most_tracks = std::min(count / 3, capacity);
    CandidateList list{.capacity = std::clamp<int64_t>(16 * count, 1 << 14, 1 << 22)};
    Unsorted unsorted{.count = static_cast<int32_t>(count)};
    Counters* counters = nullptr;
    Lot* lots = nullptr;
    Slice* slices = nullptr;
    T* xyz = nullptr;
    memory_ = {};
    memory_ = allocate_together(  // those before `slices` start as zeros
        call_, Part{counters, 1}, Part{event.grid.starts, cells}, Part{lots, count},
        Part{event.store.seen, 2 * capacity}, Part{slices, setup_.slice_count},
        Part{xyz, needs_copy ? 3 * count : 0}, Part{unsorted.hits, count},
        Part{unsorted.places, count}, Part{event.grid.hits, count}, Part{list.items, list.capacity},
        Part{event.store.trails, capacity}, Part{winners_.trails, most_tracks},
        Part{winners_.tracks, most_tracks});
    event.slices = slices;
    event.store.wanted = &counters->seeds;
    list.wanted = &counters->candidates;
    fill_bytes(counters, 0, reinterpret_cast<std::byte*>(slices) - memory_.data(), call_.stream());
    if (needs_copy) copy(xyz, hits_.data(), hits_.bytes(), call_.stream());

    const int multiprocessors = limits(call_.device()).multiprocessors;
    const Shape spread{spread_blocks_per_multiprocessor * multiprocessors, spread_threads};
    launch(call_, locate_hits<T>, thread_per_item(count), event, needs_copy ? xyz : hits_.data(),
           unsorted);
    exclusive_sum(call_, event.grid.starts, event.grid.starts, cells);
    launch(call_, complete_slices_and_place_hits, thread_per_item(setup_.slice_count + count, 64),
           event, outlines_, slices, unsorted);
    launch(call_, is_crowded ? vote_in_slices<true> : vote_in_slices<false>,
           {setup_.slice_count, voting_threads}, event, list, stop_);
    launch(call_, sow_candidates, early(spread), event, list, stop_);
    launch(call_, follow_seeds, early(spread), event, stop_);
    launch(call_, find_twins, early({8 * multiprocessors, spread_threads}), event);
    launch(call_, hold_contest, {multiprocessors, contest_threads, 0, 1, Start::together}, event,
           lots, counters, winners_);
    launch(call_, fit_tracks, spread, event, counters, winners_,
           is_crowded ? unbounded<int64_t> : list.capacity, mailbox_.sender());
  }

  std::unique_ptr<SideStream> side_;
  Context context_;
  Call call_;
  Setup setup_;
  const Slice* outlines_;
  const int* stop_;
  View<const T, 2> hits_;
  int64_t capacity_ = 0;
  Winners winners_{};
  Array<std::byte, 1> memory_;
  Mailbox<Report> mailbox_{call_};
};

/// Points `setup` to a copy of its tables on the GPU.
Array<std::byte, 1> upload_tables(const Call& call, Setup& setup) {
  const Setup host = setup;
  auto memory = allocate_together(call, Part{setup.surfaces, host.surface_count},
                                  Part{setup.rings, host.ring_count + 1},
                                  Part{setup.mean_field, field_points});
  std::vector<std::byte> staged(memory.size());
  const auto stage = [&]<class Item>(const Item* place, const Item* items, int count) {
    std::copy_n(items, count,
                reinterpret_cast<Item*>(
                    &staged[reinterpret_cast<const std::byte*>(place) - memory.data()]));
  };
  stage(setup.surfaces, host.surfaces, host.surface_count);
  stage(setup.rings, host.rings, host.ring_count + 1);
  stage(setup.mean_field, host.mean_field, field_points);
  copy(memory.data(), staged.data(), staged.size(), call.stream());  // pageable, so read by now
  return memory;
}

}  // namespace

template <class T>
std::vector<Findings> find_on_gpu(Call& call, const Setup& host_setup, View<const T, 2> hits,
                                  std::span<const int64_t> offsets,
                                  const std::function<void()>& meanwhile) {
  require_not_capturing(call.stream());
  Setup setup = host_setup;
  const auto tables = upload_tables(call, setup);
  const auto outlines = call.scratch<Slice>(setup.slice_count);
  launch(call, outline_slices, thread_per_item(setup.slice_count, warp_size), setup,
         outlines.data());
  call.stop_flag();  // before the side streams branch off
  const int64_t events = std::ssize(offsets) - 1;
  std::vector<Findings> findings(events);
  const auto search_run = [&](Range<int64_t> run, bool is_alone) {
    const DeviceScope scope(call.device());
    const int64_t lane_count = std::min<int64_t>(run.size(), 2);
    std::deque<Lane<T>> lanes;
    for (int lane = 0; lane < lane_count; ++lane)
      lanes.emplace_back(call, setup, outlines.data(), !is_alone);
    for (int64_t step = 0; step < run.size() + lane_count; ++step) {
      Lane<T>& lane = lanes[step % lane_count];
      const int64_t event = run.begin + step;
      if (run.begin == 0 && step == lane_count) meanwhile();
      if (step >= lane_count) findings[event - lane_count] = lane.finish();
      if (event >= run.end) continue;
      lane.start({hits.data() + 3 * offsets[event],
                  {offsets[event + 1] - offsets[event], 3},
                  hits.device()});
      call.checkpoint(static_cast<double>(step) / static_cast<double>(run.size()));
    }
  };
  // One thread cannot copy hits as fast as the GPU searches them.
  const int64_t feeders = std::clamp<int64_t>(events / 4, 1, std::min(call.threads(), 4));
  call.parallel_ranges(events, std::max<int64_t>(ceil_div(events, feeders), 1),
                       [&](Range<int64_t> run, int) { search_run(run, events == 1); });
  return findings;
}

template std::vector<Findings> find_on_gpu(Call&, const Setup&, View<const float, 2>,
                                           std::span<const int64_t>, const std::function<void()>&);
template std::vector<Findings> find_on_gpu(Call&, const Setup&, View<const double, 2>,
                                           std::span<const int64_t>, const std::function<void()>&);

}  // namespace motes::tracking
