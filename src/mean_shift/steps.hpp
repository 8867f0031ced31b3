// The steps around the climb, each a function of an index that runs on either device.
#pragma once

#include "core/atomics.hpp"
#include "mean_shift/rules.hpp"

namespace motes::shift {

/// Scaled and padded points.
struct Rows {
  double* values;
  Sets sets;
  int width;

  MOTES_SHARED double* operator[](int64_t row) const { return values + row * width; }
};

template <class T>
struct ScaleRows {
  const T* from;
  int dimensions;
  const Scale* scales;
  Rows to;

  MOTES_SHARED void operator()(int64_t row) const {
    const double per_length = scales[to.sets.set_of(row)].per_length;
    for (int axis = 0; axis < to.width; ++axis) {
      // Adding zero turns −0 into +0, so that equal rows have equal bits.
      to[row][axis] = axis < dimensions ? from[row * dimensions + axis] * per_length + 0.0 : 0;
    }
  }
};

/// Writes the listed rows, in the caller's units.
template <class T>
struct UnscaleRows {
  Rows from;
  const int32_t* list;
  const Scale* scales;
  int dimensions;
  T* to;

  MOTES_SHARED void operator()(int64_t i) const {
    const double per_length = scales[from.sets.set_of(list[i])].per_length;
    for (int axis = 0; axis < dimensions; ++axis) {
      to[i * dimensions + axis] = static_cast<T>(from[list[i]][axis] / per_length);
    }
  }
};

/// Numbers the rows, and flags those that have weight.
struct ListRows {
  const double* weights;  // may be null
  int32_t* list;
  bool* flags;

  MOTES_SHARED void operator()(int64_t row) const {
    list[row] = static_cast<int32_t>(row);
    flags[row] = weights == nullptr || weights[row] > 0;
  }
};

/// An open hash table of row numbers, in which equal rows of a set share a slot.
struct RowTable {
  static constexpr int32_t vacant = -1;

  Rows rows;
  int32_t* slots;
  uint64_t mask;

  /// Returns the slot, which ends up holding the first of the equal rows.
  MOTES_SHARED int32_t* insert(int32_t row) const {
    const int set = rows.sets.set_of(row);
    const Range own = rows.sets.rows_of(set);
    uint64_t hash = set;
    for (int axis = 0; axis < rows.width; ++axis) {
      hash = (hash ^ std::bit_cast<uint64_t>(rows[row][axis])) * 0x9e3779b97f4a7c15;
      hash ^= hash >> 32;
    }
    for (hash = hash * 0x9e3779b97f4a7c15 >> 31;; ++hash) {
      int32_t* const slot = &slots[hash & mask];
      int32_t held = atomic_load(slot);
      if (held == vacant) held = atomic_replace(slot, vacant, row);
      if (held == vacant) return slot;
      if (!own.contains(held) || !are_equal(row, held)) continue;
      for (int32_t seen = vacant; held > row && seen != held;) {
        seen = held;
        held = atomic_replace(slot, seen, row);
      }
      return slot;
    }
  }

  MOTES_SHARED bool are_equal(int32_t first, int32_t second) const {
    for (int axis = 0; axis < rows.width; ++axis) {
      if (rows[first][axis] != rows[second][axis]) return false;
    }
    return true;
  }
};

struct InsertRows {
  RowTable table;
  const int32_t* list;
  const Stage* stages;  // if not null, only climbing seeds go in
  int32_t** slots;

  MOTES_SHARED void operator()(int64_t i) const {
    const bool wanted = stages == nullptr || stages[list[i]] == Stage::climbing;
    slots[i] = wanted ? table.insert(list[i]) : nullptr;
  }
};

/// Points each inserted row at the first row that equals it, and flags the firsts.
struct FindLeaders {
  const int32_t* list;
  int32_t* const* slots;
  int32_t* leaders;
  bool* flags;

  MOTES_SHARED void operator()(int64_t i) const {
    flags[i] = slots[i] != nullptr && *slots[i] == list[i];
    if (slots[i] != nullptr) leaders[list[i]] = *slots[i];
  }
};

/// Gives each leader the weight of all the points that equal it.
struct PoolWeights {
  const int32_t* list;
  const int32_t* leaders;
  const double* weights;  // may be null
  int64_t* pooled;

  MOTES_SHARED void operator()(int64_t i) const {
    atomic_add(&pooled[leaders[list[i]]],
               weights == nullptr ? 1 : static_cast<int64_t>(weights[list[i]]));
  }
};

/// Finds where each set starts in a list of rows that is ordered by set.
struct FindSetBounds {
  Sets sets;
  const int32_t* list;
  int64_t length;
  int64_t* offsets;

  MOTES_SHARED void operator()(int64_t set) const {
    const int64_t first_row =
        set < sets.count ? sets.rows_of(static_cast<int>(set)).begin : sets.rows;
    offsets[set] = first_where(length, [&](int64_t i) { return list[i] >= first_row; });
  }
};

struct MakeCurveKeys {
  Rows rows;
  const int32_t* list;
  uint64_t* keys;
  CurveKey curve{rows.width};

  MOTES_SHARED void operator()(int64_t i) const {
    keys[i] = curve.of(rows[list[i]], rows.sets.set_of(list[i]));
  }
};

struct FillSupport {
  Rows points;
  const int32_t* list;
  const Scale* scales;
  const int64_t* pooled;  // for exact sums
  const double* weights;  // for ordered sums; may be null
  double per_weight;
  Support support;

  MOTES_SHARED void operator()(int64_t i) const {
    const int32_t row = list[i];
    const int width = support.width;
    for (int axis = 0; axis < width; ++axis) support.column(axis)[i] = points[row][axis];
    if (support.summing != Summing::exact) {
      support.column(width)[i] = weights == nullptr ? 1 : weights[row] * per_weight;
      return;
    }
    const Scale& scale = scales[points.sets.set_of(row)];
    for (int axis = 0; axis < width; ++axis) {
      support.column(width + axis)[i] =
          std::bit_cast<double>(pooled[row] * scale.quanta(points[row][axis]));
    }
    support.column(2 * width)[i] = std::bit_cast<double>(pooled[row]);
  }
};

/// Moves each point to its nearest grid node, and notes the sets in which some node sees a point.
struct SnapToBins {
  Rows points;
  const Scale* scales;
  const double* weights;  // may be null
  Rows nodes;
  int32_t* set_is_covered;

  MOTES_SHARED void operator()(int64_t row) const {
    const int set = points.sets.set_of(row);
    const Scale& scale = scales[set];
    for (int axis = 0; axis < points.width; ++axis) {
      const double bin = scale.bandwidth == 0 ? 0 : std::rint(points[row][axis] / scale.bandwidth);
      // scikit-learn multiplies in float32. Follow it, except where that would move the node
      // visibly.
      const double node = std::abs(bin) < 0x1p13
                              ? static_cast<float>(bin) * static_cast<float>(scale.bandwidth)
                              : bin * scale.bandwidth;
      nodes[row][axis] = node + 0.0;
    }
    if (scale.bandwidth > 0 && (weights == nullptr || weights[row] > 0) &&
        squared_distance(points.width, points[row], nodes[row]) <= square(scale.window) &&
        atomic_load(&set_is_covered[set]) == 0) {
      atomic_store(&set_is_covered[set], 1);
    }
  }
};

/// Puts the points back as the seeds of the sets in which bins are of no use.
struct FallBackOnPoints {
  Rows points;
  const bool* set_falls_back;
  const int32_t* list;
  Rows nodes;
  bool* flags;

  MOTES_SHARED void operator()(int64_t i) const {
    if (!set_falls_back[points.sets.set_of(list[i])]) return;
    flags[i] = true;
    for (int axis = 0; axis < points.width; ++axis) nodes[list[i]][axis] = points[list[i]][axis];
  }
};

struct GatherRows {
  Rows from;
  const int32_t* list;
  Rows to;

  MOTES_SHARED void operator()(int64_t i) const {
    for (int axis = 0; axis < from.width; ++axis) to[i][axis] = from[list[i]][axis];
  }
};

struct StartSeeds {
  Seeds seeds;
  const double* weights;  // if not null, seeds without weight are dropped
  int32_t* list;
  int32_t* leaders;

  MOTES_SHARED void operator()(int64_t seed) const {
    list[seed] = leaders[seed] = static_cast<int32_t>(seed);
    seeds.steps[seed] = 0;
    seeds.stages[seed] = weights == nullptr || weights[seed] > 0 ? Stage::climbing : Stage::dropped;
  }
};

/// Follows each seed through the seeds that it met, to the one that finished the climb for it.
struct FinishSeeds {
  Seeds seeds;
  const int32_t* leaders;
  int32_t* finishers;
  bool* converged;
  int32_t* iterations;
  bool* is_mode;

  MOTES_SHARED void operator()(int64_t seed) const {
    auto last = static_cast<int32_t>(seed);
    while (leaders[last] != last) last = leaders[last];
    finishers[seed] = last;
    converged[seed] = seeds.stages[last] != Stage::out_of_steps;
    iterations[seed] = seeds.steps[last];
    is_mode[seed] = last == seed && seeds.stages[last] != Stage::dropped;
  }
};

/// Also flags the modes that outrank the first mode at their place.
struct KeepHeavierRepeats {
  const double* masses;
  const int32_t* modes;
  const int32_t* leaders;
  bool* flags;

  MOTES_SHARED void operator()(int64_t i) const {
    flags[i] |= masses[modes[i]] > masses[leaders[modes[i]]];
  }
};

struct CountLabels {
  const int32_t* nearest;
  int64_t* labels;
  int64_t* counts;

  MOTES_SHARED void operator()(int64_t row) const {
    labels[row] = nearest[row];
    atomic_add(counts + nearest[row], 1);
  }
};

}  // namespace motes::shift
