// The float32 filter of the search of all pairs. A point's images are not listed round the cell,
// but as a short block of steps along each cell vector, which each query moves back to where it can
// reach. With a radius under half the cell, a block is one image.
#pragma once

#include "neighbors/cpu_leaves.hpp"

namespace motes::search {

/// One set's candidates, by row and then by step, padded to whole words. Lengths are in units of
/// the longest reach.
struct ImageBlocks {
  float* at[3];
  float* along[3];  // of the point, in cell vectors, from 0 to 1
  int32_t* rows;
  int32_t* shifts[3];
  int words;
  bool is_periodic;
  float periods[3][3];
};

/// A query among those candidates.
struct Asker {
  float at[3];
  /// Added to a candidate's `along`, this has the steps back as its whole part.
  float lead[3];
  int32_t shift[3];
  float surely_in;  // squared distances
  float surely_out;
  Range<int32_t> left_out;
};

struct Marks {
  int hits;
  bool has_doubts;
};

/// Pairs, with a plane for each component of the shift.
struct FoundPairs {
  int32_t* rows;
  int32_t* shifts[3];
};

struct AllPairsLeaves {
  /// Marks the sure hits, and the candidates that need the exact test.
  Marks (*mark)(const ImageBlocks& blocks, const Asker& asker, MaskWord* hits, MaskWord* doubts);
  /// Appends the marked pairs after the first `count`, and returns the new count. It may write
  /// `most_lanes` further.
  int (*select)(const ImageBlocks& blocks, const Asker& asker, const MaskWord* marks,
                FoundPairs found, int count);
  void (*interleave_shifts)(FoundPairs found, int count, int32_t* shifts);

  template <Isa>
  static AllPairsLeaves build();
};

}  // namespace motes::search
