// An auction needs a balanced problem. Any other becomes one beside its mirror image: a line that
// may stay unmatched is joined to its own image instead. Each half of the best matching is then a
// best matching of the original, and the mean of the halves' duals proves it.
#pragma once

#include <vector>

#include "assign/sparse.hpp"

namespace motes::matching {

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

  void add(int32_t column, double price) {
    targets.push_back(column);
    prices.push_back(price);
  }
  void end_row() { offsets.push_back(std::ssize(targets)); }

  /// The entries that could be matched.
  template <class Cost>
  static PricedGraph of(const Graph<Cost>& graph, const Pricing<double>& pricing) {
    PricedGraph priced{graph.columns};
    for (int32_t row = 0; row < graph.rows; ++row) {
      for (int64_t entry = graph.offsets[row]; entry < graph.offsets[row + 1]; ++entry) {
        const double price = pricing(graph.costs[entry]);
        if (price < far<double> && price <= pricing.limit) priced.add(graph.targets[entry], price);
      }
      priced.end_row();
    }
    return priced;
  }
};

class Mirror {
 public:
  /// The graph must have entries. Of the pricing, only the limit and its surplus matter.
  Mirror(Call& call, PricedGraph original, const Pricing<double>& pricing);

  bool is_feasible() const { return is_feasible_; }

  /// It has a perfect matching, if the original is feasible.
  Graph<double> graph() const { return (is_doubled_ ? doubled_ : original_).view(); }

  /// Writes the original's matching and duals from the solution of `graph()`. Returns false, having
  /// written nothing, if a limit that was taken for ample turns out to matter.
  bool answer(const SearchSpace<double>& solved, const Matching<double>& result) const;

 private:
  void build_doubled();
  bool is_usable(int32_t row, int32_t column) const {
    return is_crowded_[row] == is_scarce_[column];
  }
  std::vector<double> column_duals(const SearchSpace<double>& solved) const;
  bool heeds_limit(const SearchSpace<double>& solved, const std::vector<double>& v) const;

  PricedGraph original_;
  Pricing<double> pricing_;
  /// A high limit would start a price war, so the lines that the most matches leave out are found
  /// without it.
  bool makes_most_matches_ = false;
  bool is_feasible_ = true;
  bool is_doubled_ = true;
  std::vector<uint8_t> is_crowded_;
  std::vector<uint8_t> is_scarce_;
  PricedGraph doubled_;
};

}  // namespace motes::matching
