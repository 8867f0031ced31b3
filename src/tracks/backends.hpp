#pragma once

#include <functional>
#include <span>
#include <vector>

#include "core/call.hpp"
#include "tracks/fit.hpp"

namespace motes::tracking {

/// One event's tracks, in no particular order.
struct Findings {
  Array<FittedTrack, 1> tracks;
  int64_t stray_hits = 0;
  bool has_non_finite = false;
};

inline int64_t capacity_for(int64_t seeds) {
  return static_cast<int64_t>(std::bit_ceil<uint64_t>(seeds));
}

/// Room for about twice the seeds that an event of this size tends to have.
inline int64_t usual_capacity(int64_t hits) { return capacity_for(hits / 4 + 2048); }

/// `hits` may be anywhere. `offsets` bounds the events.
template <class T>
std::vector<Findings> find_on_cpu(Call& call, const Setup& setup, View<const T, 2> hits,
                                  std::span<const int64_t> offsets);

/// Calls `meanwhile` once the GPU has work to do, if there is any event.
template <class T>
std::vector<Findings> find_on_gpu(Call& call, const Setup& setup, View<const T, 2> hits,
                                  std::span<const int64_t> offsets,
                                  const std::function<void()>& meanwhile);

}  // namespace motes::tracking
