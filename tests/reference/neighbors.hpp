// Every pair and every shift, tested by the documented formula.
#pragma once

#include <cmath>
#include <cstdint>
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

/// Row `own` of the list, in sorted order. `own` is −1 for a separate query.
template <class T>
std::vector<Neighbor<T>> neighbors_of(const T* query, T radius, int own, bool half,
                                      const System<T>& system) {
  const int d = system.dimensions;
  const std::vector<int> none(d);
  std::vector<Neighbor<T>> row;
  Neighbor<T> pair{0, none, std::vector<T>(d), 0};
  for (; pair.index * d < std::ssize(system.points); ++pair.index) {
    for (int k = 0; k < d; ++k) pair.shift[k] = -system.most_shift[k];
    for (bool more = true; more;) {
      T squared = 0;
      for (int a = 0; a < d; ++a) {
        T offset = 0;
        for (int k = 0; k < d; ++k) {
          if (pair.shift[k] != 0) offset += static_cast<T>(pair.shift[k]) * system.cell[k * d + a];
        }
        pair.vector[a] = (system.points[pair.index * d + a] - query[a]) + offset;
        squared += pair.vector[a] * pair.vector[a];
      }
      pair.distance = std::sqrt(squared);
      const bool is_later = pair.index > own || (pair.index == own && pair.shift > none);
      const bool is_itself = pair.index == own && pair.shift == none;
      if (squared <= radius * radius && (half ? is_later : !is_itself)) row.push_back(pair);

      int k = d - 1;
      for (; k >= 0 && pair.shift[k] == system.most_shift[k]; --k) {
        pair.shift[k] = -system.most_shift[k];
      }
      more = k >= 0;
      if (more) ++pair.shift[k];
    }
  }
  return row;
}

}  // namespace reference
