#pragma once

#include "core/memory.hpp"
#include "link/steps.hpp"
#include "motes/link.hpp"

namespace motes::linking {

/// Frame numbers stay below this, so that they are exact as doubles and no sum of two overflows.
inline constexpr int64_t frame_limit = int64_t{1} << 53;

/// One frame's input, where the call runs, with finite values.
template <class T>
struct Frame {
  int64_t number;
  const T* positions;
  /// Which rows of `positions`, and of the destination, are the frame's. Null for the first ones.
  const int32_t* rows;
  int64_t count;
  /// Stands in for the positions of the first sources.
  View<const T, 2> predicted{};
};

/// The tracks that are open, and the step that joins a frame to them.
class Chain {
 public:
  Chain(const SearchRange& range, const LinkOptions& options, CUstream_st* stream);

  /// Checks the number of columns against the ranges, the cell and earlier frames.
  void require_width(int64_t width) const;

  /// Returns the number of links made.
  template <class T>
  int64_t add(Call& call, int width, const Frame<T>& frame, int64_t* tracks, bool* ambiguous);

  int width() const { return width_; }
  const Sources& sources() const { return state_.sources; }

 private:
  struct State {
    Holdings holdings;
    Sources sources{};
    int64_t* total_cost = nullptr;
    int64_t link_count = 0;
    int64_t track_count = 0;
  };

  View<const double, 2> in_ranges(Call& call, const double* rows, Extents<2> shape,
                                  Holdings& holdings) const;
  Candidates find_candidates(Call& call, View<const double, 2> from, View<const double, 2> points,
                             int64_t frame, Holdings& holdings) const;

  /// Empty if the range is the same along every axis.
  std::vector<double> ranges_;
  std::optional<int64_t> range_count_;
  double radius_;
  int64_t memory_;
  std::shared_ptr<void> cell_memory_;
  std::optional<Cell<double>> cell_;
  int width_ = 0;
  State state_;
};

}  // namespace motes::linking
