#include "motes/link.hpp"

#include "core/arrays.hpp"
#include "core/check.hpp"
#include "core/for_each.hpp"
#include "link/chain.hpp"

namespace motes {
namespace {

using namespace linking;

template <class T>
View<const T, 2> finite_input(Call& call, std::string_view name, View<const T, 2> given) {
  require_point_count(name, given.extent(0));
  const View<const T, 2> rows = call.input(given);
  if (!is_finite(largest(call, rows.size(), Magnitude<T>{rows.data()})))
    reject_non_finite(call, name, rows);
  return rows;
}

Links unfilled_links(const Call& call, int64_t rows) {
  return {call.result<int64_t>({rows}), call.result<bool>({rows})};
}

Links finished(Call& call, Links links) {
  const auto total = scratch_of_bytes<int64_t>(call, 1, 0);
  tally(call, links.ambiguous.size(), CountFlags{links.ambiguous.data()}, total.data());
  links.ambiguous_count = call.read(total.data());
  call.deliver(links.track, links.ambiguous);
  return links;
}

/// Empty if the rows are in order already.
Array<int32_t, 1> order_by_frame(Call& call, View<const int64_t, 1> frames) {
  const int64_t rows = frames.size();
  const double magnitude = largest(call, rows, Magnitude<int64_t>{frames.data()});
  require(magnitude < frame_limit, "frames must be below 2**53 in magnitude");
  if (rows == 0 || largest(call, rows - 1, FrameDrop{frames.data()}) == 0) return {};
  const auto keys = call.scratch<uint64_t>(rows);
  const auto numbers = call.scratch<int32_t>(rows);
  const auto reach = static_cast<int64_t>(magnitude);
  for_each(call, rows, KeyByFrame{frames.data(), -reach, keys.data(), numbers.data()});
  return sort_by_key(call, keys, numbers.data(), bit_length(2 * reach));
}

template <class T>
Links link_all(View<const T, 2> positions, View<const int64_t, 1> frames, const SearchRange& range,
               const LinkOptions& options, const Context& context) {
  Call call(context, positions.device());
  const auto [rows, width] = positions.extents();
  Chain chain(range, options, call.stream());
  chain.require_width(width);
  require(frames.size() == rows, "frames has ", frames.size(), " values for ", rows, " positions");
  positions = finite_input(call, "positions", positions);
  frames = call.input(frames);

  const auto order = order_by_frame(call, frames);
  const FrameOrder in_order{frames.data(), order.data()};
  const auto starts = [&] {
    const auto places = call.scratch<int32_t>(rows);
    const auto is_start = call.scratch<bool>(rows);
    for_each(call, rows, MarkFrameStarts{in_order, places.data(), is_start.data()});
    return select_flagged(call, places, is_start.data());
  }();
  const auto numbers = call.scratch<int64_t>(starts.size());
  for_each(call, starts.size(), ReadFrames{in_order, starts.data(), numbers.data()});
  const auto start_of = call.on_host<int32_t, 1>(starts);
  const auto number_of = call.on_host<int64_t, 1>(numbers);

  Links links = unfilled_links(call, rows);
  for (int64_t i = 0; i < starts.size(); ++i) {
    const int64_t first = start_of[i];
    const int64_t skipped = order.empty() ? first : 0;
    const Frame<T> frame{number_of[i], positions.data() + skipped * width,
                         order.empty() ? nullptr : order.data() + first,
                         (i + 1 < starts.size() ? start_of[i + 1] : rows) - first};
    call.checkpoint(static_cast<double>(first) / static_cast<double>(rows));
    links.link_count += chain.add(call, static_cast<int>(width), frame,
                                  links.track.data() + skipped, links.ambiguous.data() + skipped);
  }
  return finished(call, std::move(links));
}

}  // namespace

Links link(View<const float, 2> positions, View<const int64_t, 1> frames,
           const SearchRange& search_range, const LinkOptions& options, const Context& context) {
  return link_all(positions, frames, search_range, options, context);
}

Links link(View<const double, 2> positions, View<const int64_t, 1> frames,
           const SearchRange& search_range, const LinkOptions& options, const Context& context) {
  return link_all(positions, frames, search_range, options, context);
}

struct Linker::State {
  struct LastStep {
    int64_t frame, count;
    Device device, home;
  };

  Chain chain;
  std::optional<LastStep> last{};

  template <class T>
  Links step(View<const T, 2> positions, const LinkStep<T>& step, const Context& context) {
    Call call(context, positions.device());
    const auto [count, width] = positions.extents();
    chain.require_width(width);
    Frame<T> frame{step.frame.value_or(last ? last->frame + 1 : 0), nullptr, nullptr, count};
    require_between("frame", frame.number, 1 - frame_limit, frame_limit - 1);
    if (last) {
      require(frame.number > last->frame, "frames must rise, but ", frame.number, " follows ",
              last->frame);
      require(call.device() == last->device, "this step runs on ", call.device().name(),
              ", but earlier ones ran on ", last->device.name());
    }
    if (step.predicted) {
      const auto [rows, columns] = step.predicted->extents();
      const int64_t latest = last ? last->count : 0;
      require(columns == width && (rows == latest || rows == chain.sources().count),
              "predicted must have ", width, " columns, and a row for each of the last frame's ",
              latest, " points or of the ", chain.sources().count, " sources, but its shape is (",
              rows, ", ", columns, ")");
      frame.predicted = finite_input(call, "predicted", *step.predicted);
    }
    frame.positions = finite_input(call, "positions", positions).data();

    Links links = unfilled_links(call, count);
    Chain longer = chain;
    links.link_count = longer.add(call, static_cast<int>(width), frame, links.track.data(),
                                  links.ambiguous.data());
    links = finished(call, std::move(links));
    chain = std::move(longer);
    last = {frame.number, count, call.device(), positions.device()};
    return links;
  }
};

Linker::Linker(const SearchRange& search_range, const LinkOptions& options, const Context& context)
    : state_(new State{Chain(search_range, options, context.stream)}) {}
Linker::Linker(Linker&&) noexcept = default;
Linker& Linker::operator=(Linker&&) noexcept = default;
Linker::~Linker() = default;

Links Linker::step(View<const float, 2> positions, const LinkStep<float>& step,
                   const Context& context) {
  return state_->step(positions, step, context);
}

Links Linker::step(View<const double, 2> positions, const LinkStep<double>& step,
                   const Context& context) {
  return state_->step(positions, step, context);
}

LinkSources Linker::sources(const Context& context) const {
  const State::LastStep last = state_->last.value_or(State::LastStep{});
  const Sources& sources = state_->chain.sources();
  Allocator& allocator = context.allocator != nullptr ? *context.allocator : default_allocator();
  const auto copy = [&]<class T, int Rank>(View<T, Rank> view) {
    return copy_to(last.home, view, context.stream, allocator);
  };
  return {
      copy(View<double, 2>(sources.positions, {sources.count, state_->chain.width()}, last.device)),
      copy(View<int64_t, 1>(sources.tracks, {sources.count}, last.device)),
      copy(View<int64_t, 1>(sources.frames, {sources.count}, last.device))};
}

}  // namespace motes
