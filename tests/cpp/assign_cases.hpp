// Random cost matrices, and two independent judges: an oracle for small ones, the duals for any.
#pragma once

#include <algorithm>
#include <numeric>

#include "cpp/backend.hpp"
#include "motes/assign.hpp"
#include "reference/assign.hpp"
#include "reference/sum.hpp"

namespace motes::test {

using reference::forbidden;
using reference::Real;

struct Table {
  int rows;
  int columns;
  std::vector<std::vector<Real>> cost;  // to be minimised

  template <class Cost>
  std::vector<Cost> values(const AssignOptions& options) const {
    std::vector<Cost> flat(std::size_t{1} * rows * columns);
    for (int i = 0; i < rows; ++i) {
      for (int j = 0; j < columns; ++j) {
        flat[options.transposed ? j * rows + i : i * columns + j] =
            static_cast<Cost>(options.maximize ? -cost[i][j] : cost[i][j]);
      }
    }
    return flat;
  }
};

/// One item's results, on the host.
struct Solution {
  std::vector<std::int64_t> col_of_row, row_of_col;
  std::vector<double> u, v;
  Real total;
  Status status;

  template <class Total, int Batch>
  explicit Solution(const Assignment<Total, Batch>& found, std::int64_t item = 0)
      : total(fetch(found.total)[item]), status(fetch(found.status)[item]) {
    const auto part = [&](const auto& array) {
      const auto all = fetch(array);
      const std::int64_t length = array.extent(Batch);
      return std::vector(all.begin() + item * length, all.begin() + (item + 1) * length);
    };
    col_of_row = part(found.col_of_row);
    row_of_col = part(found.row_of_col);
    u = part(found.row_duals);
    v = part(found.col_duals);
  }

  std::int64_t matches() const {
    return std::ssize(col_of_row) - std::ranges::count(col_of_row, -1);
  }
};

inline void expect_consistent(const Table& table, const Solution& found,
                              const AssignOptions& options, bool whole) {
  ASSERT_EQ(found.status, Status::optimal);
  ASSERT_EQ(std::ssize(found.row_of_col) - std::ranges::count(found.row_of_col, -1),
            found.matches());
  Real total = 0;
  std::vector<double> terms;
  for (int i = 0; i < std::ssize(found.col_of_row); ++i) {
    const std::int64_t j = found.col_of_row[i];
    if (j < 0) continue;
    ASSERT_TRUE(i < table.rows && j < table.columns && found.row_of_col[j] == i &&
                table.cost[i][j] < forbidden);
    total += table.cost[i][j];
    terms.push_back(static_cast<double>(table.cost[i][j]));
  }
  EXPECT_EQ(options.maximize ? -found.total : found.total, whole ? total : reference::sum(terms));
  if (!options.partial && !options.cost_limit) {
    EXPECT_EQ(found.matches(), std::min(table.rows, table.columns));
  }
}

/// By how much a dual misses zero if its line is free, or its sign if the line could have been.
inline Real worst_of_sides(std::int64_t rows, std::int64_t columns, const Solution& found,
                           const AssignOptions& options) {
  const Real sign = options.maximize ? -1 : 1;
  Real worst = 0;
  const auto judge_side = [&](const auto& partners, const auto& duals, bool may_stay_free) {
    for (std::size_t k = 0; k < duals.size(); ++k) {
      if (partners[k] < 0) worst = std::max<Real>(worst, std::abs(duals[k]));
      if (may_stay_free) worst = std::max(worst, sign * duals[k]);
    }
  };
  judge_side(found.col_of_row, found.u, options.cost_limit || rows > columns);
  judge_side(found.row_of_col, found.v, options.cost_limit || columns > rows);
  return worst;
}

/// By linear programming duality, these conditions prove that the matching is optimal.
inline void expect_certified(const Table& table, const Solution& found,
                             const AssignOptions& options) {
  const Real sign = options.maximize ? -1 : 1;
  const Real limit = sign * options.cost_limit.value_or(0);
  Real scale = std::abs(limit);
  for (int i = 0; i < table.rows; ++i) {
    if (found.col_of_row[i] >= 0) scale += std::abs(table.cost[i][found.col_of_row[i]]);
  }
  const Real rounding = 0x1p-44L * scale;
  Real worst = 0;
  for (int i = 0; i < table.rows; ++i) {
    for (int j = 0; j < table.columns; ++j) {
      const Real excess = sign * (Real{found.u[i]} + found.v[j]) - (table.cost[i][j] - limit);
      worst = std::max(worst, j == found.col_of_row[i] ? std::abs(excess) : excess);
      if (std::isnan(excess)) worst = forbidden;
    }
  }
  EXPECT_LE(std::max(worst, worst_of_sides(table.rows, table.columns, found, options)), rounding);
}

inline void expect_oracle(const Table& table, const Solution& found, const AssignOptions& options,
                          bool whole) {
  const std::vector<Real> totals = reference::least_totals(table.cost, table.columns);
  if (!options.partial && !options.cost_limit &&
      std::ssize(totals) <= std::min(table.rows, table.columns)) {
    EXPECT_EQ(found.status, Status::infeasible);
    EXPECT_EQ(found.matches(), 0);
    return;
  }
  ASSERT_NO_FATAL_FAILURE(expect_consistent(table, found, options, whole));
  const Real sign = options.maximize ? -1 : 1;
  ASSERT_LT(found.matches(), std::ssize(totals));
  EXPECT_EQ(sign * found.total, totals[found.matches()]);
  if (options.partial) {
    EXPECT_EQ(found.matches() + 1, std::ssize(totals));
  } else {
    expect_certified(table, found, options);
  }
}

class AssignCases : public Backend {
 protected:
  enum class Family : std::uint8_t {
    ties,
    even,
    geometric,
    product,
    row_offsets,
    column_offsets,
    repeated_rows,
    repeated_columns,
    line,
    gated,
    padded,
    grid,
    nearly_repeated_rows,
    nearly_repeated_columns,
    count
  };

  /// Whole costs below 2^24, so that every type holds them and the oracle is exact.
  Table random_table(int rows, int columns, double share_forbidden) {
    return table_of(static_cast<Family>(between(0, static_cast<int>(Family::count) - 1)), rows,
                    columns, share_forbidden);
  }

  Table table_of(Family family, int rows, int columns, double share_forbidden) {
    const auto places = [&](int count) {
      std::vector<std::array<int, 2>> list(count);
      for (auto& at : list) at = {between(0, 1000), between(0, 1000)};
      return list;
    };
    const auto from = places(rows);
    const auto to = places(columns);
    Table table{rows, columns, std::vector(rows, std::vector<Real>(columns))};
    for (int i = 0; i < rows; ++i) {
      for (int j = 0; j < columns; ++j) {
        const int dx = from[i][0] - to[j][0];
        const int dy = from[i][1] - to[j][1];
        Real& cost = table.cost[i][j] = between(-500, 9000);
        if (family == Family::ties) cost = between(0, 3);
        if (family == Family::geometric) cost = dx * dx + dy * dy;
        if (family == Family::product) cost = from[i][0] * to[j][0];
        if (family == Family::row_offsets) cost += 9000 * from[i][0];
        if (family == Family::column_offsets) cost += 9000 * to[j][0];
        if (family == Family::repeated_rows && i >= 5) cost = table.cost[i % 5][j];
        if (family == Family::repeated_columns && j >= 5) cost = table.cost[i][j % 5];
        if (family == Family::line) cost = std::abs(dx);
        if (family == Family::gated && dx * dx + dy * dy > 10000) cost = 1e7;
        if (family == Family::padded && from[i][0] < 400) cost = 0;
        if (family == Family::grid) {
          cost = std::abs(from[i][0] / 125 - to[j][0] / 125) +
                 std::abs(from[i][1] / 125 - to[j][1] / 125);
        }
        if (family == Family::nearly_repeated_rows && i >= 5 && j + 1 + i % 3 != columns) {
          cost = table.cost[i % 5][j];
        }
        if (family == Family::nearly_repeated_columns && j >= 5 && (i != 1 || j % 9 != 0)) {
          cost = table.cost[i][j % 5];
        }
      }
    }
    // Only now, or repeated lines would forbid whole crossing lines.
    for (auto& row : table.cost) {
      for (Real& cost : row) {
        if (share_forbidden > 0 && uniform() < share_forbidden) cost = forbidden;
      }
    }
    return table;
  }

  /// Replaces the allowed costs with ones that use every bit, or that span many magnitudes.
  void use_full_precision(Table& table) {
    const int kind = between(0, 4);
    const int rarity = std::min(table.rows, table.columns) / 10 + 1;
    std::vector<bool> is_dear(table.columns);
    std::generate(is_dear.begin(), is_dear.end(), [&] { return one_in(300); });
    for (auto& row : table.cost) {
      const bool is_dear_row = one_in(300);
      for (int j = 0; j < table.columns; ++j) {
        const auto plain = static_cast<double>(row[j]);
        if (row[j] == forbidden) continue;
        if (kind == 0) row[j] = std::sqrt(std::abs(plain));
        if (kind == 1) row[j] = std::exp(8 * normal());
        if (kind == 2) row[j] = plain + uniform();
        if (kind == 3) row[j] = one_in(rarity) ? uniform() : 1e300;
        if (kind == 4) row[j] = (is_dear_row || is_dear[j]) && !one_in(99) ? 1e30 : plain / 3;
      }
    }
  }

  AssignOptions random_goal() {
    AssignOptions options{.maximize = one_in(3), .check = false};
    options.partial = one_in(5);
    if (!options.partial && one_in(4)) {
      options.cost_limit = (options.maximize ? -1 : 1) * pick({-600.0, 1.5, 2.0, 300.0, 40000.0});
    }
    return options;
  }

  /// Scales floats by a power of two, and spreads 64-bit integers too wide for doubles.
  template <class Cost>
  void stretch(Table& table, AssignOptions& options, Real factor) {
    for (auto& row : table.cost) {
      for (Real& cost : row) {
        cost = cost * factor + (std::is_integral_v<Cost> && factor > 1 ? between(0, 2) : 0);
      }
    }
    if (options.cost_limit) options.cost_limit = static_cast<double>(*options.cost_limit * factor);
  }

  template <class Cost>
  Real random_factor() {
    if (std::is_same_v<Cost, double>) return pick({1.0L, 0x1p-900L, 0x1p980L});
    if (std::is_same_v<Cost, float>) return pick({1.0L, 0x1p-100L});
    return std::is_same_v<Cost, std::int64_t> ? pick({1.0L, 0x1p28L}) : 1;
  }

  /// Calls `check<Cost>()` with each type of cost in turn.
  template <class Check>
  void for_each_typed_case(int usual, Check check) {
    for_each_case(usual, [&] {
      switch (between(0, 3)) {
        case 0:
          return check.template operator()<float>();
        case 1:
          return check.template operator()<double>();
        case 2:
          return check.template operator()<std::int32_t>();
        default:
          return check.template operator()<std::int64_t>();
      }
    });
  }

  template <class Cost>
  View<const Cost, 2> place_table(const Table& table, const AssignOptions& options) {
    return place<Cost, 2>(table.values<Cost>(options), options.transposed
                                                           ? Extents<2>{table.columns, table.rows}
                                                           : Extents<2>{table.rows, table.columns});
  }

  template <class Cost>
  void solve_and_certify(const Table& table, const AssignOptions& options) {
    const Solution found(assign(place_table<Cost>(table, options), options, context));
    ASSERT_NO_FATAL_FAILURE(expect_consistent(table, found, options, std::is_integral_v<Cost>));
    expect_certified(table, found, options);
  }

  /// The allowed pairs, as CSR, or as COO in reverse order.
  template <class Cost>
  SparseCosts<Cost> place_sparse(const Table& table, bool maximize) {
    std::vector<std::int64_t> offsets{0};
    std::vector<std::int32_t> rows;
    std::vector<std::int32_t> columns;
    std::vector<Cost> values;
    for (int i = 0; i < table.rows; ++i) {
      for (int j = 0; j < table.columns; ++j) {
        if (table.cost[i][j] == forbidden) continue;
        rows.push_back(i);
        columns.push_back(j);
        values.push_back(static_cast<Cost>(maximize ? -table.cost[i][j] : table.cost[i][j]));
      }
      offsets.push_back(std::ssize(values));
    }
    if (one_in(2)) {
      return SparseCosts<Cost>::csr({table.rows, table.columns}, place(offsets), place(columns),
                                    place(values));
    }
    const auto reversed = [&](auto list) {
      std::ranges::reverse(list);
      return place(list);
    };
    return SparseCosts<Cost>::coo({table.rows, table.columns}, reversed(rows), reversed(columns),
                                  reversed(values));
  }
};

}  // namespace motes::test
