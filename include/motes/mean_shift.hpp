#pragma once

#include <cstdint>
#include <optional>
#include <variant>

#include "motes/core.hpp"

namespace motes {

enum class Kernel : std::uint8_t { flat, gaussian };

enum class Seeding : std::uint8_t {
  every_point,
  /// The occupied nodes of a grid one bandwidth wide, in the order in which points first reach
  /// them.
  bins
};

/// One of `count` equal runs of the seeds.
struct SeedShare {
  std::int64_t index;
  std::int64_t count;
};

/// Where seeds ended, before any are merged. The positions are in the engine's own units.
struct Modes {
  View<const double, 2> positions;
  View<const double, 1> masses;
};

template <class T>
struct MeanShiftOptions {
  /// The Gaussian has σ = bandwidth, and is cut off at `cutoff` bandwidths.
  Kernel kernel = Kernel::flat;
  double cutoff = 3;
  /// A rule, or positions of shape (seeds, d).
  std::variant<Seeding, View<const T, 2>> seeds = Seeding::every_point;
  /// One for each point, none negative. A whole weight acts as that many copies.
  std::optional<View<const double, 1>> weights{};
  /// For a batch: set s is rows offsets[s] to offsets[s + 1] of the points, and of any given seeds.
  std::optional<View<const std::int64_t, 1>> offsets{};
  std::optional<View<const std::int64_t, 1>> seed_offsets{};
  /// A seed stops once it moves at most `tol` bandwidths, or after `max_iter` + 1 steps.
  double tol = 1e-3;
  int max_iter = 300;
  /// To spread one set over several machines: each climbs a `share`, and returns its modes in place
  /// of clusters. One more call, with the same points and options, takes all their `modes`
  /// together.
  std::optional<SeedShare> share{};
  std::optional<Modes> modes{};
};

template <class T>
struct Clusters {
  /// For each point, its nearest centre. In a batch, counted from the first centre of its set.
  Array<std::int64_t, 1> labels;
  /// (clusters, d), heaviest first.
  Array<T, 2> centers;
  /// The number of points with each label.
  Array<std::int64_t, 1> counts;
  /// For each seed: where it ended, whether it stopped by `tol`, and how many steps came before its
  /// last.
  Array<T, 2> shifted;
  Array<bool, 1> converged;
  Array<std::int32_t, 1> iterations;
  /// One for each set, on the host.
  Array<double, 1> bandwidth;
  /// For a batch: the bounds of each set's centres, and of its seeds. Otherwise empty.
  Array<std::int64_t, 1> set_offsets;
  Array<std::int64_t, 1> seed_offsets;
  /// With a share: its `Modes`.
  Array<double, 2> mode_positions;
  Array<double, 1> mode_masses;
};

/// Moves each seed uphill to a mode of the density of `points`, of shape (n, d), and merges the
/// modes into clusters. With no bandwidth, each set uses `estimate_bandwidth`.
Clusters<float> mean_shift(View<const float, 2> points, std::optional<double> bandwidth,
                           const MeanShiftOptions<float>& options = {},
                           const Context& context = {});
Clusters<double> mean_shift(View<const double, 2> points, std::optional<double> bandwidth,
                            const MeanShiftOptions<double>& options = {},
                            const Context& context = {});

/// The mean distance from a point to its ⌊quantile · n⌋-th nearest, itself counted.
double estimate_bandwidth(View<const float, 2> points, double quantile = 0.3,
                          const Context& context = {});
double estimate_bandwidth(View<const double, 2> points, double quantile = 0.3,
                          const Context& context = {});

}  // namespace motes
