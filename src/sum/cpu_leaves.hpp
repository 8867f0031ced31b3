#pragma once

#include "core/dispatch.hpp"
#include "sum/fast_paths.hpp"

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

}  // namespace motes::sums
