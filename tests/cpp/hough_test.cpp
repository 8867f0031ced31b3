#include "motes/hough.hpp"

#include "cpp/backend.hpp"
#include "reference/hough.hpp"

namespace motes::test {
namespace {

using reference::Peak;

std::vector<Peak> listed(const HoughPeaks& peaks) {
  const std::array columns{fetch(peaks.sector), fetch(peaks.theta_bin), fetch(peaks.rho_bin),
                           fetch(peaks.phi_bin), fetch(peaks.votes)};
  std::vector<Peak> list(peaks.size());
  for (std::size_t i = 0; i < list.size(); ++i) {
    for (std::size_t field = 0; field < columns.size(); ++field) list[i][field] = columns[field][i];
  }
  return list;
}

class Hough : public Backend {
 protected:
  /// Hits on a circle through the axis.
  template <class T>
  static void add_track(std::vector<T>& hits, double rho, double phi, double slope, int count,
                        double reach) {
    for (int i = 1; i <= count; ++i) {
      const double r = reach * i / count;
      const double azimuth = phi + std::acos(std::min(r / (2 * rho), 1.0));
      for (const double value : {r * std::cos(azimuth), r * std::sin(azimuth), r * slope}) {
        hits.push_back(static_cast<T>(value));
      }
    }
  }

  template <class T>
  std::vector<T> random_hits(int tracks, double scale = 1) {
    std::vector<T> hits;
    for (int track = 0; track < tracks; ++track) {
      add_track(hits, scale * 500 / uniform(0.01, 1), uniform(0, 7), normal(), between(1, 12),
                scale * uniform(30, 1100));
    }
    return hits;
  }

  HoughOptions random_options(double scale) {
    return {.sectors = pick({1, 3, 4}),
            .theta_bins = pick({1, 2, 5}),
            .rho_bins = pick({between(1, 40), between(250, 260), between(1020, 1030), 2500}),
            .phi_bins = pick({between(1, 8), between(28, 33), between(58, 62), 300}),
            .rho_range = {scale * pick({0.0, 500.0, 3000.0}), scale * pick({4000.0, 100000.0})},
            .threshold = pick({1, 2, 4})};
  }

  template <class T>
  void expect_oracle(const std::vector<T>& hits, const HoughOptions& options) {
    EXPECT_EQ(listed(hough_peaks(place_rows(hits, 3), options, context)),
              reference::hough_peaks<T>({hits.data(), {std::ssize(hits) / 3, 3}}, options));
  }
};

TEST_P(Hough, MatchesTheOracle) {
  for_each_case(60, [&] {
    const double scale = pick({1.0, 1e-9, 1e9});
    const int tracks = pick({between(0, 5), between(0, 400), 1500});
    if (one_in(2)) {
      expect_oracle(random_hits<float>(tracks, scale), random_options(scale));
    } else {
      expect_oracle(random_hits<double>(tracks, scale), random_options(scale));
    }
  });
}

TEST_P(Hough, MatchesTheOracleAtFullResolution) {
  expect_oracle(random_hits<float>(700), {.theta_bins = 2});
}

TEST_P(Hough, TreatsEachSetOfABatchAlone) {
  for_each_case(6, [&] {
    HoughOptions options = random_options(1);
    std::vector<float> all;
    std::vector<std::int64_t> offsets{0};
    std::vector<Peak> expected;
    std::vector<std::int64_t> expected_offsets{0};
    for (int sets = pick({0, 1, 5, 80}); sets > 0; --sets) {
      const auto hits = random_hits<float>(pick({0, 3, 40}));
      const auto peaks = listed(hough_peaks(place_rows(hits, 3), options, context));
      all.insert(all.end(), hits.begin(), hits.end());
      expected.insert(expected.end(), peaks.begin(), peaks.end());
      offsets.push_back(std::ssize(all) / 3);
      expected_offsets.push_back(std::ssize(expected));
    }
    options.offsets = place(offsets);
    const HoughPeaks peaks = hough_peaks(place_rows(all, 3), options, context);
    EXPECT_EQ(listed(peaks), expected);
    EXPECT_EQ(fetch(peaks.set_offsets), expected_offsets);
  });
}

TEST_P(Hough, PutsHitsOnAnEdgeInTheUpperSlice) {
  for (const auto [x, y, z, sector, theta] : {std::array{100, 0, 100, 0, 1},
                                              {0, 100, 0, 2, 2},
                                              {-100, 100, 1000, 3, 0},
                                              {0, -100, -100, 6, 3}}) {
    const auto peaks =
        listed(hough_peaks(place_rows(std::vector<double>{1.0 * x, 1.0 * y, 1.0 * z}, 3),
                           {.sectors = 8, .theta_bins = 4, .threshold = 1}, context));
    ASSERT_FALSE(peaks.empty());
    EXPECT_EQ(peaks[0][0], sector);
    EXPECT_EQ(peaks[0][1], theta);
  }
}

TEST_P(Hough, GivesHitsOnTheAxisNoVote) {
  EXPECT_EQ(
      hough_peaks(place_rows<float>({0, 0, 0, 0, 0, 5, 0, 0, -5}, 3), {.threshold = 1}, context)
          .size(),
      0);
}

TEST_P(Hough, FindsACircleWhereTheAngleWraps) {
  std::vector<double> hits;
  add_track(hits, 2000, 0, 1.1, 9, 1000);
  const HoughPeaks peaks = hough_peaks(place_rows(hits, 3), {.threshold = 9}, context);
  EXPECT_EQ(listed(peaks), (std::vector<Peak>{{0, 3, 15, 0, 9}}));
  EXPECT_EQ(fetch(peaks.phi), std::vector{0.0F});
  EXPECT_EQ(fetch(peaks.rho), std::vector{500 + 15.5F * (99500.0F / 1024)});
}

TEST_P(Hough, CountsPastSixteenBits) {
  std::vector<float> hits;
  for (int copy = 0; copy < 70000; ++copy) hits.insert(hits.end(), {100, 5, 20});
  const auto votes = fetch(hough_peaks(place_rows(hits, 3), {.phi_bins = 256}, context).votes);
  ASSERT_FALSE(votes.empty());
  EXPECT_EQ(votes, std::vector(votes.size(), 70000));
}

TEST_P(Hough, RefusesBadInput) {
  const auto hits = place_rows<float>({1, 2, 3}, 3);
  const auto run = [&](const HoughOptions& options) {
    return [=, this] { hough_peaks(hits, options, context); };
  };
  EXPECT_TRUE(refuses("NaN at row 1, column 2", [&] {
    hough_peaks(place_rows<float>({1, 2, 3, 4, 5, NAN}, 3), {}, context);
  }));
  EXPECT_TRUE(
      refuses("3 columns", [&] { hough_peaks(place_rows<float>({1, 2}, 2), {}, context); }));
  EXPECT_TRUE(refuses("phi_bins", run({.phi_bins = 0})));
  EXPECT_TRUE(refuses("sectors * theta_bins", run({.sectors = 100, .theta_bins = 100})));
  EXPECT_TRUE(refuses("rho_range", run({.rho_range = {5, 5}})));
  EXPECT_TRUE(refuses("threshold", run({.threshold = 0})));
  EXPECT_TRUE(refuses("must end at", run({.offsets = place<std::int64_t>({0, 2})})));
  EXPECT_TRUE(refuses("must not fall", run({.offsets = place<std::int64_t>({0, 2, 1})})));
}

MOTES_ON_EVERY_BACKEND(Hough);

}  // namespace
}  // namespace motes::test
