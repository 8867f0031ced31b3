// Learns a detector from one simulated event, and finds the tracks of another.
#include <motes/track_truth.hpp>
#include <print>

int main() {
  const motes::Detector real = motes::example_detector();
  const motes::Detector learned = motes::Detector::from_hits(motes::simulate_event(real).hits);

  const auto event =
      motes::simulate_event(real, {.particles = 20, .pt_range = {2, 10}, .eta_max = 1, .seed = 1});
  const motes::Tracks tracks = motes::find_tracks(event.hits, {.detector = &learned});
  const auto scores =
      motes::score_tracks(motes::TrackViews::of(tracks), event.particles, event.particle_of_hit);
  std::println("found {} of {} particles", scores.found, scores.targets);
}
