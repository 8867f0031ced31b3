#pragma once

#include "motes/core.hpp"

namespace motes {

/// The exact sum of `values`, rounded once, to nearest with ties to even. Nothing overflows on the
/// way. Infinities, NaN and signed zeros follow IEEE 754, and the sum of no values is +0.
float sum(View<const float, 1> values, const Context& context = {});
double sum(View<const double, 1> values, const Context& context = {});

/// The same, left on the device of `values`. With values on a GPU, this does not wait.
Array<float, 0> sum_to_array(View<const float, 1> values, const Context& context = {});
Array<double, 0> sum_to_array(View<const double, 1> values, const Context& context = {});

}  // namespace motes
