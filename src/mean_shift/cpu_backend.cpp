// Merging, labelling and ranked distances on the CPU: three questions for the descent.
#include "mean_shift/cpu_backend.hpp"

#include <numeric>

#include "core/arrays.hpp"
#include "mean_shift/cpu_descent.hpp"

namespace motes::shift {
namespace {

/// A query's distance to anything differs from its group's centre's by at most the radius. So the
/// point of any given rank is, seen from the centre, within twice the radius of the centre's own.
Shell shell_of_rank(double squared_from_centre, double radius) {
  return Shell::around(std::sqrt(squared_from_centre), 2 * radius);
}

/// Listed rows as columns, with a last one that numbers them.
class NumberedPoints {
 public:
  NumberedPoints(Rows rows, std::span<const int32_t> list)
      : count_(static_cast<int32_t>(list.size())),
        columns_(column_stride(count_) * (rows.width + 1)) {
    const PointList to = points();
    for (int32_t i = 0; i < count_; ++i) {
      for (int axis = 0; axis < rows.width; ++axis) to.column(axis)[i] = rows[list[i]][axis];
      to.column(rows.width)[i] = i;
    }
  }

  PointList points() { return {columns_.data(), column_stride(count_), count_}; }

 private:
  int32_t count_;
  std::vector<double> columns_;
};

/// Calls `report(query, number, squared)` with each query's nearest point, the first if tied. It
/// may pass over a query that has none within `reach`.
template <class Report>
struct NearestQuestion {
  Rows queries;
  double reach;
  Report report;
  int columns = queries.width + 1;
  static constexpr int sums = 0;

  Shell shell(Descent&, const Open& open, const double* squared, double radius) const {
    if (reach < unbounded<double>) return {-1, Shell::around(reach, radius).outer};
    return {-1,
            shell_of_rank(*std::min_element(squared, squared + open.points.count), radius).outer};
  }
  static bool is_tiny(std::size_t members, int32_t points) { return members <= 2 || points <= 12; }
  static bool is_small(std::size_t members, int32_t points) { return members <= 8 || points <= 12; }

  void answer(Descent& descent, std::span<const int32_t> members, const Open& open) const {
    if (open.points.count == 0) return;
    for (const int32_t query : members) {
      const double* const squared = descent.squared_distances(open.points, queries[query]);
      int32_t nearest = 0;
      double least = squared[0];
      for (int32_t i = 1; i < open.points.count; ++i) {
        nearest = squared[i] < least ? i : nearest;
        least = std::min(least, squared[i]);
      }
      report(query, static_cast<int32_t>(open.points.column(queries.width)[nearest]), least);
      descent.note_work(1);
    }
  }
};

template <class Report>
void find_nearest(Descent& descent, Rows rows, std::span<int32_t> queries, PointList points,
                  double reach, Report report) {
  NearestQuestion<Report> question{rows, reach, report};
  descent.run(queries, points, question);
}

/// Greedy suppression by halves: settle the better half, strike out what its survivors cover in the
/// other, and settle what is left there.
class Suppressor {
 public:
  Suppressor(Call& call, Rows rows, double bandwidth, bool* is_kept)
      : descents_(call, rows), rows_(rows), bandwidth_(bandwidth), is_kept_(is_kept) {}

  /// Moves the kept modes to the front, still in order, and returns their number.
  std::size_t keep(std::span<int32_t> ranked) {
    if (ranked.size() <= 32) return keep_few(ranked);
    const std::size_t kept = keep(ranked.first(ranked.size() / 2));
    const std::span<int32_t> rest = ranked.subspan(ranked.size() / 2);
    queries_.assign(rest.begin(), rest.end());
    for (const int32_t mode : rest) is_kept_[mode] = true;
    NumberedPoints centres(rows_, ranked.first(kept));
    descents_.for_each_group(queries_, static_cast<int64_t>(kept),
                             [&](Descent& descent, Group group) {
                               find_nearest(descent, rows_, group.members, centres.points(),
                                            bandwidth_, [&](int32_t mode, int32_t, double squared) {
                                              is_kept_[mode] = squared > square(bandwidth_);
                                            });
                             });
    std::size_t open = 0;
    for (const int32_t mode : rest) {
      if (is_kept_[mode]) ranked[kept + open++] = mode;
    }
    return kept + keep(ranked.subspan(kept, open));
  }

 private:
  std::size_t keep_few(std::span<int32_t> ranked) const {
    std::size_t kept = 0;
    for (const int32_t mode : ranked) {
      const auto covers = [&](int32_t centre) {
        return squared_distance(rows_.width, rows_[centre], rows_[mode]) <= square(bandwidth_);
      };
      if (std::ranges::none_of(ranked.first(kept), covers)) ranked[kept++] = mode;
    }
    return kept;
  }

  Descents descents_;
  Rows rows_;
  double bandwidth_;
  bool* is_kept_;
  std::vector<int32_t> queries_;
};

Array<int32_t, 1> merge_modes(Call& call, const Seeds& seeds, const Scale* scales,
                              View<const int32_t, 1> modes, Sets mode_sets) {
  const auto ranked = copy_to(Device::cpu(), modes);
  const auto by_seed = call.scratch<bool>(seeds.sets.rows);
  const auto is_centre = call.scratch<bool>(modes.size());
  call.parallel_for(mode_sets.count, [&](int64_t set, int) {
    const Range range = mode_sets.rows_of(static_cast<int>(set));
    const std::span<int32_t> own(ranked.data() + range.begin, range.size());
    std::ranges::sort(own, [&](int32_t a, int32_t b) { return seeds.outranks(a, b); });
    const std::size_t kept = Suppressor(call, {seeds.positions, seeds.sets, seeds.width},
                                        scales[set].bandwidth, by_seed.data())
                                 .keep(own);
    for (std::size_t i = 0; i < own.size(); ++i) {
      is_centre[range.begin + static_cast<int64_t>(i)] = i < kept;
    }
  });
  return select_flagged(call, ranked, is_centre.data());
}

std::vector<int32_t> all_rows(Rows rows) {
  std::vector<int32_t> list(rows.sets.rows);
  std::ranges::iota(list, 0);
  return list;
}

void label(Call& call, Rows points, const Centres& centres, int64_t* labels, int64_t* counts) {
  std::vector<NumberedPoints> centres_by_set;
  centres_by_set.reserve(centres.sets.count);
  for (int set = 0; set < centres.sets.count; ++set) {
    const Range range = centres.sets.rows_of(set);
    centres_by_set.emplace_back(centres.rows, std::span(centres.list + range.begin, range.size()));
  }
  const auto label_group = [&](Descent& descent, Group group) {
    find_nearest(descent, points, group.members, centres_by_set[group.set].points(),
                 unbounded<double>,
                 [&](int32_t point, int32_t centre, double) { labels[point] = centre; });
  };
  std::vector<int32_t> list = all_rows(points);
  if (centres.sets.count == 1 && centres.sets.rows <= 32) {  // too few for place to matter
    call.parallel_ranges(std::ssize(list), 4096, [&](Range<int64_t> range, int) {
      Descent descent(call, points);
      label_group(descent, {std::span(list).subspan(range.begin, range.size()), 0});
    });
  } else {
    Descents(call, points).for_each_group(list, centres.sets.rows, label_group);
  }
  for (int set = 0; set < centres.sets.count; ++set) {
    const Range rows = points.sets.rows_of(set);
    int64_t* const own = counts + centres.sets.rows_of(set).begin;
    for (int64_t row = rows.begin; row < rows.end; ++row) ++own[labels[row]];
  }
}

struct RankQuestion {
  Rows queries;
  int32_t rank;
  double* distances;
  int columns = queries.width;
  static constexpr int sums = 0;

  double select(Descent& descent, const Open& open, const double* squared) const {
    return descent.select(squared, open.points.count,
                          static_cast<int32_t>(rank - open.settled_count));
  }

  Shell shell(Descent& descent, const Open& open, const double* squared, double radius) const {
    return shell_of_rank(select(descent, open, squared), radius);
  }
  static bool is_tiny(std::size_t members, int32_t points) { return members <= 2 || points <= 16; }
  static bool is_small(std::size_t members, int32_t) { return members <= 5; }

  void answer(Descent& descent, std::span<const int32_t> members, const Open& open) const {
    for (int32_t previous = -1; const int32_t query : members) {
      // Equal points, of which images have many, stay in one group to the end.
      const bool repeats =
          previous >= 0 && std::equal(queries[query], queries[query + 1], queries[previous]);
      distances[query] =
          repeats ? distances[previous]
                  : std::sqrt(select(descent, open,
                                     descent.squared_distances(open.points, queries[query])));
      previous = query;
      descent.note_work(1);
    }
  }
};

void ranked_distances(Call& call, Rows points, const Support& support, const int32_t* ranks,
                      double* distances) {
  std::vector<int32_t> list = all_rows(points);
  Descents(call, points)
      .for_each_group(list, support.sets.rows, [&](Descent& descent, Group group) {
        RankQuestion question{points, ranks[group.set], distances};
        descent.run(group.members, points_of(support, group.set), question);
      });
}

}  // namespace

Backend cpu_backend() { return {on_cpu::climber, merge_modes, label, ranked_distances}; }

}  // namespace motes::shift
