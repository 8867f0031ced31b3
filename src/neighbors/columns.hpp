// The arrays of a list, and how a pair is written to them.
#pragma once

#include "neighbors/problem.hpp"

namespace motes::search {

template <class T>
struct Columns {
  int32_t* indices;
  int32_t* shifts;  // these three may be null
  T* distances;
  T* vectors;

  /// The search finds image numbers. This says whether more must follow.
  MOTES_SHARED bool needs_details() const {
    return shifts != nullptr || distances != nullptr || vectors != nullptr;
  }

  /// Calls `visit(ours, theirs, values_per_entry)` for each column that we have.
  template <class Visit>
  MOTES_SHARED void for_each_with(const Columns& other, int dimensions, Visit visit) const {
    visit(indices, other.indices, 1);
    if (shifts != nullptr) visit(shifts, other.shifts, dimensions);
    if (distances != nullptr) visit(distances, other.distances, 1);
    if (vectors != nullptr) visit(vectors, other.vectors, dimensions);
  }

  MOTES_SHARED Columns starting_at(int64_t entry, int dimensions) const {
    const auto moved = [](auto* column, int64_t by) { return column ? column + by : nullptr; };
    return {indices + entry, moved(shifts, entry * dimensions), moved(distances, entry),
            moved(vectors, entry * dimensions)};
  }

  /// The columns of `room` that correspond to ours.
  MOTES_SHARED Columns staged_in(const Columns& room) const {
    return {room.indices, shifts != nullptr ? room.shifts : nullptr,
            distances != nullptr ? room.distances : nullptr,
            vectors != nullptr ? room.vectors : nullptr};
  }
};

/// An image in three dimensions, as one load.
struct alignas(16) ImageRecord {
  int32_t row;
  int32_t shift[3];

  /// Whether a list needs nothing else.
  template <class T>
  MOTES_SHARED static bool suffices(const PairGeometry<T>& geometry, const Columns<T>& columns) {
    return geometry.dimensions == 3 && geometry.periodic != 0 && columns.distances == nullptr &&
           columns.vectors == nullptr;
  }

  template <class T>
  MOTES_SHARED static ImageRecord of(const Cloud<T>& cloud, int32_t image) {
    return reinterpret_cast<const ImageRecord*>(cloud.images)[image];
  }

  MOTES_SHARED ImageRecord seen_from(ImageRecord query) const {
    return {row, {shift[0] - query.shift[0], shift[1] - query.shift[1], shift[2] - query.shift[2]}};
  }

  template <class T>
  MOTES_SHARED void write(const Columns<T>& to, int64_t entry) const {
    to.indices[entry] = row;
    for (int axis = 0; axis < 3; ++axis) to.shifts[3 * entry + axis] = shift[axis];
  }
};

/// Writes the pairs of one query.
template <class T>
class RowWriter {
 public:
  MOTES_SHARED RowWriter(const PairGeometry<T>& geometry, int32_t row, int32_t home_image)
      : geometry_(geometry), row_(row), home_(home_image) {}

  /// Writes every `step`-th of `entries`.
  MOTES_SHARED void write(const Columns<T> to, const int32_t* images, Range<int> entries,
                          int step = 1) const {
    if (ImageRecord::suffices(geometry_, to)) {
      const Cloud<T> points = geometry_.points;  // a copy, which the stores cannot alias
      const ImageRecord own = ImageRecord::of(geometry_.queries, home_);
      for (int i = entries.begin; i < entries.end; i += step) {
        ImageRecord::of(points, images[i]).seen_from(own).write(to, i);
      }
      return;
    }
    // Only the cell depends on the set.
    const int set = geometry_.cell_stride != 0 ? geometry_.queries.sets.set_of(row_) : 0;
    const T scale = detail::normalising_scale(geometry_.radius_of(row_));
    with_known_shape(geometry_, [&](const PairGeometry<T>& geometry) MOTES_INLINE {
      for (int i = entries.begin; i < entries.end; i += step) {
        write_pair(to, i, Pair<T>(geometry, set, home_, images[i]), geometry.dimensions, scale);
      }
    });
  }

 private:
  MOTES_SHARED static void write_pair(const Columns<T>& to, int64_t entry, const Pair<T>& pair,
                                      int dimensions, T scale) {
    T squared = 0;
    for (int axis = 0; axis < dimensions; ++axis) {
      if (to.shifts != nullptr) to.shifts[entry * dimensions + axis] = pair.shift(axis);
      if (to.vectors == nullptr && to.distances == nullptr) continue;
      const T component = pair.vector(axis);
      if (to.vectors != nullptr) to.vectors[entry * dimensions + axis] = component;
      squared += square(component * scale);
    }
    if (to.distances != nullptr) to.distances[entry] = std::sqrt(squared) / scale;
    to.indices[entry] = pair.index();
  }

  const PairGeometry<T>& geometry_;
  int32_t row_;
  int32_t home_;
};

/// Where the pairs of some rows go.
template <class T>
struct PairSink : Columns<T> {
  Range<int32_t> rows;
  const int64_t* offsets;  // starting at rows.begin; a row that they cut short loses its end
  int64_t room;            // for entries
  bool sort;

  MOTES_SHARED Range<int64_t> entries_of(int32_t row) const {
    return {offsets[row - rows.begin], offsets[row - rows.begin + 1]};
  }
};

}  // namespace motes::search
