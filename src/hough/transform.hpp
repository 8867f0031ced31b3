// The definition of the transform, for every back end: a hit's slice, its votes, and what a peak
// is.
//
// Votes are counted in tiles of 30 φ columns, with one more on each side so that the tile can find
// its peaks alone. That is why no full accumulator is ever needed.
#pragma once

#include "core/portable.hpp"

namespace motes::hough {

inline constexpr int tile_columns = 32;
inline constexpr int tile_step = tile_columns - 2;

/// Grows with the angle of (x, y), from 0 to 4 over a full turn. Unlike atan2, it gives the same
/// bits everywhere, and it is exact on the axes and diagonals.
MOTES_SHARED double pseudo_angle(double x, double y) {
  const double length = std::abs(x) + std::abs(y);
  if (length == 0) return 0;
  const double rise = y / length;
  if (x < 0) return 2 - rise;
  return y < 0 ? 4 + rise : rise;
}

/// The last of `bins` lower edges that is at most `angle`.
MOTES_SHARED int bin_of(double angle, const double* edges, int bins) {
  int bin = 0;
  for (int width = bins; width > 1; width -= width / 2) {
    bin += edges[bin + width / 2] <= angle ? width / 2 : 0;
  }
  return bin;
}

/// A hit across the beam, narrowed to float. `V` is float or a vector of them.
template <class V>
struct alignas(2 * sizeof(V)) Hit {
  V x;
  V y;

  MOTES_SHARED V half_square() const { return (x * x + y * y) / 2; }

  template <class W>
  MOTES_SHARED auto along(W cosine, W sine) const {
    return x * cosine + y * sine;
  }
};

/// The directions of a tile's outer columns, and the radii that are being counted.
struct TileBounds {
  float first_cos, first_sin, last_cos, last_sin;
  float bulge;
  float rho_low, rho_high;

  template <class V>
  struct Reach {
    V least;
    V most;
  };

  /// The hit can vote in the tile only if least ≤ half_square ≤ most. Between the outer columns its
  /// projection strays from theirs by at most `bulge` times its length.
  template <class V>
  MOTES_SHARED Reach<V> reach(Hit<V> hit) const {
    const V first = hit.along(first_cos, first_sin);
    const V last = hit.along(last_cos, last_sin);
    const V slack = ((hit.x < 0 ? -hit.x : hit.x) + (hit.y < 0 ? -hit.y : hit.y)) * bulge;
    return {((first < last ? first : last) - slack) * rho_low,
            ((first > last ? first : last) + slack) * rho_high};
  }
};

struct Peak {
  uint32_t cell;  // rho_bin · phi_bins + phi_bin
  int32_t votes;
};

/// `Count` is a number of votes, or a vector of them.
template <class Count>
MOTES_SHARED auto is_local_maximum(Count votes, Count lower_rho, Count upper_rho, Count lower_phi,
                                   Count upper_phi) {
  return (votes > (lower_rho > lower_phi ? lower_rho : lower_phi)) &
         (votes >= (upper_rho > upper_phi ? upper_rho : upper_phi));
}

/// Where results go.
struct PeakColumns {
  int32_t *sector, *theta_bin, *rho_bin, *phi_bin, *votes;
  float *rho, *phi;
};

struct Transform {
  int sectors, theta_bins, rho_bins, phi_bins, threshold;
  float rho_min, rho_max, rho_step, phi_step;
  float per_rho_step;  // 0 where the remainders that go with it could underflow
  float bulge;

  // Tables from the host, so that every device sees the same bits.
  const double* sector_edges;  // as pseudo-angles
  const double* theta_edges;
  const float* cosines;  // entry k is for φ bin k − 1, wrapped round
  const float* sines;

  MOTES_SHARED int slices() const { return sectors * theta_bins; }
  MOTES_SHARED int tiles() const { return (phi_bins + tile_step - 1) / tile_step; }
  MOTES_SHARED float phi_of(int phi_bin) const { return static_cast<float>(phi_bin) * phi_step; }

  MOTES_SHARED int slice_of(double x, double y, double z) const {
    const int sector = bin_of(pseudo_angle(x, y), sector_edges, sectors);
    const double polar = pseudo_angle(z, std::sqrt(x * x + y * y));
    return sector * theta_bins + bin_of(polar, theta_edges, theta_bins);
  }

  /// The radius of the circle through the axis and the hit whose centre lies in this direction.
  template <class V>
  MOTES_SHARED static V rho_of(Hit<float> hit, V cosine, V sine) {
    return hit.half_square() / hit.along(cosine, sine);
  }

  /// For ρ in (rho_min, rho_max]; truncate it to get the bin. Two fused steps turn a product with
  /// the reciprocal into the correctly rounded quotient (Brisebarre, Muller and Raina, 2004).
  template <bool HasFma, class V, class Fma>
  MOTES_SHARED V fractional_bin(V rho, Fma fma) const {
    const V height = rho - rho_min;
    V bin = height * per_rho_step;
    if (HasFma && per_rho_step != 0) {
      bin = fma(fma(bin, -rho_step - V{}, height), per_rho_step - V{}, bin);
    } else {
      bin = height / rho_step;
    }
    const V last = static_cast<float>(rho_bins - 1) - V{};
    return bin < last ? bin : last;
  }

  MOTES_SHARED TileBounds bounds(int tile, Range<int> rho_rows) const {
    const int first = tile * tile_step;
    const int last = first + tile_columns - 1;
    // A margin of one bin covers the rounding in `fractional_bin`.
    return {cosines[first],
            sines[first],
            cosines[last],
            sines[last],
            bulge,
            rho_min + static_cast<float>(std::max(rho_rows.begin - 1, 0)) * rho_step,
            std::min(rho_min + static_cast<float>(rho_rows.end + 1) * rho_step, rho_max)};
  }

  /// Whether this tile is the one that reports peaks in its `column`.
  MOTES_SHARED bool owns(int tile, int column) const {
    return column >= 1 && column <= tile_step && tile * tile_step + column <= phi_bins;
  }

  MOTES_SHARED uint32_t cell_of(int tile, int rho_bin, int column) const {
    return static_cast<uint32_t>(rho_bin) * phi_bins + (tile * tile_step + column - 1);
  }

  /// Writes every field of a peak but its votes. `slice` may count on through a batch.
  MOTES_SHARED void describe(int slice, uint32_t cell, const PeakColumns& out, int64_t at) const {
    const auto rho_bin = static_cast<int32_t>(cell / phi_bins);
    const auto phi_bin = static_cast<int32_t>(cell % phi_bins);
    out.sector[at] = slice / theta_bins % sectors;
    out.theta_bin[at] = slice % theta_bins;
    out.rho_bin[at] = rho_bin;
    out.phi_bin[at] = phi_bin;
    out.rho[at] = rho_min + (static_cast<float>(rho_bin) + 0.5F) * rho_step;
    out.phi[at] = phi_of(phi_bin);
  }
};

}  // namespace motes::hough
