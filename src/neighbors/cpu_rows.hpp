// Takes a query's images from the search to their place in the list.
#pragma once

#include "core/memory.hpp"
#include "core/streaming.hpp"
#include "neighbors/columns.hpp"
#include "neighbors/cpu_leaves.hpp"

namespace motes::search {

/// One thread's state. Rows lie all over the result, so their memory is asked for ahead of time.
template <class T>
class RowPlacer {
 public:
  RowPlacer(const PairGeometry<T>& geometry, Leaves<T> leaves, const PairSink<T>& sink)
      : geometry_(geometry), leaves_(leaves), sink_(sink), streams_(is_worth_streaming(sink)) {}

  bool wants(int32_t row) const { return sink_.rows.contains(row); }

  void prefetch_offsets(int32_t row) const {
    if (wants(row)) prefetch(sink_.offsets + (row - sink_.rows.begin));
  }

  void prefetch_entries(int32_t row) const {
    if (!wants(row)) return;
    const Range entries = sink_.entries_of(row);
    sink_.for_each_with(sink_, geometry_.dimensions, [&](const auto* values, auto*, int64_t width) {
      const auto* line = reinterpret_cast<const char*>(values + entries.begin * width);
      if (streams_) {  // only the lines that it shares with its neighbours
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

  /// Images are numbered in the caller's order, so their records lie anywhere too.
  void prefetch_records(std::span<const int32_t> images) const {
    if (geometry_.points.images == nullptr) return;
    for (const int32_t image : images) prefetch(geometry_.record(geometry_.points, image));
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

    const Columns<T> to = sink_.starting_at(entries.begin, geometry_.dimensions);
    if (streams_) {
      stream(row, home_image, images, count, to);
    } else if (to.needs_details()) {
      RowWriter<T>(geometry_, row, home_image).write(to, images, {0, count});
    } else {
      std::copy_n(images, count, to.indices);
    }
  }

 private:
  static constexpr int longest_rank_sort = 384;

  /// Each shift is stored as a whole vector, whose last lane the next one overwrites.
  void stage_records(int32_t home_image, int32_t* images, int count, int32_t* shifts) const {
    using Four [[gnu::vector_size(16)]] = int32_t;
    const Cloud<T> points = geometry_.points;
    const auto own = std::bit_cast<Four>(ImageRecord::of(geometry_.queries, home_image));
    for (int i = 0; i < count; ++i) {
      const auto record = std::bit_cast<Four>(ImageRecord::of(points, images[i]));
      const Four shift = __builtin_shufflevector(record - own, own, 1, 2, 3, 0);
      images[i] = record[0];
      std::memcpy(shifts + 3 * int64_t{i}, &shift, sizeof shift);
    }
  }

  /// Makes the row in the cache, and sends each column out whole.
  void stream(int32_t row, int32_t home_image, int32_t* images, int count, const Columns<T>& to) {
    const int64_t values = int64_t{count} * geometry_.dimensions;
    Columns<T> from{images, nullptr, nullptr, nullptr};
    if (to.needs_details()) {
      from = to.staged_in({images, shifts_.at_least(values + 1), distances_.at_least(count),
                           vectors_.at_least(values)});
      if (ImageRecord::suffices(geometry_, to)) {
        stage_records(home_image, images, count, from.shifts);
      } else {
        RowWriter<T>(geometry_, row, home_image).write(from, images, {0, count});
      }
    }
    to.for_each_with(from, geometry_.dimensions, [&](auto* out, const auto* in, int64_t width) {
      stream_bytes(out, in, count * width * sizeof *out);
    });
  }

  /// For a list that would not stay in the cache anyway, whose rows are mostly whole lines.
  static bool is_worth_streaming(const PairSink<T>& sink) {
    const int64_t entries = sink.offsets[sink.rows.size()];
    return entries > 1 << 20 &&
           entries > int64_t{sink.rows.size()} * (sink.needs_details() ? 16 : 96);
  }

  const PairGeometry<T>& geometry_;
  Leaves<T> leaves_;
  PairSink<T> sink_;
  bool streams_;
  std::array<int32_t, longest_rank_sort> sorted_{};
  Growing<int32_t> shifts_;
  Growing<T> distances_;
  Growing<T> vectors_;
};

}  // namespace motes::search
