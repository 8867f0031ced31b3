// A rectangle, or a problem with a limit, as a balanced square, which may have a warm start. Spare
// columns go to added rows of zeros, and a row that is better left free pays the limit anywhere.
#pragma once

#include "assign/cuda_shortlists.cuh"

namespace motes::matching {

template <class Cost>
struct FillSquare {
  Prices<Cost, double> prices;
  TotalOf<Cost>* square;

  __device__ void operator()(int64_t index) const {
    const auto row = static_cast<int>(index / prices.matrix.columns);
    const auto column = static_cast<int>(index % prices.matrix.columns);
    square[index] = static_cast<TotalOf<Cost>>(
        row < prices.matrix.rows ? min(prices(row, column), prices.pricing.limit) : 0);
  }
};

/// One block takes the square's answer back. The columns that become free have the highest dual,
/// since their rows pay no more for any other.
template <class Cost>
__global__ void adopt_square(Prices<Cost, double> prices, Matching<double> square,
                             Forest<double, int32_t> forest) {
  const int size = prices.matrix.columns;
  Survey<double> duals;
  for (int column = thread_in_block(); column < size; column += block_size()) {
    duals.add(square.v[column]);
  }
  const double highest = merge_in_block(duals).most;
  for (int column = thread_in_block(); column < size; column += block_size()) {
    const int row = square.row_of[column];
    const bool is_match = row < forest.rows && prices(row, column) <= prices.pricing.limit;
    forest.row_of[column] = is_match ? row : unmatched;
    forest.v[column] = is_match ? square.v[column] - highest : 0;
    if (row < forest.rows) forest.column_of[row] = is_match ? column : prices.dummy_of(row);
  }
}

}  // namespace motes::matching
