#pragma once

#include "motes/core/device.hpp"

namespace motes {

/// An engine's innermost CPU loops are its leaves: a table of function pointers whose `build<isa>`
/// is defined in a file that is compiled once for each instruction set.
template <class Leaves>
Leaves leaves_for([[maybe_unused]] Isa isa) {
#ifdef __x86_64__
  if (isa == Isa::avx512) return Leaves::template build<Isa::avx512>();
  if (isa == Isa::avx2) return Leaves::template build<Isa::avx2>();
#endif
  return Leaves::template build<Isa::baseline>();
}

/// The most 4-byte lanes in any vector. Leaves may read and write this far past a buffer's end.
inline constexpr int most_lanes = 16;

}  // namespace motes
