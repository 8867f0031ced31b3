// Points in curve order form tiles of 32, and those form tiles of 1,024. Each tile has a box and,
// for exact sums, the sums of its points, so that a window can take it or leave it whole.
#pragma once

#include "core/cuda/warp.cuh"
#include "mean_shift/backends.hpp"

namespace motes::shift::on_gpu {

using namespace cuda;

/// One level of tiles, as columns: the lows, the highs, and then the sums.
struct TileLevel {
  double* columns;
  int64_t stride;
  int shift;  // log2 of the points in a tile

  /// Tiles never span sets, so each set may need one more than its share.
  MOTES_SHARED int64_t first_of(int set, int64_t first_point) const {
    return (first_point >> shift) + set;
  }
  MOTES_SHARED int64_t count_for(int64_t points) const {
    return ceil_div(points, int64_t{1} << shift);
  }
  __device__ double& at(int column, int64_t tile) const { return columns[column * stride + tile]; }
};

/// A warp builds one tile: from points if `below.columns` is null, and otherwise from smaller
/// tiles.
template <int Width>
__global__ void build_tiles(Support support, TileLevel level, TileLevel below) {
  const int64_t tile = warp_in_grid();
  int set = 0;
  for (int sets = support.sets.count; sets > 1; sets -= sets / 2) {
    const int middle = set + sets / 2;
    set = level.first_of(middle, support.sets.rows_of(middle).begin) <= tile ? middle : set;
  }
  const Range points = support.sets.rows_of(set);
  const int64_t own = tile - level.first_of(set, points.begin);
  if (own >= level.count_for(points.size())) return;

  const bool from_points = below.columns == nullptr;
  const int64_t part = own * warp_size + lane_index();
  const bool has_part = part < below.count_for(points.size());
  const auto read = [&](int tile_column, int point_column) {
    return from_points ? support.column(point_column)[points.begin + part]
                       : below.at(tile_column, below.first_of(set, points.begin) + part);
  };
  for (int axis = 0; axis < Width; ++axis) {
    const double low = warp_min(has_part ? read(axis, axis) : unbounded<double>);
    const double high = warp_max(has_part ? read(Width + axis, axis) : -unbounded<double>);
    if (lane_index() < 2) {
      level.at(lane_index() * Width + axis, tile) = lane_index() == 0 ? low : high;
    }
  }
  if (support.summing != Summing::exact) return;
  for (int k = 0; k <= Width; ++k) {
    const uint64_t sum =
        warp_sum(has_part ? std::bit_cast<uint64_t>(read(2 * Width + k, Width + k)) : 0);
    if (lane_index() == 0) level.at(2 * Width + k, tile) = std::bit_cast<double>(sum);
  }
}

struct Tiles {
  TileLevel small;
  TileLevel large;
};

/// Walks a set's tiles for a ball of seeds. With `Exact`, whatever lies wholly inside the shell is
/// added to `inside`, spread over the lanes.
template <int Width, bool Exact>
struct TileWalk {
  const Support& support;
  const Tiles& tiles;
  const double (&centre)[Width];
  Shell shell;
  uint64_t inside[Width + 1];

  /// Calls `visit(point, exists)` on every lane, for each tile that the shell cuts, in order.
  template <class Visit>
  __device__ void for_each_cut_tile(int set, Visit visit) {
    const Range points = support.sets.rows_of(set);
    const int64_t large_count = tiles.large.count_for(points.size());
    const int64_t small_count = tiles.small.count_for(points.size());
    const int64_t first_large = tiles.large.first_of(set, points.begin);
    const int64_t first_small = tiles.small.first_of(set, points.begin);
    for (int64_t batch = 0; batch < large_count; batch += warp_size) {
      const int64_t large = batch + lane_index();
      for (unsigned cut = ballot(large < large_count && is_cut(tiles.large, first_large + large));
           cut != 0; cut &= cut - 1) {
        const int64_t base = (batch + lowest_bit(cut)) * warp_size;
        const int64_t small = base + lane_index();
        for (unsigned also =
                 ballot(small < small_count && is_cut(tiles.small, first_small + small));
             also != 0; also &= also - 1) {
          const int64_t point = points.begin + (base + lowest_bit(also)) * warp_size + lane_index();
          visit(min(point, points.end - 1), point < points.end);
        }
      }
    }
  }

  __device__ bool is_cut(const TileLevel& level, int64_t tile) {
    double nearest = 0;
    double farthest = 0;
#pragma unroll
    for (int axis = 0; axis < Width; ++axis) {
      const double below = level.at(axis, tile) - centre[axis];
      const double above = centre[axis] - level.at(Width + axis, tile);
      const double gap = fmax(fmax(below, above), 0.0);
      const double span = fmin(below, above);
      nearest = fma(gap, gap, nearest);
      farthest = fma(span, span, farthest);
    }
    const bool is_inside = Exact && farthest <= shell.inner;
    if (is_inside) {
#pragma unroll
      for (int k = 0; k <= Width; ++k) {
        inside[k] += std::bit_cast<uint64_t>(level.at(2 * Width + k, tile));
      }
    }
    return !is_inside && nearest <= shell.outer;
  }
};

}  // namespace motes::shift::on_gpu
