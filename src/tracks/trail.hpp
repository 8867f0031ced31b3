// A track while it is being found, and the store of them.
#pragma once

#include "core/atomics.hpp"
#include "tracks/slices.hpp"

namespace motes::tracking {

/// A surface that a track crosses. Hits are indices into the grid, or `none`.
struct Step {
  int32_t hit;
  int16_t surface;
  bool is_hole = false;
  /// A second hit, where modules overlap.
  int32_t twin = none;
};

MOTES_SHARED int count_hits(uint64_t mask) {
  return count_bits(static_cast<uint32_t>(mask)) + count_bits(static_cast<uint32_t>(mask >> 32));
}

struct Trail {
  static constexpr int hash_bits = 43;

  /// Trails are ranked by this: the score, and then a hash of the seed.
  int64_t rank;
  Helix helix;  // a start for the fit
  enum class State : std::uint8_t { seed, undecided, kept, dropped } state;
  std::uint8_t length;
  /// The hits that better trails have taken, as a mask.
  uint64_t lost;
  /// From the inside out.
  Step steps[most_steps];

  /// A mask has two bits for each step: for its hit, and for its twin.
  static constexpr uint64_t without_twins = 0x5555'5555'5555'5555;

  /// The hits that are still this trail's, and pass a test. It has no branches, so that a GPU can
  /// have the tests' loads in flight together.
  template <class Test>
  MOTES_SHARED uint64_t own_hits_where(Test test) const {
    uint64_t mask = 0;
    for (int i = 0; i < length; ++i) {
      const Step step = steps[i];
      const bool first = (step.hit != none) & test(std::max(step.hit, 0));
      const bool second = (step.twin != none) & test(std::max(step.twin, 0));
      mask |= (uint64_t{first} | uint64_t{second} << 1) << 2 * i;
    }
    return mask & ~lost;
  }

  MOTES_SHARED uint64_t own_hits() const {
    return own_hits_where([](int32_t) { return true; });
  }

  template <class Visit>
  MOTES_SHARED void for_each_own_hit(Visit visit) const {
    for (int i = 0; i < length; ++i) {
      const Step step = steps[i];
      if (step.hit != none && (lost >> 2 * i & 1) == 0) visit(step.hit);
      if (step.twin != none && (lost >> 2 * i & 2) == 0) visit(step.twin);
    }
  }

  MOTES_SHARED int layer_count() const { return count_hits(own_hits() & without_twins); }
};

/// Keeps each distinct seed once.
struct TrailStore {
  Trail* trails;
  /// A hash set with twice `capacity` places, which starts as zeros.
  int64_t* seen;
  int64_t capacity;  // a power of two
  /// If this ends above `capacity`, seeds were lost, and the event must be searched again.
  int64_t* wanted;

  MOTES_SHARED int64_t size_if_complete() const { return *wanted <= capacity ? *wanted : 0; }

  /// Returns the place for a seed, or null if it is not needed.
  MOTES_SHARED Trail* reserve(uint64_t hash) const {
    constexpr int most_probes = 128;  // enough unless the store has overflowed
    const auto key = static_cast<int64_t>(hash | 1);
    for (int probe = 0; probe < most_probes; ++probe) {
      const int64_t found =
          atomic_replace(seen + (((hash >> 1) + probe) & (2 * capacity - 1)), 0, key);
      if (found == key) return nullptr;
      if (found == 0) break;
    }
    const int64_t place = atomic_add(wanted, 1);
    return place < capacity ? trails + place : nullptr;
  }
};

/// All that one event's search works on.
struct Event {
  Setup setup;
  const Slice* slices;
  HitGrid grid;
  TrailStore store;
};

}  // namespace motes::tracking
