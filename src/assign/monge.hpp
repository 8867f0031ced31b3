// A matrix is Monge if, in some order of its rows and columns, no 2 × 2 block gains by crossing
// over. Its diagonal is then optimal. Products and one-dimensional transport are of this kind, and
// are the worst case of every other method.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "assign/problem.hpp"

namespace motes::matching {

struct Place {
  int32_t row;
  int32_t column;
};

using PriceLookup = std::function<std::vector<double>(std::span<const Place>)>;

struct WarmStart {
  std::vector<int32_t> column_of;
  std::vector<double> v;
};

/// A start for a square matrix whose sampled blocks are Monge, but for a little noise. Solvers
/// check it like any other.
std::optional<WarmStart> monge_start(int32_t size, const PriceLookup& prices);

}  // namespace motes::matching
