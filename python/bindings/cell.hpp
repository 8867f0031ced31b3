#pragma once

#include "bindings.hpp"
#include "motes/neighbors.hpp"

namespace motes::python {

/// `periodic` has a bit for each cell vector.
template <class T>
std::optional<Cell<T>> cell_of(const OptionalInput& cell, unsigned periodic) {
  if (!cell) return std::nullopt;
  typename Cell<T>::Flags flags{};
  for (std::size_t axis = 0; axis < flags.size(); ++axis) flags[axis] = (periodic >> axis & 1) != 0;
  if (cell->ndim() < 1 || cell->ndim() > 3) {
    throw InvalidArgument("cell must have shape (d,), (d, d) or (sets, d, d)");
  }
  if (cell->ndim() == 1) return Cell<T>::box(view_of<T, 1>(*cell, "cell"), flags);
  if (cell->ndim() == 3) return Cell<T>::per_set(view_of<T, 3>(*cell, "cell"), flags);
  return Cell<T>::vectors(view_of<T, 2>(*cell, "cell"), flags);
}

}  // namespace motes::python
