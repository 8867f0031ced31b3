// Small steps on whole lists, each written once as a function of an index.
#pragma once

#include "neighbors/columns.hpp"

namespace motes::search {

struct RowLengths {
  const int64_t* offsets;
  int64_t* lengths;

  MOTES_SHARED void operator()(int64_t row) const {
    lengths[row] = offsets[row + 1] - offsets[row];
  }
};

struct ListAsPairs {
  const int64_t* offsets;
  const int32_t* indices;
  int32_t rows;
  int64_t entries;
  int64_t first_row;
  int64_t* pairs;

  /// One search for the row serves this many entries.
  static constexpr int64_t run = 4;

  MOTES_SHARED void write(Range<int64_t> range) const {
    int64_t row = Sets{offsets, rows, 0}.set_of(range.begin);
    for (int64_t entry = range.begin; entry < range.end; ++entry) {
      while (row < rows && offsets[row + 1] <= entry) ++row;
      pairs[entry] = row < rows ? first_row + row : -1;
      pairs[entries + entry] = indices[entry];
    }
  }

  MOTES_SHARED void operator()(int64_t index) const {
    write({index * run, std::min((index + 1) * run, entries)});
  }
};

/// Marks the unused end of a list with a capacity.
template <class T>
struct PadList {
  const int64_t* used;
  int dimensions;
  Columns<T> columns;

  MOTES_SHARED void operator()(int64_t entry) const {
    if (entry < *used) return;
    columns.for_each_with(columns, dimensions, [&](auto* values, auto*, int width) {
      for (int i = 0; i < width; ++i) values[entry * width + i] = 0;
    });
    columns.indices[entry] = -1;
  }
};

/// How far one row of `now` is from the same row of `before`, in units of `unit`, squared.
template <class T>
struct SquaredMove {
  const T* before;
  const T* now;
  int64_t width;
  double unit;

  MOTES_SHARED double operator()(int64_t row) const {
    double total = 0;
    for (int64_t i = row * width; i < (row + 1) * width; ++i) {
      if (now[i] != before[i]) total += square((static_cast<double>(now[i]) - before[i]) / unit);
    }
    return is_finite(total) ? total : unbounded<double>;
  }
};

}  // namespace motes::search
