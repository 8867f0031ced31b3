#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "motes/core.hpp"
#include "motes/detector.hpp"

namespace motes {

/// Units are mm, GeV and tesla. docs/tracks.md says how each cut is applied.
struct TrackOptions {
  /// By default it is learned from the hits, which takes longer than finding the tracks.
  const Detector* detector = nullptr;
  /// A label for each hit, to learn the detector by. A given detector places hits by position.
  std::optional<View<const std::int64_t, 1>> layers{};
  /// For a batch: event s is rows offsets[s] to offsets[s + 1].
  std::optional<View<const std::int64_t, 1>> offsets{};

  /// The z component of the field at the origin.
  double field = 2;
  double pt_min = 1;
  double eta_max = 4.1;
  double z0_max = 190;
  double d0_max = 2;
  /// The x and y of the line that d0, z0 and φ refer to.
  std::array<double, 2> beam_spot{};

  /// The fewest layers with a hit. By default 5, or 3 or 4 in a detector of only so many.
  std::optional<int> min_layers{};
  /// The most layers that a track may cross without a hit, before its last hit.
  int max_holes = 2;
  /// The most hits that a track may lose to better ones.
  int max_shared = 2;
  /// The greatest χ² of a hit, against the track's prediction.
  double max_hit_chi2 = 20;
  /// The least log-likelihood ratio of a track, against a chance alignment. By default 10, and
  /// less where `min_layers` is below 5.
  std::optional<double> min_score{};
  /// The size of the slices that vote on their own. Busier events are faster with smaller ones.
  double eta_step = 0.06;
  double z0_step = 12;
};

/// Track i is hits[offsets[i]] to hits[offsets[i + 1]], from the inside out. Tracks are in the
/// order of their first hits' rows, and no two share a hit.
struct Tracks {
  Array<std::int64_t, 1> offsets;
  Array<std::int64_t, 1> hits;
  /// The track of each row, or −1.
  Array<std::int64_t, 1> labels;
  /// At the closest approach to the beam, which lies d0 · (−sin φ, cos φ) from the beam spot.
  Array<double, 1> qopt, phi, eta, z0, d0;
  /// (tracks, 5, 5), in the order above.
  Array<double, 3> covariance;
  Array<double, 1> chi2;
  Array<std::int32_t, 1> ndf, holes;
  /// For a batch, the bounds of each event's tracks.
  Array<std::int64_t, 1> set_offsets;
  /// How many hits lie in no layer of the detector, and so in no track.
  std::int64_t stray_hits = 0;

  std::int64_t size() const { return qopt.size(); }
};

/// Finds and fits the helices among hits of shape (n, 3), in a field along z.
Tracks find_tracks(View<const float, 2> hits, const TrackOptions& options = {},
                   const Context& context = {});
Tracks find_tracks(View<const double, 2> hits, const TrackOptions& options = {},
                   const Context& context = {});

}  // namespace motes
