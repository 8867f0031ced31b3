#pragma once

#include <memory>

#include "core/check.hpp"
#include "neighbors/columns.hpp"

namespace motes::search {

inline OutOfMemory too_large(std::string_view qualifier, int64_t pairs, double bytes) {
  return OutOfMemory(text("the neighbour list has ", qualifier, pairs, " entries and needs ",
                          qualifier, std::round(bytes / 1e8) / 10,
                          " GB, which is more than is free; use a smaller radius, half, "
                          "count_neighbors or neighbor_blocks"));
}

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

/// Tests all pairs in open space of many dimensions. Null where the grid would rule out most.
template <class T>
std::unique_ptr<Searcher<T>> gpu_tiles_if_faster(Call& call, const Problem<T>& problem);

inline constexpr int most_in_tiles = 32;

/// The same for up to that many nearest. No square overflows under `scale`.
template <class T>
void nearest_in_tiles(Call& call, const Problem<T>& problem, int k, T scale, int32_t* indices,
                      T* distances);

}  // namespace motes::search
