// Neighbours in a periodic square, on the best device present.
#include <array>
#include <motes/neighbors.hpp>
#include <print>
#include <span>
#include <vector>

int main() {
  const std::vector<std::array<double, 2>> points{{0.2, 5}, {1, 5}, {9.9, 5}, {5, 5}};
  const std::array<double, 2> edges{10, 10};
  const auto list =
      motes::neighbors(points, 1.0, {.cell = motes::Cell<double>::box(edges), .sort = true},
                       {.device = motes::devices().back()});
  for (int i = 0; i < std::ssize(points); ++i) {
    const std::span row(list.indices.data() + list.offsets[i],
                        list.indices.data() + list.offsets[i + 1]);
    std::println("{}: {}", i, row);
  }
}
