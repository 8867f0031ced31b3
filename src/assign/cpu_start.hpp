// First duals for a sparse problem. Costs often hold a term for each row and one for each column,
// beside which the rest is small, and searches are slow to discover such terms.
#pragma once

#include <numeric>
#include <optional>
#include <vector>

#include "assign/cpu_graph.hpp"

namespace motes::matching {

/// No price is below the sum of its row's and its column's.
struct Duals {
  std::vector<double> u;
  std::vector<double> v;

  /// No matching costs less.
  double bound() const { return std::reduce(u.begin(), u.end()) + std::reduce(v.begin(), v.end()); }
};

/// Goes through the lines breadth first, and gives each the mean of what its prices leave over the
/// terms of earlier ones.
template <class Cost>
std::vector<double> fitted_row_terms(Call& call, const Graph<Cost>& graph,
                                     const Pricing<double>& pricing) {
  struct Edge {
    int32_t line;  // columns are numbered after rows
    double price;
  };
  const int32_t lines = graph.rows + graph.columns;
  std::vector<int64_t> starts(lines + 1);
  for_each_edge(call, graph, pricing, [&](int32_t row, int32_t column, double) {
    ++starts[row];
    ++starts[graph.rows + column];
  });
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  std::vector<Edge> edges(starts.back());
  for_each_edge(call, graph, pricing, [&](int32_t row, int32_t column, double price) {
    edges[--starts[row]] = {graph.rows + column, price};
    edges[--starts[graph.rows + column]] = {row, price};
  });

  constexpr int32_t decided = -1;
  std::vector<double> terms(lines);
  std::vector<int32_t> votes(lines);
  std::vector<int32_t> queue;
  for (int32_t root = 0; root < graph.rows; ++root) {
    if (votes[root] == decided) continue;
    votes[root] = 1;
    queue.assign({root});
    for (std::size_t next = 0; next < queue.size(); ++next) {
      if (next % 65536 == 65535) call.checkpoint();
      const int32_t line = queue[next];
      terms[line] /= std::exchange(votes[line], decided);
      for (int64_t edge = starts[line]; edge < starts[line + 1]; ++edge) {
        const auto [other, price] = edges[edge];
        if (votes[other] == decided) continue;
        if (votes[other]++ == 0) queue.push_back(other);
        terms[other] += price - terms[line];
      }
    }
  }
  terms.resize(graph.rows);
  if (std::is_integral_v<Cost>) {
    for (double& term : terms) term = std::round(term);
  }
  return terms;
}

/// The dearest columns are taken to be the spare ones. One that no row can take is `far`.
inline void put_spare_columns_at_zero(std::vector<double>& v, int64_t rows) {
  std::vector<double> usable = v;
  std::erase(usable, far<double>);
  const auto last_needed = usable.begin() + std::min(rows, std::ssize(usable)) - 1;
  std::ranges::nth_element(usable, last_needed);
  for (double& dual : v) dual = std::min(dual - *last_needed, 0.0);
}

/// Gives each column its least price over `row_terms`. Returns nothing unless that bounds the total
/// more closely than columns at zero do. Some entry must be one that could be matched.
template <class Cost>
std::optional<Duals> better_start(Call& call, const Graph<Cost>& graph,
                                  const Pricing<double>& pricing,
                                  const std::vector<double>& row_terms) {
  std::vector<double> v(graph.columns, far<double>);
  for_each_edge(call, graph, pricing, [&](int32_t row, int32_t column, double price) {
    v[column] = std::min(v[column], price - row_terms[row]);
  });
  if (!is_balanced(graph.rows, graph.columns, pricing)) put_spare_columns_at_zero(v, graph.rows);

  const auto with_rows = [&](std::vector<double> columns) {
    std::vector<double> u(graph.rows, pricing.limit);
    for_each_edge(call, graph, pricing, [&](int32_t row, int32_t column, double price) {
      u[row] = std::min(u[row], price - columns[column]);
    });
    return Duals{std::move(u), std::move(columns)};
  };
  Duals start = with_rows(std::move(v));
  const double gain = start.bound() - with_rows(std::vector<double>(graph.columns)).bound();
  return gain > 0 && is_finite(gain) ? std::optional(std::move(start)) : std::nullopt;
}

}  // namespace motes::matching
