// A warp climbs a few nearby seeds for several steps. In each, the seeds that are still close form
// a ball; tiles and points inside for all of them are added once, and only the shell is tested per
// seed.
#include "core/cuda/launch.cuh"
#include "mean_shift/cuda_backend.hpp"
#include "mean_shift/cuda_tiles.cuh"
#include "mean_shift/lists.hpp"

namespace motes::shift::on_gpu {
namespace {

constexpr int block_warps = 2;

struct Round {
  const int32_t* live;
  int64_t count;
  int seeds_per_warp;  // a power of two
  Range<int> steps;
  const int* stop;
  /// How far apart, in window radii, the seeds of one ball may be.
  double spread;
};

/// One seed's sums over the points that are shown to it.
template <int Width, Summing summing>
struct Window {
  static constexpr bool exact = summing == Summing::exact;
  static constexpr int terms = exact ? Width + 1 : 1;

  struct alignas(16) Point {
    double at[Width];
    double term[terms];
  };

  std::conditional_t<exact, uint64_t, double> sums[Width + 1];
  OrderedTotals<double> totals;

  __device__ void add(const Scale& scale, const double (&seed)[Width], const Point& point) {
    const double squared = squared_distance(Width, point.at, seed);
    const bool within = squared <= square(scale.window);
    if constexpr (exact) {
      uint64_t term[terms];
#pragma unroll
      for (int k = 0; k < terms; ++k) term[k] = std::bit_cast<uint64_t>(point.term[k]);
      if (within) {
#pragma unroll
        for (int k = 0; k < terms; ++k) sums[k] += term[k];
      }
    } else {
      const double factor = totals.template add<summing, uint64_t>(
          scale, squared, within ? point.term[0] : 0,
          [](double a, double b, double c) { return fma(a, b, c); });
#pragma unroll
      for (int axis = 0; axis < Width; ++axis) {
        sums[axis] = fma(factor, point.at[axis] - seed[axis], sums[axis]);
      }
    }
  }
};

/// Unweighted Gaussian sums in float32 about the ball's centre, added into doubles a queue at a
/// time. Only a point near the window's edge is placed in float64, so windows hold the same points
/// as ever.
template <int Width>
struct QuickGaussian {
  struct alignas(Width == 2 ? 8 : 16) Offset {
    float at[Width];
  };

  template <class Sums>
  __device__ static void add(const Scale& scale, const double (&seed)[Width],
                             const double (&centre)[Width], const Offset* offsets,
                             const typename Sums::Point* points, int count, Sums& sums) {
    float from[Width];
#pragma unroll
    for (int axis = 0; axis < Width; ++axis) {
      from[axis] = static_cast<float>(seed[axis] - centre[axis]);
    }
    const auto limit = static_cast<float>(square(scale.window));
    const auto exponent = static_cast<float>(scale.log2_weight_per_square);
    float pulled[Width + 1]{};
    float closest = limit;
    int within = 0;
#pragma unroll 8
    for (int i = 0; i < count; ++i) {
      const Offset point = offsets[i];
      float steps[Width];
      float squared = 0;
#pragma unroll
      for (int axis = 0; axis < Width; ++axis) {
        steps[axis] = point.at[axis] - from[axis];
        squared = __fmaf_rn(steps[axis], steps[axis], squared);
      }
      closest = fminf(closest, fabsf(squared - limit));
      float weight = 0;
      asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(weight) : "f"(squared * exponent));
      weight = squared <= limit ? weight : 0;
      within += squared <= limit ? 1 : 0;
      pulled[Width] += weight;
#pragma unroll
      for (int axis = 0; axis < Width; ++axis) {
        pulled[axis] = __fmaf_rn(weight, steps[axis], pulled[axis]);
      }
    }
    if (closest <= 0x1p-18F * limit) {
      for (int i = 0; i < count; ++i) sums.add(scale, seed, points[i]);
      return;
    }
#pragma unroll
    for (int axis = 0; axis < Width; ++axis) sums.sums[axis] += pulled[axis];
    sums.totals.pull += pulled[Width];
    sums.totals.mass += within;
  }
};

/// The lanes of a warp are `copies` copies of its seeds. For exact sums they share the shell's
/// points.
template <int Width, Summing summing>
class WarpClimber {
  using Sums = Window<Width, summing>;
  static constexpr bool exact = Sums::exact;

 public:
  static constexpr bool may_be_quick = summing == Summing::ordered_gaussian;

  struct Queue {
    typename Sums::Point points[2 * warp_size];
    typename QuickGaussian<Width>::Offset offsets[may_be_quick ? 2 * warp_size : 1];
  };

  __device__ WarpClimber(const Hill& hill, const Tiles& tiles, const Round& round, Queue& queue)
      : hill_(hill),
        tiles_(tiles),
        queue_(queue),
        spread_(round.spread),
        group_(round.seeds_per_warp),
        copy_(lane_index() / group_),
        copies_(exact ? warp_size / group_ : 1) {
    const int64_t index = warp_in_grid() * group_ + lane_index() % group_;
    climbing_ = index < round.count && copy_ < copies_;
    seed_ = round.live[min(index, round.count - 1)];
    set_ = hill.seeds.sets.set_of(seed_);
#pragma unroll
    for (int axis = 0; axis < Width; ++axis) at_[axis] = hill.seeds.position(seed_)[axis];
    __syncwarp();
  }

  /// Returns false once all seeds have stopped.
  __device__ bool step(int number) {
    for (unsigned left = ballot(climbing_); left != 0;) {
      const int leader = lowest_bit(left);
      const int set = from_lane(set_, leader);
      const Scale scale = hill_.scales[set];
      double centre[Width];
#pragma unroll
      for (int axis = 0; axis < Width; ++axis) centre[axis] = from_lane(at_[axis], leader);
      const bool is_member = (left >> lane_index() & 1) != 0 && set_ == set &&
                             squared_distance(Width, at_, centre) <= square(spread_ * scale.window);
      const unsigned members = ballot(is_member);
      left &= ~members;
      const double radius = enclose(is_member, __popc(members), centre);
      Sums sums = sum_windows(set, scale, centre, Shell::around(scale.window, radius));
      if (is_member) move(scale, number, sums);
    }
    return any_lane(climbing_);
  }

 private:
  /// Moves `centre` to about the members' mean, and returns at least their radius from there.
  __device__ double enclose(bool is_member, int members, double (&centre)[Width]) const {
#pragma unroll
    for (int axis = 0; axis < Width; ++axis) {
      const float offset = is_member ? static_cast<float>(at_[axis] - centre[axis]) : 0;
      centre[axis] += warp_sum(offset) / static_cast<float>(members);
    }
    const float squared = is_member ? __double2float_ru(squared_distance(Width, at_, centre)) : 0;
    return __fsqrt_ru(__uint_as_float(warp_max(__float_as_uint(squared))));
  }

  __device__ Sums sum_windows(int set, const Scale& scale, const double (&centre)[Width],
                              Shell shell) {
    TileWalk<Width, exact> walk{hill_.support, tiles_, centre, shell, {}};
    Sums sums{};
    int queued = 0;
    const auto test_queue = [&] {
      __syncwarp();
      if constexpr (may_be_quick) {
        if (hill_.fits_float32) {
          QuickGaussian<Width>::add(scale, at_, centre, queue_.offsets, queue_.points, queued,
                                    sums);
          queued = 0;
        }
      }
#pragma unroll 4
      for (int i = exact ? copy_ : 0; i < queued; i += copies_) {
        sums.add(scale, at_, queue_.points[i]);
      }
      __syncwarp();
      queued = 0;
    };
    walk.for_each_cut_tile(set, [&](int64_t index, bool exists) {
      typename Sums::Point point;
#pragma unroll
      for (int axis = 0; axis < Width; ++axis) {
        point.at[axis] = __ldg(hill_.support.column(axis) + index);
      }
#pragma unroll
      for (int k = 0; k < Sums::terms; ++k) {
        point.term[k] = __ldg(hill_.support.column(Width + k) + index);
      }
      const double squared = exists ? squared_distance(Width, point.at, centre) : unbounded<double>;
      const bool is_inside = exact && squared <= shell.inner;
      if (is_inside) {
#pragma unroll
        for (int k = 0; k < Sums::terms; ++k) {
          walk.inside[k] += std::bit_cast<uint64_t>(point.term[k]);
        }
      }
      const bool in_shell = !is_inside && squared <= shell.outer;
      const unsigned shell_lanes = ballot(in_shell);
      if (in_shell) {
        const int slot = queued + rank_in(shell_lanes);
        queue_.points[slot] = point;
#pragma unroll
        for (int axis = 0; axis < Width; ++axis) {
          if (may_be_quick) {
            queue_.offsets[slot].at[axis] = static_cast<float>(point.at[axis] - centre[axis]);
          }
        }
      }
      queued += __popc(shell_lanes);
      if (queued > warp_size) test_queue();
    });
    test_queue();

    if constexpr (exact) {
#pragma unroll
      for (int k = 0; k <= Width; ++k) {
        for (int other = group_; other < warp_size; other *= 2) {
          sums.sums[k] += __shfl_xor_sync(all_lanes, sums.sums[k], other);
        }
        sums.sums[k] += warp_sum(walk.inside[k]);
      }
    } else {
      sums.sums[Width] = sums.totals.pull;
    }
    return sums;
  }

  /// Every copy of a seed moves it alike, and stores the same values.
  __device__ void move(const Scale& scale, int number, const Sums& sums) {
    double squared_move = 0;
#pragma unroll
    for (int axis = 0; axis < Width; ++axis) {
      const double next = moved(scale, at_[axis], sums.sums[axis], sums.sums[Width]);
      squared_move += square(next - at_[axis]);
      hill_.seeds.position(seed_)[axis] = at_[axis] = next;
    }
    const double mass = exact ? static_cast<double>(sums.sums[Width]) : sums.totals.mass;
    climbing_ = hill_.seeds.judge(seed_, scale, number, mass, squared_move) == Stage::climbing;
  }

  const Hill& hill_;
  const Tiles& tiles_;
  Queue& queue_;
  double spread_;
  int group_;
  int copy_;
  int copies_;
  bool climbing_;
  int32_t seed_;
  int set_;
  double at_[Width];
};

template <int Width, Summing summing>
__global__ void __launch_bounds__(block_warps* warp_size)
    climb_tiles(const __grid_constant__ Hill hill, const __grid_constant__ Tiles tiles,
                const __grid_constant__ Round round) {
  using Warp = WarpClimber<Width, summing>;
  __shared__ typename Warp::Queue queues[block_warps];
  Warp warp(hill, tiles, round, queues[warp_in_block()]);
  for (int step = round.steps.begin; step < round.steps.end; ++step) {
    if (should_stop(round.stop) || !warp.step(step)) return;
  }
}

template <int Width>
class TileClimber final : public Climber {
 public:
  TileClimber(Call& call, const Hill& hill) : hill_(hill) {
    tiles_.small = build_level(call, 5, {nullptr, 0, 0});
    tiles_.large = build_level(call, 10, tiles_.small);
  }

  int climb(Call& call, View<const int32_t, 1> live, int first_step) override {
    const bool exact = hill_.support.summing == Summing::exact;
    // With few seeds the time is one warp's latency, so each warp takes fewer, for more steps.
    const int64_t warps_to_fill = (exact ? 16 : 4) * int64_t{limits(call.device()).multiprocessors};
    // More seeds share a walk of the tiles but thicken the shell, unless they lie very close.
    const int most_seeds = !exact ? warp_size : live.size() > 1 << 18 ? 16 : 8;
    const auto seeds_per_warp = static_cast<int>(
        std::bit_floor<uint64_t>(std::clamp<int64_t>(live.size() / warps_to_fill, 1, most_seeds)));
    const int steps = seeds_per_warp <= (exact ? 4 : 16) ? 64 : std::clamp(first_step / 2, 4, 16);

    List ordered;
    if (seeds_per_warp > 1) {
      ordered = along_curve(call, {hill_.seeds.positions, hill_.seeds.sets, Width}, live);
      live = ordered;
    }
    const bool may_be_slow =
        static_cast<double>(live.size()) * static_cast<double>(hill_.largest_set) > 1e9;
    // A wider ball shares more loads but has a thicker shell. In more dimensions all shells are
    // thick.
    const bool is_dense_plane = Width == 2 && seeds_per_warp == 16;
    const double spread = exact ? Width * Width / (is_dense_plane ? 96.0 : 32.0) : 1.0;
    const Round round{live.data(),
                      live.size(),
                      seeds_per_warp,
                      {first_step, first_step + steps},
                      may_be_slow ? call.stop_flag() : nullptr,
                      spread};
    const auto kernel = exact ? climb_tiles<Width, Summing::exact>
                        : hill_.support.summing == Summing::ordered_flat
                            ? climb_tiles<Width, Summing::ordered_flat>
                            : climb_tiles<Width, Summing::ordered_gaussian>;
    launch(call, kernel,
           {ceil_div(live.size(), seeds_per_warp * block_warps), block_warps * warp_size}, hill_,
           tiles_, round);
    return steps;
  }

 private:
  TileLevel build_level(Call& call, int shift, TileLevel below) {
    const Sets& sets = hill_.support.sets;
    TileLevel level{nullptr, 0, shift};
    level.stride = level.first_of(sets.count, sets.rows);
    level.columns = holdings_.allocate<double>(call, level.stride * (3 * Width + 1));
    launch(call, build_tiles<Width>, thread_per_item(level.stride * warp_size), hill_.support,
           level, below);
    return level;
  }

  Hill hill_;
  Holdings holdings_;
  Tiles tiles_{};
};

}  // namespace

std::unique_ptr<Climber> tile_climber(Call& call, const Hill& hill) {
  return with_width(hill.support.width, [&]<int Width>() -> std::unique_ptr<Climber> {
    if constexpr (Width == 0) {
      return dense_climber(call, hill);
    } else {
      return std::make_unique<TileClimber<Width>>(call, hill);
    }
  });
}

}  // namespace motes::shift::on_gpu
