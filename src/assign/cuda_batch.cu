// A block reads, solves and answers one item of a batch.
#include "assign/batch.hpp"
#include "assign/cuda_block_solver.cuh"
#include "core/cuda/launch.cuh"

namespace motes::matching {
namespace {

/// Where one item's arrays lie. The order keeps each aligned.
struct Layout {
  int64_t rows;
  int64_t columns;

  MOTES_SHARED int64_t state_bytes() const { return round_up(12 * rows + 24 * columns, 16); }
  /// Odd, so that threads reading down a column use different banks.
  MOTES_SHARED static int64_t pitch(int64_t columns) { return columns | 1; }
  MOTES_SHARED int64_t matrix_entries() const { return rows * pitch(columns); }
};

/// Surveys the matrix in its order in memory, and copies it to `staged` unless that is null.
template <class Cost>
__device__ Survey<Cost> read_matrix(const Matrix<Cost>& matrix, Cost* staged) {
  const bool by_rows = matrix.column_stride == 1;
  const int inner = max(by_rows ? matrix.columns : matrix.rows, 1);
  const int outer = matrix.rows == 0 ? 0 : (by_rows ? matrix.rows : matrix.columns);
  const int64_t stride = by_rows ? matrix.row_stride : matrix.column_stride;
  const auto pitch = static_cast<int>(Layout::pitch(matrix.columns));
  Survey<Cost> survey;
  int line = thread_in_block() / inner;
  int place = thread_in_block() % inner;
  constexpr int in_flight = 8;
  while (line < outer) {
    Cost costs[in_flight];
    int targets[in_flight];
#pragma unroll
    for (int k = 0; k < in_flight; ++k) {
      targets[k] = line >= outer ? -1
                                 : (staged == nullptr ? 0
                                    : by_rows         ? line * pitch + place
                                                      : place * pitch + line);
      if (line < outer) costs[k] = __ldg(matrix.data + line * stride + place);
      line += block_size() / inner;
      place += block_size() % inner;
      if (place >= inner) {
        place -= inner;
        ++line;
      }
    }
#pragma unroll
    for (int k = 0; k < in_flight; ++k) {
      if (targets[k] < 0) continue;
      survey.add(costs[k]);
      if (staged != nullptr) staged[targets[k]] = costs[k];
    }
  }
  return merge_in_block(survey);
}

/// Writes the lines of a solved item. Thread 0 adds up, and returns whether to solve again.
template <class Cost, class Dual>
__device__ bool write_answer(const WriteLines<Matrix<Cost>, Dual, TotalOf<Cost>>& lines, Plan& plan,
                             TotalOf<Cost>* terms) {
  const int rows = lines.costs.rows;
  int matches = 0;
  for (int64_t first = 0; first < lines.answer.lines(); first += block_size()) {
    const int64_t line = first + threadIdx.x;
    const TotalOf<Cost> cost = line < lines.answer.lines() ? lines(line) : 0;
    if (line < rows) terms[line] = cost;
    matches += __syncthreads_count(line < rows && lines.is_matched(line) ? 1 : 0);
  }
  __shared__ TotalOf<Cost> total;
  bool fits = true;
  if (threadIdx.x == 0) {
    TotalOf<Cost> sum = 0;
    fits = add_up(rows, [&](int64_t row) { return terms[row]; }, sum);
    lines.answer.conclude(Outcome::solved, total = sum);
  }
  if (__syncthreads_and(fits ? 1 : 0) == 0) plan.outcome = Outcome::total_overflows;
  return plan.lower_limit(static_cast<double>(total), matches, rows);
}

/// With `Staged`, the matrix and the state are in shared memory. Otherwise the matrix stays where
/// it is, and the state is in `spill` unless that is null.
template <class Cost, bool Staged>
__global__ void __launch_bounds__(1024)
    solve_items(const __grid_constant__ Batch<Cost> batch,
                const __grid_constant__ Answer<TotalOf<Cost>> answers, Layout layout,
                std::byte* spill, const int* stop) {
  if (BlockFrontier<double>::is_stopped(stop)) return;
  extern __shared__ int4 shared[];
  auto* state = reinterpret_cast<std::byte*>(shared);
  if (!Staged && spill != nullptr) state = spill + blockIdx.x * layout.state_bytes();
  Cost* const staged = Staged ? reinterpret_cast<Cost*>(state + layout.state_bytes()) : nullptr;

  Matrix<Cost> matrix;
  const bool fits = batch.get(blockIdx.x, matrix);
  const auto answer = answers.of_item(blockIdx.x, matrix.swapped);
  Plan plan = make_plan(read_matrix(matrix, staged), batch.goal, matrix.rows, true);
  if (!fits) plan.outcome = Outcome::bad_size;
  if (Staged) {
    matrix = {staged, matrix.rows,   matrix.columns, Layout::pitch(matrix.columns),
              1,      matrix.swapped};
  }

  for (bool again = true; again && plan.outcome == Outcome::solved;) {
    const auto solve = [&]<class Dual>(const Pricing<Dual> pricing) {
      BlockSolver<Cost, Dual, Staged> solver(matrix, pricing, state);
      plan.outcome = solver.solve(stop);
      // The row duals are no longer needed, so the matched costs go in their place.
      again =
          plan.outcome == Outcome::solved &&
          write_answer<Cost, Dual>({matrix, pricing, solver.matching(), answer.still_open(plan)},
                                   plan, reinterpret_cast<TotalOf<Cost>*>(state));
    };
    if constexpr (Matrix<Cost>::may_be_wide) {
      if (plan.wide) {
        solve(plan.wide_pricing);
        continue;
      }
    }
    solve(plan.narrow_pricing);
  }
  if (plan.outcome == Outcome::solved) return;
  for (int64_t line = threadIdx.x; line < answer.lines(); line += block_size()) answer.clear(line);
  if (threadIdx.x == 0) answer.conclude(plan.outcome, 0);
}

}  // namespace

template <class Cost>
void solve_batch_on_gpu(Call& call, const Batch<Cost>& batch, const Answer<TotalOf<Cost>>& answer) {
  const Layout layout{std::min(batch.rows, batch.columns), std::max(batch.rows, batch.columns)};
  // Wide enough to load the matrix quickly, and to have few columns to a thread.
  const int64_t wanted = std::max(layout.rows * layout.columns / 128,
                                  layout.columns > warp_columns ? layout.columns : 0);
  const auto threads =
      static_cast<int>(std::clamp<uint64_t>(std::bit_ceil<uint64_t>(wanted), warp_size, 1024));
  const int64_t room = limits(call.device()).shared_bytes_per_block - 2048;
  const int64_t staged_bytes =
      layout.state_bytes() + layout.matrix_entries() * int64_t{sizeof(Cost)};
  if (staged_bytes <= room) {
    const bool may_be_slow = batch.items * layout.rows * layout.matrix_entries() > int64_t{1} << 36;
    launch(call, solve_items<Cost, true>, {batch.items, threads, std::size_t(staged_bytes)}, batch,
           answer, layout, nullptr, may_be_slow ? call.stop_flag() : nullptr);
    return;
  }
  const bool spills = layout.state_bytes() > room;
  const auto spill = call.scratch<std::byte>(spills ? batch.items * layout.state_bytes() : 0);
  launch(call, solve_items<Cost, false>,
         {batch.items, threads, std::size_t(spills ? 0 : layout.state_bytes())}, batch, answer,
         layout, spills ? spill.data() : nullptr, call.stop_flag());
}

#define MOTES_INSTANTIATE(Cost) \
  template void solve_batch_on_gpu(Call&, const Batch<Cost>&, const Answer<TotalOf<Cost>>&);
MOTES_FOR_EACH_COST(MOTES_INSTANTIATE)

}  // namespace motes::matching
