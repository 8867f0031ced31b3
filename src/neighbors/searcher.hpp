#pragma once

#include <memory>

#include "neighbors/problem.hpp"

namespace motes::search {

/// Where the pairs of some rows go.
template <class T>
struct PairSink {
  Range<int32_t> rows;
  const int64_t* offsets;  // starting at rows.begin; a row that they cut short loses its end
  int32_t* indices;
  int32_t* shifts;  // these three may be null
  T* distances;
  T* vectors;
  bool sort;

  MOTES_SHARED Range<int64_t> entries_of(int32_t row) const {
    return {offsets[row - rows.begin], offsets[row - rows.begin + 1]};
  }

  /// The search writes image numbers. This says whether more must follow.
  MOTES_SHARED bool needs_details() const {
    return shifts != nullptr || distances != nullptr || vectors != nullptr;
  }

  /// Writes every `step`-th entry of a row, from number `first` on, given the row's images.
  MOTES_SHARED void write_row(const PairGeometry<T>& any_geometry, int set, int32_t row,
                              const int32_t* images, int first, int step) const {
    const Range entries = entries_of(row);
    const PairSink sink = *this;  // a copy, which the stores cannot alias
    with_known_shape(any_geometry, [&](const PairGeometry<T>& geometry) MOTES_INLINE {
      const int32_t home = geometry.home_image(geometry.queries, row);
      if (geometry.dimensions == 3 && geometry.periodic != 0 && distances == nullptr &&
          vectors == nullptr) {
        const auto* const records = reinterpret_cast<const Record*>(geometry.points.images);
        const Record own = reinterpret_cast<const Record*>(geometry.queries.images)[home];
        for (int i = first; i < entries.size(); i += step) {
          sink.write_shifted(entries.begin + i, records[images[i]], own);
        }
        return;
      }
      const T scale = detail::normalising_scale(geometry.radius_of(row));
      for (int i = first; i < entries.size(); i += step) {
        sink.write(entries.begin + i, Pair<T>(geometry, set, home, images[i]), geometry.dimensions,
                   scale);
      }
    });
  }

 private:
  /// An image in three dimensions, as one load.
  struct alignas(16) Record {
    int32_t row;
    int32_t shift[3];
  };

  MOTES_SHARED void write_shifted(int64_t entry, Record point, Record query) const {
    indices[entry] = point.row;
    for (int axis = 0; axis < 3; ++axis) {
      shifts[3 * entry + axis] = point.shift[axis] - query.shift[axis];
    }
  }

  MOTES_SHARED void write(int64_t entry, const Pair<T>& pair, int dimensions, T scale) const {
    T squared = 0;
    for (int axis = 0; axis < dimensions; ++axis) {
      if (shifts != nullptr) shifts[entry * dimensions + axis] = pair.shift(axis);
      if (vectors == nullptr && distances == nullptr) continue;
      const T component = pair.vector(axis);
      if (vectors != nullptr) vectors[entry * dimensions + axis] = component;
      squared += square(component * scale);
    }
    if (distances != nullptr) distances[entry] = std::sqrt(squared) / scale;
    indices[entry] = pair.index();
  }
};

/// The outputs of a search with a fixed capacity.
struct Overflow {
  int64_t capacity;
  bool* flag;
  int64_t* required;
};

/// A back end that is ready to search. It points into the problem's arrays.
template <class T>
class Searcher {
 public:
  virtual ~Searcher() = default;

  /// Writes the offsets of all rows, and returns the last. With `fill_follows`, the back end may
  /// keep notes that speed up filling them all.
  virtual int64_t count(Call& call, int64_t* offsets, bool fill_follows) = 0;

  virtual void fill(Call& call, const PairSink<T>& sink) = 0;
};

template <class T>
class GridSearcher : public Searcher<T> {
 public:
  /// Counts without waiting, and cuts the offsets off at the capacity.
  virtual void count_within(Call& call, int64_t* offsets, Overflow overflow) = 0;

  /// Raises any error that the values have, and returns the grid.
  virtual const GridSearch<T>& checked_grid(Call& call) = 0;

  virtual int64_t most_query_sites() const = 0;

  /// Keeps the grid for the same problem with new arrays, whose points have moved by `drift`.
  virtual void move_to(Call& call, const Problem<T>& problem, double drift) = 0;
};

/// Takes the arrays of `problem`, and keeps the images of `search`.
template <class T>
void adopt(GridSearch<T>& search, const Problem<T>& problem, double drift) {
  PairGeometry<T> geometry = problem.geometry;
  geometry.points.images = search.geometry.points.images;
  geometry.points.home_images = search.geometry.points.home_images;
  geometry.queries = geometry.points;
  search.geometry = geometry;
  search.leave_out = problem.leave_out;
  search.drift = drift;
}

template <class T>
std::unique_ptr<GridSearcher<T>> cpu_searcher(Call& call, const Problem<T>& problem);

/// With a capacity it never waits, and makes room for a number of images that follows from it.
template <class T>
std::unique_ptr<GridSearcher<T>> gpu_searcher(Call& call, const Problem<T>& problem,
                                              std::optional<int64_t> capacity);

/// Tests all pairs, which for a few points beats building a grid. Not for periodic problems.
template <class T>
std::unique_ptr<Searcher<T>> gpu_all_pairs(const Problem<T>& problem);

}  // namespace motes::search
