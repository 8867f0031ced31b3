// In many dimensions the grid's three axes rule out little, so a warp measures a tile of pairs at a
// time: a few queries against a run of their sets' points.
#pragma once

#include "core/cuda/for_each.cuh"
#include "core/memory.hpp"
#include "neighbors/problem.hpp"

namespace motes::search {

using namespace cuda;

inline constexpr int tile_queries = 8;
inline constexpr int points_per_lane = warp_size / tile_queries;
inline constexpr int tile_points = points_per_lane * warp_size;

/// Scaled coordinates, an axis after another, padded to whole tiles. The scale is a power of two,
/// so it may as well come before a difference as after.
template <class T>
struct ByAxis {
  T* values;
  int64_t pitch;
};

template <class T>
struct Transpose {
  Cloud<T> cloud;
  int dimensions;
  T scale;
  ByAxis<T> to;

  __device__ void operator()(int64_t i) const {
    const int64_t row = i % to.pitch;
    to.values[i] =
        row < cloud.sets.rows ? cloud.coordinates[row * dimensions + i / to.pitch] * scale : 0;
  }
};

template <class T>
struct Tiles {
  Problem<T> problem;
  T scale;
  ByAxis<T> points;
  ByAxis<T> queries;
  /// Few queries cannot fill the GPU, so each one's points are shared among this many warps.
  int shares;

  /// No coordinate may overflow under `scale`.
  Tiles(Call& call, const Problem<T>& problem, T scale, Holdings& holdings)
      : problem(problem), scale(scale) {
    const PairGeometry<T>& geometry = problem.geometry;
    const auto transposed = [&](const Cloud<T>& cloud) {
      const int64_t pitch = round_up(cloud.sets.rows, tile_points);
      const ByAxis<T> to{holdings.allocate<T>(call, pitch * geometry.dimensions), pitch};
      cuda::for_each(call, pitch * geometry.dimensions,
                     Transpose<T>{cloud, geometry.dimensions, scale, to});
      return to;
    };
    points = transposed(geometry.points);
    queries = problem.has_queries() ? transposed(geometry.queries) : points;
    const int64_t warps_to_fill = 32 * limits(call.device()).multiprocessors;
    const int64_t wanted = warps_to_fill * tile_queries / (problem.query_count() + 1);
    const int64_t points_in_set = problem.point_count() / std::max(problem.sets(), 1);
    shares = static_cast<int>(
        std::clamp<int64_t>(std::min(wanted, points_in_set / (4 * tile_points)), 1, 512));
  }

  MOTES_SHARED Range<int32_t> all_rows() const {
    return {0, static_cast<int32_t>(problem.query_count())};
  }

  Shape shape_for(Range<int32_t> rows) const {
    const int64_t warps = ceil_div(rows.end, tile_queries) - rows.begin / tile_queries;
    Shape shape = thread_per_item(warps * warp_size, 4 * warp_size);
    shape.layers = shares;
    return shape;
  }
};

/// A lane's squared distances: from each of the warp's queries to its own points of a tile.
template <class T>
using Squares = T[points_per_lane][tile_queries];

/// A warp's queries and its share of their tiles. In a tile, each lane also keeps the books of one
/// query and 32 points, with a bit for each pair.
template <class T>
class TileWalk {
 public:
  __device__ static int bookkeeper(int run, int query) { return run * tile_queries + query; }

  __device__ TileWalk(const Tiles<T>& tiles, Range<int32_t> rows)
      : tiles_(tiles), group_(rows.begin / tile_queries + static_cast<int32_t>(warp_in_grid())) {
    const PairGeometry<T>& geometry = tiles.problem.geometry;
    if (rows.contains(row())) {
      const Range own = geometry.points.sets.rows_of(geometry.queries.sets.set_of(row()));
      points_ = {static_cast<int32_t>(own.begin), static_cast<int32_t>(own.end)};
      left_out_ = detail::left_out(tiles.problem.leave_out, row());
    }
    // The shares must not depend on `rows`.
    const int64_t last = tiles.problem.query_count() - 1;
    const auto points_of = [&](int64_t query) {
      return geometry.points.sets.rows_of(geometry.queries.sets.set_of(min(query, last)));
    };
    const int64_t first = points_of(first_row()).begin / tile_points;
    const int64_t count =
        first_row() < rows.end
            ? ceil_div(points_of(first_row() + tile_queries - 1).end, tile_points) - first
            : 0;
    share_ = {static_cast<int>(first + count * blockIdx.y / tiles.shares),
              static_cast<int>(first + count * (blockIdx.y + 1) / tiles.shares)};
  }

  __device__ int32_t group() const { return group_; }
  __device__ int32_t first_row() const { return group_ * tile_queries; }
  __device__ int32_t row() const { return first_row() + lane_index() % tile_queries; }
  __device__ static int32_t first_point(int tile) {
    return tile * tile_points + lane_index() / tile_queries * warp_size;
  }

  /// Calls `visit(tile, pairs)` in order, where `pairs` are those of this lane's that count.
  template <class Visit>
  __device__ void for_each_tile(const int* stop, Visit visit) const {
    for (int tile = share_.begin; tile < share_.end; ++tile) {
      if ((tile - share_.begin) % 32 == 31 && should_stop(stop)) return;
      const auto bits_of = [first = first_point(tile)](Range<int32_t> range) {
        const auto below = [&](int32_t end) {
          return static_cast<unsigned>((uint64_t{1} << min(max(end - first, 0), warp_size)) - 1);
        };
        return below(range.end) & ~below(range.begin);
      };
      const unsigned pairs = bits_of(points_) & ~bits_of(left_out_);
      if (any_lane(pairs != 0)) visit(tile, pairs);
    }
  }

  /// Unless it is `Fused`, this is the exact test's own arithmetic.
  template <bool Fused>
  __device__ void measure(int tile, Squares<T>& squares) const {
    struct alignas(16) Queries {
      T at[tile_queries];
    };
    const T* point = tiles_.points.values + int64_t{tile} * tile_points + lane_index();
    const T* query = tiles_.queries.values + first_row();
#pragma unroll
    for (auto& run : squares) {
#pragma unroll
      for (T& squared : run) squared = 0;
    }
#pragma unroll 2
    for (int axis = 0; axis < tiles_.problem.geometry.dimensions; ++axis) {
      const Queries queries = *reinterpret_cast<const Queries*>(query);
#pragma unroll
      for (int run = 0; run < points_per_lane; ++run) {
        const T at = __ldg(point + run * warp_size);
#pragma unroll
        for (int q = 0; q < tile_queries; ++q) {
          const T gap = at - queries.at[q];
          T& squared = squares[run][q];
          squared = Fused ? fma(gap, gap, squared) : squared + detail::unfused_product(gap, gap);
        }
      }
      point += tiles_.points.pitch;
      query += tiles_.queries.pitch;
    }
  }

 private:
  const Tiles<T>& tiles_;
  int32_t group_;
  Range<int32_t> points_;
  Range<int32_t> left_out_;
  Range<int> share_;
};

}  // namespace motes::search
