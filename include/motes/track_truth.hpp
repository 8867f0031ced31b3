// Events whose particles are known, and how well tracks match them. All of it is on the host.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "motes/detector.hpp"
#include "motes/tracks.hpp"

namespace motes {

/// A charged particle. Its helix is described as a track's is.
struct Particle {
  double qopt, phi, eta, z0, d0;
  /// How far from the beam it was made.
  double vertex_radius;
  std::int64_t hit_count;
};

/// What a hit's particle can be, other than an index.
inline constexpr std::int64_t noise_hit = -1;
inline constexpr std::int64_t unknown_hit = -2;

struct SimulationOptions {
  std::int64_t particles = 1000;
  double field = 2;
  /// Between these, 1/pT is uniform.
  std::array<double, 2> pt_range{0.5, 20};
  double eta_max = 2.5;
  double z0_sigma = 50;
  /// d0 is uniform up to this.
  double d0_max = 0;
  std::array<double, 2> beam_spot{};
  /// The chance that a crossing leaves a hit.
  double efficiency = 0.99;
  /// Hits of no particle, for each real one.
  double noise = 0.05;
  std::uint64_t seed = 0;
};

struct SimulatedEvent {
  /// In random order.
  std::vector<std::array<double, 3>> hits;
  /// For each hit, its index among the detector's layers, and among the particles.
  std::vector<std::int64_t> layers, particle_of_hit;
  std::vector<Particle> particles;
};

/// A made-up silicon tracker of eight barrels and twice nine discs.
Detector example_detector();

/// Follows particles through the field, scattering them in each layer, and smears their hits.
SimulatedEvent simulate_event(const Detector& detector, const SimulationOptions& options = {});

struct ScoreOptions {
  /// A target is a particle that passes these three cuts.
  double pt_min = 1;
  double vertex_radius_max = 1;
  std::int64_t min_particle_hits = 6;
  /// Shorter tracks are not counted.
  std::int64_t min_track_hits = 5;
  std::vector<double> pt_edges{0, 0.5, 0.7, 1, 1.5, 2, 3, 5, 10, 1e9};
  std::vector<double> eta_edges{-8, -4, -3, -2, -1, 0, 1, 2, 3, 4, 8};
};

/// Each rate is NaN where there is nothing to count.
struct TrackRates {
  std::int64_t targets = 0, found = 0, tracks = 0, fakes = 0, duplicates = 0;

  double efficiency() const { return static_cast<double>(found) / static_cast<double>(targets); }
  double fake_rate() const { return static_cast<double>(fakes) / static_cast<double>(tracks); }
  double duplicate_rate() const {
    return static_cast<double>(duplicates) / static_cast<double>(tracks);
  }
};

/// Particles are binned by their true values, and tracks by their fitted ones.
struct TrackScores : TrackRates {
  std::vector<TrackRates> by_pt, by_eta;
};

/// The fields of `Tracks` that scoring reads, for tracks from anywhere.
struct TrackViews {
  static TrackViews of(const Tracks& tracks) {
    return {tracks.offsets, tracks.hits, tracks.qopt, tracks.phi, tracks.eta, tracks.z0};
  }

  View<const std::int64_t, 1> offsets, hits;
  View<const double, 1> qopt, phi, eta, z0;
};

/// Matches tracks to particles by their hits, or without `particle_of_hit` by their parameters.
/// docs/tracks.md has the rules.
TrackScores score_tracks(const TrackViews& given, View<const Particle, 1> particles,
                         std::optional<View<const std::int64_t, 1>> particle_of_hit = {},
                         const ScoreOptions& options = {}, const Context& context = {});

}  // namespace motes
