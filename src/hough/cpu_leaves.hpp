#pragma once

#include "core/dispatch.hpp"
#include "hough/transform.hpp"

namespace motes::hough {

/// Hits as one array for each coordinate, both readable and writable `most_lanes` past the end.
struct HitColumns {
  float* x;
  float* y;
  int count;
};

struct Leaves {
  /// Copies the hits that may vote within `bounds` to `kept`, and sets its count.
  void (*cull)(HitColumns hits, const TileBounds& bounds, HitColumns& kept);
  /// Lists each vote in `tile` as rho_bin · tile_columns + column, and returns how many there are.
  int (*list_votes)(HitColumns hits, const Transform& transform, int tile, int32_t* cells);
  /// Lists the cells of a tile, outside its first and last rows, that are maxima with enough votes.
  int (*list_maxima)(const int16_t* counters, int rows, int threshold, int32_t* cells);

  template <Isa>
  static Leaves build();
};

}  // namespace motes::hough
