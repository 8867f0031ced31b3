#include <cub/device/device_reduce.cuh>
#include <cub/device/device_segmented_reduce.cuh>
#include <memory>
#include <stdexcept>

#include "native_cub.hpp"

namespace {

using motes::View;

/// `algorithm` takes the scratch, its size and the totals.
template <class T, class Algorithm>
std::function<std::size_t()> prepared(motes::Device device, std::int64_t totals,
                                      Algorithm algorithm) {
  const auto allocate = [&](std::size_t bytes) {
    return motes::default_allocator()
        .array<char, 1>({static_cast<std::int64_t>(bytes)}, device)
        .memory();
  };
  const auto reduce = [algorithm, out = allocate(totals * sizeof(T))](void* scratch,
                                                                      std::size_t bytes) {
    if (algorithm(scratch, bytes, static_cast<T*>(out.get())) != cudaSuccess)
      throw std::runtime_error("CUB failed");
    return bytes;
  };
  const std::size_t bytes = reduce(nullptr, 0);
  return [reduce, bytes, scratch = allocate(bytes)] { return reduce(scratch.get(), bytes); };
}

}  // namespace

template <class T>
std::function<std::size_t()> cub_sum(View<const T, 1> values) {
  return prepared<T>(values.device(), 1, [=](void* scratch, std::size_t& bytes, T* total) {
    return cub::DeviceReduce::Sum(scratch, bytes, values.data(), total, values.size());
  });
}

template <class T>
std::function<std::size_t()> cub_segmented_sum(View<const T, 1> values,
                                               View<const std::int64_t, 1> offsets) {
  const std::int64_t count = offsets.size() - 1;
  return prepared<T>(values.device(), count, [=](void* scratch, std::size_t& bytes, T* totals) {
    return cub::DeviceSegmentedReduce::Sum(scratch, bytes, values.data(), totals, count,
                                           offsets.data(), offsets.data() + 1);
  });
}

template std::function<std::size_t()> cub_sum(View<const float, 1>);
template std::function<std::size_t()> cub_sum(View<const double, 1>);
template std::function<std::size_t()> cub_segmented_sum(View<const float, 1>,
                                                        View<const std::int64_t, 1>);
template std::function<std::size_t()> cub_segmented_sum(View<const double, 1>,
                                                        View<const std::int64_t, 1>);
