// Lays out the slices. The factors here trade candidates against efficiency. They are
// relative to the detector's own scattering and resolution, and were set on a collider event.
#pragma once

#include "tracks/filter.hpp"
#include "tracks/slices.hpp"

namespace motes::tracking {

class SliceMaker {
 public:
  MOTES_SHARED explicit SliceMaker(const Setup& setup) : setup_(setup) {}

  /// All that does not depend on the event.
  MOTES_SHARED Slice outline(int32_t index) const {
    const Ring* const ring = setup_.rings + first_where(setup_.ring_count, [&](int64_t i) {
                               return setup_.rings[i + 1].first_slice > index;
                             });
    Slice slice{};
    slice.z0 = Slice::centred(index - ring->first_slice, ring[1].first_slice - ring->first_slice) *
               ring->z_step;
    slice.slope = ring->slope;
    slice.z_step = ring->z_step;
    slice.slivers_per_mm = 4 / ring->z_step;
    slice.slope_step = ring->slope_step;
    const float layers = choose_voters(slice);
    const int fewest = std::min(setup_.min_layers, int{most_votes});
    slice.threshold =
        std::clamp(static_cast<int>(layers + 0.3F) - spare_layers, fewest, int{most_votes});
    if (!(layers > static_cast<float>(fewest) - 0.5F)) return {};

    slice.spare_votes = static_cast<int>(std::ceil(layers - 0.5F)) - slice.threshold;
    slice.kink = typical_kink(slice);
    for (int i = 0; i < slice.voter_count; ++i) aim(slice, slice.voters[i]);
    return slice;
  }

  MOTES_SHARED Slice completed(Slice slice, const HitGrid& grid) const {
    if (slice.voter_count == 0) return slice;
    for (Voter& voter : slice.voters) voter.hits = grid.in_rows(voter.surface, voter.rows);
    choose_patterns(slice, cell_size(slice));
    return slice;
  }

 private:
  /// A helix needs this many votes, from so many more layers.
  static constexpr int most_votes = 5;
  static constexpr int spare_layers = 2;

  MOTES_SHARED float half_width(const Slice& slice, float r) const {
    return (slice.z_step + std::abs(r - setup_.pivot) * slice.slope_step) / 2;
  }

  /// Returns the share of the slice's width that the surface covers, and sets `r` to the middle of
  /// it.
  MOTES_SHARED float coverage(const Slice& slice, const Surface& surface, float& r) const {
    r = surface.is_disc ? (surface.position - slice.z0) / slice.slope : surface.position;
    if (!surface.is_sensitive || !(r > 0 && r < unbounded<float>)) return 0;
    const float middle = surface.along(r, slice.z0 + slice.slope * r);
    const float half = half_width(slice, r) / (surface.is_disc ? std::abs(slice.slope) : 1);
    const float low = std::max(surface.low - 1, middle - half);
    const float high = std::min(surface.high + 1, middle + half);
    if (surface.is_disc) r = (low + high) / 2;
    return r > 0.1F && high > low ? (high - low) / (2 * half) : 0;
  }

  /// Takes layers from the inside out. Returns how many of them a track in the slice crosses.
  MOTES_SHARED float choose_voters(Slice& slice) const {
    struct Crossed {
      float r, share;
      int surface;
    };
    Crossed nearest[most_voters + 1];
    int count = 0;
    for (int index = 0; index < setup_.surface_count; ++index) {
      Crossed crossed{0, 0, index};
      crossed.share = coverage(slice, setup_.surfaces[index], crossed.r);
      if (!(crossed.share > 0.02F)) continue;
      int place = count;
      for (; place > 0 && nearest[place - 1].r > crossed.r; --place)
        nearest[place] = nearest[place - 1];
      nearest[place] = crossed;
      count = std::min(count + 1, int{most_voters});
    }
    float layers = 0;
    for (int i = 0; i < count && layers < most_votes + spare_layers - 0.5F; ++i) {
      layers += nearest[i].share;
      slice.voters[i].r = nearest[i].r;
      slice.voters[i].surface = nearest[i].surface;
      ++slice.voter_count;
    }
    return layers;
  }

  MOTES_SHARED float typical_kink(const Slice& slice) const {
    const Filter<float> softest(setup_, {0, 0, setup_.k_max, 0, slice.slope}, 0);
    float variance = 0;
    for (int i = 0; i < slice.voter_count; ++i) {
      variance += softest.kink_at(setup_.surfaces[slice.voters[i].surface], 1);
    }
    return std::sqrt(variance / static_cast<float>(slice.voter_count));
  }

  MOTES_SHARED void aim(const Slice& slice, Voter& voter) const {
    const Surface& surface = setup_.surfaces[voter.surface];
    const float z = slice.z0 + slice.slope * voter.r;
    voter.turn_per_k = -voter.r * setup_.bending(z) * bins_per_radian;
    voter.turn_per_d0 = bins_per_radian / voter.r;

    const float steepness = std::abs(slice.slope);
    const float error =
        1.7F * std::sqrt(surface.variance_along) * (surface.is_disc ? steepness : 1);
    const float stray = slice.kink * voter.r * std::sqrt(1 + square(slice.slope));
    voter.reach = half_width(slice, voter.r) + error + 1.2F * stray;
    voter.sliver_reach = half_width(slice, voter.r) / 4 + error + 0.7F * stray;

    const float middle = surface.is_disc ? (surface.position - slice.z0) / slice.slope : z;
    const float half =
        surface.is_disc ? (voter.reach + surface.half_thickness) / steepness
                        : voter.reach + steepness * (surface.half_thickness + setup_.beam_offset);
    voter.rows = surface.rows_near(middle, half);
  }

  /// In bins: as wide as scattering makes a track, or wider where there are few hits to confuse.
  MOTES_SHARED static float cell_size(const Slice& slice) {
    int64_t hits = 1;
    for (int i = 0; i < slice.voter_count; ++i) hits += slice.voters[i].hits.size();
    const float room =
        std::sqrt(200 * static_cast<float>(slice.voter_count) / static_cast<float>(hits));
    return std::max(1.1F * slice.kink * bins_per_radian, std::clamp(room, 1.25F, 4.F));
  }

  MOTES_SHARED void choose_patterns(Slice& slice, float cell) const {
    const float first_r = slice.voters[0].r;
    const float last_r = slice.voters[slice.voter_count - 1].r;
    slice.middle_r = (first_r + last_r) / 2;
    // A change of d₀ is mostly one of φ₀ and k. Only what is left of 1 / r needs patterns of its
    // own.
    const float near_r = first_r + 0.2F * (slice.voters[1].r - first_r);
    slice.tilt = -1 / (near_r * last_r);
    slice.level = 1 / near_r + 1 / last_r;
    const auto left_of = [&](float r) { return 1 / r - slice.level - slice.tilt * r; };
    float least = 0;
    for (int i = 0; i < slice.voter_count; ++i) least = std::min(least, left_of(slice.voters[i].r));
    const float d0_bins = 2 * setup_.d0_max * (left_of(first_r) - least) * bins_per_radian;
    slice.level += 0.6F * least;
    slice.d0_count = static_cast<int>(std::clamp(d0_bins / (5 * cell), 0.F, 100.F)) + 1;
    slice.d0_step = 2 * setup_.d0_max / static_cast<float>(slice.d0_count);

    const float k_range = 2.06F * setup_.k_max - slice.tilt * slice.d0_step;
    const float k_bins = k_range * (slice.middle_r - first_r) * bins_per_radian;
    slice.k_count = static_cast<int>(std::min(k_bins / cell, 1000.F)) + 1;
    slice.k_step = k_range / static_cast<float>(slice.k_count);

    // With no layer to spare, a hit that just misses its bin would cost the track.
    const float smear = (slice.spare_votes > 0 ? 0.42F : 0.8F) * cell;
    for (int i = 0; i < slice.voter_count; ++i) {
      const float d0_smear = left_of(slice.voters[i].r) * slice.d0_step / 4 * bins_per_radian;
      slice.voters[i].smear = std::min(std::sqrt(square(smear) + square(d0_smear)), 15.F);
    }
  }

  const Setup& setup_;
};

}  // namespace motes::tracking
