// Operations on lists of row numbers, on either device.
#pragma once

#include "core/arrays.hpp"
#include "core/memory.hpp"
#include "mean_shift/backends.hpp"

namespace motes::shift {

using List = Array<int32_t, 1>;

/// The rows that have weight; all of them if `weights` is null.
List weighted_rows(Call& call, int64_t rows, const double* weights);

/// Flags the first of each run of equal rows in `list`, and points the `leaders` of all at it.
/// With `stages`, seeds that have stopped are left out.
Array<bool, 1> flag_distinct(Call& call, Rows rows, View<const int32_t, 1> list, int32_t* leaders,
                             const Stage* stages = nullptr);

/// How a list that is ordered by set divides into sets. Its offsets are null if those of `sets`
/// are.
Sets sets_in(Call& call, Sets sets, View<const int32_t, 1> list, Holdings& holdings);

List along_curve(Call& call, Rows rows, View<const int32_t, 1> list);

Rows allocate_rows(const Call& call, Sets sets, int width, Holdings& holdings);

/// Room for the support of `sets`, with the padding that the CPU's vectors need.
Support allocate_support(const Call& call, Sets sets, int width, Summing summing,
                         Holdings& holdings);

}  // namespace motes::shift
