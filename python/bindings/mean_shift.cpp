#include "motes/mean_shift.hpp"

#include <nanobind/stl/array.h>

#include "bindings.hpp"

namespace motes::python {
namespace {

nb::tuple find_clusters(const Input& points, std::optional<double> bandwidth, bool gaussian,
                        double cutoff, bool bin_seeds, const OptionalInput& seeds,
                        const OptionalInput& weights, const OptionalInput& offsets,
                        const OptionalInput& seed_offsets, double tol, int max_iter,
                        std::optional<std::array<std::int64_t, 2>> share,
                        const std::optional<std::array<Input, 2>>& modes,
                        const nb::tuple& setting) {
  return with_dtype<float, double>(points, [&]<class T>() {
    MeanShiftOptions<T> options{
        .kernel = gaussian ? Kernel::gaussian : Kernel::flat,
        .cutoff = cutoff,
        .seeds = bin_seeds ? Seeding::bins : Seeding::every_point,
        .weights = view_of<double, 1>(weights, "weights"),
        .offsets = view_of<std::int64_t, 1>(offsets, "offsets"),
        .seed_offsets = view_of<std::int64_t, 1>(seed_offsets, "seed_offsets"),
        .tol = tol,
        .max_iter = max_iter};
    if (seeds) options.seeds = view_of<T, 2>(*seeds, "seeds");
    if (share) options.share = {(*share)[0], (*share)[1]};
    if (modes)
      options.modes = {view_of<double, 2>((*modes)[0], "modes"),
                       view_of<double, 1>((*modes)[1], "masses")};
    const auto view = view_of<T, 2>(points, "points");
    const auto found = Setting(setting).run(
        [&](const Context& context) { return mean_shift(view, bandwidth, options, context); });
    return to_tuple(found.labels, found.centers, found.counts, found.shifted, found.converged,
                    found.iterations, found.set_offsets, found.seed_offsets, found.bandwidth,
                    found.mode_positions, found.mode_masses);
  });
}

double estimate(const Input& points, double quantile, const nb::tuple& setting) {
  return with_dtype<float, double>(points, [&]<class T>() {
    const auto view = view_of<T, 2>(points, "points");
    return Setting(setting).run(
        [&](const Context& context) { return estimate_bandwidth(view, quantile, context); });
  });
}

}  // namespace

void bind_mean_shift(nb::module_& module) {
  module.def("mean_shift", find_clusters);
  module.def("estimate_bandwidth", estimate);
}

}  // namespace motes::python
