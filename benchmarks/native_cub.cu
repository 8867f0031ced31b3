#include <cub/device/device_reduce.cuh>
#include <memory>
#include <stdexcept>

#include "native_cub.hpp"

template <class T>
std::function<void()> cub_sum(motes::View<const T, 1> values) {
  const auto allocate = [&](std::size_t bytes) {
    return motes::default_allocator()
        .array<char, 1>({static_cast<std::int64_t>(bytes)}, values.device())
        .memory();
  };
  const auto reduce = [values, total = allocate(sizeof(T))](void* scratch, std::size_t bytes) {
    if (cub::DeviceReduce::Sum(scratch, bytes, values.data(), static_cast<T*>(total.get()),
                               values.size()) != cudaSuccess) {
      throw std::runtime_error("CUB failed");
    }
    return bytes;
  };
  const std::size_t bytes = reduce(nullptr, 0);
  return [reduce, bytes, scratch = allocate(bytes)] { reduce(scratch.get(), bytes); };
}

template std::function<void()> cub_sum(motes::View<const float, 1>);
template std::function<void()> cub_sum(motes::View<const double, 1>);
