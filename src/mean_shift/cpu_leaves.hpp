#pragma once

#include "core/dispatch.hpp"
#include "mean_shift/rules.hpp"

namespace motes::shift {

/// Points laid out as in Support. Each column can be read, and written, 8 values past the end.
struct PointList {
  double* columns;
  int64_t stride;
  int32_t count;

  MOTES_SHARED double* column(int index) const { return columns + index * stride; }
};

/// Seeds are summed for in blocks of this many, a vector lane to each.
inline constexpr int seed_block = 8;

/// `Leaves` are built for one width of point.
struct WidthLeaves {
  void (*squared_distances)(PointList points, int width, const double* from, double* squared);

  /// Copies the first `columns` of the points in the shell to `kept`. With `sums`, adds to them the
  /// exact terms of the points inside it.
  void (*narrow)(PointList points, int width, int columns, const double* squared, Shell shell,
                 PointList kept, uint64_t* sums);

  /// `seeds` is (width, seed_block). `sums` is (width + 1, seed_block) for exact sums, and for
  /// ordered ones (width + 2, seed_block): the offsets, the pull and the mass.
  void (*sum_exactly)(PointList points, int width, const Scale& scale, const double* seeds,
                      int count, uint64_t* sums);
  void (*sum_flat)(PointList points, int width, const Scale& scale, const double* seeds, int count,
                   double* sums);
  void (*sum_gaussian)(PointList points, int width, const Scale& scale, const double* seeds,
                       int count, double* sums);
};

struct ShellCounts {
  int32_t inside;
  int32_t in_shell;
};

struct Leaves {
  WidthLeaves (*for_width)(int width);
  ShellCounts (*count)(const double* squared, int32_t count, Shell shell);
  /// The value that would be at `rank` in sorted order. `spare` has room for twice `count` + 16.
  double (*select)(const double* values, int32_t count, int32_t rank, double* spare);

  template <Isa>
  static Leaves build();
};

}  // namespace motes::shift
