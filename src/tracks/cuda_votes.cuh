// A block votes in one slice, with its bitmaps in shared memory.
#pragma once

#include "core/cuda/warp.cuh"
#include "tracks/seeds.hpp"

namespace motes::tracking {

using namespace cuda;

struct CandidateList {
  Candidate* items;
  int64_t capacity;
  int64_t* wanted;

  __device__ int64_t size() const { return min(*wanted, capacity); }
};

inline constexpr int voting_threads = 256;

/// With `SowsSurplus`, candidates that the list has no room for are sown at once. That takes more
/// registers, but copes with any event.
template <bool SowsSurplus>
class BlockVote {
 public:
  /// A thread for each pattern's turn at each voter.
  static constexpr int run_length = 24;
  static_assert(run_length * most_voters <= voting_threads);

  struct Storage {
    Slice slice;
    uint32_t bitmaps[most_voters][phi_words];
    union alignas(16) {
      Slivers single[most_voters][sliver_bins];
      uint32_t paired[most_voters][sliver_bins / 2];
    } slivers;
    int turns[2][run_length][most_voters];
  };

  __device__ BlockVote(const Event& event, CandidateList list, Storage& storage)
      : event_(event), list_(list), storage_(storage), slice_(storage.slice) {}

  __device__ void run(const int* stop) {
    start();
    if (__syncthreads_or(threadIdx.x == 0 && load_fresh(stop) != 0) != 0 || slice_.k_count == 0)
      return;
    mark_hits();
    const int patterns = slice_.k_count * slice_.d0_count;
    for (int first = 0, half = 0; first < patterns; first += run_length, half ^= 1) {
      const int count = min(run_length, patterns - first);
      const int own = thread_in_block() / most_voters;
      const int voter = thread_in_block() % most_voters;
      if (own < count && voter < slice_.voter_count) {
        storage_.turns[half][own][voter] =
            slice_.turn(slice_.voters[voter], slice_.k_at((first + own) % slice_.k_count),
                        slice_.d0_at((first + own) / slice_.k_count));
      }
      if (__syncthreads_or(SowsSurplus && threadIdx.x == 0 && load_fresh(stop) != 0) != 0) return;
      for (int i = thread_in_block() / phi_words; i < count; i += voting_threads / phi_words) {
        vote(first + i, storage_.turns[half][i], thread_in_block() % phi_words);
      }
    }
  }

 private:
  __device__ void start() {
    const Slice& slice = event_.slices[blockIdx.x];
    static_assert(sizeof(Slice) / 4 <= voting_threads);
    if (threadIdx.x < sizeof(Slice) / 4) {
      reinterpret_cast<int*>(&storage_.slice)[threadIdx.x] =
          reinterpret_cast<const int*>(&slice)[threadIdx.x];
    }
    for (int i = thread_in_block(); i < most_voters * phi_words; i += voting_threads) {
      storage_.bitmaps[i / phi_words][i % phi_words] = 0;
    }
    for (int i = thread_in_block(); i < most_voters * sliver_bins / 8; i += voting_threads) {
      reinterpret_cast<int4*>(&storage_.slivers)[i] = {};
    }
  }

  /// The voters' hits are taken as one list, a few to a thread, so that their loads overlap.
  __device__ void mark_hits() {
    constexpr int in_flight = 4;
    int voter = 0;
    int32_t index = slice_.voters[0].hits.begin + thread_in_block();
    while (voter < slice_.voter_count) {
      Hit hits[in_flight];
      int voters[in_flight];
#pragma unroll
      for (int k = 0; k < in_flight; ++k, index += voting_threads) {
        while (voter < slice_.voter_count && index >= slice_.voters[voter].hits.end) {
          index -= slice_.voters[voter].hits.end;
          index += slice_.voters[min(++voter, most_voters - 1)].hits.begin;
        }
        voters[k] = voter;
        if (voter < slice_.voter_count) hits[k] = event_.grid.hits[index];
      }
#pragma unroll
      for (int k = 0; k < in_flight; ++k) {
        if (voters[k] < slice_.voter_count) mark(voters[k], hits[k]);
      }
    }
  }

  __device__ void mark(int number, const Hit& hit) {
    const Voter& voter = slice_.voters[number];
    const float height = slice_.height_above_axis(hit.r, hit.z);
    if (!(fabsf(height) < voter.reach)) return;
    const Marks marks = Marks::of(voter, hit.phi);
    const uint32_t slivers = slice_.slivers_of(voter, event_.setup.pivot, height);
    const uint64_t bits = marks.bits();
    const unsigned word = static_cast<unsigned>(marks.first) / 32;
    atomicOr(&storage_.bitmaps[number][word % phi_words], static_cast<uint32_t>(bits));
    if (bits >> 32 != 0) {
      atomicOr(&storage_.bitmaps[number][(word + 1) % phi_words],
               static_cast<uint32_t>(bits >> 32));
    }
    for (unsigned bin = marks.first / 2; bin <= marks.last / 2; ++bin) {
      atomicOr(&storage_.slivers.paired[number][bin % sliver_bins / 2], slivers << bin % 2 * 16);
    }
  }

  __device__ void vote(int pattern, const int* turns, unsigned word) const {
    Tally<uint32_t> tally(slice_.threshold);
    for (int voter = 0; voter < slice_.voter_count; ++voter) {
      const unsigned turn = turns[voter];
      const uint32_t* const bitmap = storage_.bitmaps[voter];
      tally.add(__funnelshift_r(bitmap[(word + turn / 32) % phi_words],
                                bitmap[(word + turn / 32 + 1) % phi_words], turn));
    }
    for (uint32_t peaks = thinned(tally.reached()); peaks != 0; peaks &= peaks - 1) {
      const unsigned bin = 32 * word + lowest_bit(peaks);
      const int anchor = confirm(slice_, [&](int voter) {
        return storage_.slivers.single[voter][(bin + turns[voter]) / 2 % sliver_bins];
      });
      if (anchor == none) continue;
      const Candidate candidate =
          Candidate::of(block_index(), pattern % slice_.k_count, pattern / slice_.k_count,
                        static_cast<int>(bin), anchor);
      const int64_t place = atomic_add(list_.wanted, 1);
      if (place < list_.capacity) {
        list_.items[place] = candidate;
      } else if constexpr (SowsSurplus) {
        sow(event_, candidate);
      }
    }
  }

  const Event& event_;
  CandidateList list_;
  Storage& storage_;
  const Slice& slice_;
};

template <bool SowsSurplus>
__global__ void __launch_bounds__(voting_threads, SowsSurplus ? 2 : 6)
    vote_in_slices(const __grid_constant__ Event event, CandidateList list, const int* stop) {
  using Storage = typename BlockVote<SowsSurplus>::Storage;
  alignas(Storage) __shared__ std::byte storage[sizeof(Storage)];  // which no constructor may fill
  BlockVote<SowsSurplus>(event, list, reinterpret_cast<Storage&>(storage)).run(stop);
}

}  // namespace motes::tracking
