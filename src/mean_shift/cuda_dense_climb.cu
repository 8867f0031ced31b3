// In many dimensions boxes rule nothing out. One kernel marks, tile by tile like a matrix product,
// which points each seed's window holds; a second sums the marked points, a warp to a seed.
#include "core/cuda/launch.cuh"
#include "core/cuda/warp.cuh"
#include "core/memory.hpp"
#include "mean_shift/cuda_backend.hpp"
#include "mean_shift/lists.hpp"

namespace motes::shift::on_gpu {
namespace {

using namespace cuda;

constexpr int tile_seeds = 32;
constexpr int tile_points = 128;
constexpr int tile_axes = 16;
constexpr int mark_warps = 8;
constexpr int seeds_per_warp = tile_seeds / mark_warps;
constexpr int points_per_lane = tile_points / warp_size;

/// A bit for each of some seeds and each point of its set.
struct Marks {
  const int32_t* seeds;
  int count;
  uint32_t* words;
  int64_t words_per_seed;
  const int* stop;
};

/// Squared distances between a warp's seeds and a lane's points, continued over one tile of axes.
struct DistanceTile {
  double seeds[tile_seeds][tile_axes];
  double points[tile_axes][tile_points];

  __device__ void load(const Hill& hill, const Marks& marks, int first_seed, int64_t first_point,
                       int64_t end_point, int first_axis) {
    const int width = hill.support.width;
    for (int i = thread_in_block(); i < tile_seeds * tile_axes; i += mark_warps * warp_size) {
      const int seed = marks.seeds[min(first_seed + i / tile_axes, marks.count - 1)];
      const int axis = first_axis + i % tile_axes;
      seeds[i / tile_axes][i % tile_axes] = axis < width ? hill.seeds.position(seed)[axis] : 0;
    }
#pragma unroll
    for (int i = thread_in_block(); i < tile_axes * tile_points; i += mark_warps * warp_size) {
      const int64_t point = min(first_point + i % tile_points, end_point - 1);
      const int axis = first_axis + i / tile_points;
      points[i / tile_points][i % tile_points] =
          axis < width ? __ldg(hill.support.column(axis) + point) : 0;
    }
  }

  __device__ void add_to(double (&squared)[seeds_per_warp][points_per_lane]) const {
#pragma unroll 4
    for (int axis = 0; axis < tile_axes; ++axis) {
#pragma unroll
      for (int s = 0; s < seeds_per_warp; ++s) {
#pragma unroll
        for (int p = 0; p < points_per_lane; ++p) {
          squared[s][p] += square(points[axis][p * warp_size + lane_index()] -
                                  seeds[warp_in_block() * seeds_per_warp + s][axis]);
        }
      }
    }
  }
};

__device__ void mark_in_set(const Hill& hill, const Marks& marks, int first_seed, int set,
                            int64_t point_tile, DistanceTile& tile) {
  const Range points = hill.support.sets.rows_of(set);
  const int64_t first_point = points.begin + point_tile * tile_points;
  if (first_point >= points.end) return;
  const double limit = square(hill.scales[set].window);

  double squared[seeds_per_warp][points_per_lane]{};
  bool any_near = true;  // a warp whose pairs are all too far already has nothing left to learn
  for (int axis = 0; axis < hill.support.width && __syncthreads_or(any_near ? 1 : 0) != 0;
       axis += tile_axes) {
    tile.load(hill, marks, first_seed, first_point, points.end, axis);
    __syncthreads();
    if (!any_near) continue;
    tile.add_to(squared);
    bool near = false;
    for (const auto& row : squared) {
      for (const double value : row) near |= value <= limit;
    }
    any_near = any_lane(near);
  }

#pragma unroll
  for (int s = 0; s < seeds_per_warp; ++s) {
    const int index = first_seed + warp_in_block() * seeds_per_warp + s;
    if (index >= marks.count || !hill.seeds.sets.rows_of(set).contains(marks.seeds[index])) {
      continue;
    }
#pragma unroll
    for (int p = 0; p < points_per_lane; ++p) {
      const unsigned word =
          ballot(squared[s][p] <= limit && first_point + p * warp_size + lane_index() < points.end);
      if (lane_index() == 0) {
        marks.words[index * marks.words_per_seed + point_tile * points_per_lane + p] = word;
      }
    }
  }
}

__global__ void __launch_bounds__(mark_warps* warp_size)
    mark_windows(const __grid_constant__ Hill hill, const __grid_constant__ Marks marks) {
  __shared__ DistanceTile tile;
  if (marks.stop != nullptr && __syncthreads_or(load_fresh(marks.stop)) != 0) return;
  const int seed_tiles = static_cast<int>(ceil_div(marks.count, tile_seeds));
  const int first_seed = block_index() % seed_tiles * tile_seeds;
  const int end_seed = min(first_seed + tile_seeds, marks.count);
  for (int index = first_seed; index < end_seed;) {
    const int set = hill.seeds.sets.set_of(marks.seeds[index]);
    mark_in_set(hill, marks, first_seed, set, block_index() / seed_tiles, tile);
    const Range own = hill.seeds.sets.rows_of(set);
    if (own.contains(marks.seeds[end_seed - 1])) break;
    while (own.contains(marks.seeds[index])) ++index;
  }
}

constexpr int axes_per_lane = 4;
constexpr int axes_per_pass = axes_per_lane * warp_size;

/// Sums one seed's window over up to 128 axes, a lane to every 32nd.
template <Summing summing>
struct WindowSum {
  static constexpr bool exact = summing == Summing::exact;

  const Hill& hill;
  const double* terms;  // (points, width + 1), so that a warp reads a point's row at once
  const Scale& scale;
  const double* seed;
  int first_axis;
  std::conditional_t<exact, uint64_t, double> sums[axes_per_lane];
  uint64_t weight;
  OrderedTotals<double> totals;

  __device__ int axis(int k) const { return first_axis + k * warp_size + lane_index(); }

  /// Adds the marked ones of 32 points.
  __device__ void add(int64_t first_point, unsigned marked) {
    const int width = hill.support.width;
    double squared = 0;
    if (summing == Summing::ordered_gaussian && (marked >> lane_index() & 1) != 0) {
      squared = squared_distance(
          width, [&](int a) { return hill.support.column(a)[first_point + lane_index()]; },
          [&](int a) { return seed[a]; });
    }
    for (; marked != 0; marked &= marked - 1) {
      const double* const row = terms + (first_point + lowest_bit(marked)) * (width + 1);
      double factor = 0;
      if constexpr (exact) {
        weight += std::bit_cast<uint64_t>(__ldg(row + width));
      } else {
        factor = totals.template add<summing, uint64_t>(
            scale, from_lane(squared, lowest_bit(marked)), __ldg(row + width),
            [](double a, double b, double c) { return fma(a, b, c); });
      }
#pragma unroll
      for (int k = 0; k < axes_per_lane; ++k) {
        if (axis(k) >= width) continue;
        if constexpr (exact) {
          sums[k] += std::bit_cast<uint64_t>(__ldg(row + axis(k)));
        } else {
          sums[k] = fma(factor, __ldg(row + axis(k)) - seed[axis(k)], sums[k]);
        }
      }
    }
  }

  __device__ double next(int k) const {
    if constexpr (exact) {
      return moved(scale, seed[axis(k)], sums[k], weight);
    } else {
      return moved(scale, seed[axis(k)], sums[k], totals.pull);
    }
  }
};

template <Summing summing>
__global__ void move_seeds(const __grid_constant__ Hill hill, const __grid_constant__ Marks marks,
                           const double* terms, double* next_positions, int step) {
  const int64_t index = warp_in_grid();
  if (index >= marks.count || should_stop(marks.stop)) return;
  const int32_t seed = marks.seeds[index];
  const int set = hill.seeds.sets.set_of(seed);
  const Range points = hill.support.sets.rows_of(set);
  const int width = hill.support.width;
  const uint32_t* const words = marks.words + index * marks.words_per_seed;
  double* const position = hill.seeds.position(seed);
  double* const next = next_positions + index * width;

  double mass = 0;
  for (int first_axis = 0; first_axis < width; first_axis += axes_per_pass) {
    WindowSum<summing> sum{hill, terms, hill.scales[set], position, first_axis, {}, 0, {}};
    for (int64_t first = 0; first * warp_size < points.size(); first += warp_size) {
      const int64_t own = first + lane_index();
      const uint32_t word = own * warp_size < points.size() ? words[own] : 0;
      for (unsigned left = ballot(word != 0); left != 0; left &= left - 1) {
        sum.add(points.begin + (first + lowest_bit(left)) * warp_size,
                from_lane(word, lowest_bit(left)));
      }
    }
#pragma unroll
    for (int k = 0; k < axes_per_lane; ++k) {
      if (sum.axis(k) < width) next[sum.axis(k)] = sum.next(k);
    }
    mass = sum.exact ? static_cast<double>(sum.weight) : sum.totals.mass;
  }
  __syncwarp();
  if (lane_index() == 0) {
    hill.seeds.judge(seed, hill.scales[set], step, mass, squared_distance(width, next, position));
  }
  __syncwarp();
  for (int axis = lane_index(); axis < width; axis += warp_size) position[axis] = next[axis];
}

/// The last width + 1 columns of the support are what gets summed, either way.
__global__ void transpose_terms(Support support, double* terms) {
  const int64_t i = thread_in_grid();
  const int length = support.width + 1;
  if (i >= support.sets.rows * length) return;
  terms[i] = support.column(support.term_count() - 1 + static_cast<int>(i % length))[i / length];
}

class DenseClimber final : public Climber {
 public:
  DenseClimber(Call& call, const Hill& hill)
      : hill_(hill),
        point_tiles_(ceil_div(hill.largest_set, tile_points)),
        terms_(call.scratch<double>(hill.support.sets.rows * (hill.support.width + 1))) {
    launch(call, transpose_terms, thread_per_item(terms_.size()), hill.support, terms_.data());
  }

  int climb(Call& call, View<const int32_t, 1> live, int step) override {
    // With like seeds side by side, most tiles are given up after their first axes.
    const List ordered =
        along_curve(call, {hill_.seeds.positions, hill_.seeds.sets, hill_.seeds.width}, live);
    // Seeds go in runs whose marks take no more room than a few copies of the points.
    constexpr int64_t most_seeds = 8192;
    const int64_t words_per_seed = point_tiles_ * points_per_lane;
    const int64_t run = std::min(
        {live.size(), most_seeds, std::max<int64_t>(1024, (1 << 24) / (words_per_seed + 1))});
    const auto words = call.scratch<uint32_t>(run * words_per_seed);
    const auto next = call.scratch<double>(run * hill_.support.width);
    const Summing summing = hill_.support.summing;
    const auto move = summing == Summing::exact          ? move_seeds<Summing::exact>
                      : summing == Summing::ordered_flat ? move_seeds<Summing::ordered_flat>
                                                         : move_seeds<Summing::ordered_gaussian>;
    for (int64_t first = 0; first < live.size(); first += run) {
      const Marks marks{ordered.data() + first,
                        static_cast<int>(std::min(run, live.size() - first)), words.data(),
                        words_per_seed, call.stop_flag()};
      launch(call, mark_windows,
             {ceil_div(marks.count, tile_seeds) * point_tiles_, mark_warps * warp_size}, hill_,
             marks);
      launch(call, move, thread_per_item(int64_t{marks.count} * warp_size, 128), hill_, marks,
             terms_.data(), next.data(), step);
      call.checkpoint();
    }
    return 1;
  }

 private:
  Hill hill_;
  int64_t point_tiles_;
  Array<double, 1> terms_;
};

}  // namespace

std::unique_ptr<Climber> dense_climber(Call& call, const Hill& hill) {
  return std::make_unique<DenseClimber>(call, hill);
}

}  // namespace motes::shift::on_gpu
