// A sum that ordinary addition gets wrong.
#include <motes/sum.hpp>
#include <numeric>
#include <print>
#include <vector>

int main() {
  const std::vector<double> values{1, 1e100, 1, -1e100};
  std::println("std::accumulate {}", std::accumulate(values.begin(), values.end(), 0.0));
  std::println("motes {}", motes::sum(values));
}
