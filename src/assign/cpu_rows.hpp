#pragma once

#include "assign/cpu_leaves.hpp"
#include "core/memory.hpp"
#include "core/prefetch.hpp"

namespace motes::matching {

/// Reports progress, and polls for cancellation, after every few million costs read.
class Pace {
 public:
  template <class Cost>
  Pace(Call& call, const Matrix<Cost>& matrix)
      : call_(call), rows_(matrix.rows), columns_(matrix.columns) {}

  void note(int32_t row, int64_t rows_read) {
    work_ += rows_read * columns_;
    if (work_ < 1 << 22) return;
    work_ = 0;
    call_.checkpoint(static_cast<double>(row) / rows_);
  }

 private:
  Call& call_;
  int32_t rows_;
  int32_t columns_;
  int64_t work_ = 0;
};

/// Copies some rows of a matrix of any strides to `to`, `pitch` apart.
template <class Cost>
void copy_rows(const Matrix<Cost>& matrix, Range<int32_t> rows, Cost* to, int64_t pitch) {
  if (matrix.column_stride == 1) {
    for (int32_t row = rows.begin; row < rows.end; ++row, to += pitch) {
      std::copy_n(matrix.data + row * matrix.row_stride, matrix.columns, to);
    }
    return;
  }
  constexpr int32_t tile = 16;
  for (int32_t first = 0; first < matrix.columns; first += tile) {
    const int32_t width = std::min(tile, matrix.columns - first);
    const Cost* const from = matrix.data + first * matrix.column_stride;
    for (int32_t k = 0; k < tile; ++k) {
      prefetch(from + (2 * tile + k) * matrix.column_stride + rows.begin);
    }
    for (int32_t row = rows.begin; row < rows.end; ++row) {
      Cost* const out = to + (row - rows.begin) * pitch + first;
      for (int32_t k = 0; k < width; ++k) out[k] = from[k * matrix.column_stride + row];
    }
  }
}

/// Serves the rows of a matrix that lie across memory. Passes in order go a panel at a time, and
/// stray rows are gathered singly.
template <class Cost>
class RowCache {
 public:
  static constexpr int32_t panel_rows = 64 / sizeof(Cost);

  explicit RowCache(const RowSource<Cost>& rows)
      : rows_(rows), pitch_(round_up(rows.matrix.columns, 16) | 16) {}

  RowSource<Cost> source() {
    if (rows_.matrix.column_stride == 1) return rows_;
    return {
        .matrix = rows_.matrix,
        .fetch = [](void* self, int32_t row) { return static_cast<RowCache*>(self)->fetch(row); },
        .context = this};
  }

  /// Says that the rows of this panel are about to be read.
  void expect(Range<int32_t> rows) {
    if (rows_.matrix.column_stride == 1) return;
    held_ = rows;
    copy_rows(rows_.matrix, rows, panel_.at_least(rows.size() * pitch_), pitch_);
  }

 private:
  const Cost* fetch(int32_t row) {
    if (!held_.contains(row)) expect({row, row + 1});
    return panel_.at_least(0) + (row - held_.begin) * pitch_;
  }

  RowSource<Cost> rows_;
  int64_t pitch_;
  Range<int32_t> held_;
  Growing<Cost> panel_;
};

}  // namespace motes::matching
