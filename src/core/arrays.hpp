// Whole-array steps that run wherever the call does.
#pragma once

#include "core/call.hpp"

namespace motes {

void set_bytes(const Call& call, void* to, int byte, std::size_t bytes);

template <class T>
Array<T, 1> scratch_of_bytes(const Call& call, int64_t count, int byte) {
  auto array = call.scratch<T>(count);
  set_bytes(call, array.data(), byte, array.bytes());
  return array;
}

/// The offsets of `sets` on the host, null or not.
std::vector<int64_t> offsets_on_host(Call& call, Sets sets);

/// The values whose flag is set, in order.
Array<int32_t, 1> select_flagged(Call& call, View<const int32_t, 1> values, const bool* flags);

/// `values` in the order of their keys, with ties left as they were.
Array<int32_t, 1> sort_by_key(Call& call, View<const uint64_t, 1> keys, const int32_t* values,
                              int key_bits);

}  // namespace motes
