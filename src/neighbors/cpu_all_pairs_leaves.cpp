#include "neighbors/cpu_all_pairs_leaves.hpp"

#include "core/simd.hpp"

namespace motes::search {
namespace {

using simd::Mask;
using simd::Vec;

constexpr int lanes = simd::lanes<float>;

MOTES_SHARED Vec<int32_t> steps_back(const ImageBlocks& blocks, const Asker& asker, int k, int at) {
  return __builtin_convertvector(simd::load(blocks.along[k] + at) + asker.lead[k], Vec<int32_t>);
}

template <bool Periodic>
MOTES_SHARED Vec<float> squared_distances(const ImageBlocks& blocks, const Asker& asker, int at) {
  Vec<float> gap[3];
  for (int axis = 0; axis < 3; ++axis)
    gap[axis] = asker.at[axis] - simd::load(blocks.at[axis] + at);
  for (int k = 0; Periodic && k < 3; ++k) {
    const auto steps = __builtin_convertvector(steps_back(blocks, asker, k, at), Vec<float>);
    for (int axis = 0; axis < 3; ++axis) {
      gap[axis] = simd::rough_fma(steps, simd::broadcast(blocks.periods[k][axis]), gap[axis]);
    }
  }
  return simd::rough_fma(gap[0], gap[0], simd::rough_fma(gap[1], gap[1], square(gap[2])));
}

/// Takes copies, which the stores cannot alias.
template <bool Periodic>
MOTES_SHARED Marks mark_all(const ImageBlocks blocks, const Asker asker, MaskWord* hits,
                            MaskWord* doubts) {
  const Range<int32_t> left_out = asker.left_out;
  const int skipped = left_out.begin == 0 ? left_out.end / word_bits : 0;
  for (int word = 0; word < skipped; ++word) hits[word] = doubts[word] = 0;
  int count = 0;
  Mask any_doubts = 0;
  for (int word = skipped; word < blocks.words; ++word) {
    const int first = word * word_bits;
    Mask in = 0;
    Mask near = 0;
#pragma GCC unroll 4
    for (int part = 0; part < word_bits; part += lanes) {
      const Vec<float> squares = squared_distances<Periodic>(blocks, asker, first + part);
      in |= simd::less(squares, simd::broadcast(asker.surely_in)) << part;
      near |= simd::less_equal(squares, simd::broadcast(asker.surely_out)) << part;
    }
    hits[word] = static_cast<MaskWord>(in);
    doubts[word] = static_cast<MaskWord>(near ^ in);
    count += simd::count(in);
    any_doubts |= near ^ in;
  }
  if (const int word = (left_out.end - 1) / word_bits; left_out.size() > 0) {
    const Mask out = simd::first_lanes(left_out.end - word * word_bits) &
                     ~simd::first_lanes(std::max(left_out.begin - word * word_bits, 0));
    count -= simd::count(hits[word] & out);
    hits[word] &= ~out;
    doubts[word] &= ~out;
  }
  return {count, any_doubts != 0};
}

Marks mark(const ImageBlocks& blocks, const Asker& asker, MaskWord* hits, MaskWord* doubts) {
  return blocks.is_periodic ? mark_all<true>(blocks, asker, hits, doubts)
                            : mark_all<false>(blocks, asker, hits, doubts);
}

int select(const ImageBlocks& shared_blocks, const Asker& shared_asker, const MaskWord* marks,
           FoundPairs found, int count) {
  const ImageBlocks blocks = shared_blocks;
  const Asker asker = shared_asker;
  for (int at = 0; at < blocks.words * word_bits; at += lanes) {
    const Mask mask = marks[at / word_bits] >> at % word_bits & simd::first_lanes(lanes);
    simd::store_compressed(found.rows + count, simd::load(blocks.rows + at), mask);
    for (int k = 0; blocks.is_periodic && k < 3; ++k) {
      const Vec<int32_t> shifts =
          simd::load(blocks.shifts[k] + at) - steps_back(blocks, asker, k, at) - asker.shift[k];
      simd::store_compressed(found.shifts[k] + count, shifts, mask);
    }
    count += simd::count(mask);
  }
  return count;
}

void interleave_shifts(FoundPairs found, int count, int32_t* __restrict shifts) {
  for (int64_t i = 0; i < count; ++i) {
    for (int k = 0; k < 3; ++k) shifts[3 * i + k] = found.shifts[k][i];
  }
}

}  // namespace

template <Isa>
AllPairsLeaves AllPairsLeaves::build() {
  return {search::mark, search::select, search::interleave_shifts};
}

template AllPairsLeaves AllPairsLeaves::build<simd::isa>();

}  // namespace motes::search
