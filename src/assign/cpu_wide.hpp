// The warm start of a problem that is not balanced. Its free columns must keep the highest dual,
// which an auction would not heed.
#pragma once

#include "assign/cpu_solver.hpp"

namespace motes::matching {

/// As many rows as can all be matched, with partners that come early in a given order.
template <class Cost>
class LargestSquare {
 public:
  LargestSquare(Call& call, const RowSource<Cost>& rows, std::span<const int32_t> order)
      : rows_(rows),
        free_(order.rbegin(), order.rend()),
        row_of_(order.size(), unmatched),
        via_(order.size()) {
    Pace pace(call, rows.matrix);
    for (int32_t row = 0; row < rows.matrix.rows; ++row) {
      if (augment(row)) matched_rows.push_back(row);
      pace.note(row, 1 + std::ssize(reached_));
    }
  }

  bool has_column(int32_t column) const { return row_of_[column] != unmatched; }

  std::vector<int32_t> matched_rows;

 private:
  /// Breadth first. What a failed search reached can help no later one, and so is not put back.
  bool augment(int32_t root) {
    reached_.clear();
    for (std::size_t next = 0; next <= reached_.size(); ++next) {
      const int32_t from = next == 0 ? unmatched : reached_[next - 1];
      const auto row_in = [&](int32_t column) {
        return column == unmatched ? root : row_of_[column];
      };
      const Cost* const costs = rows_[row_in(from)];
      const auto is_allowed = [&](int32_t column) {
        return is_finite(static_cast<double>(costs[column]));
      };
      if (const auto end = std::ranges::find_last_if(free_, is_allowed); !end.empty()) {
        via_[end.front()] = from;
        for (int32_t column = end.front(); column != unmatched; column = via_[column]) {
          row_of_[column] = row_in(via_[column]);
        }
        unreached_.append_range(reached_);
        unreached_.push_back(end.front());
        free_.erase(end.begin());
        return true;
      }
      std::erase_if(unreached_, [&](int32_t column) {
        if (!is_allowed(column)) return false;
        via_[reached_.emplace_back(column)] = from;
        return true;
      });
    }
    return false;
  }

  RowSource<Cost> rows_;
  std::vector<int32_t> free_;  // the most wanted last
  std::vector<int32_t> reached_;
  std::vector<int32_t> unreached_;
  std::vector<int32_t> row_of_;
  std::vector<int32_t> via_;  // the column whose row reached this one
};

/// A path never frees a column, so those that are matched stay so in some optimum.
template <class Cost>
std::vector<int32_t> likeliest_columns(WholeRows<Cost, double> whole_rows, int32_t count,
                                       const Matching<double>& so_far) {
  whole_rows.reduce_columns(Reduction::after_rows);
  auto columns = std::views::iota(0, count) | std::ranges::to<std::vector>();
  std::ranges::stable_sort(columns, {}, [&](int32_t column) {
    return std::pair(so_far.row_of[column] == unmatched, whole_rows.matching().v[column]);
  });
  return columns;
}

/// Solves the square problem of the likeliest columns, and cuts its duals off where another column,
/// or the limit, first tempts a row. That frees only the rows above the cut.
///
/// `wide` holds any matches made so far, and gets the start. Returns the largest magnitude that its
/// duals came from, or nothing if the problem is infeasible.
template <class Cost>
std::optional<double> start_from_square(Call& call, int threads, RowSource<Cost> rows,
                                        const Pricing<double>& pricing,
                                        std::span<Shortlist> scratch,
                                        const Matching<double>& wide) {
  const Matrix<Cost> matrix = rows.matrix;
  const Pricing<double> unlimited{pricing.factor, 0, far<double>};
  Workspace workspace;
  std::vector<int32_t> columns = likeliest_columns<Cost>(
      {call, threads, rows, matrix.columns, unlimited, workspace}, matrix.columns, wide);
  const LargestSquare<Cost> largest(call, rows, columns);
  rows.chosen = largest.matched_rows.data();
  rows.matrix.rows = static_cast<int32_t>(largest.matched_rows.size());
  if (rows.matrix.rows < matrix.rows && !pricing.has_limit()) return std::nullopt;

  WholeRows<Cost, double> whole_rows(call, threads, rows, matrix.columns, unlimited, workspace);
  const Matching<double>& square = whole_rows.matching();
  whole_rows.close(std::ranges::stable_partition(
      columns, [&](int32_t column) { return largest.has_column(column); }));
  const std::span open = std::span(columns).first(rows.matrix.rows);
  whole_rows.clear();
  Shortlists<Cost> lists(call, threads, rows, unlimited, square, scratch.first(open.size()));
  lists.rescan_all();
  if (!open.empty()) ListSolver<Cost>(call, whole_rows, lists).solve();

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
    wide.seize(rows.place_of(square.row_of[column]), column);
    wide.v[column] = square.v[column] - cut;
  }
  return largest_dual;
}

}  // namespace motes::matching
