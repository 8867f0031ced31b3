#pragma once

#include "core/dispatch.hpp"
#include "sum/fast_paths.hpp"
#include "sum/quick_sum.hpp"

namespace motes::sums {

inline constexpr int block_length = Window::capacity;
inline constexpr int block_multiple = 64;

/// Each tries to add a block at full speed, checks afterwards that nothing was rounded, and
/// otherwise returns false having added nothing. `count` is a multiple of `block_multiple`, up to
/// `block_length`.
struct Leaves {
  bool (*try_floats)(const float* values, int count, ExactSum& total);
  bool (*try_doubles)(const double* values, int count, Window window, ExactSum& total);

  template <Isa>
  static Leaves build();
};

/// The columns whose sums fit in the first-level cache.
inline constexpr int widest_tile = 1024;

template <class T>
struct QuickLeaves {
  QuickSumOf<T> (*add_run)(const T* values, int64_t count);
  /// Adds `width` strips that lie side by side, of which `strip` is the first.
  void (*add_columns)(Strip<T> strip, int width, QuickSumOf<T>* sums);
  /// For `width` short strips of floats that start `spacing` apart: writes the totals, and returns
  /// whether they are right, as they are if no bit was lost on the way.
  bool (*try_strips)(Strip<T> strip, int width, int spacing, T* totals);

  template <Isa>
  static QuickLeaves build();
};

}  // namespace motes::sums
