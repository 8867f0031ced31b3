#pragma once

#include "core/call.hpp"
#include "sum/output.hpp"

namespace motes::sums {

/// Adds up one strip, on `threads` threads.
template <class T>
ExactSum exact_sum_on_cpu(Call& call, Strip<T> strip, int threads);

template <class T>
void sum_on_cpu(Call& call, const Layout<T>& layout, const Output& output);

/// The totals that are left to the exact kernel.
struct HardTotals {
  /// Null if there is just total 0.
  int64_t* indices;
  int64_t* count;
};

template <class T>
void exact_sums_on_gpu(Call& call, const Layout<T>& layout, HardTotals hard, const Output& output);

template <class T>
void sum_on_gpu(Call& call, const Layout<T>& layout, const Output& output);

}  // namespace motes::sums
