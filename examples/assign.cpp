// Three workers and three jobs, of which one pair is forbidden.
#include <iostream>
#include <limits>
#include <motes/assign.hpp>
#include <vector>

int main() {
  constexpr double forbidden = std::numeric_limits<double>::infinity();
  const std::vector<double> hours{4, 1, 3, 2, forbidden, 5, 3, 2, 2};
  const auto best = motes::assign(motes::View<const double, 2>(hours.data(), {3, 3}));
  for (int worker = 0; worker < 3; ++worker) {
    std::cout << "worker " << worker << " takes job " << best.col_of_row[worker] << '\n';
  }
  std::cout << "total " << best.total[0] << '\n';
}
