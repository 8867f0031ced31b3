// From a survey of one set's values to its lattice and grid.
#pragma once

#include "neighbors/lattice.hpp"

namespace motes::search {

/// The largest values in a set. One maximum merges all of them, on the host or in a GPU atomic.
struct Survey {
  enum Field : std::uint8_t { high = 0, minus_low = 3, beyond_third_axis = 6, radius, field_count };

  double largest[field_count];

  MOTES_SHARED static Survey empty() {
    Survey survey{};
    for (int field = 0; field < beyond_third_axis; ++field) {
      survey.largest[field] = -unbounded<double>;
    }
    return survey;
  }

  MOTES_SHARED void raise(int field, double value) {
    largest[field] = std::max(largest[field], value);
  }

  /// Returns false if a value is bad.
  template <class T>
  MOTES_SHARED bool add(const T* point, int dimensions, const T* own_radius) {
    bool good = true;
    for (int axis = 0; axis < 3; ++axis) {
      const double value = axis < dimensions ? point[axis] : 0;
      good &= is_finite(value);
      raise(high + axis, value);
      raise(minus_low + axis, -value);
    }
    for (int axis = 3; axis < dimensions; ++axis) {
      good &= is_finite(point[axis]);
      raise(beyond_third_axis, std::abs(point[axis]));
    }
    if (own_radius != nullptr) {
      good &= is_valid_radius(*own_radius);
      raise(radius, *own_radius);
    }
    return good;
  }

  void merge(const Survey& other) {
    for (int field = 0; field < field_count; ++field) raise(field, other.largest[field]);
  }

  MOTES_SHARED double low_along(int axis) const {
    return -largest[axis < 3 ? minus_low + axis : beyond_third_axis];
  }
  MOTES_SHARED double high_along(int axis) const {
    return largest[axis < 3 ? high + axis : beyond_third_axis];
  }
  MOTES_SHARED double magnitude(int axis) const {
    return std::max(high_along(axis), -low_along(axis));
  }
};

/// The table has room for this many cells for each point, and some for each set. Small inputs get
/// more, because clustered ones need it and the table still fits the cache.
struct TableBudget {
  static constexpr int64_t per_set = 64;
  int64_t per_point;

  explicit TableBudget(int64_t points)
      : per_point(points > 1 << 28 ? 0 : std::clamp<int64_t>((5 << 19) / (points + 1), 2, 16)) {}

  /// The cells before set number `set`, which starts at row `row`.
  MOTES_SHARED int64_t before(int64_t set, int64_t row) const {
    return set * per_set + (per_point > 0 ? row * per_point : row / 2);
  }
};

/// Sets the lattice's margins and the grid's noise and periods, and finds the box of the images.
template <class T>
MOTES_SHARED Fault plan_images(const PairGeometry<T>& geometry, int set, const Survey& survey,
                               double radius, Lattice& lattice, CellGrid& grid, Box<double>& box) {
  if (!invert_cell(geometry, set, lattice)) return Fault::bad_cell;
  const int dimensions = geometry.dimensions;

  double per_length[most_periodic_dimensions];
  double most_shift[most_periodic_dimensions];
  for (int k = 0; k < dimensions; ++k) {
    double wraps = 1;
    for (int a = 0; a < dimensions; ++a) {
      wraps += std::abs(lattice.dual[k][a]) * survey.magnitude(a);
    }
    per_length[k] = length_of(lattice.dual[k], dimensions);
    most_shift[k] = 2 * wraps + radius * per_length[k];
  }

  // Each rounding in the exact test, and in placing a site, is relative to one of these lengths.
  double lengths[most_periodic_dimensions];
  for (int a = 0; a < dimensions; ++a) {
    double shifted = 0;
    for (int k = 0; k < dimensions; ++k) {
      if (geometry.is_periodic(k)) {
        shifted += most_shift[k] * std::abs(geometry.cell_entry(set, k, a));
      }
    }
    lengths[a] = shifted > 0 ? shifted + survey.magnitude(a) : 0;
  }
  const double noise = grid.noise =
      (dimensions + 2) * (std::numeric_limits<T>::epsilon() / 2) * length_of(lengths, dimensions);

  for (int k = 0; k < dimensions; ++k) {
    for (int a = 0; a < 3; ++a) {
      grid.periods[k][a] =
          a < dimensions && geometry.is_periodic(k) ? geometry.cell_entry(set, k, a) : 0;
    }
    lattice.margin[k] = 0;
    if (!geometry.is_periodic(k)) continue;
    if (!(most_shift[k] < 0x1p29 && noise * per_length[k] < 1)) return Fault::too_far_from_cell;
    // The dual is inexact too, the more so the flatter the cell.
    lattice.margin[k] = (radius * (1 + 0x1p-18) + 2 * noise) * per_length[k] + 0x1p-40;
    for (int j = 0; j < dimensions; ++j) {
      if (!geometry.is_periodic(j)) continue;
      double product = j == k ? -1 : 0;
      for (int a = 0; a < dimensions; ++a) {
        product += lattice.dual[k][a] * geometry.cell_entry(set, j, a);
      }
      lattice.margin[k] += std::abs(product) * most_shift[j];
    }
  }

  // An image is a point of the cell, plus the part of its position that no cell vector spans.
  for (int a = 0; a < std::min(dimensions, 3); ++a) {
    box.low[a] = -radius;
    box.high[a] = radius;
    for (int b = 0; b < dimensions; ++b) {
      double kept = a == b ? 1 : 0;
      for (int k = 0; k < dimensions; ++k) {
        if (geometry.is_periodic(k)) kept -= geometry.cell_entry(set, k, a) * lattice.dual[k][b];
      }
      const double edge = geometry.is_periodic(b) ? geometry.cell_entry(set, b, a) : 0;
      const double ends[2] = {kept * survey.low_along(b), kept * survey.high_along(b)};
      box.low[a] += std::min(ends[0], ends[1]) + std::min(edge, 0.0);
      box.high[a] += std::max(ends[0], ends[1]) + std::max(edge, 0.0);
    }
  }
  return Fault::none;
}

/// Picks strides for a box of `cells` that must be wound round a table of `size`. Long axes share
/// the table evenly. A golden-ratio twist keeps successive turns from landing on one another.
MOTES_SHARED void wind_round(const double (&cells)[3], double cuts, double size, CellGrid& grid) {
  constexpr double twist = 0.382;
  const double rows[3] = {cells[0] / cuts, cells[1], cells[2]};
  const double shortest = std::min(rows[0], std::min(rows[1], rows[2]));
  const double middle =
      std::max(std::min(rows[0], rows[1]), std::min(std::max(rows[0], rows[1]), rows[2]));
  double side = 1;  // a search, since cbrt may differ between devices
  while (std::min(shortest, side) * std::min(middle, side) * side < size / 4) side *= 1.125;

  const auto turns = [&](int axis) {
    return cells[axis] <= side ? cells[axis] : std::floor(side) + twist;
  };
  const double plane = size / turns(2);
  const auto odd_below = [](double value) {
    return (static_cast<uint32_t>(std::max(value, 1.0)) - 1) | 1;
  };
  grid.plane_stride = odd_below(plane);
  grid.row_stride = odd_below(plane / turns(1));
}

/// Lays rows of `width` over `box`, with `cuts` cells to a width along x. Returns the number of
/// cells.
MOTES_SHARED double cut_box(const Box<double>& box, double width, double cuts, CellGrid& grid,
                            double (&cells)[3]) {
  constexpr double farthest = 0x1p61;
  grid.row_width = width;
  for (int axis = 0; axis < 3; ++axis) {
    const double per_unit = (axis == 0 ? cuts : 1) * (1 / width);
    const auto cell = [&](double at) {
      return std::max(-farthest, std::min(farthest, std::floor(at * per_unit)));
    };
    grid.cells_per_unit[axis] = per_unit;
    grid.first_cell[axis] = cell(box.low[axis]);
    grid.last_cell[axis] = std::max(grid.first_cell[axis], cell(box.high[axis]));
    cells[axis] = static_cast<double>(static_cast<int64_t>(grid.last_cell[axis]) -
                                      static_cast<int64_t>(grid.first_cell[axis]) + 1);
  }
  return cells[0] * cells[1] * cells[2];
}

/// Returns the number of table entries used.
MOTES_SHARED int64_t lay_grid(const Box<double>& box, double width, int64_t budget,
                              CellGrid& grid) {
  double cells[3];
  double cuts = 4;
  double needed = cut_box(box, width, cuts, grid, cells);
  // A box that is only a few times too large is thinly filled, and gains nothing from short cells.
  // One that is far too large has clumps or outliers.
  if (const double excess = needed / static_cast<double>(budget); excess > 1 && excess <= 16) {
    cuts = excess <= 2 ? 2 : 1;
    needed = cut_box(box, width, cuts, grid, cells);
  }
  if (needed <= static_cast<double>(budget)) {
    grid.row_stride = static_cast<uint32_t>(cells[0]);
    grid.plane_stride = static_cast<uint32_t>(cells[0] * cells[1]);
    grid.mask = (uint32_t{1} << bit_length(static_cast<uint64_t>(needed) - 1)) - 1;
    return static_cast<int64_t>(needed);
  }
  const int64_t size = int64_t{1} << (bit_length(budget) - 1);
  grid.mask = static_cast<uint32_t>(size - 1);
  wind_round(cells, cuts, static_cast<double>(size), grid);
  return size;
}

/// A little over the median of some positive radii, but not so fine that the largest of them spans
/// a great many rows.
template <class T>
MOTES_SHARED double typical_among(const T* radii, Range<int64_t> rows, double largest) {
  constexpr int samples = 15;
  double sorted[samples];
  int count = 0;
  for (int i = 0; i < samples; ++i) {
    // The golden ratio, so that no regular pattern of radii is missed.
    const double radius = radii[rows.begin + (rows.size() * ((i * 40503) % 65536) >> 16)];
    if (!(radius > 0)) continue;
    int place = count++;
    for (; place > 0 && sorted[place - 1] > radius; --place) sorted[place] = sorted[place - 1];
    sorted[place] = radius;
  }
  return count == 0 ? largest
                    : std::min(largest, std::max(1.5 * sorted[count / 2], sorted[count - 1] / 16));
}

struct Plan {
  Fault fault;
  int64_t table_entries;
};

/// `lattice` may be null without a cell.
template <class T>
MOTES_SHARED Plan plan_set(const Problem<T>& problem, int set, Survey survey, TableBudget budget,
                           CellGrid& grid, Lattice* lattice) {
  const PairGeometry<T>& geometry = problem.geometry;
  if (survey.low_along(0) > survey.high_along(0)) survey = {};  // the set is empty
  double largest_radius = geometry.radius;
  double typical_radius = geometry.radius;
  if (const Range queries = geometry.queries.sets.rows_of(set);
      geometry.radii != nullptr && queries.size() > 0) {
    largest_radius = survey.largest[Survey::radius];
    typical_radius = typical_among(geometry.radii, queries, largest_radius);
  }

  Box<double> box{};
  double magnitude = 0;
  for (int axis = 0; axis < 3; ++axis) {
    box.low[axis] = survey.low_along(axis);
    box.high[axis] = survey.high_along(axis);
    magnitude = std::max(magnitude, survey.magnitude(axis));
  }
  grid.noise = 0;
  if (problem.is_periodic()) {
    Fault fault{};
    with_known_shape(geometry, [&](const PairGeometry<T>& known) MOTES_INLINE {
      fault = plan_images(known, set, survey, largest_radius + problem.skin, *lattice, grid, box);
    });
    if (fault != Fault::none) return {fault, 0};
  }

  if (typical_radius == 0) typical_radius = magnitude * 0x1p-46;
  const double width =
      std::max(GridSearch<T>::reach(grid, typical_radius + problem.skin) * (1 + 0x1p-18),
               8.0 * std::numeric_limits<T>::min());
  const Range rows = geometry.points.sets.rows_of(set);
  // A small set has too few queries in each row to fill a group, and few candidates in all.
  grid.group_rows = rows.size() <= 256 ? 8 : 1;
  grid.table_start = static_cast<int32_t>(budget.before(set, rows.begin));
  return {Fault::none,
          lay_grid(box, width, budget.before(set + 1, rows.end) - grid.table_start, grid)};
}

}  // namespace motes::search
