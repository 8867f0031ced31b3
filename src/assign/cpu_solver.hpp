// Solves one dense problem on the CPU, and picks the methods for it.
#pragma once

#include <numeric>

#include "assign/cpu_auction.hpp"
#include "assign/cpu_shortlists.hpp"
#include "assign/monge.hpp"

namespace motes::matching {

/// Memory that one thread reuses from item to item.
class Workspace {
 public:
  /// Starts over with room for `bytes`.
  void reset(int64_t bytes) { next_ = memory_.at_least(bytes); }

  template <class T>
  T* take(int64_t count) {
    return reinterpret_cast<T*>(
        std::exchange(next_, next_ + round_up(count * int64_t{sizeof(T)}, 64)));
  }

 private:
  Growing<std::byte> memory_;
  std::byte* next_ = nullptr;
};

/// `matrix` has at least `shortest_row` columns, of which only the first `columns` are real.
template <class Cost, class Dual>
class CpuSolver {
 public:
  CpuSolver(Call& call, int threads, const Matrix<Cost>& matrix, int32_t columns,
            const Pricing<Dual>& pricing, Workspace& workspace)
      : call_(call),
        threads_(threads),
        cache_(matrix),
        rows_(cache_.source()),
        columns_(columns),
        balanced_(is_balanced(matrix.rows, columns, pricing)),
        leaves_(leaves_for<DenseLeaves<Cost, Dual>>(call.isa())) {
    const int64_t padded = round_up(matrix.columns, 64);
    const int64_t rows = matrix.rows;
    workspace.reset(29 * padded + 48 * rows + 1024);
    search_ = {{workspace.take<int32_t>(rows), workspace.take<int32_t>(padded),
                workspace.take<Dual>(padded)},
               pricing,
               workspace.take<uint64_t>(padded / 64),
               workspace.take<Dual>(padded),
               workspace.take<Dual>(padded),
               workspace.take<Expanded<Dual>>(rows + 1),
               workspace.take<Settled<Dual>>(rows + 1),
               workspace.take<uint64_t>(padded / 64)};
    std::fill(search_.distances + matrix.columns, search_.distances + round_up(matrix.columns, 16),
              far<Dual>);
  }

  const Matching<Dual>& matching() const { return search_.matching; }

  Outcome solve() {
    if (!start_plainly()) return Outcome::infeasible;
    if constexpr (std::is_same_v<Dual, double>) {
      // Lists pay once rows are long, and are read several times or lie across memory.
      if (columns_ >= knob("FROM", 200) &&
          (8 * int64_t{row_count()} > columns_ || rows_.fetch != nullptr)) {
        const Outcome outcome = solve_on_lists(true);
        if (outcome != Outcome::solved || is_precise()) return outcome;
        if (knob("TRACE", 0)) std::printf("  imprecise\n");
        start_plainly();
        return solve_on_lists(false);
      }
    }
    for (int32_t row = 0; row < row_count(); ++row) {
      if (!augment_densely(row)) return Outcome::infeasible;
    }
    return Outcome::solved;
  }

 private:
  int32_t row_count() const { return rows_.matrix.rows; }

  /// Frees everything. Balanced problems get their rows and then their columns reduced.
  bool start_plainly() {
    const Matching<Dual>& matching = search_.matching;
    std::fill_n(matching.column_of, row_count(), unmatched);
    std::fill_n(matching.row_of, rows_.matrix.columns, unmatched);
    std::fill_n(matching.v, rows_.matrix.columns, balanced_ ? far<Dual> : 0);
    free_bits_are_stale_ = true;
    const bool feasible = !balanced_ || reduce_columns();
    std::fill(matching.v + columns_, matching.v + rows_.matrix.columns, -far<Dual>);
    return feasible &&
           std::find(matching.v, matching.v + columns_, far<Dual>) == matching.v + columns_;
  }

  bool reduce_columns() {
    const int32_t width = rows_.matrix.columns;
    const auto reduce = [&](Range<int64_t> rows, Dual* v) {
      bool feasible = true;
      for (int64_t row = rows.begin; row < rows.end; ++row) {
        feasible &=
            leaves_.reduce_columns(rows_[static_cast<int32_t>(row)], width, search_.pricing, v);
      }
      return feasible;
    };
    if (row_count() < 512) return reduce({0, row_count()}, matching().v);

    std::vector<std::vector<Dual>> minima(threads_, std::vector<Dual>(width, far<Dual>));
    std::atomic<bool> feasible = true;
    call_.parallel_ranges(row_count(), 64, threads_, [&](Range<int64_t> rows, int worker) {
      if (!reduce(rows, minima[worker].data())) feasible = false;
    });
    for (const std::vector<Dual>& part : minima) {
      std::transform(part.begin(), part.end(), matching().v, matching().v,
                     [](Dual a, Dual b) { return std::min(a, b); });
    }
    return feasible;
  }

  bool augment_densely(int32_t row) {
    if (std::exchange(free_bits_are_stale_, false)) {
      std::fill_n(search_.free_columns, ceil_div(rows_.matrix.columns, 64), 0);
      for (int32_t column = 0; column < columns_; ++column) {
        search_.free_columns[column / 64] |= uint64_t{matching().row_of[column] == unmatched}
                                             << column % 64;
      }
    }
    last_rows_read_ = leaves_.augment(rows_, search_, row);
    note_work(row, last_rows_read_);
    return last_rows_read_ > 0;
  }

  void note_work(int32_t row, int64_t rows_read) {
    work_ += rows_read * columns_;
    if (work_ < 1 << 22) return;
    work_ = 0;
    call_.checkpoint(static_cast<double>(row) / row_count());
  }

  Outcome solve_on_lists(bool may_warm_up) {
    Shortlists<Cost> lists(call_, cache_, search_.pricing, matching());
    const bool warm = may_warm_up && balanced_;
    const bool is_monge = warm && knob("MONGE", 1) && try_monge_start();
    lists.scan_all(call_, threads_);
    double gap = warm && !is_monge ? typical_gap(lists) : 0;
    if (knob("G0", 0) > 0 && gap < knob("G0", 0)) gap = knob("G0", 0);
    // Where ties abound, the exact search is quick and an auction is not.
    const bool auction = gap > (std::is_integral_v<Cost> ? 0.2 : 0) && knob("AUCTION", 1);
    if (knob("TRACE", 0)) std::printf("  monge %d gap %g\n", int(is_monge), gap);
    if (auction && !Auction<Cost, Shortlists<Cost>>(call_, lists).run(gap)) {
      start_plainly();
      lists.scan_all(call_, threads_);
    }
    lists.free_slack_rows();
    return finish(lists, match_greedily(lists, auction ? gap : 0));
  }

  bool try_monge_start() {
    const auto start = monge_start(row_count(), [&](std::span<const Place> places) {
      std::vector<double> prices;
      prices.reserve(places.size());
      for (const Place place : places) {
        prices.push_back(search_.pricing(rows_.matrix(place.row, place.column)));
      }
      return prices;
    });
    if (!start) return false;
    std::ranges::copy(start->v, matching().v);
    for (int32_t row = 0; row < row_count(); ++row) {
      matching().row_of[matching().column_of[row] = start->column_of[row]] = row;
    }
    return true;
  }

  /// Jonker and Volgenant's augmenting row reduction: bids with no ε, each raising by at most a few
  /// `gap`s. Returns the rows that are still free.
  std::vector<int32_t> match_greedily(Shortlists<Cost>& lists, double gap) {
    std::vector<int32_t> free_rows;
    for (int32_t row = 0; row < row_count(); ++row) {
      if (matching().column_of[row] == unmatched) free_rows.push_back(row);
    }
    const double largest_raise = std::is_integral_v<Cost> ? std::ceil(64 * gap) : 64 * gap;
    for (int pass = 0; pass < (gap > 0 ? 4 : 1); ++pass) {
      std::size_t still_free = 0;
      for (const int32_t row : free_rows) {
        const Shortlist& list = lists[row];
        const BestTwo best = lists.best_two(row);
        const double lead = std::min(std::min(best.second, list.bound) - best.best, largest_raise);
        int slot = best.slot;
        for (int other = slot; lead == 0 && other < list.count;
             ++other) {  // among ties, prefer a free column
          const int32_t column = list.columns[other];
          if (matching().row_of[column] != unmatched ||
              list.prices[other] - matching().v[column] != best.best) {
            continue;
          }
          slot = other;
          break;
        }
        int32_t loser = row;
        if (best.best < far<double> && best.best <= search_.pricing.limit && lead >= 0 &&
            (gap > 0 || matching().row_of[list.columns[slot]] == unmatched)) {
          matching().v[list.columns[slot]] -= lead;
          loser = lists.take(row, slot);
        }
        if (loser != unmatched) free_rows[still_free++] = loser;
      }
      free_rows.resize(still_free);
    }
    return free_rows;
  }

  /// Searches on the lists until they stop sparing reads, and then on whole rows.
  Outcome finish(Shortlists<Cost>& lists, const std::vector<int32_t>& free_rows) {
    // In units of one column of a dense step.
    const int64_t read_cost = knob("RC", 2) * columns_ + 2000;
    const int64_t step_cost = knob("SC", 400);
    const int64_t allowance = knob("AL", 0.25) * row_count() * columns_;
    int64_t loss = 0;
    if (knob("TRACE", 0)) {
      std::printf("  free %zu reads/n %.1f steps/n %.1f\n", free_rows.size(),
                  double(lists.rows_read) / row_count(), double(lists.list_steps) / row_count());
    }
    int64_t dense_rows = 0, dense_reads = 0;
    for (const int32_t row : free_rows) {
      if (loss > allowance) {
        if (!augment_densely(row)) return Outcome::infeasible;
        ++dense_rows;
        dense_reads += last_rows_read_;
        continue;
      }
      lists.rows_read = lists.list_steps = lists.rows_visited = 0;
      if (!lists.augment(row)) return Outcome::infeasible;
      loss = std::max(loss + read_cost * lists.rows_read + step_cost * lists.list_steps -
                          lists.rows_visited * columns_,
                      -allowance);
      note_work(row, lists.rows_read + lists.list_steps / 8);
    }
    if (knob("TRACE", 0)) {
      std::printf("  dense rows %ld reads/n %.1f\n", dense_rows, double(dense_reads) / row_count());
    }
    return Outcome::solved;
  }

  bool is_precise() const {
    if (std::is_integral_v<Cost> || !balanced_) return true;
    double largest_dual = 0;
    double matched = 0;
    for (int32_t row = 0; row < row_count(); ++row) {
      largest_dual = std::max(largest_dual, std::abs(matching().v[row]));
      matched += std::abs(search_.pricing(rows_.matrix(row, matching().column_of[row])));
    }
    return duals_are_precise(largest_dual, matched);
  }

  Call& call_;
  int threads_;
  RowCache<Cost> cache_;
  RowSource<Cost> rows_;
  int32_t columns_;
  bool balanced_;
  DenseLeaves<Cost, Dual> leaves_;
  DenseSearch<Dual> search_{};
  bool free_bits_are_stale_ = true;
  int32_t last_rows_read_ = 0;
  int64_t work_ = 0;
};

}  // namespace motes::matching
