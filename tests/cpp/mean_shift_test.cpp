#include "motes/mean_shift.hpp"

#include <numeric>
#include <ranges>

#include "cpp/backend.hpp"
#include "reference/mean_shift.hpp"

namespace motes::test {
namespace {

using reference::Point;
using Options = MeanShiftOptions<double>;
using Labels = std::vector<std::int64_t>;

std::vector<double> flat(const std::vector<Point>& points) {
  std::vector<double> values;
  for (const Point& point : points) values.insert(values.end(), point.begin(), point.end());
  return values;
}

double largest_gap(const std::vector<double>& a, const std::vector<double>& b) {
  if (a.size() != b.size()) return INFINITY;
  double gap = 0;
  for (std::size_t i = 0; i < a.size(); ++i) {
    gap = std::max(gap, std::isnan(a[i]) ? INFINITY : std::abs(a[i] - b[i]));
  }
  return gap;
}

class MeanShift : public Backend {
 protected:
  Clusters<double> run(const std::vector<double>& points, int d, std::optional<double> bandwidth,
                       const Options& options = {}) {
    return mean_shift(place_rows(points, d), bandwidth, options, context);
  }

  /// Blobs that are about one `unit` across in any dimension.
  std::vector<Point> blobs(int count, int d, double unit = 1) {
    std::vector<Point> centres(between(1, 12), Point(d));
    for (Point& centre : centres) {
      std::ranges::generate(centre, [&] { return uniform(-6, 6) / std::sqrt(d); });
    }
    std::vector<Point> points;
    for (int i = 0; i < count; ++i) {
      Point point = centres[between(0, static_cast<int>(centres.size()) - 1)];
      for (double& at : point) at = (at + normal() * 0.7 / std::sqrt(d)) * unit;
      points.push_back(i > 0 && one_in(10) ? points[between(0, i - 1)] : point);
    }
    return points;
  }

  int random_dimensions() { return pick({1, 2, 2, 3, 4, 5, 8, 9, 20, 131}); }

  Options random_options(int count) {
    Options options{.kernel = pick({Kernel::flat, Kernel::flat, Kernel::gaussian}),
                    .cutoff = pick({1.0, 3.0}),
                    .max_iter = pick({0, 2, 300, 300})};
    weights.assign(count, 1);
    if (const int kind = between(0, 3); kind < 2) {
      for (int i = 1; i < count; ++i) {
        weights[i] = kind == 0 ? between(0, 5) : std::exp(3 * normal());
      }
      options.weights = place(weights);
    }
    return options;
  }

  bool sums_in_float32(const Options& options) const {
    return device.is_cuda() && options.kernel == Kernel::gaussian && !options.weights;
  }

  void expect_oracle(int d);

  std::vector<double> weights;
};

void MeanShift::expect_oracle(int d) {
  const double unit = pick({1.0, 1e-9, 3e7});
  const auto points = blobs(pick({between(1, 40), between(1, d > 8 ? 150 : 400)}), d, unit);
  Options options = random_options(static_cast<int>(points.size()));
  const double h = unit * uniform(0.5, 2);
  std::vector<Point> seeds = points;
  const bool given = one_in(3);
  if (given) {
    seeds = blobs(between(0, 50), d, unit);
    seeds.push_back(points[0]);
    options.seeds = place_rows(flat(seeds), d);
  }
  const auto found = run(flat(points), d, h, options);
  const auto shifted = fetch(found.shifted);
  const auto iterations = fetch(found.iterations);
  const auto converged = fetch(found.converged);

  const reference::Density density{points, weights, h, options.kernel == Kernel::gaussian,
                                   options.cutoff};
  const double tolerance = h * (sums_in_float32(options) ? 1e-5 : 1e-8);
  std::vector<reference::Mode> modes;
  for (std::size_t i = 0; i < seeds.size(); ++i) {
    modes.push_back(given || weights[i] > 0
                        ? reference::climb(density, seeds[i], options.tol, options.max_iter)
                        : reference::Mode{0, seeds[i], 0, true});
    const double gap = largest_gap({&shifted[i * d], &shifted[i * d] + d}, modes[i].position);
    if (sums_in_float32(options) && modes[i].closest_call < 1e-7) {  // it may stop a step apart
      ASSERT_LE(gap, 2 * options.tol * h) << "seed " << i;
      continue;
    }
    ASSERT_LE(gap, tolerance) << "seed " << i;
    ASSERT_EQ(iterations[i], modes[i].iterations);
    ASSERT_EQ(converged[i], modes[i].converged);
  }
  if (sums_in_float32(options)) {  // which of two all but equal modes wins is a matter of rounding
    for (std::size_t i = 0; i < modes.size(); ++i) {
      modes[i].position.assign(&shifted[i * d], &shifted[i * d] + d);
    }
  }
  const auto centres = reference::merge(modes, h);
  ASSERT_LE(largest_gap(fetch(found.centers), flat(centres)), tolerance);
  Labels labels;
  Labels counts(centres.size());
  for (const Point& point : points) {
    ++counts[labels.emplace_back(reference::nearest(centres, point))];
  }
  EXPECT_EQ(fetch(found.labels), labels);
  EXPECT_EQ(fetch(found.counts), counts);
}

TEST_P(MeanShift, MatchesTheOracle) {
  for_each_case(60, [&] { expect_oracle(random_dimensions()); });
}

// There a distance is given up after some axes, which the padding beside it must not bring about.
TEST_P(MeanShift, MatchesTheOracleInManyDimensions) {
  for_each_case(60, [&] { expect_oracle(131); });
}

TEST_P(MeanShift, GivesTheSameBitsAsOneCpuThread) {
  for_each_case(8, [&] {
    const int d = random_dimensions();
    Options options = random_options(d > 8 ? 700 : 2500);
    if (one_in(3)) options.seeds = Seeding::bins;
    if (options.kernel == Kernel::gaussian) options.max_iter = 3;
    const auto points = place_rows(flat(blobs(static_cast<int>(weights.size()), d)), d);
    const double h = pick({0.05, 0.9});
    const auto found = mean_shift(points, h, options, context);
    const auto expected = mean_shift(points, h, options, {.device = Device::cpu(), .threads = 1});
    if (sums_in_float32(options)) {
      EXPECT_LE(largest_gap(fetch(found.shifted), fetch(expected.shifted)), 2 * options.tol * h);
      return;
    }
    EXPECT_EQ(fetch(found.shifted), fetch(expected.shifted));
    EXPECT_EQ(fetch(found.centers), fetch(expected.centers));
    EXPECT_EQ(fetch(found.labels), fetch(expected.labels));
  });
}

TEST_P(MeanShift, TreatsEachSetOfABatchAlone) {
  for_each_case(12, [&] {
    const int d = random_dimensions();
    Options options{.kernel = pick({Kernel::flat, Kernel::gaussian}),
                    .seeds = pick({Seeding::every_point, Seeding::bins}),
                    .max_iter = 10};
    const auto bandwidth = one_in(2) ? std::optional(1.0) : std::nullopt;
    std::vector<double> all;
    std::vector<double> centres;
    Labels labels;
    Labels offsets{0};
    Labels bounds{0};
    for (int sets = between(0, 7); sets > 0; --sets) {
      const auto points = flat(blobs(pick({0, 1, 33, 150}), d));
      const auto alone = run(points, d, bandwidth, options);
      all.append_range(points);
      centres.append_range(fetch(alone.centers));
      labels.append_range(fetch(alone.labels));
      offsets.push_back(std::ssize(labels));
      bounds.push_back(std::ssize(centres) / d);
    }
    options.offsets = place(offsets);
    const auto together = run(all, d, bandwidth, options);
    EXPECT_EQ(fetch(together.centers), centres);
    EXPECT_EQ(fetch(together.labels), labels);
    EXPECT_EQ(fetch(together.set_offsets), bounds);
  });
}

TEST_P(MeanShift, CountsAWholeWeightAsCopies) {
  const auto points = blobs(300, 3);
  std::vector<Point> copies;
  for (const Point& point : points) {
    copies.insert(copies.end(), static_cast<int>(weights.emplace_back(between(0, 3))), point);
  }
  for (const Seeding seeding : {Seeding::every_point, Seeding::bins}) {
    EXPECT_EQ(fetch(run(flat(points), 3, 1, {.seeds = seeding, .weights = place(weights)}).centers),
              fetch(run(flat(copies), 3, 1, {.seeds = seeding}).centers));
  }
}

TEST_P(MeanShift, EstimatesTheBandwidthExactly) {
  for_each_case(30, [&] {
    const int d = random_dimensions();
    auto points =
        blobs(pick({between(1, 70), between(1, d > 8 ? 300 : 1200)}), d, pick({1.0, 1e-9}));
    if (one_in(3)) {
      for (Point& point : points) std::ranges::generate(point, [&] { return between(0, 3); });
    }
    if (one_in(4)) points[0][0] = 1e9;
    const double quantile = pick({0.0, 0.01, 0.3, 0.3, 1.0});
    const double expected = reference::estimate_bandwidth(points, quantile);
    EXPECT_NEAR(estimate_bandwidth(place_rows(flat(points), d), quantile, context), expected,
                1e-15 * expected);
  });
}

TEST_P(MeanShift, HandlesAwkwardPoints) {
  EXPECT_EQ(fetch(run({5, 5, 5, 6, 6, 6, 9}, 1, 0.5).centers), (std::vector<double>{6, 5, 9}));
  const auto no_bandwidth =
      run({5, 5, 5, 6, 6, 6, 9, 9}, 1, std::nullopt, {.seeds = Seeding::bins});
  EXPECT_EQ(no_bandwidth.bandwidth[0], 0);
  EXPECT_EQ(fetch(no_bandwidth.centers), (std::vector<double>{6, 5, 9}));
  EXPECT_EQ(fetch(run({0, 1, 10, 11}, 1, 2).centers), (std::vector{10.5, 0.5}));
  EXPECT_EQ(fetch(run({11, 10, 1, 0}, 1, 2).centers), (std::vector{10.5, 0.5}));
  EXPECT_EQ(fetch(run(std::vector(10, 0.49), 5, 1, {.seeds = Seeding::bins}).counts), Labels{2});
  for (const Kernel kernel : {Kernel::flat, Kernel::gaussian}) {
    const auto lone = run({0, 0, 0, 0, 5, 5}, 2, 1, {.kernel = kernel});
    EXPECT_EQ(fetch(lone.labels), (Labels{0, 0, 1}));
    EXPECT_EQ(fetch(lone.centers), (std::vector<double>{0, 0, 5, 5}));
  }
  EXPECT_LE(largest_gap(fetch(run({0, 1e-6, 1e12}, 1, 1e-5).centers), {5e-7, 1e12}), 1e-17);
  EXPECT_EQ(fetch(run({5e6 + 0.125, 5e6 + 0.25}, 1, 0.2, {.seeds = Seeding::bins}).centers),
            std::vector{5e6 + 0.1875});
  EXPECT_EQ(run({}, 2, 1).centers.extents(), (Extents<2>{0, 2}));
  EXPECT_EQ(fetch(mean_shift(place_rows<float>({0, 1e-30F}, 1), 1e-29, {}, context).centers),
            std::vector{1e-30F / 2});
}

TEST_P(MeanShift, KeepsThousandsOfLonePoints) {
  std::vector<double> points(3000);
  std::ranges::iota(points, 0);
  const auto found = run(points, 1, 0.9);
  std::ranges::reverse(points);
  EXPECT_EQ(fetch(found.centers), points);
  EXPECT_EQ(fetch(found.counts), Labels(3000, 1));
}

TEST_P(MeanShift, MergesAndLabelsAmongThousandsOfCentres) {
  for (const int d : {2, 5}) {
    // On a lattice, so that many points lie as near to two centres.
    std::vector<Point> points(7000, Point(d));
    for (Point& point : points) {
      std::ranges::generate(point, [&] { return between(0, d == 2 ? 200 : 9); });
    }
    const auto found = run(flat(points), d, 1, {.max_iter = 0});
    const auto centres = fetch(found.centers);
    const auto distance = [&](const double* a, std::size_t centre) {
      return std::transform_reduce(a, a + d, &centres[centre * d], 0.0, std::plus{},
                                   [](double x, double y) { return (x - y) * (x - y); });
    };
    const auto numbers = std::views::iota(0UZ, centres.size() / d);
    ASSERT_GT(numbers.size(), 4096);
    for (const std::size_t one : numbers) {
      ASSERT_EQ(std::ranges::count_if(
                    numbers, [&](auto other) { return distance(&centres[one * d], other) <= 1; }),
                1);
    }
    Labels labels;
    Labels counts(numbers.size());
    for (const Point& point : points) {
      const auto nearest =
          std::ranges::min(numbers, {}, [&](auto one) { return distance(point.data(), one); });
      ++counts[labels.emplace_back(nearest)];
    }
    EXPECT_EQ(fetch(found.labels), labels);
    EXPECT_EQ(fetch(found.counts), counts);
  }
}

TEST_P(MeanShift, RefusesBadInput) {
  EXPECT_TRUE(refuses("NaN at row 1, column 0", [&] { run({0, NAN}, 1, 1); }));
  EXPECT_TRUE(refuses("bandwidth must be positive", [&] { run({0}, 1, 0); }));
  EXPECT_TRUE(refuses("times the bandwidth", [&] { run({1e200}, 1, 1e-100); }));
  EXPECT_TRUE(refuses("cutoff", [&] { run({0}, 1, 1, {.cutoff = NAN}); }));
  EXPECT_TRUE(
      refuses("row 1 has -1", [&] { run({0, 1}, 1, 1, {.weights = place<double>({1, -1})}); }));
  EXPECT_TRUE(refuses("all zero", [&] { run({0}, 1, 1, {.weights = place<double>({0})}); }));
  EXPECT_TRUE(
      refuses("of any seed", [&] { run({0}, 1, 1, {.seeds = place_rows<double>({9}, 1)}); }));
  EXPECT_TRUE(
      refuses("quantile", [&] { estimate_bandwidth(place_rows<double>({0}, 1), 2, context); }));
}

MOTES_ON_EVERY_BACKEND(MeanShift);

}  // namespace
}  // namespace motes::test
