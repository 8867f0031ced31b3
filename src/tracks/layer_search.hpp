// The best hit for a track on one layer.
#pragma once

#include "tracks/filter.hpp"
#include "tracks/trail.hpp"

namespace motes::tracking {

class LayerSearch {
 public:
  MOTES_SHARED LayerSearch(const Event& event, const Filter<float>& filter, int index,
                           const Crossing<float>& at)
      : event_(event),
        surface_(event.setup.surfaces[index]),
        index_(index),
        at_(at),
        expected_(filter.expect(surface_, at)),
        weight_phi_(1 / expected_.variance_phi),
        weight_z_(1 / expected_.variance_z),
        along_per_z_(surface_.is_disc ? 1 / std::abs(at.z_per_r) : 1),
        chi2_(event.setup.gate) {}

  /// Whether the crossing lies at least `slack` from the layer's ends.
  MOTES_SHARED bool is_on_layer(float slack) const {
    const float along = surface_.along(at_.r, at_.z);
    return along > surface_.low + slack && along < surface_.high - slack;
  }

  /// How far along the layer the hits inside the gate can lie.
  MOTES_SHARED float reach() const {
    const float thickness = surface_.half_thickness + event_.setup.beam_offset;
    return (std::sqrt(event_.setup.gate * expected_.variance_z) +
            thickness * (surface_.is_disc ? 1 : std::abs(at_.z_per_r))) *
           along_per_z_;
  }

  /// A miss counts as a hole only where the track cannot have slipped past the layer's end.
  MOTES_SHARED bool expects_a_hit() const { return is_on_layer(3 + reach() / 5); }

  /// Looks for the hit of least χ² that `admits`, with ties by row.
  template <class Admits>
  MOTES_SHARED void look(Admits admits) {
    const float along = surface_.along(at_.r, at_.z);
    const float half = reach();
    const float half_r =
        surface_.is_disc ? half : surface_.half_thickness + event_.setup.beam_offset;
    const float half_phi =
        std::sqrt(event_.setup.gate * expected_.variance_phi) + std::abs(at_.phi_per_r) * half_r;
    if (!is_on_layer(-half - surface_.margin_along)) return;
    int32_t best_row = 0;
    event_.grid.for_each_near(
        index_, surface_.rows_near(along, half), at_.phi, half_phi, [&](int32_t index) {
          const Hit hit = event_.grid.hits[index];
          const float chi2 = chi2_of(hit);
          if (!(chi2 <= chi2_) || (chi2 == chi2_ && hit.row >= best_row) || !admits(hit)) return;
          chi2_ = chi2;
          hit_ = index;
          best_row = hit.row;
        });
  }

  MOTES_SHARED void look() {
    look([](const Hit&) { return true; });
  }

  MOTES_SHARED void insist_on(int32_t hit) {
    hit_ = hit;
    chi2_ = chi2_of(event_.grid.hits[hit]);
  }

  MOTES_SHARED int32_t hit() const { return hit_; }

  /// The log of how much likelier the hit is to be the track's than to be there by chance. Real
  /// scattering has tails, so residuals are taken to follow Student's t with 8 degrees of freedom.
  MOTES_SHARED float evidence() const {
    if (hit_ == none) return -unbounded<float>;
    const int row = surface_.row_at(surface_.along(at_.r, at_.z));
    const float density = event_.grid.density(surface_, index_, row) * along_per_z_;
    return rough_log(weight_phi_ * weight_z_ / square(2 * pi * density)) / 2 -
           5 * rough_log(1 + chi2_ / 8);
  }

  MOTES_SHARED void give_to(Filter<float>& filter) const {
    filter.take(at_, expected_, Filter<float>::residual(at_, expected_, event_.grid.hits[hit_]));
  }

 private:
  MOTES_SHARED float chi2_of(const Hit& hit) const {
    const Residual<float> miss = Filter<float>::residual(at_, expected_, hit);
    return square(miss.phi) * weight_phi_ + square(miss.z) * weight_z_;
  }

  const Event& event_;
  const Surface& surface_;
  int index_;
  Crossing<float> at_;
  Expectation<float> expected_;
  float weight_phi_, weight_z_;
  float along_per_z_;
  float chi2_;
  int32_t hit_ = none;
};

/// A hit that is less likely than this is left out, even inside the gate.
inline constexpr float least_evidence = -1.5F;
/// About the log of the odds against a hole.
inline constexpr float hole_penalty = 2.5F;

}  // namespace motes::tracking
