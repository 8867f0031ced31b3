#include "motes/hough.hpp"

#include <nanobind/stl/array.h>

#include "bindings.hpp"

namespace motes::python {
namespace {

nb::tuple find_peaks(const Input& hits, int sectors, int theta_bins, int rho_bins, int phi_bins,
                     std::array<double, 2> rho_range, int threshold, const OptionalInput& offsets,
                     const nb::tuple& setting) {
  const HoughOptions options{sectors,
                             theta_bins,
                             rho_bins,
                             phi_bins,
                             rho_range,
                             threshold,
                             view_of<std::int64_t, 1>(offsets, "offsets")};
  const HoughPeaks peaks = with_dtype<float, double>(hits, [&]<class T>() {
    const auto view = view_of<T, 2>(hits, "hits");
    return Setting(setting).run(
        [&](const Context& context) { return hough_peaks(view, options, context); });
  });
  return to_tuple(peaks.sector, peaks.theta_bin, peaks.rho_bin, peaks.phi_bin, peaks.votes,
                  peaks.rho, peaks.phi, peaks.set_offsets);
}

}  // namespace

void bind_hough(nb::module_& module) { module.def("hough_peaks", find_peaks); }

}  // namespace motes::python
