#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "motes/core.hpp"

namespace motes {

/// A barrel round the z axis, or a disc across it. Lengths are in mm.
struct Layer {
  enum class Shape : std::uint8_t { barrel, disc };

  /// A layer with the resolution and material that silicon at this radius tends to have.
  static Layer silicon(Shape shape, std::array<double, 2> r, std::array<double, 2> z);

  Shape shape = Shape::barrel;
  /// The least and greatest radius, and z, of its hits.
  std::array<double, 2> r{};
  std::array<double, 2> z{};
  /// Standard deviations round the axis, and along the layer: in z on a barrel, in r on a disc.
  double resolution_rphi = 0;
  double resolution_along = 0;
  /// The thickness in radiation lengths.
  double material = 0;
  /// False for a layer that only scatters, such as a beam pipe.
  bool sensitive = true;
};

/// What is particular to an experiment.
struct Detector {
  /// Learns the layers from hits of shape (n, 3), of one event or several. `labels` tell the
  /// layers apart, and otherwise the gaps between them do. Layers within 4 mm count as one.
  static Detector from_hits(View<const float, 2> hits,
                            std::optional<View<const std::int64_t, 1>> labels = {},
                            const Context& context = {});
  static Detector from_hits(View<const double, 2> hits,
                            std::optional<View<const std::int64_t, 1>> labels = {},
                            const Context& context = {});

  /// Throws InvalidArgument if a value is out of range. Every call that takes a detector does this.
  void check() const;

  std::vector<Layer> layers;
  /// The field on the axis, as pairs of |z| and a share of the field at the origin, joined by
  /// straight lines. They follow (0, 1), and the last holds from there on. Empty for a uniform
  /// field.
  std::vector<std::array<double, 2>> field_profile;
  /// How wrong that share may be at |z| = 1 m. It is taken to grow as z².
  double field_uncertainty = 0.03;
};

}  // namespace motes
