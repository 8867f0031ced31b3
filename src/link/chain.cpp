#include "link/chain.hpp"

#include "core/arrays.hpp"
#include "core/check.hpp"
#include "core/for_each.hpp"
#include "motes/assign.hpp"

namespace motes::linking {

Chain::Chain(const SearchRange& range, const LinkOptions& options, CUstream_st* stream)
    : memory_(options.memory), cell_(options.cell) {
  require(!range.lengths.empty(), "search_range is empty");
  for (const double length : range.lengths) require_positive("search_range", length);
  require_between("memory", memory_, 0, frame_limit);
  if (range.is_per_axis) range_count_ = std::ssize(range.lengths);
  // Dividing would round, and might push a pair at exactly the range out of it.
  if (std::ranges::min(range.lengths) != std::ranges::max(range.lengths)) ranges_ = range.lengths;
  radius_ = ranges_.empty() ? range.lengths[0] : 1;

  if (!cell_) return;
  require(!cell_->is_per_set, "cell must have shape (d,) or (d, d)");
  const auto values = copy_to(Device::cpu(), cell_->values, stream);
  for (int64_t i = 0; i < values.size() && !ranges_.empty(); ++i)
    values[i] /= ranges_[i % ranges_.size()];
  cell_->values = values;
  cell_memory_ = values.memory();
}

void Chain::require_width(int64_t width) const {
  require_between("the number of columns in positions", width, 1, 1 << 20);
  require(width_ == 0 || width == width_, "positions has ", width,
          " columns, but earlier frames had ", width_);
  require(range_count_.value_or(width) == width, "search_range has ", range_count_.value_or(0),
          " lengths, but positions has ", width, " columns");
}

View<const double, 2> Chain::in_ranges(Call& call, const double* rows, Extents<2> shape,
                                       Holdings& holdings) const {
  if (ranges_.empty()) return {rows, shape, call.device()};
  const auto ranges = copy_to(call.device(), View<const double, 1>(ranges_), call.stream());
  double* const divided = holdings.allocate<double>(call, shape[0] * shape[1]);
  for_each(call, shape[0] * shape[1],
           DivideByRanges{rows, ranges.data(), static_cast<int>(shape[1]), divided});
  return {divided, shape, call.device()};
}

Candidates Chain::find_candidates(Call& call, View<const double, 2> from,
                                  View<const double, 2> points, int64_t frame,
                                  Holdings& holdings) const {
  // Sorted, since among ties in a large tangle the order of the entries can decide.
  const Neighbors<double> near = neighbors(
      points, radius_, {.queries = from, .cell = cell_, .sort = true, .vectors = cell_.has_value()},
      call.context_for_part());
  const double scale = std::ldexp(1.0, std::min(-std::ilogb(radius_), 1000));
  const Candidates candidates{holdings.keep(near.offsets), holdings.keep(near.indices),
                              holdings.allocate<double>(call, near.indices.size()),
                              near.indices.size(), square(radius_ * scale)};
  for_each(call, from.extent(0),
           PriceCandidates{candidates, from.data(), points.data(), near.vectors.data(),
                           static_cast<int>(from.extent(1)), scale, state_.sources.frames,
                           frame - memory_ - 1});
  return candidates;
}

template <class T>
int64_t Chain::add(Call& call, int width, const Frame<T>& frame, int64_t* tracks, bool* ambiguous) {
  const Sources& sources = state_.sources;
  const int64_t count = frame.count;
  const int64_t room = count + (memory_ > 0 ? sources.count : 0);
  State next;
  next.sources = {0, next.holdings.allocate<double>(call, room * width),
                  next.holdings.allocate<int64_t>(call, room),
                  next.holdings.allocate<int64_t>(call, room)};
  next.total_cost = next.holdings.keep(scratch_of_bytes<int64_t>(call, 1, 0));
  if (state_.total_cost != nullptr) {
    copy_bytes(next.total_cost, call.device(), state_.total_cost, call.device(), sizeof(int64_t),
               call.stream());
  }
  for_each(call, count,
           GatherPositions<T>{frame.positions, frame.rows, width, next.sources.positions});

  Holdings temporary;
  double* expected = sources.positions;
  if (!frame.predicted.empty()) {
    expected = temporary.allocate<double>(call, sources.count * width);
    for_each(call, sources.count,
             GatherPositions<double>{sources.positions, nullptr, width, expected});
    for_each(call, frame.predicted.extent(0),
             GatherPositions<T>{frame.predicted.data(), nullptr, width, expected});
  }
  const Candidates candidates = find_candidates(
      call, in_ranges(call, expected, {sources.count, width}, temporary),
      in_ranges(call, next.sources.positions, {count, width}, temporary), frame.number, temporary);
  const Device device = call.device();
  const auto best =
      assign(SparseCosts<double>::csr({sources.count, count},
                                      {candidates.offsets, {sources.count + 1}, device},
                                      {candidates.targets, {candidates.count}, device},
                                      {candidates.costs, {candidates.count}, device}),
             {.cost_limit = candidates.limit}, call.context_for_part());
  const Matching matching{best.col_of_row.data(), best.row_of_col.data(), best.row_duals.data(),
                          best.col_duals.data(), temporary.allocate<double>(call, sources.count)};

  int32_t* const numbers = temporary.allocate<int32_t>(call, std::max(count, sources.count));
  bool* const flags = temporary.allocate<bool>(call, std::max(count, sources.count));
  for_each(call, count, MarkNewTracks{matching.source_of, numbers, flags});
  const auto fresh = select_flagged(call, {numbers, {count}, call.device()}, flags);
  for_each(call, fresh.size(),
           NumberNewTracks{fresh.data(), state_.track_count, next.sources.tracks});
  const int64_t links = count - fresh.size();
  next.track_count = state_.track_count + fresh.size();
  next.link_count = state_.link_count + links;

  tally(call, sources.count,
        Settle{candidates.limit, matching, sources, frame.number - memory_, numbers, flags},
        next.total_cost);
  const auto is_flagged = scratch_of_bytes<int32_t>(call, count, 0);
  for_each(
      call, links > 0 ? sources.count : 0,
      FlagRivals{candidates, matching, next.total_cost, next.link_count, width, is_flagged.data()});
  for_each(call, count,
           WriteTracks{matching.source_of, sources.tracks, is_flagged.data(), frame.number,
                       next.sources, frame.rows, tracks, ambiguous});

  const auto kept = select_flagged(call, {numbers, {room - count}, call.device()}, flags);
  for_each(call, kept.size(), CarrySources{sources, kept.data(), width, next.sources, count});
  next.sources.count = count + kept.size();
  state_ = std::move(next);
  width_ = width;
  return links;
}

template int64_t Chain::add(Call&, int, const Frame<float>&, int64_t*, bool*);
template int64_t Chain::add(Call&, int, const Frame<double>&, int64_t*, bool*);

}  // namespace motes::linking
