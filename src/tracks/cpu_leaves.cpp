#include "tracks/cpu_leaves.hpp"

#include "core/simd.hpp"
#include "tracks/follower.hpp"
#include "tracks/seeds.hpp"

namespace motes::tracking {
namespace {

using Words = simd::Vec<uint32_t>;
constexpr int lanes = simd::lanes<uint32_t>;

/// One voter's hits in one slice.
struct Bitmap {
  /// Laid out twice, so that any turn of it is a run of words.
  alignas(64) uint32_t words[2 * phi_words + lanes];
  Slivers slivers[sliver_bins];

  MOTES_SHARED Words turned(int word, unsigned turn) const {
    const uint32_t* const from = words + word + turn / 32;
    return simd::load(from) >> turn % 32 | simd::load(from + 1) << 1 << (31 - turn % 32);
  }
};

class SliceSearch {
 public:
  SliceSearch(const Event& event, HitColumns columns, int32_t index)
      : event_(event), columns_(columns), index_(index), slice_(event.slices[index]) {}

  void run() {
    for (int voter = 0, empty = 0; voter < slice_.voter_count; ++voter) {
      empty += mark_hits(slice_.voters[voter], bitmaps_[voter]) ? 0 : 1;
      if (slice_.voter_count - empty < slice_.threshold) return;
    }
    for (int d0_index = 0; d0_index < slice_.d0_count; ++d0_index) {
      for (int first = 0; first < slice_.k_count; first += run_length)
        vote_along_k(first, d0_index);
    }
  }

 private:
  static constexpr int run_length = 16;

  /// Returns whether any hit lies in the slice.
  [[gnu::noinline]] bool mark_hits(const Voter voter, Bitmap& bitmap) const {
    const Range<int32_t> hits = voter.hits;
    uint64_t marks[phi_words];
    for (int i = 0; i < phi_words; i += lanes / 2) simd::store(marks + i, simd::Vec<uint64_t>{});
    for (int i = 0; i < sliver_bins; i += 2 * lanes)
      simd::store(bitmap.slivers + i, simd::Vec<Slivers>{});
    bool any = false;
    for (int32_t next = hits.begin; next < hits.end;) {
      constexpr int batch = 256;
      float phis[batch + 2 * lanes];
      float heights[batch + 2 * lanes];
      int count = 0;
      for (; next < hits.end && count < batch; next += lanes) {
        const auto height =
            slice_.height_above_axis(simd::load(columns_.r + next), simd::load(columns_.z + next));
        const simd::Mask inside = simd::less(simd::abs(height), simd::broadcast(voter.reach)) &
                                  simd::first_lanes(hits.end - next);
        simd::store_compressed(phis + count, simd::load(columns_.phi + next), inside);
        simd::store_compressed(heights + count, height, inside);
        count += simd::count(inside);
      }
      // Whole vectors, for the compiler to vectorise.
      simd::store(phis + count, simd::Vec<float>{});
      simd::store(heights + count, simd::Vec<float>{});
      int firsts[batch + 2 * lanes];
      int lasts[batch + 2 * lanes];
      uint32_t slivers[batch + 2 * lanes];
      for (int i = 0; i < round_up(count, lanes); ++i) {
        firsts[i] = Marks::of(voter, phis[i]).first;
        lasts[i] = Marks::of(voter, phis[i]).last;
        slivers[i] = slice_.slivers_of(voter, event_.setup.pivot, heights[i]);
      }
      for (int i = 0; i < count; ++i) {
        const auto first = static_cast<unsigned>(firsts[i]);
        const auto last = static_cast<unsigned>(lasts[i]);
        marks[first / 32 % phi_words] |= Marks{firsts[i], lasts[i]}.bits();
        bitmap.slivers[first / 2 % sliver_bins] |= slivers[i];
        bitmap.slivers[last / 2 % sliver_bins] |= slivers[i];
        if (voter.smear <= 1) continue;
        for (unsigned pair = first / 2 + 1; pair < last / 2; ++pair)
          bitmap.slivers[pair % sliver_bins] |= slivers[i];
      }
      any |= count > 0;
    }
    for (int word = 1; word < phi_words; ++word) {
      bitmap.words[word] = static_cast<uint32_t>(marks[word] | marks[word - 1] >> 32);
    }
    bitmap.words[0] = static_cast<uint32_t>(marks[0] | marks[phi_words - 1] >> 32);
    for (int word = 0; word <= phi_words; word += lanes) {
      simd::store(bitmap.words + phi_words + word, simd::load(bitmap.words + word));
    }
    return any;
  }

  void vote_along_k(int first, int d0_index) {
    const float d0 = slice_.d0_at(d0_index);
    for (int voter = 0; voter < slice_.voter_count; ++voter) {
      for (int i = 0; i < run_length; ++i) {
        turns_[voter][i] = slice_.turn(slice_.voters[voter], slice_.k_at(first + i), d0);
      }
    }
    // Listed first and visited afterwards, which spares a mispredicted branch for each pattern.
    uint32_t peaks[run_length * phi_words + lanes];
    uint32_t places[run_length * phi_words + lanes];
    int count = 0;
    for (int i = 0; i < std::min(run_length, slice_.k_count - first); ++i) {
      constexpr int together = simd::isa == Isa::avx512 ? 4 : 2;  // as many as the registers hold
      for (int word = 0; word < phi_words; word += together * lanes) {
        Tally<Words> tallies[together];
        for (Tally<Words>& tally : tallies) tally = Tally<Words>(slice_.threshold);
        for (int voter = 0; voter < slice_.voter_count; ++voter) {
#pragma GCC unroll 4
          for (int part = 0; part < together; ++part) {
            tallies[part].add(bitmaps_[voter].turned(word + part * lanes, turns_[voter][i]));
          }
        }
#pragma GCC unroll 4
        for (int part = 0; part < together; ++part) {
          const Words found = thinned(tallies[part].reached());
          const simd::Mask mask = simd::sign_bits(found != 0);
          simd::store_compressed(peaks + count, found, mask);
          simd::store_compressed(
              places + count,
              simd::lane_numbers<uint32_t>() + (i * phi_words + word + part * lanes), mask);
          count += simd::count(mask);
        }
      }
    }
    for (int peak = 0; peak < count; ++peak) {
      const int i = static_cast<int>(places[peak] / phi_words);
      simd::for_each_bit(peaks[peak], [&](int bit) {
        const int bin = static_cast<int>(places[peak] % phi_words) * 32 + bit;
        const int anchor = confirm(slice_, [&](int voter) {
          return bitmaps_[voter].slivers[(bin + turns_[voter][i]) / 2 % sliver_bins];
        });
        if (anchor != none) sow_candidate(Candidate::of(index_, first + i, d0_index, bin, anchor));
      });
    }
  }

  [[gnu::noinline]] void sow_candidate(Candidate candidate) const { sow(event_, candidate); }

  const Event& event_;
  HitColumns columns_;
  int32_t index_;
  const Slice slice_;
  Bitmap bitmaps_[most_voters];
  unsigned turns_[most_voters][run_length];
};

void search_slice(const Event& event, HitColumns columns, int32_t index) {
  if (event.slices[index].k_count > 0) SliceSearch(event, columns, index).run();
}

void follow(const Event& event, Trail& trail) {
  Follower(event, trail).run();
  for (int step = 0; step < trail.length; ++step) find_twin(event, trail, step);
}

}  // namespace

template <Isa>
Leaves Leaves::build() {
  return {tracking::search_slice, tracking::follow};
}

template Leaves Leaves::build<simd::isa>();

}  // namespace motes::tracking
