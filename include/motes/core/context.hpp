#pragma once

#include <functional>
#include <optional>

#include "motes/core/array.hpp"
#include "motes/core/device.hpp"

namespace motes {

/// How a call runs. Results always end up on the device of the input.
struct Context {
  /// Where to compute. By default, where the input lives.
  std::optional<Device> device{};
  /// GPU work is queued here, and results on a GPU are ready in this stream's order.
  CUstream_st* stream = nullptr;
  /// CPU threads; 0 means `get_threads()`.
  int threads = 0;
  /// CPU instruction set; by default `default_isa()`.
  std::optional<Isa> isa{};
  /// Supplies the results' memory; null means `default_allocator()`.
  Allocator* allocator = nullptr;
  /// Polled on the calling thread about every 50 ms. Return true to make the call throw Cancelled.
  std::function<bool()> cancelled{};
  /// Told on the calling thread, at the same pace, an estimate of the share done, from 0 to 1.
  std::function<void(double)> progress{};
};

}  // namespace motes
