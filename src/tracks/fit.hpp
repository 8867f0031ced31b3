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
    const auto way_to = [&](const Hit& hit) {
      return square(hit.r) + square(hit.z - trail.helix.z0);
    };
    const bool is_twin_inner = way_to(twin) < way_to(first);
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

/// Fits to first order about a helix, which it then replaces. Returns whether the two were so
/// close that this is as good as exact.
MOTES_SHARED bool fit_about(Helix& helix, const Event& event, const Trail& trail,
                            bool doubts_the_field, FittedTrack& track) {
  const Filter<double> reference(event.setup, helix, 0);
  Filter<double> filter = reference;
  // Some ten thousand times the variances that a few hits leave, so the start has no weight.
  filter.bend.blur({1, 0, 0}, 1);
  filter.bend.blur({0, 1, 0}, 1e4);
  filter.bend.blur({0, 0, 1}, 1e-4);
  filter.rise.blur({1, 0}, 1e6);
  filter.rise.blur({0, 1}, 100);

  double chi2 = 0;
  float outermost = 0;
  float innermost = 1;
  track.layers = track.holes = 0;
  for (int i = trail.length - 1; i >= 0; --i) {
    const Step step = trail.steps[i];
    const Surface& surface = event.setup.surfaces[step.surface];
    const bool has_hit = step.hit != none && (trail.lost >> 2 * i & 1) == 0;
    const Hit hit = event.grid.hits[std::max(step.hit, 0)];
    const Crossing<double> at = filter.cross_beside(
        reference, reference.cross(has_hit ? hit.r : reference.radius_at(surface)));
    track.holes += step.is_hole ? 1 : 0;
    if (!at.exists) continue;
    filter.scatter(surface, at);
    if (doubts_the_field) filter.doubt_the_field(at);
    if (!has_hit) continue;
    const Expectation<double> expected = filter.expect(surface, at);
    chi2 += filter.take(at, expected, Filter<double>::residual(at, expected, hit));
    outermost = std::max(outermost, hit.r);
    innermost = hit.r;
    ++track.layers;
  }
  const Helix before = helix;
  helix = filter.helix();
  filter.bend.mean[0] = wrapped(filter.phi0());
  track.bend = narrowed(filter.bend);
  track.rise = narrowed(filter.rise);
  track.chi2 = static_cast<float>(chi2);
  constexpr float small_angle = 0.004F;
  return std::abs(helix.k - before.k) * outermost < small_angle &&
         std::abs(helix.d0 - before.d0) < small_angle * innermost;
}

/// The field's uncertainty enters only for tracks that do not fit without it, so that it does not
/// inflate the errors where the detector's field is right.
MOTES_SHARED void fit(const Event& event, const Trail& trail, FittedTrack& track) {
  constexpr int most_passes = 3;
  Helix helix = trail.helix;
  bool doubts_the_field = false;
  for (int pass = 1; pass <= most_passes; ++pass) {
    const bool has_settled = fit_about(helix, event, trail, doubts_the_field, track);
    const auto freedom = static_cast<float>(2 * track.layers - 5);
    const bool fits =
        track.chi2 < freedom + 4 * std::sqrt(2 * freedom) && track.layers == trail.layer_count();
    if (has_settled && (fits || doubts_the_field)) break;
    doubts_the_field = !fits && (has_settled || pass > 1);
  }
  list_rows(event.grid, trail, track);
}

}  // namespace motes::tracking
