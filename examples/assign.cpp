// Three workers and three jobs, of which one pair is forbidden.
#include <limits>
#include <motes/assign.hpp>
#include <print>
#include <vector>

int main() {
  constexpr double forbidden = std::numeric_limits<double>::infinity();
  const std::vector<double> hours{4, 1, 3, 2, forbidden, 5, 3, 2, 2};
  const auto best = motes::assign(motes::View<const double, 2>(hours.data(), {3, 3}));
  for (int worker = 0; worker < 3; ++worker) {
    std::println("worker {} takes job {}", worker, best.col_of_row[worker]);
  }
  std::println("total {}", best.total[0]);
}
