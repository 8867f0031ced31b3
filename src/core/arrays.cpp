#include "core/arrays.hpp"

#include <cstring>
#include "core/counting_sort.hpp"
#include "core/cuda/algorithms.hpp"

namespace motes {

void set_bytes(const Call& call, void* to, int byte, std::size_t bytes) {
  if (call.on_gpu()) {
    cuda::fill_bytes(to, byte, bytes, call.stream());
  } else {
    std::memset(to, byte, bytes);
  }
}

std::vector<int64_t> offsets_on_host(Call& call, Sets sets) {
  if (sets.offsets == nullptr) return {0, sets.rows};
  std::vector<int64_t> offsets(sets.count + 1);
  copy_bytes(offsets.data(), Device::cpu(), sets.offsets, call.device(),
             offsets.size() * sizeof(int64_t), call.stream());
  return offsets;
}

Array<int32_t, 1> select_flagged(Call& call, View<const int32_t, 1> values, const bool* flags) {
  const auto selected = call.scratch<int32_t>(values.size());
  int64_t count = 0;
  if (!call.on_gpu()) {
    for (int64_t i = 0; i < values.size(); ++i) {
      selected[count] = values[i];
      count += flags[i] ? 1 : 0;
    }
  } else if constexpr (built_with_cuda) {
    if (!values.empty()) count = cuda::select_flagged(call, values, flags, selected.data());
  }
  return {{selected.data(), {count}, call.device()}, selected.memory()};
}

Array<int32_t, 1> sort_by_key(Call& call, View<const uint64_t, 1> keys, const int32_t* values,
                              int key_bits) {
  if constexpr (built_with_cuda) {
    if (call.on_gpu()) return cuda::sort_by_key(call, keys, values, key_bits);
  }
  constexpr int digit_bits = 11;
  struct Item {
    uint64_t key;
    int32_t value;
  };
  auto items = call.scratch<Item>(keys.size());
  auto next = call.scratch<Item>(keys.size());
  for (int64_t i = 0; i < keys.size(); ++i) items[i] = {keys[i], values[i]};
  for (int shift = 0; shift < key_bits; shift += digit_bits) {
    parallel_counting_sort(
        call, keys.size(), 1 << digit_bits,
        [&](int32_t i) { return items[i].key >> shift & ((1 << digit_bits) - 1); },
        [&](int32_t from, int32_t to) { next[to] = items[from]; });
    std::swap(items, next);
  }
  auto sorted = call.scratch<int32_t>(keys.size());
  std::ranges::transform(items, sorted.begin(), &Item::value);
  return sorted;
}

}  // namespace motes
