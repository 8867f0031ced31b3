#pragma once

#include "core/call.hpp"

namespace motes::sums {

// `values` is not empty.
template <class T>
T sum_on_cpu(Call& call, View<const T, 1> values);

template <class T>
void sum_on_gpu(Call& call, View<const T, 1> values, T* result);

}  // namespace motes::sums
