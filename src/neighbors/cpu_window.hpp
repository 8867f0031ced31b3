// The CPU search takes the queries 16 at a time. Counting a window leaves notes of which candidates
// were kept and which were hits, so that filling it needs no arithmetic.
#pragma once

#include <array>
#include <cstring>
#include <span>

#include "core/memory.hpp"
#include "core/prefetch.hpp"
#include "neighbors/cpu_leaves.hpp"
#include "neighbors/searcher.hpp"

namespace motes::search {

inline constexpr int window_size = 16;

/// Notes are a header for each group, then its runs, its kept words and each member's hit words.
struct GroupHeader {
  std::uint16_t members;
  bool is_last;  // and lists the queries that were searched alone, of which nothing more is noted
  int32_t runs;
  int32_t kept_words;
  int32_t hit_words;

  int64_t bytes() const {
    const int64_t words = kept_words + int64_t{hit_words} * std::popcount(members);
    return int64_t{sizeof(GroupHeader)} + runs * int64_t{sizeof(Range<int32_t>)} +
           round_up(2 * words, 4);
  }
};

/// One thread's state.
template <class T>
class WindowSearch {
 public:
  WindowSearch(const GridSearch<T>& search, Leaves<T> leaves) : search_(search), leaves_(leaves) {}

  /// Takes the window's queries that lie in `rows`. Returns false if there is none.
  bool load(int64_t window, Range<int32_t> rows) {
    first_site_ = window * window_size;
    active_ = 0;
    for (int i = 0; i < std::min<int64_t>(window_size, *search_.queries.count - first_site_); ++i) {
      if (search_.load_query(first_site_ + i, queries_[i]) && rows.contains(queries_[i].row)) {
        active_ |= 1U << i;
      }
    }
    return active_ != 0;
  }

  /// Calls `report(row, count)` for each query, and returns the notes. They last until the next
  /// call.
  template <class Report>
  std::span<const std::byte> count(Report report) {
    unsigned alone = 0;
    int64_t used = 0;
    for (unsigned left = active_; left != 0;) {
      const unsigned members = next_group(left);
      left &= ~members;
      const bool is_single = std::has_single_bit(members);
      if (is_single && count_alone(queries_[std::countr_zero(members)], report)) {
        alone |= members;
      } else {
        used += count_group(members, used, report);
      }
    }
    const GroupHeader last{static_cast<std::uint16_t>(alone), true, 0, 0, 0};
    std::memcpy(notes_.at_least(used + last.bytes()) + used, &last, sizeof last);
    used += last.bytes();
    return {notes_.at_least(used), static_cast<std::size_t>(used)};
  }

  void fill(const std::byte* notes, const PairSink<T>& sink) {
    for (bool done = false; !done;) {
      const auto& header = *reinterpret_cast<const GroupHeader*>(notes);
      if (header.is_last) {
        fill_directly(header.members, sink);
      } else {
        fill_from_notes(header, sink);
      }
      notes += header.bytes();
      done = header.is_last;
    }
  }

 private:
  /// Up to this many candidates, setting a frame up for one query costs more than it saves.
  static constexpr int direct_limit = 48;
  static constexpr int longest_rank_sort = 384;

  template <class Visit>
  void for_each_member(unsigned members, Visit visit) const {
    for (; members != 0; members &= members - 1) visit(queries_[std::countr_zero(members)]);
  }

  unsigned next_group(unsigned left) const {
    const Query<T>& leader = queries_[std::countr_zero(left)];
    const auto width = static_cast<T>(search_.grids[leader.set].row_width + 2 * search_.drift);
    unsigned members = 0;
    for (; left != 0; left &= left - 1) {
      const int i = std::countr_zero(left);
      members |= unsigned{belongs_with(leader, queries_[i], width)} << i;
    }
    return members;
  }

  /// Returns the length of the notes that it adds at `used`.
  template <class Report>
  int64_t count_group(unsigned members, int64_t used, Report report) {
    const Query<T>& leader = queries_[std::countr_zero(members)];
    const CellGrid& grid = search_.grids[leader.set];
    Box<T> box{{leader.at[0], leader.at[1], leader.at[2]},
               {leader.at[0], leader.at[1], leader.at[2]}};
    T radius = 0;
    for_each_member(members, [&](const Query<T>& query) {
      radius = std::max(radius, query.radius);
      for (int axis = 0; axis < 3; ++axis) {
        box.low[axis] = std::min(box.low[axis], query.at[axis]);
        box.high[axis] = std::max(box.high[axis], query.at[axis]);
      }
    });
    const double reach = GridSearch<T>::reach(grid, radius);

    GroupHeader header{static_cast<std::uint16_t>(members), false, 0, 0, 0};
    const int64_t sites = list_runs(grid, grid.runs_near(box, reach + search_.drift), header);
    header.hit_words = header.kept_words;  // at most
    std::byte* const notes = notes_.at_least(used + header.bytes()) + used;
    test_members(Frame<T>(grid, box, reach, search_.geometry.dimensions), sites, header, notes,
                 report);
    std::memcpy(notes, &header, sizeof header);
    return header.bytes();
  }

  /// Returns false, having done nothing, if the query has too many candidates. Runs are mostly of
  /// none, one or two sites, so they are listed with no branch that depends on that.
  template <class Report>
  bool count_alone(const Query<T>& query, Report report) const {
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
    int count = 0;
    for (const int32_t site : std::span(sites).first(near)) {
      search_.for_each_image_in({site, site + 1}, query, test, [&](int32_t) { ++count; });
    }
    report(query.row, count);
    return true;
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

    for_each_member(header.members, [&](const Query<T>& query) {
      const Probe probe = frame.probe(query);
      Tested tested = leaves_.test(candidates, probe, search_.left_out_by(query), words);
      if (tested.closest_call <= frame.doubt) {
        tested.hits += settle_close_calls(query, probe, frame.doubt, candidates, words);
      }
      report(query.row, tested.hits);
      words += header.hit_words;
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

  /// Rows lie all over the result. Asking for one row's lines at a time, a window ahead, keeps the
  /// memory busy while this thread works.
  void prefetch_ahead_of(const Query<T>& query, const PairSink<T>& sink) const {
    const int64_t site = first_site_ + (&query - queries_.data());
    if (site + 2 * window_size >= *search_.queries.count) return;
    const auto row_ahead = [&](int64_t windows) {
      return search_.geometry.row_of(search_.geometry.queries,
                                     search_.queries.images[site + windows * window_size]);
    };
    prefetch(sink.offsets + (row_ahead(2) - sink.rows.begin));
    if (!sink.rows.contains(row_ahead(1))) return;
    const Range entries = sink.entries_of(row_ahead(1));
    const auto ask_for = [&](const auto* values, int64_t width) {
      if (values == nullptr) return;
      const auto* const end = reinterpret_cast<const char*>(
          values + std::min(entries.end, entries.begin + 128) * width);
      const auto* line = reinterpret_cast<const char*>(values + entries.begin * width);
      for (line -= reinterpret_cast<std::uintptr_t>(line) % 64; line < end; line += 64) {
        prefetch<Cache::second_level>(line);
      }
    };
    ask_for(sink.indices, 1);
    ask_for(sink.shifts, search_.geometry.dimensions);
    ask_for(sink.distances, 1);
    ask_for(sink.vectors, search_.geometry.dimensions);
  }

  void fill_directly(unsigned members, const PairSink<T>& sink) {
    for_each_member(members, [&](const Query<T>& query) {
      if (sink.entries_of(query.row).size() == 0) return;
      int32_t* const row = row_.at_least(direct_limit + 2 * most_lanes);
      int count = 0;
      search_.for_each_image(query, [&](int32_t image) { row[count++] = image; });
      write_row(query, row, sink);
    });
  }

  void fill_from_notes(const GroupHeader& header, const PairSink<T>& sink) {
    const auto* const runs = reinterpret_cast<const Range<int32_t>*>(&header + 1);
    const auto* words = reinterpret_cast<const MaskWord*>(runs + header.runs);
    const int64_t room = (int64_t{header.hit_words} + 2) * word_bits;
    int32_t* const images = images_.at_least(room);
    int32_t* const row = row_.at_least(room);
    leaves_.regather(search_.points.images, {runs, header.runs}, words, images);
    words += header.kept_words;
    for_each_member(header.members, [&](const Query<T>& query) {
      prefetch_ahead_of(query, sink);
      leaves_.select(images, words, header.hit_words, row);
      words += header.hit_words;
      write_row(query, row, sink);
    });
  }

  void write_row(const Query<T>& query, int32_t* images, const PairSink<T>& sink) {
    const Range entries = sink.entries_of(query.row);
    const auto count = static_cast<int>(entries.size());
    if (sink.sort && count <= longest_rank_sort) {
      leaves_.sort_by_rank(images, count, sorted_.data());
      images = sorted_.data();
    } else if (sink.sort) {
      std::sort(images, images + count);
    }

    if (sink.needs_details()) {
      sink.write_row(search_.geometry, query.set, query.row, images, 0, 1);
    } else {
      std::copy_n(images, count, sink.indices + entries.begin);
    }
  }

  const GridSearch<T>& search_;
  Leaves<T> leaves_;
  std::array<Query<T>, window_size> queries_{};
  int64_t first_site_ = 0;
  unsigned active_ = 0;
  Growing<Range<int32_t>> runs_;
  Growing<float> columns_;
  Growing<int32_t> images_;
  Growing<int32_t> row_;
  Growing<std::byte> notes_;
  std::array<int32_t, longest_rank_sort> sorted_{};
};

}  // namespace motes::search
