#include "cpp/assign_cases.hpp"

namespace motes::test {
namespace {

class AssignRectangles : public AssignCases {
 protected:
  /// Too large to be copied, in either order in memory, and mostly so near square that rows
  /// compete.
  Table large_rectangle(double share_forbidden) {
    const int shorter = pick({between(16, 40), between(200, 320), between(515, 600), 530});
    const int longer = std::max((1 << 18) / shorter + 1, shorter + pick({1, 9, 100}));
    return one_in(2) ? random_table(shorter, longer, share_forbidden)
                     : random_table(longer, shorter, share_forbidden);
  }

  void expect_same_as_sparse(const Table& table) {
    const Solution most(assign(place_sparse<double>(table, false), {.partial = true}, context));
    const bool transposed = one_in(2);
    for (AssignOptions options :
         {AssignOptions{.check = false}, {.partial = true}, {.cost_limit = 1e18}}) {
      options.transposed = transposed;
      const Solution found(assign(place_table<double>(table, options), options, context));
      if (!options.check && most.matches() < std::min(table.rows, table.columns)) {
        EXPECT_EQ(found.status, Status::infeasible);
        continue;
      }
      ASSERT_NO_FATAL_FAILURE(expect_consistent(table, found, options, false));
      EXPECT_EQ(std::pair(found.matches(), found.total), std::pair(most.matches(), most.total));
      if (!options.partial) expect_certified(table, found, options);
    }
  }
};

TEST_P(AssignRectangles, AreCertified) {
  for_each_typed_case(60, [&]<class Cost>() {
    Table table = large_rectangle(std::is_integral_v<Cost> ? 0 : pick({0.0, 0.0, 0.5}));
    AssignOptions options{.maximize = one_in(3), .transposed = one_in(2)};
    if (one_in(3)) {
      const Real limit = table.cost[0][0] < forbidden && one_in(2) ? table.cost[0][0] : 0x1p25L;
      options.cost_limit = static_cast<double>(options.maximize ? -limit : limit);
    }
    stretch<Cost>(table, options, random_factor<Cost>());
    solve_and_certify<Cost>(table, options);

    // Duals are doubles, so they cannot vouch for the last bits of wide integers.
    if (!std::is_same_v<Cost, std::int64_t> || options.cost_limit) return;
    const auto total_with = [&](bool transposed) {
      options.transposed = transposed;
      return Solution(assign(place_table<Cost>(table, options), options, context)).total;
    };
    EXPECT_EQ(total_with(false), total_with(true));
  });
}

TEST_P(AssignRectangles, AreCertifiedWithManySpareLines) {
  for_each_case(6, [&] {
    Table table = random_table(between(17'000, 30'000), between(16, 20), 0);
    AssignOptions options{.maximize = one_in(2)};
    stretch<std::int64_t>(table, options, 0x1p28L);
    solve_and_certify<std::int64_t>(table, options);
  });
}

TEST_P(AssignRectangles, AreCertifiedAtFullPrecision) {
  for_each_case(30, [&] {
    Table table = large_rectangle(pick({0.0, 0.0, 0.5}));
    use_full_precision(table);
    solve_and_certify<double>(table, {.transposed = one_in(2)});
  });
}

TEST_P(AssignRectangles, AgreeWithSparseAtBottlenecks) {
  for_each_case(10, [&] {
    Table table = large_rectangle(0.7);
    // Some lines of the shorter side share a few partners, which may be too few.
    const int crowded = between(2, 12);
    const int partners = crowded + between(-1, 2);
    for (int i = 0; i < table.rows; ++i) {
      for (int j = 0; j < table.columns; ++j) {
        const auto [line, partner] = table.rows < table.columns ? std::pair(i, j) : std::pair(j, i);
        if (line < crowded) table.cost[i][j] = partner < partners ? 1e7 + line * j : forbidden;
      }
    }
    expect_same_as_sparse(table);
  });
}

TEST_P(AssignRectangles, AgreeWithSparseWhenRowsCompeteAndLinesAreEmpty) {
  for_each_case(10, [&] {
    const int rows = between(300, 400);
    Table table = table_of(pick({Family::product, Family::geometric, Family::line}), rows,
                           rows + pick({0, 0, 1, 40}), pick({0.0, 0.0, 0.1}));
    for (int empty = pick({0, 1, 20}); empty > 0; --empty) {
      std::ranges::fill(table.cost[between(0, rows - 1)], forbidden);
    }
    for (int empty = pick({0, 1, 20}); empty > 0; --empty) {
      const int column = between(0, table.columns - 1);
      for (auto& row : table.cost) row[column] = forbidden;
    }
    expect_same_as_sparse(table);
    solve_and_certify<double>(table, {.cost_limit = uniform(0, 5e5)});
  });
}

MOTES_ON_EVERY_BACKEND(AssignRectangles);

}  // namespace
}  // namespace motes::test
