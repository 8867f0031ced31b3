// Device-wide CUB algorithms, behind plain functions because CUB compiles slowly.
#pragma once

#include "core/call.hpp"

namespace motes::cuda {

int64_t read(Call& call, const int64_t* value);

/// sums[i] = values[0] + … + values[i − 1]. With equal types, the two may be the same array.
void exclusive_sum(const Call& call, const int32_t* values, int32_t* sums, int64_t count);
void exclusive_sum(const Call& call, const int32_t* values, int64_t* sums, int64_t count);

/// Copies the values whose flag is set, in order, and waits to return how many there are.
int64_t select_flagged(Call& call, View<const int32_t, 1> values, const bool* flags,
                       int32_t* selected);

/// Sorts `values` by `keys`, stably.
Array<int32_t, 1> sort_by_key(const Call& call, View<const uint64_t, 1> keys, const int32_t* values,
                              int key_bits);

}  // namespace motes::cuda
