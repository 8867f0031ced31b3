// Kernels that read the whole matrix: reductions, and the forest that always ends.
#pragma once

#include "assign/cuda_shortlists.cuh"

namespace motes::matching {

template <class Cost>
__global__ void survey_matrix(Matrix<Cost> matrix, Survey<Cost>* parts, unsigned* arrivals,
                              Sender<Survey<Cost>> sender) {
  const bool by_rows = matrix.column_stride == 1;
  const int inner = by_rows ? matrix.columns : matrix.rows;
  constexpr int piece = 32 * warp_size;
  const int64_t pieces_per_line = ceil_div(inner, piece);
  const int64_t pieces = pieces_per_line * (by_rows ? matrix.rows : matrix.columns);
  Survey<Cost> survey;
  for (int64_t index = warp_in_grid(); index < pieces; index += grid_size() / warp_size) {
    const Cost* const line = matrix.data + index / pieces_per_line *
                                               (by_rows ? matrix.row_stride : matrix.column_stride);
    const auto first = static_cast<int>(index % pieces_per_line * piece) + lane_index();
#pragma unroll 16
    for (int k = 0; k < piece; k += warp_size) survey.add(__ldg(line + min(first + k, inner - 1)));
  }
  if (merge_in_grid(survey, parts, arrivals)) sender.post(survey);
}

/// Frees everything, and gives each row its least price as its dual. A warp takes a row.
template <class Cost, class Dual>
__global__ void reduce_rows(Prices<Cost, Dual> prices, Forest<Dual, int32_t> forest) {
  for (int64_t column = thread_in_grid(); column < forest.columns; column += grid_size()) {
    forest.row_of[column] = unmatched;
    forest.v[column] = 0;
    forest.distances[column] = key_of(far<Dual>);
  }
  if (warp_in_grid() >= forest.rows) return;
  const auto row = static_cast<int>(warp_in_grid());
  Dual least = prices.pricing.limit;
#pragma unroll 16
  for (int column = lane_index(); column < prices.matrix.columns; column += warp_size) {
    const Dual price = prices.pricing(prices.matrix(row, column));
    least = price < least ? price : least;
  }
  least = warp_min(least);
  if (lane_index() != 0) return;
  forest.u[row] = least < far<Dual> ? least : 0;  // a row with no edge is found out later
  forest.column_of[row] = forest.claims[row] = unmatched;
}

inline constexpr int rows_per_strip = 64;

/// Finds each column's least reduced price, in `distances`. A thread takes a strip of a column.
template <class Cost, class Dual>
__global__ void find_column_minima(Prices<Cost, Dual> prices, Forest<Dual, int32_t> forest) {
  const auto column = static_cast<int>(thread_in_grid() % forest.columns);
  const int64_t first = thread_in_grid() / forest.columns * rows_per_strip;
  if (first >= forest.rows) return;
  Dual least = far<Dual>;
#pragma unroll 16
  for (int k = 0; k < rows_per_strip; ++k) {
    const int64_t row = min(first + k, int64_t{forest.rows - 1});
    const Dual reduced = prices.pricing(prices.matrix(row, column)) - forest.u[row];
    least = reduced < least ? reduced : least;
  }
  atomicMin(&forest.distances[column], key_of(least + 0));
}

template <class Dual>
__global__ void lower_columns(Forest<Dual, int32_t> forest) {
  const int64_t column = thread_in_grid();
  if (column < forest.columns && forest.distances[column] < key_of(far<Dual>)) {
    forest.v[column] = std::bit_cast<Dual>(forest.distances[column]);
  }
}

/// An offer to a column. Ties go by a hash, so that equal rows win different columns.
struct Offer {
  Key distance;
  unsigned lot;
  int row;

  __device__ void improve(const Offer& other) {
    if (other.distance < distance || (other.distance == distance && other.lot < lot)) *this = other;
  }
};

/// A block takes 32 columns at a time, and shares the round's rows among its warps.
template <class Cost, class Dual>
__device__ void grow_on_matrix(const Prices<Cost, Dual>& prices,
                               const Forest<Dual, int32_t>& forest, Dual reach, int round,
                               int count) {
  __shared__ Offer offers[warp_size][warp_size + 1];
  const int32_t* const queue = forest.queue(round);
  const int columns = prices.matrix.columns;
  const auto accept = [&](int column, const Offer& offer) {
    if (offer.distance > key_of(reach) || offer.distance >= forest.distances[column]) return;
    forest.distances[column] = offer.distance;
    forest.reach(column, offer.row, round);
  };
  for (int64_t tile = blockIdx.x; tile * warp_size < columns; tile += gridDim.x) {
    const int column = min(static_cast<int>(tile) * warp_size + lane_index(), columns - 1);
    const Dual v = forest.v[column];
    Offer best{key_of(far<Dual>), 0, 0};
    for (int first = warp_in_block(); first < count; first += forest_threads) {
      const int own_row = queue[min(first + lane_index() * warp_size, count - 1)];
      const Dual own_distance = forest.distance_of_row(own_row);
      const Dual own_u = forest.u[own_row];
      const auto held =
          static_cast<int>(min(ceil_div(count - first, warp_size), int64_t{warp_size}));
#pragma unroll 8
      for (int k = 0; k < held; ++k) {
        const int row = from_lane(own_row, k);
        const Dual distance =
            forest.extend(from_lane(own_distance, k), prices.pricing(prices.matrix(row, column)),
                          from_lane(own_u, k), v);
        const unsigned mixed = (row * 0x9e3779b1U) ^ (column * 0x85ebca6bU);
        best.improve({key_of(distance), (mixed ^ mixed >> 15) * 0xc2b2ae35U, row});
      }
    }
    offers[warp_in_block()][lane_index()] = best;
    __syncthreads();
    if (warp_in_block() == 0 && tile * warp_size + lane_index() < columns) {
      for (int warp = 1; warp < min(count, warp_size); ++warp) {
        best.improve(offers[warp][lane_index()]);
      }
      accept(column, best);
    }
    __syncthreads();
  }
  if (!prices.pricing.has_limit()) return;
  for (int64_t i = thread_in_grid(); i < count; i += grid_size()) {
    const int row = queue[i];
    const int dummy = prices.dummy_of(row);
    accept(dummy, {key_of(forest.extend(forest.distance_of_row(row), prices.pricing.limit,
                                        forest.u[row], forest.v[dummy])),
                   0, row});
  }
}

struct MatrixReport {
  bool is_finished;
  Outcome outcome;
};

/// Every phase with unbounded reach either matches a row or proves that none can be. It gives up
/// after `budget` rounds, with the duals still valid.
template <class Cost, class Dual>
__global__ void __launch_bounds__(forest_threads)
    solve_on_matrix(Prices<Cost, Dual> prices, Forest<Dual, int32_t> forest, int64_t budget,
                    const int* stop, Sender<MatrixReport> sender) {
  const auto grid = cooperative_groups::this_grid();
  MatrixReport report{false, Outcome::solved};
  for (Dual reach = 0, length = 0; budget > 0 && !report.is_finished;) {
    const auto phase = run_phase(grid, forest, reach, Dual{0}, stop, [&](int round, int count) {
      grow_on_matrix(prices, forest, reach, round, count);
      grid.sync();
      --budget;
    });
    if (phase.paths == 0 && reach == far<Dual>) report = {true, Outcome::infeasible};
    if (phase.free_rows == 0) report = {true, Outcome::solved};
    if (phase.length > 0) length = phase.length;
    reach = phase.paths == 0 ? far<Dual> : 3 * length;  // the next paths tend to be about as long
  }
  if (grid.thread_rank() == 0) sender.post(report);
}

}  // namespace motes::matching
