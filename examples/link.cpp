// Two particles, of which one is missed for a frame.
#include <array>
#include <iostream>
#include <motes/link.hpp>
#include <vector>

int main() {
  using Frame = std::vector<std::array<double, 2>>;
  motes::Linker linker(1.0, {.memory = 1});
  for (const Frame& frame : {Frame{{0, 0}, {5, 5}}, Frame{{5.2, 5}}, Frame{{5.4, 5}, {0.3, 0}}}) {
    std::cout << "tracks";
    for (const auto track : linker.step(frame).track) std::cout << ' ' << track;
    std::cout << '\n';
  }
}
