#pragma once

#include "core/dispatch.hpp"
#include "tracks/trail.hpp"

namespace motes::tracking {

/// The grid's hits again, as columns with `most_lanes` of padding.
struct HitColumns {
  const float *phi, *r, *z;
};

struct Leaves {
  /// Votes in one slice, and sows its candidates.
  void (*search_slice)(const Event& event, HitColumns columns, int32_t slice);
  void (*follow)(const Event& event, Trail& trail);

  template <Isa>
  static Leaves build();
};

}  // namespace motes::tracking
