// Integrates the equation of motion in Cartesian coordinates. It shares no track model with the
// finder, so it can check it.
#include <numbers>
#include <random>

#include "core/check.hpp"
#include "motes/track_truth.hpp"
#include "tracks/setup.hpp"

namespace motes {
namespace {

using tracking::require_within;

/// The standard distributions differ between libraries.
class Random {
 public:
  explicit Random(uint64_t seed) : engine_(seed) {}

  double between(double low, double high) {
    return low + (high - low) * static_cast<double>(engine_() >> 11) * 0x1p-53;
  }
  double angle() { return between(-std::numbers::pi, std::numbers::pi); }
  double normal() {
    const double radius = std::sqrt(-2 * std::log(1 - between(0, 1)));
    return radius * std::cos(angle());
  }
  std::size_t below(std::size_t count) { return engine_() % count; }

 private:
  std::mt19937_64 engine_;
};

struct Vector {
  double x, y, z;

  Vector operator+(Vector other) const { return {x + other.x, y + other.y, z + other.z}; }
  Vector operator*(double factor) const { return {x * factor, y * factor, z * factor}; }
  Vector cross(Vector other) const {
    return {y * other.z - z * other.y, z * other.x - x * other.z, x * other.y - y * other.x};
  }
  Vector unit() const { return *this * (1 / std::sqrt(x * x + y * y + z * z)); }
  double radius() const { return std::sqrt(x * x + y * y); }
};

struct State {
  Vector at, heading;

  State operator+(const State& other) const { return {at + other.at, heading + other.heading}; }
  State operator*(double factor) const { return {at * factor, heading * factor}; }
  /// The cosine between the heading and the radius.
  double outward() const { return (at.x * heading.x + at.y * heading.y) / at.radius(); }
};

bool is_disc(const Layer& layer) { return layer.shape == Layer::Shape::disc; }

/// How far past a layer's middle surface a place lies.
double beyond(const Layer& layer, Vector at) {
  return is_disc(layer) ? at.z - (layer.z[0] + layer.z[1]) / 2
                        : at.radius() - (layer.r[0] + layer.r[1]) / 2;
}

class Simulator {
 public:
  Simulator(const Detector& detector, const SimulationOptions& options)
      : detector_(detector), options_(options), random_(options.seed) {
    for (const Layer& layer : detector.layers) {
      outermost_r_ = std::max(outermost_r_, layer.r[1]);
      outermost_z_ = std::max({outermost_z_, -layer.z[0], layer.z[1]});
    }
  }

  SimulatedEvent run() && {
    for (int64_t i = 0; i < options_.particles; ++i) shoot();
    add_noise();
    for (std::size_t left = event_.hits.size(); left > 1; --left) {
      const std::size_t other = random_.below(left);
      std::swap(event_.hits[left - 1], event_.hits[other]);
      std::swap(event_.layers[left - 1], event_.layers[other]);
      std::swap(event_.particle_of_hit[left - 1], event_.particle_of_hit[other]);
    }
    return std::move(event_);
  }

 private:
  /// The radial part follows from div B = 0.
  Vector field_at(Vector at) const {
    const auto [share, per_mm] = tracking::field_share(detector_, std::abs(at.z));
    const double radial_per_mm = (at.z < 0 ? per_mm : -per_mm) / 2;
    return Vector{at.x * radial_per_mm, at.y * radial_per_mm, share} * options_.field;
  }

  /// One step of Runge and Kutta's classical method.
  State moved(const State& from, double q_over_p, double length) const {
    const auto rate = [&](const State& state) {
      return State{state.heading, state.heading.cross(field_at(state.at)) *
                                      (2 * tracking::curvature_per_qopt * q_over_p)};
    };
    const State first = rate(from);
    const State second = rate(from + first * (length / 2));
    const State third = rate(from + second * (length / 2));
    const State fourth = rate(from + third * length);
    return from + (first + (second + third) * 2 + fourth) * (length / 6);
  }

  void shoot() {
    Particle particle{};
    particle.qopt = random_.between(1 / options_.pt_range[1], 1 / options_.pt_range[0]);
    particle.qopt *= random_.below(2) == 0 ? 1 : -1;
    particle.phi = random_.angle();
    particle.eta = random_.between(-options_.eta_max, options_.eta_max);
    particle.z0 = options_.z0_sigma * random_.normal();
    particle.d0 = random_.between(-options_.d0_max, options_.d0_max);
    particle.vertex_radius = std::abs(particle.d0);
    event_.particles.push_back(particle);

    const double cosine = std::cos(particle.phi);
    const double sine = std::sin(particle.phi);
    State state{{options_.beam_spot[0] - particle.d0 * sine,
                 options_.beam_spot[1] + particle.d0 * cosine, particle.z0},
                Vector{cosine, sine, std::sinh(particle.eta)}.unit()};
    const double q_over_p = particle.qopt / std::cosh(particle.eta);
    // A step turns by at most 0.05 radians.
    const double length = std::min(
        25.0, 0.025 / (tracking::curvature_per_qopt * std::abs(q_over_p * options_.field) + 1e-9));
    const double start = state.at.radius();
    do {
      state = advance(state, q_over_p, length);
    } while (state.at.radius() <= outermost_r_ && std::abs(state.at.z) <= outermost_z_ &&
             (state.outward() > 0 || state.at.radius() <= start));
  }

  /// Goes one step, or to just past the first layer on the way.
  State advance(const State& from, double q_over_p, double length) {
    const State to = moved(from, q_over_p, length);
    const Layer* met = nullptr;
    double share = 1;
    for (const Layer& layer : detector_.layers) {
      const double before = beyond(layer, from.at);
      const double after = beyond(layer, to.at);
      if (before * after >= 0 || before / (before - after) >= share) continue;
      share = before / (before - after);
      met = &layer;
    }
    if (met == nullptr) return to;

    const auto cosine = [&](const State& state) {
      return is_disc(*met) ? state.heading.z : state.outward();
    };
    State state = moved(from, q_over_p, share * length);
    for (int step = 0; step < 3 && std::abs(cosine(state)) > 1e-3; ++step) {  // Newton's method
      state = moved(state, q_over_p, -beyond(*met, state.at) / cosine(state));
    }
    // Layers may share a surface.
    for (const Layer& layer : detector_.layers) {
      const auto [low, high] = is_disc(layer) ? layer.r : layer.z;
      const double along = is_disc(layer) ? state.at.radius() : state.at.z;
      if (layer.shape != met->shape || std::abs(beyond(layer, state.at)) > 1e-6 || along < low ||
          along > high)
        continue;
      if (layer.sensitive && random_.between(0, 1) < options_.efficiency) {
        record(layer, state.at, std::ssize(event_.particles) - 1);
        ++event_.particles.back().hit_count;
      }
      const double obliquity = 1 / std::max(std::abs(cosine(state)), 1e-3);
      deflect(state.heading,
              std::abs(q_over_p) *
                  std::sqrt(tracking::scattering_variance(layer.material) * obliquity));
    }
    return moved(state, q_over_p, 1e-3);
  }

  void deflect(Vector& heading, double deviation) {
    const Vector sideways = heading.cross({0, 0, 1}).unit();
    const double first = deviation * random_.normal();
    const double second = deviation * random_.normal();
    heading = (heading + sideways * first + heading.cross(sideways) * second).unit();
  }

  void record(const Layer& layer, Vector at, int64_t particle) {
    const double phi =
        std::atan2(at.y, at.x) + layer.resolution_rphi * random_.normal() / at.radius();
    const double error = layer.resolution_along * random_.normal();
    const double r = at.radius() + (is_disc(layer) ? error : 0);
    event_.hits.push_back(
        {r * std::cos(phi), r * std::sin(phi), at.z + (is_disc(layer) ? 0 : error)});
    event_.layers.push_back(&layer - detector_.layers.data());
    event_.particle_of_hit.push_back(particle);
  }

  /// Each layer gets noise in proportion to its real hits.
  void add_noise() {
    const std::size_t real = event_.hits.size();
    for (auto left = std::llround(options_.noise * static_cast<double>(real)); left > 0; --left) {
      const Layer& layer = detector_.layers[event_.layers[random_.below(real)]];
      const double phi = random_.angle();
      const double r =
          is_disc(layer) ? random_.between(layer.r[0], layer.r[1]) : (layer.r[0] + layer.r[1]) / 2;
      const double z =
          is_disc(layer) ? (layer.z[0] + layer.z[1]) / 2 : random_.between(layer.z[0], layer.z[1]);
      record(layer, {r * std::cos(phi), r * std::sin(phi), z}, noise_hit);
    }
  }

  const Detector& detector_;
  const SimulationOptions& options_;
  Random random_;
  double outermost_r_ = 0;
  double outermost_z_ = 0;
  SimulatedEvent event_;
};

}  // namespace

Detector example_detector() {
  Detector detector;
  for (const double r : {40, 75, 120, 180, 280, 400, 540, 700}) {
    detector.layers.push_back(
        Layer::silicon(Layer::Shape::barrel, {r, r},
                       r < 200 ? std::array{-400.0, 400.0} : std::array{-950.0, 950.0}));
  }
  for (const double side : {-1, 1}) {
    const auto add_discs = [&](std::array<double, 2> r, std::initializer_list<double> distances) {
      for (const double z : distances)
        detector.layers.push_back(Layer::silicon(Layer::Shape::disc, r, {side * z, side * z}));
    };
    add_discs({40, 185}, {480, 600, 750, 920});
    add_discs({230, 710}, {1080, 1350, 1680, 2050, 2500});
  }
  return detector;
}

SimulatedEvent simulate_event(const Detector& detector, const SimulationOptions& options) {
  tracking::require_sound(detector);
  require_between("particles", options.particles, 0, 10'000'000);
  require_within("field", options.field, -100, 100);
  require_within("the least of pt_range", options.pt_range[0], 0.01, 1e4);
  require_within("the greatest of pt_range", options.pt_range[1], options.pt_range[0], 1e9);
  require_within("eta_max", options.eta_max, 0, 7);
  require_within("z0_sigma", options.z0_sigma, 0, 1e4);
  require_within("d0_max", options.d0_max, 0, 1e3);
  for (const double place : options.beam_spot) require_within("beam_spot", place, -50, 50);
  require_within("efficiency", options.efficiency, 0, 1);
  require_within("noise", options.noise, 0, 100);
  return Simulator(detector, options).run();
}

}  // namespace motes
