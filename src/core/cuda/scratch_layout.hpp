#pragma once

#include <cstddef>
#include <utility>

#include "core/call.hpp"

namespace motes::cuda {

/// A pointer to set, and the number of elements that it needs.
template <class T>
struct Part {
  T*& pointer;
  int64_t count;

  int64_t bytes() const { return round_up(count * int64_t{sizeof(T)}, Allocator::alignment); }
};

template <class T, class Count>
Part(T*&, Count) -> Part<T>;

/// Serves all parts from one allocation: each costs a microsecond, which small inputs notice.
template <class... Types>
Array<std::byte, 1> allocate_together(const Call& call, Part<Types>... parts) {
  auto memory = call.scratch<std::byte>((parts.bytes() + ...));
  std::byte* next = memory.data();
  ((parts.pointer = reinterpret_cast<Types*>(std::exchange(next, next + parts.bytes()))), ...);
  return memory;
}

}  // namespace motes::cuda
