#pragma once

#include "core/dispatch.hpp"
#include "neighbors/group.hpp"

namespace motes::search {

/// A bit for each of 16 consecutive sites or candidates, whatever the vector width.
using MaskWord = std::uint16_t;
inline constexpr int word_bits = 16;

struct SiteRuns {
  const Range<int32_t>* runs;
  int count;
};

/// A group's candidates. The arrays have room for `word_bits` more.
struct Candidates {
  float *x, *y, *z, *norm;
  int32_t* images;
  int count;
};

/// One query's test against a group's candidates.
struct Trial {
  Probe probe;
  Range<int32_t> left_out;
  int hits;
  uint32_t closest_call;  // the least bits of any excess
};

/// Leaves that write a list may write `most_lanes` past its end.
template <class T>
struct Leaves {
  /// Keeps the sites within reach of the frame's box, and notes which: a word for each 16 of a run.
  void (*gather)(const Sites<T>& sites, SiteRuns runs, const Frame<T>& frame, MaskWord* kept,
                 Candidates& candidates);
  /// Lists the same images again from those notes, and returns the end of the list.
  int32_t* (*regather)(const int32_t* site_images, SiteRuns runs, const MaskWord* kept,
                       int32_t* images);
  /// Marks, for each trial in turn, the candidates with a negative excess that it does not leave
  /// out.
  void (*test)(const Candidates& candidates, Trial* trials, int count, MaskWord* hits);
  void (*select)(const int32_t* images, const MaskWord* hits, int words, int32_t* selected);
  /// Sorts distinct values by counting, for each, the smaller ones.
  void (*sort_by_rank)(const int32_t* from, int count, int32_t* to);

  template <Isa>
  static Leaves build();
};

}  // namespace motes::search
