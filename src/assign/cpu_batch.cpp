#include <mutex>

#include "assign/batch.hpp"
#include "assign/cpu_solver.hpp"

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
    Plan plan = make_plan(survey(readable), batch.goal, matrix.rows, true);
    Outcome outcome = fits ? plan.outcome : Outcome::bad_size;
    Total total = 0;
    for (bool again = outcome == Outcome::solved; again;) {
      again = false;
      outcome = plan.with_pricing<Matrix<Cost>::may_be_wide>(
          [&]<class Dual>(const Pricing<Dual> pricing) {
            CpuSolver<Cost, Dual> solver(call_, threads_, readable, matrix.columns, pricing,
                                         workspace_);
            if (solver.solve() != Outcome::solved) return Outcome::infeasible;
            const WriteLines<Matrix<Cost>, Dual, Total> lines{matrix, pricing, solver.matching(),
                                                              answer};
            for (int64_t line = 0; line < answer.lines(); ++line) lines(line);
            if (answer.total == nullptr && !plan.limit_is_ours) return Outcome::solved;
            if (!add_up(matrix.rows, [&](int64_t row) { return lines.matched_cost(row); }, total)) {
              return Outcome::total_overflows;
            }
            const int32_t* const columns = solver.matching().column_of;
            again = plan.limit_is_ours &&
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
  /// Small matrices are copied if their rows are too short for a vector, or lie across memory. Rows
  /// are lengthened with repeats of their first cost, which the solver never matches.
  Matrix<Cost> made_readable(const Matrix<Cost>& matrix) {
    const bool is_small = int64_t{matrix.rows} * matrix.columns <= 1 << 18;
    if (matrix.columns >= shortest_row && (matrix.column_stride == 1 || !is_small)) return matrix;
    const int32_t columns = std::max(matrix.columns, shortest_row);
    const int64_t pitch = round_up(columns, 16);
    Cost* const copy = copy_.at_least(matrix.rows * pitch);
    copy_rows(matrix, {0, matrix.rows}, copy, pitch);
    for (int64_t row = 0; matrix.columns < columns && row < matrix.rows; ++row) {
      std::fill(copy + row * pitch + matrix.columns, copy + row * pitch + columns,
                copy[row * pitch]);
    }
    return {copy, matrix.rows, columns, pitch, 1, matrix.swapped};
  }

  /// Reads the matrix in its order in memory.
  Survey<Cost> survey(const Matrix<Cost>& matrix) {
    Survey<Cost> whole;
    // The range of 32-bit integers can change nothing about how they are solved.
    if (std::is_same_v<Cost, int32_t> || matrix.rows == 0) return whole;
    const bool by_rows = matrix.column_stride == 1;
    const int32_t inner = by_rows ? matrix.columns : matrix.rows;
    const int64_t outer = by_rows ? matrix.rows : matrix.columns;
    const int64_t stride = by_rows ? matrix.row_stride : matrix.column_stride;
    const auto add_run = [&](const Cost* costs, int64_t count, Survey<Cost>& part) {
      if (count >= shortest_row) return leaves_.survey(costs, static_cast<int32_t>(count), part);
      for (const Cost cost : std::span(costs, count)) part.add(cost);
    };
    const auto add_lines = [&](Range<int64_t> lines, Survey<Cost>& part) {
      if (stride == inner) {
        return add_run(matrix.data + lines.begin * stride, lines.size() * inner, part);
      }
      for (int64_t line = lines.begin; line < lines.end; ++line) {
        add_run(matrix.data + line * stride, inner, part);
      }
    };
    const int64_t grain = ceil_div(1 << 18, inner);
    if (outer <= grain) {
      add_lines({0, outer}, whole);
      return whole;
    }
    std::mutex mutex;
    call_.parallel_ranges(outer, grain, threads_, [&](Range<int64_t> lines, int) {
      Survey<Cost> part;
      add_lines(lines, part);
      const std::scoped_lock lock(mutex);
      whole.merge(part);
    });
    return whole;
  }

  Call& call_;
  int threads_;
  Leaves<Cost> leaves_;
  Growing<Cost> copy_;
  Workspace workspace_;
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
