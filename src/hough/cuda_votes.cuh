// A block counts the votes of one tile in shared memory, a lane to each column, and lists its
// peaks.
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
/// band usually covers the tile. `Packing` is the log2 of the counters in a word.
template <int Packing>
class Band {
 public:
  static constexpr int most_rows = warp_size * warp_size;  // one bit each in `hot`

  __device__ Band(uint32_t* words, int word_count, uint32_t* hot)
      : words_(words), hot_(hot), height_(min(word_count / tile_columns << Packing, most_rows)) {}

  __device__ int height() const { return height_; }

  __device__ void clear(int rows) {
    const int quads = (((rows - 1) >> Packing) + 1) * tile_columns / 4;
#pragma unroll 8
    for (int i = thread_in_block(); i < quads; i += block_size()) {
      reinterpret_cast<uint4*>(words_)[i] = {};
    }
    if (threadIdx.x < warp_size) hot_[threadIdx.x] = 0;
  }

  /// Votes in this lane's column. A row turns hot when a cell of it reaches the threshold.
  __device__ void vote(unsigned row, unsigned threshold) {
    const uint32_t before = atomicAdd(&word(row, lane_index()), 1U << shift(row));
    if (field(before, row) == threshold - 1) {
      atomicOr(&hot_[row % warp_size], 1U << row / warp_size);
    }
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
  __device__ uint32_t& word(unsigned row, int column) const {
    return words_[(row >> Packing) * tile_columns + column];
  }
  __device__ static unsigned shift(unsigned row) { return (row << (5 - Packing)) & 31; }
  __device__ static uint32_t field(uint32_t word, unsigned row) {
    return word >> shift(row) & ~0U >> (32 - (32 >> Packing));
  }

  uint32_t* words_;
  uint32_t* hot_;
  int height_;
};

struct TileVoter {
  const Transform& transform;
  const Hit<float>* hits;
  int hit_count;
  int tile;
  float cosine;  // of this lane's column
  float sine;
  Hit<float>* listed;  // room for two hits for each thread
  int* list_end;       // counts on from one list to the next
  int next_hit = 0;
  int list_begin = 0;
  int listed_count = 0;

  /// Lists the next hits that may vote in `rows`, until the list may fill or the hits end.
  __device__ void list_voters(Range<int> rows) {
    const TileBounds bounds = transform.bounds(tile, rows);
    list_begin += listed_count;
    for (listed_count = 0; next_hit < hit_count && listed_count <= block_size();
         next_hit += block_size()) {
      bool may_vote = false;
      if (next_hit + thread_in_block() < hit_count) {
        const Hit<float> hit = hits[next_hit + thread_in_block()];
        const auto reach = bounds.reach(hit);
        may_vote = reach.least <= hit.half_square() && hit.half_square() <= reach.most;
        if (may_vote) listed[atomicAdd(list_end, 1) - list_begin] = hit;
      }
      listed_count += __syncthreads_count(may_vote ? 1 : 0);
    }
  }

  __device__ int most_voters() const { return listed_count + max(hit_count - next_hit, 0); }

  template <class Band>
  __device__ void vote(Band& band, Range<int> rows) const {
    const auto fused = [](float a, float b, float c) { return __fmaf_rn(a, b, c); };
#pragma unroll 2
    for (int i = warp_in_block(); i < listed_count; i += block_size() / warp_size) {
      const float rho = Transform::rho_of(listed[i], cosine, sine);
      const auto row = static_cast<unsigned>(
          static_cast<int>(transform.fractional_bin<true>(rho, fused)) - rows.begin);
      if (rho > transform.rho_min && rho <= transform.rho_max && row < rows.size()) {
        band.vote(row, transform.threshold);
      }
    }
  }

  template <class Band, class Visit>
  __device__ void for_each_peak(const Band& band, Range<int> rows, Visit visit) const {
    const int column = lane_index();
    if (!transform.owns(tile, column)) return;
    band.for_each_hot_row([&](int row) {
      if (row == 0 || row == rows.size() - 1) return;
      const uint32_t votes = band.votes(row, column);
      if (votes >= transform.threshold &&
          0 != is_local_maximum(votes, band.votes(row - 1, column), band.votes(row + 1, column),
                                band.votes(row, column - 1), band.votes(row, column + 1))) {
        visit(Peak{transform.cell_of(tile, rows.begin + row, column), static_cast<int32_t>(votes)});
      }
    });
  }
};

/// Peaks wait where the voters were, so that whole warps append them: the compiler makes one atomic
/// of a warp's.
template <class Band>
__device__ void list_peaks(const TileVoter& voter, const Band& band, Range<int> rows, int slice,
                           const Slices& slices, const PeakLists& lists, int& found) {
  static_assert(sizeof(Peak) == sizeof(Hit<float>));
  auto* const waiting = reinterpret_cast<Peak*>(voter.listed);
  const int most_waiting = 2 * block_size();
  const auto append = [&](Peak peak) {
    const int64_t place = lists.start(slices, slice) + atomicAdd(&slices.peak_counts[slice], 1);
    if (place < lists.start(slices, slice + 1)) {
      lists.peaks[place] = peak;
    } else {
      slices.status->out_of_room = 1;
    }
  };
  voter.for_each_peak(band, rows, [&](Peak peak) {
    const int place = atomicAdd(&found, 1);
    if (place >= most_waiting) return append(peak);
    waiting[place] = peak;
  });
  __syncthreads();
  for (int i = thread_in_block(); i < min(found, most_waiting); i += block_size()) {
    append(waiting[i]);
  }
}

/// The first voters have been listed.
template <class Band>
__device__ void search_bands(TileVoter& voter, Band band, int slice, const Slices& slices,
                             const PeakLists& lists) {
  __shared__ int found;
  const Transform& transform = voter.transform;
  // Bands overlap by the two rows that cannot be tested.
  for (int first = 0; first + 2 < transform.rho_bins; first += band.height() - 2) {
    const Range<int> rows{first, min(first + band.height(), transform.rho_bins)};
    if (first > 0) {
      __syncthreads();
      voter.next_hit = 0;
      voter.list_voters(rows);
    }
    band.clear(rows.size());
    if (threadIdx.x == 0) found = 0;
    for (__syncthreads();; voter.list_voters(rows)) {
      voter.vote(band, rows);
      __syncthreads();
      if (voter.next_hit >= voter.hit_count) break;
    }
    list_peaks(voter, band, rows, slice, slices, lists, found);
  }
}

inline constexpr int most_voting_threads = 512;

/// Shared memory holds `word_count` words of counters, and then the list of voters.
static __global__ void __launch_bounds__(most_voting_threads, 3)
    vote_in_tiles(const __grid_constant__ Transform transform, Slices slices, PeakLists lists,
                  int word_count, const int* stop) {
  extern __shared__ uint4 tile_memory[];
  __shared__ uint32_t hot_rows[warp_size];
  __shared__ int list_end;
  if (threadIdx.x == 0) list_end = 0;
  // Slices vary fastest, so that no busy one is left to the end.
  const int slice = block_index();
  const auto tile = static_cast<int>(blockIdx.y);
  const float cosine = transform.cosines[tile * tile_step + lane_index()];
  const float sine = transform.sines[tile * tile_step + lane_index()];
  await_previous_kernel();

  auto* const words = reinterpret_cast<uint32_t*>(tile_memory);
  const int32_t start = slices.starts[slice];
  TileVoter voter{transform,
                  slices.hits + start,
                  slices.starts[slice + 1] - start,
                  tile,
                  cosine,
                  sine,
                  reinterpret_cast<Hit<float>*>(words + word_count),
                  &list_end};
  if (voter.hit_count < transform.threshold ||
      __syncthreads_or(stop != nullptr ? load_fresh(stop) : 0) != 0) {
    return;
  }
  voter.list_voters({0, transform.rho_bins});
  const int voters = voter.most_voters();
  if (voters < transform.threshold) return;
  if (voters < 1 << 8) {
    search_bands(voter, Band<2>(words, word_count, hot_rows), slice, slices, lists);
  } else if (voters < 1 << 16) {
    search_bands(voter, Band<1>(words, word_count, hot_rows), slice, slices, lists);
  } else {
    search_bands(voter, Band<0>(words, word_count, hot_rows), slice, slices, lists);
  }
}

}  // namespace motes::hough
