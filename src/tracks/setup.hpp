// The detector and the options, as the finder uses them. A track's curvature k is half its inverse
// radius, signed so that φ(r) ≈ φ₀ + d₀ / r − k r. Its slope t is sinh η.
#pragma once

#include <vector>

#include "motes/tracks.hpp"
#include "tracks/maths.hpp"

namespace motes::tracking {

/// k for q/pT = 1/GeV in 1 T, per mm.
inline constexpr double curvature_per_qopt = 0.299792458e-3 / 2;

inline constexpr int field_points = 128;

inline constexpr int most_layers = 1024;
/// These keep every variance well inside float32.
inline constexpr double least_radius = 0.125;
inline constexpr double longest_length = 1e5;

/// Each layer's hits are sorted into this many rows along it.
inline constexpr int layer_rows = 128;

struct Helix {
  float phi, d0, k, z0, t;
};

/// The most layers that one track can cross.
inline constexpr int most_steps = 32;

struct Surface {
  /// The middle of a barrel in r, or of a disc in z.
  float position;
  float half_thickness;
  /// The ends of a barrel in z, or of a disc in r.
  float low, high;
  float rows_per_mm;
  /// How far outside, across and along, a hit may lie and still be the layer's.
  float margin_across, margin_along;
  float variance_rphi, variance_along;
  /// The variance of the angle by which it deflects a track at normal incidence, per k².
  float scattering;
  bool is_disc, is_sensitive;
  /// No other layer overlaps it.
  bool stands_alone;

  MOTES_SHARED float along(float r, float z) const { return is_disc ? r : z; }
  MOTES_SHARED float across(float r, float z) const { return is_disc ? z : r; }

  MOTES_SHARED int row_at(float along) const {
    const float row = (along - low) * rows_per_mm;
    return static_cast<int>(row > 0 ? std::min(row, layer_rows - 1.F) : 0);
  }

  MOTES_SHARED Range<int> rows_near(float along, float reach) const {
    return {row_at(along - reach), row_at(along + reach) + 1};
  }
};

/// The slices of one range of η, side by side in z₀.
struct Ring {
  float slope, slope_step, z_step;
  int32_t first_slice;
};

struct Setup {
  /// The barrels by radius, and then the discs by z.
  const Surface* surfaces;
  int barrel_count, surface_count;
  /// One more than `ring_count`, to end the last.
  const Ring* rings;
  int ring_count, slice_count;
  /// The radius at which the slices of a ring are narrowest.
  float pivot;
  /// The mean share of the field between the origin and each of `field_points` equally spaced |z|.
  const float* mean_field;
  float field_points_per_mm;
  float field_uncertainty;  // per mm²

  float beam_x, beam_y, beam_offset;
  float k_max, z0_max, d0_max;
  int min_layers, max_holes, max_shared;
  float gate, min_score;

  /// How much a track that has come from the origin to `z` has bent, against a uniform field.
  template <class Real>
  MOTES_SHARED Real bending(Real z) const {
    const Real wanted = std::abs(z) * field_points_per_mm;
    const Real place = wanted < field_points - 2 ? wanted : field_points - 2;
    const float* const below = mean_field + static_cast<int>(place);
    return below[0] + (below[1] - below[0]) * (place - static_cast<Real>(static_cast<int>(place)));
  }
};

/// A Setup on the host, with its tables.
class Plan {
 public:
  Plan(const Detector& detector, const TrackOptions& options);
  Plan(const Plan&) = delete;
  Plan& operator=(const Plan&) = delete;

  const Setup& setup() const { return setup_; }

 private:
  std::vector<Surface> surfaces_;
  std::vector<Ring> rings_;
  std::array<float, field_points> mean_field_{};
  Setup setup_{};
};

void require_within(std::string_view name, double value, double least, double most);
void require_hits(Extents<2> shape, std::optional<View<const int64_t, 1>> labels);
void require_sound(const Detector& detector);
void require_sound(const TrackOptions& options);

struct FieldShare {
  double value, per_mm;
};

/// The detector's profile at a distance from the origin along the axis.
FieldShare field_share(const Detector& detector, double distance);

/// The variance of the angle of multiple scattering at 1 GeV, by Highland's formula.
double scattering_variance(double material);

}  // namespace motes::tracking
