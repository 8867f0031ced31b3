// Makes a row of the list in the cache, and sends each column out whole.
#pragma once

#include "core/memory.hpp"
#include "core/streaming.hpp"
#include "neighbors/cpu_detail_leaves.hpp"

namespace motes::search {

/// One thread's state.
template <class T>
class RowStager {
 public:
  RowStager(Isa isa, bool streams) : leaves_(leaves_for<DetailLeaves<T>>(isa)), streams_(streams) {}

  bool streams() const { return streams_; }

  /// Writes one query's pairs. It overwrites `images`.
  void write(const PairGeometry<T>& geometry, int32_t row, int32_t home_image, int32_t* images,
             int count, const Columns<T>& to) {
    if (!to.needs_details()) return send(to.indices, images, count);
    constexpr int piece = 512;
    for (int64_t first = 0; first < count; first += piece) {
      write_piece(geometry, row, home_image, images + first,
                  static_cast<int>(std::min<int64_t>(piece, count - first)),
                  to.starting_at(first, geometry.dimensions));
    }
  }

 private:
  template <class Value>
  void send(Value* column, const Value* values, int64_t count) const {
    if (streams_) return stream_bytes(column, values, count * sizeof *values);
    std::copy_n(values, count, column);
  }

  void write_piece(const PairGeometry<T>& geometry, int32_t row, int32_t home_image,
                   int32_t* images, int count, const Columns<T>& to) {
    const int dimensions = geometry.dimensions;
    const int64_t room = int64_t{count} * dimensions + most_lanes;
    const Columns<T> staged = to.staged_in(
        {images, shifts_.at_least(room), distances_.at_least(room), vectors_.at_least(room)});
    if (dimensions == 2 || dimensions == 3) {
      leaves_.write(geometry, row, home_image, images, count, staged);
    } else {
      RowWriter<T>(geometry, row, home_image).write(staged, images, {0, count});
    }
    to.for_each_with(staged, dimensions, [&](auto* column, const auto* values, int64_t width) {
      send(column, values, count * width);
    });
  }

  DetailLeaves<T> leaves_;
  bool streams_;
  Growing<int32_t> shifts_;
  Growing<T> distances_;
  Growing<T> vectors_;
};

}  // namespace motes::search
