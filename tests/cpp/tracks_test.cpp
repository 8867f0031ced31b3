#include "motes/tracks.hpp"

#include <numbers>
#include <numeric>

#include "cpp/backend.hpp"
#include "motes/track_truth.hpp"

namespace motes::test {
namespace {

using std::int64_t;

Detector built_from(const std::vector<double>& radii, double half_length,
                    std::initializer_list<double> distances, std::array<double, 2> disc_r) {
  Detector detector;
  for (const double r : radii) {
    detector.layers.push_back(
        Layer::silicon(Layer::Shape::barrel, {r, r}, {-half_length, half_length}));
  }
  for (const double distance : distances) {
    for (const double z : {-distance, distance}) {
      detector.layers.push_back(Layer::silicon(Layer::Shape::disc, disc_r, {z, z}));
    }
  }
  return detector;
}

Detector long_barrels() { return built_from({23, 31, 39, 196, 245, 344, 393}, 750, {}, {}); }
Detector compact() {
  return built_from({45, 90, 135, 180, 230, 290}, 330, {400, 500, 620, 760, 920, 1100}, {45, 300});
}

class Tracking : public Backend {
 protected:
  Tracks find_in(const std::vector<std::array<double, 3>>& hits, const TrackOptions& options) {
    const auto placed = copy_to(device, View<const double, 2>(hits));
    Tracks tracks = find_tracks(placed, options, context);
    EXPECT_EQ(tracks.labels.device(), device);
    return tracks;
  }

  /// Returns the tracks of a simulated event, in a detector that it learns without labels.
  Tracks expect_found(const SimulatedEvent& event, TrackOptions options, int64_t least_hits = 6) {
    const Detector learned = Detector::from_hits(event.hits);
    if (options.detector == nullptr) options.detector = &learned;
    Tracks tracks = find_in(event.hits, options);
    const TrackScores scores =
        score_tracks(TrackViews::of(tracks), event.particles, event.particle_of_hit,
                     {options.pt_min, 100, least_hits, std::min<int64_t>(least_hits, 5)});
    EXPECT_GT(scores.targets, std::ssize(event.particles) / 3);
    EXPECT_GE(scores.efficiency(), 0.98);
    EXPECT_LE(scores.fake_rate(), 0.005);
    EXPECT_EQ(scores.duplicates, 0);
    return tracks;
  }

  static void expect_unit_pulls(const SimulatedEvent& event, const Tracks& tracks) {
    const auto offsets = fetch(tracks.offsets);
    const auto hits = fetch(tracks.hits);
    const auto covariance = fetch(tracks.covariance);
    const std::array fitted{fetch(tracks.qopt), fetch(tracks.phi), fetch(tracks.eta),
                            fetch(tracks.z0), fetch(tracks.d0)};
    const std::array truth{&Particle::qopt, &Particle::phi, &Particle::eta, &Particle::z0,
                           &Particle::d0};
    for (int parameter = 0; parameter < 5; ++parameter) {
      double count = 0;
      double sum = 0;
      double squares = 0;
      for (int64_t i = 0; i < tracks.size(); ++i) {
        const int64_t owner = event.particle_of_hit[hits[offsets[i]]];
        if (owner < 0 || std::any_of(
                             &hits[offsets[i]], hits.data() + offsets[i + 1],
                             [&](int64_t hit) { return event.particle_of_hit[hit] != owner; })) {
          continue;
        }
        const double miss = fitted[parameter][i] - event.particles[owner].*truth[parameter];
        const double pull = (parameter == 1 ? std::remainder(miss, 2 * std::numbers::pi) : miss) /
                            std::sqrt(covariance[25 * i + 6 * parameter]);
        ++count;
        sum += pull;
        squares += pull * pull;
      }
      EXPECT_GT(count, 0.95 * static_cast<double>(tracks.size()));
      EXPECT_NEAR(sum / count, 0, 0.1) << "parameter " << parameter;
      EXPECT_NEAR(std::sqrt(squares / count), 1, 0.12) << "parameter " << parameter;
    }
    const auto chi2 = fetch(tracks.chi2);
    const auto ndf = fetch(tracks.ndf);
    EXPECT_NEAR(std::reduce(chi2.begin(), chi2.end()) / std::reduce(ndf.begin(), ndf.end()), 1,
                0.1);
  }
};

TEST_P(Tracking, FitsDisplacedTracksInLongBarrels) {
  const auto event = simulate_event(
      long_barrels(),
      {.particles = 1500, .field = 0.5, .pt_range = {0.4, 10}, .eta_max = 1.2, .d0_max = 2});
  expect_unit_pulls(event, expect_found(event, {.field = 0.5, .pt_min = 0.4, .eta_max = 1.3}));
}

TEST_P(Tracking, FitsTracksInAStrongReversedField) {
  const auto event = simulate_event(compact(), {.particles = 1500,
                                                .field = -3.8,
                                                .pt_range = {1, 50},
                                                .eta_max = 2.4,
                                                .z0_sigma = 30,
                                                .d0_max = 0.1});
  expect_unit_pulls(event, expect_found(event, {.field = -3.8, .eta_max = 2.5, .d0_max = 0.2}));
}

TEST_P(Tracking, UsesAnEditedDetectorAndABeamSpot) {
  Detector detector = example_detector();
  for (Layer& layer : detector.layers) {
    layer.material /= 3;
    layer.resolution_rphi *= 2;
  }
  detector.layers.push_back({Layer::Shape::barrel, {25, 25}, {-3000, 3000}, 0, 0, 0.01, false});
  detector.field_profile = {{1000, 0.97}, {2000, 0.85}, {3000, 0.6}};
  const auto event =
      simulate_event(detector, {.particles = 1500, .pt_range = {1, 20}, .beam_spot = {1.5, -0.5}});
  expect_unit_pulls(
      event,
      expect_found(
          event, {.detector = &detector, .eta_max = 2.6, .d0_max = 0.1, .beam_spot = {1.5, -0.5}}));
}

TEST_P(Tracking, WorksWithFourPixelLayers) {
  const auto event =
      simulate_event(built_from({30, 68, 110, 160}, 400, {}, {}),
                     {.particles = 1000, .pt_range = {1, 20}, .eta_max = 1.3, .efficiency = 1});
  expect_found(event, {.eta_max = 1.4, .d0_max = 0.5}, 4);
}

TEST_P(Tracking, WorksWithThreeBarrelsOrFourDiscs) {
  const SimulationOptions central{
      .particles = 400, .pt_range = {1, 20}, .eta_max = 1.3, .efficiency = 1};
  expect_found(simulate_event(built_from({40, 80, 120}, 400, {}, {}), central),
               {.eta_max = 1.4, .d0_max = 0.1}, 3);
  SimulationOptions forward = central;
  forward.eta_max = 3.5;
  expect_found(simulate_event(built_from({}, 0, {400, 500, 600, 700}, {15, 400}), forward), {}, 4);
}

// The outermost few hits then say next to nothing about the helix.
TEST_P(Tracking, FitsTracksInManyCloseLayers) {
  std::vector<double> radii(30);
  for (int i = 0; i < 30; ++i) radii[i] = 50 + 12 * i;
  const auto event = simulate_event(
      built_from(radii, 1000, {}, {}),
      {.particles = 1000, .pt_range = {1, 20}, .eta_max = 1, .efficiency = 1, .noise = 0});
  const Tracks tracks = expect_found(event, {.eta_max = 1.1, .d0_max = 0.1});
  expect_unit_pulls(event, tracks);
  EXPECT_GT(tracks.hits.size(), 0.99 * 30'000);
}

TEST_P(Tracking, FindsTracksFarFromTheBeam) {
  const Detector detector = compact();
  const auto event = simulate_event(
      detector,
      {.particles = 200, .pt_range = {1.1, 20}, .eta_max = 0.5, .d0_max = 20, .efficiency = 1});
  EXPECT_GE(find_in(event.hits, {.detector = &detector, .eta_max = 0.6, .d0_max = 20}).size(), 196);
}

TEST_P(Tracking, LearnsEnoughFromAFewTracks) {
  for (const int64_t particles : {1, 3, 5, 10, 30}) {
    const auto event = simulate_event(
        example_detector(),
        {.particles = particles, .pt_range = {1.1, 10}, .efficiency = 1, .noise = 0});
    EXPECT_EQ(find_in(event.hits, {.eta_max = 2.6}).size(), particles);
  }
}

TEST_P(Tracking, GivesABatchTheBitsOfEachEventAloneOnTheBaseline) {
  const Detector detector = compact();
  const TrackOptions alone{.detector = &detector, .eta_max = 1.5, .z0_max = 100, .d0_max = 0.5};
  std::vector<std::array<double, 3>> hits;
  std::vector<int64_t> offsets{0};
  std::vector<int64_t> labels;
  std::vector<int64_t> bounds{0};
  std::vector<double> numbers;
  for (const int64_t particles : {300, 0, 1, 40, 700, 0, 90}) {
    const auto event = simulate_event(
        detector, {.particles = particles, .eta_max = 1.5, .z0_sigma = 30, .seed = hits.size()});
    const Tracks one = find_tracks(event.hits, alone, {.threads = 1, .isa = Isa::baseline});
    for (const int64_t label : one.labels)
      labels.push_back(label < 0 ? label : label + bounds.back());
    numbers.insert(numbers.end(), one.covariance.begin(), one.covariance.end());
    hits.insert(hits.end(), event.hits.begin(), event.hits.end());
    offsets.push_back(std::ssize(hits));
    bounds.push_back(bounds.back() + one.size());
  }
  TrackOptions batch = alone;
  batch.offsets = place(offsets);
  const Tracks all = find_in(hits, batch);
  EXPECT_GT(all.size(), 500);
  EXPECT_EQ(fetch(all.set_offsets), bounds);
  EXPECT_EQ(fetch(all.labels), labels);
  EXPECT_EQ(fetch(all.covariance), numbers);
}

TEST_P(Tracking, KeepsItsPromisesInAnyDetector) {
  for_each_case(40, [&] {
    std::vector<double> radii{uniform(20, 100)};
    const double gap = pick({8, 30, 100});
    for (int more = between(2, 9); more > 0; --more)
      radii.push_back(radii.back() + gap * uniform(1, 2));
    const double half_length = uniform(100, 600);
    const Detector detector = built_from(radii, half_length, {half_length + 100, half_length + 300},
                                         {radii[0], radii.back()});
    const TrackOptions options{
        .detector = &detector,
        .field = pick({-4.0, 0.5, 2.0}),
        .pt_min = uniform(0.7, 3),
        .eta_max = pick({0.1, 0.3, 1.0, 2.5}),
        .z0_max = 15,
        .d0_max = pick({0.0, 0.2, 2.0}),
        .min_layers = between(3, 3 + std::min(2, static_cast<int>(radii.size()) - 3)),
        .max_holes = between(0, 2),
        .max_shared = between(0, 2)};
    auto event = simulate_event(detector, {.particles = pick({0, 1, 10, 60}),
                                           .field = options.field,
                                           .pt_range = {options.pt_min, 20},
                                           .eta_max = options.eta_max,
                                           .z0_sigma = 4,
                                           .seed = static_cast<unsigned>(between(0, 1 << 30))});
    for (int repeats = one_in(4) ? std::min<int>(9, event.hits.size()) : 0; repeats > 0; --repeats)
      event.hits.push_back(event.hits[repeats - 1]);

    const Tracks tracks = find_in(event.hits, options);
    const auto offsets = fetch(tracks.offsets);
    const auto hits = fetch(tracks.hits);
    const auto labels = fetch(tracks.labels);
    const auto covariance = fetch(tracks.covariance);
    EXPECT_EQ(std::ssize(labels) - std::ranges::count(labels, -1), std::ssize(hits));
    for (int64_t i = 0; i < tracks.size(); ++i) {
      EXPECT_GE(offsets[i + 1] - offsets[i], options.min_layers.value_or(0));
      for (int64_t k = offsets[i]; k < offsets[i + 1]; ++k) EXPECT_EQ(labels[hits[k]], i);
      for (int k = 0; k < 5; ++k) EXPECT_GT(covariance[25 * i + 6 * k], 0);
    }
    for (const int holes : fetch(tracks.holes)) EXPECT_LE(holes, options.max_holes);
    const Tracks plain = find_tracks(event.hits, options, {.threads = 1, .isa = Isa::baseline});
    EXPECT_EQ(labels, fetch(plain.labels));
    EXPECT_EQ(covariance, fetch(plain.covariance));
  });
}

// Far more candidates and seeds than hits, which outgrow the first buffers.
TEST_P(Tracking, LosesNothingInANarrowJet) {
  const Detector detector = compact();
  const auto event = simulate_event(detector, {.particles = 1200,
                                               .pt_range = {2, 20},
                                               .eta_max = 0.002,
                                               .z0_sigma = 0.05,
                                               .efficiency = 1});
  const TrackOptions options{.detector = &detector, .eta_max = 0.06, .z0_max = 10};
  const Tracks tracks = find_in(event.hits, options);
  EXPECT_GT(tracks.size(), 600);
  EXPECT_EQ(fetch(tracks.labels), fetch(find_tracks(event.hits, options, {.threads = 1}).labels));
  auto hits = fetch(tracks.hits);
  std::ranges::sort(hits);
  EXPECT_EQ(std::ranges::adjacent_find(hits), hits.end());
}

TEST_P(Tracking, AppliesItsCuts) {
  const Detector detector = compact();
  const auto event = simulate_event(detector, {.particles = 400, .eta_max = 1, .efficiency = 0.9});
  const Tracks tracks =
      find_in(event.hits,
              {.detector = &detector, .pt_min = 2, .eta_max = 0.5, .z0_max = 40, .max_holes = 0});
  EXPECT_GT(tracks.size(), 8);
  const auto largest = [](const auto& array) {
    return std::abs(std::ranges::max(fetch(array), {}, [](auto x) { return std::abs(x); }));
  };
  EXPECT_LT(largest(tracks.qopt), 0.7);  // of up to 2
  EXPECT_LT(largest(tracks.eta), 0.52);
  EXPECT_LT(largest(tracks.z0), 41);
  EXPECT_EQ(largest(tracks.holes), 0);
}

TEST_P(Tracking, TakesOddEvents) {
  const Detector detector = compact();
  EXPECT_EQ(find_in({}, {}).size(), 0);
  EXPECT_EQ(fetch(find_in({}, {.detector = &detector}).offsets), std::vector<int64_t>{0});
  EXPECT_EQ(find_in({{0, 0, 0}, {0, 0, 5}, {40, 0, 0}}, {}).size(), 0);

  auto hits =
      simulate_event(
          detector,
          {.particles = 1, .pt_range = {5, 5}, .eta_max = 0, .z0_sigma = 0, .efficiency = 1})
          .hits;
  hits.insert(hits.end(), 3000, hits[0]);
  hits.push_back({1e300, 0, 0});
  hits.push_back({0, 0, 0});
  const Tracks tracks = find_in(hits, {.detector = &detector, .eta_max = 0.2});
  EXPECT_EQ(fetch(tracks.offsets), (std::vector<int64_t>{0, 6}));
  EXPECT_EQ(tracks.stray_hits, 2);
}

TEST_P(Tracking, RefusesBadInput) {
  Detector detector = compact();
  const TrackOptions options{.detector = &detector, .eta_max = 0.2};
  EXPECT_TRUE(
      refuses("NaN at row 1, column 2", [&] { find_in({{45, 0, 0}, {45, 0, NAN}}, options); }));
  EXPECT_TRUE(refuses("are the hits in mm?", [&] { find_in({{4.5, 0, 0}, {9, 0, 0}}, options); }));
  EXPECT_TRUE(refuses("field must be", [&] { find_in({}, {.field = 0}); }));
  EXPECT_TRUE(refuses("pt_min must be", [&] { find_in({}, {.pt_min = NAN}); }));
  EXPECT_TRUE(
      refuses("3 columns", [&] { find_tracks(place_rows<float>({1, 2}, 2), {}, context); }));
  EXPECT_TRUE(refuses("needs hits in 20 layers",
                      [&] { find_in({}, {.detector = &detector, .min_layers = 20}); }));
  const Detector deep = built_from(std::vector<double>(33, 100), 500, {}, {});
  EXPECT_TRUE(refuses("can cross 33 layers", [&] { find_in({}, {.detector = &deep}); }));
  detector.layers[2].resolution_along = 0;
  EXPECT_TRUE(refuses("resolution_along of layer 2", [&] { find_in({}, options); }));
}

MOTES_ON_EVERY_BACKEND(Tracking);

TEST(Detector, LearnsItsLayersWithLabelsOrWithout) {
  const Detector real = example_detector();
  auto event = simulate_event(real, {.particles = 3000, .eta_max = 3.5});
  const auto expect_like_real = [&](const Detector& learned) {
    ASSERT_EQ(learned.layers.size(), real.layers.size());
    for (const Layer& layer : real.layers) {
      EXPECT_TRUE(std::ranges::any_of(
          learned.layers,
          [&](const Layer& found) {
            return found.shape == layer.shape && found.material == layer.material &&
                   std::abs(found.r[0] - layer.r[0]) + std::abs(found.r[1] - layer.r[1]) < 30 &&
                   std::abs(found.z[0] - layer.z[0]) + std::abs(found.z[1] - layer.z[1]) < 60;
          }))
          << "r " << layer.r[0] << ", z " << layer.z[0];
    }
  };
  expect_like_real(Detector::from_hits(event.hits));
  expect_like_real(Detector::from_hits(event.hits, event.layers));
  std::vector<int64_t> half_shells = event.layers;
  for (std::size_t i = 0; i < half_shells.size(); ++i)
    half_shells[i] += event.hits[i][0] > 0 ? 1000 : 0;
  expect_like_real(Detector::from_hits(event.hits, half_shells));
  for (int64_t& label : event.layers) label = label % 3 - 7;  // so that each spans several layers
  expect_like_real(Detector::from_hits(event.hits, event.layers));
}

TEST(Scores, FollowTheRules) {
  const std::vector<Particle> particles{
      {0.5, 0, 0.5, 0, 0, 0, 6}, {0.25, 1, -2.5, 0, 0, 0, 12}, {2, 2, 0, 0, 0, 0, 6}};
  std::vector<int64_t> owners(34, noise_hit);
  std::fill_n(owners.begin(), 6, 0);
  std::fill_n(owners.begin() + 6, 12, 1);
  std::fill_n(owners.begin() + 18, 3, 2);
  std::fill_n(owners.begin() + 21, 3, unknown_hit);
  std::vector<int64_t> hits(34);
  std::ranges::iota(hits, 0);
  // Particle 0, two halves of particle 1, the soft particle, noise, and a track too short to count.
  const std::vector<int64_t> offsets{0, 6, 12, 18, 24, 30, 34};
  const std::vector<double> qopt{0.5, 0.25, 0.5, 2, 1, 1};
  const std::vector<double> phi{0.005, 1, 1, 2, 0, 0};
  const std::vector<double> eta{0.5, -2.5, -2.5, 0, 0, 0};
  const std::vector<double> z0(6);
  const TrackViews tracks{offsets, hits, qopt, phi, eta, z0};
  const auto counts = [](const TrackRates& r) {
    return std::array{r.targets, r.found, r.tracks, r.fakes, r.duplicates};
  };
  using Counts = std::array<int64_t, 5>;
  const TrackScores by_hits = score_tracks(tracks, particles, owners);
  EXPECT_EQ(counts(by_hits), (Counts{2, 1, 5, 1, 1}));
  EXPECT_EQ(counts(by_hits.by_eta[2]), (Counts{1, 0, 2, 0, 1}));
  EXPECT_EQ(counts(score_tracks(tracks, particles)), (Counts{2, 2, 5, 2, 0}));
}

}  // namespace
}  // namespace motes::test
