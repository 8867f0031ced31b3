// The warm start of a problem that is not balanced. Its free columns must keep the highest dual,
// which an auction would not heed.
#pragma once

#include <numeric>

#include "assign/cpu_solver.hpp"

namespace motes::matching {

/// Solves the square problem of the likeliest columns, and cuts its duals off where another column,
/// or the limit, first tempts a row. That frees only the rows above the cut.
///
/// `wide` holds any matches made so far, and gets the start. Returns the largest magnitude that its
/// duals came from, or nothing, with `wide` unchanged, if the square is infeasible.
template <class Cost>
std::optional<double> start_from_square(Call& call, int threads, const RowSource<Cost>& rows,
                                        const Pricing<double>& pricing,
                                        std::span<Shortlist> scratch,
                                        const Matching<double>& wide) {
  const Matrix<Cost>& matrix = rows.matrix;
  const Pricing<double> unlimited{pricing.factor, 0, far<double>};
  Workspace workspace;
  WholeRows<Cost, double> whole_rows(call, threads, rows, matrix.columns, unlimited, workspace);
  const Matching<double>& square = whole_rows.matching();

  // A path never frees a column, so those that are matched stay so in some optimum.
  whole_rows.reduce_columns(Reduction::after_rows);
  std::vector<int32_t> columns(matrix.columns);
  std::ranges::iota(columns, 0);
  std::ranges::stable_sort(columns, {}, [&](int32_t column) {
    return std::pair(wide.row_of[column] == unmatched, square.v[column]);
  });
  const std::span open = std::span(columns).first(matrix.rows);
  whole_rows.close(std::span(columns).subspan(matrix.rows));
  whole_rows.clear();
  Shortlists<Cost> lists(call, threads, rows, unlimited, square, scratch);
  lists.rescan_all();
  if (ListSolver<Cost>(call, whole_rows, lists).solve() != Outcome::solved) return std::nullopt;

  std::vector<double> only_closed(matrix.columns);
  double cut = -far<double>;
  for (const int32_t column : open) {
    only_closed[column] = -far<double>;
    cut = std::max(cut, square.v[column]);
  }
  double largest_dual = 0;
  for (const int32_t column : open) {
    const int32_t row = square.row_of[column];
    const double u = lists.price(row, column) - square.v[column];
    const double alternative = whole_rows.least_reduced(row, only_closed.data());
    cut = std::min(cut, std::min(alternative, pricing.limit) - u);
    largest_dual = std::max({largest_dual, std::abs(u), std::abs(square.v[column])});
  }

  std::fill_n(wide.column_of, matrix.rows, unmatched);
  std::fill_n(wide.row_of, matrix.columns, unmatched);
  std::fill_n(wide.v, matrix.columns, 0);
  for (const int32_t column : open) {
    if (square.v[column] > cut) continue;
    wide.seize(square.row_of[column], column);
    wide.v[column] = square.v[column] - cut;
  }
  return largest_dual;
}

}  // namespace motes::matching
