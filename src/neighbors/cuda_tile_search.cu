// The search by radius in many dimensions.
#include "core/cuda/algorithms.hpp"
#include "neighbors/cuda_rows.cuh"
#include "neighbors/cuda_tiles.cuh"

namespace motes::search {
namespace {

/// Which of its lane's pairs in a tile are neighbours. Fused arithmetic takes a third less time,
/// and only a tile with a pair that its rounding leaves in doubt is measured again.
template <class T>
__device__ unsigned test_tile(const Tiles<T>& tiles, const TileWalk<T>& walk, int tile) {
  const PairGeometry<T>& geometry = tiles.problem.geometry;
  const T limit = square(geometry.radius * tiles.scale);
  const T doubt = limit * (2 * geometry.dimensions * std::numeric_limits<T>::epsilon());
  Squares<T> squares;
  walk.template measure<true>(tile, squares);
  bool is_doubtful = false;
#pragma unroll
  for (const auto& run : squares) {
#pragma unroll
    for (const T squared : run) is_doubtful |= std::abs(squared - limit) <= doubt;
  }
  if (any_lane(is_doubtful)) walk.template measure<false>(tile, squares);

  unsigned own = 0;
#pragma unroll
  for (int run = 0; run < points_per_lane; ++run) {
#pragma unroll
    for (int q = 0; q < tile_queries; ++q) {
      const unsigned hits = ballot(squares[run][q] <= limit);
      if (lane_index() == walk.bookkeeper(run, q)) own = hits;
    }
  }
  return own;
}

/// A bit for each pair, which spares the filling a second test. Null if they are not kept.
struct Notes {
  unsigned* words;
  int64_t tiles;

  __device__ unsigned& own(int64_t group, int tile) const {
    return words[(group * tiles + tile) * warp_size + lane_index()];
  }
};

/// Adds up a number over the lanes that keep this lane's query, as far as this one.
__device__ int sum_over_runs(int value) {
  for (int distance = tile_queries; distance < warp_size; distance *= 2) {
    const int earlier = __shfl_up_sync(all_lanes, value, distance);
    if (lane_index() >= distance) value += earlier;
  }
  return value;
}

constexpr int last_run = warp_size - tile_queries;

/// `counts` is (queries, shares).
template <class T>
__global__ void count_in_tiles(const __grid_constant__ Tiles<T> tiles, Notes notes, int32_t* counts,
                               const int* stop) {
  const TileWalk<T> walk(tiles, tiles.all_rows());
  int found = 0;
  walk.for_each_tile(stop, [&](int tile, unsigned pairs) {
    const unsigned hits = pairs & test_tile(tiles, walk, tile);
    if (notes.words != nullptr) notes.own(walk.group(), tile) = hits;
    found += __popc(hits);
  });
  found = sum_over_runs(found);
  if (lane_index() >= last_run && walk.row() < tiles.problem.query_count()) {
    counts[int64_t{walk.row()} * tiles.shares + blockIdx.y] = found;
  }
}

template <class T, bool HasNotes>
__global__ void fill_from_tiles(const __grid_constant__ Tiles<T> tiles, Notes notes,
                                const int64_t* starts, const __grid_constant__ PairSink<T> sink,
                                const int* stop) {
  const TileWalk<T> walk(tiles, sink.rows);
  Range<int64_t> entries;
  if (sink.rows.contains(walk.row())) {
    const int64_t* const own = starts + int64_t{walk.row()} * tiles.shares;
    entries = sink.entries_of(walk.row());
    entries.begin += own[blockIdx.y] - own[0];
  }
  walk.for_each_tile(stop, [&](int tile, unsigned pairs) {
    unsigned hits =
        pairs & (HasNotes ? notes.own(walk.group(), tile) : test_tile(tiles, walk, tile));
    const int through = sum_over_runs(__popc(hits));
    for (int64_t entry = entries.begin + through - __popc(hits); hits != 0 && entry < entries.end;
         hits &= hits - 1, ++entry) {
      sink.indices[entry] = walk.first_point(tile) + lowest_bit(hits);
    }
    entries.begin += from_lane(through, last_run + lane_index() % tile_queries);
  });
}

struct FirstShares {
  const int64_t* starts;
  int shares;
  int64_t* offsets;

  __device__ void operator()(int64_t row) const { offsets[row] = starts[row * shares]; }
};

template <class T>
class TileSearcher final : public Searcher<T> {
 public:
  TileSearcher(Call& call, const Problem<T>& problem, T scale)
      : tiles_(call, problem, scale, holdings_) {}

  int64_t count(Call& call, int64_t* offsets, bool fill_follows) override {
    constexpr int64_t most_note_words = 1 << 26;
    const int64_t rows = tiles_.problem.query_count();
    notes_.tiles = tiles_.points.pitch / tile_points;
    const int64_t words = ceil_div(rows, tile_queries) * notes_.tiles * warp_size;
    if (fill_follows && words <= most_note_words) {
      notes_.words = holdings_.allocate<unsigned>(call, words);
    }
    const auto counts = zeroed_scratch<int32_t>(call, rows * tiles_.shares + 1);
    starts_ = holdings_.allocate<int64_t>(call, counts.size());
    launch(call, count_in_tiles<T>, tiles_.shape_for(tiles_.all_rows()), tiles_, notes_,
           counts.data(), call.stop_flag());
    exclusive_sum(call, counts.data(), starts_, counts.size());
    cuda::for_each(call, rows + 1, FirstShares{starts_, tiles_.shares, offsets});
    return call.read(offsets + rows);
  }

  void fill(Call& call, const PairSink<T>& sink) override {
    launch(call, notes_.words != nullptr ? fill_from_tiles<T, true> : fill_from_tiles<T, false>,
           tiles_.shape_for(sink.rows), tiles_, notes_, starts_, sink, call.stop_flag());
    finish_ordered_rows(call, tiles_.problem, sink);
  }

 private:
  Holdings holdings_;
  Tiles<T> tiles_;
  Notes notes_{};
  int64_t* starts_ = nullptr;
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
  constexpr int slowness_of_grid = 128;  // for each pair that it tests
  if (call.read(near.data()) * slowness_of_grid < SamplePairs<T>::count) return nullptr;
  const T scale = detail::normalising_scale(problem.geometry.radius);
  if (largest_coordinate(call, problem) * scale > std::numeric_limits<T>::max()) return nullptr;
  return std::make_unique<TileSearcher<T>>(call, problem, scale);
}

template std::unique_ptr<Searcher<float>> gpu_tiles_if_faster(Call&, const Problem<float>&);
template std::unique_ptr<Searcher<double>> gpu_tiles_if_faster(Call&, const Problem<double>&);

}  // namespace motes::search
