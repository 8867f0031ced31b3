#include <optional>
#include <vector>

#include "core/check.hpp"
#include "core/counting_sort.hpp"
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

  Slices slices{call.scratch<float>(count + most_lanes), call.scratch<float>(count + most_lanes), {}};
  slices.starts = parallel_counting_sort(call, count, problem.slices(), [&](int32_t row) { return keys[row]; }, [&](int32_t row, int32_t to) {
    const Hit<float> hit = problem.narrowed(row);
    slices.x[to] = hit.x;
    slices.y[to] = hit.y;
  });
  return slices;
}

/// One thread's tile of counters. They are not cleared between tiles: each tile counts up from a
/// floor that is above everything written before.
class TileCounter {
 public:
  TileCounter(const Transform& transform, Leaves leaves)
      : transform_(transform),
        leaves_(leaves),
        counters_(std::size_t{tile_columns} * transform.rho_bins),
        candidates_(counters_.size() + 1) {}

  void find_peaks(HitColumns hits, int tile, std::vector<Peak>& peaks) {
    if (floor_ > unbounded<uint32_t> - hits.count) {
      std::ranges::fill(counters_, 0);
      floor_ = 0;
    }
    const TileBounds bounds = transform_.bounds(tile, {0, transform_.rho_bins});
    candidate_count_ = 0;
    for (int first = 0; first < hits.count; first += batch) {
      HitColumns kept{kept_x_.data(), kept_y_.data(), 0};
      leaves_.cull({hits.x + first, hits.y + first, std::min(batch, hits.count - first)}, bounds,
                   kept);
      count_votes(leaves_.list_votes(kept, transform_, tile, votes_.data()));
    }
    test_candidates(tile, peaks);
    floor_ += hits.count;
  }

 private:
  static constexpr int batch = 256;  // hits whose votes stay in the L1 cache

  /// Cells become candidates as they reach the threshold.
  void count_votes(int vote_count) {
    uint32_t* const counters = counters_.data();
    int32_t* candidate = candidates_.data() + candidate_count_;
    const uint32_t floor = floor_;
    const uint32_t enough = floor + transform_.threshold;
#pragma GCC unroll 4
    for (const int32_t cell : std::span(votes_).first(vote_count)) {
      const uint32_t votes = std::max(counters[cell], floor) + 1;
      counters[cell] = votes;
      *candidate = cell;
      candidate += votes == enough ? 1 : 0;
    }
    candidate_count_ = static_cast<int>(candidate - candidates_.data());
  }

  void test_candidates(int tile, std::vector<Peak>& peaks) {
    const int inner_cells = (transform_.rho_bins - 1) * tile_columns;
    int maxima = 0;
    for (const int32_t cell : std::span(candidates_).first(candidate_count_)) {
      if (cell < tile_columns || cell >= inner_cells) continue;
      const uint32_t* const at = &counters_[cell];
      candidates_[maxima] = cell;
      maxima += is_local_maximum(*at, at[-tile_columns], at[tile_columns], at[-1], at[1]) ? 1 : 0;
    }
    for (const int32_t cell : std::span(candidates_).first(maxima)) {
      if (!transform_.owns(tile, cell % tile_columns)) continue;
      peaks.push_back({transform_.cell_of(tile, cell / tile_columns, cell % tile_columns),
                       static_cast<int32_t>(counters_[cell] - floor_)});
    }
  }

  const Transform& transform_;
  Leaves leaves_;
  std::vector<uint32_t> counters_;
  uint32_t floor_ = 0;
  std::vector<int32_t> candidates_;
  int candidate_count_ = 0;
  std::array<float, batch + most_lanes> kept_x_{};
  std::array<float, batch + most_lanes> kept_y_{};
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
                                    int64_t parts) {
  const auto leaves = leaves_for<Leaves>(call.isa());
  std::vector<std::vector<Peak>> found((slices.starts.size() - 1) * parts);
  std::vector<std::optional<TileCounter>> counters(call.threads());
  call.parallel_for(std::ssize(found), [&](int64_t task, int worker) {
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
  const int64_t parts =
      std::min<int64_t>(ceil_div(16 * (call.threads() - 1) + 1, problem.slices()), transform.tiles());
  auto found = vote(call, transform, group_by_slice(call, problem), parts);

  std::vector<int64_t> first_peak(problem.slices() + 1);
  for (int slice = 0; slice < problem.slices(); ++slice) {
    first_peak[slice + 1] = first_peak[slice];
    for (int part = 0; part < parts; ++part) {
      first_peak[slice + 1] += std::ssize(found[slice * parts + part]);
    }
  }

  const PeakStore store(call, first_peak.back());
  const PeakColumns columns = store.columns();
  call.parallel_for(problem.slices(), [&](int64_t slice, int) {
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
