// Nearly every optimal edge is among its row's cheapest few. Solve on those alone, check the result
// against the whole matrix, free the rows that fail, and repeat.
#pragma once

#include "assign/cuda_forest.cuh"
#include "core/cuda/mailbox.cuh"

namespace motes::matching {

inline constexpr int list_length = 16;

/// A priced matrix, with a dummy column for each row if there is a limit.
template <class Cost, class Dual>
struct Prices {
  Matrix<Cost> matrix;
  Pricing<Dual> pricing;

  __device__ Dual operator()(int row, int column) const {
    return column < matrix.columns ? pricing(__ldg(matrix.data + row * matrix.row_stride +
                                                   column * matrix.column_stride))
                                   : pricing.limit;
  }
  __device__ int dummy_of(int row) const { return matrix.columns + row; }
};

struct ListReport {
  int free_rows;
  int refuted_rows;  // of those, the ones that were matched until the check
  int hopeless_rows;
  int tied_rows;  // whose lists end in a tie
  /// A typical difference between the ends of a list, which sets the scale of a search.
  double spread;
  /// Set by the search of the lists, if it left no row free.
  bool all_matched;
};

struct Shortlists {
  double* prices;  // (rows, list_length); infinite where there is no entry
  int32_t* columns;
  double* spreads;
  ListReport* report;
  unsigned* arrivals;
};

/// A lane's four cheapest columns. Five of a row's best falling to one lane is too rare to matter,
/// and the check would catch it.
struct LaneBest {
  static constexpr int count = 4;
  double reduced[count] = {far<double>, far<double>, far<double>, far<double>};
  int columns[count] = {};

  __device__ void offer(double value, int column) {
    if (!(value < reduced[count - 1])) return;
#pragma unroll
    for (int k = count - 1; k >= 0; --k) {
      const bool displaces_previous = k > 0 && value < reduced[max(k - 1, 0)];
      if (value < reduced[k]) {
        columns[k] = displaces_previous ? columns[max(k - 1, 0)] : column;
        reduced[k] = displaces_previous ? reduced[max(k - 1, 0)] : value;
      }
    }
  }

  __device__ void pop() {
#pragma unroll
    for (int k = 0; k < count - 1; ++k) {
      reduced[k] = reduced[k + 1];
      columns[k] = columns[k + 1];
    }
    reduced[count - 1] = far<double>;
  }
};

/// The median spread of 32 rows, or the largest if most have only ties.
__device__ inline double typical_spread(const double* spreads, int rows) {
  const double own = load_fresh(&spreads[int64_t{rows} * lane_index() / warp_size]);
  int smaller = 0;
  for (int lane = 0; lane < warp_size; ++lane) smaller += from_lane(own, lane) < own ? 1 : 0;
  const double median = warp_max(smaller < warp_size / 2 ? own : 0);
  return median > 0 ? median : warp_max(own);
}

/// Leaves the row's k-th cheapest column in lane k.
template <class Cost>
__device__ void find_cheapest(const Prices<Cost, double>& prices, const double* v, int row,
                              double& reduced, int& column) {
  // Among ties a row lists the columns from near its diagonal on, so equal rows get different
  // lists.
  const int columns = prices.matrix.columns;
  const auto start = static_cast<int>(int64_t{row} * columns / prices.matrix.rows) & ~7;
  LaneBest best;
  constexpr int in_flight = 8;
  for (int first = lane_index(); first < columns; first += in_flight * warp_size) {
    double values[in_flight];
    const auto column_at = [&](int k) {
      const int unwrapped = start + min(first + k * warp_size, columns - 1);
      return unwrapped - (unwrapped >= columns ? columns : 0);
    };
#pragma unroll
    for (int k = 0; k < in_flight; ++k) {
      values[k] = prices.pricing(__ldg(prices.matrix.data + row * prices.matrix.row_stride +
                                       column_at(k) * prices.matrix.column_stride)) -
                  v[column_at(k)];
    }
#pragma unroll
    for (int k = 0; k < in_flight; ++k) {
      if (first + k * warp_size < columns) best.offer(values[k], column_at(k));
    }
  }
  if (prices.pricing.has_limit() && lane_index() == 0) {
    best.offer(prices.pricing.limit - v[prices.dummy_of(row)], prices.dummy_of(row));
  }

  for (int k = 0; k < list_length; ++k) {
    const double least = warp_min(best.reduced[0]);
    const unsigned tied = ballot(best.reduced[0] == least);
    const int lane = lowest_bit(tied >> k << k != 0 ? tied >> k << k : tied);
    const int winner = from_lane(best.columns[0], lane);
    if (lane_index() == lane) best.pop();
    if (lane_index() == k) {
      reduced = least;
      column = winner;
    }
  }
}

/// Matches a free row to one of its cheapest columns, if one is free. Lane k holds the k-th.
__device__ inline void take_a_free_column(const Forest<double, int32_t>& forest, int row,
                                          double reduced, int column) {
  const bool is_cheapest = reduced == from_lane(reduced, 0) && reduced < far<double>;
  for (unsigned left = ballot(is_cheapest && load_fresh(&forest.row_of[column]) == unmatched);
       left != 0; left &= left - 1) {
    const bool took = lane_index() == lowest_bit(left) &&
                      atomicCAS(&forest.row_of[column], unmatched, row) == unmatched;
    if (took) forest.column_of[row] = column;
    if (any_lane(took)) break;
  }
  __syncwarp();
}

/// Whether no column is cheaper for a row than its match. This is much less work than listing it.
template <class Cost>
__device__ bool match_stands(const Prices<Cost, double>& prices,
                             const Forest<double, int32_t>& forest, int row) {
  const int match = forest.column_of[row];
  double least = prices.pricing.has_limit() ? prices.pricing.limit - forest.v[prices.dummy_of(row)]
                                            : far<double>;
  const Cost* const costs = prices.matrix.data + row * prices.matrix.row_stride;
#pragma unroll 16
  for (int column = lane_index(); column < prices.matrix.columns; column += warp_size) {
    least = fmin(least, prices.pricing(__ldg(costs + column * prices.matrix.column_stride)) -
                            __ldg(forest.v + column));
  }
  least = warp_min(least);
  if (match == unmatched || prices(row, match) - forest.v[match] > least) return false;
  if (lane_index() == 0) forest.u[row] = least;
  return true;
}

inline constexpr int listing_threads = 256;

/// A warp lists one row, sets its dual, and frees it unless its match is still the cheapest.
template <class Cost>
__global__ void __launch_bounds__(listing_threads)
    list_rows(Prices<Cost, double> prices, Forest<double, int32_t> forest, Shortlists lists,
              bool is_first, Sender<ListReport> sender) {
  const auto row = static_cast<int>(warp_in_grid());
  if (row < forest.rows && !(lists.report->all_matched && match_stands(prices, forest, row))) {
    double reduced = far<double>;
    int column = 0;
    find_cheapest(prices, forest.v, row, reduced, column);
    if (is_first) take_a_free_column(forest, row, reduced, column);
    if (lane_index() < list_length) {
      lists.prices[int64_t{row} * list_length + lane_index()] =
          reduced < far<double> ? prices(row, column) : far<double>;
      lists.columns[int64_t{row} * list_length + lane_index()] = column;
    }
    const double dearest = warp_max(reduced < far<double> ? reduced : -far<double>);
    const bool is_tied = __popc(ballot(reduced == dearest)) > 1;
    if (lane_index() == 0) {
      if (is_tied) atomicAdd(&lists.report->tied_rows, 1);
      forest.u[row] = reduced;
      lists.spreads[row] = reduced < far<double> ? dearest - reduced : 0;
      if (!(reduced < far<double>)) atomicAdd(&lists.report->hopeless_rows, 1);
      int32_t& match = forest.column_of[row];
      if (match != unmatched) {
        // Duals drift by a few roundings over many phases. Integers are exact.
        const double magnitude =
            std::abs(prices(row, match)) + std::abs(forest.v[match]) + std::abs(forest.v[column]);
        if (prices(row, match) - forest.v[match] >
            reduced + (std::is_integral_v<Cost> ? 0 : 0x1p-48 * magnitude)) {
          forest.row_of[match] = unmatched;
          match = unmatched;
          atomicAdd(&lists.report->refuted_rows, 1);
        }
      }
      if (match == unmatched) atomicAdd(&lists.report->free_rows, 1);
    }
  }
  if (!is_last_block(lists.arrivals) || warp_in_block() != 0) return;
  const double spread = typical_spread(lists.spreads, forest.rows);
  if (lane_index() != 0) return;
  ListReport* const report = lists.report;
  sender.post({load_fresh(&report->free_rows), load_fresh(&report->refuted_rows),
               load_fresh(&report->hopeless_rows), load_fresh(&report->tied_rows), spread, false});
  *report = {};
  *lists.arrivals = 0;
}

inline constexpr int forest_threads = 1024;

/// Relaxes the listed edges of some of a round's rows, `Edges` to a thread. Barriers separate
/// reading the distances, lowering them, and recording who won, since no atomic does all three.
template <int Edges, class Team, class Index>
__device__ void relax_lists(const Team& team, const Forest<double, Index>& forest,
                            const Shortlists& lists, double reach, int round, Range<int> queued) {
  constexpr unsigned threads_per_row = list_length / Edges;
  const auto rank = static_cast<unsigned>(team.thread_rank());
  int row = unmatched;
  int columns[Edges];
  Key offers[Edges];
  unsigned better = 0;
  if (queued.begin + rank / threads_per_row < queued.end) {
    row = forest.queue(round)[queued.begin + rank / threads_per_row];
    // A thread's later edges are its dearer ones, so whole warps can skip them below.
    const int64_t first = int64_t{row} * list_length + rank % threads_per_row;
    double prices[Edges];
#pragma unroll
    for (int k = 0; k < Edges; ++k) {
      columns[k] = __ldg(lists.columns + first + k * threads_per_row);
      prices[k] = __ldg(lists.prices + first + k * threads_per_row);
    }
    const double u = forest.u[row];
    const double distance = forest.distance_of_row(row);
#pragma unroll
    for (int k = 0; k < Edges; ++k) {
      offers[k] = key_of(forest.extend(distance, prices[k], u, forest.v[columns[k]]));
      if (offers[k] <= key_of(reach) && offers[k] < forest.distances[columns[k]]) better |= 1U << k;
    }
  }
  team.sync();
#pragma unroll
  for (int k = 0; k < Edges; ++k) {
    if ((better >> k & 1) != 0 &&
        atomicMin(&forest.distances[columns[k]], offers[k]) <= offers[k]) {
      better ^= 1U << k;
    }
  }
  team.sync();
#pragma unroll
  for (int k = 0; k < Edges; ++k) {
    if ((better >> k & 1) != 0 && forest.distances[columns[k]] == offers[k]) {
      forest.reach(columns[k], row, round);
    }
  }
}

/// Most rounds are small, and then a thread for each edge is quickest. Returns the passes made.
template <class Team, class Index>
__device__ int grow_on_lists(const Team& team, const Forest<double, Index>& forest,
                             const Shortlists& lists, double reach, int round, int count) {
  const auto rows_at_one_edge = static_cast<int>(team.num_threads() / list_length);
  int passes = 0;
  for (int first = 0; first < count; first += 4 * rows_at_one_edge, ++passes) {
    if (count - first <= rows_at_one_edge) {
      relax_lists<1>(team, forest, lists, reach, round, {first, count});
    } else if (count - first <= 2 * rows_at_one_edge) {
      relax_lists<2>(team, forest, lists, reach, round, {first, count});
    } else {
      relax_lists<4>(team, forest, lists, reach, round, {first, count});
    }
  }
  team.sync();
  return passes;
}

/// Runs phases until every row is matched, the lists give out, or `budget` passes are spent.
template <class Team, class Index>
__device__ void solve_on_lists(const Team& team, const Forest<double, Index>& forest,
                               const Shortlists& lists, double spread, int budget) {
  // Short searches are cheap and find most paths. Far beyond the spread, lists cannot be trusted.
  const double longest_reach = 2 * spread;
  double reach = spread / 32;
  while (budget > 0) {
    const auto phase = run_phase(team, forest, reach, reach, nullptr, [&](int round, int count) {
      budget -= grow_on_lists(team, forest, lists, reach, round, count);
    });
    if (phase.free_rows == 0 && team.thread_rank() == 0) lists.report->all_matched = true;
    if (phase.free_rows == 0 || (phase.paths == 0 && reach >= longest_reach)) break;
    if (4 * phase.paths < phase.free_rows && 2 * phase.length > reach) {
      reach = min(2 * reach, longest_reach);
    }
    budget -= 8;  // the rest of a phase
  }
  team.sync();
}

/// Shared memory for a forest with 16-bit indices.
constexpr int64_t forest_shared_bytes(int64_t rows, int64_t columns) {
  return 22 * columns + 6 * rows;
}

static __global__ void __launch_bounds__(forest_threads)
    solve_lists_in_block(Forest<double, int32_t> whole, Shortlists lists, double spread,
                         int budget) {
  extern __shared__ double shared_doubles[];
  __shared__ PhaseCounters counters;
  const int rows = whole.rows;
  const int columns = whole.columns;
  auto* const distances = reinterpret_cast<Key*>(shared_doubles + columns);
  auto* const indices = reinterpret_cast<int16_t*>(distances + columns);
  const Forest<double, int16_t> forest{rows,
                                       columns,
                                       whole.balanced,
                                       shared_doubles,
                                       distances,
                                       indices + 3 * columns,
                                       indices,
                                       indices + columns,
                                       indices + 2 * columns,
                                       indices + 3 * columns + rows,
                                       &counters,
                                       whole.u,
                                       whole.nearest_in_tree,
                                       whole.claims,
                                       whole.roots};
  const auto block = cooperative_groups::this_thread_block();
  const auto copy = [&](const auto& to, const auto& from) {
    for_each_in(block, columns, [&](int line) {
      to.v[line] = from.v[line];
      to.row_of[line] = static_cast<int16_t>(from.row_of[line]);
      if (line < rows) to.column_of[line] = static_cast<int16_t>(from.column_of[line]);
    });
  };
  copy(forest, whole);
  solve_on_lists(block, forest, lists, spread, budget);
  copy(whole, forest);
}

static __global__ void __launch_bounds__(forest_threads)
    solve_lists_in_grid(Forest<double, int32_t> forest, Shortlists lists, double spread,
                        int budget) {
  solve_on_lists(cooperative_groups::this_grid(), forest, lists, spread, budget);
}

}  // namespace motes::matching
