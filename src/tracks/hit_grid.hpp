// One event's hits, sorted by layer, then by row along the layer, then by column in φ.
#pragma once

#include "tracks/setup.hpp"

namespace motes::tracking {

/// About the beam.
struct alignas(16) Hit {
  float phi, r, z;
  int32_t row;  // in its event
};

inline constexpr int32_t none = -1;

/// The sensitive surface nearest to a place, among those whose margins hold it. `likely` is tried
/// first.
MOTES_SHARED int surface_at(const Setup& setup, float r, float z, int likely) {
  const auto distance_to = [&](const Surface& surface) {
    const float along = surface.along(r, z);
    const float beyond = std::max(std::max(surface.low - along, along - surface.high), 0.F);
    const float off = std::abs(surface.across(r, z) - surface.position);
    const float beside = std::max(off - surface.half_thickness, 0.F);
    if (!surface.is_sensitive | (beyond > surface.margin_along) |
        (beside > surface.margin_across)) {
      return unbounded<float>;
    }
    // Inside, it is negative, and least at the middle.
    return beyond + beside > 0 ? beyond + beside : off - surface.half_thickness - 1;
  };
  if (likely != none && setup.surfaces[likely].stands_alone &&
      distance_to(setup.surfaces[likely]) < 0) {
    return likely;
  }
  int nearest = none;
  float least = unbounded<float>;
  for (int index = 0; index < setup.surface_count; ++index) {
    const float distance = distance_to(setup.surfaces[index]);
    nearest = distance < least ? index : nearest;
    least = std::min(least, distance);
  }
  return nearest;
}

struct HitGrid {
  Hit* hits;
  /// Where each cell's hits start. Then come two cells for hits that are in no layer.
  int32_t* starts;
  int columns;  // a power of two

  MOTES_SHARED static int columns_for(const Setup& setup, int64_t hits) {
    const int64_t per_row = hits / (std::max(setup.surface_count, 1) * layer_rows);
    return 1 << std::min(bit_length(per_row) + 1, 10);
  }

  MOTES_SHARED int32_t first_cell(int surface, int row) const {
    return (surface * layer_rows + row) * columns;
  }
  MOTES_SHARED int32_t stray_cell(const Setup& setup) const {
    return first_cell(setup.surface_count, 0);
  }
  MOTES_SHARED int32_t non_finite_cell(const Setup& setup) const { return stray_cell(setup) + 1; }
  MOTES_SHARED int32_t cell_count(const Setup& setup) const { return stray_cell(setup) + 2; }
  MOTES_SHARED int32_t count_in(int32_t cell) const { return starts[cell + 1] - starts[cell]; }

  /// Not wrapped, for angles within a turn of the usual range.
  MOTES_SHARED int column_at(float phi) const {
    return static_cast<int>((phi + 5 * pi) * (static_cast<float>(columns) * (1 / (2 * pi))));
  }

  /// Converts a row of the input, and returns its cell. `surface` holds a guess, and then the
  /// answer.
  template <class T>
  MOTES_SHARED int32_t locate(const Setup& setup, const T* xyz, int32_t row, Hit& hit,
                              int& surface) const {
    const T* const at = xyz + 3 * int64_t{row};
    if (!is_finite(at[0]) || !is_finite(at[1]) || !is_finite(at[2])) return non_finite_cell(setup);
    const auto x = static_cast<float>(at[0]);
    const auto y = static_cast<float>(at[1]);
    const auto z = static_cast<float>(at[2]);
    surface = surface_at(setup, std::sqrt(x * x + y * y), z, surface);
    const float from_x = x - setup.beam_x;
    const float from_y = y - setup.beam_y;
    hit = {azimuth(from_x, from_y), std::sqrt(from_x * from_x + from_y * from_y), z, row};
    if (surface == none || !(hit.r > 0.01F)) return stray_cell(setup);
    const Surface& own = setup.surfaces[surface];
    return first_cell(surface, own.row_at(own.along(hit.r, z))) +
           (column_at(hit.phi) & (columns - 1));
  }

  MOTES_SHARED Range<int32_t> in_rows(int surface, Range<int> rows) const {
    return {starts[first_cell(surface, rows.begin)], starts[first_cell(surface, rows.end)]};
  }

  /// Calls `visit(index)` for at least the hits of some rows that lie within `reach` of `phi`.
  template <class Visit>
  MOTES_SHARED void for_each_near(int surface, Range<int> rows, float phi, float reach,
                                  Visit visit) const {
    reach = reach < pi ? reach : pi;
    const int unwrapped = column_at(phi - reach);
    const int first = unwrapped & (columns - 1);
    const int end = first + std::min(column_at(phi + reach) - unwrapped + 1, columns);
    // One loop for both sides of ±π, so that `visit` is compiled once.
    for (int from = first, to = std::min(end, columns); from < to;) {
      const int32_t* row = starts + first_cell(surface, rows.begin);
      // The next row's bounds are on their way while this row's hits are visited.
      Range<int32_t> next{row[from], row[to]};
      for (int left = rows.size(); left > 0; --left) {
        const Range<int32_t> run = next;
        row += left > 1 ? columns : 0;
        next = {row[from], row[to]};
        for (int32_t index = run.begin; index < run.end; ++index) visit(index);
      }
      to = from > 0 ? end - columns : 0;
      from = 0;
    }
  }

  /// Hits per radian and per mm along the surface.
  MOTES_SHARED float density(const Surface& surface, int index, int row) const {
    constexpr int reach = 3;
    const Range<int> rows{std::max(row - reach, 0), std::min(row + reach + 1, int{layer_rows})};
    return static_cast<float>(in_rows(index, rows).size() + 1) * surface.rows_per_mm *
           (1 / (2 * pi * (2 * reach + 1)));
  }
};

}  // namespace motes::tracking
