// Checked calls and launches on a call's stream.
#pragma once

#include <cuda_runtime.h>

#include <utility>

#include "core/call.hpp"

namespace motes::cuda {

/// Throws OutOfMemory or DeviceError unless `status` is success.
void check(cudaError_t status, const char* doing);

struct DeviceLimits {
  int multiprocessors;
  int shared_bytes_per_block;
  bool starts_early;
};

const DeviceLimits& limits(Device device);

/// Lets `kernel` ask for all the shared memory that a block can have, and returns how much that is
/// beyond its static share.
int unlock_shared_memory(const void* kernel, Device device);

template <class... Parameters>
int unlock_shared_memory(void (*kernel)(Parameters...), Device device) {
  return unlock_shared_memory(reinterpret_cast<const void*>(kernel), device);
}

/// Polls a call's stream, and stays open to cancellation.
class Waiter {
 public:
  explicit Waiter(const Call& call) : call_(call) {}

  std::chrono::nanoseconds waited() const { return std::chrono::steady_clock::now() - start_; }
  /// Takes the answer to a query of a stream or an event.
  bool is_done(cudaError_t status) const;

 private:
  const Call& call_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

/// CUDA loads a kernel at its first launch, and for that may wait for those that are running, deaf
/// to Ctrl-C. So behind a long kernel we do that waiting ourselves.
void prepare_to_launch(const Call& call, const void* kernel);

enum class Start : std::uint8_t {
  in_order,
  /// While the previous kernel is ending, which hides about 2 µs. See `await_previous_kernel`.
  early,
  /// All blocks at once, so that the kernel may synchronise the grid.
  together
};

struct Shape {
  int64_t blocks;
  int threads;
  std::size_t shared_bytes = 0;
  int layers = 1;  // along y
  Start start = Start::in_order;
};

/// A thread for each of `count` items.
inline Shape thread_per_item(int64_t count, int threads = 256) {
  return {.blocks = ceil_div(count, threads), .threads = threads};
}

inline Shape early(Shape shape) {
  shape.start = Start::early;
  return shape;
}

/// How many blocks of `kernel` the device runs at once.
template <class... Parameters>
int resident_blocks(const Call& call, void (*kernel)(Parameters...), int threads) {
  int per_multiprocessor = 0;
  check(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&per_multiprocessor, kernel, threads, 0),
        "sizing a grid");
  return per_multiprocessor * limits(call.device()).multiprocessors;
}

template <class... Parameters, class... Arguments>
void launch(const Call& call, void (*kernel)(Parameters...), Shape shape,
            Arguments&&... arguments) {
  if (shape.blocks == 0) return;
  if (shape.blocks > unbounded<int32_t>) throw DeviceError("the work does not fit in a CUDA grid");
  prepare_to_launch(call, reinterpret_cast<const void*>(kernel));
  constexpr std::size_t shared_without_asking = 32 << 10;  // of 48 KB, some of which may be static
  if (shape.shared_bytes > shared_without_asking) unlock_shared_memory(kernel, call.device());
  cudaLaunchAttribute start{};
  if (shape.start == Start::together) {
    start.id = cudaLaunchAttributeCooperative;
    start.val.cooperative = 1;
  } else if (shape.start == Start::early && limits(call.device()).starts_early) {
    start.id = cudaLaunchAttributeProgrammaticStreamSerialization;
    start.val.programmaticStreamSerializationAllowed = 1;
  }
  const cudaLaunchConfig_t config{.gridDim = dim3(shape.blocks, shape.layers),
                                  .blockDim = static_cast<unsigned>(shape.threads),
                                  .dynamicSmemBytes = shape.shared_bytes,
                                  .stream = call.stream(),
                                  .attrs = &start,
                                  .numAttrs = start.id == cudaLaunchAttributeIgnore ? 0U : 1U};
  check(cudaLaunchKernelEx(&config, kernel, std::forward<Arguments>(arguments)...),
        "launching a kernel");
}

template <class T, int Rank>
void fill_bytes(const Call& call, const View<T, Rank>& view, int byte) {
  fill_bytes(view.data(), byte, view.bytes(), call.stream());
}

template <class T>
Array<T, 1> zeroed_scratch(const Call& call, int64_t count) {
  auto array = call.scratch<T>(count);
  fill_bytes(call, array, 0);
  return array;
}

}  // namespace motes::cuda
