#include <map>
#include <span>

#include "core/check.hpp"
#include "motes/track_truth.hpp"
#include "tracks/maths.hpp"

namespace motes {
namespace {

struct Match {
  int64_t particle = -1;
  /// Whether the track holds enough of the particle for it to count as found.
  bool finds_it = false;
};

class HitMatcher {
 public:
  HitMatcher(View<const int64_t, 1> particle_of_hit, int64_t particles)
      : particle_of_hit_(particle_of_hit), known_hits_(particles) {
    for (const int64_t particle : particle_of_hit) {
      require_between("each hit's particle", particle, unknown_hit, particles - 1);
      if (particle >= 0) ++known_hits_[particle];
    }
  }

  Match match(std::span<const int64_t> hits) const {
    std::map<int64_t, int64_t> owned;
    int64_t known = 0;
    for (const int64_t hit : hits) {
      require_between("each hit of a track", hit, 0, particle_of_hit_.size() - 1);
      known += particle_of_hit_[hit] != unknown_hit ? 1 : 0;
      if (particle_of_hit_[hit] >= 0) ++owned[particle_of_hit_[hit]];
    }
    for (const auto& [particle, count] : owned) {
      if (count >= 3 && 2 * count > known) return {particle, 2 * count > known_hits_[particle]};
    }
    return {};
  }

 private:
  View<const int64_t, 1> particle_of_hit_;
  std::vector<int64_t> known_hits_;
};

class ParameterMatcher {
 public:
  explicit ParameterMatcher(View<const Particle, 1> particles) : particles_(particles) {
    for (int64_t i = 0; i < particles.size(); ++i) {
      if (is_finite(particles[i].eta)) by_eta_.emplace(particles[i].eta, i);
    }
  }

  /// The particle that is nearest, in units of the windows, among those inside them all.
  Match match(const TrackViews& tracks, int64_t track) const {
    constexpr double eta_window = 0.01;
    Match best;
    double least = 1;
    const double eta = tracks.eta[track];
    for (auto near = by_eta_.lower_bound(eta - eta_window);
         near != by_eta_.end() && near->first < eta + eta_window; ++near) {
      const Particle& particle = particles_[near->second];
      const double cosh_eta = std::cosh(particle.eta);
      const double distance =
          std::max({std::abs(tracks.qopt[track] - particle.qopt) /
                        (0.1 * std::abs(particle.qopt) + 0.02 * cosh_eta),
                    std::abs(tracking::wrapped(tracks.phi[track] - particle.phi)) /
                        (0.01 * std::sqrt(cosh_eta)),
                    std::abs(eta - particle.eta) / eta_window,
                    std::abs(tracks.z0[track] - particle.z0) / cosh_eta});
      if (!(distance < least)) continue;
      least = distance;
      best = {near->second, true};
    }
    return best;
  }

 private:
  View<const Particle, 1> particles_;
  std::multimap<double, int64_t> by_eta_;
};

void count(TrackScores& scores, const ScoreOptions& options, double qopt, double eta,
           int64_t TrackRates::* field) {
  ++(scores.*field);
  const auto count_in_bin = [&](std::vector<TrackRates>& bins, const std::vector<double>& edges,
                                double value) {
    const int64_t bin = std::ranges::upper_bound(edges, value) - edges.begin() - 1;
    if (bin >= 0 && bin < std::ssize(bins)) ++(bins[bin].*field);
  };
  count_in_bin(scores.by_pt, options.pt_edges, 1 / std::abs(qopt));
  count_in_bin(scores.by_eta, options.eta_edges, eta);
}

std::vector<TrackRates> bins_between(std::string_view name, const std::vector<double>& edges) {
  require(edges.size() >= 2 &&
              std::ranges::adjacent_find(edges, [](double a, double b) { return !(a < b); }) ==
                  edges.end(),
          name, " must be two or more rising numbers");
  return std::vector<TrackRates>(edges.size() - 1);
}

}  // namespace

TrackScores score_tracks(const TrackViews& given, View<const Particle, 1> particles,
                         std::optional<View<const int64_t, 1>> particle_of_hit,
                         const ScoreOptions& options, const Context& context) {
  const Context on_cpu{.device = Device::cpu(), .stream = context.stream};
  Call call(on_cpu, given.hits.device());
  const TrackViews tracks{call.input(given.offsets), call.input(given.hits), call.input(given.qopt),
                          call.input(given.phi),     call.input(given.eta),  call.input(given.z0)};
  const Sets bounds = checked_sets(call, "the tracks' offsets", tracks.offsets, tracks.hits.size());
  for (const auto& column : {tracks.qopt, tracks.phi, tracks.eta, tracks.z0}) {
    require(column.size() == bounds.count, "there are ", bounds.count,
            " tracks, but a parameter has ", column.size(), " values");
  }
  particles = call.input(particles);
  const HitMatcher by_hits(call.input(particle_of_hit.value_or(View<const int64_t, 1>{})),
                           particles.size());
  const ParameterMatcher by_parameters(particles);

  TrackScores scores{
      {}, bins_between("pt_edges", options.pt_edges), bins_between("eta_edges", options.eta_edges)};
  std::vector<bool> is_matched(particles.size());
  std::vector<bool> is_found(particles.size());
  for (int track = 0; track < bounds.count; ++track) {
    const Range entries = bounds.rows_of(track);
    if (entries.size() < options.min_track_hits) continue;
    const Match match = particle_of_hit ? by_hits.match({tracks.hits.begin() + entries.begin,
                                                         tracks.hits.begin() + entries.end})
                                        : by_parameters.match(tracks, track);
    const auto count_as = [&](auto field) {
      count(scores, options, tracks.qopt[track], tracks.eta[track], field);
    };
    count_as(&TrackRates::tracks);
    if (match.particle < 0) {
      count_as(&TrackRates::fakes);
      continue;
    }
    if (is_matched[match.particle]) count_as(&TrackRates::duplicates);
    is_matched[match.particle] = true;
    if (match.finds_it) is_found[match.particle] = true;
  }
  for (int64_t i = 0; i < particles.size(); ++i) {
    const Particle& particle = particles[i];
    if (particle.vertex_radius < options.vertex_radius_max &&
        std::abs(particle.qopt) * options.pt_min < 1 &&
        particle.hit_count >= options.min_particle_hits) {
      count(scores, options, particle.qopt, particle.eta, &TrackRates::targets);
      if (is_found[i]) count(scores, options, particle.qopt, particle.eta, &TrackRates::found);
    }
  }
  return scores;
}

}  // namespace motes
