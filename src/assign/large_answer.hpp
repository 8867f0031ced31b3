// Solving and answering one problem that is too large for one thread to add up, on either device.
#pragma once

#include "assign/answer.hpp"
#include "core/arrays.hpp"
#include "core/for_each.hpp"

namespace motes::matching {

/// Writes a line. Its tallies are the matches, and then an integer total's halves.
template <class Lines, class Total>
struct WriteAndAdd {
  Lines lines;
  Total* matched_costs;

  MOTES_SHARED Tallies<3> operator()(int64_t line) const {
    const Total cost = lines(line);
    if (line >= lines.costs.rows) return {};
    const int64_t matches = lines.is_matched(line) ? 1 : 0;
    if constexpr (std::is_integral_v<Total>) {
      const SplitTotal halves = SplitTotal::of(cost);
      return {matches, halves.high, halves.low};
    } else {
      matched_costs[line] = cost;
      return {matches};
    }
  }
};

template <class Total>
struct Conclude {
  Answer<Total> answer;
  Outcome outcome;
  const Total* real_total;
  const int64_t* tallies;

  /// Runs for every line, to clear them all after a failure.
  MOTES_SHARED void operator()(int64_t line) const {
    Outcome result = outcome;
    Total total = 0;
    if (result == Outcome::solved) {
      if constexpr (std::is_integral_v<Total>) {
        if (!SplitTotal{tallies[1], tallies[2]}.join(total)) result = Outcome::total_overflows;
      } else {
        total = *real_total + 0.0;
      }
    }
    if (result != Outcome::solved) answer.clear(line);
    if (line == 0) answer.conclude(result, total);
  }
};

/// The correctly rounded sum of doubles that are where the call runs, left there.
Array<double, 0> rounded_total(const Call& call, View<const double, 1> terms);

/// `solve(pricing, matching)` points the matching at its own arrays, and returns the outcome.
template <class Cost, class Costs, class Solve>
void solve_and_answer(Call& call, const Costs& costs, Plan plan,
                      const Answer<TotalOf<Cost>>& answer, Solve solve) {
  using Total = TotalOf<Cost>;
  const int64_t lines = std::max<int64_t>(answer.lines(), 1);
  const auto terms = call.scratch<Total>(std::is_integral_v<Total> ? 0 : costs.rows);
  Array<int64_t, 1> tallies;
  Array<Total, 0> real_total;
  Outcome outcome = plan.outcome;
  for (bool again = outcome == Outcome::solved; again;) {
    outcome = plan.with_pricing<Costs::may_be_wide>([&]<class Dual>(const Pricing<Dual>& pricing) {
      Matching<Dual> matching{};
      const Outcome solved = solve(pricing, matching);
      if (solved != Outcome::solved) return solved;
      using Step = WriteAndAdd<WriteLines<Costs, Dual, Total>, Total>;
      tallies = scratch_of_bytes<int64_t>(call, 3, 0);
      tally(call, lines, Step{{costs, pricing, matching, answer.still_open(plan)}, terms.data()},
            tallies.data());
      return solved;
    });
    again = false;
    if constexpr (!std::is_integral_v<Total>) {
      if (outcome != Outcome::solved) break;
      real_total = rounded_total(call, terms);
      again = plan.may_lower_limit && plan.lower_limit(call.on_host<double, 0>(real_total)[0],
                                                       call.read(tallies.data()), costs.rows);
    }
  }
  for_each(call, lines, Conclude<Total>{answer, outcome, real_total.data(), tallies.data()});
}

}  // namespace motes::matching
