// A block counts the votes of one tile in shared memory, a lane to each column, and lists its peaks.
#pragma once

#include "hough/cuda_slices.cuh"

namespace motes::hough {

/// Unsorted peaks. Each slice has a region of its own: exact once the counts are known, and before
/// that a guess from its number of hits.
struct PeakLists {
  static constexpr int guess_per_hit = 8;

  Peak* peaks;
  const int64_t* exact_starts;
  int guess_per_slice;

  __device__ int64_t start(const Slices& slices, int slice) const {
    if (exact_starts != nullptr) return exact_starts[slice];
    return int64_t{slices.starts[slice]} * guess_per_hit + int64_t{slice} * guess_per_slice;
  }
};

/// A band of ρ rows of a tile. Counters are as narrow as the number of voters allows, so that one
/// band usually covers the tile.
class Band {
 public:
  static constexpr int most_rows = warp_size * warp_size;  // one bit each in `hot`

  __device__ Band(uint32_t* words, int word_count, uint32_t* hot, int voters)
      : words_(words), hot_(hot), packing_(voters < 1 << 8 ? 2 : (voters < 1 << 16 ? 1 : 0)) {
    height_ = min(word_count / tile_columns << packing_, most_rows);
  }

  __device__ int height() const { return height_; }

  __device__ void clear(int rows) {
    const int quads = (((rows - 1) >> packing_) + 1) * tile_columns / 4;
    for (int i = thread_in_block(); i < quads; i += block_size()) {
      reinterpret_cast<uint4*>(words_)[i] = {};
    }
    if (threadIdx.x < warp_size) hot_[threadIdx.x] = 0;
  }

  /// Votes in this lane's column. A row turns hot when a cell of it reaches the threshold.
  __device__ void vote(int row, int threshold) {
    const uint32_t before = atomicAdd(&word(row, lane_index()), 1U << shift(row));
    if (field(before, row) + 1 == threshold) atomicOr(&hot_[row % warp_size], 1U << row / warp_size);
  }

  __device__ uint32_t votes(int row, int column) const { return field(word(row, column), row); }

  /// Shares the hot rows among the warps. Peaks crowd in the first rows, so they are interleaved.
  template <class Visit>
  __device__ void for_each_hot_row(Visit visit) const {
    for (int offset = warp_in_block(); offset < warp_size; offset += block_size() / warp_size) {
      for (uint32_t bits = hot_[offset]; bits != 0; bits &= bits - 1) {
        visit(lowest_bit(bits) * warp_size + offset);
      }
    }
  }

 private:
  __device__ uint32_t& word(int row, int column) const {
    return words_[(row >> packing_) * tile_columns + column];
  }
  __device__ int shift(int row) const { return (row << (5 - packing_)) & 31; }
  __device__ uint32_t field(uint32_t word, int row) const {
    return word >> shift(row) & ~0U >> (32 - (32 >> packing_));
  }

  uint32_t* words_;
  uint32_t* hot_;
  int packing_;  // log2 of the counters in a word
  int height_;
};

struct TileVoter {
  const Transform& transform;
  const Hit<float>* hits;
  int hit_count;
  int tile;

  __device__ bool can_vote(const TileBounds& bounds, int index, Hit<float>& hit) const {
    if (index >= hit_count) return false;
    hit = hits[index];
    const auto reach = bounds.reach(hit);
    return reach.least <= hit.half_square() && hit.half_square() <= reach.most;
  }

  __device__ int count_voters() const {
    const TileBounds bounds = transform.bounds(tile, {0, transform.rho_bins});
    int voters = 0;
    for (int first = 0; first < hit_count; first += block_size()) {
      Hit<float> hit{};
      voters += __syncthreads_count(can_vote(bounds, first + thread_in_block(), hit) ? 1 : 0);
    }
    return voters;
  }

  __device__ void vote(Band& band, Range<int> rows) const {
    const TileBounds bounds = transform.bounds(tile, rows);
    const float cosine = transform.cosines[tile * tile_step + lane_index()];
    const float sine = transform.sines[tile * tile_step + lane_index()];
    // Neighbouring hits tend to vote together, so they go to different warps.
    const int own = lane_index() * (block_size() / warp_size) + warp_in_block();
    for (int first = 0; first < hit_count; first += block_size()) {
      Hit<float> held{};
      for (unsigned left = ballot(can_vote(bounds, first + own, held)); left != 0;
           left &= left - 1) {
        const Hit<float> hit{from_lane(held.x, lowest_bit(left)), from_lane(held.y, lowest_bit(left))};
        const float rho = Transform::rho_of(hit, cosine, sine);
        if (rho > transform.rho_min && rho <= transform.rho_max) {
          const int row = static_cast<int>(transform.fractional_bin(rho));
          if (rows.begin <= row && row < rows.end) band.vote(row - rows.begin, transform.threshold);
        }
      }
    }
  }

  /// Calls `visit(peak, rank)` on each lane that has a peak, and returns how many the warp has.
  template <class Visit>
  __device__ int for_each_peak(const Band& band, Range<int> rows, Visit visit) const {
    const int column = lane_index();
    const bool owned = transform.owns(tile, column);
    int found = 0;
    band.for_each_hot_row([&](int row) {
      if (row == 0 || row == rows.size() - 1) return;
      const uint32_t votes = band.votes(row, column);
      const bool is_peak =
          owned && votes >= transform.threshold &&
          is_local_maximum(votes, band.votes(row - 1, column), band.votes(row + 1, column),
                           band.votes(row, column - 1), band.votes(row, column + 1));
      const unsigned peaks = ballot(is_peak);
      if (is_peak) {
        visit(Peak{transform.cell_of(tile, rows.begin + row, column), static_cast<int32_t>(votes)},
              found + rank_in(peaks));
      }
      found += __popc(peaks);
    });
    return found;
  }
};

/// Claims room in the slice's list with one global atomic for the whole block, and fills it.
__device__ inline void list_peaks(const TileVoter& voter, const Band& band, Range<int> rows,
                                  int slice, const Slices& slices, const PeakLists& lists,
                                  int& claimed) {
  const int64_t start = lists.start(slices, slice);
  const int64_t room = lists.start(slices, slice + 1) - start;
  const int found = voter.for_each_peak(band, rows, [](Peak, int) {});
  int first = 0;
  if (lane_index() == 0 && found > 0) first = atomicAdd(&claimed, found);
  if (__syncthreads_or(found) == 0) return;
  if (threadIdx.x == 0) claimed = atomicAdd(&slices.peak_counts[slice], claimed);
  __syncthreads();
  if (found == 0) return;

  first = from_lane(first, 0) + claimed;
  if (first + found > room) {
    slices.status->out_of_room = 1;
    return;
  }
  voter.for_each_peak(band, rows, [&](Peak peak, int rank) { lists.peaks[start + first + rank] = peak; });
}

inline constexpr int most_voting_threads = 512;

static __global__ void __launch_bounds__(most_voting_threads, 3)
    vote_in_tiles(const __grid_constant__ Transform transform, Slices slices, PeakLists lists,
                  int first_slice, int word_count, const int* stop) {
  extern __shared__ uint4 counter_words[];
  __shared__ uint32_t hot_rows[warp_size];
  __shared__ int claimed;

  const int slice = first_slice + block_index() / transform.tiles();
  const int32_t start = slices.starts[slice];
  const TileVoter voter{transform, slices.hits + start, slices.starts[slice + 1] - start,
                        block_index() % transform.tiles()};
  if (stop != nullptr && __syncthreads_or(load_fresh(stop)) != 0) return;
  const int voters = voter.count_voters();
  if (voters < transform.threshold) return;

  Band band(reinterpret_cast<uint32_t*>(counter_words), word_count, hot_rows, voters);
  // Bands overlap by the two rows that cannot be tested.
  for (int first = 0; first + 2 < transform.rho_bins; first += band.height() - 2) {
    const Range<int> rows{first, min(first + band.height(), transform.rho_bins)};
    if (first > 0) __syncthreads();
    band.clear(rows.size());
    if (threadIdx.x == 0) claimed = 0;
    __syncthreads();
    voter.vote(band, rows);
    __syncthreads();
    list_peaks(voter, band, rows, slice, slices, lists, claimed);
  }
}

}  // namespace motes::hough
