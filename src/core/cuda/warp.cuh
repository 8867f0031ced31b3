// Small warp and block primitives. All lanes of the warp, or threads of the block, must take part.
#pragma once

#include <cuda/atomic>
#include <type_traits>

#include "core/atomics.hpp"

namespace motes::cuda {

inline constexpr int warp_size = 32;
inline constexpr unsigned all_lanes = 0xffffffff;

__device__ inline int thread_in_block() { return static_cast<int>(threadIdx.x); }
__device__ inline int block_size() { return static_cast<int>(blockDim.x); }
__device__ inline int block_index() { return static_cast<int>(blockIdx.x); }
__device__ inline int lane_index() { return static_cast<int>(threadIdx.x % warp_size); }
__device__ inline int warp_in_block() { return static_cast<int>(threadIdx.x / warp_size); }
__device__ inline int64_t thread_in_grid() {
  return int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
}
__device__ inline int64_t grid_size() { return int64_t{gridDim.x} * blockDim.x; }
__device__ inline int64_t warp_in_grid() { return thread_in_grid() / warp_size; }

__device__ inline unsigned ballot(bool vote) { return __ballot_sync(all_lanes, vote); }
__device__ inline bool any_lane(bool vote) { return __any_sync(all_lanes, vote) != 0; }
__device__ inline int lowest_bit(unsigned mask) { return __ffs(static_cast<int>(mask)) - 1; }

/// How many lanes of `mask` come before this one.
__device__ inline int rank_in(unsigned mask) { return __popc(mask & ((1U << lane_index()) - 1)); }

template <class T>
__device__ T from_lane(T value, int lane) {
  return __shfl_sync(all_lanes, value, lane);
}

/// Every lane gets the result.
template <class T, class Combine>
__device__ T warp_reduce(T value, Combine combine) {
#pragma unroll
  for (int distance = warp_size / 2; distance > 0; distance /= 2) {
    value = combine(value, __shfl_xor_sync(all_lanes, value, distance));
  }
  return value;
}

template <class T>
__device__ T warp_sum(T value) {
#if __CUDA_ARCH__ >= 800
  if constexpr (std::is_integral_v<T> && sizeof(T) == 4) return __reduce_add_sync(all_lanes, value);
#endif
  return warp_reduce(value, [](T a, T b) { return a + b; });
}

template <class T>
__device__ T warp_min(T value) {
#if __CUDA_ARCH__ >= 800
  if constexpr (std::is_integral_v<T> && sizeof(T) == 4) return __reduce_min_sync(all_lanes, value);
#endif
  return warp_reduce(value, [](T a, T b) { return b < a ? b : a; });
}

template <class T>
__device__ T warp_max(T value) {
#if __CUDA_ARCH__ >= 800
  if constexpr (std::is_integral_v<T> && sizeof(T) == 4) return __reduce_max_sync(all_lanes, value);
#endif
  return warp_reduce(value, [](T a, T b) { return b > a ? b : a; });
}

/// True in the one block that gets here last, which then sees what all blocks wrote before.
/// `arrivals` starts at zero.
__device__ inline bool is_last_block(unsigned* arrivals, unsigned blocks = gridDim.x) {
  __syncthreads();
  const ::cuda::atomic_ref<unsigned, ::cuda::thread_scope_device> count(*arrivals);
  const bool last =
      threadIdx.x == 0 && count.fetch_add(1, ::cuda::memory_order_acq_rel) == blocks - 1;
  return __syncthreads_or(last) != 0;
}

/// The first step of a kernel that is launched with `Start::early`. It lets the next start early
/// too.
__device__ inline void await_previous_kernel() {
#if __CUDA_ARCH__ >= 900
  cudaGridDependencySynchronize();
  cudaTriggerProgrammaticLaunchCompletion();
#endif
}

/// Reads past this multiprocessor's cache, for values that other blocks or the host write.
template <class T>
__device__ T load_fresh(const T* address) {
  return *static_cast<const volatile T*>(address);
}

/// Polls `Call::stop_flag`, if there is one, with one answer for the whole warp.
__device__ inline bool should_stop(const int* flag) {
  return flag != nullptr && any_lane(load_fresh(flag) != 0);
}

}  // namespace motes::cuda
