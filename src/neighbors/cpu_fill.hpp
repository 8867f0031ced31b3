#pragma once

#include "neighbors/cpu_notes.hpp"
#include "neighbors/cpu_rows.hpp"

namespace motes::search {

/// Turns windows' notes into rows on one thread.
template <class T>
class WindowFiller {
 public:
  WindowFiller(const GridSearch<T>& search, Isa isa, const PairSink<T>& sink)
      : search_(search), leaves_(leaves_for<Leaves<T>>(isa)), placer_(search.geometry, isa, sink) {}

  void fill(int64_t window, const std::byte* notes) {
    const int64_t first = window * window_size;
    const auto& header = *reinterpret_cast<const WindowHeader*>(notes);
    const auto* note = reinterpret_cast<const int32_t*>(&header + 1);
    for_each_member(header.lone_finders, [&](int i) {
      int32_t* const row = row_.at_least(note[0] + 2 * most_lanes);
      std::copy_n(note + 1, note[0], row);
      place(first + i, row);
      note += 1 + note[0];
    });
    notes = reinterpret_cast<const std::byte*>(note);
    for (int group = 0; group < header.groups; ++group) {
      const auto& group_header = *reinterpret_cast<const GroupHeader*>(notes);
      fill_group(first, group_header);
      notes += group_header.bytes();
    }
  }

 private:
  void place(int64_t query, int32_t* images) {
    placer_.place(search_.row_of_query(query), search_.queries.images[search_.site_of_query(query)],
                  images);
  }

  void fill_group(int64_t first, const GroupHeader& header) {
    const auto* const runs = reinterpret_cast<const Range<int32_t>*>(&header + 1);
    const auto* words = reinterpret_cast<const MaskWord*>(runs + header.runs);
    const int64_t room = (int64_t{header.hit_words} + 2) * word_bits;
    int32_t* const images = images_.at_least(room);
    int32_t* const row = row_.at_least(room);
    placer_.prefetch_points(
        {images, leaves_.regather(search_.points.images, {runs, header.runs}, words, images)});
    words += header.kept_words;
    for_each_member(header.members, [&](int i) {
      // One row at a time, so that the memory is kept busy while this thread works.
      if (first + i + 2 * window_size < *search_.queries.count) {
        placer_.prefetch_offsets(search_.row_of_query(first + i + 2 * window_size));
        placer_.prefetch_entries(search_.row_of_query(first + i + window_size));
      }
      leaves_.select(images, words, header.hit_words, row);
      words += header.hit_words;
      place(first + i, row);
    });
  }

  const GridSearch<T>& search_;
  Leaves<T> leaves_;
  RowPlacer<T> placer_;
  Growing<int32_t> images_;
  Growing<int32_t> row_;
};

}  // namespace motes::search
