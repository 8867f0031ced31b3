// The entries of a sparse problem that could be matched, as prices.
#pragma once

#include <numeric>
#include <vector>

#include "assign/sparse.hpp"

namespace motes::matching {

/// Calls `visit(row, column, price)` for the entries that could be matched, row by row.
template <class Cost, class Visit>
void for_each_edge(Call& call, const Graph<Cost>& graph, const Pricing<double>& pricing,
                   Visit visit) {
  for (int32_t row = 0; row < graph.rows; ++row) {
    if (row % 65536 == 0) call.checkpoint();
    for (int64_t entry = graph.offsets[row]; entry < graph.offsets[row + 1]; ++entry) {
      const double price = pricing(graph.costs[entry]);
      if (price < far<double> && price <= pricing.limit) visit(row, graph.targets[entry], price);
    }
  }
}

/// A graph that owns its entries, which are prices.
struct PricedGraph {
  int32_t columns = 0;
  std::vector<int64_t> offsets{0};
  std::vector<int32_t> targets{};
  std::vector<double> prices{};

  int32_t rows() const { return static_cast<int32_t>(offsets.size() - 1); }
  Graph<double> view() const {
    return {rows(), columns, offsets.data(), targets.data(), prices.data(), false};
  }

  template <class Cost>
  static PricedGraph of(Call& call, const Graph<Cost>& graph, const Pricing<double>& pricing) {
    PricedGraph priced{graph.columns};
    priced.offsets.resize(graph.rows + 1);
    for_each_edge(call, graph, pricing, [&](int32_t row, int32_t column, double price) {
      priced.targets.push_back(column);
      priced.prices.push_back(price);
      ++priced.offsets[row + 1];
    });
    std::partial_sum(priced.offsets.begin(), priced.offsets.end(), priced.offsets.begin());
    return priced;
  }
};

}  // namespace motes::matching
