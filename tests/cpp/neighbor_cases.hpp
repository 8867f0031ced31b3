// Random neighbour searches, and their answers by brute force.
#pragma once

#include <algorithm>

#include "cpp/backend.hpp"
#include "motes/neighbors.hpp"
#include "reference/neighbors.hpp"

namespace motes::test {

template <class T>
using Rows = std::vector<std::vector<reference::Neighbor<T>>>;

template <class T>
struct Scene {
  int dimensions;
  T radius;
  std::vector<reference::System<T>> systems{};
  std::vector<std::vector<T>> queries{};  // for each system, or none
  std::vector<T> radii{};
  typename Cell<T>::Flags periodic{};
  bool has_cell = false;
  bool half = false;

  Rows<T> expected() const {
    Rows<T> rows;
    for (int first = 0, set = 0; set < std::ssize(systems);
         first += static_cast<int>(systems[set++].points.size()) / dimensions) {
      const std::vector<T>& asking = queries.empty() ? systems[set].points : queries[set];
      const auto images = reference::images_of(systems[set]);
      for (int i = 0; i * dimensions < std::ssize(asking); ++i) {
        rows.push_back(reference::neighbors_of(
            &asking[i * dimensions], radii.empty() ? radius : radii[rows.size()],
            queries.empty() ? i : -1, half, systems[set], images));
        for (auto& neighbor : rows.back()) neighbor.index += first;
      }
    }
    return rows;
  }
};

/// Reads a list that has distances and vectors.
template <class T>
Rows<T> rows_of(const Neighbors<T>& list, bool sort) {
  const auto offsets = fetch(list.offsets);
  const auto indices = fetch(list.indices);
  const auto distances = fetch(list.distances);
  const auto vectors = fetch(list.vectors);
  auto shifts = fetch(list.shifts);
  shifts.resize(vectors.size());
  const std::int64_t d = list.vectors.extent(1);
  Rows<T> rows(offsets.size() - 1);
  for (std::size_t i = 0; i < rows.size(); ++i) {
    for (std::int64_t k = offsets[i]; k < offsets[i + 1]; ++k) {
      rows[i].push_back({indices[k],
                         {&shifts[k * d], &shifts[k * d] + d},
                         {&vectors[k * d], &vectors[k * d] + d},
                         distances[k]});
    }
    if (sort) {
      std::ranges::sort(rows[i], {},
                        [](const auto& pair) { return std::tie(pair.index, pair.shift); });
    }
  }
  return rows;
}

template <class T>
testing::AssertionResult are_equal(const Rows<T>& found, const Rows<T>& expected) {
  if (found == expected) return testing::AssertionSuccess();
  if (found.size() != expected.size()) {
    return testing::AssertionFailure() << found.size() << " rows for " << expected.size();
  }
  const auto row = std::ranges::mismatch(found, expected);
  return testing::AssertionFailure()
         << "row " << row.in1 - found.begin() << " of " << found.size() << " has "
         << row.in1->size() << " entries, which differ from the " << row.in2->size() << " expected";
}

class NeighborCases : public Backend {
 protected:
  template <class T>
  struct Placed {
    View<const T, 2> points;
    Radius<T> radius;
    NeighborOptions<T> options;
  };

  template <class T>
  Placed<T> place_scene(const Scene<T>& scene) {
    const int d = scene.dimensions;
    std::vector<T> points;
    std::vector<T> queries;
    std::vector<T> cells;
    std::vector<std::int64_t> offsets{0};
    std::vector<std::int64_t> query_offsets{0};
    for (std::size_t set = 0; set < scene.systems.size(); ++set) {
      const auto& system = scene.systems[set];
      points.insert(points.end(), system.points.begin(), system.points.end());
      cells.insert(cells.end(), system.cell.begin(), system.cell.end());
      if (!scene.queries.empty()) {
        queries.insert(queries.end(), scene.queries[set].begin(), scene.queries[set].end());
      }
      offsets.push_back(std::ssize(points) / d);
      query_offsets.push_back(std::ssize(queries) / d);
    }
    NeighborOptions<T> options{.half = scene.half, .distances = true, .vectors = true};
    if (!scene.queries.empty()) options.queries = place_rows(queries, d);
    if (scene.has_cell) {
      options.cell =
          Cell<T>::per_set(place<T, 3>(cells, {std::ssize(scene.systems), d, d}), scene.periodic);
    }
    if (scene.systems.size() != 1) {
      options.offsets = place(offsets);
      if (options.queries) options.query_offsets = place(query_offsets);
    }
    return {place_rows(points, d),
            scene.radii.empty() ? Radius<T>(scene.radius) : Radius<T>(place(scene.radii)), options};
  }

  /// Points with about `density` in each cube of the radius, which is `unit`.
  template <class T>
  std::vector<T> open_cloud(int count, int d, double density, double unit, double origin) {
    enum Shape : std::uint8_t { even, lattice, clumps, line, outliers };
    const Shape shape = pick({even, even, lattice, clumps, line, outliers});
    const double side = std::pow(count / density, 1.0 / d);
    const int long_axis = between(0, d - 1);
    std::vector<T> points;
    for (int i = 0; i < count; ++i) {
      const int clump = between(1, 5);
      const bool strays = shape == outliers && one_in(100);
      for (int axis = 0; axis < d; ++axis) {
        double at = uniform(0, side);
        if (shape == lattice) at = std::floor(2 * at) / 2;
        if (shape == clumps) at = at / 2 + std::fmod(clump * clump * 97.3 * (axis + 1), 300);
        if (shape == line) at = uniform(0, axis == long_axis ? count / density : 1);
        if (strays) at = normal() * pick({1e3, 1e7});
        points.push_back(static_cast<T>((origin + at) * unit));
      }
    }
    return points;
  }

  template <class T>
  reference::System<T> periodic_system(const Scene<T>& scene, int count, double edge, double unit) {
    const int d = scene.dimensions;
    reference::System<T> system{d, {}, std::vector<T>(d * d), std::vector<int>(d)};
    const double tilt = pick({0.0, 0.4 / d});
    for (int k = 0; k < d; ++k) {
      for (int a = 0; a < d; ++a) {
        system.cell[k * d + a] =
            static_cast<T>(edge * unit * (a == k ? pick({1.0, -1.0, 1.5}) : uniform(-tilt, tilt)));
      }
      // Points lie up to one cell outside, and faces are at least 0.6 edges apart.
      if (scene.periodic[k]) system.most_shift[k] = 3 + static_cast<int>(1 / (0.6 * edge));
    }
    system.points = points_in_cell(system, count);
    return system;
  }

  template <class T>
  std::vector<T> points_in_cell(const reference::System<T>& system, int count) {
    const int d = system.dimensions;
    const bool on_lattice = one_in(3);
    std::vector<T> points(count * d);
    for (int i = 0; i < count * d; ++i) {
      const double along =
          (on_lattice ? between(0, 4) / 4.0 : uniform()) + (one_in(5) ? between(-1, 1) : 0);
      for (int a = 0; a < d; ++a) {
        points[i / d * d + a] += static_cast<T>(along * system.cell[i % d * d + a]);
      }
    }
    return points;
  }

  template <class T>
  Scene<T> random_scene(bool periodic) {
    const int d = periodic ? pick({1, 2, 3, 3, 4}) : pick({1, 2, 2, 3, 3, 3, 3, 5, 7, 19});
    const double unit = pick({1.0, 0x1p-30, 1e6});
    Scene<T> scene{d, static_cast<T>(unit)};
    scene.has_cell = periodic;
    for (int k = 0; periodic && k < d; ++k) scene.periodic[k] = k < 3 && !one_in(4);
    const int sets = pick({1, 1, 1, 4, 300});
    const bool has_queries = one_in(4);
    for (int set = 0; set < sets; ++set) {
      const int most = (periodic ? (d < 3 ? 300 : 50) : pick({40, 600, 2600})) /
                       (sets > 4 ? 12 : 1) / (sets > 4 && !periodic ? 8 : 1);
      const double density = pick({0.1, 3.0, 12.0, 100.0});
      const double origin = pick({0.0, -7.3, sizeof(T) == 4 ? 1e3 : 1e9});
      const int count = one_in(3) ? between(0, most) : most;
      scene.systems.push_back(
          periodic
              ? periodic_system(scene, count, pick({0.7, 1.0, 2.0, 4.0, uniform(1, 9)}), unit)
              : reference::System<T>{
                    d, open_cloud<T>(count, d, density, unit, origin), {}, std::vector<int>(d)});
      if (!has_queries) continue;
      scene.queries.push_back(periodic ? points_in_cell(scene.systems.back(), between(0, most))
                                       : open_cloud<T>(between(0, most), d, density, unit, origin));
    }
    if (one_in(4)) {
      for (int set = 0; set < sets; ++set) {
        const std::size_t rows =
            (has_queries ? scene.queries[set] : scene.systems[set].points).size() / d;
        for (std::size_t i = 0; i < rows; ++i) {
          scene.radii.push_back(static_cast<T>(
              unit * (one_in(30) ? pick({0.0, periodic ? 1.0 : 6.0}) : uniform(0.2, 1))));
        }
      }
    }
    scene.half = !has_queries && scene.radii.empty() && one_in(3);
    return scene;
  }

  /// Calls `check` with scenes of both precisions, open and periodic.
  template <class Check>
  void for_each_scene(int usual, Check check) {
    for_each_case(usual, [&] {
      const bool periodic = one_in(2);
      if (one_in(2)) {
        check(random_scene<float>(periodic));
      } else {
        check(random_scene<double>(periodic));
      }
    });
  }
};

}  // namespace motes::test
