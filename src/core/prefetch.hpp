#pragma once

#include "core/portable.hpp"

namespace motes {

enum class Cache : std::uint8_t { second_level = 2, first_level = 3 };

template <Cache cache = Cache::first_level>
MOTES_SHARED void prefetch(const void* address) {
  __builtin_prefetch(address, 0, static_cast<int>(cache));
  asm volatile("");  // or GCC deletes a function or loop that does nothing else
}

}  // namespace motes
