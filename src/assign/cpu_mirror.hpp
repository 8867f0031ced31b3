// An auction needs a balanced problem. Any other becomes one beside its mirror image: a line that
// may stay unmatched is joined to its own image instead. Each half of the best matching is then a
// best matching of the original, and the mean of the halves' duals proves it.
#pragma once

#include <span>
#include <vector>

#include "assign/cpu_graph.hpp"

namespace motes::matching {

/// Whether a limit lies beyond where the duals of prices from `least` to `most` usually get.
inline bool is_high_limit(double limit, double least, double most) {
  return limit > most + 256 * (most - least);
}

class Mirror {
 public:
  /// The graph must have entries. Of the pricing, only the limit and its surplus matter.
  Mirror(Call& call, PricedGraph original, const Pricing<double>& pricing);

  bool is_feasible() const { return is_feasible_; }

  /// It has a perfect matching, if the original is feasible.
  Graph<double> graph() const { return (is_doubled_ ? doubled_ : original_).view(); }

  /// Starts `graph()` from duals of the original.
  void set_duals(std::span<const double> u, std::span<const double> v,
                 const Matching<double>& balanced) const;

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
