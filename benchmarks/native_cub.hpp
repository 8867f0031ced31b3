#pragma once

#include <functional>

#include "motes/core.hpp"

/// A function that queues `cub::DeviceReduce::Sum`, with its scratch allocated beforehand.
template <class T>
std::function<void()> cub_sum(motes::View<const T, 1> values);
