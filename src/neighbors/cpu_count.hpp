#pragma once

#include <array>
#include <cstring>
#include <span>

#include "core/memory.hpp"
#include "neighbors/cpu_leaves.hpp"
#include "neighbors/cpu_notes.hpp"

namespace motes::search {

/// Searches windows on one thread.
template <class T>
class WindowCounter {
 public:
  WindowCounter(const GridSearch<T>& search, Leaves<T> leaves) : search_(search), leaves_(leaves) {}

  /// Calls `report(row, count)` for the window's queries that lie in `rows`. Returns the notes,
  /// which last until the next call.
  template <class Report>
  std::span<const std::byte> count(int64_t window, Range<int32_t> rows, Report report) {
    unsigned left = load(window, rows);
    WindowHeader header{};
    int64_t used = sizeof header;
    for_each_member(is_sparse(left) ? left : 0, [&](int i) {
      auto* const note =
          reinterpret_cast<int32_t*>(notes_.at_least(used + 4 * (1 + direct_limit)) + used);
      if (!search_alone(queries_[i], note[0], note + 1)) return;
      report(queries_[i].row, note[0]);
      left &= ~(1U << i);
      header.lone_finders |= unsigned{note[0] > 0} << i;
      used += note[0] > 0 ? 4 * (1 + note[0]) : 0;
    });
    for (; left != 0; ++header.groups) {
      const unsigned members = next_group(left);
      left &= ~members;
      used += count_group(members, used, report);
    }
    std::memcpy(notes_.at_least(used), &header, sizeof header);
    return {notes_.at_least(used), static_cast<std::size_t>(used)};
  }

 private:
  /// Up to this many candidates, setting a frame up for one query costs more than it saves.
  static constexpr int64_t direct_limit = 48;

  unsigned load(int64_t window, Range<int32_t> rows) {
    const int64_t first = window * window_size;
    unsigned active = 0;
    for (int i = 0; i < std::min<int64_t>(window_size, *search_.queries.count - first); ++i) {
      const bool asks = search_.load_query(first + i, queries_[i]);
      active |= unsigned{asks && rows.contains(queries_[i].row)} << i;
    }
    return active;
  }

  /// Judges by a few pairs of successive queries.
  bool is_sparse(unsigned active) const {
    int crowded = 0;
    for_each_member(active & active >> 1 & 0x5555, [&](int i) {
      crowded +=
          Grouping<T>(search_, queries_[i].set).is_crowded(queries_[i], queries_[i + 1]) ? 1 : 0;
    });
    return crowded <= 2;
  }

  unsigned next_group(unsigned left) const {
    const Query<T>& leader = queries_[std::countr_zero(left)];
    const Grouping<T> grouping(search_, leader.set);
    unsigned members = 0;
    for_each_member(left,
                    [&](int i) { members |= unsigned{grouping.joins(leader, queries_[i])} << i; });
    return members;
  }

  /// Returns false if the query has too many candidates. Runs are mostly of none, one or two sites,
  /// so they are listed with no branch that depends on that.
  bool search_alone(const Query<T>& query, int32_t& count, int32_t* images) const {
    using Four [[gnu::vector_size(16)]] = int32_t;
    std::array<int32_t, direct_limit + 8> sites;  // NOLINT(*-member-init)
    int64_t listed = 0;
    search_.grids[query.set].for_each_run(
        search_.table, search_.runs_near(query), [&](Range<int32_t> run) {
          const int64_t end = listed + run.size();
          for (int32_t first = run.begin; end <= direct_limit; first += 4) {
            const Four four = first + Four{0, 1, 2, 3};
            std::memcpy(&sites[listed + (first - run.begin)], &four, sizeof four);
            if (first + 4 >= run.end) break;
          }
          listed = end;
        });
    if (listed > direct_limit) return false;
    const auto test = search_.site_test(query);
    int near = 0;
    for (const int32_t site : std::span(sites).first(listed)) {
      sites[near] = site;
      near += (search_.scaled_square(query, test, site) <= test.surely_out) &
              search_.admits(query, search_.points.images[site]);
    }
    count = 0;
    for (const int32_t site : std::span(sites).first(near)) {
      search_.for_each_image_in({site, site + 1}, query, test,
                                [&](int32_t image) { images[count++] = image; });
    }
    return true;
  }

  /// Returns the length of the notes that it adds at `used`.
  template <class Report>
  int64_t count_group(unsigned members, int64_t used, Report report) {
    const Query<T>& leader = queries_[std::countr_zero(members)];
    const CellGrid& grid = search_.grids[leader.set];
    Box<T> box{{leader.at[0], leader.at[1], leader.at[2]},
               {leader.at[0], leader.at[1], leader.at[2]}};
    T radius = 0;
    for_each_member(members, [&](int i) {
      radius = std::max(radius, queries_[i].radius);
      for (int axis = 0; axis < 3; ++axis) {
        box.low[axis] = std::min(box.low[axis], queries_[i].at[axis]);
        box.high[axis] = std::max(box.high[axis], queries_[i].at[axis]);
      }
    });
    const double reach = GridSearch<T>::reach(grid, radius);

    GroupHeader header{members, 0, 0, 0};
    const int64_t sites = list_runs(grid, grid.runs_near(box, reach + search_.drift), header);
    header.hit_words = header.kept_words;  // at most
    std::byte* const notes = notes_.at_least(used + header.bytes()) + used;
    test_members(Frame<T>(grid, box, reach, search_.geometry.dimensions), sites, header, notes,
                 report);
    std::memcpy(notes, &header, sizeof header);
    return header.bytes();
  }

  /// Returns the number of sites in the runs.
  int64_t list_runs(const CellGrid& grid, const CellRuns& cells, GroupHeader& header) {
    Range<int32_t>* const runs = runs_.at_least(2 * int64_t{cells.rows} * cells.planes);
    int64_t sites = 0;
    int count = 0;
    int words = 0;
    grid.for_each_run(search_.table, cells, [&](Range<int32_t> run) {
      runs[count] = run;
      count += run.size() > 0 ? 1 : 0;
      words += (run.size() + word_bits - 1) / word_bits;
      sites += run.size();
    });
    header.runs = count;
    header.kept_words = words;
    return sites;
  }

  template <class Report>
  void test_members(const Frame<T>& frame, int64_t sites, GroupHeader& header, std::byte* notes,
                    Report report) {
    auto* const runs = reinterpret_cast<Range<int32_t>*>(notes + sizeof header);
    std::copy_n(runs_.at_least(0), header.runs, runs);
    auto* words = reinterpret_cast<MaskWord*>(runs + header.runs);

    const int64_t room = round_up(sites, word_bits) + 2 * word_bits;
    float* const columns = columns_.at_least(4 * room);
    Candidates candidates{
        columns, columns + room, columns + 2 * room, columns + 3 * room, images_.at_least(room), 0};
    leaves_.gather(search_.points, {runs, header.runs}, frame, words, candidates);
    words += header.kept_words;
    header.hit_words = static_cast<int32_t>(ceil_div(candidates.count, word_bits));

    std::array<Trial, window_size> trials;  // NOLINT(*-member-init)
    int count = 0;
    for_each_member(header.members, [&](int i) {
      trials[count++] = {frame.probe(queries_[i]), search_.left_out_by(queries_[i]), 0, 0};
    });
    leaves_.test(candidates, trials.data(), count, words);
    const Trial* trial = trials.data();
    for_each_member(header.members, [&](int i) {
      int hits = trial->hits;
      if (trial->closest_call <= frame.doubt) {
        hits += settle_close_calls(queries_[i], trial->probe, frame.doubt, candidates, words);
      }
      report(queries_[i].row, hits);
      words += header.hit_words;
      ++trial;
    });
  }

  /// Returns the number of hits that it adds.
  int settle_close_calls(const Query<T>& query, Probe probe, uint32_t doubt, Candidates candidates,
                         MaskWord* hits) const {
    int added = 0;
    for (int i = 0; i < candidates.count; ++i) {
      const Candidate<float> candidate{candidates.x[i], candidates.y[i], candidates.z[i],
                                       candidates.norm[i]};
      const float excess =
          probe.excess(candidate, [](float a, float b, float c) { return a * b + c; });
      const auto bit = static_cast<MaskWord>(1U << i % word_bits);
      // This excess may be rounded differently from the vector one, so its sign is not trusted.
      if (excess > std::bit_cast<float>(doubt) || (hits[i / word_bits] & bit) != 0) continue;
      const int32_t image = candidates.images[i];
      if (!search_.admits(query, image) || !search_.pair(query, image).is_within(query.radius)) {
        continue;
      }
      hits[i / word_bits] |= bit;
      ++added;
    }
    return added;
  }

  const GridSearch<T>& search_;
  Leaves<T> leaves_;
  std::array<Query<T>, window_size> queries_{};
  Growing<Range<int32_t>> runs_;
  Growing<float> columns_;
  Growing<int32_t> images_;
  Growing<std::byte> notes_;
};

}  // namespace motes::search
