// The grid of the neighbour search. This header is usable from users' kernels, so it needs neither
// the standard library on the GPU nor any compiler flag.
#pragma once

#include <cstdint>

#include "motes/detail/shared.hpp"

namespace motes::detail {

/// A box in the first three coordinates.
template <class T>
struct Box {
  T low[3];
  T high[3];
};

/// Runs of consecutive cells, none of which overlap: rows of `length` cells, stacked in planes.
struct CellRuns {
  std::uint32_t first;
  std::uint32_t length;
  std::int32_t rows;
  std::int32_t planes;
};

/// Rows along x are one radius wide, and cut into cells of mostly a quarter radius. A box with more
/// cells than the table is wound round it like a helix, so a far point costs little.
struct CellGrid {
  double cells_per_unit[3];
  double first_cell[3];
  double last_cell[3];
  std::uint32_t row_stride;
  std::uint32_t plane_stride;
  std::uint32_t mask;  // the table's size, a power of two, less one
  std::int32_t table_start;
  double row_width;
  /// How many rows apart queries may be, and still share their candidates.
  std::int32_t group_rows;
  /// How far rounding in periodic images can put a site from where the exact test sees it.
  double noise;
  /// The first three components of each periodic cell vector, and zeros for the others.
  double periods[6][3];

  /// Monotonic, which is all that the search relies on.
  MOTES_SHARED std::int64_t cell_along(int axis, double coordinate) const {
    double cell = coordinate * cells_per_unit[axis];
    cell = cell > first_cell[axis] ? cell : first_cell[axis];
    cell = cell < last_cell[axis] ? cell : last_cell[axis];
    const auto truncated = static_cast<std::int64_t>(cell);
    return truncated - (static_cast<double>(truncated) > cell ? 1 : 0) -
           static_cast<std::int64_t>(first_cell[axis]);
  }

  MOTES_SHARED std::uint32_t wind(std::int64_t x, std::int64_t y, std::int64_t z) const {
    return (static_cast<std::uint32_t>(x) + static_cast<std::uint32_t>(y) * row_stride +
            static_cast<std::uint32_t>(z) * plane_stride) &
           mask;
  }

  template <class T>
  MOTES_SHARED std::int32_t key_of(const T (&at)[3]) const {
    return table_start + static_cast<std::int32_t>(wind(cell_along(0, at[0]), cell_along(1, at[1]),
                                                        cell_along(2, at[2])));
  }

  /// Covers every cell within `reach` of `box` once. Runs that would overlap are merged.
  template <class T>
  MOTES_SHARED CellRuns runs_near(const Box<T>& box, double reach) const {
    const std::int64_t size = std::int64_t{mask} + 1;
    std::int64_t first[3];
    std::int64_t count[3];
    for (int axis = 0; axis < 3; ++axis) {
      first[axis] = cell_along(axis, box.low[axis] - reach);
      count[axis] = cell_along(axis, box.high[axis] + reach) - first[axis] + 1;
      count[axis] = count[axis] < size ? count[axis] : size;
    }
    const std::int64_t plane_extent = (count[1] - 1) * row_stride + count[0];
    const std::int64_t extent = (count[2] - 1) * plane_stride + plane_extent;
    const std::uint32_t start = wind(first[0], first[1], first[2]);
    const auto rows = static_cast<std::int32_t>(count[1]);
    const auto planes = static_cast<std::int32_t>(count[2]);
    if (extent > size) return {0, mask + 1, 1, 1};
    if (plane_extent > plane_stride) return {start, static_cast<std::uint32_t>(extent), 1, 1};
    if (count[0] > row_stride) return {start, static_cast<std::uint32_t>(plane_extent), 1, planes};
    return {start, static_cast<std::uint32_t>(count[0]), rows, planes};
  }

  /// A run that passes the end of the table goes on at its start.
  struct Pieces {
    Range<std::int32_t> main;
    Range<std::int32_t> wrapped;
  };

  /// The sites in one run. `table` says where each cell's sites start.
  MOTES_SHARED Pieces sites_in(const std::int32_t* table, const CellRuns& runs, int row,
                               int plane) const {
    const std::int32_t* const starts = table + table_start;
    const std::uint32_t begin = wind(runs.first, row, plane);
    const std::uint32_t end = begin + runs.length;
    if (end <= mask + 1) return {{starts[begin], starts[end]}, {}};
    return {{starts[begin], starts[mask + 1]}, {starts[0], starts[end & mask]}};
  }

  template <class Visit>
  MOTES_SHARED void for_each_run(const std::int32_t* table, const CellRuns& runs,
                                 Visit visit) const {
    for (int plane = 0; plane < runs.planes; ++plane) {
      for (int row = 0; row < runs.rows; ++row) {
        const Pieces pieces = sites_in(table, runs, row, plane);
        visit(pieces.main);
        if (pieces.wrapped.size() > 0) visit(pieces.wrapped);
      }
    }
  }
};

}  // namespace motes::detail
