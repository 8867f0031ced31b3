#include "assign/batch.hpp"
#include "assign/cpu_tall.hpp"
#include "assign/cpu_wide.hpp"

namespace motes::matching {
namespace {

/// One thread's state.
template <class Cost>
class ItemSolver {
  using Total = TotalOf<Cost>;

 public:
  ItemSolver(Call& call, int threads)
      : call_(call), threads_(threads), leaves_(leaves_for<Leaves<Cost>>(call.isa())) {}

  void solve(const Batch<Cost>& batch, int64_t item, const Answer<Total>& answers) {
    Matrix<Cost> matrix{};
    const bool fits = batch.get(item, matrix);
    const Answer<Total> answer = answers.of_item(item, matrix.swapped);
    const Matrix<Cost> readable = made_readable(matrix);
    survey_ = first_pass(readable, batch.goal);
    Plan plan = make_plan(survey_, batch.goal, matrix.rows, true);
    Outcome outcome = fits ? plan.outcome : Outcome::bad_size;
    Total total = 0;
    for (bool again = outcome == Outcome::solved; again;) {
      again = false;
      outcome = plan.with_pricing<Matrix<Cost>::may_be_wide>(
          [&]<class Dual>(const Pricing<Dual> pricing) {
            RowCache<Cost> cache({readable});
            WholeRows<Cost, Dual> solver(call_, threads_, cache.source(), matrix.columns, pricing,
                                         workspace_);
            const Outcome matched = match(solver, cache.source(), pricing);
            if (matched != Outcome::solved) return matched;
            const WriteLines<Matrix<Cost>, Dual, Total> lines{matrix, pricing, solver.matching(),
                                                              answer.still_open(plan)};
            for (int64_t line = 0; line < answer.lines(); ++line) lines(line);
            if (answer.total == nullptr && !plan.may_lower_limit) return Outcome::solved;
            if (!add_up(matrix.rows, [&](int64_t row) { return lines.matched_cost(row); }, total)) {
              return Outcome::total_overflows;
            }
            const int32_t* const columns = solver.matching().column_of;
            again = plan.may_lower_limit &&
                    plan.lower_limit(
                        static_cast<double>(total),
                        matrix.rows - std::count(columns, columns + matrix.rows, unmatched),
                        matrix.rows);
            return Outcome::solved;
          });
    }
    for (int64_t line = 0; outcome != Outcome::solved && line < answer.lines(); ++line) {
      answer.clear(line);
    }
    answer.conclude(outcome, total);
  }

 private:
  std::span<Shortlist> lists_of(const Matrix<Cost>& matrix) {
    return {lists_.at_least(matrix.rows), static_cast<std::size_t>(matrix.rows)};
  }

  Survey<Cost> list_rows(const Matrix<Cost>& matrix, double factor) {
    return list_all_rows(call_, threads_, RowSource<Cost>{matrix}, factor, nullptr,
                         lists_of(matrix));
  }

  /// Long rows are listed in the same pass, at the prices that nearly every survey leads to.
  Survey<Cost> first_pass(const Matrix<Cost>& matrix, const Goal& goal) {
    if (matrix.columns < shortest_listed_row) return survey(matrix);
    listed_with_ = goal.maximize ? -1 : 1;
    return list_rows(matrix, listed_with_);
  }

  template <class Dual>
  Outcome match(WholeRows<Cost, Dual>& whole_rows, const RowSource<Cost>& rows,
                const Pricing<Dual>& pricing) {
    if constexpr (std::is_same_v<Dual, double>) {
      if (rows.matrix.columns >= shortest_listed_row) return match_long(whole_rows, rows, pricing);
    }
    if (!can_turn(rows.matrix)) return whole_rows.solve();
    whole_rows.clear();
    return match_turned(rows.matrix, pricing, whole_rows.matching());
  }

  Outcome match_long(WholeRows<Cost, double>& whole_rows, const RowSource<Cost>& rows,
                     const Pricing<double>& pricing) {
    const Matrix<Cost>& matrix = rows.matrix;
    const Matching<double>& matching = whole_rows.matching();
    if (std::exchange(listed_with_, 0) != pricing.factor) list_rows(matrix, pricing.factor);
    Shortlists<Cost> lists(call_, threads_, rows, pricing, matching, lists_of(matrix));
    ListSolver<Cost> solver(call_, whole_rows, lists);
    if (whole_rows.fills_open_columns()) return solver.solve();

    const auto outcome = solver.solve_on_lists();
    if (outcome) return *outcome;
    const std::vector<int32_t>& roots = outcome.error();
    if (can_turn(matrix)) return match_turned(matrix, pricing, matching);
    if (!solver.compete_hard(roots)) return whole_rows.resume(roots);
    const auto largest_dual =
        start_from_square(call_, threads_, rows, pricing, lists_of(matrix), matching);
    return largest_dual ? solver.solve_from_start(*largest_dual) : Outcome::infeasible;
  }

  static bool can_turn(const Matrix<Cost>& matrix) {
    return matrix.column_stride != 1 && matrix.rows >= shortest_row;
  }

  template <class Dual>
  Outcome match_turned(const Matrix<Cost>& matrix, const Pricing<Dual>& pricing,
                       const Matching<Dual>& matching) {
    Dual limit = pricing.limit;
    if constexpr (std::is_floating_point_v<Cost>) {
      if (!pricing.has_limit()) {
        const Goal most_matches{
            .maximize = pricing.factor < 0, .partial = true, .has_limit = false, .limit = 0};
        limit = make_plan(survey_, most_matches, matrix.rows, true).narrow_pricing.limit;
      }
    }
    return TallSolver<Cost, Dual>(call_, threads_, matrix, pricing).solve(matching, limit);
  }

  /// Small matrices are copied if their rows are too short for a vector, or lie across memory. Rows
  /// are lengthened with repeats of their first cost, which the solver never matches.
  Matrix<Cost> made_readable(const Matrix<Cost>& matrix) {
    constexpr int64_t most_copied = 1 << 18;
    static_assert(int64_t{shortest_listed_row} * shortest_listed_row <= most_copied);
    const bool is_small = int64_t{matrix.rows} * matrix.columns <= most_copied;
    if (matrix.columns >= shortest_row && (matrix.column_stride == 1 || !is_small)) return matrix;
    const int32_t columns = std::max(matrix.columns, shortest_row);
    const int64_t pitch = round_up(columns, 16);
    copy_.reset(matrix.rows * pitch * int64_t{sizeof(Cost)});
    Cost* const copy = copy_.take<Cost>(matrix.rows * pitch);
    copy_rows(matrix, {0, matrix.rows}, copy, pitch);
    for (int64_t row = 0; matrix.columns < columns && row < matrix.rows; ++row) {
      std::fill(copy + row * pitch + matrix.columns, copy + row * pitch + columns,
                copy[row * pitch]);
    }
    return {copy, matrix.rows, columns, pitch, 1, matrix.swapped};
  }

  /// For small matrices, once they are readable.
  Survey<Cost> survey(const Matrix<Cost>& matrix) const {
    Survey<Cost> found;
    const int32_t run = matrix.row_stride == matrix.columns ? matrix.rows : 1;
    for (int32_t row = 0; needs_survey<Cost> && row < matrix.rows; row += run) {
      leaves_.survey(matrix.data + row * matrix.row_stride, run * matrix.columns, found);
    }
    return found;
  }

  Call& call_;
  int threads_;
  Leaves<Cost> leaves_;
  Survey<Cost> survey_;
  Workspace copy_;
  Workspace workspace_;
  Growing<Shortlist> lists_;
  double listed_with_ = 0;  // the factor of the prices in fresh lists, or 0 if there are none
};

}  // namespace

template <class Cost>
void solve_batch_on_cpu(Call& call, const Batch<Cost>& batch, const Answer<TotalOf<Cost>>& answer) {
  if (batch.items == 1) return ItemSolver<Cost>(call, call.threads()).solve(batch, 0, answer);

  const int64_t grain = ceil_div(1 << 13, batch.rows * batch.columns + 64);
  const auto threads_each =
      static_cast<int>(std::max<int64_t>(call.threads() / std::max<int64_t>(batch.items, 1), 1));
  std::vector<std::unique_ptr<ItemSolver<Cost>>> solvers(call.threads());
  call.parallel_ranges(batch.items, grain, [&](Range<int64_t> items, int worker) {
    auto& solver = solvers[worker];
    if (!solver) solver = std::make_unique<ItemSolver<Cost>>(call, threads_each);
    for (int64_t item = items.begin; item < items.end; ++item) solver->solve(batch, item, answer);
    call.set_progress(static_cast<double>(items.end) / static_cast<double>(batch.items));
  });
}

#define MOTES_INSTANTIATE(Cost) \
  template void solve_batch_on_cpu(Call&, const Batch<Cost>&, const Answer<TotalOf<Cost>>&);
MOTES_FOR_EACH_COST(MOTES_INSTANTIATE)

}  // namespace motes::matching
