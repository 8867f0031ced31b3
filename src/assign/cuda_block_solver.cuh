// A block solves one matrix by shortest augmenting paths.
#pragma once

#include "assign/cuda_frontier.cuh"

namespace motes::matching {

/// Up to this many columns one warp searches alone: barriers would cost more than they share.
inline constexpr int warp_columns = 4 * warp_size;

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
        via_(row_of_ + matrix.columns) {}

  __device__ Matching<Dual> matching() const { return {column_of_, row_of_, v_}; }

  /// Returns the same on every thread.
  __device__ Outcome solve(const int* stop) {
    bool failed = !start();
    if (!failed && Staged && matrix_.columns <= warp_size) {
      failed = !add_free_rows<WarpFrontier<Dual, 1>>(stop);
    } else if (!failed && Staged && matrix_.columns <= warp_columns) {
      failed = !add_free_rows<WarpFrontier<Dual, warp_columns / warp_size>>(stop);
    } else if (!failed) {
      failed = !add_free_rows<BlockFrontier<Dual>>(stop);
    }
    return __syncthreads_or(failed ? 1 : 0) != 0 ? Outcome::infeasible : Outcome::solved;
  }

 private:
  static constexpr int32_t unclaimed = unbounded<int32_t>;

  __device__ Dual price(int row, int column) const {
    return pricing_(Staged ? matrix_.data[row * static_cast<int>(matrix_.row_stride) + column]
                           : matrix_(row, column));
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

  template <class Frontier>
  __device__ bool add_free_rows(const int* stop) {
    if (thread_in_block() >= Frontier::threads()) return true;
    for (int row = 0; row < matrix_.rows; ++row) {
      if (column_of_[row] != unmatched) continue;
      if (Frontier::is_stopped(stop) || !augment<Frontier>(row)) return false;
    }
    return true;
  }

  template <class Frontier>
  __device__ bool augment(int root) {
    Frontier frontier({matrix_.columns, v_, row_of_, distances_, via_});
    Dual level = 0;
    Dual drop_distance = far<Dual>;
    int drop_row = unmatched;
    int end = unmatched;
    for (int row = root; row != unmatched;) {
      const Dual base = level - u_[row];
      // Rounding must not lead back before the columns that are settled.
      const auto from_level = [&](Dual step) { return base + step > level ? base + step : level; };
      if (pricing_.has_limit() && base + pricing_.limit < drop_distance) {
        drop_distance = from_level(pricing_.limit);
        drop_row = row;
      }
      const NearestColumn<Dual> nearest = frontier.relax(
          row, [&](int column, Dual v) { return from_level(price(row, column) - v); });
      if (drop_distance < nearest.distance) {
        level = drop_distance;
        break;
      }
      level = nearest.distance;
      if (level == far<Dual>) return false;
      row = nearest.row;
      if (row == unmatched) {
        end = nearest.column;
      } else {
        frontier.settle(nearest);
      }
    }
    frontier.finish();
    Frontier::sync();
    update_duals(root, level, Frontier::threads());
    Frontier::sync();
    if (threadIdx.x == 0) flip(root, end, end == unmatched ? drop_row : via_[end]);
    Frontier::sync();
    return true;
  }

  __device__ void update_duals(int root, Dual length, int threads) {
    for (int column = thread_in_block(); column < matrix_.columns; column += threads) {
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
};

}  // namespace motes::matching
