// What linking does round the search and the assignment, each as a function of an index.
#pragma once

#include "core/atomics.hpp"
#include "core/for_each.hpp"

namespace motes::linking {

/// Copies rows as doubles. `order` may be null.
template <class T>
struct GatherPositions {
  const T* from;
  const int32_t* order;
  int width;
  double* to;

  MOTES_SHARED void operator()(int64_t row) const {
    const int64_t source = order != nullptr ? order[row] : row;
    for (int axis = 0; axis < width; ++axis) to[row * width + axis] = from[source * width + axis];
  }
};

/// Makes an ellipsoid of ranges a unit ball.
struct DivideByRanges {
  const double* from;
  const double* ranges;
  int width;
  double* to;

  MOTES_SHARED void operator()(int64_t i) const { to[i] = from[i] / ranges[i % width]; }
};

struct Sources {
  int64_t count;
  double* positions;
  int64_t* tracks;
  int64_t* frames;
};

/// For each source, the points within its range. Costs are squared lengths.
struct Candidates {
  const int64_t* offsets;
  const int32_t* targets;
  double* costs;
  int64_t count;
  double limit;

  /// The limit, if the two are out of range.
  MOTES_SHARED double cost_of(int64_t source, int64_t target) const {
    double cost = limit;
    for (int64_t entry = offsets[source]; entry < offsets[source + 1]; ++entry) {
      cost = std::min(cost, targets[entry] == target ? costs[entry] : limit);
    }
    return cost;
  }
};

struct PriceCandidates {
  Candidates candidates;
  const double *from, *points;
  const double* vectors;  // only with a cell
  int width;
  /// A power of two, which keeps squares in range at any scale.
  double scale;
  const int64_t* source_frames;
  int64_t earliest_frame;

  MOTES_SHARED void operator()(int64_t source) const {
    const bool has_expired = source_frames[source] < earliest_frame;
    for (int64_t entry = candidates.offsets[source]; entry < candidates.offsets[source + 1];
         ++entry) {
      double squared = 0;
      const double* const target = points + int64_t{candidates.targets[entry]} * width;
      for (int axis = 0; axis < width; ++axis) {
        const double step = vectors != nullptr ? vectors[entry * width + axis]
                                               : target[axis] - from[source * width + axis];
        squared += square(step * scale);
      }
      candidates.costs[entry] =
          has_expired ? unbounded<double> : std::min(squared, candidates.limit);
    }
  }
};

struct Matching {
  const int64_t* target_of;
  const int64_t* source_of;
  const double *source_duals, *target_duals;
  /// For each source: the cost of its link, or else the limit.
  double* paid;
};

/// The cost of all links so far is counted in these parts of the limit, so that order cannot
/// matter.
inline constexpr double parts_per_limit = 0x1p20;

/// Notes what each source pays, and whether it is still a source afterwards. Its tally is the cost.
struct Settle {
  double limit;
  Matching matching;
  Sources sources;
  int64_t earliest_next_frame;
  int32_t* numbers;
  bool* stays;

  MOTES_SHARED Tallies<1> operator()(int64_t source) const {
    const int64_t target = matching.target_of[source];
    // The duals of a link add up to its cost, less the limit.
    const double gain =
        target >= 0 ? matching.source_duals[source] + matching.target_duals[target] : 0;
    const double paid = matching.paid[source] = std::max(limit + gain, 0.0);
    numbers[source] = static_cast<int32_t>(source);
    stays[source] = target < 0 && sources.frames[source] >= earliest_next_frame;
    return {target >= 0 ? static_cast<int64_t>(paid * (parts_per_limit / limit)) : 0};
  }
};

struct MarkNewTracks {
  const int64_t* source_of;
  int32_t* numbers;
  bool* is_new;

  MOTES_SHARED void operator()(int64_t target) const {
    numbers[target] = static_cast<int32_t>(target);
    is_new[target] = source_of[target] < 0;
  }
};

/// A link has a close rival if a source could take another point, and the owner of that point take
/// its place or go without, for little more in all.
struct FlagRivals {
  /// In variances of a step along one axis. For Gaussian steps, the rival is then at least 8% as
  /// likely.
  static constexpr double margin = 5;

  Candidates candidates;
  Matching matching;
  const int64_t* total_cost;
  int64_t links;
  int width;
  int32_t* is_flagged;

  MOTES_SHARED bool needs_no_flag(int64_t target) const {
    return target < 0 || atomic_load(is_flagged + target) != 0;
  }

  MOTES_SHARED void operator()(int64_t source) const {
    const double variance = static_cast<double>(*total_cost) * candidates.limit /
                            (parts_per_limit * static_cast<double>(links * width));
    const int64_t own = matching.target_of[source];
    for (int64_t entry = candidates.offsets[source]; entry < candidates.offsets[source + 1];
         ++entry) {
      const int32_t target = candidates.targets[entry];
      if (target == own) continue;
      const int64_t owner = matching.source_of[target];
      double extra = candidates.costs[entry] - matching.paid[source];
      if (owner >= 0 && extra - matching.paid[owner] > margin * variance) continue;
      // In a crowd most links are soon flagged, which spares looking through the owner's row.
      if (needs_no_flag(own) && needs_no_flag(owner >= 0 ? target : -1)) continue;
      if (owner >= 0) extra += candidates.cost_of(owner, own) - matching.paid[owner];
      if (!(extra <= margin * variance)) continue;
      if (own >= 0) atomic_store(is_flagged + own, 1);
      if (owner >= 0) atomic_store(is_flagged + target, 1);
    }
  }
};

/// Gives each point its track, and makes it a source. New tracks have their numbers already.
struct WriteTracks {
  const int64_t* source_of;
  const int64_t* source_tracks;
  const int32_t* is_flagged;
  int64_t frame;
  Sources next;
  const int32_t* rows;  // may be null
  int64_t* tracks;
  bool* ambiguous;

  MOTES_SHARED void operator()(int64_t target) const {
    if (source_of[target] >= 0) next.tracks[target] = source_tracks[source_of[target]];
    next.frames[target] = frame;
    const int64_t row = rows != nullptr ? rows[target] : target;
    tracks[row] = next.tracks[target];
    ambiguous[row] = is_flagged[target] != 0;
  }
};

struct NumberNewTracks {
  const int32_t* targets;
  int64_t first_track;
  int64_t* tracks;

  MOTES_SHARED void operator()(int64_t i) const { tracks[targets[i]] = first_track + i; }
};

/// Appends the sources that were missed, but may yet come back.
struct CarrySources {
  Sources from;
  const int32_t* kept;
  int width;
  Sources to;
  int64_t first;

  MOTES_SHARED void operator()(int64_t i) const {
    const int64_t source = kept[i];
    to.tracks[first + i] = from.tracks[source];
    to.frames[first + i] = from.frames[source];
    for (int axis = 0; axis < width; ++axis) {
      to.positions[(first + i) * width + axis] = from.positions[source * width + axis];
    }
  }
};

struct CountFlags {
  const bool* flags;

  MOTES_SHARED Tallies<1> operator()(int64_t i) const { return {flags[i] ? 1 : 0}; }
};

/// Positive where a frame number is below the one before.
struct FrameDrop {
  const int64_t* frames;

  MOTES_SHARED double operator()(int64_t row) const {
    return frames[row + 1] < frames[row] ? 1 : 0;
  }
};

struct KeyByFrame {
  const int64_t* frames;
  int64_t least;
  uint64_t* keys;
  int32_t* rows;

  MOTES_SHARED void operator()(int64_t row) const {
    keys[row] = frames[row] - least;
    rows[row] = static_cast<int32_t>(row);
  }
};

/// Rows in the order of their frames. `order` may be null.
struct FrameOrder {
  const int64_t* frames;
  const int32_t* order;

  MOTES_SHARED int64_t frame_at(int64_t place) const {
    return frames[order != nullptr ? order[place] : place];
  }
};

struct MarkFrameStarts {
  FrameOrder rows;
  int32_t* places;
  bool* is_start;

  MOTES_SHARED void operator()(int64_t place) const {
    places[place] = static_cast<int32_t>(place);
    is_start[place] = place == 0 || rows.frame_at(place) != rows.frame_at(place - 1);
  }
};

struct ReadFrames {
  FrameOrder rows;
  const int32_t* places;
  int64_t* frames;

  MOTES_SHARED void operator()(int64_t i) const { frames[i] = rows.frame_at(places[i]); }
};

}  // namespace motes::linking
