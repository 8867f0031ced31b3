#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_scan.cuh>
#include <cub/device/device_select.cuh>

#include "core/cuda/algorithms.hpp"
#include "core/cuda/cub_call.cuh"
#include "core/cuda/for_each.cuh"

namespace motes::cuda {
namespace {

template <class Sum>
void scan(const Call& call, const int32_t* values, Sum* sums, int64_t count) {
  run_cub(call, "scanning", [&](void* scratch, std::size_t& bytes) {
    return cub::DeviceScan::ExclusiveScan(scratch, bytes, values, sums, ::cuda::std::plus<Sum>{},
                                          Sum{0}, count, call.stream());
  });
}

}  // namespace

int64_t read(Call& call, const int64_t* value) { return fetch(call, value); }

void exclusive_sum(const Call& call, const int32_t* values, int32_t* sums, int64_t count) {
  scan(call, values, sums, count);
}

void exclusive_sum(const Call& call, const int32_t* values, int64_t* sums, int64_t count) {
  scan(call, values, sums, count);
}

int64_t select_flagged(Call& call, View<const int32_t, 1> values, const bool* flags,
                       int32_t* selected) {
  const auto count = call.scratch<int64_t>(1);
  run_cub(call, "selecting", [&](void* scratch, std::size_t& bytes) {
    return cub::DeviceSelect::Flagged(scratch, bytes, values.data(), flags, selected, count.data(),
                                      values.size(), call.stream());
  });
  return fetch(call, count.data());
}

Array<int32_t, 1> sort_by_key(const Call& call, View<const uint64_t, 1> keys, const int32_t* values,
                              int key_bits) {
  const auto sorted_keys = call.scratch<uint64_t>(keys.size());
  auto sorted_values = call.scratch<int32_t>(keys.size());
  run_cub(call, "sorting", [&](void* scratch, std::size_t& bytes) {
    return cub::DeviceRadixSort::SortPairs(scratch, bytes, keys.data(), sorted_keys.data(), values,
                                           sorted_values.data(), static_cast<int>(keys.size()), 0,
                                           key_bits, call.stream());
  });
  return sorted_values;
}

template double largest(Call&, int64_t, const Unsoundness&);
template double largest(Call&, int64_t, const Magnitude<float>&);
template double largest(Call&, int64_t, const Magnitude<double>&);
template double largest(Call&, int64_t, const Magnitude<int64_t>&);

}  // namespace motes::cuda
