#include "motes/hough.hpp"

#include <numbers>

#include "core/check.hpp"
#include "hough/backends.hpp"
#include "hough/tables.hpp"

namespace motes {
namespace {

constexpr int most_slices = 8192;  // a GPU block counts them in shared memory
constexpr int most_bins = 65536;   // a cell's number fits 32 bits
constexpr int most_slices_in_batch = 1 << 28;

hough::Transform checked_transform(const HoughOptions& options) {
  require_between("sectors", options.sectors, 1, most_slices);
  require_between("theta_bins", options.theta_bins, 1, most_slices);
  require_between("sectors * theta_bins", int64_t{options.sectors} * options.theta_bins, 1,
                  most_slices);
  require_between("rho_bins", options.rho_bins, 1, most_bins);
  require_between("phi_bins", options.phi_bins, 1, most_bins);
  require(options.threshold >= 1, "threshold must be at least 1, not ", options.threshold);

  const auto rho_min = static_cast<float>(options.rho_range[0]);
  const auto rho_max = static_cast<float>(options.rho_range[1]);
  const float rho_step = (rho_max - rho_min) / static_cast<float>(options.rho_bins);
  require(rho_min >= 0 && rho_step > 0 && is_finite(rho_max),
          "rho_range must be finite in float32 with 0 <= first < second, not (",
          options.rho_range[0], ", ", options.rho_range[1], ")");

  const double phi_step = 2 * std::numbers::pi / options.phi_bins;
  const double half_tile = std::min(phi_step * (hough::tile_columns - 1) / 2, std::numbers::pi);
  constexpr double rounding_allowance = 1e-5;
  return {.sectors = options.sectors,
          .theta_bins = options.theta_bins,
          .rho_bins = options.rho_bins,
          .phi_bins = options.phi_bins,
          .threshold = options.threshold,
          .rho_min = rho_min,
          .rho_max = rho_max,
          .rho_step = rho_step,
          .phi_step = static_cast<float>(phi_step),
          .per_rho_step = rho_step > 0x1p-60F && rho_step < 0x1p60F ? 1 / rho_step : 0,
          .bulge = static_cast<float>(1 - std::cos(half_tile) + rounding_allowance),
          .sector_edges = nullptr,
          .theta_edges = nullptr,
          .cosines = nullptr,
          .sines = nullptr};
}

template <class T>
HoughPeaks run_backend(Call& call, const hough::Problem<T>& problem) {
  if (problem.sets.count == 0) {
    return hough::PeakStore(call, 0).first(0, call.result_from<int64_t>(std::array{int64_t{0}}));
  }
  if constexpr (built_with_cuda) {
    if (call.on_gpu()) return hough::find_on_gpu(call, problem);
  }
  return hough::find_on_cpu(call, problem);
}

template <class T>
HoughPeaks find_peaks(View<const T, 2> hits, const HoughOptions& options, const Context& context) {
  Call call(context, hits.device());
  require(hits.extent(1) == 3, "hits must have 3 columns (x, y, z), not ", hits.extent(1));
  require_point_count("hits", hits.extent(0));
  hough::Problem<T> problem{checked_transform(options), call.input(hits),
                            checked_sets(call, "offsets", options.offsets, hits.extent(0))};
  require_between("sets * sectors * theta_bins",
                  int64_t{problem.sets.count} * problem.transform.slices(), 0,
                  most_slices_in_batch);
  const auto tables = hough::attach_tables(call, problem.transform);

  HoughPeaks peaks = run_backend(call, problem);
  call.deliver(peaks.sector, peaks.theta_bin, peaks.rho_bin, peaks.phi_bin, peaks.votes, peaks.rho,
               peaks.phi, peaks.set_offsets);
  return peaks;
}

}  // namespace

HoughPeaks hough_peaks(View<const float, 2> hits, const HoughOptions& options,
                       const Context& context) {
  return find_peaks(hits, options, context);
}

HoughPeaks hough_peaks(View<const double, 2> hits, const HoughOptions& options,
                       const Context& context) {
  return find_peaks(hits, options, context);
}

}  // namespace motes
