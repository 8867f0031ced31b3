// Sparse problems. Both devices run the same search over each component's rows in the same order,
// so they break ties alike.
#pragma once

#include "assign/path_search.hpp"
#include "core/atomics.hpp"
#include "core/call.hpp"

namespace motes::matching {

/// CSR, with rows and columns as the solver sees them.
template <class Cost>
struct Graph {
  static constexpr bool may_be_wide = std::is_integral_v<Cost>;

  int32_t rows;
  int32_t columns;
  const int64_t* offsets;
  const int32_t* targets;
  const Cost* costs;
  bool maximize;

  /// The best stored cost of a pair that has one.
  MOTES_SHARED Cost operator()(int64_t row, int64_t column) const {
    const Cost worst = maximize ? std::numeric_limits<Cost>::lowest() : unbounded<Cost>;
    Cost best = worst;
    for (int64_t entry = offsets[row]; entry < offsets[row + 1]; ++entry) {
      const Cost choices[] = {worst, costs[entry]};  // a branch here would be mispredicted
      const Cost cost = choices[targets[entry] == column ? 1 : 0];
      best = maximize ? std::max(best, cost) : std::min(best, cost);
    }
    return best;
  }
};

/// No component that the GPU solves itself has more rows.
inline constexpr int32_t largest_small_component = 1024;

/// Notes a row's cheapest column, unless several tie. Each device then grants a column to the
/// lowest row that chose it, so most rows of a tracking problem need no search.
template <class Cost, class Dual>
struct Choose {
  Graph<Cost> graph;
  Pricing<Dual> pricing;
  SearchSpace<Dual> space;

  MOTES_SHARED void operator()(int64_t row) const {
    Dual least = far<Dual>;
    int32_t choice = unmatched;
    for (int64_t entry = graph.offsets[row]; entry < graph.offsets[row + 1]; ++entry) {
      const Dual price = pricing(graph.costs[entry]);
      if (price <= least) choice = price < least ? graph.targets[entry] : unmatched;
      least = std::min(least, price);
    }
    space.matching.column_of[row] = least <= pricing.limit ? choice : unmatched;
    space.paid[row] = least;
  }
};

/// Returns the number of rows that the search visited, or 0 if `root` can be neither matched nor
/// dropped.
template <class Cost, class Dual>
MOTES_SHARED int32_t add_row(const Graph<Cost>& graph, const Pricing<Dual>& pricing,
                             const SearchSpace<Dual>& space, int32_t root) {
  PathSearch<Dual> search(space, root, pricing.limit);
  for (typename PathSearch<Dual>::Visit visit{root, 0};; visit = search.advance()) {
    const int32_t settled = search.settled_count();
    for (int64_t entry = graph.offsets[visit.row]; entry < graph.offsets[visit.row + 1]; ++entry) {
      search.offer(visit, graph.targets[entry], pricing(graph.costs[entry]));
    }
    search.order_ties(settled);
    if (!search.can_advance()) return search.finish() ? search.settled_count() + 1 : 0;
  }
}

template <class Dual>
struct ClearSpace {
  SearchSpace<Dual> space;
  int64_t rows;
  int64_t columns;

  MOTES_SHARED void operator()(int64_t line) const {
    if (line < rows) space.matching.column_of[line] = unmatched;
    if (line >= columns) return;
    space.matching.row_of[line] = unmatched;
    space.matching.v[line] = 0;
    space.distances[line] = far<Dual>;
  }
};

/// Stored entries as the caller gave them.
template <class Cost>
struct Entries {
  int64_t count;
  int64_t row_count;
  int64_t column_count;
  const int64_t* offsets;  // one of these two is null
  const int32_t* rows;
  const int32_t* columns;
  const Cost* costs;

  MOTES_SHARED Sets row_bounds() const { return {offsets, static_cast<int32_t>(row_count), count}; }
  MOTES_SHARED int32_t row_of(int64_t entry) const {
    return rows != nullptr ? rows[entry] : row_bounds().set_of(entry);
  }

  /// Checks entry number `index`, and row number `index`.
  MOTES_SHARED bool is_sound(int64_t index) const {
    if (offsets != nullptr && index < row_count &&
        !row_bounds().is_sound(static_cast<int>(index))) {
      return false;
    }
    return index >= count || (columns[index] >= 0 && columns[index] < column_count &&
                              (rows == nullptr || (rows[index] >= 0 && rows[index] < row_count)));
  }
};

template <class Cost>
struct EntrySurvey {
  Survey<Cost> costs;
  bool is_unsound;
};

template <class Cost>
struct KeyEntries {
  Entries<Cost> entries;
  bool swapped;
  uint64_t* keys;
  int32_t* numbers;

  MOTES_SHARED void operator()(int64_t entry) const {
    keys[entry] = swapped ? entries.columns[entry] : entries.row_of(entry);
    numbers[entry] = static_cast<int32_t>(entry);
  }
};

/// Builds CSR from the entries in the order of their keys. Runs for each entry, and for each row
/// and one more.
template <class Cost>
struct GatherEntries {
  Entries<Cost> entries;
  bool swapped;
  const uint64_t* keys;
  const int32_t* order;
  int64_t rows;
  int64_t* offsets;
  int32_t* targets;
  Cost* costs;

  MOTES_SHARED void operator()(int64_t index) const {
    if (index < entries.count) {
      targets[index] = swapped ? entries.row_of(order[index]) : entries.columns[order[index]];
      costs[index] = entries.costs[order[index]];
    }
    if (index <= rows) {
      offsets[index] = first_where(
          entries.count, [&](int64_t i) { return keys[order[i]] >= static_cast<uint64_t>(index); });
    }
  }
};

template <class Cost, class Dual>
Outcome solve_graph_on_cpu(Call& call, const Graph<Cost>& graph, const Pricing<Dual>& pricing,
                           const SearchSpace<Dual>& space);

template <class Cost>
EntrySurvey<Cost> survey_on_gpu(Call& call, const Entries<Cost>& entries);

/// Solves every component with one thread, unless one is so large that the CPU will be faster.
template <class Cost, class Dual>
std::optional<Outcome> solve_components_on_gpu(Call& call, const Graph<Cost>& graph,
                                               const Pricing<Dual>& pricing,
                                               const SearchSpace<Dual>& space);

}  // namespace motes::matching
