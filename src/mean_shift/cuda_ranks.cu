// The distance of a given rank from each point, in O(1) memory a point. A warp passes over the set
// a few times for four queries, each time narrowing a bracket with a histogram, until it can sort
// what is left.
#include "core/cuda/mailbox.cuh"
#include "core/cuda/warp.cuh"
#include "mean_shift/cuda_backend.hpp"

namespace motes::shift::on_gpu {
namespace {

using namespace cuda;

constexpr int block_warps = 8;
constexpr int queries_per_warp = 4;
constexpr int bins = 256;
constexpr int most_listed = 64;

union Tally {
  uint32_t counts[bins];
  uint64_t listed[most_listed];
};

/// Squared distances are never negative, so their bits order them, on a nearly logarithmic scale.
class Bracket {
 public:
  Bracket() = default;

  /// `typical` is the order of magnitude to look at first.
  __device__ Bracket(int32_t rank, int32_t count, double typical)
      : high_(std::bit_cast<uint64_t>(double{unbounded<double>})), rank_(rank), count_(count) {
    constexpr uint64_t octave = uint64_t{1} << 52;
    base_ = (max(std::bit_cast<uint64_t>(typical), 12 * octave) - 12 * octave) >> 32 << 32;
    shift_ = first_shift;
  }

  __device__ bool is_found() const { return low_ == high_; }
  __device__ double found() const { return std::bit_cast<double>(low_); }

  __device__ void begin_pass(Tally& tally, bool first) {
    for (int bin = lane_index(); bin < bins; bin += warp_size) tally.counts[bin] = 0;
    least_ = first ? low_ : high_;
    most_ = first ? high_ : low_;
  }

  /// In the first pass every value counts, and nothing but its bin is needed.
  template <bool First>
  __device__ void see(double squared, Tally& tally, int& listed) {
    const auto bits = std::bit_cast<uint64_t>(squared);
    const auto upper = [](uint64_t value) { return static_cast<int32_t>(value >> 32); };
    if (First) {
      atomicAdd(
          &tally.counts[min(max(upper(bits) - upper(base_), 0) >> (first_shift - 32), bins - 1)],
          1);
    } else if (upper(bits) >= upper(low_) && upper(bits) <= upper(high_) && low_ <= bits &&
               bits <= high_ && !is_found()) {
      if (count_ <= most_listed) {
        tally.listed[atomicAdd(&listed, 1)] = bits;
      } else {
        atomicAdd(&tally.counts[min((max(bits, base_) - base_) >> shift_, uint64_t{bins - 1})], 1);
        least_ = min(least_, bits);
        most_ = max(most_, bits);
      }
    }
  }

  __device__ void end_pass(const Tally& tally, bool first) {
    if (!first && count_ <= most_listed) {
      pick_from_list(tally);
      return;
    }
    const uint64_t bin = bin_of_rank(tally);
    // Clamping to what was seen ends the search at once when all that is left is a tie.
    low_ = warp_min(least_);
    high_ = warp_max(most_);
    if (bin > 0) low_ = max(low_, base_ + (bin << shift_));
    if (bin < bins - 1) high_ = min(high_, base_ + ((bin + 1) << shift_) - 1);
    base_ = low_ > 0 ? low_ : high_ - min(high_, uint64_t{63} << 52);
    shift_ = max(bit_length(high_ - base_) - 8, 0);
  }

 private:
  static constexpr int first_shift = 48;  // 16 octaves in all

  __device__ int bin_of_rank(const Tally& tally) {
    int bin = 0;
    for (;; bin += warp_size) {
      const auto count = static_cast<int32_t>(warp_sum(tally.counts[bin + lane_index()]));
      if (rank_ < count) break;
      rank_ -= count;
    }
    for (; rank_ >= (count_ = static_cast<int32_t>(tally.counts[bin])); ++bin) rank_ -= count_;
    return bin;
  }

  __device__ void pick_from_list(const Tally& tally) {
    uint64_t best = 0;
    for (int i = lane_index(); i < count_; i += warp_size) {
      int smaller = 0;
      for (int other = 0; other < count_; ++other) {
        smaller += tally.listed[other] < tally.listed[i] ? 1 : 0;
      }
      if (smaller <= rank_) best = max(best, tally.listed[i]);
    }
    low_ = high_ = warp_max(best);
  }

  uint64_t low_ = 0;
  uint64_t high_ = 0;
  uint64_t base_ = 0;
  uint64_t least_ = 0;
  uint64_t most_ = 0;
  int shift_ = 0;
  int32_t rank_ = 0;  // among the values in the bracket
  int32_t count_ = 0;
};

template <int Width>
__device__ void rank_in_set(Rows points, const Support& support, Range<int64_t> queries,
                            Range<int64_t> set, int32_t rank, Tally (&tallies)[queries_per_warp],
                            double* distances, const int* stop) {
  const int width = Width > 0 ? Width : points.width;
  const auto query = [&](int q) {
    return points.values + min(queries.begin + q, queries.end - 1) * width;
  };
  double held[queries_per_warp][Width + 1];
  Bracket brackets[queries_per_warp];
#pragma unroll
  for (int q = 0; q < queries_per_warp; ++q) {
    for (int axis = 0; axis < Width; ++axis) held[q][axis] = query(q)[axis];
    const double sample = squared_distance(
        width, query(q), points[set.begin + set.size() * lane_index() / warp_size]);
    brackets[q] = {rank, static_cast<int32_t>(set.size()), warp_max(sample)};
  }

  __shared__ int listed[block_warps][queries_per_warp];
  const auto pass = [&]<bool First>() {
#pragma unroll
    for (int q = 0; q < queries_per_warp; ++q) brackets[q].begin_pass(tallies[q], First);
    if (lane_index() < queries_per_warp) listed[warp_in_block()][lane_index()] = 0;
    __syncwarp();
#pragma unroll 2
    for (auto point = static_cast<int32_t>(set.begin) + lane_index(); point < set.end;
         point += warp_size) {
      double squared[queries_per_warp];
      for (int axis = 0; axis < width; ++axis) {
        const double coordinate = __ldg(support.column(axis) + point);
#pragma unroll
        for (int q = 0; q < queries_per_warp; ++q) {
          const double term = square(coordinate - (Width > 0 ? held[q][axis] : query(q)[axis]));
          squared[q] = axis == 0 ? term : squared[q] + term;
        }
      }
#pragma unroll
      for (int q = 0; q < queries_per_warp; ++q) {
        brackets[q].template see<First>(squared[q], tallies[q], listed[warp_in_block()][q]);
      }
    }
    __syncwarp();
    bool open = false;
#pragma unroll
    for (int q = 0; q < queries_per_warp; ++q) {
      if (!brackets[q].is_found()) brackets[q].end_pass(tallies[q], First);
      open |= !brackets[q].is_found();
    }
    __syncwarp();
    return open;
  };
  if (should_stop(stop)) return;
  for (bool open = pass.template operator()<true>(); open;) {
    open = pass.template operator()<false>();
  }
#pragma unroll
  for (int q = 0; q < queries_per_warp; ++q) {
    if (q < queries.size() && lane_index() == 0) {
      distances[queries.begin + q] = sqrt(brackets[q].found());
    }
  }
}

template <int Width>
__global__ void __launch_bounds__(block_warps* warp_size)
    find_ranked(Rows points, const __grid_constant__ Support support, const int32_t* ranks,
                double* distances, const int* stop) {
  __shared__ Tally tallies[block_warps][queries_per_warp];
  const int64_t end = min((warp_in_grid() + 1) * queries_per_warp, points.sets.rows);
  for (int64_t first = warp_in_grid() * queries_per_warp; first < end;) {
    const int set = points.sets.set_of(first);
    const Range own = points.sets.rows_of(set);
    rank_in_set<Width>(points, support, {first, min(end, own.end)}, own, ranks[set],
                       tallies[warp_in_block()], distances, stop);
    first = own.end;
  }
}

}  // namespace

void ranked_distances(Call& call, Rows points, const Support& support, const int32_t* ranks,
                      double* distances) {
  if (points.sets.rows == 0) return;
  const auto kernel = points.width == 2   ? find_ranked<2>
                      : points.width == 3 ? find_ranked<3>
                                          : find_ranked<0>;
  launch(call, kernel,
         {ceil_div(points.sets.rows, block_warps * queries_per_warp), block_warps * warp_size},
         points, support, ranks, distances, call.stop_flag());
  fetch(call, distances);  // a wait that stays open to cancellation
}

}  // namespace motes::shift::on_gpu
