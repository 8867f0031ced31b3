#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "motes/core.hpp"
#include "motes/neighbors.hpp"

namespace motes {

/// The farthest that a point can move between frames: one length, or one for each axis.
struct SearchRange {
  SearchRange(double length) : lengths{length} {}
  SearchRange(std::vector<double> per_axis) : lengths(std::move(per_axis)), is_per_axis(true) {}

  std::vector<double> lengths;
  bool is_per_axis = false;
};

struct LinkOptions {
  /// For how many frames a track may be missing.
  std::int64_t memory = 0;
  std::optional<Cell<double>> cell{};
};

struct Links {
  /// For each row. Tracks are numbered from 0 by their first frame, and then by row.
  Array<std::int64_t, 1> track;
  /// Whether the link into this row had a close rival.
  Array<bool, 1> ambiguous;
  std::int64_t link_count = 0;
  std::int64_t ambiguous_count = 0;
};

/// Joins detections of shape (n, d) into tracks. In each frame it minimises the sum of the links'
/// squared lengths, plus the squared range for each source that is left unlinked.
Links link(View<const float, 2> positions, View<const std::int64_t, 1> frames,
           const SearchRange& search_range, const LinkOptions& options = {},
           const Context& context = {});
Links link(View<const double, 2> positions, View<const std::int64_t, 1> frames,
           const SearchRange& search_range, const LinkOptions& options = {},
           const Context& context = {});

/// Where the open tracks were last seen: the last frame's points in their order, then older ones.
struct LinkSources {
  Array<double, 2> positions;
  Array<std::int64_t, 1> track;
  Array<std::int64_t, 1> frame;
};

template <class T>
struct LinkStep {
  /// By default, one after the last. Frames must rise.
  std::optional<std::int64_t> frame{};
  /// Where to look for each of the last frame's points, or for each source.
  std::optional<View<const T, 2>> predicted{};
};

/// `link`, a frame at a time. Every step must use the same device and stream, and a step that fails
/// changes nothing. Use it from one thread at a time.
class Linker {
 public:
  explicit Linker(const SearchRange& search_range, const LinkOptions& options = {},
                  const Context& context = {});
  Linker(Linker&&) noexcept;
  Linker& operator=(Linker&&) noexcept;
  ~Linker();

  Links step(View<const float, 2> positions, const LinkStep<float>& step = {},
             const Context& context = {});
  Links step(View<const double, 2> positions, const LinkStep<double>& step = {},
             const Context& context = {});

  /// A copy, on the device of the last step's positions.
  LinkSources sources(const Context& context = {}) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace motes
