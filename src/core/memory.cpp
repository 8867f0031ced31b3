#include "core/memory.hpp"

#include <cstring>
#include <fstream>
#include <optional>

#include "core/check.hpp"
#include "core/cuda/runtime.hpp"
#include "core/host_pool.hpp"

namespace motes {
namespace {

/// The first number after `label` in a file, if there is one.
std::optional<double> number_in(const char* path, std::string_view label = "") {
  std::ifstream file(path);
  for (std::string word; !label.empty() && file >> word && word != label;) {
  }
  double number = 0;
  return file >> number ? std::optional(number) : std::nullopt;
}

class DefaultAllocator final : public Allocator {
 public:
  std::shared_ptr<void> allocate(ElementType type, std::span<const int64_t> shape, Device device,
                                 CUstream_st* stream) override {
    std::size_t bytes = type.bytes;
    for (const int64_t extent : shape) {
      if (__builtin_mul_overflow(bytes, extent, &bytes))
        throw OutOfMemory("cannot allocate an array of over 2^64 bytes");
    }
    bytes = std::max<std::size_t>(bytes, 1);  // so that empty arrays have an address too
    return device.is_cuda() ? cuda::allocate(bytes, device, stream) : allocate_on_host(bytes);
  }
};

}  // namespace

bool fits_in_host_memory(double bytes) {
  if (bytes < 1 << 30) return true;  // not worth reading files for
  const double available =
      1024 * number_in("/proc/meminfo", "MemAvailable:").value_or(unbounded<double>) +
      1024 * number_in("/proc/meminfo", "SwapFree:").value_or(0);
  return bytes <= std::min(available, number_in("/sys/fs/cgroup/memory.max").value_or(available));
}

Allocator& default_allocator() {
  static DefaultAllocator allocator;
  return allocator;
}

void release_cached_memory() {
  trim_host_pool();
  cuda::trim_pools();
}

void copy_bytes(void* to, Device to_device, const void* from, Device from_device, std::size_t bytes,
                CUstream_st* stream) {
  if (bytes == 0) return;
  if (!to_device.is_cuda() && !from_device.is_cuda()) {
    std::memcpy(to, from, bytes);
    return;
  }
  const cuda::DeviceScope scope(to_device.is_cuda() ? to_device : from_device);
  if (!from_device.is_cuda()) {
    cuda::upload(to, from, bytes, stream);
  } else if (to_device.is_cuda()) {
    cuda::copy(to, from, bytes, stream);
  } else {
    cuda::require_not_capturing(stream);
    cuda::copy(to, from, bytes, stream);
    cuda::synchronize(stream);
  }
}

void synchronize(Device device, CUstream_st* stream) {
  if (!device.is_cuda()) return;
  const cuda::DeviceScope scope(device);
  cuda::synchronize(stream);
}

}  // namespace motes
