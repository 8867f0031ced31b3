#include "motes/mean_shift.hpp"

#include "core/arrays.hpp"
#include "mean_shift/lists.hpp"
#include "mean_shift/problem.hpp"
#include "motes/nearest.hpp"

namespace motes {
namespace {

using namespace shift;

template <class T>
class MeanShift {
 public:
  MeanShift(Call& call, View<const T, 2> points, std::optional<double> bandwidth,
            const MeanShiftOptions<T>& options)
      : call_(call),
        options_(options),
        problem_(checked_problem(call, points, bandwidth, options)),
        backend_(backend_for(call)),
        scales_(problem_.scales.data()),
        points_(scaled(problem_.points)),
        weighted_(weighted_rows(call, points_.sets.rows, problem_.weights.values)) {}

  Clusters<T> run() {
    require(!options_.offsets || !(options_.share || options_.modes),
            "a batch cannot be split into shares");
    Clusters<T> clusters;
    if (options_.modes) {
      const Seeds seeds = adopt(*options_.modes);
      merge(seeds, weighted_rows(call_, seeds.sets.rows, nullptr), clusters);
    } else {
      const Support support = make_support();
      const Seeds seeds = make_seeds();
      const List modes = climb(support, seeds, clusters);
      options_.share ? hand_out(seeds, modes, clusters) : merge(seeds, modes, clusters);
    }
    call_.deliver(clusters.labels, clusters.centers, clusters.counts, clusters.shifted,
                  clusters.converged, clusters.iterations, clusters.set_offsets,
                  clusters.seed_offsets, clusters.mode_positions, clusters.mode_masses);
    return clusters;
  }

 private:
  static Rows rows_of(const Seeds& seeds) { return {seeds.positions, seeds.sets, seeds.width}; }

  Rows scaled(const Cloud<T>& cloud) {
    const Rows rows = allocate_rows(call_, cloud.sets, padded_width(cloud.dimensions()), holdings_);
    for_each(call_, cloud.sets.rows,
             ScaleRows<T>{cloud.values.data(), cloud.dimensions(), scales_, rows});
    return rows;
  }

  Array<T, 2> unscaled(const Seeds& seeds, View<const int32_t, 1> list) {
    const int dimensions = problem_.points.dimensions();
    auto rows = call_.result<T, 2>({list.size(), dimensions});
    for_each(call_, list.size(),
             UnscaleRows<T>{rows_of(seeds), list.data(), scales_, dimensions, rows.data()});
    return rows;
  }

  /// For exact sums, equal points become one with their total weight.
  Support make_support() {
    const Weights& weights = problem_.weights;
    const bool exact = problem_.summing == Summing::exact;
    List list = copy_to(call_.device(), weighted_, call_.stream());
    Array<int64_t, 1> pooled;
    if (exact) {
      const auto leaders = call_.scratch<int32_t>(points_.sets.rows);
      const auto distinct = flag_distinct(call_, points_, list, leaders.data());
      pooled = scratch_of_bytes<int64_t>(call_, points_.sets.rows, 0);
      for_each(call_, list.size(),
               PoolWeights{list.data(), leaders.data(), weights.values, pooled.data()});
      list = select_flagged(call_, list, distinct.data());
    }
    const Sets sets = sets_in(call_, points_.sets, list, holdings_);
    // Neighbours side by side are passed over together. This is also the order of ordered sums.
    list = along_curve(call_, points_, list);
    const Support support =
        allocate_support(call_, sets, points_.width, problem_.summing, holdings_);
    for_each(call_, list.size(),
             FillSupport{points_, list.data(), scales_, pooled.data(), weights.values,
                         weights.per_weight, support});
    return support;
  }

  Seeds make_seeds() {
    Rows rows = problem_.given_seeds ? scaled(*problem_.given_seeds)
                : seeds_are_points() ? scaled(problem_.points)
                                     : bin_seeds();
    seed_weights_ = seeds_are_points() ? problem_.weights.values : nullptr;
    if (options_.share) {
      const auto [index, shares] = *options_.share;
      require_between("the number of the share", index, 0, shares - 1);
      const Range own = share_of(rows.sets.rows, index, shares);
      rows = {rows.values + own.begin * rows.width, {nullptr, 1, own.size()}, rows.width};
      if (seed_weights_ != nullptr) seed_weights_ += own.begin;
    }
    const int64_t count = rows.sets.rows;
    return {rows.values,
            holdings_.allocate<double>(call_, count),
            holdings_.allocate<int32_t>(call_, count),
            holdings_.allocate<Stage>(call_, count),
            rows.sets,
            rows.width,
            options_.max_iter};
  }

  bool seeds_are_points() const {
    return !problem_.given_seeds && std::get<Seeding>(options_.seeds) == Seeding::every_point;
  }

  /// Bins give way to the points where they save nothing, or where none of them sees a point.
  Rows bin_seeds() {
    Holdings temporary;
    const int sets = points_.sets.count;
    const Rows nodes = allocate_rows(call_, points_.sets, points_.width, temporary);
    const auto covered = scratch_of_bytes<int32_t>(call_, sets, 0);
    for_each(call_, points_.sets.rows,
             SnapToBins{points_, scales_, problem_.weights.values, nodes, covered.data()});
    const auto flags = flag_distinct(call_, nodes, weighted_,
                                     temporary.allocate<int32_t>(call_, points_.sets.rows));
    List list = select_flagged(call_, weighted_, flags.data());

    const auto bins = offsets_on_host(call_, sets_in(call_, points_.sets, list, temporary));
    const auto is_covered = call_.on_host<int32_t, 1>(covered);
    const auto falls_back = default_allocator().array<bool, 1>({sets}, Device::cpu());
    for (int set = 0; set < sets; ++set) {
      const double points =
          problem_.weights.are_counts
              ? problem_.weights.set_totals[set]
              : static_cast<double>(problem_.offsets[set + 1] - problem_.offsets[set]);
      falls_back[set] =
          is_covered[set] == 0 || static_cast<double>(bins[set + 1] - bins[set]) == points;
    }
    if (std::ranges::count(falls_back, true) > 0) {
      for_each(call_, weighted_.size(),
               FallBackOnPoints{points_, call_.input<bool, 1>(falls_back).data(), weighted_.data(),
                                nodes, flags.data()});
      list = select_flagged(call_, weighted_, flags.data());
    }
    const Rows seeds = allocate_rows(call_, sets_in(call_, points_.sets, list, holdings_),
                                     points_.width, holdings_);
    for_each(call_, list.size(), GatherRows{nodes, list.data(), seeds});
    return seeds;
  }

  /// Seeds that meet after the same number of steps go on as one. Returns those that found a mode.
  List climb(const Support& support, const Seeds& seeds, Clusters<T>& clusters) {
    const int64_t count = seeds.sets.rows;
    const auto all = call_.scratch<int32_t>(count);
    const auto leaders = call_.scratch<int32_t>(count);
    for_each(call_, count, StartSeeds{seeds, seed_weights_, all.data(), leaders.data()});

    int64_t largest_set = 0;
    for (int set = 0; set < support.sets.count; ++set) {
      largest_set = std::max(largest_set, problem_.offsets[set + 1] - problem_.offsets[set]);
    }
    const auto climber = backend_.climber(
        call_, {support, seeds, scales_, largest_set,
                !options_.weights && options_.cutoff <= 8 && options_.cutoff >= 0.01});
    const auto still_climbing = [&](View<const int32_t, 1> list) {
      return select_flagged(
          call_, list,
          flag_distinct(call_, rows_of(seeds), list, leaders.data(), seeds.stages).data());
    };
    int step = 0;
    for (List live = still_climbing(all); !live.empty(); live = still_climbing(live)) {
      call_.set_progress(1 - static_cast<double>(live.size()) / static_cast<double>(count) /
                                 (1 + step / 8.0));
      step += climber->climb(call_, live, step);
    }

    const auto finishers = call_.scratch<int32_t>(count);
    const auto is_mode = call_.scratch<bool>(count);
    clusters.converged = call_.result<bool>({count});
    clusters.iterations = call_.result<int32_t>({count});
    for_each(call_, count,
             FinishSeeds{seeds, leaders.data(), finishers.data(), clusters.converged.data(),
                         clusters.iterations.data(), is_mode.data()});
    clusters.shifted = unscaled(seeds, finishers);
    List modes = select_flagged(call_, all, is_mode.data());
    if (seeds.width <= 8) return modes;
    // Ranking equal modes would compare all their coordinates, again and again.
    const auto flags = flag_distinct(call_, rows_of(seeds), modes, leaders.data());
    for_each(call_, modes.size(),
             KeepHeavierRepeats{seeds.masses, modes.data(), leaders.data(), flags.data()});
    return select_flagged(call_, modes, flags.data());
  }

  void hand_out(const Seeds& seeds, const List& modes, Clusters<T>& clusters) {
    const Sets sets{nullptr, 1, modes.size()};
    clusters.mode_positions = call_.result<double, 2>({modes.size(), seeds.width});
    clusters.mode_masses = call_.result<double>({modes.size()});
    for_each(
        call_, modes.size(),
        GatherRows{
            rows_of(seeds), modes.data(), {clusters.mode_positions.data(), sets, seeds.width}});
    for_each(
        call_, modes.size(),
        GatherRows{
            {seeds.masses, seeds.sets, 1}, modes.data(), {clusters.mode_masses.data(), sets, 1}});
  }

  Seeds adopt(Modes modes) {
    const auto [count, width] = modes.positions.extents();
    require_point_count("modes", count);
    const auto finite_copy = [&]<int Rank>(View<const double, Rank> given) {
      double* const values = holdings_.keep(copy_to(call_.device(), given, call_.stream()));
      require(is_finite(largest(call_, given.size(), Magnitude<double>{values})),
              "modes must be finite");
      return values;
    };
    require(width == points_.width && modes.masses.size() == count,
            "the modes are not from shares of these points");
    return {finite_copy(modes.positions),
            finite_copy(modes.masses),
            nullptr,
            nullptr,
            {nullptr, 1, count},
            points_.width,
            0};
  }

  void merge(const Seeds& seeds, const List& modes, Clusters<T>& clusters) {
    const Sets sets = sets_in(call_, seeds.sets, modes, holdings_);
    describe(seeds, backend_.merge_modes(call_, seeds, scales_, modes, sets), clusters);
  }

  void describe(const Seeds& seeds, const List& list, Clusters<T>& clusters) {
    const Centres centres{rows_of(seeds), list.data(), sets_in(call_, seeds.sets, list, holdings_)};
    const std::vector<int64_t> bounds = offsets_on_host(call_, centres.sets);
    for (int set = 0; set < centres.sets.count; ++set) {
      require(bounds[set] < bounds[set + 1] || problem_.offsets[set] == problem_.offsets[set + 1],
              "no point is within the bandwidth of ", problem_.bandwidths[set], " of any seed",
              options_.offsets ? text(" in set ", set) : "",
              "; use other seeds, or a larger bandwidth");
    }

    clusters.centers = unscaled(seeds, list);
    clusters.labels = call_.result<int64_t>({points_.sets.rows});
    clusters.counts = call_.result<int64_t>({list.size()});
    set_bytes(call_, clusters.counts.data(), 0, clusters.counts.bytes());
    label(centres, clusters.labels.data(), clusters.counts.data());
    clusters.bandwidth = copy_to(Device::cpu(), View<const double, 1>(problem_.bandwidths));
    if (options_.offsets) {
      clusters.set_offsets = call_.result_from<int64_t>(bounds);
      clusters.seed_offsets = call_.result_from<int64_t>(offsets_on_host(call_, seeds.sets));
    }
  }

  void label(const Centres& centres, int64_t* labels, int64_t* counts) {
    constexpr int64_t worth_a_search = 4096;
    if (centres.sets.count > 1 || centres.sets.rows < worth_a_search) {
      return backend_.label(call_, points_, centres, labels, counts);
    }
    const Rows gathered = allocate_rows(call_, centres.sets, points_.width, holdings_);
    for_each(call_, centres.sets.rows, GatherRows{centres.rows, centres.list, gathered});
    const auto view_of = [&](Rows rows) {
      return View<const double, 2>(rows.values, {rows.sets.rows, rows.width}, call_.device());
    };
    const auto found =
        nearest(view_of(gathered), 1, {.queries = view_of(points_)}, call_.context_for_part());
    for_each(call_, points_.sets.rows, CountLabels{found.indices.data(), labels, counts});
  }

  Call& call_;
  const MeanShiftOptions<T>& options_;
  Holdings holdings_;
  Problem<T> problem_;
  Backend backend_;
  const Scale* scales_;
  Rows points_;
  List weighted_;
  const double* seed_weights_ = nullptr;
};

}  // namespace

Clusters<float> mean_shift(View<const float, 2> points, std::optional<double> bandwidth,
                           const MeanShiftOptions<float>& options, const Context& context) {
  Call call(context, points.device());
  return MeanShift<float>(call, points, bandwidth, options).run();
}

Clusters<double> mean_shift(View<const double, 2> points, std::optional<double> bandwidth,
                            const MeanShiftOptions<double>& options, const Context& context) {
  Call call(context, points.device());
  return MeanShift<double>(call, points, bandwidth, options).run();
}

}  // namespace motes
