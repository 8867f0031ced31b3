#pragma once

#include "core/cuda/mailbox.cuh"
#include "core/cuda/warp.cuh"
#include "core/for_each.hpp"

namespace motes::cuda {

inline Shape strided_shape(const Call& call, int64_t count, int blocks_per_multiprocessor) {
  Shape shape = thread_per_item(count);
  shape.blocks = std::min<int64_t>(
      shape.blocks, blocks_per_multiprocessor * limits(call.device()).multiprocessors);
  return shape;
}

template <class Function>
__global__ void apply(int64_t count, const __grid_constant__ Function function) {
  for (int64_t index = thread_in_grid(); index < count; index += grid_size()) function(index);
}

template <class Function>
void for_each(const Call& call, int64_t count, const Function& function) {
  launch(call, apply<Function>, strided_shape(call, count, 256), count, function);
}

template <class Function>
__global__ void find_largest(int64_t count, const __grid_constant__ Function function,
                             long long* key) {
  double most = 0;
  for (int64_t index = thread_in_grid(); index < count; index += grid_size()) {
    most = fmax(most, function(index));
  }
  most = warp_max(most);
  if (lane_index() == 0 && to_ordered(most) > load_fresh(key)) atomicMax(key, to_ordered(most));
}

template <class Function>
double largest(Call& call, int64_t count, const Function& function) {
  const auto key = zeroed_scratch<long long>(call, 1);
  launch(call, find_largest<Function>, strided_shape(call, count, 4), count, function, key.data());
  return from_ordered(fetch(call, key.data()));
}

}  // namespace motes::cuda
