// The distance test, for every back end and for users' own kernels.
#pragma once

#include <cstdint>
#include <cstring>
#include <type_traits>

#include "motes/detail/shared.hpp"

namespace motes::detail {

/// a·b, rounded before any addition, whatever flags the including code is built with.
template <class T>
MOTES_SHARED T unfused_product(T a, T b) {
#if defined(__CUDA_ARCH__)
  if constexpr (sizeof(T) == 4) {
    return __fmul_rn(a, b);
  } else {
    return __dmul_rn(a, b);
  }
#else
  T product = a * b;
#ifdef __x86_64__
  asm("" : "+x"(product));
#else
  asm("" : "+w"(product));
#endif
  return product;
#endif
}

/// The power of two that brings `length` near 1. Scaling by it changes no rounding, and keeps
/// squares from overflowing or vanishing.
template <class T>
MOTES_SHARED T normalising_scale(T length) {
  using Bits = std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>;
  constexpr int mantissa_bits = sizeof(T) == 4 ? 23 : 52;
  constexpr Bits top = sizeof(T) == 4 ? 254 : 2046;
  Bits bits = 0;
  memcpy(&bits, &length, sizeof bits);
  const Bits exponent = bits << 1 >> (mantissa_bits + 1);
  bits = (exponent < top ? top - exponent : 1) << mantissa_bits;
  memcpy(&length, &bits, sizeof bits);
  return length;
}

/// Points, and the periodic images of them that the search needs. Images are numbered by row and
/// then by shift. Without a cell, each row is its own only image.
template <class T>
struct Cloud {
  const T* coordinates;
  Sets sets;
  /// For each image: its row, and then its shift in cell vectors. Null without a cell.
  const std::int32_t* images;
  /// For each row: its image inside the cell. Null without a cell.
  const std::int32_t* home_images;
};

template <class T>
struct PairGeometry {
  Cloud<T> points;
  Cloud<T> queries;
  int dimensions;
  T radius;
  const T* radii;  // if not null, one for each query
  const T* cell;
  int cell_stride;  // between sets
  bool cell_is_box;
  unsigned periodic;  // a bit for each cell vector

  MOTES_SHARED bool is_periodic(int vector) const { return (periodic >> vector & 1) != 0; }

  /// At least 4, so that a 3-D record is one 16-byte load.
  MOTES_SHARED int image_stride() const { return 1 + (dimensions > 3 ? dimensions : 3); }

  MOTES_SHARED const std::int32_t* record(const Cloud<T>& cloud, std::int32_t image) const {
    return cloud.images + std::int64_t{image} * image_stride();
  }

  MOTES_SHARED std::int32_t row_of(const Cloud<T>& cloud, std::int32_t image) const {
    return cloud.images == nullptr ? image : record(cloud, image)[0];
  }

  MOTES_SHARED static std::int32_t home_image(const Cloud<T>& cloud, std::int32_t row) {
    return cloud.home_images == nullptr ? row : cloud.home_images[row];
  }

  MOTES_SHARED bool is_home(const Cloud<T>& cloud, std::int32_t image) const {
    return home_image(cloud, row_of(cloud, image)) == image;
  }

  MOTES_SHARED T cell_entry(int set, int vector, int axis) const {
    if (cell_is_box) return vector == axis ? cell[axis] : 0;
    return cell[std::int64_t{set} * cell_stride + vector * dimensions + axis];
  }

  MOTES_SHARED T radius_of(std::int32_t query_row) const {
    return radii == nullptr ? radius : radii[query_row];
  }
};

/// A query and a point, each given as an image.
template <class T>
class Pair {
 public:
  MOTES_SHARED Pair(const PairGeometry<T>& geometry, int set, std::int32_t query_image,
                    std::int32_t point_image)
      : geometry_(geometry),
        set_(set),
        query_image_(query_image),
        point_image_(point_image),
        query_(geometry.row_of(geometry.queries, query_image)),
        point_(geometry.row_of(geometry.points, point_image)) {}

  /// The row of the point.
  MOTES_SHARED std::int32_t index() const { return point_; }

  /// How many times cell vector `k` is added to the point.
  MOTES_SHARED std::int32_t shift(int k) const {
    if (geometry_.points.images == nullptr) return 0;
    return geometry_.record(geometry_.points, point_image_)[1 + k] -
           geometry_.record(geometry_.queries, query_image_)[1 + k];
  }

  /// (point − query) + shift · cell. Every step negates exactly, so lists are symmetric.
  MOTES_SHARED T vector(int axis) const {
    const std::int64_t width = geometry_.dimensions;
    const T direct = geometry_.points.coordinates[point_ * width + axis] -
                     geometry_.queries.coordinates[query_ * width + axis];
    if (geometry_.points.images == nullptr) return direct;
    T offset = 0;
    for (int k = 0; k < geometry_.dimensions; ++k) {
      if (geometry_.is_periodic(k)) {
        offset += unfused_product(static_cast<T>(shift(k)), geometry_.cell_entry(set_, k, axis));
      }
    }
    return direct + offset;
  }

  /// The squared length of the vector times `scale`, added up in the order of the axes.
  MOTES_SHARED T squared_distance(T scale = 1) const {
    T total = 0;
    for (int axis = 0; axis < geometry_.dimensions; ++axis) {
      const T component = vector(axis) * scale;
      total += unfused_product(component, component);
    }
    return total;
  }

  MOTES_SHARED bool is_within(T radius) const {
    const T scale = normalising_scale(radius);
    return squared_distance(scale) <= (radius * scale) * (radius * scale);
  }

 private:
  const PairGeometry<T>& geometry_;
  int set_;
  std::int32_t query_image_;
  std::int32_t point_image_;
  std::int32_t query_;
  std::int32_t point_;
};

}  // namespace motes::detail
