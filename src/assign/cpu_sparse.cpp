#include "assign/cpu_auction.hpp"
#include "assign/cpu_correction.hpp"
#include "assign/cpu_feasibility.hpp"
#include "assign/cpu_mirror.hpp"
#include "assign/cpu_start.hpp"
#include "assign/sparse_space.hpp"
#include "core/prefetch.hpp"

namespace motes::matching {
namespace {

/// A graph's rows as lists for the auction. They are complete, so they are never read again.
template <class Cost>
class SparseLists {
 public:
  SparseLists(const Graph<Cost>& graph, const Pricing<double>& pricing,
              const SearchSpace<double>& space)
      : graph_(graph), pricing_(pricing), space_(space) {}

  static constexpr int64_t rows_read = 0;
  int64_t list_steps = 0;

  int32_t row_count() const { return graph_.rows; }
  int32_t column_count() const { return graph_.columns; }
  const Matching<double>& matching() const { return space_.matching; }
  static double bound(int32_t) { return far<double>; }
  static void raise_bounds(double) {}
  static void rescan(int32_t, int32_t) {}
  int32_t column_at(int32_t row, int slot) const {
    return graph_.targets[graph_.offsets[row] + slot];
  }

  void prefetch_row(int32_t row) const {
    prefetch(graph_.targets + graph_.offsets[row]);
    prefetch(graph_.costs + graph_.offsets[row]);
    prefetch(graph_.costs + graph_.offsets[row + 1]);
  }

  BestTwo best_two(int32_t row) const {
    BestTwo found{far<double>, far<double>, 0, 0};
    for (int slot = 0; slot < length_of(row); ++slot) {
      const double value = reduced(row, slot);
      found.second = std::min(found.second, std::max(found.best, value));
      found.slot = value < found.best ? slot : found.slot;
      found.best = std::min(found.best, value);
    }
    return found;
  }

  std::vector<double> fresh_reduced_prices(int32_t row) const {
    std::vector<double> prices(length_of(row));
    for (int slot = 0; slot < length_of(row); ++slot) prices[slot] = reduced(row, slot);
    return prices;
  }

  /// Where most rows have one price, the few other prices set the scale.
  double first_gap() {
    if (const double gap = typical_gap(*this); gap > 0) return gap;
    Survey<double> prices;
    for (const Cost cost : std::span(graph_.costs, graph_.offsets[graph_.rows])) {
      prices.add(pricing_(cost));
    }
    return (prices.most - prices.least) / Shortlist::usual;
  }

  int32_t take(int32_t row, int slot) const {
    space_.paid[row] = pricing_(graph_.costs[graph_.offsets[row] + slot]);
    return matching().seize(row, column_at(row, slot));
  }

  /// Makes each match exactly its row's cheapest: by raising its column's dual back where no other
  /// row minds, and otherwise by freeing it.
  void make_tight() const {
    std::vector<double> room(graph_.columns, far<double>);
    std::vector<double> slack(graph_.rows);
    for (int32_t row = 0; row < graph_.rows; ++row) {
      const double best = best_two(row).best;
      const int32_t own = matching().column_of[row];
      for (int slot = 0; slot < length_of(row); ++slot) {
        const int32_t column = column_at(row, slot);
        if (column != own) room[column] = std::min(room[column], reduced(row, slot) - best);
      }
      if (own != unmatched) slack[row] = space_.paid[row] - matching().v[own] - best;
    }
    for (int32_t row = 0; row < graph_.rows; ++row) {
      if (slack[row] <= 0) continue;
      const int32_t column = matching().column_of[row];
      if (slack[row] <= room[column]) {
        matching().v[column] += slack[row];
      } else {
        matching().release(row);
      }
    }
  }

  /// `Given` is the caller's type of cost.
  template <class Given>
  bool is_precise() const {
    double largest_dual = 0;
    double matched = 0;
    for (int32_t row = 0; row < graph_.rows; ++row) {
      largest_dual = std::max(largest_dual, std::abs(matching().v[row]));
      matched += std::abs(space_.paid[row]);
    }
    return warm_duals_are_precise<Given>(largest_dual, matched);
  }

 private:
  int length_of(int32_t row) const {
    return static_cast<int>(graph_.offsets[row + 1] - graph_.offsets[row]);
  }
  double reduced(int32_t row, int slot) const {
    return pricing_(graph_.costs[graph_.offsets[row] + slot]) - matching().v[column_at(row, slot)];
  }

  const Graph<Cost>& graph_;
  Pricing<double> pricing_;
  SearchSpace<double> space_;
};

template <class Cost, class Dual>
void grant_first_choices(Call& call, const Graph<Cost>& graph, const Pricing<Dual>& pricing,
                         const SearchSpace<Dual>& space) {
  const Matching<Dual>& matching = space.matching;
  for_each(call, graph.rows, Choose<Cost, Dual>{graph, pricing, space});
  for (int32_t row = 0; row < graph.rows; ++row) {
    int32_t& column = matching.column_of[row];
    if (column != unmatched && matching.row_of[column] == unmatched) {
      matching.row_of[column] = row;
    } else {
      column = unmatched;
    }
  }
}

/// How many columns a patch of rows reaches, for each of them. An auction's bids pass from
/// neighbour to neighbour, so they are slow among points in a plane, and crawl round a ring, as in
/// a band matrix.
struct Spread {
  static constexpr double of_ring = 1.03;
  static constexpr double of_plane = 1.5;

  double all;
  double matched;  // not counting free columns

  bool is_plane() const { return all <= of_plane && matched >= of_ring; }
};

/// The visits that long searches may make before another method is considered.
constexpr int64_t turn_for(int64_t rows) { return 4 * rows; }

/// Adds the free rows in order, and can stop when that proves slow.
template <class Cost, class Dual>
class RowAdder {
 public:
  RowAdder(Call& call, const Graph<Cost>& graph, const Pricing<Dual>& pricing,
           const SearchSpace<Dual>& space)
      : call_(call), graph_(graph), pricing_(pricing), space_(space) {
    for (int32_t row = 0; row < graph.rows; ++row) {
      if (space.matching.column_of[row] == unmatched) free_rows_.push_back(row);
    }
  }

  /// Returns nothing once long searches have visited more than `patience` rows in all. Only a
  /// component too large for the GPU has those, so the devices still agree.
  std::optional<Outcome> add_while_quick(int64_t patience) {
    for (int64_t work = 0; next_ < std::ssize(free_rows_); ++next_) {
      if (patience < 0) return std::nullopt;
      const int32_t visited = add_row(graph_, pricing_, space_, free_rows_[next_]);
      if (visited == 0) return Outcome::infeasible;
      if (visited > largest_small_component) patience -= visited;
      work += visited;
      if (work < 1 << 14) continue;
      work = 0;
      call_.checkpoint(static_cast<double>(free_rows_[next_]) / graph_.rows);
    }
    return Outcome::solved;
  }

  bool is_done() const { return next_ == std::ssize(free_rows_); }

  Outcome add_all() { return add_while_quick(unbounded<int64_t>).value_or(Outcome::infeasible); }

  /// The patch is the rows nearest the one that was added last.
  Spread spread() const {
    const int64_t nearest = std::max(graph_.rows / 32, largest_small_component);
    std::vector<int32_t> rows{free_rows_[next_ - 1]};
    std::vector<bool> is_seen(graph_.columns);
    int64_t columns = 0;
    for (int64_t next = 0; next < std::min<int64_t>(nearest, std::ssize(rows)); ++next) {
      const int32_t row = rows[next];
      for (int64_t entry = graph_.offsets[row]; entry < graph_.offsets[row + 1]; ++entry) {
        const int32_t column = graph_.targets[entry];
        if (is_seen[column]) continue;
        is_seen[column] = true;
        ++columns;
        if (const int32_t owner = space_.matching.row_of[column]; owner != unmatched) {
          rows.push_back(owner);
        }
      }
    }
    const auto patch = static_cast<double>(nearest);
    return {static_cast<double>(columns) / patch, static_cast<double>(rows.size()) / patch};
  }

 private:
  Call& call_;
  const Graph<Cost>& graph_;
  Pricing<Dual> pricing_;
  SearchSpace<Dual> space_;
  std::vector<int32_t> free_rows_;
  int64_t next_ = 0;
};

/// For a balanced graph. `Given` is the caller's type of cost. Returns false, with the duals of no
/// use, if the auction fails or leaves them imprecise.
template <class Given, class Cost>
bool solve_after_auction(Call& call, const Graph<Cost>& graph, const Pricing<double>& pricing,
                         const SearchSpace<double>& space) {
  SparseLists<Cost> lists(graph, pricing, space);
  const double gap = lists.first_gap();
  // A fine ε is cheap here, and leaves the correction few cycles.
  if (!(gap > 0 && Auction<Given, SparseLists<Cost>>(call, lists, gap / 4096).run(gap))) {
    return false;
  }
  if (!Correction(graph, pricing, space).run(call)) {
    lists.make_tight();
    if (RowAdder(call, graph, pricing, space).add_all() != Outcome::solved) return false;
  }
  return lists.template is_precise<Given>();
}

/// A problem beside its mirror image, with the memory to solve that.
struct Mirrored {
  static constexpr Pricing<double> pricing{1, 0, far<double>};

  template <class Cost>
  Mirrored(Call& call, const Graph<Cost>& original, const Pricing<double>& original_pricing)
      : mirror(call, PricedGraph::of(call, original, original_pricing), original_pricing),
        graph(mirror.graph()),
        space(cleared_space<double>(call, graph.rows, graph.columns, holdings)) {}

  Mirror mirror;
  Graph<double> graph;
  Holdings holdings;
  SearchSpace<double> space;
};

/// A trend in the costs makes each search round a ring cross all the rows before it. Searches from
/// fitted duals may do far better or far worse, so they take turns with `rival`. Returns true if
/// they finish first, and have written the answer.
template <class Cost>
bool solve_along_trend(Call& call, const Graph<Cost>& graph, const Pricing<double>& pricing,
                       const SearchSpace<double>& space, RowAdder<Cost, double>& rival) {
  const int64_t turn = turn_for(graph.rows);
  const auto rival_fails_to_finish = [&](int64_t patience) {
    return rival.spread().matched < Spread::of_ring && !rival.add_while_quick(patience);
  };
  if (!rival_fails_to_finish(4 * turn)) return false;
  const auto start = better_start(call, graph, pricing, fitted_row_terms(call, graph, pricing));
  if (!start) return false;
  const Mirrored warm(call, graph, pricing);
  if (!warm.mirror.is_feasible()) return false;
  warm.mirror.set_duals(start->u, start->v, warm.space.matching);
  RowAdder adder(call, warm.graph, Mirrored::pricing, warm.space);
  std::optional<Outcome> outcome = adder.add_while_quick(turn);
  // A good fit wins early, so the rival's turns grow.
  for (int64_t turns = 0; !outcome; ++turns) {
    if (!rival_fails_to_finish(turn * (1 + turns / 16))) return false;
    outcome = adder.add_while_quick(turn);
  }
  return outcome == Outcome::solved &&
         SparseLists(warm.graph, Mirrored::pricing, warm.space).template is_precise<Cost>() &&
         warm.mirror.answer(warm.space, space.matching);
}

template <class Cost>
Outcome solve_balanced(Call& call, const Graph<Cost>& graph, const Pricing<double>& pricing,
                       const SearchSpace<double>& space) {
  if (const auto outcome = RowAdder(call, graph, pricing, space).add_while_quick(0)) {
    return *outcome;
  }
  if (!RowMatcher(graph.rows, graph.columns, graph.offsets, graph.targets).matches_all(call)) {
    return Outcome::infeasible;
  }
  const ClearSpace<double> clear{space, graph.rows, graph.columns};
  if (const auto start = better_start(call, graph, pricing, std::vector<double>(graph.rows))) {
    for_each(call, graph.rows, clear);
    std::ranges::copy(start->v, space.matching.v);
  }
  RowAdder adder(call, graph, pricing, space);
  std::optional<Outcome> outcome = adder.add_while_quick(0);
  if (!outcome && adder.spread().all < Spread::of_ring) {
    if (solve_along_trend(call, graph, pricing, space, adder)) return Outcome::solved;
    outcome = adder.add_while_quick(int64_t{256} * graph.rows);
  } else if (!outcome && adder.spread().all <= Spread::of_plane) {
    outcome = adder.add_while_quick(turn_for(graph.rows));  // enough where ties abound
  }
  if (outcome == Outcome::solved ? SparseLists(graph, pricing, space).template is_precise<Cost>()
                                 : solve_after_auction<Cost>(call, graph, pricing, space)) {
    return Outcome::solved;
  }
  for_each(call, graph.rows, clear);
  return RowAdder(call, graph, pricing, space).add_all();
}

/// Whether a limit is likely to leave no line out, so that the problem needs no mirror image.
template <class Cost>
bool is_balanced_in_effect(Call& call, const Graph<Cost>& graph, const Pricing<double>& pricing) {
  if (graph.rows != graph.columns) return false;
  Survey<double> prices;
  for_each_edge(call, graph, pricing, [&](int32_t, int32_t, double price) { prices.add(price); });
  return is_high_limit(pricing.limit, prices.least, prices.most) &&
         RowMatcher(graph.rows, graph.columns, graph.offsets, graph.targets).matches_all(call);
}

template <class Cost>
Outcome solve_unbalanced(Call& call, const Graph<Cost>& graph, const Pricing<double>& pricing,
                         const SearchSpace<double>& space) {
  const int64_t turn = turn_for(graph.rows);
  RowAdder cold(call, graph, pricing, space);
  if (const auto outcome = cold.add_while_quick(turn)) return *outcome;
  if (solve_along_trend(call, graph, pricing, space, cold) || cold.is_done())
    return Outcome::solved;
  // In a plane, an auction pays only if the mirror image does not double it.
  if (!(cold.spread().is_plane() && is_balanced_in_effect(call, graph, pricing))) {
    while (cold.spread().all <= Spread::of_plane) {
      if (const auto outcome = cold.add_while_quick(turn)) return *outcome;
    }
  }

  const Mirrored warm(call, graph, pricing);
  if (!warm.mirror.is_feasible()) return Outcome::infeasible;
  const bool is_done = solve_after_auction<Cost>(call, warm.graph, Mirrored::pricing, warm.space) &&
                       warm.mirror.answer(warm.space, space.matching);
  return is_done ? Outcome::solved : cold.add_all();
}

}  // namespace

template <class Cost, class Dual>
Outcome solve_graph_on_cpu(Call& call, const Graph<Cost>& graph, const Pricing<Dual>& pricing,
                           const SearchSpace<Dual>& space) {
  grant_first_choices(call, graph, pricing, space);
  if constexpr (std::is_same_v<Dual, double>) {
    return is_balanced(graph.rows, graph.columns, pricing)
               ? solve_balanced(call, graph, pricing, space)
               : solve_unbalanced(call, graph, pricing, space);
  } else {
    return RowAdder(call, graph, pricing, space).add_all();
  }
}

#define MOTES_INSTANTIATE_PRICED(Cost, Dual)                                           \
  template Outcome solve_graph_on_cpu(Call&, const Graph<Cost>&, const Pricing<Dual>&, \
                                      const SearchSpace<Dual>&);
#define MOTES_INSTANTIATE(Cost) MOTES_INSTANTIATE_PRICED(Cost, double)
MOTES_FOR_EACH_COST(MOTES_INSTANTIATE)
MOTES_INSTANTIATE_PRICED(int32_t, int64_t)
MOTES_INSTANTIATE_PRICED(int64_t, int64_t)

}  // namespace motes::matching
