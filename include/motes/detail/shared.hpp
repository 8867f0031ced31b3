#pragma once

#include <cstdint>

// Marks code that runs on the host and on the GPU. It is always inlined, so that no AVX copy of a
// shared function can reach a baseline caller.
#ifdef __CUDACC__
#define MOTES_SHARED __host__ __device__ __forceinline__
#else
#define MOTES_SHARED inline __attribute__((always_inline))
#endif

namespace motes {

/// A half-open range of indices.
template <class Index>
struct Range {
  Index begin = 0;
  Index end = 0;

  MOTES_SHARED Index size() const { return end - begin; }
  MOTES_SHARED bool contains(Index index) const { return begin <= index && index < end; }
};

namespace detail {

/// How the rows of a batch divide into sets.
struct Sets {
  const std::int64_t* offsets;  // null for a single set
  std::int32_t count;
  std::int64_t rows;

  MOTES_SHARED Range<std::int64_t> rows_of(int set) const {
    if (offsets == nullptr) return {0, rows};
    return {offsets[set], offsets[set + 1]};
  }

  /// Whether this set's bounds are in order, and the first and last are where they must be.
  MOTES_SHARED bool is_sound(int set) const {
    const Range<std::int64_t> own = rows_of(set);
    return own.begin <= own.end && (set > 0 || own.begin == 0) &&
           (set < count - 1 || own.end == rows);
  }

  MOTES_SHARED int set_of(std::int64_t row) const {
    int set = 0;
    for (int width = count; width > 1; width -= width / 2) {
      set += offsets[set + width / 2] <= row ? width / 2 : 0;
    }
    return set;
  }
};

}  // namespace detail
}  // namespace motes
