// From a solver's matching to the caller's results.
#pragma once

#include "assign/problem.hpp"
#include "core/exact_sum.hpp"

namespace motes::matching {

/// Where one side of an item's results goes. Either pointer may be null.
struct Side {
  int64_t* partners;
  double* duals;
  int64_t length;  // with any padding

  MOTES_SHARED void set(int64_t line, int64_t partner, double dual) const {
    if (partners != nullptr) partners[line] = partner;
    if (duals != nullptr) duals[line] = dual + 0.0;  // never −0
  }

  MOTES_SHARED Side of_item(int64_t item) const {
    return {partners != nullptr ? partners + item * length : nullptr,
            duals != nullptr ? duals + item * length : nullptr, length};
  }
};

template <class Total>
struct Answer {
  Side rows;
  Side columns;
  Total* total;  // may be null
  Status* status;
  Outcome* outcome;

  /// The part for one item of a batch, with its sides as the solver sees them.
  MOTES_SHARED Answer of_item(int64_t item, bool swapped) const {
    return {(swapped ? columns : rows).of_item(item), (swapped ? rows : columns).of_item(item),
            total != nullptr ? total + item : nullptr, status + item, outcome + item};
  }

  /// The first duals stand once the limit is lowered: they prove any best matching, and are the
  /// ones for the caller's limit.
  MOTES_SHARED Answer still_open(const Plan& plan) const {
    Answer open = *this;
    if (plan.has_lowered_limit) open.rows.duals = open.columns.duals = nullptr;
    return open;
  }

  MOTES_SHARED int64_t lines() const { return std::max(rows.length, columns.length); }

  /// Leaves row and column number `line` unmatched.
  MOTES_SHARED void clear(int64_t line) const {
    if (line < rows.length) rows.set(line, unmatched, 0);
    if (line < columns.length) columns.set(line, unmatched, 0);
  }

  MOTES_SHARED void conclude(Outcome result, Total sum) const {
    *outcome = result;
    *status = status_of(result);
    if (total != nullptr) {
      *total = result == Outcome::solved ? sum : std::numeric_limits<Total>::quiet_NaN();
    }
  }
};

/// `Costs` is callable with a row and a column, and has `rows` and `columns`.
template <class Costs, class Dual, class Total>
struct WriteLines {
  Costs costs;
  Pricing<Dual> pricing;
  Matching<Dual> matching;
  Answer<Total> answer;

  /// Writes row and column number `line`, and returns the row's `matched_cost`.
  MOTES_SHARED Total operator()(int64_t line) const {
    answer.clear(line);
    const auto factor = static_cast<double>(pricing.factor);
    if (line < costs.columns) {
      const auto v = static_cast<double>(matching.v[line]);
      answer.columns.set(line, matching.row_of[line],
                         (v - (v < pricing.deep ? pricing.surplus : 0)) / factor);
    }
    if (line >= costs.rows || !is_matched(line)) return 0;
    const int32_t column = matching.column_of[line];
    const auto cost = costs(line, column);
    const Dual u = pricing(cost) - matching.v[column];
    const double surplus =
        static_cast<double>(matching.v[column]) < pricing.deep ? 0 : pricing.surplus;
    answer.rows.set(
        line, column,
        pricing.has_limit()
            ? (static_cast<double>(std::min(u - pricing.limit, Dual{0})) - surplus) / factor
            : static_cast<double>(u) / factor + static_cast<double>(pricing.origin));
    return cost;
  }

  /// Some solvers give an unmatched row a dummy column past the real ones.
  MOTES_SHARED bool is_matched(int64_t row) const {
    return matching.column_of[row] != unmatched && matching.column_of[row] < costs.columns;
  }

  MOTES_SHARED Total matched_cost(int64_t row) const {
    return is_matched(row) ? static_cast<Total>(costs(row, matching.column_of[row])) : 0;
  }
};

/// A sum of integers in two halves, which cannot overflow.
struct SplitTotal {
  int64_t high;
  int64_t low;

  MOTES_SHARED static SplitTotal of(int64_t term) { return {term >> 32, term & 0xffffffff}; }

  /// Returns false if the sum does not fit.
  MOTES_SHARED bool join(int64_t& total) const {
    const int64_t upper = high + (low >> 32);
    total = static_cast<int64_t>(static_cast<uint64_t>(upper) << 32) | (low & 0xffffffff);
    return upper == static_cast<int32_t>(upper);
  }
};

/// Out of line, so that its long accumulator does not crowd a kernel's registers.
template <class Term>
MOTES_SHARED_RARE double add_up_slowly(int64_t count, Term term) {
  ExactSum sum{};
  sum.seen = other_than_minus_zero;
  for (int64_t i = 0; i < count; ++i) sum.add(double{term(i)});
  return sum.round();
}

/// Adds `term(0)` to `term(count − 1)` on one thread: exactly, or rounded once. False on overflow.
template <class Total, class Term>
MOTES_SHARED bool add_up(int64_t count, Term term, Total& total) {
  if constexpr (std::is_integral_v<Total>) {
    SplitTotal sum{};
    for (int64_t i = 0; i < count; ++i) {
      const SplitTotal part = SplitTotal::of(term(i));
      sum = {sum.high + part.high, sum.low + part.low};
    }
    return sum.join(total);
  } else {
    // Knuth's two-sum keeps every rounding error. If those add up exactly too, one addition rounds
    // the lot.
    const auto add = [](double& sum, double value) {
      const double before = sum;
      sum += value;
      const double part = sum - before;
      return (before - (sum - part)) + (value - part);
    };
    double errors = 0;
    bool exact = true;
    total = 0;
    for (int64_t i = 0; i < count; ++i) exact &= add(errors, add(total, term(i))) == 0;
    total += errors;
    if (!exact) total = add_up_slowly(count, term);
    return true;
  }
}

}  // namespace motes::matching
