// The nearest points in many dimensions.
#include "neighbors/best.hpp"
#include "neighbors/cuda_tiles.cuh"
#include "neighbors/searcher.hpp"

namespace motes::search {
namespace {

/// Lane i holds a query's i-th best. Points come in order, so a tie never displaces.
template <class T>
struct BestInLanes {
  Offer<T> own{unbounded<T>, 0};
  T worst = unbounded<T>;

  /// Takes the offers of the lanes in `offering`.
  __device__ void consider(Offer<T> offered, unsigned offering, int k) {
    const auto of_lane = [](Offer<T> offer, int lane) {
      return Offer<T>{from_lane(offer.squared, lane), from_lane(offer.order, lane)};
    };
    while ((offering &= ballot(offered.squared < worst)) != 0) {
      const Offer<T> offer = of_lane(offered, lowest_bit(offering));
      const Offer<T> before = of_lane(own, max(lane_index() - 1, 0));
      if (offer.squared < own.squared) {
        own = lane_index() > 0 && offer.squared < before.squared ? before : offer;
      }
      worst = from_lane(own.squared, k - 1);
      offering &= offering - 1;
    }
  }
};

/// (queries, shares, k)
template <class T>
struct Shortlists {
  int32_t* indices;
  T* squares;
};

template <class T>
__global__ void keep_nearest(const __grid_constant__ Tiles<T> tiles, int k, Shortlists<T> lists,
                             const int* stop) {
  const int64_t rows = tiles.problem.query_count();
  const TileWalk<T> walk(tiles, tiles.all_rows());
  BestInLanes<T> best[tile_queries];
  walk.for_each_tile(stop, [&](int tile, unsigned pairs) {
    Squares<T> squares;
    walk.template measure<false>(tile, squares);
#pragma unroll
    for (int run = 0; run < points_per_lane; ++run) {
      const int32_t point = tile * tile_points + run * warp_size + lane_index();
#pragma unroll
      for (int q = 0; q < tile_queries; ++q) {
        if (!any_lane(squares[run][q] < best[q].worst)) continue;
        best[q].consider({squares[run][q], point}, from_lane(pairs, walk.bookkeeper(run, q)), k);
      }
    }
  });
#pragma unroll
  for (int q = 0; q < tile_queries; ++q) {
    const int64_t row = walk.first_row() + q;
    if (row >= rows || lane_index() >= k) continue;
    const int64_t place = (row * tiles.shares + blockIdx.y) * k + lane_index();
    lists.indices[place] = best[q].own.order;
    lists.squares[place] = best[q].own.squared;
  }
}

/// A warp takes a query. With one share, the lists may be the result itself.
template <class T>
__global__ void merge_shares(const __grid_constant__ Tiles<T> tiles, int k, Shortlists<T> lists,
                             int32_t* indices, T* distances) {
  const int64_t row = warp_in_grid();
  if (row >= tiles.problem.query_count()) return;
  const auto offer_in = [&](int share) {
    const int64_t place = (row * tiles.shares + share) * k + lane_index();
    return lane_index() < k ? Offer<T>{lists.squares[place], lists.indices[place]}
                            : Offer<T>{unbounded<T>, 0};
  };
  BestInLanes<T> best{offer_in(0)};
  for (int share = 1; share < tiles.shares; ++share) best.consider(offer_in(share), all_lanes, k);
  if (lane_index() >= k) return;
  indices[row * k + lane_index()] = best.own.order;
  distances[row * k + lane_index()] = std::sqrt(best.own.squared) / tiles.scale;
}

}  // namespace

template <class T>
void nearest_in_tiles(Call& call, const Problem<T>& problem, int k, T scale, int32_t* indices,
                      T* distances) {
  Holdings holdings;
  const Tiles<T> tiles(call, problem, scale, holdings);
  const int64_t rows = problem.query_count();
  Shortlists<T> lists{indices, distances};
  if (tiles.shares > 1) {
    lists = {holdings.allocate<int32_t>(call, rows * tiles.shares * k),
             holdings.allocate<T>(call, rows * tiles.shares * k)};
  }
  launch(call, keep_nearest<T>, tiles.shape_for(tiles.all_rows()), tiles, k, lists,
         call.stop_flag());
  launch(call, merge_shares<T>, thread_per_item(rows * warp_size), tiles, k, lists, indices,
         distances);
  wait_for_stream(call);
}

template void nearest_in_tiles(Call&, const Problem<float>&, int, float, int32_t*, float*);
template void nearest_in_tiles(Call&, const Problem<double>&, int, double, int32_t*, double*);

}  // namespace motes::search
