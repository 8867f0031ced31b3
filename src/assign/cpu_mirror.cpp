#include "assign/cpu_mirror.hpp"

#include <numeric>

#include "assign/cpu_feasibility.hpp"

namespace motes::matching {

Mirror::Mirror(Call& call, PricedGraph original, const Pricing<double>& pricing)
    : original_(std::move(original)),
      pricing_(pricing),
      is_crowded_(original_.rows()),
      is_scarce_(original_.columns) {
  const auto [least, most] = std::ranges::minmax(original_.prices);
  makes_most_matches_ = is_high_limit(pricing.limit, least, most);
  if (makes_most_matches_) {
    RowMatcher matcher(original_.rows(), original_.columns, original_.offsets.data(),
                       original_.targets.data());
    const bool matches_all = matcher.matches_all(call);
    is_feasible_ = matches_all || pricing.has_limit();
    is_doubled_ = !matches_all || original_.rows() != original_.columns;
    for (const int32_t row : matcher.crowded_rows()) is_crowded_[row] = 1;
    for (int32_t column = 0; column < original_.columns; ++column) {
      is_scarce_[column] = matcher.is_scarce(column) ? 1 : 0;
    }
  }
  if (is_feasible_ && is_doubled_) build_doubled();
}

/// The image of row i is column `columns` + i, and that of column j is row `rows` + j.
void Mirror::build_doubled() {
  const int32_t rows = original_.rows();
  const int32_t columns = original_.columns;
  const auto for_each_doubled_edge = [&](auto visit) {
    for (int32_t row = 0; row < rows; ++row) {
      for (int64_t entry = original_.offsets[row]; entry < original_.offsets[row + 1]; ++entry) {
        const int32_t column = original_.targets[entry];
        if (!is_usable(row, column)) continue;
        visit(row, column, original_.prices[entry]);
        visit(rows + column, columns + row, original_.prices[entry]);
      }
      if (!makes_most_matches_) visit(row, columns + row, 2 * pricing_.limit);
      if (is_crowded_[row] != 0) visit(row, columns + row, 0.0);
    }
    for (int32_t column = 0; column < columns; ++column) {
      if (is_scarce_[column] == 0) visit(rows + column, column, 0.0);
    }
  };

  doubled_.columns = rows + columns;
  std::vector<int64_t>& offsets = doubled_.offsets;
  offsets.assign(doubled_.columns + 1, 0);
  for_each_doubled_edge([&](int32_t row, int32_t, double) { ++offsets[row]; });
  std::partial_sum(offsets.begin(), offsets.end(), offsets.begin());
  doubled_.targets.resize(offsets.back());
  doubled_.prices.resize(offsets.back());
  for_each_doubled_edge([&](int32_t row, int32_t column, double price) {
    doubled_.targets[--offsets[row]] = column;
    doubled_.prices[offsets[row]] = price;
  });
}

void Mirror::set_duals(std::span<const double> u, std::span<const double> v,
                       const Matching<double>& balanced) const {
  for (int32_t column = 0; column < original_.columns; ++column) {
    if (is_scarce_[column] == 0) balanced.v[column] = v[column];
  }
  for (int32_t row = 0; is_doubled_ && row < original_.rows(); ++row) {
    if (is_crowded_[row] == 0) balanced.v[original_.columns + row] = u[row];
  }
}

std::vector<double> Mirror::column_duals(const SearchSpace<double>& solved) const {
  const Matching<double>& matching = solved.matching;
  std::vector<double> v(matching.v, matching.v + original_.columns);
  const double highest = std::ranges::max(v);
  for (int32_t column = 0; column < original_.columns; ++column) {
    if (!is_doubled_) {
      v[column] -= highest;
      continue;
    }
    const int32_t image = original_.rows() + column;
    const double mean =
        (v[column] + (solved.paid[image] - matching.v[matching.column_of[image]])) / 2;
    v[column] = is_scarce_[column] != 0 ? mean - pricing_.limit : std::min(mean, 0.0);
  }
  return v;
}

/// Checks the conditions on the duals that the search for the most matches did not know of.
bool Mirror::heeds_limit(const SearchSpace<double>& solved, const std::vector<double>& v) const {
  for (int32_t column = 0; column < original_.columns; ++column) {
    const bool is_deep = v[column] < pricing_.deep;
    if (v[column] > 0 || (pricing_.surplus > 0 && is_deep != (is_scarce_[column] != 0))) {
      return false;
    }
  }
  for (int32_t row = 0; row < original_.rows(); ++row) {
    if (is_crowded_[row] != 0) continue;
    const double u = solved.paid[row] - v[solved.matching.column_of[row]];
    if (u > pricing_.limit) return false;
    for (int64_t entry = original_.offsets[row]; entry < original_.offsets[row + 1]; ++entry) {
      const int32_t column = original_.targets[entry];
      if (!is_usable(row, column) && u > original_.prices[entry] - v[column]) return false;
    }
  }
  return true;
}

bool Mirror::answer(const SearchSpace<double>& solved, const Matching<double>& result) const {
  const std::vector<double> v = column_duals(solved);
  if (makes_most_matches_ && !heeds_limit(solved, v)) return false;
  std::ranges::copy(v, result.v);
  std::fill_n(result.column_of, original_.rows(), unmatched);
  std::fill_n(result.row_of, original_.columns, unmatched);
  for (int32_t row = 0; row < original_.rows(); ++row) {
    const int32_t column = solved.matching.column_of[row];
    if (column < original_.columns) result.seize(row, column);
  }
  return true;
}

}  // namespace motes::matching
