// The columns of one shortest-path search, dealt out to threads. A step is all latency, so a few
// columns stay in one warp's registers. More lie in memory, and take the whole block.
#pragma once

#include "assign/cuda_survey.cuh"

namespace motes::matching {

/// What a search leaves behind for each column. `via` is the row that reached it, with its bits
/// flipped once it is settled.
template <class Dual>
struct SearchState {
  int columns;
  const Dual* v;
  const int32_t* row_of;
  Dual* distances;
  int32_t* via;
};

template <class Dual>
struct NearestColumn {
  Dual distance;
  int column;
  int row;  // that it is matched with
};

/// Tags order columns at the same distance. This bit puts the free ones first.
inline constexpr unsigned matched_bit = 1U << 31;
inline constexpr unsigned no_tag = ~0U;

struct Ranked {
  Key key;
  unsigned tag;
};

/// The least of all that the lanes hold, a word at a time.
template <int Count>
__device__ Ranked least_in_warp(const Ranked (&held)[Count]) {
  const auto least = [&](auto word_of) {
    unsigned own = ~0U;
#pragma unroll
    for (const Ranked& one : held) own = min(own, word_of(one));
    return warp_min(own);
  };
  const unsigned high = least([](Ranked one) { return static_cast<unsigned>(one.key >> 32); });
  const unsigned low = least(
      [=](Ranked one) { return one.key >> 32 == high ? static_cast<unsigned>(one.key) : ~0U; });
  const Key key = Key{high} << 32 | low;
  return {key, least([=](Ranked one) { return one.key == key ? one.tag : no_tag; })};
}

template <class Dual, int PerLane>
class WarpFrontier {
 public:
  __device__ static int threads() { return warp_size; }
  __device__ static void sync() { __syncwarp(); }
  __device__ static bool is_stopped(const int*) { return false; }

  __device__ explicit WarpFrontier(const SearchState<Dual>& state) : state_(state) {
#pragma unroll
    for (int k = 0; k < PerLane; ++k) {
      const int row = state.row_of[readable(k)];
      const unsigned tag = column(k) << 8 | (row == unmatched ? 0 : matched_bit | row);
      open_[k] = {key_of(far<Dual>), column(k) < state.columns ? tag : no_tag};
      v_[k] = state.v[readable(k)];
      via_[k] = 0;
    }
  }

  /// Offers each open column the distance `offer(column, v)`, and finds the nearest.
  template <class Offer>
  __device__ NearestColumn<Dual> relax(int row, Offer offer) {
#pragma unroll
    for (int k = 0; k < PerLane; ++k) {
      const Key offered = key_of(offer(readable(k), v_[k]));
      if ((open_[k].tag != no_tag) & (offered < open_[k].key)) {
        open_[k].key = offered;
        via_[k] = row;
      }
    }
    const Ranked least = least_in_warp(open_);
    return {std::bit_cast<Dual>(least.key), static_cast<int>(least.tag >> 8 & 255),
            (least.tag & matched_bit) != 0 ? static_cast<int>(least.tag & 255) : unmatched};
  }

  __device__ void settle(NearestColumn<Dual> nearest) {
#pragma unroll
    for (int k = 0; k < PerLane; ++k) {
      if (column(k) != nearest.column) continue;
      state_.distances[column(k)] = nearest.distance;
      open_[k] = {key_of(far<Dual>), no_tag};
      via_[k] = ~via_[k];
    }
  }

  __device__ void finish() const {
#pragma unroll
    for (int k = 0; k < PerLane; ++k) {
      if (column(k) < state_.columns) state_.via[column(k)] = via_[k];
    }
  }

 private:
  __device__ static int column(int k) { return k * warp_size + lane_index(); }
  __device__ int readable(int k) const { return min(column(k), state_.columns - 1); }

  SearchState<Dual> state_;
  Ranked open_[PerLane];
  Dual v_[PerLane];
  int via_[PerLane];
};

template <class Dual>
class BlockFrontier {
 public:
  __device__ static int threads() { return block_size(); }
  __device__ static void sync() { __syncthreads(); }
  __device__ static bool is_stopped(const int* stop) {
    return stop != nullptr && __syncthreads_or(load_fresh(stop)) != 0;
  }

  __device__ explicit BlockFrontier(const SearchState<Dual>& state) : state_(state) {
    for (int column = thread_in_block(); column < state.columns; column += block_size()) {
      state.distances[column] = far<Dual>;
      state.via[column] = 0;
    }
  }

  template <class Offer>
  __device__ NearestColumn<Dual> relax(int row, Offer offer) {
    Ranked least =
        state_.columns <= block_size() ? relax_own<1>(row, offer) : relax_own<2>(row, offer);
    __shared__ Ranked of_warps[2][warp_size];
    turn_ ^= 1;
    least = least_in_warp({least});
    if (lane_index() == 0) of_warps[turn_][warp_in_block()] = least;
    __syncthreads();
    least = least_in_warp({of_warps[turn_][lane_index() & (block_size() / warp_size - 1)]});
    const auto column = static_cast<int>(least.tag & ~matched_bit);
    return {std::bit_cast<Dual>(least.key), column,
            least.tag != no_tag ? state_.row_of[column] : unmatched};
  }

  __device__ void settle(NearestColumn<Dual> nearest) const {
    if ((nearest.column & (block_size() - 1)) == thread_in_block())
      state_.via[nearest.column] ^= -1;
  }

  __device__ static void finish() {}

 private:
  /// Each thread loads for several columns before it stores for any.
  template <int Together, class Offer>
  __device__ Ranked relax_own(int row, Offer offer) const {
    Ranked least{key_of(far<Dual>), no_tag};
    for (int first = thread_in_block(); first < state_.columns; first += Together * block_size()) {
      Dual offers[Together];
      Dual distances[Together];
      unsigned tags[Together];
#pragma unroll
      for (int k = 0; k < Together; ++k) {
        const int column =
            first + k * block_size() < state_.columns ? first + k * block_size() : first;
        offers[k] = offer(column, state_.v[column]);
        distances[k] = state_.distances[column];
        tags[k] = state_.via[column] < 0
                      ? no_tag
                      : column | (state_.row_of[column] != unmatched ? matched_bit : 0);
      }
#pragma unroll
      for (int k = 0; k < Together; ++k) {
        const bool nearer = offers[k] < distances[k];  // never so for a settled column
        if (nearer) {
          state_.distances[tags[k] & ~matched_bit] = offers[k];
          state_.via[tags[k] & ~matched_bit] = row;
        }
        const Key key = key_of(tags[k] == no_tag ? far<Dual> : nearer ? offers[k] : distances[k]);
        if ((key < least.key) | ((key == least.key) & (tags[k] < least.tag)))
          least = {key, tags[k]};
      }
    }
    return least;
  }

  SearchState<Dual> state_;
  int turn_ = 0;
};

}  // namespace motes::matching
