// Solves one large dense problem on the CPU: reads from its shortlists what kind of costs it has,
// and picks the methods for them.
#pragma once

#include <expected>
#include <ranges>

#include "assign/cpu_auction.hpp"
#include "assign/cpu_shortlists.hpp"
#include "assign/cpu_whole_rows.hpp"
#include "assign/monge.hpp"

namespace motes::matching {

/// A shorter row takes less time to read whole than to list.
inline constexpr int32_t shortest_listed_row = 300;

template <class Cost>
class ListSolver {
 public:
  ListSolver(Call& call, WholeRows<Cost, double>& whole_rows, Shortlists<Cost>& lists)
      : call_(call), whole_rows_(whole_rows), lists_(lists) {}

  /// The lists must have been made under duals of zero.
  Outcome solve() {
    whole_rows_.clear();
    if (!whole_rows_.fills_open_columns()) return finish(0);
    const Outcome outcome = solve_balanced();
    return outcome != Outcome::solved || is_precise(0) ? outcome : solve_cold();
  }

  /// As `solve` with no warm start, but returns the rows still to do once the lists stop paying.
  std::expected<Outcome, std::vector<int32_t>> solve_on_lists() {
    whole_rows_.clear();
    const std::vector<int32_t> free_rows = match_greedily(0);
    std::span roots(free_rows);
    auto outcome = search_on_lists(roots, unbounded<int64_t>);
    if (!outcome && lies_across_memory() && !compete_hard(roots)) {
      // Turning the problem would take a long search for each spare column.
      const int64_t spare = lists_.column_count() - row_count();
      outcome = search_on_lists(roots, unbounded<int64_t>, spare * row_count() * row_count() / 16);
    }
    if (outcome) return *outcome;
    return std::unexpected(std::ranges::to<std::vector>(roots));
  }

  /// Whether the lists stopped paying while much was still to do.
  bool compete_hard(std::span<const int32_t> roots) const {
    return std::ssize(roots) >= std::max(row_count() / 2, shortest_row);
  }

  /// Goes on from a matching whose duals were worked out from numbers of up to `largest_dual`.
  Outcome solve_from_start(double largest_dual) {
    lists_.rescan_all();
    const Outcome outcome = resume(match_greedily(0));
    // Only cold duals are sure to keep clear of the depth that tells where a surplus goes.
    const Pricing<double>& pricing = lists_.pricing();
    const bool fits_surplus =
        pricing.surplus == 0 ||
        std::ranges::min(std::span(matching().v, lists_.column_count())) >= pricing.deep;
    return outcome != Outcome::solved || (fits_surplus && is_precise(largest_dual)) ? outcome
                                                                                    : solve_cold();
  }

  /// Goes on from a matching and its duals, under which the lists must have been made.
  Outcome resume(std::span<const int32_t> roots) {
    lists_.note_prices_paid();
    return search(roots);
  }

 private:
  /// About the fewest steps on lists that an auction takes for each row.
  static constexpr int64_t auction_steps = 16;

  Auction<Cost, Shortlists<Cost>> auction() { return {call_, lists_}; }
  int32_t row_count() const { return lists_.row_count(); }
  const Matching<double>& matching() const { return lists_.matching(); }

  bool lies_across_memory() const { return lists_.matrix().column_stride != 1; }

  void start_over() {
    whole_rows_.clear();
    lists_.rescan_all();
  }

  Outcome solve_cold() {
    start_over();
    return finish(0);
  }

  /// An auction leaves about this share of the rows free too.
  bool are_few(std::size_t rows) const { return std::cmp_less_equal(rows, row_count() / 16); }

  Outcome solve_balanced() {
    if (try_monge_start()) return finish_from_monge_start();
    // The first cures offsets of columns exactly, but is spoilt by offsets of rows.
    for (const Reduction reduction : {Reduction::plain, Reduction::after_rows}) {
      if (!lists_miss_many_columns()) break;
      if (!whole_rows_.reduce_columns(reduction)) return Outcome::infeasible;
      lists_.rescan_all();
    }
    const std::vector<int32_t> free_rows = match_greedily(0);
    if (are_few(free_rows.size()) || ties_abound()) return search(free_rows);
    const double gap = typical_gap(lists_);
    if (gap == 0) return search(free_rows);
    if (has_many_plateaus()) {
      std::span roots(free_rows);
      const auto outcome = search_on_lists(roots, auction_steps * row_count());
      if (outcome) return *outcome;
    }
    if (!auction().run(gap)) start_over();
    lists_.free_slack_rows();
    return finish(gap);
  }

  /// Noise, or mere rounding, can leave most rows just short of their cheapest columns.
  Outcome finish_from_monge_start() {
    lists_.rescan_all();
    std::vector<double> slacks = lists_.free_slack_rows();
    if (are_few(slacks.size())) return finish(0);
    const auto median = slacks.begin() + std::ssize(slacks) / 2;
    std::ranges::nth_element(slacks, median);
    if (!auction().run_from(*median) && !auction().run(*median)) start_over();
    lists_.free_slack_rows();
    return finish(typical_gap(lists_));
  }

  /// Whether rows have only a price or two among their cheapest. The exact search is then quick,
  /// and an auction is not.
  bool ties_abound() {
    return typical(lists_, [](std::span<double> prices) {
             return static_cast<double>(std::ranges::unique(prices).begin() - prices.begin());
           }) <= 2;
  }

  bool try_monge_start() {
    std::vector<int32_t> open;
    for (int32_t column = 0; column < lists_.column_count(); ++column) {
      if (matching().v[column] > -far<double>) open.push_back(column);
    }
    const auto start = monge_start(row_count(), [&](std::span<const Place> places) {
      const auto price = [&](Place place) { return lists_.price(place.row, open[place.column]); };
      return places | std::views::transform(price) | std::ranges::to<std::vector>();
    });
    if (!start) return false;
    for (int32_t i = 0; i < row_count(); ++i) {
      matching().v[open[i]] = start->v[i];
      matching().seize(i, open[start->column_of[i]]);
    }
    return true;
  }

  /// A sign that some columns are dear for every row, which their least prices make up for.
  bool lists_miss_many_columns() const {
    std::vector<uint8_t> listed(lists_.column_count());
    for (int32_t row = 0; row < row_count(); ++row) {
      for (const int32_t column : std::span(lists_[row].columns, lists_[row].count)) {
        listed[column] = 1;
      }
    }
    return row_count() - std::ranges::count(listed, 1) > row_count() / 4;
  }

  /// As with gated or padded costs. Searches then end early, at any free column.
  bool has_many_plateaus() const {
    return std::ranges::count_if(std::views::iota(0, row_count()), [&](int32_t row) {
             return lists_[row].ends_on_plateau;
           }) > row_count() / 8;
  }

  /// Jonker and Volgenant's augmenting row reduction: bids with no ε, each raising by at most a few
  /// `gap`s. Returns the rows that are still free.
  std::vector<int32_t> match_greedily(double gap) {
    std::vector<int32_t> free_rows;
    std::vector<int32_t> indifferent;
    for (int32_t row = 0; row < row_count(); ++row) {
      if (matching().column_of[row] != unmatched) continue;
      const bool is_flat =
          lists_[row].ends_on_plateau && lists_.best_two(row).best >= lists_.bound(row);
      (is_flat ? indifferent : free_rows).push_back(row);
    }
    const double largest_raise = std::is_integral_v<Cost> ? std::ceil(64 * gap) : 64 * gap;
    for (int pass = 0; pass < (gap > 0 ? 4 : 1); ++pass) {
      for (int32_t& row : free_rows) row = bid_exactly(row, largest_raise);
      std::erase(free_rows, unmatched);
    }
    // Rows that would take almost any column come last, and take what is left.
    free_rows.append_range(indifferent);
    return free_rows;
  }

  /// Returns the row that is left free, if any. With no raise allowed, it takes only a free column.
  int32_t bid_exactly(int32_t row, double largest_raise) {
    const Shortlist& list = lists_[row];
    const BestTwo best = lists_.best_two(row);
    const double lead = std::min(std::min(best.second, list.bound) - best.best, largest_raise);
    if (!(best.best < far<double> && best.best <= lists_.pricing().limit && lead >= 0)) return row;
    const auto is_free = [&](int slot) {
      return matching().row_of[list.columns[slot]] == unmatched;
    };
    int slot = best.slot;
    for (uint32_t ties = best.ties; ties != 0 && !is_free(slot); ties &= ties - 1) {
      slot = std::countr_zero(ties);
    }
    if (largest_raise == 0 && !is_free(slot)) return row;
    matching().v[list.columns[slot]] -= lead;
    return lists_.take(row, slot);
  }

  Outcome finish(double gap) { return search(match_greedily(gap)); }

  Outcome search(std::span<const int32_t> roots) {
    if (const auto outcome = search_on_lists(roots, unbounded<int64_t>)) return *outcome;
    return whole_rows_.resume(roots);
  }

  /// Returns nothing, and leaves the `roots` still to do, once the lists stop sparing reads or
  /// after `most_steps` on them.
  std::optional<Outcome> search_on_lists(std::span<const int32_t>& roots, int64_t most_steps,
                                         int64_t extra_allowance = 0) {
    // In units of one column of a step on whole rows.
    const int64_t columns = lists_.column_count();
    // A scan, and the selection after it. Gathering a row from across memory takes longer still.
    const int64_t read_cost = (lies_across_memory() ? 6 : 2) * columns + 2000;
    constexpr int64_t step_cost = 400;                    // mostly the heap
    const int64_t allowance = row_count() * columns / 4;  // little beside the first pass
    int64_t loss = 0;
    int64_t steps = 0;
    Pace pace(call_, lists_.matrix());
    for (; !roots.empty(); roots = roots.subspan(1)) {
      if (loss > allowance + extra_allowance || steps > most_steps) return std::nullopt;
      lists_.rows_read = lists_.list_steps = lists_.rows_visited = 0;
      if (!lists_.augment(roots.front())) return Outcome::infeasible;
      loss = std::max(loss + read_cost * lists_.rows_read + step_cost * lists_.list_steps -
                          lists_.rows_visited * columns,
                      -allowance);
      steps += lists_.list_steps;
      pace.note(roots.front(), lists_.rows_read + lists_.list_steps / 8);
    }
    return Outcome::solved;
  }

  bool is_precise(double largest_dual) const {
    // To leave a row out, a search takes the duals as far as the limit, from any start.
    const bool all_matched =
        !std::ranges::contains(std::span(matching().column_of, row_count()), unmatched);
    double matched = 0;
    for (int32_t row = 0; row < row_count(); ++row) {
      const int32_t column = matching().column_of[row];
      if (column == unmatched) continue;
      if (all_matched) largest_dual = std::max(largest_dual, std::abs(matching().v[column]));
      matched += std::abs(lists_.price(row, column));
    }
    return warm_duals_are_precise<Cost>(largest_dual, matched);
  }

  Call& call_;
  WholeRows<Cost, double>& whole_rows_;
  Shortlists<Cost>& lists_;
};

}  // namespace motes::matching
