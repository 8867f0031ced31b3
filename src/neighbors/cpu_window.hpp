// The CPU search takes the queries 16 at a time. Counting a window leaves notes of which candidates
// were kept and which were hits, so that filling it needs no arithmetic.
#pragma once

#include <array>
#include <cstring>
#include <span>

#include "core/memory.hpp"
#include "neighbors/cpu_leaves.hpp"
#include "neighbors/searcher.hpp"

namespace motes::search {

inline constexpr int window_size = 16;

/// Notes are a header for each group, then its runs, its kept words and each member's hit words.
struct GroupHeader {
  std::uint16_t members;
  bool is_last;
  bool is_direct;  // so sparse that each member is searched alone, and nothing more is noted
  int32_t runs;
  int32_t kept_words;
  int32_t hit_words;

  int64_t bytes() const {
    const int64_t words = kept_words + int64_t{hit_words} * std::popcount(members);
    return int64_t{sizeof(GroupHeader)} + runs * int64_t{sizeof(Range<int32_t>)} + round_up(2 * words, 4);
  }
};

/// One thread's state.
template <class T>
class WindowSearch {
 public:
  WindowSearch(const GridSearch<T>& search, Leaves<T> leaves) : search_(search), leaves_(leaves) {}

  /// Takes the window's queries that lie in `rows`. Returns false if there is none.
  bool load(int64_t window, Range<int32_t> rows) {
    const int64_t first = window * window_size;
    active_ = 0;
    for (int i = 0; i < std::min<int64_t>(window_size, *search_.queries.count - first); ++i) {
      if (search_.load_query(first + i, queries_[i]) && rows.contains(queries_[i].row)) active_ |= 1U << i;
    }
    return active_ != 0;
  }

  /// Calls `report(row, count)` for each query, and returns the notes. They last until the next call.
  template <class Report>
  std::span<const std::byte> count(Report report) {
    int64_t used = 0;
    for (unsigned left = active_; left != 0;) {
      const unsigned members = next_group(left);
      left &= ~members;
      used += count_group(members, left == 0, used, report);
    }
    return {notes_.at_least(used), static_cast<std::size_t>(used)};
  }

  void fill(const std::byte* notes, const PairSink<T>& sink) {
    for_each_member(active_, [&](const Query<T>& query) { prefetch(sink, query); });
    for (bool done = false; !done;) {
      const auto& header = *reinterpret_cast<const GroupHeader*>(notes);
      if (header.is_direct) {
        fill_directly(header.members, sink);
      } else {
        fill_from_notes(header, sink);
      }
      notes += header.bytes();
      done = header.is_last;
    }
  }

 private:
  /// Below this many candidates for each member, setting a frame up costs more than it saves.
  static constexpr int direct_limit = 24;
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
  int64_t count_group(unsigned members, bool is_last, int64_t used, Report report) {
    const Query<T>& leader = queries_[std::countr_zero(members)];
    const CellGrid& grid = search_.grids[leader.set];
    Box<T> box{{leader.at[0], leader.at[1], leader.at[2]}, {leader.at[0], leader.at[1], leader.at[2]}};
    T radius = 0;
    for_each_member(members, [&](const Query<T>& query) {
      radius = std::max(radius, query.radius);
      for (int axis = 0; axis < 3; ++axis) {
        box.low[axis] = std::min(box.low[axis], query.at[axis]);
        box.high[axis] = std::max(box.high[axis], query.at[axis]);
      }
    });
    const double reach = GridSearch<T>::reach(grid, radius);

    GroupHeader header{static_cast<std::uint16_t>(members), is_last, false, 0, 0, 0};
    const int64_t sites = list_runs(grid, grid.runs_near(box, reach + search_.drift), header);
    const int member_count = std::popcount(members);
    if (sites * member_count <= direct_limit) {
      header = {header.members, is_last, true, 0, 0, 0};
      const SiteRuns runs{runs_.at_least(0), run_count_};
      for_each_member(members, [&](const Query<T>& query) {
        int count = 0;
        const auto test = search_.site_test(query);
        for (const Range<int32_t> run : std::span(runs.runs, runs.count)) {
          search_.for_each_image_in(run, query, test, [&](int32_t) { ++count; });
        }
        report(query.row, count);
      });
    } else {
      header.hit_words = header.kept_words;  // at most
      std::byte* const notes = notes_.at_least(used + header.bytes()) + used;
      test_members(Frame<T>(grid, box, reach, search_.geometry.dimensions), sites, header, notes, report);
    }
    std::memcpy(notes_.at_least(used + header.bytes()) + used, &header, sizeof header);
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
    header.runs = run_count_ = count;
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
    Candidates candidates{columns, columns + room, columns + 2 * room, columns + 3 * room,
                          images_.at_least(room), 0};
    leaves_.gather(search_.points, {runs, header.runs}, frame, words, candidates);
    words += header.kept_words;
    header.hit_words = static_cast<int32_t>(ceil_div(candidates.count, word_bits));

    for_each_member(header.members, [&](const Query<T>& query) {
      const Probe probe = frame.probe(query);
      Tested tested = leaves_.test(candidates, probe, search_.left_out_by(query), words);
      if (tested.closest_call <= frame.margin) {
        tested.hits += settle_close_calls(query, probe, frame.margin, candidates, words);
      }
      report(query.row, tested.hits);
      words += header.hit_words;
    });
  }

  /// Returns the change in the number of hits. Either rounding of the excess is within the margin.
  int settle_close_calls(const Query<T>& query, Probe probe, float margin, Candidates candidates,
                         MaskWord* hits) const {
    int change = 0;
    for (int i = 0; i < candidates.count; ++i) {
      const Candidate<float> candidate{candidates.x[i], candidates.y[i], candidates.z[i], candidates.norm[i]};
      const float excess = probe.excess(candidate, [](float a, float b, float c) { return a * b + c; });
      if (std::abs(excess) > margin) continue;
      const int32_t image = candidates.images[i];
      const bool hit = search_.admits(query, image) && search_.pair(query, image).is_within(query.radius);
      const auto bit = static_cast<MaskWord>(1U << i % word_bits);
      if (hit == ((hits[i / word_bits] & bit) != 0)) continue;
      hits[i / word_bits] ^= bit;
      change += hit ? 1 : -1;
    }
    return change;
  }

  /// Rows lie all over the result, so ask for their lines well before writing them.
  static void prefetch(const PairSink<T>& sink, const Query<T>& query) {
    const Range entries = sink.entries_of(query.row);
    const int64_t end = std::min(entries.end, entries.begin + 128);
    for (int64_t entry = entries.begin & -16; entry < end; entry += 16) {
      __builtin_prefetch(sink.indices + entry, 1);
    }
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

    const PairGeometry<T>& geometry = search_.geometry;
    if (!sink.needs_details()) {
      std::copy_n(images, count, sink.indices + entries.begin);
    } else if (geometry.periodic != 0 && geometry.dimensions == 3 && sink.distances == nullptr &&
               sink.vectors == nullptr) {
      write_shifts_in_3d(query, {images, images + count}, entries.begin, sink);
    } else {
      for (int i = 0; i < count; ++i) {
        sink.write(entries.begin + i, search_.pair(query, images[i]), geometry.dimensions, query.radius);
      }
    }
  }

  /// The commonest periodic output, with a record as one small vector.
  void write_shifts_in_3d(const Query<T>& query, std::span<const int32_t> images, int64_t first,
                          const PairSink<T>& sink) const {
    using Record [[gnu::vector_size(16)]] = int32_t;
    const PairGeometry<T>& geometry = search_.geometry;
    const int32_t* const own = geometry.record(geometry.queries, query.image);
    const Record home = {own[1], own[2], own[3], 0};
    const auto* const records = reinterpret_cast<const Record*>(geometry.points.images);
    int32_t* index = sink.indices + first;
    int32_t* shift = sink.shifts + 3 * first;
    for (const int32_t image : images) {
      const Record record = records[image];
      const Record relative = __builtin_shufflevector(record, record, 1, 2, 3, 0) - home;
      *index++ = record[0];
      std::memcpy(shift, &relative, 3 * sizeof(int32_t));
      shift += 3;
    }
  }

  const GridSearch<T>& search_;
  Leaves<T> leaves_;
  std::array<Query<T>, window_size> queries_{};
  unsigned active_ = 0;
  Growing<Range<int32_t>> runs_;
  int run_count_ = 0;
  Growing<float> columns_;
  Growing<int32_t> images_;
  Growing<int32_t> row_;
  Growing<std::byte> notes_;
  std::array<int32_t, longest_rank_sort> sorted_{};
};

}  // namespace motes::search
