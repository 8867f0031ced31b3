// One phase of Bertsekas's auction, with no barrier between bids: a block bids for one row, and
// goes on with whichever row that displaces. It only warms the duals, so races and rounding do no
// harm.
#pragma once

#include "assign/cuda_shortlists.cuh"

namespace motes::matching {

/// A column's price as a positive double whose lowest bits name its owner, so that one atomicMax
/// settles a bid.
struct Auction {
  Key* lots;
  int* counters;  // rows handed out, and then columns sold
  Key owner_mask;
  double epsilon;
  double largest_raise;
  int bids_per_block;
  /// The last bids take the longest, and a finer phase or the forest does them better.
  int unsold_at_end;
};

inline constexpr int auction_threads = 512;

/// Prices are the duals turned round, with the lowest at `epsilon`. One block does this.
static __global__ void open_auction(Forest<double, int32_t> forest, Auction auction) {
  Survey<double> duals;
  for (int column = thread_in_block(); column < forest.columns; column += block_size()) {
    duals.add(forest.v[column]);
  }
  const double highest = merge_in_block(duals).most;
  for (int column = thread_in_block(); column < forest.columns; column += block_size()) {
    auction.lots[column] =
        key_of(highest - forest.v[column] + auction.epsilon) & ~auction.owner_mask;
  }
  if (threadIdx.x < 2) auction.counters[threadIdx.x] = 0;
}

/// Takes the duals back from the prices, on a grid if that is not zero, and frees every row.
static __global__ void close_auction(Forest<double, int32_t> forest, Auction auction, double grid) {
  const int64_t line = thread_in_grid();
  if (line >= forest.columns) return;
  const auto price = std::bit_cast<double>(auction.lots[line] & ~auction.owner_mask);
  forest.v[line] = grid > 0 ? -rint(price / grid) * grid : -price;
  forest.row_of[line] = forest.column_of[line] = unmatched;
}

struct Choice {
  double best = far<double>;
  double second = far<double>;
  int column = 0;

  __device__ void consider(double value, int at) {
    const bool is_best = value < best;
    const double loser = is_best ? best : value;
    second = loser < second ? loser : second;
    column = is_best ? at : column;
    best = is_best ? value : best;
  }

  __device__ void merge_in_warp() {
    const auto least_of = [](double value) {
      const long long key = to_ordered(value);
      const int high = warp_min(static_cast<int>(key >> 32));
      const unsigned low =
          warp_min(static_cast<int>(key >> 32) == high ? static_cast<unsigned>(key) : ~0U);
      return from_ordered(static_cast<long long>(Key(high) << 32 | low));
    };
    const double least = least_of(best);
    const int winner = lowest_bit(ballot(best == least));
    second = least_of(lane_index() == winner ? second : best);
    column = from_lane(column, winner);
    best = least;
  }
};

template <class Cost>
__global__ void __launch_bounds__(auction_threads, 2)
    run_auction(Prices<Cost, double> prices, Auction auction) {
  constexpr int warps = auction_threads / warp_size;
  __shared__ double bests[warps];
  __shared__ double seconds[warps];
  __shared__ int favourites[warps];
  __shared__ int bidder;
  const int size = prices.matrix.rows;
  const auto next_row = [&] {
    const int row = atomicAdd(&auction.counters[0], 1);
    return row < size ? row : unmatched;
  };
  if (threadIdx.x == 0) bidder = next_row();

  for (int bids = 0; bids < auction.bids_per_block; ++bids) {
    __syncthreads();
    const int row = bidder;
    if (row == unmatched) return;
    const int sold = threadIdx.x == 0 ? load_fresh(&auction.counters[1]) : 0;
    const Cost* const costs = prices.matrix.data + row * prices.matrix.row_stride;
    Choice choice;
#pragma unroll 8
    for (int column = thread_in_block(); column < size; column += auction_threads) {
      choice.consider(prices.pricing(__ldg(costs + column)) +
                          std::bit_cast<double>(__ldcg(auction.lots + column)),
                      column);
    }
    // A slight bias, which differs from row to row, keeps equal rows from all wanting one column.
    const double bias =
        auction.epsilon / 4 / auction_threads * ((threadIdx.x + 37U * row) % auction_threads);
    choice.best += bias;
    choice.second += bias;
    choice.merge_in_warp();
    if (lane_index() == 0) {
      bests[warp_in_block()] = choice.best;
      seconds[warp_in_block()] = choice.second;
      favourites[warp_in_block()] = choice.column;
    }
    __syncthreads();
    if (warp_in_block() != 0) continue;
    choice = lane_index() < warps
                 ? Choice{bests[lane_index()], seconds[lane_index()], favourites[lane_index()]}
                 : Choice{};
    choice.merge_in_warp();
    if (lane_index() != 0) continue;

    const double seen =
        max(choice.best - prices.pricing(__ldg(costs + choice.column)), auction.epsilon);
    const double raised =
        seen + min(choice.second - choice.best, auction.largest_raise) + auction.epsilon;
    const Key bid =
        (max(key_of(raised), key_of(seen) + 2 * (auction.owner_mask + 1)) & ~auction.owner_mask) |
        Key(row + 1);
    const Key previous = atomicMax(&auction.lots[choice.column], bid);
    int next = previous < bid ? static_cast<int>(previous & auction.owner_mask) - 1 : row;
    if (next == unmatched) {
      atomicAdd(&auction.counters[1], 1);
      next = next_row();
    }
    bidder = sold >= size - auction.unsold_at_end ? unmatched : next;
  }
}

}  // namespace motes::matching
