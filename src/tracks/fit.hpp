// The final fit: the filter again, in float64 and from the outside in, so that it ends on the helix
// that left the beam.
#pragma once

#include "tracks/filter.hpp"
#include "tracks/trail.hpp"

namespace motes::tracking {

struct FittedTrack {
  Estimate<float, 3> bend;
  Estimate<float, 2> rise;
  float chi2;
  std::uint8_t layers, holes, hit_count;
  /// From the inside out.
  int32_t rows[2 * most_steps];
};

MOTES_SHARED void list_rows(const HitGrid& grid, const Trail& trail, FittedTrack& track) {
  int count = 0;
  for (int i = 0; i < trail.length; ++i) {
    const Step step = trail.steps[i];
    const bool has_first = step.hit != none && (trail.lost >> 2 * i & 1) == 0;
    const bool has_twin = step.twin != none && (trail.lost >> 2 * i & 2) == 0;
    const Hit first = grid.hits[std::max(step.hit, 0)];
    const Hit twin = grid.hits[std::max(step.twin, 0)];
    const bool is_twin_inner =
        square(twin.r) + square(twin.z - trail.z0) < square(first.r) + square(first.z - trail.z0);
    if (has_twin && is_twin_inner) track.rows[count++] = twin.row;
    if (has_first) track.rows[count++] = first.row;
    if (has_twin && !is_twin_inner) track.rows[count++] = twin.row;
  }
  track.hit_count = static_cast<std::uint8_t>(count);
}

template <int N>
MOTES_SHARED Estimate<float, N> narrowed(const Estimate<double, N>& estimate) {
  Estimate<float, N> narrow;
  for (int i = 0; i < N; ++i) {
    narrow.mean[i] = static_cast<float>(estimate.mean[i]);
    for (int j = i; j < N; ++j) {
      narrow.covariance[i][j] = narrow.covariance[j][i] =
          static_cast<float>(estimate.covariance[i][j]);
    }
  }
  return narrow;
}

MOTES_SHARED void fit_once(const Event& event, const Trail& trail, bool doubts_the_field,
                           FittedTrack& track) {
  Filter<double> filter(event.setup, trail.phi, trail.d0, trail.k, trail.z0, trail.t, 0);
  // Some ten thousand times the variances that a few hits leave, so the start has no weight.
  filter.bend.blur({1, 0, 0}, 1);
  filter.bend.blur({0, 1, 0}, 1e4);
  filter.bend.blur({0, 0, 1}, 1e-4);
  filter.rise.blur({1, 0}, 1e6);
  filter.rise.blur({0, 1}, 100);

  double chi2 = 0;
  track.layers = track.holes = 0;
  for (int i = trail.length - 1; i >= 0; --i) {
    const Step step = trail.steps[i];
    const Surface& surface = event.setup.surfaces[step.surface];
    const bool has_hit = step.hit != none && (trail.lost >> 2 * i & 1) == 0;
    const Hit hit = event.grid.hits[std::max(step.hit, 0)];
    const Crossing<double> at = filter.cross(has_hit ? hit.r : filter.radius_at(surface));
    track.holes += step.is_hole ? 1 : 0;
    if (!at.exists) continue;
    filter.scatter(surface, at);
    if (doubts_the_field) filter.doubt_the_field(at);
    if (!has_hit) continue;
    const Expectation<double> expected = filter.expect(surface, at);
    chi2 += filter.take(at, expected, Filter<double>::residual(at, expected, hit));
    ++track.layers;
  }
  filter.bend.mean[0] = wrapped(filter.phi0());
  track.bend = narrowed(filter.bend);
  track.rise = narrowed(filter.rise);
  track.chi2 = static_cast<float>(chi2);
}

/// The field's uncertainty enters only for tracks that do not fit without it, so that it does not
/// inflate the errors where the detector's field is right.
MOTES_SHARED void fit(const Event& event, const Trail& trail, FittedTrack& track) {
  for (int attempt = 0; attempt < 2; ++attempt) {
    fit_once(event, trail, attempt > 0, track);
    const auto freedom = static_cast<float>(2 * track.layers - 5);
    const bool fits = track.chi2 < freedom + 4 * std::sqrt(2 * freedom);
    if (fits && track.layers == trail.layer_count()) break;
  }
  list_rows(event.grid, trail, track);
}

}  // namespace motes::tracking
