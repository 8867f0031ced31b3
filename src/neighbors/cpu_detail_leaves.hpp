#pragma once

#include "core/dispatch.hpp"
#include "neighbors/columns.hpp"

namespace motes::search {

template <class T>
struct DetailLeaves {
  /// As `RowWriter`, in two or three dimensions. It may write `most_lanes` past the end of each
  /// column but the indices, which may be `images`.
  void (*write)(const PairGeometry<T>& geometry, int32_t row, int32_t home_image,
                const int32_t* images, int count, const Columns<T>& to);

  template <Isa>
  static DetailLeaves build();
};

}  // namespace motes::search
