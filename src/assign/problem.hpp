// What every solver sees: a minimisation over no more rows than columns, in which each row must be
// matched or else pay a limit.
#pragma once

#include "core/portable.hpp"
#include "motes/assign.hpp"

// Explicit instantiations, for each type of cost.
#define MOTES_FOR_EACH_COST(X) X(float) X(double) X(std::int32_t) X(std::int64_t)

namespace motes::matching {

inline constexpr int32_t unmatched = -1;

/// Rows and columns are numbered in 30 bits, which leaves room for a dummy column for each row.
inline constexpr int64_t most_lines = 1'000'000'000;

struct Goal {
  bool maximize;
  bool partial;
  bool has_limit;
  double limit;
};

/// A dense matrix, turned if need be so that it has no more rows than columns.
template <class Cost>
struct Matrix {
  static constexpr bool may_be_wide = std::is_same_v<Cost, int64_t>;

  const Cost* data;
  int32_t rows;
  int32_t columns;
  int64_t row_stride;
  int64_t column_stride;
  /// The solver's rows are the caller's columns.
  bool swapped;

  /// `pitch` is the distance between the caller's rows, or between columns if `transposed`.
  MOTES_SHARED static Matrix of(const Cost* data, int64_t rows, int64_t columns, int64_t pitch,
                                bool transposed) {
    const bool swapped = rows > columns || (rows == columns && transposed);
    const bool contiguous = swapped == transposed;
    return {data,
            static_cast<int32_t>(swapped ? columns : rows),
            static_cast<int32_t>(swapped ? rows : columns),
            contiguous ? pitch : 1,
            contiguous ? 1 : pitch,
            swapped};
  }

  MOTES_SHARED Cost operator()(int64_t row, int64_t column) const {
    return data[row * row_stride + column * column_stride];
  }
};

/// The range of the finite costs, and what else is among them.
template <class Cost>
struct Survey {
  Cost least = std::numeric_limits<Cost>::max();
  Cost most = std::numeric_limits<Cost>::lowest();
  bool plus_infinity = false;  // NaN sets both
  bool minus_infinity = false;

  MOTES_SHARED void add(Cost cost) {
    if constexpr (std::is_floating_point_v<Cost>) {
      plus_infinity |= !(cost < unbounded<Cost>);
      minus_infinity |= !(cost > -unbounded<Cost>);
      if (!is_finite(cost)) return;
    }
    least = cost < least ? cost : least;
    most = cost > most ? cost : most;
  }

  MOTES_SHARED void merge(const Survey& other) {
    least = other.least < least ? other.least : least;
    most = other.most > most ? other.most : most;
    plus_infinity |= other.plus_infinity;
    minus_infinity |= other.minus_infinity;
  }
};

/// Beyond any distance in a search.
template <class Dual>
inline constexpr Dual far = std::is_integral_v<Dual> ? Dual(int64_t{1} << 62) : unbounded<Dual>;

/// Turns costs into the prices that the solver minimises, exactly. `Dual` is double, or int64_t for
/// integers that are too large for that.
template <class Dual>
struct Pricing {
  Dual factor;  // ±1, or a power of two that keeps the largest doubles from overflowing
  Dual origin;  // zero for doubles
  Dual limit;   // the price of leaving a row unmatched; `far` if that is not allowed
  /// By how much the caller's limit is higher still. Each match's duals take that on afterwards:
  /// its column's if that is below `deep`, and otherwise its row's.
  double surplus = 0;
  double deep = 0;

  template <class Cost>
  MOTES_SHARED Dual operator()(Cost cost) const {
    if constexpr (std::is_integral_v<Dual>) return (static_cast<Dual>(cost) - origin) * factor;
    return static_cast<Dual>(cost) * factor;
  }

  MOTES_SHARED bool has_limit() const { return limit < far<Dual>; }
};

enum class Outcome : std::uint8_t {
  solved,
  infeasible,
  bad_value,
  bad_size,
  range_too_wide,
  limit_not_whole,
  total_overflows
};

MOTES_SHARED Status status_of(Outcome outcome) {
  if (outcome == Outcome::solved) return Status::optimal;
  return outcome == Outcome::infeasible ? Status::infeasible : Status::invalid;
}

/// Integers up to this, and the 1/256ths that auctions add to them, stay exact in doubles.
inline constexpr double narrow_integers = 0x1p36;
inline constexpr double integer_grid = 0x1p-8;
/// Three times this stays below `far`.
inline constexpr uint64_t widest_range = uint64_t{1} << 60;

/// How one problem will be priced.
struct Plan {
  Outcome outcome = Outcome::solved;  // so far
  bool wide = false;
  Pricing<double> narrow_pricing{};
  Pricing<int64_t> wide_pricing{};
  double least_price = 0;
  bool may_lower_limit = false;
  bool has_lowered_limit = false;

  /// Calls `solve` with the pricing that applies. `MayBeWide` spares code for plans that never are.
  template <bool MayBeWide, class Solve>
  Outcome with_pricing(Solve solve) const {
    if constexpr (MayBeWide) {
      if (wide) return solve(wide_pricing);
    }
    return solve(narrow_pricing);
  }

  /// A high limit can swamp small prices. Once an answer shows that a far lower one would make the
  /// same matches, this lowers the limit and returns true, to solve again.
  MOTES_SHARED bool lower_limit(double total_cost, int64_t matches, int64_t rows) {
    if (!may_lower_limit || matches == rows) return false;
    const auto count = static_cast<double>(matches);
    const double excess = total_cost * narrow_pricing.factor - count * least_price;
    const double height = narrow_pricing.limit - least_price;
    // No single match can have added more than the whole excess.
    const double enough = 2 * excess + (height + std::abs(least_price)) * (count + 1) * 0x1p-48;
    if (!(excess > 0 && enough < height / 1024)) return false;
    narrow_pricing = {narrow_pricing.factor, 0, least_price + enough};
    return has_lowered_limit = true;
  }
};

template <class Cost>
MOTES_SHARED Plan plan_wide(const Survey<Cost>& survey, const Goal& goal, double path_edges) {
  const uint64_t range = static_cast<uint64_t>(survey.most) - static_cast<uint64_t>(survey.least);
  const auto steps = static_cast<uint64_t>(path_edges);
  if (range > widest_range / steps) return {Outcome::range_too_wide};
  Plan plan{Outcome::solved, true};
  Pricing<int64_t>& pricing = plan.wide_pricing;
  pricing = {goal.maximize ? -1 : 1, goal.maximize ? survey.most : survey.least, far<int64_t>};
  const auto ample = static_cast<int64_t>(range * steps + 1);
  if (goal.partial && steps > 1) pricing.limit = ample;
  if (goal.has_limit) {
    if (goal.limit != std::floor(goal.limit)) return {Outcome::limit_not_whole};
    const double rough =
        (goal.limit - static_cast<double>(pricing.origin)) * static_cast<double>(pricing.factor);
    if (std::abs(goal.limit) >= 0x1p63 || std::abs(rough) > 0x1.2p60) {
      return {Outcome::range_too_wide};
    }
    pricing.limit = pricing(static_cast<int64_t>(goal.limit));
  }
  return plan;
}

/// `complete` says that every pair is stored.
template <class Cost>
MOTES_SHARED Plan make_plan(Survey<Cost> survey, const Goal& goal, int64_t rows, bool complete) {
  if (goal.maximize ? survey.plus_infinity : survey.minus_infinity) return {Outcome::bad_value};
  if (survey.least > survey.most) survey.least = survey.most = 0;
  const bool has_gaps = !complete || survey.plus_infinity || survey.minus_infinity;
  // With gaps, a dual can be the sum of a path through every row.
  const double path_edges = has_gaps ? static_cast<double>(rows + 1) : 1;
  const double magnitude = std::max(std::abs(static_cast<double>(survey.least)),
                                    std::abs(static_cast<double>(survey.most)));
  if constexpr (std::is_integral_v<Cost>) {
    const double reach =
        std::max(magnitude * path_edges, goal.has_limit ? std::abs(goal.limit) : 0);
    if (has_gaps ? reach > 0x1p49 : magnitude > narrow_integers) {
      return plan_wide(survey, goal, path_edges);
    }
  }

  Plan plan;
  Pricing<double>& pricing = plan.narrow_pricing;
  pricing = {(goal.maximize ? -1 : 1) * (magnitude > 0x1p940 ? 0x1p-80 : 1), 0, far<double>};
  plan.least_price = pricing(goal.maximize ? survey.most : survey.least);
  if (goal.has_limit) pricing.limit = pricing(goal.limit);
  if (has_gaps && (goal.partial || goal.has_limit)) {
    const double most_price = pricing(goal.maximize ? survey.least : survey.most);
    // Even if all prices are equal, a match must be cheaper than none.
    const double range = most_price > plan.least_price ? most_price - plan.least_price
                                                       : std::max(std::abs(most_price), 1.0);
    const double longest_path = path_edges * range;
    // Any limit above this makes the same matches, and would only drown the prices in rounding.
    const double ample = most_price + 8 * longest_path;
    if (goal.partial) {
      pricing.limit = most_price + 2 * longest_path;
    } else if (pricing.limit > ample && ample > most_price) {
      pricing.surplus = pricing.limit - ample;
      pricing.limit = ample;
      pricing.deep = -4 * longest_path;
    }
  }
  plan.may_lower_limit = std::is_floating_point_v<Cost> && pricing.has_limit();
  return plan;
}

/// A matching, and the column duals that prove it best. A matched row's dual is its price less its
/// column's dual. Unless the problem is balanced, unmatched columns keep a dual of zero.
template <class Dual>
struct Matching {
  int32_t* column_of;
  int32_t* row_of;
  Dual* v;

  /// Gives a column to a free row, and returns the row that loses it.
  MOTES_SHARED int32_t seize(int32_t row, int32_t column) const {
    const int32_t loser = row_of[column];
    if (loser != unmatched) column_of[loser] = unmatched;
    row_of[column] = row;
    column_of[row] = column;
    return loser;
  }

  MOTES_SHARED void release(int32_t row) const {
    row_of[column_of[row]] = unmatched;
    column_of[row] = unmatched;
  }
};

/// Every column will be matched, so columns may start from any duals.
template <class Dual>
MOTES_SHARED bool is_balanced(int64_t rows, int64_t columns, const Pricing<Dual>& pricing) {
  return rows == columns && !pricing.has_limit();
}

/// Warm starts can leave duals so much larger than the costs that matter that those drown in
/// rounding. A plain start cannot, so a solver that fails this check goes again from one.
MOTES_SHARED bool duals_are_precise(double largest_dual, double matched_magnitudes) {
  return largest_dual <= 64 * matched_magnitudes;
}

}  // namespace motes::matching
