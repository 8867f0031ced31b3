// Writes to host memory that will not be read soon. Whole cache lines go round the cache, which
// spares reading them first.
#pragma once

#include <cstring>

#include "core/prefetch.hpp"

#ifdef __x86_64__
#include <emmintrin.h>
#endif

namespace motes {

inline void stream_bytes(void* destination, const void* source, std::size_t bytes) {
  auto* to = static_cast<char*>(destination);
  const auto* from = static_cast<const char*>(source);
#ifdef __x86_64__
  constexpr std::size_t line = 64;
  const std::size_t head = std::min(-reinterpret_cast<std::uintptr_t>(to) % line, bytes);
  std::memcpy(to, from, head);
  for (to += head, from += head, bytes -= head; bytes >= line; bytes -= line) {
    for (std::size_t part = 0; part < line / 16; ++part, to += 16, from += 16) {
      _mm_stream_si128(reinterpret_cast<__m128i*>(to),
                       _mm_loadu_si128(reinterpret_cast<const __m128i*>(from)));
    }
  }
#endif
  std::memcpy(to, from, bytes);
}

/// Other threads may see what this one has streamed only after this.
inline void finish_streaming() {
#ifdef __x86_64__
  _mm_sfence();
#endif
}

}  // namespace motes
