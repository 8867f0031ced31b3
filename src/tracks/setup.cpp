#include "tracks/setup.hpp"

#include <tuple>

#include "core/check.hpp"

namespace motes::tracking {
namespace {

constexpr int64_t most_slices = 200'000;
constexpr int usual_layers = 5;

void require_range(const std::string& name, std::array<double, 2> range, double least) {
  for (const double end : range) require_within(name, end, least, longest_length);
  require(range[0] <= range[1], name, " must not fall, but goes from ", range[0], " to ", range[1]);
}

Surface surface_of(const Layer& layer, double field) {
  const bool is_disc = layer.shape == Layer::Shape::disc;
  const auto [near, far] = is_disc ? layer.z : layer.r;
  const auto [low, high] = is_disc ? layer.r : layer.z;
  const auto narrow = [](double value) { return static_cast<float>(value); };
  // A layer that was learned from few hits is larger than they show.
  const double margin_across = 3 + 0.02 * std::abs(far);
  return {.position = narrow((near + far) / 2),
          .half_thickness = narrow((far - near) / 2 + 0.01),
          .low = narrow(low),
          .high = narrow(high),
          .rows_per_mm = narrow(layer_rows / std::max(high - low, 1.0)),
          .margin_across = narrow(margin_across),
          .margin_along = narrow(10 + 0.05 * (high - low)),
          .variance_rphi = narrow(square(layer.resolution_rphi)),
          .variance_along = narrow(square(layer.resolution_along)),
          .scattering =
              narrow(scattering_variance(layer.material) / square(curvature_per_qopt * field)),
          .is_disc = is_disc,
          .is_sensitive = layer.sensitive,
          .stands_alone = true};
}

/// In r, and then in z.
std::array<Range<float>, 2> outline(const Surface& surface) {
  const float half = surface.half_thickness;
  const Range<float> across{surface.position - half, surface.position + half};
  const Range<float> along{surface.low, surface.high};
  return surface.is_disc ? std::array{along, across} : std::array{across, along};
}

void mark_overlaps(std::vector<Surface>& surfaces) {
  const auto meet = [](Range<float> a, Range<float> b) {
    return a.begin <= b.end && b.begin <= a.end;
  };
  for (auto one = surfaces.begin(); one != surfaces.end(); ++one) {
    const auto [r, z] = outline(*one);
    for (auto other = surfaces.begin(); other != one; ++other) {
      const auto [other_r, other_z] = outline(*other);
      if (one->is_sensitive && other->is_sensitive && meet(r, other_r) && meet(z, other_z)) {
        one->stands_alone = other->stands_alone = false;
      }
    }
  }
}

/// The most layers that a straight line crosses, if it may start up to `z0` from the origin.
int depth_of(const Detector& detector, double z0, bool is_counted(const Layer&)) {
  std::vector<Range<float>> slopes;
  for (const Layer& layer : detector.layers) {
    const auto slope = [](double z, double r) {
      return static_cast<float>(z / std::max(r, least_radius));
    };
    const double low = layer.z[0] - z0;
    const double high = layer.z[1] + z0;
    if (is_counted(layer))
      slopes.push_back(
          {slope(low, layer.r[low < 0 ? 0 : 1]), slope(high, layer.r[high > 0 ? 0 : 1])});
  }
  int64_t depth = 0;
  for (const Range<float> one : slopes) {
    depth = std::max(depth, std::ranges::count_if(slopes, [&](Range<float> other) {
                       return other.begin <= one.begin && one.begin <= other.end;
                     }));
  }
  return static_cast<int>(depth);
}

int min_layers_in(const Detector& detector, const TrackOptions& options) {
  const auto is_sensitive = [](const Layer& layer) { return layer.sensitive; };
  const int steps = depth_of(detector, 0, [](const Layer&) { return true; });
  require(steps <= most_steps, "a track can cross ", steps, " layers of the detector, but at most ",
          most_steps, " are supported");
  const auto barrels =
      static_cast<int>(std::ranges::count_if(detector.layers, [](const Layer& layer) {
        return layer.sensitive && layer.shape == Layer::Shape::barrel && layer.z[0] < 0 &&
               layer.z[1] > 0;
      }));
  const int wanted = options.min_layers.value_or(
      std::clamp(barrels >= 3 ? barrels : depth_of(detector, 0, is_sensitive), 3, usual_layers));
  // One that was learned from this event may just have seen too little.
  if (options.detector != nullptr && wanted > barrels) {
    const int deepest = depth_of(detector, options.z0_max, is_sensitive);
    require(wanted <= deepest, "a track needs hits in ", wanted, " layers, but can cross at most ",
            deepest, " of the detector's");
  }
  return wanted;
}

std::vector<Ring> rings_of(const TrackOptions& options, double pivot) {
  const auto count = static_cast<int>(std::ceil(2 * options.eta_max / options.eta_step));
  std::vector<Ring> rings;
  int64_t slices = 0;
  for (int ring = 0; ring < count; ++ring) {
    const double growth = std::exp((ring + 0.5 - count / 2.0) * options.eta_step);
    const double cosh_eta = (growth + 1 / growth) / 2;
    const double slope_step = options.eta_step * cosh_eta;
    // Forward tracks say less about their z₀.
    const double z_step = options.z0_step * std::max(1.0, 0.45 * cosh_eta);
    rings.push_back({static_cast<float>((growth - 1 / growth) / 2), static_cast<float>(slope_step),
                     static_cast<float>(z_step), static_cast<int32_t>(slices)});
    slices += static_cast<int64_t>((2 * options.z0_max + pivot * slope_step) / z_step) + 1;
    require(slices <= most_slices, "eta_max, z0_max and their steps make over ", most_slices,
            " slices; use larger steps");
  }
  rings.push_back({0, 0, 0, static_cast<int32_t>(slices)});
  return rings;
}

}  // namespace

void require_within(std::string_view name, double value, double least, double most) {
  require(least <= value && value <= most, name, " must be from ", least, " to ", most, ", not ",
          value);
}

void require_hits(Extents<2> shape, std::optional<View<const int64_t, 1>> labels) {
  require(shape[1] == 3, "hits must have 3 columns, x, y and z, not ", shape[1]);
  require_point_count("hits", shape[0]);
  require(!labels || labels->size() == shape[0], "layers must have a label for each of the ",
          shape[0], " hits, not ", labels ? labels->size() : 0);
}

FieldShare field_share(const Detector& detector, double distance) {
  const auto& profile = detector.field_profile;
  const auto after = std::ranges::partition_point(
      profile, [&](const auto& point) { return point[0] <= distance; });
  const auto [z, share] = after == profile.begin() ? std::array{0.0, 1.0} : after[-1];
  const double slope = after == profile.end() ? 0 : ((*after)[1] - share) / ((*after)[0] - z);
  return {share + slope * (distance - z), slope};
}

double scattering_variance(double material) {
  return material > 0 ? material * square(0.0136 * (1 + 0.038 * std::log(material))) : 0;
}

void require_sound(const Detector& detector) {
  require_between("the number of layers", std::ssize(detector.layers), 0, most_layers);
  for (std::size_t index = 0; index < detector.layers.size(); ++index) {
    const Layer& layer = detector.layers[index];
    const auto is_within = [](std::array<double, 2> values, double least, double most) {
      return least <= std::min(values[0], values[1]) && values[0] <= most && values[1] <= most;
    };
    const std::array resolutions{layer.resolution_rphi, layer.resolution_along};
    // Naming the fields takes longer than a whole call may.
    if (is_within(layer.r, 0, longest_length) && layer.r[0] <= layer.r[1] &&
        layer.r[1] >= least_radius && is_within(layer.z, -longest_length, longest_length) &&
        layer.z[0] <= layer.z[1] && (!layer.sensitive || is_within(resolutions, 1e-4, 100)) &&
        is_within({layer.material, 0}, 0, 10)) {
      continue;
    }
    const std::string of_layer = text(" of layer ", index);
    require_range("r" + of_layer, layer.r, 0);
    require_within("the outer r" + of_layer, layer.r[1], least_radius, longest_length);
    require_range("z" + of_layer, layer.z, -longest_length);
    require_within("material" + of_layer, layer.material, 0, 10);
    require_within("resolution_rphi" + of_layer, layer.resolution_rphi, 1e-4, 100);
    require_within("resolution_along" + of_layer, layer.resolution_along, 1e-4, 100);
  }
  double last = -1;
  for (const auto [z, share] : detector.field_profile) {
    require_within("z in field_profile", z, 0, longest_length);
    require(z > std::exchange(last, z), "z in field_profile must rise, but does not at ", z);
    require_within("each share in field_profile", share, z == 0 ? 1 : 0, z == 0 ? 1 : 2);
  }
  require_within("field_uncertainty", detector.field_uncertainty, 0, 10);
}

void require_sound(const TrackOptions& options) {
  require_within("the magnitude of field", std::abs(options.field), 0.01, 100);
  require_within("pt_min", options.pt_min, 0.01, 1e4);
  require_within("eta_max", options.eta_max, 0.01, 7);
  require_within("z0_max", options.z0_max, 0, 1e4);
  require_within("d0_max", options.d0_max, 0, 20);
  for (const double place : options.beam_spot) require_within("beam_spot", place, -50, 50);
  if (options.min_layers) require_between("min_layers", *options.min_layers, 3, most_steps);
  require_between("max_holes", options.max_holes, 0, 32);
  require_between("max_shared", options.max_shared, 0, 32);
  require_within("max_hit_chi2", options.max_hit_chi2, 1, 1000);
  if (options.min_score) require_within("min_score", *options.min_score, -1000, 1000);
  require_within("eta_step", options.eta_step, 1e-3, 0.5);
  require_within("z0_step", options.z0_step, 0.1, 1e4);
}

Plan::Plan(const Detector& detector, const TrackOptions& options) {
  double innermost = longest_length;
  double farthest = 1;
  for (const Layer& layer : detector.layers) {
    surfaces_.push_back(surface_of(layer, options.field));
    farthest = std::max({farthest, -layer.z[0], layer.z[1]});
    if (layer.sensitive) innermost = std::min(innermost, layer.r[0]);
  }
  std::ranges::stable_sort(surfaces_, {}, [](const Surface& surface) {
    return std::tuple(surface.is_disc, surface.position);
  });
  mark_overlaps(surfaces_);
  // Just beyond the first layer, where hits are densest.
  const double pivot = innermost < longest_length ? 1.6 * innermost : 0;
  rings_ = rings_of(options, pivot);
  const double field_step = 1.1 * farthest / field_points;
  double integral = 0;
  mean_field_[0] = 1;
  for (int point = 1; point < field_points; ++point) {
    integral += field_share(detector, (point - 0.5) * field_step).value;
    mean_field_[point] = static_cast<float>(integral / point);
  }

  const auto narrow = [](double value) { return static_cast<float>(value); };
  const auto [beam_x, beam_y] = options.beam_spot;
  const int min_layers = min_layers_in(detector, options);
  // Any two hits make a track, and each further one adds about as much evidence.
  const double usual_score = 10.0 * (std::min(min_layers, usual_layers) - 2) / (usual_layers - 2);
  setup_ = {
      .surfaces = surfaces_.data(),
      .barrel_count = static_cast<int>(std::ranges::count(surfaces_, false, &Surface::is_disc)),
      .surface_count = static_cast<int>(surfaces_.size()),
      .rings = rings_.data(),
      .ring_count = static_cast<int>(rings_.size() - 1),
      .slice_count = rings_.back().first_slice,
      .pivot = narrow(pivot),
      .mean_field = mean_field_.data(),
      .field_points_per_mm = narrow(1 / field_step),
      .field_uncertainty = narrow(detector.field_uncertainty / 1e6),
      .beam_x = narrow(beam_x),
      .beam_y = narrow(beam_y),
      .beam_offset = narrow(std::hypot(beam_x, beam_y)),
      .k_max = narrow(curvature_per_qopt * std::abs(options.field) / options.pt_min),
      .z0_max = narrow(options.z0_max),
      .d0_max = narrow(options.d0_max),
      .min_layers = min_layers,
      .max_holes = options.max_holes,
      .max_shared = options.max_shared,
      .gate = narrow(options.max_hit_chi2),
      .min_score = narrow(options.min_score.value_or(usual_score))};
}

}  // namespace motes::tracking
