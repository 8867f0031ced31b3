// A Kalman filter on the helix of the stretch that a track is on. Since that is described at the
// beam, nothing is propagated, and the filter can run inwards or outwards: a layer only adds the
// noise of a kink that leaves the place of the crossing unchanged. The bend (φ₀, d₀, k) and the
// rise (z₀, t) are filtered apart.
#pragma once

#include "tracks/hit_grid.hpp"

namespace motes::tracking {

template <class Real, int N>
struct Estimate {
  Real mean[N];
  Real covariance[N][N];  // only the upper triangle is kept

  /// The variance of gradient · parameters. Sets `pull` to its covariance with each parameter.
  MOTES_SHARED Real variance(const Real (&gradient)[N], Real (&pull)[N]) const {
    Real total = 0;
    for (int i = 0; i < N; ++i) {
      pull[i] = covariance[0][i] * gradient[0];
      for (int j = 1; j < N; ++j)
        pull[i] += (i < j ? covariance[i][j] : covariance[j][i]) * gradient[j];
      total += pull[i] * gradient[i];
    }
    return std::max(total, Real{0});
  }

  MOTES_SHARED Real variance(const Real (&gradient)[N]) const {
    Real pull[N];
    return variance(gradient, pull);
  }

  MOTES_SHARED void blur(const Real (&direction)[N], Real variance) {
    for (int i = 0; i < N; ++i) {
      for (int j = i; j < N; ++j) covariance[i][j] += variance * direction[i] * direction[j];
    }
  }

  /// Returns the χ² of the residual.
  MOTES_SHARED Real update(const Real (&gradient)[N], Real residual, Real noise) {
    Real pull[N];
    const Real weight = 1 / (variance(gradient, pull) + noise);
    for (int i = 0; i < N; ++i) mean[i] += pull[i] * (weight * residual);
    blur(pull, -weight);
    return weight * residual * residual;
  }
};

/// Where a helix meets a surface.
template <class Real>
struct Crossing {
  bool exists;
  Real r, inverse_r, phi, z;
  /// The length of the way there, seen along the axis.
  Real path;
  /// Of the angle between the radius and the direction at the beam.
  Real sine, secant;
  Real bending;
  Real phi_per_r, z_per_r;
};

/// What to expect of the hits near a crossing. Misses along a disc are measured in z too.
template <class Real>
struct Expectation {
  Real noise_phi, noise_z;
  Real variance_phi, variance_z;  // with the noise
  /// On a disc, the share of a miss in z that is put down to an error in the hit's radius.
  Real r_per_miss;
};

template <class Real>
struct Residual {
  Real phi, z;
  Real r;  // the hit's true radius, as far as can be told, less the crossing's
};

template <class Real>
class Filter {
 public:
  Estimate<Real, 3> bend{};
  Estimate<Real, 2> rise{};

  /// Starts with no uncertainty. Path lengths and scattering keep to this k and t, which are
  /// better than the filter's first estimates. `k_doubt` stands in where k may be too low.
  MOTES_SHARED Filter(const Setup& setup, const Helix& helix, Real k_doubt)
      : bend{{helix.phi, helix.d0, helix.k}, {}},
        rise{{helix.z0, helix.t}, {}},
        setup_(setup),
        path_k_(k()),
        scattering_k_squared_(k() * k() + k_doubt * k_doubt),
        cosh_eta_(std::sqrt(1 + t() * t())),
        disc_obliquity_(cosh_eta_ / std::max(std::abs(t()), Real{0.01F})) {}

  MOTES_SHARED Real phi0() const { return bend.mean[0]; }
  MOTES_SHARED Real d0() const { return bend.mean[1]; }
  MOTES_SHARED Real k() const { return bend.mean[2]; }
  MOTES_SHARED Real z0() const { return rise.mean[0]; }
  MOTES_SHARED Real t() const { return rise.mean[1]; }

  MOTES_SHARED Helix helix() const {
    const auto narrow = [](Real value) { return static_cast<float>(value); };
    return {narrow(phi0()), narrow(d0()), narrow(k()), narrow(z0()), narrow(t())};
  }

  /// For when the filter's own k has become the better one.
  MOTES_SHARED void trust_own_curvature() { path_k_ = k(); }

  MOTES_SHARED Real radius_at(const Surface& surface) const {
    if (!surface.is_disc) return surface.position;
    const Real path = (surface.position - z0()) / t();
    const Real turn = std::min(square(path_k_ * path), Real{2});
    return path * polynomial(turn, 1.F, -1.F / 6, 1.F / 120, -1.F / 5040);
  }

  MOTES_SHARED Crossing<Real> cross(Real r) const {
    Crossing<Real> at;
    at.r = r;
    at.inverse_r = 1 / r;
    const Real chord = r - d0() * d0() * at.inverse_r / 2;
    const Real half_turn = square(path_k_ * chord);
    at.path = chord * arc_per_sine(half_turn);
    at.z = z0() + t() * at.path;
    at.bending = setup_.bending(at.z);
    const Real bent = k() * at.bending;
    at.sine = (d0() - bent * (r * r + d0() * d0())) * (1 + 2 * bent * d0()) * at.inverse_r;
    const Real squared = square(at.sine);
    at.exists = r > 2 * std::abs(d0()) && std::max(squared, half_turn) < square(largest_sine);
    at.secant = rough_secant(squared);
    at.phi = wrapped(phi0() + at.sine * arc_per_sine(squared));
    at.phi_per_r = -(bent + d0() * square(at.inverse_r)) * at.secant;
    at.z_per_r = t() * rough_secant(half_turn);
    return at;
  }

  /// This helix's crossing, to first order in its difference from a `reference` that crosses `at`.
  /// Unlike `cross`, this holds while the first few hits leave the estimate far off.
  MOTES_SHARED Crossing<Real> cross_beside(const Filter& reference, Crossing<Real> at) const {
    Real gradient[3];
    bend_gradient(at, 0, gradient);
    for (int i = 0; i < 3; ++i) at.phi += gradient[i] * (bend.mean[i] - reference.bend.mean[i]);
    at.z = z0() + t() * at.path;
    return at;
  }

  MOTES_SHARED Expectation<Real> expect(const Surface& surface, const Crossing<Real>& at) const {
    Expectation<Real> expected;
    const Real doubt_z = rise.variance({1, at.path});
    expected.noise_phi = surface.variance_rphi * square(at.inverse_r);
    expected.noise_z = surface.variance_along * (surface.is_disc ? square(at.z_per_r) : 1);
    expected.variance_z = doubt_z + expected.noise_z;
    expected.r_per_miss = 0;
    if (surface.is_disc) {
      const Real gain = surface.variance_along / expected.variance_z;
      expected.r_per_miss = gain * at.z_per_r;
      expected.noise_phi += square(at.phi_per_r) * gain * doubt_z;
    }
    Real gradient[3];
    bend_gradient(at, 0, gradient);
    expected.variance_phi = bend.variance(gradient) + expected.noise_phi;
    return expected;
  }

  MOTES_SHARED static Residual<Real> residual(const Crossing<Real>& at,
                                              const Expectation<Real>& expected, const Hit& hit) {
    const Real z = (hit.z - at.z) - at.z_per_r * (hit.r - at.r);
    const Real r = (hit.r - at.r) + expected.r_per_miss * z;
    return {wrapped(hit.phi - at.phi) - at.phi_per_r * r, z, r};
  }

  /// Returns the hit's χ².
  MOTES_SHARED Real take(const Crossing<Real>& at, const Expectation<Real>& expected,
                         const Residual<Real>& residual) {
    Real gradient[3];
    bend_gradient(at, residual.r, gradient);
    return bend.update(gradient, residual.phi, expected.noise_phi) +
           rise.update({1, at.path + residual.r * at.secant}, residual.z, expected.noise_z);
  }

  /// The variance of the kink in φ.
  MOTES_SHARED Real kink_at(const Surface& surface, Real secant) const {
    return surface.scattering * scattering_k_squared_ *
           (surface.is_disc ? disc_obliquity_ : cosh_eta_ * secant);
  }

  MOTES_SHARED void scatter(const Surface& surface, const Crossing<Real>& at) {
    const Real kink = kink_at(surface, at.secant);
    const Real squared = square(at.sine);
    bend.blur({1 - 2 * squared, -at.r * at.secant * (1 - squared), 0}, kink);
    rise.blur({-at.path, 1}, kink * square(cosh_eta_));
  }

  /// Lets the field change unexpectedly on the way to the next layer.
  MOTES_SHARED void doubt_the_field(const Crossing<Real>& at) {
    constexpr float growth = 0.5F;  // of z², from one layer to the next
    bend.blur({at.r, 0, 1},
              scattering_k_squared_ * square(growth * setup_.field_uncertainty * at.z * at.z));
  }

 private:
  /// Of φ, a little farther out than `at`.
  MOTES_SHARED void bend_gradient(const Crossing<Real>& at, Real farther,
                                  Real (&gradient)[3]) const {
    const Real inverse_r = at.inverse_r * (1 - farther * at.inverse_r);
    gradient[0] = 1;
    gradient[1] = (inverse_r + 2 * path_k_ * at.sine) * at.secant;
    gradient[2] = -(at.r + farther) * at.bending * at.secant;
  }

  const Setup& setup_;
  Real path_k_;
  Real scattering_k_squared_;
  Real cosh_eta_;
  Real disc_obliquity_;
};

}  // namespace motes::tracking
