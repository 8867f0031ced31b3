#include "cpp/assign_cases.hpp"

namespace motes::test {
namespace {

using Columns = std::vector<std::int64_t>;
constexpr double inf = INFINITY;

class Assign : public AssignCases {
 protected:
  template <class Cost = double>
  Solution solve(const std::vector<Cost>& cost, int columns, const AssignOptions& options = {}) {
    return Solution(assign(place_rows(cost, columns), options, context));
  }
};

TEST_P(Assign, MatchesTheOracle) {
  for_each_typed_case(500, [&]<class Cost>() {
    const int rows = between(0, pick({5, 40}));
    Table table = random_table(rows, one_in(2) ? rows : between(0, pick({5, 40, 140})),
                               std::is_integral_v<Cost> ? 0 : pick({0.0, 0.3, 0.9}));
    AssignOptions options = random_goal();
    options.transposed = one_in(3);
    stretch<Cost>(table, options, random_factor<Cost>());
    expect_oracle(table, Solution(assign(place_table<Cost>(table, options), options, context)),
                  options, std::is_integral_v<Cost>);
  });
}

TEST_P(Assign, CertifiesLargeProblems) {
  for_each_typed_case(70, [&]<class Cost>() {
    const int rows = pick({between(270, 380), between(500, 640)});
    Table table = random_table(rows, pick({rows, rows, rows, rows + 3, rows - 70, 2 * rows}),
                               std::is_integral_v<Cost> ? 0 : pick({0.0, 0.0, 0.5}));
    AssignOptions options = random_goal();
    options.transposed = one_in(3);
    options.partial = false;
    options.check = !one_in(8);
    stretch<Cost>(table, options, random_factor<Cost>());
    solve_and_certify<Cost>(table, options);
  });
}

TEST_P(Assign, CertifiesCostsOfFullPrecision) {
  for_each_case(16, [&] {
    const int size = pick({30, 300, 520});
    Table table = random_table(size, size, 0);
    use_full_precision(table);
    solve_and_certify<double>(table, {});
  });
}

TEST_P(Assign, CertifiesRepeatedLines) {
  for_each_typed_case(16, [&]<class Cost>() {
    const int size = between(300, 420);
    Table table = table_of(pick({Family::repeated_rows, Family::repeated_columns, Family::grid,
                                 Family::nearly_repeated_rows, Family::nearly_repeated_columns}),
                           size, size, 0);
    AssignOptions options{.maximize = one_in(2)};
    stretch<Cost>(table, options, random_factor<Cost>());
    solve_and_certify<Cost>(table, options);
  });
}

TEST_P(Assign, CertifiesNearlyMongeCosts) {
  for_each_case(12, [&] {
    const int size = between(300, 450);
    std::vector<double> from(size);
    std::vector<double> to(size);
    for (auto* places : {&from, &to}) std::ranges::generate(*places, [&] { return uniform(); });
    const bool is_product = one_in(2);
    const double noise = pick({0.0, 1e-7, 1e-4, 1e-3});
    // The sample that suggests a Monge start may miss the rows that spoil it.
    const int spoilt = pick({0, 0, 3, size / 8});
    Table table{size, size, std::vector(size, std::vector<Real>(size))};
    for (int i = 0; i < size; ++i) {
      for (int j = 0; j < size; ++j) {
        const double cost = is_product ? from[i] * to[j] : std::abs(from[i] - to[j]);
        table.cost[i][j] =
            static_cast<float>(cost + (i % 2 == 1 && i < 2 * spoilt ? 1 : noise) * uniform());
      }
    }
    solve_and_certify<float>(table, {});
  });
}

TEST_P(Assign, RefusesABadCostAnywhereInLongRows) {
  for_each_case(12, [&] {
    const int rows = pick({3, 330, 900});
    const int columns = pick({330, 700});
    const int row = between(0, rows - 1);
    const int column = between(0, columns - 1);
    std::vector<double> cost(std::size_t{1} * rows * columns);
    std::ranges::generate(cost, [&] { return uniform(); });
    cost[0] = pick({0.0, inf, 1.7e308});
    cost[row * columns + column] = pick({double{NAN}, -inf});
    EXPECT_TRUE(refuses("at row " + std::to_string(row) + ", column " + std::to_string(column),
                        [&] { solve(cost, columns); }));
  });
}

TEST_P(Assign, AgreesWithSparseOnLargeProblemsWithGaps) {
  for_each_case(12, [&] {
    const int rows = between(290, 360);
    const Table table = random_table(rows, pick({rows, rows + 40}), pick({0.97, 0.985, 0.995}));
    const AssignOptions options{.partial = true};
    const Solution dense(assign(place_table<double>(table, options), options, context));
    const Solution sparse(assign(place_sparse<double>(table, false), options, context));
    ASSERT_NO_FATAL_FAILURE(expect_consistent(table, dense, options, false));
    EXPECT_EQ(dense.matches(), sparse.matches());
    EXPECT_EQ(dense.total, sparse.total);
    if (dense.matches() < rows) {
      EXPECT_TRUE(refuses<Infeasible>(
          "infeasible", [&] { assign(place_table<double>(table, {}), {}, context); }));
    }
  });
}

TEST_P(Assign, SolvesSparseProblems) {
  for_each_typed_case(200, [&]<class Cost>() {
    Table table = random_table(between(0, 45), between(0, 45), pick({0.2, 0.8, 0.95}));
    AssignOptions options = random_goal();
    stretch<Cost>(table, options, random_factor<Cost>());
    const Solution found(assign(place_sparse<Cost>(table, options.maximize), options, context));
    expect_oracle(table, found, options, std::is_integral_v<Cost>);
    const Solution on_cpu(
        assign(place_sparse<Cost>(table, options.maximize), options, {.device = Device::cpu()}));
    EXPECT_EQ(found.col_of_row, on_cpu.col_of_row);
  });
}

TEST_P(Assign, MakesTheMostMatchesAmongEqualCosts) {
  for_each_typed_case(40, [&]<class Cost>() {
    Table table = random_table(between(20, 45), between(20, 45), 0.94);
    const Real only = pick({0, 1, -7});
    for (auto& row : table.cost) {
      std::ranges::replace_if(row, [](Real cost) { return cost < forbidden; }, only);
    }
    const AssignOptions options{.partial = true};
    expect_oracle(table, Solution(assign(place_sparse<Cost>(table, false), options, context)),
                  options, std::is_integral_v<Cost>);
    expect_oracle(table, Solution(assign(place_table<double>(table, options), options, context)),
                  options, false);
  });
}

TEST_P(Assign, TakesAHugeLimitAsNone) {
  for_each_case(40, [&] {
    Table table = random_table(between(1, 45), between(1, 45), 0.9);
    const Real scale = pick({1.0, 1.0, 0x1p-1010});
    for (auto& row : table.cost) {
      for (Real& cost : row) cost *= scale;
    }
    const Solution most(assign(place_sparse<double>(table, false), {.partial = true}, context));
    const AssignOptions options{.cost_limit = pick({1e12, 1e18, 1e300, 1.7e308})};
    for (const Solution& found :
         {Solution(assign(place_sparse<double>(table, false), options, context)),
          Solution(assign(place_table<double>(table, options), options, context))}) {
      EXPECT_EQ(std::pair(found.matches(), found.total), std::pair(most.matches(), most.total));
      expect_certified(table, found, options);
    }
  });
}

TEST_P(Assign, KeepsSmallCostsBesideAHugeLimitAndHugerCosts) {
  for_each_case(20, [&] {
    const int size = pick({between(8, 45), between(8, 45), between(300, 330)});
    Table table = table_of(pick({Family::product, Family::even}), size + between(0, 2), size, 0);
    const bool are_rows = one_in(2);
    for (int i = 0; i < table.rows; ++i) {
      for (int j = 0; j < table.columns; ++j) {
        table.cost[i][j] = (are_rows ? i : j) < 4 ? forbidden : table.cost[i][j] * 0x1p-20L;
      }
    }
    const Solution most(assign(place_sparse<double>(table, false), {.partial = true}, context));
    const double huge = pick({1e9, 1e15, 1e30});
    for (auto& row : table.cost) std::ranges::replace(row, forbidden, Real{huge});
    const AssignOptions options{.cost_limit = huge / 2, .transposed = one_in(2)};
    for (const Solution& found :
         {Solution(assign(place_sparse<double>(table, false), {.cost_limit = huge / 2}, context)),
          Solution(assign(place_table<double>(table, options), options, context))}) {
      EXPECT_EQ(std::pair(found.matches(), found.total), std::pair(most.matches(), most.total));
      expect_certified(table, found, options);
    }
  });
}

TEST_P(Assign, SolvesEachItemOfABatchAlone) {
  for_each_typed_case(30, [&]<class Cost>() {
    AssignOptions options = random_goal();
    const int items = between(1, 12);
    const int rows = between(1, 40);
    const int columns = between(1, 40);
    std::vector<Table> tables;
    std::vector<View<const Cost, 2>> list;
    std::vector<Cost> padded(items * rows * columns, std::numeric_limits<Cost>::quiet_NaN());
    Columns sizes;
    for (int item = 0; item < items; ++item) {
      const Table& table = tables.emplace_back(
          random_table(between(0, rows), between(0, columns), std::is_integral_v<Cost> ? 0 : 0.5));
      list.push_back(place_table<Cost>(table, options));
      const auto values = table.values<Cost>(options);
      for (int k = 0; k < std::ssize(values); ++k) {
        padded[(item * rows + k / table.columns) * columns + k % table.columns] = values[k];
      }
      sizes.insert(sizes.end(), {table.rows, table.columns});
    }
    const auto listed = assign(std::span<const View<const Cost, 2>>(list), options, context);
    AssignOptions ragged = options;
    ragged.sizes = place_rows(sizes, 2);
    const auto stacked = assign(place<Cost, 3>(padded, {items, rows, columns}), ragged, context);
    for (int item = 0; item < items; ++item) {
      expect_oracle(tables[item], Solution(stacked, item), options, std::is_integral_v<Cost>);
      auto alone = fetch(assign(list[item], options, context).col_of_row);
      alone.resize(listed.col_of_row.extent(1), -1);
      EXPECT_EQ(Solution(listed, item).col_of_row, alone);
    }
  });
}

TEST_P(Assign, HandlesAwkwardCosts) {
  const std::vector<double> blocked{2, inf, inf, 5, inf, inf, 1, 3, 4};
  EXPECT_TRUE(refuses<Infeasible>("infeasible", [&] { solve(blocked, 3); }));
  EXPECT_EQ(solve(blocked, 3, {.partial = true}).total, 5);
  EXPECT_EQ(solve({inf, 6, 4, 5, inf, 3}, 3).total, 9);
  const double e = 1e-12;
  EXPECT_EQ(solve({0, e, 1, 1, 0, 2 * e, 1, 1, 0, 3 * e, 1, 1, 1, 1, 0, 0}, 4).total, 1 + e);
  EXPECT_EQ(solve({3e-12, 1e-12, 1e-12, 3e-12}, 2).col_of_row, (Columns{1, 0}));
  constexpr std::int64_t big = std::int64_t{1} << 60;
  EXPECT_EQ(solve<std::int64_t>({big + 1, big, big, big + 1}, 2).col_of_row, (Columns{1, 0}));
  EXPECT_EQ(solve({.05, .4, .4, .9}, 2, {.cost_limit = .5}).col_of_row, (Columns{0, -1}));
  EXPECT_EQ(solve({.5}, 1, {.cost_limit = .5}).col_of_row, Columns{0});
  EXPECT_EQ(solve({1.7e308, -1.7e308, -1.7e308, 1.7e308}, 2).col_of_row, (Columns{1, 0}));
  // A limit high enough for the huge cost would drown the two small ones.
  EXPECT_EQ(
      solve({2e-9, inf, inf, 1e-9, inf, inf, inf, 1e-9, 1e30}, 3, {.partial = true}).col_of_row,
      (Columns{-1, 0, 1}));
  const auto stored_zero =
      SparseCosts<double>::csr({2, 2}, place<std::int64_t>({0, 2, 4}), place<int>({0, 1, 0, 1}),
                               place<double>({0, 5, 5, 1}));
  EXPECT_EQ(Solution(assign(stored_zero, {}, context)).total, 1);
}

TEST_P(Assign, SolvesARaggedBatchOfTallItems) {
  const auto costs = place<float, 3>(random_table(3 * 900, 7, 0).values<float>({}), {3, 900, 7});
  const auto found =
      assign(costs, {.sizes = place_rows<std::int64_t>({900, 3, 900, 0, 900, 7}, 2)}, context);
  EXPECT_EQ((Columns{Solution(found, 0).matches(), Solution(found, 1).matches(),
                     Solution(found, 2).matches()}),
            (Columns{3, 0, 7}));
}

TEST_P(Assign, RefusesBadInput) {
  EXPECT_TRUE(refuses("NaN at row 0, column 1", [&] { solve({1, NAN, 2, 3}, 2); }));
  EXPECT_TRUE(refuses("-inf at row 2, column 0", [&] { solve({1, 2, -inf}, 1); }));
  EXPECT_TRUE(refuses("inf at row 0, column 0", [&] { solve({inf}, 1, {.maximize = true}); }));
  std::vector<float> large(300 * 300);
  large[301] = NAN;
  EXPECT_TRUE(refuses("NaN at row 1, column 1", [&] { solve(large, 300); }));
  const auto batch = place<double, 3>({1, 2, 3, NAN}, {2, 1, 2});
  EXPECT_TRUE(refuses("item 1 has NaN at row 0, column 1", [&] { assign(batch, {}, context); }));
  EXPECT_EQ(fetch(assign(batch, {.check = false}, context).status),
            (std::vector{Status::optimal, Status::invalid}));
  EXPECT_TRUE(refuses("sizes[0] is (2, 1)", [&] {
    assign(batch, {.sizes = place_rows<std::int64_t>({2, 1, 0, 0}, 2)}, context);
  }));
  constexpr std::int64_t most = std::numeric_limits<std::int64_t>::max();
  EXPECT_TRUE(refuses("span too much", [&] { solve<std::int64_t>({0, most}, 2); }));
  EXPECT_TRUE(refuses("does not fit", [&] { solve<std::int64_t>({most, most, most, most}, 2); }));
  EXPECT_TRUE(refuses("not both", [&] { solve({1}, 1, {.partial = true, .cost_limit = 1}); }));
  EXPECT_TRUE(refuses("outside its shape", [&] {
    assign(SparseCosts<float>::coo({2, 2}, place<int>({0}), place<int>({2}), place<float>({1})), {},
           context);
  }));
  EXPECT_TRUE(refuses("must rise", [&] {
    assign(SparseCosts<float>::csr({2, 2}, place<std::int64_t>({0, 5, 1}), place<int>({0}),
                                   place<float>({1})),
           {}, context);
  }));
}

MOTES_ON_EVERY_BACKEND(Assign);

}  // namespace
}  // namespace motes::test
