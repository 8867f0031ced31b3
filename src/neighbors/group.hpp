// Nearby queries share their candidates, and test them in float32 about a common centre: three
// multiply-adds a pair, whatever the input's precision or cell. A pair that comes within the error
// bound of the radius goes to the exact test, so the answer never depends on this filter.
#pragma once

#include "neighbors/problem.hpp"

namespace motes::search {

/// Says which queries may share a group. Sites that sort together can lie far apart.
template <class T>
class Grouping {
 public:
  MOTES_SHARED Grouping(const GridSearch<T>& search, int set)
      : row_width_(static_cast<T>(search.grids[set].row_width + 2 * search.drift)),
        across_(row_width_ * static_cast<T>(search.grids[set].group_rows)) {}

  MOTES_SHARED bool joins(const Query<T>& leader, const Query<T>& other) const {
    constexpr T longest_group = 8;  // in row widths
    return (other.set == leader.set) &
           (std::abs(other.at[0] - leader.at[0]) <= longest_group * row_width_) &
           (std::abs(other.at[1] - leader.at[1]) <= across_) &
           (std::abs(other.at[2] - leader.at[2]) <= across_);
  }

  /// Whether a query follows the one before it so closely that they have about 10 neighbours or
  /// more.
  MOTES_SHARED bool is_crowded(const Query<T>& previous, const Query<T>& query) const {
    return joins(previous, query) & (3 * std::abs(query.at[0] - previous.at[0]) <= row_width_);
  }

 private:
  T row_width_;
  T across_;
};

/// A candidate in the group's frame. `V` is float or a vector of them.
template <class V>
struct alignas(4 * sizeof(V) < 64 ? 4 * sizeof(V) : 64) Candidate {
  V x, y, z;
  V norm;  // x² + y² + z²
};

/// Padding that is nobody's neighbour.
inline constexpr float far_norm = 1e30F;

/// A query in the group's frame, ready to give |candidate − query|² − radius² + the error bound. A
/// negative excess is a certain hit, and one above the frame's `doubt` a certain miss.
struct Probe {
  float x, y, z;  // times −2
  float constant;

  template <class V, class MultiplyAdd>
  MOTES_SHARED V excess(const Candidate<V>& candidate, MultiplyAdd multiply_add) const {
    const V along_x = multiply_add(candidate.x, x, candidate.norm + constant);
    return multiply_add(candidate.z, z, multiply_add(candidate.y, y, along_x));
  }
};

template <class T>
struct Frame {
  T centre[3];
  T per_unit;  // lengths are in units of at least the reach
  float half_box[3];
  float squared_reach;
  float bias;
  /// As bits. Compared unsigned, those of negative numbers are greater, so one test finds a close
  /// call.
  uint32_t doubt;

  MOTES_SHARED Frame(const CellGrid& grid, const Box<T>& box, double reach, int dimensions) {
    per_unit = static_cast<T>(1 / std::max(reach, grid.row_width));
    float corner = 0;
    for (int axis = 0; axis < 3; ++axis) {
      centre[axis] = box.low[axis] + (box.high[axis] - box.low[axis]) / 2;
      half_box[axis] = std::max(local(axis, box.high[axis]), -local(axis, box.low[axis]));
      corner += square(half_box[axis]);
    }
    // Some 40 roundings, none of a number above the square of this, separate us from the exact
    // test.
    const float farthest = std::sqrt(corner) + 1;
    const auto noise = static_cast<float>(grid.noise * per_unit);
    const float margin = 0x1p-18F * square(farthest) + 3 * noise;
    squared_reach = square(static_cast<float>(reach * per_unit)) + margin;
    // Past three dimensions the filter can only rule pairs out, so no excess may be negative.
    bias = margin + (dimensions > 3 ? 1.001F : 0);
    doubt = std::bit_cast<uint32_t>(bias + margin);
  }

  MOTES_SHARED float local(int axis, T coordinate) const {
    return static_cast<float>((coordinate - centre[axis]) * per_unit);
  }

  MOTES_SHARED Probe probe(const Query<T>& query) const {
    const float x = local(0, query.at[0]);
    const float y = local(1, query.at[1]);
    const float z = local(2, query.at[2]);
    const auto radius = static_cast<float>(query.radius * per_unit);
    return {-2 * x, -2 * y, -2 * z, x * x + y * y + z * z - radius * radius + bias};
  }

  /// The squared distance from the group's box, given the magnitudes of local coordinates.
  template <class V, class Max>
  MOTES_SHARED V squared_gap(V x, V y, V z, Max max) const {
    return square(max(x - half_box[0], V{})) + square(max(y - half_box[1], V{})) +
           square(max(z - half_box[2], V{}));
  }
};

}  // namespace motes::search
