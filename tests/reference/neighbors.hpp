// Every pair and every shift, tested by the documented formula.
#pragma once

#include <cmath>
#include <cstdint>
#include <utility>
#include <vector>

namespace reference {

template <class T>
struct Neighbor {
  int index;
  std::vector<int> shift;
  std::vector<T> vector;
  T distance;

  friend bool operator==(const Neighbor&, const Neighbor&) = default;
};

template <class T>
struct System {
  int dimensions;
  std::vector<T> points;
  std::vector<T> cell;          // (d, d), or empty
  std::vector<int> most_shift;  // along each cell vector
};

template <class T>
struct Image {
  std::vector<int> shift;
  std::vector<T> offset;
};

/// Every shift that the system allows, in sorted order.
template <class T>
std::vector<Image<T>> images_of(const System<T>& system) {
  const int d = system.dimensions;
  std::vector<Image<T>> images{{std::vector<int>(d), std::vector<T>(d)}};
  for (int k = 0; k < d; ++k) {
    for (const Image<T>& so_far : std::exchange(images, {})) {
      for (int shift = -system.most_shift[k]; shift <= system.most_shift[k]; ++shift) {
        Image<T>& image = images.emplace_back(so_far);
        image.shift[k] = shift;
        for (int a = 0; shift != 0 && a < d; ++a) {
          image.offset[a] += static_cast<T>(shift) * system.cell[k * d + a];
        }
      }
    }
  }
  return images;
}

/// Row `own` of the list, in sorted order. `own` is −1 for a separate query.
template <class T>
std::vector<Neighbor<T>> neighbors_of(const T* query, T radius, int own, bool half,
                                      const System<T>& system,
                                      const std::vector<Image<T>>& images) {
  const int d = system.dimensions;
  const std::vector<int> none(d);
  std::vector<Neighbor<T>> row;
  std::vector<T> vector(d);
  for (int index = 0; index * d < std::ssize(system.points); ++index) {
    for (const auto& [shift, offset] : images) {
      T squared = 0;
      for (int a = 0; a < d && squared <= radius * radius; ++a) {
        vector[a] = (system.points[index * d + a] - query[a]) + offset[a];
        squared += vector[a] * vector[a];
      }
      if (!(squared <= radius * radius)) continue;
      const bool is_later = index > own || (index == own && shift > none);
      const bool is_itself = index == own && shift == none;
      if (half ? is_later : !is_itself) row.push_back({index, shift, vector, std::sqrt(squared)});
    }
  }
  return row;
}

}  // namespace reference
