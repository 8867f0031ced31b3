// Keeps trails greedily by rank. In each round the undecided ones bid for their free hits, and one
// that wins them all is kept, which is what taking them one at a time would do.
#pragma once

#include "tracks/trail.hpp"

namespace motes::tracking {

/// What is known of a hit of the grid. It starts as zeros.
struct Lot {
  int64_t bids[2];  // of even and odd rounds
  bool is_taken;
};

/// Returns whether the trail is still undecided.
MOTES_SHARED bool bid(const Setup& setup, Lot* lots, Trail& trail, int round) {
  if (trail.state != Trail::State::undecided) return false;
  trail.for_each_own_hit([&](int32_t hit) { lots[hit].bids[(round + 1) & 1] = 0; });
  trail.lost |= trail.own_hits_where([&](int32_t hit) { return lots[hit].is_taken; });
  if (count_hits(trail.lost) > setup.max_shared || trail.layer_count() < setup.min_layers) {
    trail.state = Trail::State::dropped;
    return false;
  }
  trail.for_each_own_hit(
      [&, rank = trail.rank](int32_t hit) { atomic_raise(&lots[hit].bids[round & 1], rank); });
  return true;
}

/// Returns whether the trail has just won.
MOTES_SHARED bool claim(Lot* lots, Trail& trail, int round) {
  if (trail.state != Trail::State::undecided) return false;
  if (trail.own_hits_where([&](int32_t hit) { return lots[hit].bids[round & 1] != trail.rank; }) !=
      0)
    return false;
  trail.state = Trail::State::kept;
  trail.for_each_own_hit([&](int32_t hit) { lots[hit].is_taken = true; });
  return true;
}

}  // namespace motes::tracking
