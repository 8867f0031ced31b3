// A block solves one item by shortest augmenting paths, with the columns dealt out to its threads.
#include "assign/batch.hpp"
#include "assign/cuda_survey.cuh"
#include "core/cuda/launch.cuh"

namespace motes::matching {
namespace {

/// Up to this many columns one warp searches alone: barriers would cost more than they share.
constexpr int warp_columns = 64;

/// Where one item's arrays lie. The order keeps each aligned.
struct Layout {
  int64_t rows;
  int64_t columns;

  MOTES_SHARED int64_t state_bytes() const { return round_up(12 * rows + 24 * columns, 16); }
  /// Odd, so that threads reading down a column use different banks.
  MOTES_SHARED static int64_t pitch(int64_t columns) { return columns | 1; }
  MOTES_SHARED int64_t matrix_entries() const { return rows * pitch(columns); }
};

struct Nearest {
  Key key;
  unsigned tag;  // the column, with the top bit set if it is matched, so that free ones win ties

  __device__ void merge_in_warp() {
    const auto high = static_cast<unsigned>(key >> 32);
    const unsigned least_high = warp_min(high);
    const unsigned least_low = warp_min(high == least_high ? static_cast<unsigned>(key) : ~0U);
    const Key least = Key{least_high} << 32 | least_low;
    tag = warp_min(key == least ? tag : ~0U);
    key = least;
  }

  __device__ int column() const { return static_cast<int>(tag & 0x7fffffff); }
  __device__ bool is_free() const { return tag >> 31 == 0; }
};

template <class Cost, class Dual, bool Staged>
class BlockSolver {
 public:
  __device__ BlockSolver(const Matrix<Cost>& matrix, const Pricing<Dual>& pricing, std::byte* state)
      : matrix_(matrix),
        pricing_(pricing),
        u_(reinterpret_cast<Dual*>(state)),
        v_(u_ + matrix.rows),
        distances_(v_ + matrix.columns),
        column_of_(reinterpret_cast<int32_t*>(distances_ + matrix.columns)),
        row_of_(column_of_ + matrix.rows),
        via_(row_of_ + matrix.columns),
        searchers_(matrix.columns <= warp_columns ? warp_size : block_size()) {}

  __device__ Matching<Dual> matching() const { return {column_of_, row_of_, v_}; }

  /// Returns the same on every thread.
  __device__ Outcome solve(const int* stop) {
    bool failed = !start();
    if (!failed && thread_in_block() < searchers_) {
      for (int row = 0; row < matrix_.rows && !failed; ++row) {
        if (column_of_[row] == unmatched) failed = is_stopped(stop) || !augment(row);
      }
    }
    return __syncthreads_or(failed ? 1 : 0) != 0 ? Outcome::infeasible : Outcome::solved;
  }

 private:
  static constexpr int32_t unclaimed = unbounded<int32_t>;

  __device__ Dual price(int row, int column) const {
    return pricing_(Staged ? matrix_.data[row * static_cast<int>(matrix_.row_stride) + column]
                           : matrix_(row, column));
  }

  __device__ void sync_searchers() const {
    if (searchers_ == warp_size) {
      __syncwarp();
    } else {
      __syncthreads();
    }
  }

  __device__ bool is_stopped(const int* stop) const {
    return stop != nullptr && searchers_ > warp_size && __syncthreads_or(load_fresh(stop)) != 0;
  }

  /// Each row claims its cheapest column, with as many lanes to a row as the block can spare.
  __device__ bool claim_row_minima() {
    const int lanes = min(1 << (bit_length(max(block_size() / matrix_.rows, 1)) - 1), warp_size);
    bool feasible = true;
    for (int first = 0; first < matrix_.rows; first += block_size() / lanes) {
      const int row = min(first + thread_in_block() / lanes, matrix_.rows - 1);
      // Ties are broken from the diagonal on, so that equal rows claim different columns.
      Dual least = far<Dual>;
      int ahead = 0;
      const auto column_at = [&](int step) {
        return step + row - (step + row >= matrix_.columns ? matrix_.columns : 0);
      };
      const auto consider = [&](Dual cost, int step) {
        ahead = cost < least || (cost == least && step < ahead) ? step : ahead;
        least = cost < least ? cost : least;
      };
#pragma unroll 4
      for (int column = thread_in_block() % lanes; column < matrix_.columns; column += lanes) {
        consider(price(row, column), column - row + (column < row ? matrix_.columns : 0));
      }
      for (int other = lanes / 2; other > 0; other /= 2) {
        consider(__shfl_xor_sync(all_lanes, least, other),
                 __shfl_xor_sync(all_lanes, ahead, other));
      }
      if (thread_in_block() % lanes != 0 || first + thread_in_block() / lanes != row) continue;
      u_[row] = least < pricing_.limit ? least : pricing_.limit;
      feasible &= u_[row] < far<Dual>;
      if (least <= pricing_.limit) atomicMin(&row_of_[column_at(ahead)], row);
    }
    return __syncthreads_and(feasible ? 1 : 0) != 0;
  }

  /// Lowers each unclaimed column until it is tight with a row, and claims that row if it is free.
  __device__ bool reduce_columns() {
    bool feasible = true;
    for_each_column([&](int column) {
      via_[column] = unmatched;
      if (row_of_[column] != unmatched) return;
      Dual least = far<Dual>;
      int best = 0;
#pragma unroll 4
      for (int row = 0; row < matrix_.rows; ++row) {
        const Dual reduced = price(row, column) - u_[row];
        best = reduced < least ? row : best;
        least = reduced < least ? reduced : least;
      }
      feasible &= least < far<Dual>;
      v_[column] = least;
      if (column_of_[best] == unmatched) via_[column] = best;
    });
    if (__syncthreads_and(feasible ? 1 : 0) == 0) return false;
    for_each_column([&](int column) {
      if (via_[column] != unmatched) atomicMax(&column_of_[via_[column]], column);
    });
    __syncthreads();
    for_each_column([&](int column) {
      if (via_[column] != unmatched && column_of_[via_[column]] == column) {
        row_of_[column] = via_[column];
      }
    });
    __syncthreads();
    return true;
  }

  template <class Visit>
  __device__ void for_each_column(Visit visit) const {
    for (int column = thread_in_block(); column < matrix_.columns; column += block_size()) {
      visit(column);
    }
  }

  __device__ bool start() {
    for_each_column([&](int column) {
      if (column < matrix_.rows) column_of_[column] = unmatched;
      row_of_[column] = unclaimed;
      v_[column] = 0;
    });
    __syncthreads();
    if (matrix_.rows > 0 && !claim_row_minima()) return false;
    for_each_column([&](int column) {
      if (row_of_[column] == unclaimed) {
        row_of_[column] = unmatched;
      } else {
        column_of_[row_of_[column]] = column;
      }
    });
    __syncthreads();
    return !is_balanced(matrix_.rows, matrix_.columns, pricing_) || reduce_columns();
  }

  /// Relaxes the open columns from `row`, and finds the nearest. A settled column's `via_` is
  /// negated.
  template <int Together>
  __device__ Nearest relax(int row, Dual base, Dual level, int parity) {
    Nearest nearest{key_of(far<Dual>), ~0U};
    // A step is all latency, so each thread loads for several columns before it stores for any.
    for (int first = thread_in_block(); first < matrix_.columns; first += Together * searchers_) {
      Dual offers[Together];
      Dual distances[Together];
      unsigned tags[Together];
#pragma unroll
      for (int k = 0; k < Together; ++k) {
        const int column =
            first + k * searchers_ < matrix_.columns ? first + k * searchers_ : first;
        const Dual offer = base + (price(row, column) - v_[column]);
        offers[k] = offer > level ? offer : level;
        distances[k] = distances_[column];
        tags[k] = via_[column] < 0 ? ~0U : column | (row_of_[column] != unmatched ? 1U << 31 : 0);
      }
#pragma unroll
      for (int k = 0; k < Together; ++k) {
        const bool nearer = offers[k] < distances[k];  // never so for a settled column
        const Nearest own{
            tags[k] == ~0U ? key_of(far<Dual>) : key_of(nearer ? offers[k] : distances[k]),
            tags[k]};
        if (nearer) {
          distances_[own.column()] = offers[k];
          via_[own.column()] = row;
        }
        if ((own.key < nearest.key) | ((own.key == nearest.key) & (own.tag < nearest.tag))) {
          nearest = own;
        }
      }
    }
    nearest.merge_in_warp();
    if (searchers_ == warp_size) return nearest;

    __shared__ Nearest of_warps[2][warp_size];
    if (lane_index() == 0) of_warps[parity][warp_in_block()] = nearest;
    __syncthreads();
    nearest = of_warps[parity][lane_index() & (searchers_ / warp_size - 1)];
    nearest.merge_in_warp();
    return nearest;
  }

  __device__ bool augment(int root) {
    for (int column = thread_in_block(); column < matrix_.columns; column += searchers_) {
      distances_[column] = far<Dual>;
      via_[column] = 0;
    }
    Dual level = 0;
    Dual drop_distance = far<Dual>;
    int drop_row = unmatched;
    int end = unmatched;
    for (int row = root, step = 0;; ++step) {
      const Dual base = level - u_[row];
      if (pricing_.has_limit() && base + pricing_.limit < drop_distance) {
        drop_distance = base + pricing_.limit > level ? base + pricing_.limit : level;
        drop_row = row;
      }
      const Nearest nearest = matrix_.columns <= searchers_ ? relax<1>(row, base, level, step % 2)
                                                            : relax<2>(row, base, level, step % 2);
      level = std::bit_cast<Dual>(nearest.key);
      if (drop_distance < level) {
        level = drop_distance;
        break;
      }
      if (level == far<Dual>) return false;
      if (nearest.is_free()) {
        end = nearest.column();
        break;
      }
      row = row_of_[nearest.column()];
      if ((nearest.column() & (searchers_ - 1)) == thread_in_block()) via_[nearest.column()] ^= -1;
    }
    sync_searchers();
    update_duals(root, level);
    sync_searchers();
    if (threadIdx.x == 0) flip(root, end, end == unmatched ? drop_row : via_[end]);
    sync_searchers();
    return true;
  }

  __device__ void update_duals(int root, Dual length) {
    for (int column = thread_in_block(); column < matrix_.columns; column += searchers_) {
      if (via_[column] >= 0) continue;
      const Dual slack = length - distances_[column];
      v_[column] -= slack;
      u_[row_of_[column]] += slack;
    }
    if (threadIdx.x == 0) u_[root] += length;
  }

  /// A dropped row gets a dummy column, so that it is not taken for a free one.
  __device__ void flip(int root, int column, int row) {
    for (;;) {
      const int released = column_of_[row];
      column_of_[row] = column == unmatched ? matrix_.columns : column;
      if (column != unmatched) row_of_[column] = row;
      if (row == root) return;
      column = released;
      row = ~via_[column];
    }
  }

  const Matrix<Cost> matrix_;
  const Pricing<Dual> pricing_;
  Dual* u_;
  Dual* v_;
  Dual* distances_;
  int32_t* column_of_;
  int32_t* row_of_;
  int32_t* via_;
  int searchers_;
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
    if (line < lines.answer.lines()) lines(line);
    if (line < rows) terms[line] = lines.matched_cost(line);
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
      again = plan.outcome == Outcome::solved &&
              write_answer<Cost, Dual>({matrix, pricing, solver.matching(), answer}, plan,
                                       reinterpret_cast<TotalOf<Cost>*>(state));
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
    launch(call, solve_items<Cost, true>, {batch.items, threads, std::size_t(staged_bytes)}, batch,
           answer, layout, nullptr, nullptr);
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
