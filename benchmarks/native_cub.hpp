// Functions that queue CUB's sums, with all memory allocated beforehand.
#pragma once

#include <functional>

#include "motes/core.hpp"

template <class T>
std::function<std::size_t()> cub_sum(motes::View<const T, 1> values);

template <class T>
std::function<std::size_t()> cub_segmented_sum(motes::View<const T, 1> values,
                                               motes::View<const std::int64_t, 1> offsets);
