#include <array>
#include <iostream>
#include <motes/motes.hpp>
#include <vector>

int main() {
  const std::vector<std::array<double, 1>> positions{{0}, {5}, {5.5}};
  const std::vector<std::int64_t> frames{0, 0, 1};
  for (const motes::Device device : motes::devices()) {
    if (motes::link(positions, frames, 1.0, {}, {.device = device}).track[2] != 1) return 1;
    std::cout << "linked on " << device.name() << '\n';
  }
}
