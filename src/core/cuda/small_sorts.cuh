// Sorts in place, for a thread or a warp that has a short list to itself.
#pragma once

#include "core/cuda/warp.cuh"

namespace motes::cuda {

/// Shell's method.
__device__ inline void sort_by_thread(int32_t* values, int count) {
  for (int gap = count; gap > 1;) {
    gap = gap < 8 ? 1 : gap / 3;
    for (int i = gap; i < count; ++i) {
      const int32_t value = values[i];
      int place = i;
      for (; place >= gap && values[place - gap] > value; place -= gap) {
        values[place] = values[place - gap];
      }
      values[place] = value;
    }
  }
}

/// A bitonic network with every comparison ascending, which sorts any length in place.
__device__ inline void sort_by_warp(int32_t* values, int count) {
  const auto exchange = [&](int64_t half, int64_t partner_bits) {
    for (int64_t pair = lane_index();; pair += warp_size) {
      const int64_t low = 2 * pair - (pair & (half - 1));
      if (low >= count) break;
      const int64_t high = low ^ partner_bits;
      if (high < count && values[high] < values[low]) {
        const int32_t smaller = values[high];
        values[high] = values[low];
        values[low] = smaller;
      }
    }
    __syncwarp();
  };
  for (int64_t sorted = 1; sorted < count; sorted *= 2) {
    exchange(sorted, 2 * sorted - 1);
    for (int64_t half = sorted / 2; half > 0; half /= 2) exchange(half, half);
  }
}

}  // namespace motes::cuda
