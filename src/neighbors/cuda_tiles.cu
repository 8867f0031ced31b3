// In many dimensions the grid's three axes rule out little, so a warp tests a few queries against
// their whole set. It reads the points by columns, and does the exact test's own arithmetic.
#include "core/cuda/algorithms.hpp"
#include "core/cuda/for_each.cuh"
#include "core/memory.hpp"
#include "neighbors/best.hpp"
#include "neighbors/cuda_rows.cuh"

namespace motes::search {
namespace {

constexpr int queries_per_warp = 8;
constexpr int points_per_lane = 2;

template <class T>
struct Transpose {
  const T* rows;
  int64_t count;
  int dimensions;
  T* columns;

  __device__ void operator()(int64_t i) const {
    columns[i] = rows[i % count * dimensions + i / count];
  }
};

template <class T>
struct Tiles {
  Problem<T> problem;
  const T* columns;
  T scale;
  const int* stop;

  __device__ Range<int64_t> own_queries() const {
    const int64_t first = warp_in_grid() * queries_per_warp;
    return {first, min(first + queries_per_warp, problem.query_count())};
  }

  /// Calls `visit(query, point, squared)` on every lane, with the points in order. `query` counts
  /// within the warp's own, and a pair that is not to be listed has NaN.
  template <class Visit>
  __device__ void for_each_pair(Visit visit) const {
    const PairGeometry<T>& geometry = problem.geometry;
    const Range own = own_queries();
    for (int64_t next = own.begin; next < own.end;) {
      const int set = geometry.queries.sets.set_of(next);
      const Range<int64_t> askers{next, min(own.end, geometry.queries.sets.rows_of(set).end)};
      const Range points = geometry.points.sets.rows_of(set);
      for (int64_t first = points.begin; first < points.end; first += points_per_lane * warp_size) {
        if ((first - points.begin) % 4096 == 0 && should_stop(stop)) return;
        T squares[points_per_lane][queries_per_warp]{};
        measure(own, {first, points.end}, squares);
#pragma unroll
        for (int p = 0; p < points_per_lane; ++p) {
          const auto point = static_cast<int32_t>(first + p * warp_size + lane_index());
#pragma unroll
          for (int q = 0; q < queries_per_warp; ++q) {
            const auto row = static_cast<int32_t>(own.begin + q);
            const bool counts = point < points.end && askers.contains(row) &&
                                !detail::left_out(problem.leave_out, row).contains(point);
            visit(q, point, counts ? squares[p][q] : std::numeric_limits<T>::quiet_NaN());
          }
        }
      }
      next = askers.end;
    }
  }

 private:
  __device__ void measure(Range<int64_t> queries, Range<int64_t> points,
                          T (&squares)[points_per_lane][queries_per_warp]) const {
    const int dimensions = problem.geometry.dimensions;
    const T* const query = problem.geometry.queries.coordinates + queries.begin * dimensions;
    const int last = static_cast<int>(queries.size()) - 1;
#pragma unroll 2
    for (int axis = 0; axis < dimensions; ++axis) {
      T at[points_per_lane];
      for (int p = 0; p < points_per_lane; ++p) {
        const int64_t point = min(points.begin + p * warp_size + lane_index(), points.end - 1);
        at[p] = __ldg(columns + axis * problem.point_count() + point);
      }
#pragma unroll
      for (int q = 0; q < queries_per_warp; ++q) {
        const T from = __ldg(query + min(q, last) * dimensions + axis);
        for (int p = 0; p < points_per_lane; ++p) squares[p][q] += square((at[p] - from) * scale);
      }
    }
  }
};

/// Counts each query's neighbours, or with `Lists` writes them.
template <class T, bool Lists>
__global__ void test_tiles(const __grid_constant__ Tiles<T> tiles, int32_t* counts,
                           const int64_t* offsets, int32_t* indices) {
  const Range own = tiles.own_queries();
  const T limit = square(tiles.problem.geometry.radius * tiles.scale);
  int32_t found[queries_per_warp]{};
  tiles.for_each_pair([&](int q, int32_t point, T squared) {
    const unsigned hits = ballot(squared <= limit);
    if (Lists && squared <= limit) {
      const int64_t entry = offsets[own.begin + q] + found[q] + rank_in(hits);
      if (entry < offsets[own.begin + q + 1]) indices[entry] = point;
    }
    found[q] += __popc(hits);
  });
#pragma unroll
  for (int q = 0; q < queries_per_warp; ++q) {
    if (!Lists && q < own.size() && lane_index() == 0) counts[own.begin + q] = found[q];
  }
}

/// Lane i holds each query's i-th best. Points come in order, so a tie never displaces.
template <class T>
__global__ void keep_nearest(const __grid_constant__ Tiles<T> tiles, int k, int32_t* indices,
                             T* distances) {
  Offer<T> best[queries_per_warp];
  T worst[queries_per_warp];
  for (int q = 0; q < queries_per_warp; ++q) best[q] = {worst[q] = unbounded<T>, 0};
  tiles.for_each_pair([&](int q, int32_t point, T squared) {
    for (unsigned hits = ballot(squared < worst[q]); hits != 0; hits &= hits - 1) {
      const int lane = lowest_bit(hits);
      const int below = max(lane_index() - 1, 0);
      const Offer<T> offer{from_lane(squared, lane), from_lane(point, lane)};
      const Offer<T> before{from_lane(best[q].squared, below), from_lane(best[q].order, below)};
      if (offer.squared < best[q].squared)
        best[q] = lane_index() > 0 && offer.squared < before.squared ? before : offer;
      worst[q] = from_lane(best[q].squared, k - 1);
    }
  });
  const Range own = tiles.own_queries();
#pragma unroll
  for (int q = 0; q < queries_per_warp; ++q) {
    if (q >= own.size() || lane_index() >= k) continue;
    indices[(own.begin + q) * k + lane_index()] = best[q].order;
    distances[(own.begin + q) * k + lane_index()] = std::sqrt(best[q].squared) / tiles.scale;
  }
}

template <class T>
Tiles<T> tiles_of(Call& call, const Problem<T>& problem, T scale, Holdings& holdings) {
  const PairGeometry<T>& geometry = problem.geometry;
  const int64_t values = problem.point_count() * geometry.dimensions;
  T* const columns = holdings.allocate<T>(call, values);
  cuda::for_each(call, values,
                 Transpose<T>{geometry.points.coordinates, problem.point_count(),
                              geometry.dimensions, columns});
  return {problem, columns, scale, call.stop_flag()};
}

template <class T>
Shape shape_for(const Problem<T>& problem) {
  return thread_per_item(ceil_div(problem.query_count(), queries_per_warp) * warp_size,
                         4 * warp_size);
}

template <class T>
class TileSearcher final : public Searcher<T> {
 public:
  TileSearcher(Call& call, const Problem<T>& problem)
      : tiles_(tiles_of(call, problem, detail::normalising_scale(problem.geometry.radius),
                        holdings_)) {}

  int64_t count(Call& call, int64_t* offsets, bool) override {
    const int64_t rows = tiles_.problem.query_count();
    const auto counts = zeroed_scratch<int32_t>(call, rows + 1);
    launch(call, test_tiles<T, false>, shape_for(tiles_.problem), tiles_, counts.data(), nullptr,
           nullptr);
    exclusive_sum(call, counts.data(), offsets, counts.size());
    return call.read(offsets + rows);
  }

  void fill(Call& call, const PairSink<T>& sink) override {
    const Problem<T>& problem = tiles_.problem;
    launch(call, test_tiles<T, true>, shape_for(problem), tiles_, nullptr, sink.offsets,
           sink.indices);
    finish_ordered_rows(call, problem, sink);
  }

 private:
  Holdings holdings_;
  Tiles<T> tiles_;
};

/// Counts those of some scattered pairs that the grid's axes do not rule out.
template <class T>
struct SamplePairs {
  static constexpr int count = 4096;

  PairGeometry<T> geometry;
  int64_t* near;

  __device__ void operator()(int64_t i) const {
    const int64_t query = geometry.queries.sets.rows * i / count;
    const Range points = geometry.points.sets.rows_of(geometry.queries.sets.set_of(query));
    if (points.size() == 0) return;
    const int64_t point = points.begin + (points.size() * (i * 40503 % 65536) >> 16);
    double squared = 0;
    for (int axis = 0; axis < 3; ++axis) {
      squared += square((geometry.points.coordinates[point * geometry.dimensions + axis] -
                         geometry.queries.coordinates[query * geometry.dimensions + axis]) /
                        geometry.radius);
    }
    if (squared <= 1) atomic_add(near, 1);
  }
};

}  // namespace

template <class T>
std::unique_ptr<Searcher<T>> gpu_tiles_if_faster(Call& call, const Problem<T>& problem) {
  if (problem.geometry.radii != nullptr || problem.query_count() == 0) return nullptr;
  const auto near = zeroed_scratch<int64_t>(call, 1);
  cuda::for_each(call, SamplePairs<T>::count, SamplePairs<T>{problem.geometry, near.data()});
  constexpr int slowness_of_grid = 64;  // for each pair that it tests
  if (call.read(near.data()) * slowness_of_grid < SamplePairs<T>::count) return nullptr;
  largest_coordinate(call, problem);
  return std::make_unique<TileSearcher<T>>(call, problem);
}

template <class T>
void nearest_in_tiles(Call& call, const Problem<T>& problem, int k, T scale, int32_t* indices,
                      T* distances) {
  Holdings holdings;
  launch(call, keep_nearest<T>, shape_for(problem), tiles_of(call, problem, scale, holdings), k,
         indices, distances);
  wait_for_stream(call);
}

template std::unique_ptr<Searcher<float>> gpu_tiles_if_faster(Call&, const Problem<float>&);
template std::unique_ptr<Searcher<double>> gpu_tiles_if_faster(Call&, const Problem<double>&);
template void nearest_in_tiles(Call&, const Problem<float>&, int, float, int32_t*, float*);
template void nearest_in_tiles(Call&, const Problem<double>&, int, double, int32_t*, double*);

}  // namespace motes::search
