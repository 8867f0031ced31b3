#include "core/cuda/runtime.hpp"
#include "motes/core/error.hpp"

namespace motes::cuda {
namespace {

[[noreturn]] void refuse() { throw DeviceError(availability().why_none); }

}  // namespace

Availability availability() {
  return {.why_none = "motes was built without CUDA; reinstall it with nvcc on the PATH"};
}

int current_device() { refuse(); }
int DeviceScope::enter(int) { refuse(); }
void DeviceScope::leave(int) noexcept {}
std::shared_ptr<void> allocate(std::size_t, Device, CUstream_st*) { refuse(); }
void trim_pools() {}
void copy(void*, const void*, std::size_t, CUstream_st*) { refuse(); }
void upload(void*, const void*, std::size_t, CUstream_st*) { refuse(); }
void require_not_capturing(CUstream_st*) { refuse(); }
bool is_capturing(CUstream_st*) { refuse(); }
void fill_bytes(void*, int, std::size_t, CUstream_st*) { refuse(); }
void synchronize(CUstream_st*) { refuse(); }
void wait_for_stream(const Call&) { refuse(); }
Event record_event(CUstream_st*) { refuse(); }
void raise_flag(int*, const Event&) { refuse(); }

}  // namespace motes::cuda
