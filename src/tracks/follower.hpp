// Follows a seed outwards through the whole detector, and scores it. The result depends on the
// seed's hits alone, not on the candidate that led to them.
#pragma once

#include "tracks/layer_search.hpp"

namespace motes::tracking {

/// The surfaces ahead of a track, by radius.
class Itinerary {
 public:
  MOTES_SHARED Itinerary(const Setup& setup, const Filter<float>& filter)
      : setup_(setup), disc_step_(filter.t() > 0 ? 1 : -1) {
    const Surface* const discs = setup.surfaces + setup.barrel_count;
    disc_ = setup.barrel_count - (filter.t() > 0 ? 0 : 1) +
            static_cast<int>(first_where(setup.surface_count - setup.barrel_count, [&](int64_t i) {
              return discs[i].position > filter.z0();
            }));
  }

  /// The next surface that the track comes near, or `none`.
  MOTES_SHARED int next(const Filter<float>& filter, float& r) {
    for (;;) {
      const bool has_disc = disc_ >= setup_.barrel_count && disc_ < setup_.surface_count;
      const bool has_barrel = barrel_ < setup_.barrel_count;
      if (!has_disc && !has_barrel) return none;
      const float disc_r = has_disc ? filter.radius_at(setup_.surfaces[disc_]) : unbounded<float>;
      const bool to_barrel = has_barrel && !(disc_r <= setup_.surfaces[barrel_].position);
      const int index = to_barrel ? barrel_++ : (disc_ += disc_step_) - disc_step_;
      const Surface& surface = setup_.surfaces[index];
      r = to_barrel ? surface.position : disc_r;
      const float along = surface.along(r, filter.z0() + filter.t() * r);
      if (along > surface.low - surface.margin_along &&
          along < surface.high + surface.margin_along) {
        return index;
      }
    }
  }

 private:
  const Setup& setup_;
  int barrel_ = 0;
  int disc_;
  int disc_step_;
};

class Follower {
 public:
  MOTES_SHARED Follower(const Event& event, Trail& trail)
      : event_(event), trail_(trail), seed_length_(trail.length), filter_(first_guess()) {
    for (int i = 0; i < seed_length_; ++i) seed_[i] = trail.steps[i];
  }

  MOTES_SHARED void run() {
    Itinerary itinerary(event_.setup, filter_);
    float r = 0;
    int ahead = none;
    for (bool has_passed = true; length_ < most_steps && holes_ <= event_.setup.max_holes;) {
      for (; has_passed; has_passed = ahead != none && is_in_seed(ahead))
        ahead = itinerary.next(filter_, r);
      const bool is_seed_next =
          taken_ < seed_length_ && (ahead == none || hit_of(seed_[taken_]).r < r);
      if (!is_seed_next && ahead == none) break;
      if (taken_ == seed_length_) filter_.trust_own_curvature();
      visit(is_seed_next ? seed_[taken_++] : Step{none, static_cast<int16_t>(ahead)});
      has_passed = !is_seed_next;
    }
    conclude();
  }

 private:
  MOTES_SHARED const Hit& hit_of(Step step) const { return event_.grid.hits[step.hit]; }

  MOTES_SHARED bool is_in_seed(int surface) const {
    bool found = false;
    for (int i = 0; i < seed_length_; ++i) found |= seed_[i].surface == surface;
    return found;
  }

  /// About a helix through three of the seed's hits, but open to any that the options allow.
  MOTES_SHARED Filter<float> first_guess() const {
    const Setup& setup = event_.setup;
    const Hit a = hit_of(trail_.steps[0]);
    const Hit b = hit_of(trail_.steps[seed_length_ / 2]);
    const Hit c = hit_of(trail_.steps[seed_length_ - 1]);
    const auto straightened = [&](const Hit& hit) {  // r sin(φ − φ of a) ≈ d₀ + const · r − k r²
      const float turn = wrapped(hit.phi - a.phi);
      return hit.r * turn * (1 - turn * turn / 6);
    };
    const float inner = straightened(b) / (b.r - a.r);
    const float outer = (straightened(c) - straightened(b)) / (c.r - b.r);
    const float limit = 2 * setup.k_max;
    float k = (inner - outer) / (c.r - a.r);
    k = k > -limit ? std::min(k, limit) : -limit;
    // A d₀ that is small beside the first radius acts linearly, so zero is the safer start.
    const float seen_d0 = std::clamp(-(inner + k * b.r) * a.r, -setup.d0_max, setup.d0_max);
    const float d0 = std::abs(seen_d0) > 0.03F * a.r ? seen_d0 : 0;
    const float sine = d0 / a.r - k * a.r;
    const auto path = [&](const Hit& hit) {
      return hit.r * (1 + square(k * hit.r) / 6) - d0 * d0 / (2 * hit.r);
    };
    const float t = (c.z - a.z) / std::max(path(c) - path(a), 0.01F);

    Filter<float> filter(setup, {a.phi - sine * (1 + sine * sine / 6), d0, k, a.z - t * path(a), t},
                         setup.k_max / 10);
    filter.bend.blur({1, 0, 0}, square(3 * std::max(setup.d0_max / a.r, setup.k_max * a.r)));
    filter.bend.blur({0, 1, 0}, square(setup.d0_max / 2) + square(0.03F));
    filter.bend.blur({a.r, 0, 1}, square(setup.k_max) / 3);
    // Any wider, and float32 would lose the hits' own variances beside it.
    const float width = 1.5F * std::sqrt(1 + t * t);
    filter.rise.blur({1, 0}, square(width));
    filter.rise.blur({0, 1}, square(width / a.r));
    return filter;
  }

  /// Crosses a surface. Takes the step's hit if it has one, and otherwise looks for one.
  MOTES_SHARED void visit(Step step) {
    const Surface& surface = event_.setup.surfaces[step.surface];
    const bool is_given = step.hit != none;
    const Crossing<float> at =
        filter_.cross(is_given ? hit_of(step).r : filter_.radius_at(surface));
    if (!at.exists) return;
    LayerSearch search(event_, filter_, step.surface, at);
    if (is_given) {
      search.insist_on(step.hit);
    } else if (surface.is_sensitive && layers_ >= 2) {
      search.look();
    }
    const float evidence = search.evidence();
    if (is_given || evidence > least_evidence) {
      step.hit = search.hit();
      search.give_to(filter_);
      score_ += layers_++ >= 2 ? evidence : 0;  // any two hits make a track
    } else if (search.is_on_layer(0)) {
      step.is_hole =
          surface.is_sensitive && (layers_ >= 2 ? search.expects_a_hit() : search.is_on_layer(5));
      holes_ += step.is_hole ? 1 : 0;
      score_ -= step.is_hole ? hole_penalty : 0;
    } else {
      return;
    }
    trail_.steps[length_++] = step;
    if (step.hit != none && (score_ > best_.score || layers_ <= event_.setup.min_layers)) {
      best_ = {score_, length_, layers_, holes_};
      if (layers_ <= 6) trail_.helix = filter_.helix();  // later, the field may have led it astray
    }
    filter_.scatter(surface, at);
    filter_.doubt_the_field(at);
  }

  /// The track ends at the hit where its score was highest.
  MOTES_SHARED void conclude() {
    // A particle that stops leaves holes in all further layers, for one reason.
    const float score = best_.score - (holes_ > best_.holes ? hole_penalty : 0);
    if (best_.layers < event_.setup.min_layers || !(score >= event_.setup.min_score)) {
      trail_.state = Trail::State::dropped;
      return;
    }
    trail_.state = Trail::State::undecided;
    const auto level = static_cast<int64_t>(std::min(score + 1024, 4095.F) * 256);
    trail_.rank |= level << Trail::hash_bits;
    trail_.length = static_cast<std::uint8_t>(best_.length);
  }

  struct Ending {
    float score;
    int length, layers, holes;
  };

  const Event& event_;
  Trail& trail_;
  int seed_length_;
  Filter<float> filter_;
  Step seed_[most_voters];
  int taken_ = 0;
  int length_ = 0;
  int layers_ = 0;
  int holes_ = 0;
  float score_ = 0;
  Ending best_{};
};

/// Where modules overlap, a layer has a second hit just behind or before the first.
MOTES_SHARED void find_twin(const Event& event, Trail& trail, int number) {
  if (trail.state != Trail::State::undecided || number >= trail.length) return;
  Step& step = trail.steps[number];
  if (step.hit == none) return;
  const Surface& surface = event.setup.surfaces[step.surface];
  if (surface.half_thickness < 0.1F) return;
  const Hit first = event.grid.hits[step.hit];
  Filter<float> through(event.setup, trail.helix, 0);
  Crossing<float> at = through.cross(first.r);
  if (!at.exists) return;
  at.phi = first.phi;
  at.z = first.z;
  const float drift = square(surface.half_thickness / 200);  // from an error in direction
  through.bend.blur({1, 0, 0}, (2 * surface.variance_rphi + drift) * square(at.inverse_r));
  through.rise.blur({1, 0},
                    2 * surface.variance_along * (surface.is_disc ? square(at.z_per_r) : 1) +
                        drift * (1 + square(trail.helix.t)));
  LayerSearch search(event, through, step.surface, at);
  search.look([&](const Hit& hit) {
    return std::abs(surface.across(hit.r - first.r, hit.z - first.z)) > 0.2F;
  });
  if (search.evidence() > 1) step.twin = search.hit();
}

}  // namespace motes::tracking
