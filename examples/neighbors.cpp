// Neighbours in a periodic square, on the best device present.
#include <array>
#include <iostream>
#include <motes/neighbors.hpp>
#include <vector>

int main() {
  const std::vector<std::array<double, 2>> points{{0.2, 5}, {1, 5}, {9.9, 5}, {5, 5}};
  const std::array<double, 2> edges{10, 10};
  const auto list =
      motes::neighbors(points, 1.0, {.cell = motes::Cell<double>::box(edges), .sort = true},
                       {.device = motes::devices().back()});
  for (int i = 0; i < std::ssize(points); ++i) {
    std::cout << i << ':';
    for (auto entry = list.offsets[i]; entry < list.offsets[i + 1]; ++entry) {
      std::cout << ' ' << list.indices[entry];
    }
    std::cout << '\n';
  }
}
