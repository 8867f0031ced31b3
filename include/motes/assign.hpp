#pragma once

#include <concepts>
#include <cstdint>
#include <optional>
#include <span>
#include <type_traits>

#include "motes/core.hpp"

namespace motes {

template <class T>
concept CostType = std::same_as<T, float> || std::same_as<T, double> ||
                   std::same_as<T, std::int32_t> || std::same_as<T, std::int64_t>;

template <class Cost>
using TotalOf = std::conditional_t<std::is_integral_v<Cost>, std::int64_t, double>;

struct AssignOptions {
  /// A forbidden pair costs +∞ when minimising, and −∞ when maximising.
  bool maximize = false;
  /// The most matches that the forbidden pairs allow, and then the best total. Gives no duals.
  bool partial = false;
  /// Optimises the sum of (cost − limit) over the matches, so anything may stay unmatched.
  std::optional<double> cost_limit{};
  /// Dense costs are given column by column: the view's last axis runs over the rows.
  bool transposed = false;
  /// For a 3-D batch: (items, 2), the rows and columns in use in each item.
  std::optional<View<const std::int64_t, 2>> sizes{};
  /// If false, an item that is infeasible or invalid only says so in its status. A dense call on a
  /// GPU then does not wait, and can be captured in a CUDA graph.
  bool check = true;
};

enum class Status : std::int8_t { optimal, infeasible, invalid };

/// One problem's answer with `Batch` = 0, or one for each item with `Batch` = 1. Rows and columns
/// outside an item's size, and those of an item that failed, are unmatched with a dual of 0.
template <class Total, int Batch = 0>
struct Assignment {
  /// −1 stands for unmatched.
  Array<std::int64_t, Batch + 1> col_of_row;
  Array<std::int64_t, Batch + 1> row_of_col;
  /// The sum of the matched costs: exact for integers, and correctly rounded otherwise.
  Array<Total, Batch> total;
  /// row_duals[i] + col_duals[j] ≤ cost(i, j), with equality on matches, to float64 rounding. That
  /// is ≥ when maximising, and for cost − limit with a limit. Empty with `partial`.
  Array<double, Batch + 1> row_duals;
  Array<double, Batch + 1> col_duals;
  Array<Status, Batch> status;
};

/// Only the stored pairs are allowed. Of a pair that is stored twice, the better cost counts.
template <CostType Cost>
struct SparseCosts {
  /// Row i is entries offsets[i] to offsets[i + 1].
  static SparseCosts csr(Extents<2> shape, View<const std::int64_t, 1> offsets,
                         View<const std::int32_t, 1> columns, View<const Cost, 1> values) {
    return {shape, offsets, std::nullopt, columns, values};
  }
  static SparseCosts coo(Extents<2> shape, View<const std::int32_t, 1> rows,
                         View<const std::int32_t, 1> columns, View<const Cost, 1> values) {
    return {shape, std::nullopt, rows, columns, values};
  }

  Extents<2> shape;
  std::optional<View<const std::int64_t, 1>> offsets;
  std::optional<View<const std::int32_t, 1>> rows;
  View<const std::int32_t, 1> columns;
  View<const Cost, 1> values;
};

/// Matches every row, or every column if there are fewer, at the least total cost.
template <CostType Cost>
Assignment<TotalOf<Cost>> assign(View<const Cost, 2> cost, const AssignOptions& options = {},
                                 const Context& context = {});

template <CostType Cost>
Assignment<TotalOf<Cost>> assign(const SparseCosts<Cost>& cost, const AssignOptions& options = {},
                                 const Context& context = {});

/// A batch of shape (items, rows, columns).
template <CostType Cost>
Assignment<TotalOf<Cost>, 1> assign(View<const Cost, 3> costs, const AssignOptions& options = {},
                                    const Context& context = {});

/// A batch of matrices on one device. The results are padded to the most rows, and columns, of any.
template <CostType Cost>
Assignment<TotalOf<Cost>, 1> assign(std::span<const View<const Cost, 2>> costs,
                                    const AssignOptions& options = {}, const Context& context = {});

/// Lets an Array, or a view that could write, be passed as it is.
template <CostType Cost, int Rank>
auto assign(const View<Cost, Rank>& cost, const AssignOptions& options = {},
            const Context& context = {}) {
  return assign(View<const Cost, Rank>(cost), options, context);
}

/// Writes only the column of each row, into host memory, and never throws for the values in `cost`.
/// For loops over tiny problems, where making the other results would take most of the time.
template <CostType Cost>
Status assign_into(View<const Cost, 2> cost, std::span<std::int64_t> col_of_row,
                   const AssignOptions& options = {}, const Context& context = {});

}  // namespace motes
