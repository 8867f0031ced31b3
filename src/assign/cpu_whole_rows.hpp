// The matching of one dense problem on the CPU, and the methods that read whole rows.
#pragma once

#include <array>
#include <ranges>
#include <span>
#include <vector>

#include "assign/cpu_repeats.hpp"
#include "assign/cpu_rows.hpp"

namespace motes::matching {

/// Memory that one thread reuses from item to item.
class Workspace {
 public:
  /// Starts over with room for `bytes`.
  void reset(int64_t bytes) {
    next_ = bytes <= std::ssize(inline_) ? inline_.data() : memory_.at_least(bytes);
  }

  template <class T>
  T* take(int64_t count) {
    return reinterpret_cast<T*>(
        std::exchange(next_, next_ + round_up(count * int64_t{sizeof(T)}, 64)));
  }

 private:
  alignas(64) std::array<std::byte, 6144> inline_;  // allocating takes as long as a tiny problem
  Growing<std::byte> memory_;
  std::byte* next_ = nullptr;
};

/// `rows` have at least `shortest_row` columns, of which only the first `columns` are real.
template <class Cost, class Dual>
class WholeRows {
 public:
  WholeRows(Call& call, int threads, const RowSource<Cost>& rows, int32_t columns,
            const Pricing<Dual>& pricing, Workspace& workspace)
      : call_(call),
        threads_(threads),
        rows_(rows),
        columns_(columns),
        leaves_(leaves_for<DenseLeaves<Cost, Dual>>(call.isa())) {
    const int64_t padded = round_up(width(), 64);
    const int64_t height = rows.matrix.rows;
    workspace.reset(29 * padded + 56 * height + 1024);
    search_ = {{workspace.take<int32_t>(height), workspace.take<int32_t>(padded),
                workspace.take<Dual>(padded)},
               pricing,
               workspace.take<uint64_t>(padded / 64),
               workspace.take<Dual>(padded),
               workspace.take<Dual>(padded),
               workspace.take<Expanded<Dual>>(height + 1),
               workspace.take<Settled<Dual>>(height + 1),
               workspace.take<uint64_t>(padded / 64),
               nullptr,
               nullptr};
    std::fill(search_.distances + width(), search_.distances + round_up(width(), 16), far<Dual>);
  }

  const Matching<Dual>& matching() const { return search_.matching; }

  /// Solves the whole problem.
  Outcome solve() {
    clear();
    const int32_t rows = rows_.matrix.rows;
    if (is_balanced(rows, columns_, search_.pricing) && !reduce_columns(Reduction::after_rows)) {
      return Outcome::infeasible;
    }
    return add_rows(std::views::iota(0, rows));
  }

  /// Frees everything, and sets the duals to zero.
  void clear() {
    std::fill_n(matching().column_of, rows_.matrix.rows, unmatched);
    std::fill_n(matching().row_of, width(), unmatched);
    std::fill_n(matching().v, columns_, 0);
    std::fill(matching().v + columns_, matching().v + width(), -far<Dual>);
    shut_closed_columns();
  }

  /// From the next start on, these columns are out of every row's reach.
  void close(std::span<const int32_t> columns) { closed_ = columns; }

  /// Whether the problem is balanced without its closed columns.
  bool fills_open_columns() const {
    return is_balanced(rows_.matrix.rows, columns_ - std::ssize(closed_), search_.pricing);
  }

  Dual least_reduced(int32_t row, const Dual* v) const {
    return leaves_.least_reduced(rows_[row], width(), search_.pricing, v);
  }

  /// Sets each dual of a balanced problem to its column's least price. Returns false if that
  /// shows the problem to be infeasible.
  bool reduce_columns(Reduction reduction) {
    Dual* const v = matching().v;
    std::fill_n(v, columns_, far<Dual>);
    const bool feasible = rows_.matrix.rows < 512 ? reduce({0, rows_.matrix.rows}, reduction, v)
                                                  : reduce_on_threads(reduction);
    shut_closed_columns();
    return feasible && std::find(v, v + columns_, far<Dual>) == v + columns_;
  }

  /// As `add_rows`, for a large problem, where looking for repeated lines costs little.
  Outcome resume(std::span<const int32_t> roots) {
    if (rows_.fetch != nullptr) return add_rows(roots);
    if (is_balanced(rows_.matrix.rows, columns_, search_.pricing)) {
      if (auto distinct = few_distinct_columns(call_, rows_)) {
        return solve_turned(std::move(*distinct));
      }
    }
    use_stand_ins(first_equal_rows(call_, rows_));
    return add_rows(roots);
  }

 private:
  int32_t width() const { return rows_.matrix.columns; }

  void shut_closed_columns() {
    for (const int32_t column : closed_) matching().v[column] = -far<Dual>;
  }

  void use_stand_ins(std::vector<int32_t> stand_ins) {
    stand_ins_ = std::move(stand_ins);
    kinds_.assign(stand_ins_.size(), {0, unmatched});
    search_.stand_ins = stand_ins_.data();
    search_.kinds = kinds_.data();
  }

  /// Starts over with the columns as rows, so that searches pass over their repeats.
  Outcome solve_turned(DistinctColumns<Cost> distinct) {
    const int32_t size = columns_;
    const Matrix<Cost> matrix{distinct.costs.data(), size, size, size, 1, false};
    Workspace workspace;
    WholeRows turned(call_, threads_, {matrix}, size, search_.pricing, workspace);
    turned.use_stand_ins(std::move(distinct.number_of));
    turned.clear();
    const Outcome outcome = turned.add_rows(std::views::iota(0, size));
    for (int32_t column = 0; outcome == Outcome::solved && column < size; ++column) {
      const int32_t row = turned.matching().column_of[column];
      matching().row_of[matching().column_of[row] = column] = row;
      matching().v[column] = search_.pricing(rows_(row, column)) - turned.matching().v[row];
    }
    return outcome;
  }

  /// Matches each of `roots`, which are free.
  template <class Roots>
  Outcome add_rows(const Roots& roots) {
    std::fill_n(search_.free_columns, ceil_div(width(), 64), 0);
    for (int32_t column = 0; column < columns_; ++column) {
      search_.free_columns[column / 64] |= uint64_t{matching().row_of[column] == unmatched}
                                           << column % 64;
    }
    Pace pace(call_, rows_.matrix);
    for (const int32_t root : roots) {
      const int32_t rows_read = leaves_.augment(rows_, search_, root);
      if (rows_read == 0) return Outcome::infeasible;
      pace.note(root, rows_read);
    }
    return Outcome::solved;
  }

  bool reduce(Range<int64_t> rows, Reduction reduction, Dual* v) const {
    bool feasible = true;
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      feasible &= leaves_.reduce_columns(rows_[static_cast<int32_t>(row)], width(), search_.pricing,
                                         reduction, v);
    }
    return feasible;
  }

  bool reduce_on_threads(Reduction reduction) {
    std::vector<std::vector<Dual>> minima(threads_, std::vector<Dual>(width(), far<Dual>));
    std::atomic<bool> feasible = true;
    call_.parallel_ranges(rows_.matrix.rows, 64, threads_, [&](Range<int64_t> rows, int worker) {
      if (!reduce(rows, reduction, minima[worker].data())) feasible = false;
    });
    for (const std::vector<Dual>& part : minima) {
      std::transform(part.begin(), part.end(), matching().v, matching().v,
                     [](Dual a, Dual b) { return std::min(a, b); });
    }
    return feasible;
  }

  Call& call_;
  int threads_;
  RowSource<Cost> rows_;
  int32_t columns_;
  DenseLeaves<Cost, Dual> leaves_;
  DenseSearch<Dual> search_{};
  std::span<const int32_t> closed_;
  std::vector<int32_t> stand_ins_;
  std::vector<Kind<Dual>> kinds_;
};

}  // namespace motes::matching
