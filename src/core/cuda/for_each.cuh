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
__global__ void add_tallies(int64_t count, const __grid_constant__ Function function,
                            int64_t* totals) {
  decltype(function(0)) sums{};
  for (int64_t index = thread_in_grid(); index < count; index += grid_size()) {
    const auto terms = function(index);
    for (std::size_t k = 0; k < sums.size(); ++k) sums[k] += terms[k];
  }
  for (std::size_t k = 0; k < sums.size(); ++k) {
    const int64_t sum = warp_sum(sums[k]);
    if (lane_index() == 0 && sum != 0) atomic_add(totals + k, sum);
  }
}

template <class Function>
void tally(const Call& call, int64_t count, const Function& function, int64_t* totals) {
  launch(call, add_tallies<Function>, strided_shape(call, count, 8), count, function, totals);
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
