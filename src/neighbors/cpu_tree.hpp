// Searches in open space with the CPU's k-d tree.
#pragma once

#include "neighbors/searcher.hpp"

namespace motes::search {

/// Beyond this, keeping the best in order costs more than a heap would.
inline constexpr int most_in_packets = 256;

/// The problem's values must be good. No square overflows under `scale`.
template <class T>
void nearest_in_packets(Call& call, const Problem<T>& problem, int k, T scale, int32_t* indices,
                        T* distances);

/// For more dimensions than the grid has.
template <class T>
std::unique_ptr<Searcher<T>> cpu_tree_searcher(Call& call, const Problem<T>& problem);

}  // namespace motes::search
