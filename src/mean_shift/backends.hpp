#pragma once

#include <memory>

#include "core/call.hpp"
#include "mean_shift/steps.hpp"

namespace motes::shift {

/// Moves seeds uphill.
class Climber {
 public:
  virtual ~Climber() = default;

  /// Takes the `live` seeds, which are ordered by set, through one or more steps from `first_step`
  /// on. Returns how many.
  virtual int climb(Call& call, View<const int32_t, 1> live, int first_step) = 0;
};

/// What a climber works on.
struct Hill {
  Support support;
  Seeds seeds;
  const Scale* scales;
  int64_t largest_set;
  /// No weight of a Gaussian window is too small or large for float32.
  bool fits_float32;
};

/// Cluster centres, as seeds in order of set and rank.
struct Centres {
  Rows rows;
  const int32_t* list;
  Sets sets;
};

/// The heavy steps, which each device schedules in its own way.
struct Backend {
  std::unique_ptr<Climber> (*climber)(Call& call, const Hill& hill);

  /// Ranks `modes`, which are ordered by set, and keeps each that has no kept one within a
  /// bandwidth.
  Array<int32_t, 1> (*merge_modes)(Call& call, const Seeds& seeds, const Scale* scales,
                                   View<const int32_t, 1> modes, Sets mode_sets);

  /// `counts` starts at zero. Ties go to the lower label.
  void (*label)(Call& call, Rows points, const Centres& centres, int64_t* labels, int64_t* counts);

  /// The distance from each point to the `ranks[set]`-th nearest of its set, counting from 0.
  void (*ranked_distances)(Call& call, Rows points, const Support& support, const int32_t* ranks,
                           double* distances);
};

Backend cpu_backend();
Backend gpu_backend();

inline Backend backend_for(const Call& call) {
  if constexpr (built_with_cuda) {
    if (call.on_gpu()) return gpu_backend();
  }
  return cpu_backend();
}

}  // namespace motes::shift
