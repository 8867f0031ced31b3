// Runs a host/device function of an index wherever the call runs. For the GPU, some .cu file must
// instantiate the template of core/cuda/for_each.cuh for that function.
#pragma once

#include <array>
#include <vector>

#include "core/atomics.hpp"
#include "core/call.hpp"

namespace motes {
namespace cuda {

template <class Function>
void for_each(const Call& call, int64_t count, const Function& function);

template <class Function>
void tally(const Call& call, int64_t count, const Function& function, int64_t* totals);

template <class Function>
double largest(Call& call, int64_t count, const Function& function);

}  // namespace cuda

inline constexpr int64_t light_grain = 1 << 15;

template <class Function>
void for_each(Call& call, int64_t count, const Function& function, int64_t grain = light_grain) {
  if constexpr (built_with_cuda) {
    if (call.on_gpu()) return cuda::for_each(call, count, function);
  }
  call.parallel_ranges(count, grain, [&](Range<int64_t> range, int) {
    const Function own = function;  // a copy, which its own stores cannot alias
    for (int64_t index = range.begin; index < range.end; ++index) own(index);
  });
}

template <std::size_t Count>
using Tallies = std::array<int64_t, Count>;

/// For a function that returns Tallies, which are added to `totals` where the call runs.
template <class Function>
void tally(Call& call, int64_t count, const Function& function, int64_t* totals) {
  if constexpr (built_with_cuda) {
    if (call.on_gpu()) return cuda::tally(call, count, function, totals);
  }
  call.parallel_ranges(count, light_grain, [&](Range<int64_t> range, int) {
    const Function own = function;
    decltype(own(0)) sums{};
    for (int64_t index = range.begin; index < range.end; ++index) {
      const auto terms = own(index);
      for (std::size_t k = 0; k < sums.size(); ++k) sums[k] += terms[k];
    }
    for (std::size_t k = 0; k < sums.size(); ++k) atomic_add(totals + k, sums[k]);
  });
}

/// For `largest`. NaN counts as infinite.
template <class T>
struct Magnitude {
  const T* values;

  MOTES_SHARED double operator()(int64_t i) const {
    const auto value = static_cast<double>(values[i]);
    return is_finite(value) ? std::abs(value) : unbounded<double>;
  }
};

/// For `largest`: positive for a set whose offsets are wrong.
struct Unsoundness {
  Sets sets;

  MOTES_SHARED double operator()(int64_t set) const {
    return sets.is_sound(static_cast<int>(set)) ? 0 : 1;
  }
};

/// The greatest value of a function that is never negative or NaN; 0 if there is none.
template <class Function>
double largest(Call& call, int64_t count, const Function& function) {
  if constexpr (built_with_cuda) {
    if (call.on_gpu()) return cuda::largest(call, count, function);
  }
  std::vector<double> found(call.threads());
  call.parallel_ranges(count, light_grain, [&](Range<int64_t> range, int worker) {
    double most = found[worker];
    for (int64_t index = range.begin; index < range.end; ++index) {
      most = std::max(most, function(index));
    }
    found[worker] = most;
  });
  return std::ranges::max(found);
}

}  // namespace motes
