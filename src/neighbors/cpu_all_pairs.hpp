#pragma once

#include "neighbors/searcher.hpp"

namespace motes::search {

/// Tests all pairs of each set, which for small sets beats building their grids. Null where it
/// would not, or past three dimensions.
template <class T>
std::unique_ptr<Searcher<T>> cpu_all_pairs_if_faster(Call& call, const Problem<T>& problem);

}  // namespace motes::search
