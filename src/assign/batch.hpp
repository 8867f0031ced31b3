#pragma once

#include "assign/answer.hpp"
#include "core/call.hpp"

namespace motes::matching {

/// Dense problems where the work runs: a list of matrices, or else one 3-D array.
template <class Cost>
struct Batch {
  int64_t items;
  int64_t rows;  // the most in any item, as the caller sees them
  int64_t columns;
  const Matrix<Cost>* list;
  const Cost* array;
  const int64_t* sizes;  // may be null
  bool transposed;
  Goal goal;

  /// Returns false, and an empty matrix, if the item's size is out of bounds.
  MOTES_SHARED bool get(int64_t item, Matrix<Cost>& matrix) const {
    if (list != nullptr) {
      matrix = list[item];
      return true;
    }
    const int64_t own_rows = sizes != nullptr ? sizes[2 * item] : rows;
    const int64_t own_columns = sizes != nullptr ? sizes[2 * item + 1] : columns;
    const bool fits =
        own_rows >= 0 && own_rows <= rows && own_columns >= 0 && own_columns <= columns;
    matrix = Matrix<Cost>::of(array + item * rows * columns, fits ? own_rows : 0,
                              fits ? own_columns : 0, transposed ? rows : columns, transposed);
    return fits;
  }
};

// Each writes every part of `answer`. A single problem's has its sides as the solver sees them.
template <class Cost>
void solve_batch_on_cpu(Call& call, const Batch<Cost>& batch, const Answer<TotalOf<Cost>>& answer);

/// A block to each item. It never waits.
template <class Cost>
void solve_batch_on_gpu(Call& call, const Batch<Cost>& batch, const Answer<TotalOf<Cost>>& answer);

/// The whole GPU on one matrix.
template <class Cost>
void solve_large_on_gpu(Call& call, const Matrix<Cost>& matrix, const Goal& goal,
                        const Answer<TotalOf<Cost>>& answer);

}  // namespace motes::matching
