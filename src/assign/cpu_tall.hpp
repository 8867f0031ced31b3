// Solves a problem whose rows lie across memory without copying it: the lines that are contiguous
// become the rows of a tall problem, in which every column must be matched and some rows are left.
#pragma once

#include <numeric>

#include "assign/cpu_solver.hpp"

namespace motes::matching {

/// Solves the square problem of the likeliest rows, and then lets the others displace them. Once
/// every column is matched, a limit of the highest row dual keeps it so.
template <class Cost, class Dual>
class TallSolver {
 public:
  TallSolver(Call& call, int threads, const Matrix<Cost>& wide, const Pricing<Dual>& pricing)
      : call_(call),
        threads_(threads),
        matrix_{wide.data, wide.columns, wide.rows, wide.column_stride, 1, !wide.swapped},
        pricing_(pricing),
        leaves_(leaves_for<DenseLeaves<Cost, Dual>>(call.isa())) {}

  /// `wide` holds any matches made so far, and gets the answer. `limit` is the pricing's, or else
  /// one that forces the most matches. It is finite if any pair is forbidden.
  Outcome solve(const Matching<Dual>& wide, Dual limit) {
    // A path never frees a line, so those that are matched stay so in some optimum.
    std::vector<int32_t> rows(wide.column_of, wide.column_of + matrix_.columns);
    std::erase(rows, unmatched);
    add_lowest_rows(rows, matrix_.columns - std::ssize(rows), nullptr, far<Dual>);
    std::optional<Solution> best;
    if (std::ssize(rows) == matrix_.columns) best = match_all_columns(rows);
    if (!best) {
      add_lowest_rows(rows, matrix_.rows, nullptr, far<Dual>);
      best = solve_among(rows, limit).value();
      if (std::ranges::count(best->row_of, unmatched) > 0) {
        if (!pricing_.has_limit()) return Outcome::infeasible;
      } else if (auto unlimited = match_all_columns(best->row_of)) {
        best = std::move(unlimited);  // a high limit drowns small prices in rounding
      }
    }
    write(*best, wide);
    return Outcome::solved;
  }

 private:
  struct Solution {
    std::vector<int32_t> row_of;
    std::vector<Dual> v;
    Dual limit;  // no matched row's dual is higher, and no other's is lower
  };

  Dual price(const Solution& solution, int32_t column) const {
    return pricing_(matrix_(solution.row_of[column], column));
  }
  Dual row_dual(const Solution& solution, int32_t column) const {
    return price(solution, column) - solution.v[column];
  }
  auto columns() const { return std::views::iota(0, matrix_.columns); }

  /// Returns nothing if `rows` cannot match every column, or if the pricing's limit may matter.
  std::optional<Solution> match_all_columns(std::vector<int32_t> rows) {
    for (double last_magnitudes = unbounded<double>;;) {
      std::optional<Solution> found = solve_among(rows, far<Dual>);
      if (!found) return std::nullopt;
      const double largest_dual = admit_other_rows(*found);

      double magnitudes = 0;
      bool is_within_limit = true;
      for (const int32_t column : columns()) {
        const auto u = static_cast<double>(row_dual(*found, column) - found->limit);
        magnitudes += std::abs(static_cast<double>(price(*found, column)));
        is_within_limit &= found->v[column] + found->limit <= pricing_.limit &&
                           (pricing_.surplus == 0 || u >= pricing_.deep);
      }
      // The first rows may have been far dearer than the best, and their duals too large.
      if (std::is_integral_v<Cost> || duals_are_precise(largest_dual, magnitudes) ||
          !(magnitudes < last_magnitudes / 2)) {
        return is_within_limit ? found : std::nullopt;
      }
      last_magnitudes = magnitudes;
      rows = found->row_of;
    }
  }

  /// The lowest go first, because they bring the limit down and so rule most others out.
  /// Returns the largest magnitude of a dual on the way.
  double admit_other_rows(Solution& solution) {
    Dual largest = 0;
    for (int64_t most = std::max(matrix_.columns, 1024);; most *= 4) {
      const Dual highest = std::ranges::max(solution.v);
      for (Dual& dual : solution.v) dual -= highest;
      solution.limit = -far<Dual>;
      for (const int32_t column : columns()) {
        solution.limit = std::max(solution.limit, row_dual(solution, column));
      }
      std::vector<int32_t> rows = solution.row_of;
      const int64_t added = add_lowest_rows(rows, most, solution.v.data(), solution.limit);
      if (added > 0) solution = solve_among(rows, solution.limit, solution.v).value();
      for (const int32_t column : columns()) {
        largest =
            std::max({largest, -solution.v[column], solution.limit - row_dual(solution, column)});
      }
      if (added < most) return static_cast<double>(largest);
    }
  }

  /// Appends up to `most` other rows whose duals under `v` are `below` that, lowest first. Returns
  /// how many. A null `v` stands for zeros.
  int64_t add_lowest_rows(std::vector<int32_t>& rows, int64_t most, const Dual* v,
                          Dual below) const {
    std::vector<Dual> duals(matrix_.rows);
    for (const int32_t row : rows) duals[row] = far<Dual>;
    call_.parallel_ranges(
        matrix_.rows, ceil_div(1 << 16, matrix_.columns), threads_, [&](Range<int64_t> range, int) {
          for (int64_t row = range.begin; row < range.end; ++row) {
            if (duals[row] == far<Dual>) continue;
            duals[row] = leaves_.least_reduced(matrix_.data + row * matrix_.row_stride,
                                               matrix_.columns, pricing_, v);
          }
        });
    auto low = std::views::iota(0, matrix_.rows) |
               std::views::filter([&](int32_t row) { return duals[row] < below; });
    std::vector<int32_t> lowest(std::min<int64_t>(most, std::ranges::distance(low)));
    std::ranges::partial_sort_copy(low, lowest, [&](int32_t a, int32_t b) {
      return std::pair(duals[a], a) < std::pair(duals[b], b);
    });
    rows.append_range(lowest);
    return std::ssize(lowest);
  }

  /// Given duals `v`, the first of `rows` are matched with the columns in order already.
  std::optional<Solution> solve_among(std::span<const int32_t> rows, Dual limit,
                                      std::span<const Dual> v = {}) {
    RowSource<Cost> source{.matrix = matrix_, .chosen = rows.data()};
    source.matrix.rows = static_cast<int32_t>(rows.size());
    const Pricing<Dual> pricing{pricing_.factor, pricing_.origin, limit};
    WholeRows<Cost, Dual> whole_rows(call_, threads_, source, matrix_.columns, pricing, workspace_);
    const Matching<Dual>& matching = whole_rows.matching();
    whole_rows.clear();
    std::ranges::copy(v, matching.v);
    for (int32_t column = 0; column < std::ssize(v); ++column) matching.seize(column, column);
    std::vector<int32_t> roots(rows.size() - v.size());
    std::ranges::iota(roots, static_cast<int32_t>(v.size()));

    const auto run = [&](auto&& solver) {
      return v.empty() ? solver.solve() : solver.resume(roots);
    };
    const Outcome outcome = [&] {
      if constexpr (std::is_same_v<Dual, double>) {
        if (matrix_.columns >= shortest_listed_row) {
          Shortlists<Cost> lists(call_, threads_, source, pricing, matching,
                                 {lists_.at_least(std::ssize(rows)), rows.size()});
          lists.rescan_all();
          return run(ListSolver<Cost>(call_, whole_rows, lists));
        }
      }
      return run(whole_rows);
    }();
    if (outcome != Outcome::solved) return std::nullopt;

    Solution solution{{}, {matching.v, matching.v + matrix_.columns}, limit};
    for (const int32_t place : std::span(matching.row_of, matrix_.columns)) {
      solution.row_of.push_back(place == unmatched ? unmatched : rows[place]);
    }
    return solution;
  }

  void write(const Solution& solution, const Matching<Dual>& wide) const {
    std::fill_n(wide.row_of, matrix_.rows, unmatched);
    std::fill_n(wide.v, matrix_.rows, 0);
    for (const int32_t column : columns()) {
      const int32_t row = wide.column_of[column] = solution.row_of[column];
      if (row == unmatched) continue;
      wide.row_of[row] = column;
      wide.v[row] = std::min<Dual>(row_dual(solution, column) - solution.limit, 0);
    }
  }

  Call& call_;
  int threads_;
  Matrix<Cost> matrix_;
  Pricing<Dual> pricing_;
  DenseLeaves<Cost, Dual> leaves_;
  Workspace workspace_;
  Growing<Shortlist> lists_;
};

}  // namespace motes::matching
