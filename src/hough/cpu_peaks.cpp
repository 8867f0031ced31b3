#include <optional>
#include <vector>

#include "core/check.hpp"
#include "core/counting_sort.hpp"
#include "core/memory.hpp"
#include "hough/backends.hpp"
#include "hough/cpu_leaves.hpp"

namespace motes::hough {
namespace {

/// The hits, grouped by slice.
struct Slices {
  Array<float, 1> x;
  Array<float, 1> y;
  std::vector<int32_t> starts;

  HitColumns hits_in(int64_t slice) const {
    return {&x[starts[slice]], &y[starts[slice]], starts[slice + 1] - starts[slice]};
  }
};

template <class T>
Slices group_by_slice(Call& call, const Problem<T>& problem) {
  const int64_t count = problem.hits.extent(0);
  const auto keys = call.scratch<int32_t>(count);
  call.parallel_ranges(count, 8192, [&](Range<int64_t> rows, int) {
    int set = problem.sets.set_of(rows.begin);
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      while (row >= problem.sets.rows_of(set).end) ++set;
      const int slice = problem.slice_of(row);
      if (slice < 0) reject_non_finite(call, "hits", problem.hits);
      keys[row] = set * problem.transform.slices() + slice;
    }
  });

  Slices slices{
      call.scratch<float>(count + most_lanes), call.scratch<float>(count + most_lanes), {}};
  slices.starts = parallel_counting_sort(
      call, count, problem.slices(), [&](int32_t row) { return keys[row]; },
      [&](int32_t row, int32_t to) {
        const Hit<float> hit = problem.narrowed(row);
        slices.x[to] = hit.x;
        slices.y[to] = hit.y;
      });
  return slices;
}

/// One thread's counters for a tile. Busy tiles are scanned for peaks and then cleared. For quiet
/// ones that would cost more than the votes, so they note the cells that reach the threshold, and
/// count up from a floor above everything written before.
class TileCounter {
 public:
  TileCounter(const Transform& transform, Leaves leaves)
      : transform_(transform), leaves_(leaves), cell_count_(tile_columns * transform.rho_bins) {}

  void find_peaks(HitColumns hits, int tile, std::vector<Peak>& peaks) {
    const int64_t room = int64_t{hits.count} + most_lanes;
    HitColumns voters{voters_.at_least(2 * room), voters_.at_least(0) + room, 0};
    leaves_.cull(hits, transform_.bounds(tile, {0, transform_.rho_bins}), voters);
    if (voters.count < transform_.threshold) return;
    const auto report = [&](std::span<const int32_t> maxima, auto votes_of) {
      for (const int32_t cell : maxima) {
        if (!transform_.owns(tile, cell % tile_columns)) continue;
        peaks.push_back(
            {transform_.cell_of(tile, cell / tile_columns, cell % tile_columns), votes_of(cell)});
      }
    };

    if (voters.count > transform_.rho_bins / 8 && voters.count <= unbounded<int16_t>) {
      report(count_busy(voters, tile), [&](int32_t cell) { return int32_t{narrow_[cell]}; });
      std::ranges::fill(narrow_, 0);
    } else {
      report(count_quiet(voters, tile),
             [&](int32_t cell) { return static_cast<int32_t>(wide_[cell] - floor_); });
      floor_ += voters.count;
    }
  }

 private:
  static constexpr int batch = 64;  // hits whose votes stay in the L1 cache

  template <class Count>
  void for_each_vote(HitColumns voters, int tile, Count count) {
    for (int first = 0; first < voters.count; first += batch) {
      const HitColumns some{voters.x + first, voters.y + first,
                            std::min(batch, voters.count - first)};
      const std::span votes(votes_.data(),
                            leaves_.list_votes(some, transform_, tile, votes_.data()));
#pragma GCC unroll 4
      for (const int32_t cell : votes) count(cell);
    }
  }

  std::span<const int32_t> count_busy(HitColumns voters, int tile) {
    if (narrow_.empty()) {
      std::ranges::fill(narrow_ = default_allocator().array<int16_t, 1>({cell_count_}, {}), 0);
    }
    for_each_vote(voters, tile, [counters = narrow_.data()](int32_t cell) { ++counters[cell]; });
    int32_t* const cells = cells_.at_least(cell_count_ + most_lanes);
    return {cells, cells + leaves_.list_maxima(narrow_.data(), transform_.rho_bins,
                                               transform_.threshold, cells)};
  }

  std::span<const int32_t> count_quiet(HitColumns voters, int tile) {
    if (wide_.empty() || floor_ > unbounded<uint32_t> - voters.count) {
      wide_.assign(cell_count_, 0);
      floor_ = 0;
    }
    int32_t* const cells = cells_.at_least(cell_count_ + most_lanes);
    int32_t* end = cells;
    for_each_vote(voters, tile,
                  [&end, counters = wide_.data(), floor = floor_,
                   enough = floor_ + transform_.threshold](int32_t cell) {
                    const uint32_t votes = std::max(counters[cell], floor) + 1;
                    counters[cell] = votes;
                    *end = cell;
                    end += votes == enough ? 1 : 0;
                  });
    int32_t* kept = cells;
    for (const int32_t cell : std::span(cells, end)) {
      if (cell < tile_columns || cell >= cell_count_ - tile_columns) continue;
      const uint32_t* const at = &wide_[cell];
      *kept = cell;
      kept += is_local_maximum(*at, at[-tile_columns], at[tile_columns], at[-1], at[1]);
    }
    return {cells, kept};
  }

  const Transform& transform_;
  Leaves leaves_;
  int32_t cell_count_;
  Array<int16_t, 1> narrow_;
  std::vector<uint32_t> wide_;
  uint32_t floor_ = 0;
  Growing<float> voters_;
  Growing<int32_t> cells_;
  std::array<int32_t, batch * tile_columns + most_lanes> votes_{};
};

void sort_by_cell(std::vector<Peak>& peaks) {
  constexpr int digit_bits = 10;
  if (peaks.size() < 64) {
    std::ranges::sort(peaks, {}, &Peak::cell);
    return;
  }
  const uint32_t largest = std::ranges::max(peaks, {}, &Peak::cell).cell;
  std::vector<Peak> sorted(peaks.size());
  std::array<int32_t, 1 << digit_bits> cursors{};
  for (int shift = 0; shift < bit_length(largest); shift += digit_bits) {
    counting_sort(
        static_cast<int32_t>(peaks.size()), cursors,
        [&](int32_t i) { return peaks[i].cell >> shift & (cursors.size() - 1); },
        [&](int32_t from, int32_t to) { sorted[to] = peaks[from]; });
    peaks.swap(sorted);
  }
}

/// The unsorted peaks of each part of each slice. Slices are cut only to keep all threads busy.
std::vector<std::vector<Peak>> vote(Call& call, const Transform& transform, const Slices& slices,
                                    int64_t parts, int threads) {
  const auto leaves = leaves_for<Leaves>(call.isa());
  std::vector<std::vector<Peak>> found((slices.starts.size() - 1) * parts);
  std::vector<std::optional<TileCounter>> counters(threads);
  call.parallel_ranges(std::ssize(found), 1, threads, [&](Range<int64_t> one, int worker) {
    const int64_t task = one.begin;
    const HitColumns hits = slices.hits_in(task / parts);
    if (hits.count < transform.threshold) return;
    auto& counter = counters[worker];
    if (!counter) counter.emplace(transform, leaves);
    std::vector<Peak> peaks;
    const Range tiles = share_of(transform.tiles(), task % parts, parts);
    for (int64_t tile = tiles.begin; tile < tiles.end; ++tile) {
      if (hits.count > 4096) call.checkpoint();
      counter->find_peaks(hits, static_cast<int>(tile), peaks);
    }
    found[task] = std::move(peaks);
    call.set_progress(static_cast<double>(task) / static_cast<double>(found.size()));
  });
  return found;
}

}  // namespace

template <class T>
HoughPeaks find_on_cpu(Call& call, const Problem<T>& problem) {
  const Transform& transform = problem.transform;
  // Waking a thread, and clearing its counters, takes as long as a few hundred hits.
  const auto threads = static_cast<int>(
      std::clamp<int64_t>(problem.hits.extent(0) * transform.phi_bins >> 18, 1, call.threads()));
  const int64_t parts =
      std::min<int64_t>(ceil_div(16 * (threads - 1) + 1, problem.slices()), transform.tiles());
  auto found = vote(call, transform, group_by_slice(call, problem), parts, threads);

  std::vector<int64_t> first_peak(problem.slices() + 1);
  for (int slice = 0; slice < problem.slices(); ++slice) {
    first_peak[slice + 1] = first_peak[slice];
    for (int part = 0; part < parts; ++part) {
      first_peak[slice + 1] += std::ssize(found[slice * parts + part]);
    }
  }

  const PeakStore store(call, first_peak.back());
  const PeakColumns columns = store.columns();
  call.parallel_ranges(problem.slices(), 1, threads, [&](Range<int64_t> one, int) {
    const int64_t slice = one.begin;
    std::vector<Peak> peaks = std::move(found[slice * parts]);
    for (int part = 1; part < parts; ++part) {
      const auto& more = found[slice * parts + part];
      peaks.insert(peaks.end(), more.begin(), more.end());
    }
    sort_by_cell(peaks);
    for (int64_t at = first_peak[slice]; const Peak peak : peaks) {
      transform.describe(static_cast<int>(slice), peak.cell, columns, at);
      columns.votes[at++] = peak.votes;
    }
  });

  Array<int64_t, 1> set_offsets;
  if (problem.is_batch()) {
    set_offsets = call.result<int64_t>({problem.sets.count + 1});
    for (int64_t set = 0; set <= problem.sets.count; ++set) {
      set_offsets[set] = first_peak[set * transform.slices()];
    }
  }
  return store.first(first_peak.back(), std::move(set_offsets));
}

template HoughPeaks find_on_cpu(Call&, const Problem<float>&);
template HoughPeaks find_on_cpu(Call&, const Problem<double>&);

}  // namespace motes::hough
