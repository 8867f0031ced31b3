// Periodic cells become open space: every image that a query inside the cell could reach is listed
// as a point of its own. Any cell shape and any radius then need nothing more of the search.
#pragma once

#include "neighbors/columns.hpp"

namespace motes::search {

inline constexpr int most_periodic_dimensions = Cell<double>::most_dimensions;

/// A power of two under which the squares of a vector's components neither overflow nor vanish.
MOTES_SHARED double scale_of(const double* vector, int dimensions) {
  double largest = 0;
  for (int a = 0; a < dimensions; ++a) largest = std::max(largest, std::abs(vector[a]));
  return detail::normalising_scale(largest);
}

MOTES_SHARED double scaled_square(const double* vector, int dimensions, double scale) {
  double total = 0;
  for (int a = 0; a < dimensions; ++a) total += square(vector[a] * scale);
  return total;
}

MOTES_SHARED double length_of(const double* vector, int dimensions) {
  const double scale = scale_of(vector, dimensions);
  return std::sqrt(scaled_square(vector, dimensions, scale)) / scale;
}

struct Lattice {
  /// Row k gives a position's coordinate along cell vector k. It is zero if that is not periodic.
  double dual[most_periodic_dimensions][most_periodic_dimensions];
  /// How far outside the cell, in the same coordinates, images are needed.
  double margin[most_periodic_dimensions];

  template <class T>
  MOTES_SHARED double along(int k, const T* point, int dimensions) const {
    double total = 0;
    for (int a = 0; a < dimensions; ++a) total += dual[k][a] * point[a];
    return total;
  }

  /// The distance between the faces that periodic vector k joins.
  MOTES_SHARED double height(int k, int dimensions) const {
    return 1 / length_of(dual[k], dimensions);
  }
};

/// Finds `dual` one vector at a time, by Greville's update of a pseudo-inverse. False if flat.
template <class T>
MOTES_SHARED bool invert_cell(const PairGeometry<T>& geometry, int set, Lattice& lattice) {
  constexpr double flattest = 1e-6;  // a vector's height over the others, as a share of its length
  const int dimensions = geometry.dimensions;
  for (int k = 0; k < dimensions; ++k) {
    double* const dual = lattice.dual[k];
    const bool periodic = geometry.is_periodic(k);
    for (int a = 0; a < dimensions; ++a) dual[a] = periodic ? geometry.cell_entry(set, k, a) : 0;
    if (!periodic) continue;
    const double scale = scale_of(dual, dimensions);
    const double length = scaled_square(dual, dimensions, scale);

    double along[most_periodic_dimensions];
    for (int j = 0; j < k; ++j) {
      along[j] = 0;
      for (int a = 0; a < dimensions; ++a) {
        along[j] += lattice.dual[j][a] * geometry.cell_entry(set, k, a);
      }
      if (along[j] == 0) continue;
      for (int a = 0; a < dimensions; ++a) dual[a] -= along[j] * geometry.cell_entry(set, j, a);
    }
    const double height = scaled_square(dual, dimensions, scale);
    if (!is_finite(length) || !(height > square(flattest) * length)) return false;
    for (int a = 0; a < dimensions; ++a) {
      dual[a] = dual[a] * scale / height * scale;
      for (int j = 0; j < k; ++j) lattice.dual[j][a] -= along[j] * dual[a];
    }
  }
  return true;
}

/// The images of one point: a range of shifts along each cell vector.
class ImageRange {
 public:
  /// With `only_home`, just the image inside the cell.
  template <class T>
  MOTES_SHARED ImageRange(const Lattice& lattice, const T* point, int dimensions, bool only_home) {
    for (int k = 0; k < most_periodic_dimensions; ++k) {
      first_[k] = home_[k] = 0;
      count_[k] = 1;
      if (k >= dimensions) continue;
      const double along = lattice.along(k, point, dimensions);
      home_[k] = first_[k] = -floor_of(along);
      if (only_home || lattice.margin[k] == 0) continue;
      first_[k] = -floor_of(along + lattice.margin[k]);
      count_[k] = floor_of(1 + lattice.margin[k] - along) - first_[k] + 1;
    }
  }

  /// Saturates just above `most_images`.
  MOTES_SHARED int32_t count() const {
    int64_t total = 1;
    for (const int32_t count : count_) total = std::min(total * count, most_images + 1);
    return static_cast<int32_t>(total);
  }

  MOTES_SHARED int32_t home_number() const {
    int32_t number = 0;
    for (int k = 0; k < most_periodic_dimensions; ++k) {
      number = number * count_[k] + home_[k] - first_[k];
    }
    return number;
  }

  /// Writes the records of all images, in the order of their shifts.
  MOTES_SHARED void write(int32_t row, int stride, int32_t* records) const {
    int32_t step[most_periodic_dimensions] = {};
    for (int32_t left = count(); left > 0; --left, records += stride) {
      int32_t record[1 + most_periodic_dimensions]{row};
      int32_t carry = 1;
      for (int k = most_periodic_dimensions - 1; k >= 0; --k) {
        if (k + 1 >= stride) continue;
        record[k + 1] = first_[k] + step[k];
        step[k] += carry;
        carry = step[k] == count_[k] ? 1 : 0;
        step[k] &= carry - 1;
      }
      if (stride == 4) {
        *reinterpret_cast<ImageRecord*>(records) = {row, {record[1], record[2], record[3]}};
      } else {
        for (int i = 0; i <= most_periodic_dimensions; ++i) {
          if (i < stride) records[i] = record[i];
        }
      }
    }
  }

 private:
  MOTES_SHARED static int32_t floor_of(double value) {
    const auto truncated = static_cast<int32_t>(value);
    return truncated - (truncated > value ? 1 : 0);
  }

  int32_t first_[most_periodic_dimensions];
  int32_t count_[most_periodic_dimensions];
  int32_t home_[most_periodic_dimensions];
};

/// Calls `visit(images, stride)` for one row.
template <class T, class Visit>
MOTES_SHARED void with_images(const PairGeometry<T>& any_geometry, const Lattice& lattice,
                              const Cloud<T>& cloud, int64_t row, bool only_home, Visit visit) {
  with_known_shape(any_geometry, [&](const PairGeometry<T>& geometry) MOTES_INLINE {
    visit(ImageRange(lattice, cloud.coordinates + row * geometry.dimensions, geometry.dimensions,
                     only_home),
          geometry.image_stride());
  });
}

}  // namespace motes::search
