// The CUDA runtime as plain C++ sees it. runtime.cu implements it; absent.cpp stands in for it in a
// build without CUDA.
#pragma once

#include <cstddef>
#include <memory>
#include <string>

#include "motes/core/device.hpp"

struct CUevent_st;

namespace motes {
class Call;
}

namespace motes::cuda {

struct Availability {
  int count = 0;
  std::string why_none{};
};

Availability availability();

/// The calling thread's GPU. Throws DeviceError if there is none.
int current_device();

/// Makes a GPU current while it lives, or throws DeviceError. Does nothing for the CPU.
class DeviceScope {
 public:
  explicit DeviceScope(Device device) {
    if (device.is_cuda()) previous_ = enter(device.index);
  }
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;
  ~DeviceScope() {
    if (previous_ != unchanged) leave(previous_);
  }

 private:
  static constexpr int unchanged = -1;
  static int enter(int index);
  static void leave(int previous) noexcept;

  int previous_ = unchanged;
};

/// Memory from the device's pool, allocated and later freed in the order of `stream`.
std::shared_ptr<void> allocate(std::size_t bytes, Device device, CUstream_st* stream);
void trim_pools();
bool is_capturing(CUstream_st* stream);
void require_not_capturing(CUstream_st* stream);

void copy(void* to, const void* from, std::size_t bytes, CUstream_st* stream);
/// Copies from host memory that may be reused as soon as this returns. Small copies, and all that
/// are captured in a graph, travel as kernel arguments and do not wait.
void upload(void* to, const void* from, std::size_t bytes, CUstream_st* stream);
void fill_bytes(void* to, int byte, std::size_t bytes, CUstream_st* stream);
void synchronize(CUstream_st* stream);
/// Waits for the work queued so far, and stays open to cancellation.
void wait_for_stream(const Call& call);

/// Stands for the work queued on `stream` so far.
using Event = std::shared_ptr<CUevent_st>;
Event record_event(CUstream_st* stream);

/// Sets a word on the GPU to nonzero once it is `cleared`, without waiting for later kernels.
void raise_flag(int* flag, const Event& cleared);

}  // namespace motes::cuda
