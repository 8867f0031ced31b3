#include <numeric>

#include "cpp/neighbor_cases.hpp"
#include "motes/nearest.hpp"
#include "motes/neighbor_grid.hpp"

namespace motes::test {
namespace {

using Pairs = std::vector<std::int64_t>;

class NeighborSearch : public NeighborCases {
 protected:
  template <class T = double>
  Neighbors<T> search(const std::vector<T>& points, int d, std::type_identity_t<T> radius,
                      NeighborOptions<T> options = {}) {
    options.sort = true;
    return neighbors(place_rows(points, d), radius, options, context);
  }

  template <class T>
  Pairs pairs_in(const Neighbors<T>& list) {
    return fetch(neighbor_pairs(list.offsets, list.indices, list.first_row, context));
  }
};

TEST_P(NeighborSearch, MatchesBruteForce) {
  for_each_scene(120, [&](const auto& scene) {
    auto [points, radius, options] = place_scene(scene);
    options.sort = one_in(2);
    const auto expected = scene.expected();
    const auto list = neighbors(points, radius, options, context);
    EXPECT_TRUE(are_equal(rows_of(list, !options.sort), expected));

    std::vector<std::int64_t> lengths(expected.size());
    std::ranges::transform(expected, lengths.begin(), std::ranges::ssize);
    EXPECT_EQ(fetch(count_neighbors(points, radius, options, context)), lengths);

    if (!device.is_cuda()) {  // where small sets get to the grid only with a capacity
      auto on_grid = options;
      on_grid.capacity = list.indices.size();
      EXPECT_TRUE(are_equal(rows_of(neighbors(points, radius, on_grid, context), true), expected));
    }

    options.distances = options.vectors = false;
    const auto bare = neighbors(points, radius, options, context);
    EXPECT_EQ(fetch(bare.indices), fetch(list.indices));
    EXPECT_EQ(fetch(bare.shifts), fetch(list.shifts));
  });
}

TEST_P(NeighborSearch, SortsAFewLongRowsAmongShortOnes) {
  Scene<double> scene{2, 1, {{2, {}, {}, {0, 0}}}};
  for (int i = 0; i < 2 * 5000; ++i) {
    scene.systems[0].points.push_back(uniform(0, i / 2 % 40 == 0 ? 2 : 100));
  }
  auto [points, radius, options] = place_scene(scene);
  options.sort = true;
  EXPECT_TRUE(
      are_equal(rows_of(neighbors(points, radius, options, context), false), scene.expected()));
}

TEST_P(NeighborSearch, SettlesPairsAtJustTheRadiusInManyDimensions) {
  const auto check = [&]<class T>(Scene<T> scene) {
    const int d = scene.dimensions;
    scene.queries = {std::vector<T>(d)};
    scene.systems = {{d, {}, {}, std::vector<int>(d)}};
    for (int point = between(1, 1500); point > 0; --point) {
      std::vector<double> way(d);
      std::ranges::generate(way, [&] { return normal(); });
      const double length = std::sqrt(std::inner_product(way.begin(), way.end(), way.begin(), 0.0));
      for (const double along : way) {
        scene.systems[0].points.push_back(static_cast<T>(along / length * scene.radius));
      }
    }
    const auto [points, radius, options] = place_scene(scene);
    EXPECT_TRUE(
        are_equal(rows_of(neighbors(points, radius, options, context), true), scene.expected()));
  };
  for_each_case(10, [&] {
    check(Scene<float>{between(4, 200), static_cast<float>(uniform(0.1, 9))});
    check(Scene<double>{between(4, 200), uniform(0.1, 9)});
  });
}

TEST_P(NeighborSearch, FillsACapacityOrFlagsIt) {
  for_each_scene(25, [&](const auto& scene) {
    auto [points, radius, options] = place_scene(scene);
    const auto whole = neighbors(points, radius, options, context);
    const std::int64_t needed = whole.indices.size();
    options.capacity = needed + 3000;
    const auto roomy = neighbors(points, radius, options, context);
    EXPECT_TRUE(are_equal(rows_of(roomy, true), rows_of(whole, true)));
    EXPECT_EQ(fetch(roomy.overflow), std::vector{false});
    EXPECT_EQ(fetch(roomy.required), Pairs{needed});
    EXPECT_EQ(std::ranges::count(pairs_in(roomy), -1), 2 * 3000);
    if (needed < 2) return;
    options.capacity = needed / 2;
    const auto cut = neighbors(points, radius, options, context);
    EXPECT_EQ(fetch(cut.overflow), std::vector{true});
    EXPECT_LE(fetch(cut.offsets).back(), needed / 2);
  });
}

TEST_P(NeighborSearch, YieldsBoundedBlocks) {
  for_each_scene(20, [&]<class T>(const Scene<T>& scene) {
    const auto [points, radius, options] = place_scene(scene);
    const auto whole = neighbors(points, radius, options, context);
    const std::int64_t most = whole.indices.size() / between(1, 9) + 1;
    NeighborBlocks<T> blocks(points, radius, most, options, context);
    Rows<T> joined;
    while (const auto block = blocks.next(context)) {
      EXPECT_EQ(block->first_row, std::ssize(joined));
      EXPECT_TRUE(block->indices.size() <= most || block->offsets.size() == 2);
      joined.append_range(rows_of(*block, true));
    }
    EXPECT_TRUE(are_equal(joined, rows_of(whole, true)));
  });
}

TEST_P(NeighborSearch, KeepsItsGridWithinTheSkin) {
  for_each_scene(20, [&]<class T>(Scene<T> scene) {
    scene.queries = {};
    scene.radii = {};
    NeighborList<T> list(scene.radius, scene.radius / 2);
    const Scene<T> start = scene;
    for (int step = 0; step < 3; ++step) {
      const auto [points, radius, options] = place_scene(scene);
      EXPECT_TRUE(are_equal(rows_of(list.update(points, options, context), true),
                            rows_of(neighbors(points, radius, options, context), true)));
      scene = start;
      for (auto& system : scene.systems) {
        for (T& at : system.points) {
          const T moved =
              at + static_cast<T>(scene.radius * pick({-0.24, 0.24}) / std::sqrt(scene.dimensions));
          if (std::abs(at) < 1e4 * scene.radius || sizeof(T) == 8) at = moved;
        }
      }
    }
    EXPECT_EQ(list.rebuilds(), 1);
  });
}

TEST_P(NeighborSearch, RebuildsWhenAPointOrTheCellMovesTooFar) {
  NeighborList<double> list(1, 0.2);
  const auto update = [&](double x, double edge) {
    return list
        .update(place_rows<double>({0, x}, 1), {.cell = Cell<double>::box(place<double>({edge}))},
                context)
        .indices.size();
  };
  EXPECT_EQ(update(5, 10), 0);
  EXPECT_EQ(update(0.5, 10), 2);
  EXPECT_EQ(update(0.5, 1.4), 4);
  EXPECT_EQ(list.rebuilds(), 3);
  EXPECT_TRUE(refuses("NaN", [&] { update(NAN, 1.4); }));
  EXPECT_EQ(update(0.5, 10), 2);
}

TEST_P(NeighborSearch, LetsUsersVisitTheGrid) {
  if (device.is_cuda()) GTEST_SKIP() << "examples/sph_density.cu does this on the GPU";
  for_each_scene(15, [&]<class T>(const Scene<T>& scene) {
    const auto [points, radius, options] = place_scene(scene);
    const NeighborGrid<T> grid(points, radius, options, context);
    const auto expected = rows_of(neighbors(points, radius, options, context), true);
    ASSERT_EQ(grid.view().size(), std::ssize(expected));
    for (int row = 0; row < std::ssize(expected); ++row) {
      std::vector<std::pair<int, T>> visited;
      grid.view().for_each_neighbor(row, [&](const NeighborPair<T>& pair) {
        visited.emplace_back(pair.index(), pair.vector(0));
      });
      std::vector<std::pair<int, T>> listed;
      for (const auto& pair : expected[row]) listed.emplace_back(pair.index, pair.vector[0]);
      ASSERT_TRUE(std::ranges::is_permutation(visited, listed));
    }
  });
}

TEST_P(NeighborSearch, FindsTheNearest) {
  for_each_scene(40, [&]<class T>(Scene<T> scene) {
    scene.half = false;
    scene.radii = {};
    const auto [points, radius, options] = place_scene(scene);
    const int k = pick({1, 5, 20, 40, 1, 5, 20, 300});
    const auto run = [&] {
      return nearest(points, k,
                     {options.queries, options.cell, options.offsets, options.query_offsets},
                     context);
    };
    const bool is_open = std::ranges::count(scene.periodic, true) == 0;
    for (std::size_t set = 0; set < scene.systems.size(); ++set) {
      const auto size = std::ssize(scene.systems[set].points) / scene.dimensions;
      const bool asks = scene.queries.empty() ? size > 0 : !scene.queries[set].empty();
      if (!asks || (is_open ? size - (scene.queries.empty() ? 1 : 0) >= k : size > 0)) continue;
      EXPECT_TRUE(refuses("points to choose from", run));
      return;
    }
    const Nearest<T> found = run();
    const auto indices = fetch(found.indices);
    const auto distances = fetch(found.distances);
    // The pairs within each k-th distance, nearest first, must begin with the same k.
    std::vector<T> reaches;
    for (std::size_t last = k - 1; last < distances.size(); last += k) {
      reaches.push_back(distances[last] * T{1.001});
    }
    auto rows = rows_of(neighbors(points, place(reaches), options, context), true);
    for (std::size_t i = 0; i < rows.size(); ++i) {
      std::ranges::stable_sort(rows[i], {}, [](const auto& pair) {
        return std::inner_product(pair.vector.begin(), pair.vector.end(), pair.vector.begin(),
                                  T{0});
      });
      ASSERT_GE(std::ssize(rows[i]), k);
      for (int j = 0; j < k; ++j) {
        ASSERT_EQ(std::pair(indices[i * k + j], distances[i * k + j]),
                  std::pair(rows[i][j].index, rows[i][j].distance));
      }
    }
  });
}

TEST_P(NeighborSearch, ServesFewQueriesAmongManyPoints) {
  for_each_case(8, [&] {
    const int d = pick({3, 5});
    const int k = pick({1, 7});
    const bool has_repeats = one_in(3);
    const auto clumped = [&](int count) {
      std::vector<double> values(std::int64_t{count} * d);
      for (double& value : values) {
        value = has_repeats ? between(0, 9) : std::round(std::pow(normal(), 3) * 1024) / 1024;
      }
      return values;
    };
    constexpr double radius = 1.0 / 16;
    const std::vector<double> cloud = clumped(between(10'000, 20'000));
    const std::vector<double> queries = clumped(pick({1, 30, 220, 450}));
    const auto points = place_rows(cloud, d);
    const auto placed = place_rows(queries, d);
    const auto found = fetch(nearest(points, k, {.queries = placed}, context).indices);
    const auto counts = fetch(count_neighbors(points, radius, {.queries = placed}, context));

    std::vector<std::pair<double, int>> squares(cloud.size() / d);  // exact, on this grid
    for (std::size_t query = 0; query < counts.size(); ++query) {
      for (int point = 0; point < std::ssize(squares); ++point) {
        squares[point] = {0, point};
        for (int axis = 0; axis < d; ++axis) {
          squares[point].first += std::pow(cloud[point * d + axis] - queries[query * d + axis], 2);
        }
      }
      ASSERT_EQ(counts[query], std::ranges::count_if(squares, [&](const auto& one) {
                  return one.first <= radius * radius;
                }));
      std::ranges::partial_sort(squares, squares.begin() + k);
      for (int j = 0; j < k; ++j) ASSERT_EQ(found[query * k + j], squares[j].second);
    }
  });
}

TEST_P(NeighborSearch, FindsTheNearestFromAfarAndAmongRepeats) {
  std::vector<double> line(3000, 7);
  line.insert(line.end(), {8, 9});
  const auto far =
      nearest(place_rows(line, 1), 3, {.queries = place_rows<double>({1e9, 7}, 1)}, context);
  EXPECT_EQ(fetch(far.indices), (std::vector{3001, 3000, 0, 0, 1, 2}));
  const auto cell = Cell<double>::box(place<double>({1, 1}), {true, false});
  const auto above = nearest(place_rows<double>({0.25, 0}, 2), 2,
                             {.queries = place_rows<double>({5, 50}, 2), .cell = cell}, context);
  EXPECT_EQ(fetch(above.shifts), (std::vector{5, 0, 4, 0}));
}

TEST_P(NeighborSearch, HandlesAwkwardOpenClouds) {
  EXPECT_EQ(pairs_in(search({-0.4, 0.3, -1.2}, 1, 1, {.half = true})), (Pairs{0, 0, 1, 2}));
  EXPECT_EQ(pairs_in(search({0, 0, 0, 0.5, 0, 0, 1e7, 1e7, 1e7}, 3, 1, {.half = true})),
            (Pairs{0, 1}));
  EXPECT_EQ(search(std::vector(300, 2.5), 3, 0.5).indices.size(), 9900);
  EXPECT_EQ(search(std::vector(2100, 2.5F), 1, 0).indices.size(), 2100 * 2099);
  EXPECT_EQ(fetch(search({}, 3, 1).offsets), Pairs{0});
}

TEST_P(NeighborSearch, WorksAtEveryScale) {
  for (const double unit : {0x1p-1000, 0x1p-80, 0x1p900}) {
    std::vector<double> points{-1e300, 1e300};
    for (int i = 0; i < 2100; ++i) points.push_back(i * unit);
    EXPECT_EQ(search(points, 1, unit).indices.size(), 2 * 2099);
    const auto cell = Cell<double>::box(place<double>({3 * unit, 3 * unit}));
    EXPECT_EQ(fetch(search({0, 0, 2 * unit, 0}, 2, unit, {.cell = cell}).shifts),
              (std::vector{-1, 0, 1, 0}));
    EXPECT_EQ(fetch(nearest(place_rows<double>({0, 0, 2 * unit, 0}, 2), 1, {.cell = cell}, context)
                        .distances),
              (std::vector{unit, unit}));
  }
  EXPECT_EQ(pairs_in(search<float>({0, 1e-30F, 3e-30F}, 1, 1e-30F, {.half = true})), (Pairs{0, 1}));
}

TEST_P(NeighborSearch, HandlesAwkwardCells) {
  using Doubles = Cell<double>;
  EXPECT_EQ(search({0.5, 0.5, 0.5}, 3, 1.5, {.cell = Doubles::box(place<double>({1, 1, 1}))})
                .indices.size(),
            18);
  EXPECT_EQ(
      search({0, 0, 0}, 3, 2.1, {.cell = Doubles::box(place<double>({1, 1, 0}), {true, true})})
          .indices.size(),
      12);
  EXPECT_EQ(pairs_in(search(
                {0, 0, 0.25, 0, 0, 3.75, 0, 0, 4.25}, 3, 1,
                {.cell = Doubles::box(place<double>({4, 4, 4}), {true, true}), .half = true})),
            (Pairs{1, 2}));
  const auto skewed = search(
      {0, 0, 0, 2.4, 0.4, 0}, 3, 0.9,
      {.cell = Doubles::vectors(place_rows<double>({4, 0, 0, 2, 1, 0, 0, 0, 9}, 3)), .half = true});
  EXPECT_EQ(fetch(skewed.shifts), (std::vector{0, -1, 0}));
  EXPECT_EQ(search<float>({0.07F, 0.97F}, 1, 0.1F, {.cell = Cell<float>::box(place<float>({1}))})
                    .indices.size() %
                2,
            0);
  EXPECT_EQ(
      fetch(search({0.1, 1e6 + 0.9}, 1, 0.3, {.cell = Doubles::box(place<double>({1}))}).shifts),
      (std::vector{-1000001, 1000001}));
}

TEST_P(NeighborSearch, RefusesBadInput) {
  std::vector<double> many(6000, 1);
  many[4001] = INFINITY;
  EXPECT_TRUE(refuses("points has inf at row 2000, column 1", [&] { search(many, 2, 1); }));
  EXPECT_TRUE(refuses("queries has NaN at row 0",
                      [&] { search({1}, 1, 1, {.queries = place_rows<double>({NAN}, 1)}); }));
  EXPECT_TRUE(refuses("points has inf at row 666, column 5", [&] { search(many, 6, 1); }));
  EXPECT_TRUE(
      refuses("points has inf at row 666", [&] { nearest(place_rows(many, 6), 1, {}, context); }));
  EXPECT_TRUE(refuses("radius must be", [&] { search({1}, 1, -1); }));
  EXPECT_TRUE(refuses("radius has -1", [&] {
    neighbors(place_rows<double>({1}, 1), place<double>({-1}), {}, context);
  }));
  EXPECT_TRUE(refuses(
      "half", [&] { search({1}, 1, 1, {.queries = place_rows<double>({1}, 1), .half = true}); }));
  const auto in_cell = [&](const std::vector<double>& cell, double x, double radius) {
    return [=, this] {
      search({x, 0}, 2, radius, {.cell = Cell<double>::vectors(place_rows(cell, 2))});
    };
  };
  EXPECT_TRUE(refuses("flat", in_cell({1, 1, 2, 2}, 0, 1)));
  EXPECT_TRUE(refuses("flat", in_cell({1, 0, 0, NAN}, 0, 1)));
  EXPECT_TRUE(refuses("wrap the points", in_cell({1, 0, 0, 1}, 1e12, 1)));
  EXPECT_TRUE(refuses("periodic images", in_cell({1, 0, 0, 1}, 0, 1e6)));
}

MOTES_ON_EVERY_BACKEND(NeighborSearch);

}  // namespace
}  // namespace motes::test
