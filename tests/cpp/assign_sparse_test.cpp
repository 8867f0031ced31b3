// Sparse problems too large for the oracle, and for a table.
#include "cpp/assign_cases.hpp"

namespace motes::test {
namespace {

template <class Cost>
struct Pairs {
  std::array<std::int64_t, 2> shape;
  std::vector<std::int32_t> rows{};
  std::vector<std::int32_t> columns{};
  std::vector<Cost> costs{};

  void add(int row, int column, Cost cost) {
    rows.push_back(row);
    columns.push_back(column);
    costs.push_back(cost);
  }
};

class AssignSparse : public AssignCases {
 protected:
  /// One large component, in which nearly every line is matched, so that searches are long.
  template <class Cost>
  Pairs<Cost> random_pairs(bool has_full_matching) {
    const int rows = between(2500, 4000);
    Pairs<Cost> pairs{{rows, rows + pick({0, 0, 3, -3, 20})}};
    const auto columns = static_cast<int>(pairs.shape[1]);
    const int kind = between(0, 5);
    const int rare = pick({2, 10});
    const auto cost = [&]() -> Cost {
      if (kind == 0) return between(0, 300);
      if (kind == 4) return between(1, 3);
      if (kind == 5) return (one_in(rare) ? between(2, 1000) : 1) * static_cast<Cost>(1.1);
      if (kind == 1) return between(1'000'000, 1'050'000);
      if (std::is_integral_v<Cost> || kind == 2) return between(-90'000, 90'000);
      return static_cast<Cost>(std::exp(3 * normal()));
    };
    const int degree = pick({4, 7});
    for (int row = 0; row < rows; ++row) {
      if (has_full_matching && row < columns) pairs.add(row, row, cost());
      for (int k = 0; k < degree; ++k) pairs.add(row, between(0, columns - 1), cost());
    }
    return pairs;
  }

  /// A band or a grid whose costs rise along it, so that each search could cross all the rows
  /// before it.
  template <class Cost>
  Pairs<Cost> local_with_trend() {
    const int rows = between(3000, 4500);
    Pairs<Cost> pairs{{rows, rows + pick({0, 0, 3, -3})}};
    const auto steps = pick<std::vector<int>>({{-3, -2, -1, 0, 1, 2, 3},
                                               {-5, -4, -3, -2, -1, 0, 1, 2, 3, 4, 5},
                                               {-60, -3, -1, 0, 1, 60}});
    const int row_slope = between(-1, 1);
    const int column_slope = pick({-1, 1, 2});
    const bool has_ties = std::is_integral_v<Cost> || one_in(2);
    for (int row = 0; row < rows; ++row) {
      for (const int step : steps) {
        const int column = row + step;
        if (column < 0 || column >= pairs.shape[1]) continue;
        const double noise = has_ties ? between(1, 3) : normal();
        pairs.add(row, column, static_cast<Cost>(row_slope * row + column_slope * column + noise));
      }
    }
    return pairs;
  }

  template <class Cost>
  Solution solve(const Pairs<Cost>& pairs, const AssignOptions& options) {
    return Solution(
        assign(SparseCosts<Cost>::coo({pairs.shape[0], pairs.shape[1]}, place(pairs.rows),
                                      place(pairs.columns), place(pairs.costs)),
               options, context));
  }

  template <class Cost>
  void expect_certified(const Pairs<Cost>& pairs, const Solution& found,
                        const AssignOptions& options) {
    const Real sign = options.maximize ? -1 : 1;
    const Real limit = options.cost_limit.value_or(0);
    std::vector<Real> slack_of_match(pairs.shape[0], forbidden);
    Real scale = std::abs(limit);
    Real worst = 0;
    for (std::size_t k = 0; k < pairs.costs.size(); ++k) {
      const int row = pairs.rows[k];
      const int column = pairs.columns[k];
      const Real slack = sign * (pairs.costs[k] - limit - found.u[row] - found.v[column]);
      worst = std::max(worst, std::isnan(slack) ? forbidden : -slack);
      if (found.col_of_row[row] != column) continue;
      EXPECT_EQ(found.row_of_col[column], row);
      slack_of_match[row] = std::min(slack_of_match[row], slack);
      scale += std::abs(static_cast<Real>(pairs.costs[k]));
    }
    for (int row = 0; row < pairs.shape[0]; ++row) {
      if (found.col_of_row[row] >= 0) worst = std::max(worst, slack_of_match[row]);
    }
    worst = std::max(worst, worst_of_sides(pairs.shape[0], pairs.shape[1], found, options));
    EXPECT_LE(worst, 0x1p-44L * scale);
  }
};

TEST_P(AssignSparse, CertifiesLargeProblems) {
  for_each_typed_case(32, [&]<class Cost>() {
    AssignOptions options{.maximize = one_in(3)};
    const bool has_limit = one_in(2);
    const Pairs<Cost> pairs = random_pairs<Cost>(!has_limit || one_in(2));
    if (has_limit) {
      const auto [least, most] = std::ranges::minmax(pairs.costs);
      const double margin = pick({0.0, 2.0, 300.0}) * static_cast<double>(most - least);
      options.cost_limit = options.maximize ? static_cast<double>(least) - margin
                                            : static_cast<double>(most) + margin;
    }
    const Solution found = solve(pairs, options);
    if (!has_limit) {
      EXPECT_EQ(found.matches(), std::ranges::min(pairs.shape));
    }
    expect_certified(pairs, found, options);
  });
}

TEST_P(AssignSparse, CertifiesBandsAndGridsWithTrends) {
  for_each_typed_case(40, [&]<class Cost>() {
    AssignOptions options{.maximize = one_in(2)};
    const Pairs<Cost> pairs = local_with_trend<Cost>();
    if (one_in(2)) {
      const auto [least, most] = std::ranges::minmax(pairs.costs);
      const double share = pick({0.9, 2.0, 300.0, 1e7});
      options.cost_limit = std::round(options.maximize ? std::lerp(most, least, share)
                                                       : std::lerp(least, most, share));
    }
    const Solution found = solve(pairs, options);
    if (!options.cost_limit) {
      EXPECT_EQ(found.matches(), std::ranges::min(pairs.shape));
    }
    expect_certified(pairs, found, options);
  });
}

TEST_P(AssignSparse, MakesTheMostMatchesInLargeProblems) {
  for_each_typed_case(8, [&]<class Cost>() {
    const Pairs<Cost> pairs = random_pairs<Cost>(one_in(3));
    // This limit forces the most matches, and is low enough for its duals to prove the total.
    const auto [least, most] = std::ranges::minmax(pairs.costs);
    const AssignOptions ample{.cost_limit = std::ceil(5000.0 * (most - least) + most)};
    const Solution proven = solve(pairs, ample);
    expect_certified(pairs, proven, ample);
    for (const AssignOptions& options : {AssignOptions{.partial = true}, {.cost_limit = 1e15}}) {
      const Solution found = solve(pairs, options);
      EXPECT_EQ(found.matches(), proven.matches());
      EXPECT_LE(std::abs(found.total - proven.total), 1e-12L * std::abs(proven.total));
      if (!options.partial) expect_certified(pairs, found, options);
    }
  });
}

MOTES_ON_EVERY_BACKEND(AssignSparse);

}  // namespace
}  // namespace motes::test
