#include "assign/cpu_auction.hpp"
#include "assign/cpu_feasibility.hpp"
#include "assign/sparse.hpp"
#include "core/for_each.hpp"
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

  bool is_precise() const {
    double largest_dual = 0;
    double matched = 0;
    for (int32_t row = 0; row < graph_.rows; ++row) {
      largest_dual = std::max(largest_dual, std::abs(matching().v[row]));
      matched += std::abs(space_.paid[row]);
    }
    return warm_duals_are_precise<Cost>(largest_dual, matched);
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

/// Adds the free rows in order. Returns nothing if a search visits more than `patience` rows.
template <class Cost, class Dual>
std::optional<Outcome> add_free_rows(Call& call, const Graph<Cost>& graph,
                                     const Pricing<Dual>& pricing, const SearchSpace<Dual>& space,
                                     int32_t patience = unbounded<int32_t>) {
  int64_t work = 0;
  for (int32_t row = 0; row < graph.rows; ++row) {
    if (space.matching.column_of[row] != unmatched) continue;
    const int32_t visited = add_row(graph, pricing, space, row);
    if (visited == 0) return Outcome::infeasible;
    if (visited > patience) return std::nullopt;
    work += visited;
    if (work < 1 << 14) continue;
    work = 0;
    call.checkpoint(static_cast<double>(row) / graph.rows);
  }
  return Outcome::solved;
}

}  // namespace

template <class Cost, class Dual>
Outcome solve_graph_on_cpu(Call& call, const Graph<Cost>& graph, const Pricing<Dual>& pricing,
                           const SearchSpace<Dual>& space) {
  if constexpr (std::is_same_v<Dual, double>) {
    if (is_balanced(graph.rows, graph.columns, pricing)) {
      // Only a component too large for the GPU can lead to an auction, so the devices still agree.
      if (const auto outcome =
              add_free_rows(call, graph, pricing, space, largest_small_component)) {
        return *outcome;
      }
      if (!RowMatcher(graph.rows, graph.columns, graph.offsets, graph.targets).matches_all(call))
        return Outcome::infeasible;
      SparseLists<Cost> lists(graph, pricing, space);
      const double gap = typical_gap(lists);
      if (gap > 0 && Auction<Cost, SparseLists<Cost>>(call, lists).run(gap)) {
        lists.make_tight();
        const auto outcome = add_free_rows(call, graph, pricing, space);
        if (outcome != Outcome::solved || lists.is_precise()) {
          return outcome.value_or(Outcome::infeasible);
        }
      }
      for_each(call, graph.rows, ClearSpace<Dual>{space, graph.rows, graph.columns});
    }
  }
  return add_free_rows(call, graph, pricing, space).value_or(Outcome::infeasible);
}

#define MOTES_INSTANTIATE_PRICED(Cost, Dual)                                           \
  template Outcome solve_graph_on_cpu(Call&, const Graph<Cost>&, const Pricing<Dual>&, \
                                      const SearchSpace<Dual>&);
#define MOTES_INSTANTIATE(Cost) MOTES_INSTANTIATE_PRICED(Cost, double)
MOTES_FOR_EACH_COST(MOTES_INSTANTIATE)
MOTES_INSTANTIATE_PRICED(int32_t, int64_t)
MOTES_INSTANTIATE_PRICED(int64_t, int64_t)

}  // namespace motes::matching
