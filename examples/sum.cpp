// A sum that ordinary addition gets wrong.
#include <iostream>
#include <motes/sum.hpp>
#include <numeric>
#include <vector>

int main() {
  const std::vector<double> values{1, 1e100, 1, -1e100};
  std::cout << "std::accumulate " << std::accumulate(values.begin(), values.end(), 0.0) << '\n'
            << "motes " << motes::sum(values) << '\n';
}
