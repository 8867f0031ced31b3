// SPH densities with no neighbour list: one function visits the grid, from a loop or from a kernel.
#include <array>
#include <cmath>
#include <iostream>
#include <motes/neighbor_grid.hpp>
#include <vector>

namespace {

using Grid = motes::NeighborGridView<float>;

constexpr int side = 20;
constexpr float smoothing = 3;

/// Unit masses, with the poly6 kernel.
__host__ __device__ float density_at(const Grid& grid, int particle) {
  float total = 1;  // its own part
  grid.for_each_neighbor(particle, [&](const motes::NeighborPair<float>& pair) {
    const float fall = 1 - pair.squared_distance() / (smoothing * smoothing);
    total += fall * fall * fall;
  });
  return total * 315 / (64 * 3.14159265F * smoothing * smoothing * smoothing);
}

__global__ void find_densities(Grid grid, float* densities) {
  const auto particle = static_cast<int>(blockIdx.x * blockDim.x + threadIdx.x);
  if (particle < grid.size()) densities[particle] = density_at(grid, particle);
}

}  // namespace

int main() {
  std::vector<std::array<float, 3>> particles;
  for (int i = 0; i < side * side * side; ++i) {
    const std::array cell{i % side, i / side % side, i / side / side};
    particles.push_back(
        {static_cast<float>(cell[0]), static_cast<float>(cell[1]), static_cast<float>(cell[2])});
  }
  const std::array<float, 3> edges{side, side, side};
  const motes::Device device = motes::devices().back();
  const motes::NeighborGrid<float> grid(
      particles, smoothing, {.cell = motes::Cell<float>::box(edges)}, {.device = device});

  const auto densities =
      motes::default_allocator().array<float, 1>({std::ssize(particles)}, device);
  if (device.is_cuda()) {
    find_densities<<<densities.size() / 128 + 1, 128>>>(grid.view(), densities.data());
  } else {
    for (int i = 0; i < densities.size(); ++i) densities[i] = density_at(grid.view(), i);
  }

  float worst = 0;
  for (const float density : motes::copy_to(motes::Device::cpu(), densities)) {
    worst = std::fmax(worst, std::abs(density - 1));
  }
  std::cout << "on " << device.name() << ", a unit lattice has density 1 to within " << worst
            << '\n';
  return worst < 0.01F ? 0 : 1;
}
