// Most candidates are chance. Following one inwards from its anchor soon tells, and the few hits of
// one that holds up are a seed.
#pragma once

#include "tracks/layer_search.hpp"

namespace motes::tracking {

/// A filter that knows only the candidate's cell.
MOTES_SHARED Filter<float> filter_of(const Setup& setup, const Slice& slice, Candidate candidate) {
  const float k = slice.k_at(candidate.k_index);
  const float d0 = slice.d0_at(candidate.d0_index);
  const float phi = (static_cast<float>(candidate.bin) + 0.9F) * (1 / bins_per_radian) - pi;
  Filter<float> filter(setup, {phi + k * slice.middle_r, d0, k, slice.z0, slice.slope},
                       slice.k_step / 2 + 0.15F * setup.k_max);
  const Voter& anchor = slice.voters[candidate.anchor];
  constexpr float per_squared_width = 0.15F;  // about twice a uniform spread's variance
  // By the anchor, the track no longer points quite where it came from.
  const float drift = 0.3F * filter.kink_at(setup.surfaces[anchor.surface], 1) * square(anchor.r);
  filter.bend.blur({1, 0, 0}, square((0.5F + anchor.smear) * (1 / bins_per_radian)));
  filter.bend.blur({slice.middle_r, 0, 1}, square(slice.k_step));
  filter.bend.blur({-slice.level, 1, slice.tilt},
                   per_squared_width * square(slice.d0_step) + drift);
  filter.rise.blur({1, 0}, per_squared_width * square(slice.z_step));
  filter.rise.blur({-setup.pivot, 1}, per_squared_width * square(slice.slope_step));
  return filter;
}

MOTES_SHARED uint64_t mixed(uint64_t hash, int32_t row) {
  hash = (hash + static_cast<uint64_t>(row) + 1) * 0x9e3779b97f4a7c15;
  return hash ^ hash >> 29;
}

/// Adds a seed to the store if the candidate has one.
MOTES_SHARED void sow(const Event& event, Candidate candidate) {
  constexpr float least_seed_score = 4;
  const Slice& slice = event.slices[candidate.slice];
  Filter<float> filter = filter_of(event.setup, slice, candidate);
  Step found[most_voters];
  int count = 0;
  float score = 0;
  uint64_t hash = 0;
  const int needed = std::min(slice.threshold, int{seed_layers});
  for (int voter = candidate.anchor; voter >= 0; --voter) {
    const auto index = static_cast<int16_t>(slice.voters[voter].surface);
    const Surface& surface = event.setup.surfaces[index];
    const Crossing<float> at = filter.cross(filter.radius_at(surface));
    if (!at.exists) continue;
    LayerSearch search(event, filter, index, at);
    search.look();
    const float evidence = search.evidence();
    if (evidence > least_evidence) {
      search.give_to(filter);
      score += evidence;
      found[count++] = {search.hit(), index};
      hash = mixed(hash, event.grid.hits[search.hit()].row);
    } else if (search.expects_a_hit()) {
      score -= hole_penalty;
    }
    if (count + voter < needed || score < -2 * hole_penalty) return;
    filter.scatter(surface, at);
  }
  if (count < needed || score < least_seed_score) return;
  Trail* const trail = event.store.reserve(hash);
  if (trail == nullptr) return;
  trail->rank = static_cast<int64_t>(hash >> (64 - Trail::hash_bits));
  trail->lost = 0;
  trail->state = Trail::State::seed;
  trail->length = static_cast<std::uint8_t>(count);
  for (int i = 0; i < count; ++i) trail->steps[i] = found[count - 1 - i];
}

}  // namespace motes::tracking
