// The memory of a sparse search, on the call's device.
#pragma once

#include "assign/sparse.hpp"
#include "core/for_each.hpp"
#include "core/memory.hpp"

namespace motes::matching {

template <class Dual>
SearchSpace<Dual> cleared_space(Call& call, int32_t rows, int32_t columns, Holdings& holdings) {
  const SearchSpace<Dual> space{
      {holdings.allocate<int32_t>(call, rows), holdings.allocate<int32_t>(call, columns),
       holdings.allocate<Dual>(call, columns)},
      holdings.allocate<Dual>(call, rows),
      holdings.allocate<Dual>(call, columns),
      holdings.allocate<Reached<Dual>>(call, columns),
      holdings.allocate<HeapEntry<Dual>>(call, rows),
      rows};
  for_each(call, std::max(rows, columns), ClearSpace<Dual>{space, rows, columns});
  return space;
}

}  // namespace motes::matching
