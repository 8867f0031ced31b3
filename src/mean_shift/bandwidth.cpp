#include "mean_shift/bandwidth.hpp"

#include "mean_shift/lists.hpp"
#include "motes/mean_shift.hpp"
#include "motes/sum.hpp"

namespace motes {
namespace shift {

template <class T>
std::vector<double> estimate_bandwidths(Call& call, const Cloud<T>& cloud, double quantile) {
  require(quantile >= 0 && quantile <= 1, "quantile must be from 0 to 1, not ", quantile);
  const Sets sets = cloud.sets;
  const std::vector<int64_t> offsets = offsets_on_host(call, sets);
  std::vector<int32_t> ranks(sets.count);
  for (int set = 0; set < sets.count; ++set) {
    const auto size = static_cast<double>(offsets[set + 1] - offsets[set]);
    ranks[set] = std::max(static_cast<int32_t>(size * quantile), 1) - 1;
  }
  Scale units{};
  units.per_length = finest_units(cloud.magnitude);
  const std::vector<Scale> host_scales(sets.count, units);
  const Scale* const scales = call.input(View<const Scale, 1>(host_scales)).data();

  Holdings holdings;
  const int width = padded_width(cloud.dimensions());
  const Rows points = allocate_rows(call, sets, width, holdings);
  for_each(call, sets.rows, ScaleRows<T>{cloud.values.data(), cloud.dimensions(), scales, points});
  const Support support = allocate_support(call, sets, width, Summing::ordered_flat, holdings);
  const List all = weighted_rows(call, sets.rows, nullptr);
  for_each(call, sets.rows, FillSupport{points, all.data(), scales, nullptr, nullptr, 1, support});

  const auto distances = call.scratch<double>(sets.rows);
  backend_for(call).ranked_distances(
      call, points, support, call.input(View<const int32_t, 1>(ranks)).data(), distances.data());
  const double* const on_host = call.on_host<double, 1>(distances).data();
  std::vector<double> bandwidths(sets.count);
  for (int set = 0; set < sets.count; ++set) {
    const int64_t size = offsets[set + 1] - offsets[set];
    if (size == 0) continue;
    const double total = sum(View<const double, 1>(on_host + offsets[set], {size}), {.threads = 1});
    bandwidths[set] = total / static_cast<double>(size) / units.per_length;
  }
  return bandwidths;
}

template std::vector<double> estimate_bandwidths(Call&, const Cloud<float>&, double);
template std::vector<double> estimate_bandwidths(Call&, const Cloud<double>&, double);

}  // namespace shift

namespace {

template <class T>
double estimate(View<const T, 2> points, double quantile, const Context& context) {
  Call call(context, points.device());
  const auto cloud = shift::Cloud<T>::checked(call, "points", points, "offsets", {});
  return shift::estimate_bandwidths(call, cloud, quantile)[0];
}

}  // namespace

double estimate_bandwidth(View<const float, 2> points, double quantile, const Context& context) {
  return estimate(points, quantile, context);
}

double estimate_bandwidth(View<const double, 2> points, double quantile, const Context& context) {
  return estimate(points, quantile, context);
}

}  // namespace motes
