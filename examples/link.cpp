// Two particles, of which one is missed for a frame.
#include <array>
#include <motes/link.hpp>
#include <print>
#include <vector>

int main() {
  using Frame = std::vector<std::array<double, 2>>;
  motes::Linker linker(1.0, {.memory = 1});
  for (const Frame& frame : {Frame{{0, 0}, {5, 5}}, Frame{{5.2, 5}}, Frame{{5.4, 5}, {0.3, 0}}}) {
    std::println("tracks {}", linker.step(frame).track);
  }
}
