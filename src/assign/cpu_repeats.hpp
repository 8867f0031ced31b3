// Finds equal rows and columns, in a matrix whose rows are contiguous. Transport problems and
// balanced clustering repeat a line for each unit that it supplies or takes.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "assign/cpu_leaves.hpp"
#include "core/call.hpp"

namespace motes::matching {

/// Lines are grouped by this many of their costs, and then compared in full.
inline constexpr int32_t telling_costs = 64;

template <class Cost>
std::string_view bytes_of(const Cost* costs, int64_t count) {
  return {reinterpret_cast<const char*>(costs), count * sizeof(Cost)};
}

/// For each row, the first that equals it. It may miss some that only start like another.
template <class Cost>
std::vector<int32_t> first_equal_rows(Call& call, const RowSource<Cost>& rows) {
  const Matrix<Cost>& matrix = rows.matrix;
  const auto bytes = [&](int32_t row, int32_t count) {
    return bytes_of(rows[row], std::min(count, matrix.columns));
  };
  std::unordered_map<std::string_view, int32_t> by_start;
  std::vector<int32_t> firsts(matrix.rows);
  for (int32_t row = 0; row < matrix.rows; ++row) {
    if (row % 64 == 0) call.checkpoint();
    const int32_t first = by_start.try_emplace(bytes(row, telling_costs), row).first->second;
    const bool is_repeat =
        first != row && bytes(first, matrix.columns) == bytes(row, matrix.columns);
    firsts[row] = is_repeat ? first : row;
  }
  return firsts;
}

template <class Cost>
struct DistinctColumns {
  std::vector<int32_t> number_of;  // for each column of the matrix
  std::vector<Cost> costs;         // one distinct column after another
};

/// Returns nothing unless they are few enough for a copy to be small beside the matrix.
template <class Cost>
std::optional<DistinctColumns<Cost>> few_distinct_columns(Call& call, const RowSource<Cost>& rows) {
  const Matrix<Cost>& matrix = rows.matrix;
  std::unordered_map<std::string, int32_t> by_sample;
  std::vector<int32_t> firsts;
  std::vector<int32_t> number_of(matrix.columns);
  for (int32_t column = 0; column < matrix.columns; ++column) {
    Cost sample[telling_costs];
    for (int64_t k = 0; k < telling_costs; ++k) {
      sample[k] = rows(static_cast<int32_t>(k * matrix.rows / telling_costs), column);
    }
    const auto [entry, is_new] = by_sample.try_emplace(std::string(bytes_of(sample, telling_costs)),
                                                       static_cast<int32_t>(firsts.size()));
    if (is_new) firsts.push_back(column);
    if (std::ssize(firsts) > matrix.columns / 16) return std::nullopt;
    number_of[column] = entry->second;
  }

  const auto count = static_cast<int32_t>(firsts.size());
  std::vector<Cost> costs(int64_t{count} * matrix.rows);
  std::vector<Cost> of_row(count);
  for (int32_t row = 0; row < matrix.rows; ++row) {
    if (row % 64 == 0) call.checkpoint();
    const Cost* const line = rows[row];
    for (int64_t k = 0; k < count; ++k) costs[k * matrix.rows + row] = of_row[k] = line[firsts[k]];
    for (int32_t column = 0; column < matrix.columns; ++column) {
      if (line[column] != of_row[number_of[column]]) return std::nullopt;
    }
  }
  return DistinctColumns<Cost>{std::move(number_of), std::move(costs)};
}

}  // namespace motes::matching
