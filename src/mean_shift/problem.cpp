#include "mean_shift/problem.hpp"

#include <numbers>

#include "mean_shift/lists.hpp"

namespace motes::shift {
namespace {

Weights checked_weights(Call& call, const std::optional<View<const double, 1>>& given,
                        const std::vector<int64_t>& offsets) {
  Weights weights;
  for (std::size_t set = 0; set + 1 < offsets.size(); ++set) {
    weights.set_totals.push_back(static_cast<double>(offsets[set + 1] - offsets[set]));
  }
  if (!given) return weights;

  require(given->size() == offsets.back(), "weights has ", given->size(), " values for ",
          offsets.back(), " points");
  const View<const double, 1> host = call.on_host(*given);
  double heaviest = 1;
  for (std::size_t set = 0; set < weights.set_totals.size(); ++set) {
    double total = 0;
    for (int64_t row = offsets[set]; row < offsets[set + 1]; ++row) {
      require(host[row] >= 0 && is_finite(host[row]),
              "weights must be finite and not negative, but row ", row, " has ", host[row]);
      weights.are_counts &= host[row] == std::floor(host[row]);
      heaviest = std::max(heaviest, host[row]);
      total += host[row];
    }
    require(total > 0 || offsets[set] == offsets[set + 1], "the weights",
            offsets.size() > 2 ? text(" of set ", set) : "", " are all zero");
    weights.are_counts &= total < 0x1p31;
    weights.set_totals[set] = total;
  }
  weights.values = call.input(*given).data();
  weights.per_weight = heaviest > 0x1p900 ? 0x1p-100 : 1;
  return weights;
}

template <class T>
Scale scale_for(double bandwidth, double magnitude, double total_weight,
                const MeanShiftOptions<T>& options) {
  constexpr double widest_cutoff = 37;  // where the Gaussian reaches the smallest doubles
  Scale scale{};
  scale.per_length = bandwidth > 0 ? std::ldexp(1.0, std::min(-std::ilogb(bandwidth), 1000))
                                   : finest_units(magnitude);
  require(magnitude * scale.per_length <= largest_coordinate, "a coordinate of ", magnitude,
          " is more than 1e144 times the bandwidth of ", bandwidth);
  scale.bandwidth = bandwidth * scale.per_length;
  scale.window = scale.bandwidth *
                 (options.kernel == Kernel::gaussian ? std::min(options.cutoff, widest_cutoff) : 1);
  scale.tolerance = options.tol * scale.bandwidth;
  scale.log2_weight_per_square =
      bandwidth > 0 ? -std::numbers::log2e / 2 / square(scale.bandwidth) : 0;
  // Offsets within a window are below 2, and a double must hold them exactly.
  const int bits =
      std::min(61 - bit_length(static_cast<uint64_t>(std::min(total_weight, 0x1p31))), 51);
  scale.per_quantum = power_of_two(bits);
  scale.quantum = power_of_two(-bits);
  return scale;
}

template <class T>
std::optional<Cloud<T>> checked_seeds(Call& call, const Cloud<T>& points,
                                      const MeanShiftOptions<T>& options) {
  const auto* const given = std::get_if<View<const T, 2>>(&options.seeds);
  require(options.seed_offsets.has_value() == (given != nullptr && options.offsets),
          "seed_offsets must be given when, and only when, both an array of seeds and offsets are");
  if (given == nullptr) return std::nullopt;
  require(given->extent(1) == points.dimensions(), "seeds has ", given->extent(1),
          " columns, but points has ", points.dimensions());
  const auto seeds = Cloud<T>::checked(call, "seeds", *given, "seed_offsets", options.seed_offsets);
  require(seeds.sets.count == points.sets.count, "seed_offsets describes ", seeds.sets.count,
          " sets, but offsets describes ", points.sets.count);
  return seeds;
}

}  // namespace

template <class T>
Problem<T> checked_problem(Call& call, View<const T, 2> points, std::optional<double> bandwidth,
                           const MeanShiftOptions<T>& options) {
  if (bandwidth) require_positive("bandwidth", *bandwidth);
  require(bandwidth || !options.weights,
          "the bandwidth is not estimated from weighted points; give one");
  require(options.cutoff > 0, "cutoff must be positive, not ", options.cutoff);
  require(options.tol >= 0 && is_finite(options.tol), "tol must be finite and not negative, not ",
          options.tol);
  require_between("max_iter", options.max_iter, 0, 1'000'000'000);

  Problem<T> problem{Cloud<T>::checked(call, "points", points, "offsets", options.offsets)};
  problem.given_seeds = checked_seeds(call, problem.points, options);
  problem.offsets = offsets_on_host(call, problem.points.sets);
  problem.weights = checked_weights(call, options.weights, problem.offsets);
  problem.bandwidths = bandwidth ? std::vector(problem.points.sets.count, *bandwidth)
                                 : estimate_bandwidths(call, problem.points, 0.3);
  if (options.kernel == Kernel::gaussian) {
    problem.summing = Summing::ordered_gaussian;
  } else if (!problem.weights.are_counts) {
    problem.summing = Summing::ordered_flat;
  }

  const double magnitude =
      std::max(problem.points.magnitude, problem.given_seeds ? problem.given_seeds->magnitude : 0);
  std::vector<Scale> scales;
  scales.reserve(problem.bandwidths.size());
  for (std::size_t set = 0; set < problem.bandwidths.size(); ++set) {
    require(is_finite(problem.bandwidths[set]),
            "the points lie too far apart for a finite bandwidth");
    scales.push_back(
        scale_for(problem.bandwidths[set], magnitude, problem.weights.set_totals[set], options));
  }
  problem.scales = copy_to(call.device(), View<Scale, 1>(scales), call.stream());
  return problem;
}

template Problem<float> checked_problem(Call&, View<const float, 2>, std::optional<double>,
                                        const MeanShiftOptions<float>&);
template Problem<double> checked_problem(Call&, View<const double, 2>, std::optional<double>,
                                         const MeanShiftOptions<double>&);

}  // namespace motes::shift
