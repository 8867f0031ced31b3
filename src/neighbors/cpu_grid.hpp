#pragma once

#include "core/memory.hpp"
#include "neighbors/plan.hpp"

namespace motes::search {

/// Throws if the values are bad.
template <class T>
std::vector<Survey> survey_sets(Call& call, const Problem<T>& problem);

/// Builds the grid, or throws if the values are bad.
template <class T>
GridSearch<T> build_on_cpu(Call& call, const Problem<T>& problem, Holdings& holdings);

/// Fills in the coordinates of sites from their images.
template <class T>
void locate_on_cpu(Call& call, const GridSearch<T>& search, const Cloud<T>& cloud,
                   const Sites<T>& sites);

}  // namespace motes::search
