// Makes an auction's answer exact without giving up its matches. Searches from freed rows would
// instead cross a plateau of equal costs again and again.
#pragma once

#include <deque>
#include <vector>

#include "assign/sparse.hpp"

namespace motes::matching {

/// Bellman and Ford's method on the duals of a balanced graph: a column is lowered until it tempts
/// no row. Where that goes round in a cycle, its rows trade columns.
template <class Cost>
class Correction {
 public:
  Correction(const Graph<Cost>& graph, const Pricing<double>& pricing,
             const SearchSpace<double>& space)
      : graph_(graph),
        pricing_(pricing),
        matching_(space.matching),
        paid_(space.paid),
        is_queued_(graph.rows),
        last_tempted_(graph.columns) {}

  /// Returns false if a row is free, or if the duals take too long to settle.
  bool run(Call& call) {
    constexpr int most_rounds = 100;
    if (std::ranges::contains(std::span(matching_.column_of, graph_.rows), unmatched)) return false;
    for (int32_t row = 0; row < graph_.rows; ++row) enqueue(row);
    for (int round = 0; round < most_rounds; ++round) {
      call.checkpoint();
      for (int32_t step = 0; step <= graph_.rows / 2; ++step) {
        if (queue_.empty()) return true;
        lower_rivals_of(dequeue());
      }
      trade_in_cycles();
    }
    return false;
  }

 private:
  struct Tempted {
    int32_t row = unmatched;
    double price = 0;
  };

  void enqueue(int32_t row) {
    if (std::exchange(is_queued_[row], 1) == 0) queue_.push_back(row);
  }

  int32_t dequeue() {
    const int32_t row = queue_.front();
    queue_.pop_front();
    is_queued_[row] = 0;
    return row;
  }

  void lower_rivals_of(int32_t row) {
    const double u = paid_[row] - matching_.v[matching_.column_of[row]];
    for (int64_t entry = graph_.offsets[row]; entry < graph_.offsets[row + 1]; ++entry) {
      const int32_t column = graph_.targets[entry];
      const double price = pricing_(graph_.costs[entry]);
      double& v = matching_.v[column];
      if (price - v >= u || price - u >= v) continue;  // the two differ only by rounding
      v = price - u;
      last_tempted_[column] = {row, price};
      enqueue(matching_.row_of[column]);
    }
  }

  void trade_in_cycles() {
    std::vector<int32_t> reached_from(graph_.columns, unmatched);
    for (int32_t start = 0; start < graph_.columns; ++start) {
      int32_t column = start;
      while (reached_from[column] == unmatched && last_tempted_[column].row != unmatched) {
        reached_from[column] = start;
        column = matching_.column_of[last_tempted_[column].row];
      }
      if (reached_from[column] != start) continue;
      while (last_tempted_[column].row != unmatched) {
        const auto [row, price] = std::exchange(last_tempted_[column], {});
        paid_[row] = price;
        matching_.row_of[column] = row;
        column = std::exchange(matching_.column_of[row], column);
        enqueue(row);
      }
    }
  }

  const Graph<Cost>& graph_;
  Pricing<double> pricing_;
  Matching<double> matching_;
  double* paid_;
  std::deque<int32_t> queue_;
  std::vector<uint8_t> is_queued_;
  std::vector<Tempted> last_tempted_;
};

}  // namespace motes::matching
