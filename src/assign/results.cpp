#include "assign/results.hpp"

#include "assign/large_answer.hpp"
#include "motes/sum.hpp"

namespace motes::matching {

Goal checked_goal(const AssignOptions& options) {
  const double limit = options.cost_limit.value_or(0);
  require(is_finite(limit), "cost_limit must be finite, not ", limit);
  require(!options.partial || !options.cost_limit,
          "give partial or cost_limit, not both: a limit already lets anything stay unmatched");
  return {options.maximize, options.partial, options.cost_limit.has_value(), limit};
}

void raise(Outcome outcome, const std::string& where) {
  if (outcome == Outcome::infeasible) {
    throw Infeasible(text("cost", where,
                          " is infeasible: its allowed pairs cannot match every row, ",
                          "or every column if those are fewer; use partial or cost_limit"));
  }
  require(outcome != Outcome::range_too_wide, "the integers in cost", where,
          " span too much to solve exactly; they and any cost_limit must lie within 2^60, ",
          "or for sparse costs within 2^60 / (rows + 1)");
  require(outcome != Outcome::limit_not_whole,
          "cost_limit must be whole for integers as large as those in cost", where);
  require(outcome != Outcome::total_overflows, "the total of cost", where,
          " does not fit in 64 bits");
  throw InvalidArgument(text("cost", where, " was changed during the call"));
}

void reject_cost(double value, int64_t row, int64_t column, bool maximize,
                 const std::string& where) {
  throw InvalidArgument(text("cost", where, " has ", std::isnan(value) ? "NaN" : text(value),
                             " at row ", row, ", column ", column, "; costs must be finite, or ",
                             maximize ? "-inf" : "inf", " for a forbidden pair"));
}

Array<double, 0> rounded_total(const Call& call, View<const double, 1> terms) {
  const auto total =
      sum_along<double>(View<const double, 3>(terms.data(), {1, terms.size(), 1}, terms.device()),
                        {}, call.context_for_part());
  return {{total.data(), {}, total.device()}, total.memory()};
}

}  // namespace motes::matching
