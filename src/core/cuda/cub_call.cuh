#pragma once

#include "core/cuda/launch.cuh"

namespace motes::cuda {

/// CUB algorithms are called twice: to learn the size of their scratch, then to run.
template <class Algorithm>
void run_cub(const Call& call, const char* doing, Algorithm algorithm) {
  static const char identity = 0;
  prepare_to_launch(call, &identity);
  std::size_t bytes = 0;
  check(algorithm(nullptr, bytes), doing);
  const auto scratch = call.scratch<std::byte>(static_cast<int64_t>(bytes));
  check(algorithm(scratch.data(), bytes), doing);
}

}  // namespace motes::cuda
