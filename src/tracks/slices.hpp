// The Hough transform. A slice is a narrow wedge in (r, z), in which each of the first layers is a
// bitmap of φ. A pattern is a choice of k and d₀; turning each bitmap by the pattern's angle at
// that layer, and adding them bit by bit, counts the layers that lie on each of its 2,048 helices.
// One that gets enough is counted again in 16 thinner wedges, which rules out most chance
// alignments.
#pragma once

#include "tracks/hit_grid.hpp"

namespace motes::tracking {

inline constexpr int phi_bins = 2048;
inline constexpr int phi_words = phi_bins / 32;
inline constexpr float bins_per_radian = phi_bins / (2 * pi);
inline constexpr int most_voters = 10;
/// A seed has a hit in this many layers, unless fewer make a track.
inline constexpr int seed_layers = 4;

/// A slice is cut in four by z₀, and in four by slope. Each pair of bins has a bit for each sliver.
using Slivers = std::uint16_t;
inline constexpr int sliver_bins = phi_bins / 2;

/// A layer, as one slice sees it.
struct Voter {
  float r;
  /// How far in z a hit may lie from the axis of the slice, and of a sliver.
  float reach, sliver_reach;
  /// How far to either side, in bins, a hit marks the bitmap.
  float smear;
  /// The turn in bins for a unit of k, and of d₀.
  float turn_per_k, turn_per_d0;
  int surface;
  /// The rows that it can reach, and their hits in the grid.
  Range<int> rows;
  Range<int32_t> hits;
};

struct Slice {
  float z0, slope, z_step, slope_step;
  float slivers_per_mm;
  /// A helix's bin is its φ at about this radius.
  float middle_r;
  /// Over the voters, 1 / r is about `level` + `tilt` · r.
  float level, tilt;
  float k_step, d0_step;
  /// Zero for a slice that crosses too few layers.
  int k_count, d0_count;
  int threshold;
  int spare_votes;
  /// The angle by which a voter deflects the softest track.
  float kink;
  int voter_count;
  Voter voters[most_voters];

  MOTES_SHARED float k_at(int index) const { return centred(index, k_count) * k_step; }
  MOTES_SHARED float d0_at(int index) const { return centred(index, d0_count) * d0_step; }

  /// Bit `bin + turn` of a voter's bitmap counts for helix `bin`.
  MOTES_SHARED int turn(const Voter& voter, float k, float d0) const {
    const float bins = k * voter.turn_per_k + d0 * voter.turn_per_d0;
    const float squared = std::min(square(bins * (1 / bins_per_radian)), square(largest_sine));
    const float turn = bins * arc_per_sine(squared) + k * (middle_r * bins_per_radian);
    return static_cast<int>(nearest_whole(turn)) & (phi_bins - 1);
  }

  /// `V` is float or a vector of them.
  template <class V>
  MOTES_SHARED V height_above_axis(V r, V z) const {
    return z - z0 - slope * r;
  }

  /// The slivers that reach a hit at this height.
  MOTES_SHARED uint32_t slivers_of(const Voter& voter, float pivot, float height) const {
    const float reach = voter.sliver_reach * slivers_per_mm;
    uint32_t slivers = 0;
    for (int tilt = 0; tilt < 4; ++tilt) {
      const float place =
          (height - centred(tilt, 4) / 4 * slope_step * (voter.r - pivot)) * slivers_per_mm + 2.5F;
      const auto below = [](float edge) {
        return 1U << std::min(std::max(static_cast<int>(edge), 0), 4);
      };
      slivers |= (below(place + reach) - below(place - reach)) << 4 * tilt;
    }
    return slivers;
  }

  MOTES_SHARED static float centred(int index, int count) {
    return static_cast<float>(2 * index + 1 - count) / 2;
  }
};

/// The bins that a hit marks: at most 32, and not wrapped.
struct Marks {
  int first, last;

  MOTES_SHARED static Marks of(const Voter& voter, float phi) {
    const float bin = (phi + 3 * pi) * bins_per_radian;
    return {static_cast<int>(bin - voter.smear), static_cast<int>(bin + voter.smear)};
  }

  /// For the word that holds `first`, and the next.
  MOTES_SHARED uint64_t bits() const {
    return ((uint64_t{2} << (last - first)) - 1) << (first & 31);
  }
};

/// Counts votes for 32 helices in each lane of `Word`, with a bit of every count in each variable.
template <class Word>
class Tally {
 public:
  /// Starts so that reaching the threshold carries out of the third bit.
  MOTES_SHARED explicit Tally(int threshold = 1) {
    for (int bit = 0; bit < 3; ++bit) bits_[bit] = Word{} - ((8 - threshold) >> bit & 1U);
  }

  MOTES_SHARED void add(Word votes) {
    for (Word& bit : bits_) {
      const Word carry = bit & votes;
      bit ^= votes;
      votes = carry;
    }
    reached_ |= votes;
  }

  MOTES_SHARED Word reached() const { return reached_; }

 private:
  Word bits_[3];
  Word reached_{};
};

/// A helix that passed the threshold.
struct Candidate {
  int32_t slice;
  int16_t k_index, d0_index;
  int16_t bin;
  /// The voter to start a search from.
  int16_t anchor;

  MOTES_SHARED static Candidate of(int32_t slice, int k_index, int d0_index, int bin, int anchor) {
    const auto narrow = [](int value) { return static_cast<int16_t>(value); };
    return {slice, narrow(k_index), narrow(d0_index), narrow(bin), narrow(anchor)};
  }
};

/// Counts a helix's votes in each sliver, given `slivers_at(voter)`. Returns the anchor, or
/// `none`. The anchor lies far enough out to be in a quiet layer, but where even a short track has
/// a hit.
template <class SliversAt>
MOTES_SHARED int confirm(const Slice& slice, SliversAt slivers_at) {
  Tally<uint32_t> tally(slice.threshold);
  for (int voter = 0; voter < slice.voter_count; ++voter) tally.add(slivers_at(voter));
  const uint32_t passed = tally.reached();
  if (passed == 0) return none;
  int voter = 0;
  for (int votes = 0; voter < slice.voter_count - 1; ++voter) {
    votes += (slivers_at(voter) & passed) != 0 ? 1 : 0;
    if (votes == std::min(slice.threshold, int{seed_layers})) break;
  }
  return voter;
}

/// A track passes the threshold in a run of bins, of which one in four is enough.
template <class Word>
MOTES_SHARED Word thinned(Word reached) {
  return reached & (~(reached << 1) | (reached << 2 & reached << 3 & 0x88888888U));
}

}  // namespace motes::tracking
