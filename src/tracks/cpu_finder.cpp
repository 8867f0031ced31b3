#include "core/arrays.hpp"
#include "core/counting_sort.hpp"
#include "core/for_each.hpp"
#include "tracks/backends.hpp"
#include "tracks/contest.hpp"
#include "tracks/cpu_leaves.hpp"
#include "tracks/slice_maker.hpp"

namespace motes::tracking {
namespace {

class CpuFinder {
 public:
  CpuFinder(Call& call, const Setup& setup, const Slice* outlines, int threads)
      : call_(call),
        outlines_(outlines),
        threads_(threads),
        leaves_(leaves_for<Leaves>(call.isa())),
        event_{setup, nullptr, {}, {}} {}

  template <class T>
  Findings find(const T* xyz, int32_t count) {
    sort_hits(xyz, count);
    const HitGrid& grid = event_.grid;
    Findings findings{.tracks = {},
                      .stray_hits = grid.count_in(grid.stray_cell(event_.setup)),
                      .has_non_finite = grid.count_in(grid.non_finite_cell(event_.setup)) > 0};
    if (findings.has_non_finite) return findings;
    const auto slices = call_.scratch<Slice>(event_.setup.slice_count);
    event_.slices = slices.data();
    for_each_of(slices.size(), 512, [&](int64_t i) {
      slices[i] = SliceMaker(event_.setup).completed(outlines_[i], grid);
    });
    for (int64_t capacity = usual_capacity(count); !find_seeds(capacity);) {
      capacity = capacity_for(wanted_);
    }
    for_each_of(wanted_, 256, [&](int64_t i) { leaves_.follow(event_, trails_[i]); });
    const std::vector<Trail*> kept = hold_contest(count);
    findings.tracks = call_.scratch<FittedTrack>(std::ssize(kept));
    for_each_of(std::ssize(kept), 256,
                [&](int64_t i) { fit(event_, *kept[i], findings.tracks[i]); });
    return findings;
  }

 private:
  template <class Visit>
  void for_each_of(int64_t count, int64_t grain, Visit visit) {
    call_.parallel_ranges(count, grain, threads_, [&](Range<int64_t> range, int) {
      for (int64_t i = range.begin; i < range.end; ++i) visit(i);
    });
  }

  template <class T>
  void sort_hits(const T* xyz, int32_t count) {
    const Setup& setup = event_.setup;
    HitGrid& grid = event_.grid;
    grid.columns = HitGrid::columns_for(setup, count);
    const auto unsorted = call_.scratch<Hit>(count);
    const auto cells = call_.scratch<int32_t>(count);
    call_.parallel_ranges(count, 8192, threads_, [&](Range<int64_t> rows, int) {
      int surface = none;
      for (auto row = static_cast<int32_t>(rows.begin); row < rows.end; ++row) {
        cells[row] = grid.locate(setup, xyz, row, unsorted[row], surface);
      }
    });
    hits_ = call_.scratch<Hit>(count);
    starts_ = call_.scratch<int32_t>(grid.cell_count(setup) + 1);
    starts_[0] = 0;
    counting_sort(
        count, std::span(starts_.begin() + 1, starts_.end()),
        [&](int32_t row) { return cells[row]; },
        [&](int32_t from, int32_t to) { hits_[to] = unsorted[from]; });
    grid.hits = hits_.data();
    grid.starts = starts_.data();

    const int64_t stride = int64_t{count} + most_lanes;
    columns_ = scratch_of_bytes<float>(call_, 3 * stride, 0);
    for (int32_t i = 0; i < starts_[grid.stray_cell(setup)]; ++i) {
      columns_[i] = hits_[i].phi;
      columns_[stride + i] = hits_[i].r;
      columns_[2 * stride + i] = hits_[i].z;
    }
  }

  /// Returns whether there was room for them all.
  bool find_seeds(int64_t capacity) {
    trails_ = call_.scratch<Trail>(capacity);
    const auto seen = scratch_of_bytes<int64_t>(call_, 2 * capacity, 0);
    wanted_ = 0;
    event_.store = {trails_.data(), seen.data(), capacity, &wanted_};
    const int64_t stride = columns_.size() / 3;
    const HitColumns columns{columns_.data(), &columns_[stride], &columns_[2 * stride]};
    for_each_of(event_.setup.slice_count, 8, [&](int64_t slice) {
      leaves_.search_slice(event_, columns, static_cast<int32_t>(slice));
      if (threads_ == call_.threads())
        call_.set_progress(static_cast<double>(slice) / event_.setup.slice_count);
    });
    return wanted_ <= capacity;
  }

  std::vector<Trail*> hold_contest(int32_t hits) {
    const auto lots = scratch_of_bytes<Lot>(call_, hits, 0);
    std::vector<Trail*> undecided;
    std::vector<Trail*> kept;
    undecided.reserve(wanted_);
    for (int64_t i = 0; i < wanted_; ++i) undecided.push_back(&trails_[i]);
    for (int round = 0; !undecided.empty(); ++round) {
      call_.checkpoint();
      std::erase_if(undecided,
                    [&](Trail* trail) { return !bid(event_.setup, lots.data(), *trail, round); });
      for (Trail* trail : undecided) {
        if (claim(lots.data(), *trail, round)) kept.push_back(trail);
      }
    }
    return kept;
  }

  Call& call_;
  const Slice* outlines_;
  int threads_;
  Leaves leaves_;
  Event event_;
  Array<Hit, 1> hits_;
  Array<int32_t, 1> starts_;
  Array<float, 1> columns_;
  Array<Trail, 1> trails_;
  int64_t wanted_ = 0;
};

}  // namespace

template <class T>
std::vector<Findings> find_on_cpu(Call& call, const Setup& setup, View<const T, 2> hits,
                                  std::span<const int64_t> offsets) {
  const auto outlines = call.scratch<Slice>(setup.slice_count);
  for (int32_t i = 0; i < setup.slice_count; ++i) outlines[i] = SliceMaker(setup).outline(i);
  const T* const xyz = call.input(hits).data();
  std::vector<Findings> findings(offsets.size() - 1);
  const int64_t events = std::ssize(findings);
  const bool thread_per_event = events >= 4 * int64_t{call.threads()};
  call.parallel_ranges(
      events, 1, thread_per_event ? call.threads() : 1, [&](Range<int64_t> one, int) {
        const int64_t event = one.begin;
        CpuFinder finder(call, setup, outlines.data(), thread_per_event ? 1 : call.threads());
        findings[event] = finder.find(xyz + 3 * offsets[event],
                                      static_cast<int32_t>(offsets[event + 1] - offsets[event]));
        call.set_progress(static_cast<double>(event) / static_cast<double>(events));
      });
  return findings;
}

template std::vector<Findings> find_on_cpu(Call&, const Setup&, View<const float, 2>,
                                           std::span<const int64_t>);
template std::vector<Findings> find_on_cpu(Call&, const Setup&, View<const double, 2>,
                                           std::span<const int64_t>);

}  // namespace motes::tracking
