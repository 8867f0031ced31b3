// Answers many queries at once by splitting the queries rather than the points. A group of queries
// settles every point that is clearly inside or outside for all of them, and hands its halves only
// the shell in between. Windows, nearest centres and ranked distances are all found this way.
#pragma once

#include <deque>
#include <span>
#include <vector>

#include "core/memory.hpp"
#include "mean_shift/cpu_leaves.hpp"
#include "mean_shift/steps.hpp"

namespace motes::shift {

/// Queries of one set, as row numbers.
struct Group {
  std::span<int32_t> members;
  int set;
};

/// The ball round a group, and the way to halve it.
class Ball {
 public:
  Ball(Rows rows, std::span<const int32_t> members, Growing<double>& storage)
      : rows_(rows), centre_(storage.at_least(2 * int64_t{rows.width})) {
    with_width(rows.width, [&]<int Width>() { enclose<Width>(members); });
  }

  const double* centre() const { return centre_; }
  double radius() const { return radius_; }

  /// Moves the members below the centre, along the widest axis, to the front. Returns their number.
  std::size_t halve(std::span<int32_t> members) const {
    const double* const along = rows_.values + widest_;
    const double middle = centre_[widest_];
    std::size_t below = 0;
    for (int32_t& member : members) {
      const int32_t row = std::exchange(member, members[below]);
      members[below] = row;
      below += along[int64_t{row} * rows_.width] < middle ? 1 : 0;
    }
    return below > 0 ? below : members.size() / 2;
  }

 private:
  template <int Width>
  void enclose(std::span<const int32_t> members) {
    const int width = Width > 0 ? Width : rows_.width;
    std::array<double, 2 * Width> fixed{};
    double* const low = Width > 0 ? fixed.data() : centre_;
    double* const high = low + width;
    std::fill_n(low, width, unbounded<double>);
    std::fill_n(high, width, -unbounded<double>);
    for (const int64_t row : members) {
      for (int axis = 0; axis < width; ++axis) {
        const double value = rows_.values[row * width + axis];
        low[axis] = low[axis] < value ? low[axis] : value;
        high[axis] = high[axis] > value ? high[axis] : value;
      }
    }
    double widest_side = 0;
    for (int axis = 0; axis < width; ++axis) {
      const double side = high[axis] - low[axis];
      if (side > widest_side) widest_ = axis;
      widest_side = std::max(widest_side, side);
      centre_[axis] = low[axis] += side / 2;
    }
    double squared = 0;
    for (const int64_t row : members) {
      squared = std::max(squared, squared_distance(width, rows_.values + row * width, low));
    }
    radius_ = std::sqrt(squared);
  }

  Rows rows_;
  double* centre_;
  double radius_ = 0;
  int widest_ = 0;
};

/// What is still open for a group, and what has been settled as inside.
struct Open {
  PointList points;
  int64_t settled_count;
  const uint64_t* settled_sums;
};

/// One thread's state. A `Question` provides:
///   columns, sums          how many columns its points have, and how many of the last are summed
///   shell(descent, open, squared, radius)   the shell, given distances from a ball's centre
///   is_tiny(members, points)                whether to answer without narrowing
///   is_small(members, points)               whether to answer rather than split
///   answer(descent, members, open)
class Descent {
 public:
  Descent(Call& call, Rows queries)
      : call_(call),
        queries_(queries),
        leaves_(leaves_for<Leaves>(call.isa())),
        for_width_(leaves_.for_width(queries.width)) {}

  const WidthLeaves& leaves() const { return for_width_; }

  /// Valid until the next call.
  const double* squared_distances(PointList points, const double* from) {
    double* const squared = squared_.at_least(int64_t{points.count} + most_lanes);
    for_width_.squared_distances(points, queries_.width, from, squared);
    work_ += int64_t{points.count} * queries_.width;
    return squared;
  }

  double select(const double* values, int32_t count, int32_t rank) {
    return leaves_.select(values, count, rank,
                          spare_.at_least(2 * int64_t{count} + 2 * most_lanes));
  }

  /// Stays open to cancellation without reading the clock too often.
  void note_work(int64_t operations) {
    work_ += operations;
    if (work_ < 1 << 22) return;
    work_ = 0;
    call_.checkpoint();
  }

  template <class Question>
  void run(std::span<int32_t> members, PointList points, Question& question) {
    uint64_t* const none = level(0).sums.at_least(question.sums);
    std::fill_n(none, question.sums, 0);
    level(0).open = {points, 0, none};
    for (stack_.assign({{members, 0}}); !stack_.empty(); note_work(1)) {
      auto [group, depth] = stack_.back();
      stack_.pop_back();
      if (question.is_tiny(group.size(), level(depth).open.points.count)) {
        question.answer(*this, group, level(depth).open);
        continue;
      }
      const Ball ball(queries_, group, centre_);
      // A shell is about as thick as its ball, so it is not worth a look until that has shrunk.
      if (ball.radius() <= level(depth).radius / 2 ||
          question.is_small(group.size(), level(depth).open.points.count)) {
        depth += narrow(ball, depth, question) ? 1 : 0;
      }
      const Open& open = level(depth).open;
      if (group.size() < 2 || question.is_small(group.size(), open.points.count) ||
          ball.radius() == 0) {
        question.answer(*this, group, open);
        continue;
      }
      const std::size_t below = ball.halve(group);
      stack_.push_back({group.subspan(below), depth});
      stack_.push_back({group.first(below), depth});
    }
  }

 private:
  struct Level {
    Open open{};
    double radius = unbounded<double>;  // of the ball that it was narrowed for
    Growing<double> columns;
    Growing<uint64_t> sums;
  };

  struct Pending {
    std::span<int32_t> members;
    int depth;
  };

  Level& level(int depth) {
    if (depth == std::ssize(levels_)) levels_.emplace_back();
    return levels_[depth];
  }

  /// Fills the next level, unless that would save too little. So all levels together stay
  /// O(points).
  template <class Question>
  bool narrow(const Ball& ball, int depth, Question& question) {
    const Open open = level(depth).open;
    const double* const squared = squared_distances(open.points, ball.centre());
    const Shell shell = question.shell(*this, open, squared, ball.radius());
    const ShellCounts counts = leaves_.count(squared, open.points.count, shell);
    // A copy that outgrows the cache must save more.
    const int32_t worth_saving = open.points.count / (open.points.count > 16384 ? 2 : 6);
    if (counts.in_shell >= open.points.count - worth_saving) return false;

    Level& next = level(depth + 1);
    const int64_t stride = column_stride(counts.in_shell);
    const PointList kept{next.columns.at_least(stride * question.columns), stride, counts.in_shell};
    uint64_t* const sums = next.sums.at_least(question.sums);
    std::copy_n(open.settled_sums, question.sums, sums);
    for_width_.narrow(open.points, queries_.width, question.columns, squared, shell, kept,
                      question.sums > 0 ? sums : nullptr);
    next.radius = ball.radius();
    next.open = {kept, open.settled_count + counts.inside, sums};
    return true;
  }

  Call& call_;
  Rows queries_;
  Leaves leaves_;
  WidthLeaves for_width_;
  std::deque<Level> levels_;
  std::vector<Pending> stack_;
  Growing<double> centre_;
  Growing<double> squared_;
  Growing<double> spare_;
  int64_t work_ = 0;
};

/// A Descent for each thread, kept from one step to the next.
class Descents {
 public:
  Descents(Call& call, Rows queries) : call_(call), queries_(queries) {
    for (int worker = 0; worker < call.threads(); ++worker) descents_.emplace_back(call, queries);
  }

  /// Calls `run(descent, group)` for parts of `list`, which is ordered by set and gets shuffled
  /// within sets. `points` is about how many points each query starts against. `is_arranged` says
  /// that neighbours are already side by side, as a descent leaves them.
  template <class Run>
  void for_each_group(std::span<int32_t> list, int64_t points, Run run, bool is_arranged = false) {
    std::vector<Group> groups;
    for (std::span<int32_t> rest = list; !rest.empty();) {
      const int set = queries_.sets.set_of(rest[0]);
      const int64_t end = queries_.sets.rows_of(set).end;
      const std::size_t length =
          std::ranges::partition_point(rest, [&](int32_t row) { return row < end; }) - rest.begin();
      groups.push_back({rest.first(length), set});
      rest = rest.subspan(length);
    }
    const bool worth_threads = call_.threads() > 1 && std::ssize(list) * points > 1 << 18;
    if (!worth_threads) {
      for (const Group& group : groups) run(descents_[0], group);
      return;
    }
    // Every task starts again from all points, so few queries get few tasks.
    const std::size_t tasks = std::size_t{list.size() > 4096 ? 4U : 1U} * call_.threads();
    halve_until(groups, std::max<std::size_t>(list.size() / tasks, seed_block), is_arranged);
    std::ranges::sort(groups, std::greater{},
                      [](const Group& group) { return group.members.size(); });
    call_.parallel_for(std::ssize(groups),
                       [&](int64_t task, int worker) { run(descents_[worker], groups[task]); });
  }

 private:
  void halve_until(std::vector<Group>& groups, std::size_t largest, bool is_arranged) {
    for (;;) {
      const auto large = std::ranges::partition(
          groups, [&](const Group& group) { return group.members.size() <= largest; });
      const int64_t first = large.begin() - groups.begin();
      const int64_t count = std::ssize(large);
      if (count == 0) return;
      groups.resize(groups.size() + count);
      call_.parallel_ranges(
          count, 1, is_arranged ? 1 : call_.threads(), [&](Range<int64_t> one, int) {
            const int64_t i = one.begin;
            Group& group = groups[first + i];
            Growing<double> centre;
            const std::size_t below =
                is_arranged ? group.members.size() / 2
                            : Ball(queries_, group.members, centre).halve(group.members);
            groups[first + count + i] = {group.members.subspan(below), group.set};
            group.members = group.members.first(below);
          });
    }
  }

  Call& call_;
  Rows queries_;
  std::deque<Descent> descents_;
};

inline PointList points_of(const Support& support, int set) {
  const Range rows = support.sets.rows_of(set);
  return {support.columns + rows.begin, support.stride, static_cast<int32_t>(rows.size())};
}

}  // namespace motes::shift
