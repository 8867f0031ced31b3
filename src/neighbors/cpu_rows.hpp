// Takes a query's images from the search to their place in the list.
#pragma once

#include "neighbors/cpu_leaves.hpp"
#include "neighbors/cpu_staging.hpp"

namespace motes::search {

/// One thread's state. Rows lie all over the result, so their memory is asked for ahead of time.
template <class T>
class RowPlacer {
 public:
  RowPlacer(const PairGeometry<T>& geometry, Isa isa, const PairSink<T>& sink)
      : geometry_(geometry),
        leaves_(leaves_for<Leaves<T>>(isa)),
        sink_(sink),
        stager_(isa, is_worth_streaming(sink)) {}

  bool wants(int32_t row) const { return sink_.rows.contains(row); }

  void prefetch_offsets(int32_t row) const {
    if (wants(row)) prefetch(sink_.offsets + (row - sink_.rows.begin));
  }

  void prefetch_entries(int32_t row) const {
    if (!wants(row)) return;
    const Range entries = sink_.entries_of(row);
    sink_.for_each_with(sink_, geometry_.dimensions, [&](const auto* values, auto*, int64_t width) {
      const auto* line = reinterpret_cast<const char*>(values + entries.begin * width);
      if (stager_.streams()) {  // only the lines that it shares with its neighbours
        prefetch<Cache::second_level>(line);
        prefetch<Cache::second_level>(values + entries.end * width);
        return;
      }
      const auto* const end = reinterpret_cast<const char*>(
          values + std::min(entries.end, entries.begin + 128) * width);
      for (line -= reinterpret_cast<std::uintptr_t>(line) % 64; line < end; line += 64) {
        prefetch<Cache::second_level>(line);
      }
    });
  }

  /// Images are numbered in the caller's order, so their records and coordinates lie anywhere too.
  void prefetch_points(std::span<const int32_t> images) const {
    const Cloud<T>& points = geometry_.points;
    if (points.images != nullptr) {
      for (const int32_t image : images) prefetch(geometry_.record(points, image));
    }
    if (sink_.distances == nullptr && sink_.vectors == nullptr) return;
    for (const int32_t image : images) {
      const int64_t row = geometry_.row_of(points, image);
      prefetch(points.coordinates + row * geometry_.dimensions + 1);
    }
  }

  /// `images` may be reordered.
  void place(int32_t row, int32_t home_image, int32_t* images) {
    const Range entries = sink_.entries_of(row);
    const auto count = static_cast<int>(entries.size());
    if (sink_.sort && count <= longest_rank_sort) {
      leaves_.sort_by_rank(images, count, sorted_.data());
      images = sorted_.data();
    } else if (sink_.sort) {
      std::sort(images, images + count);
    }

    stager_.write(geometry_, row, home_image, images, count,
                  sink_.starting_at(entries.begin, geometry_.dimensions));
  }

 private:
  static constexpr int longest_rank_sort = 384;

  /// For a list that would not stay in the cache anyway, whose rows are mostly whole lines.
  static bool is_worth_streaming(const PairSink<T>& sink) {
    const int64_t entries = sink.offsets[sink.rows.size()];
    return entries > 1 << 20 &&
           entries > int64_t{sink.rows.size()} * (sink.needs_details() ? 16 : 96);
  }

  const PairGeometry<T>& geometry_;
  Leaves<T> leaves_;
  PairSink<T> sink_;
  RowStager<T> stager_;
  std::array<int32_t, longest_rank_sort> sorted_{};
};

}  // namespace motes::search
