// Structures cross as tuples of their fields, in the order that the Python classes declare them.
#include "motes/tracks.hpp"

#include <nanobind/stl/array.h>
#include <nanobind/stl/vector.h>

#include "bindings.hpp"
#include "motes/track_truth.hpp"

namespace motes::python {
namespace {

using std::int64_t;
using Pair = std::array<double, 2>;

Layer::Shape shape_of(bool is_disc) { return is_disc ? Layer::Shape::disc : Layer::Shape::barrel; }

Detector detector_of(const nb::tuple& given) {
  Detector detector;
  nb::list layers;
  unpack(given, layers, detector.field_profile, detector.field_uncertainty);
  for (const nb::handle fields : layers) {
    Layer& layer = detector.layers.emplace_back();
    bool is_disc = false;
    unpack(nb::borrow<nb::tuple>(fields), is_disc, layer.r, layer.z, layer.resolution_rphi,
           layer.resolution_along, layer.material, layer.sensitive);
    layer.shape = shape_of(is_disc);
  }
  return detector;
}

nb::tuple fields_of(const Layer& layer) {
  return nb::make_tuple(layer.shape == Layer::Shape::disc, layer.r, layer.z, layer.resolution_rphi,
                        layer.resolution_along, layer.material, layer.sensitive);
}

nb::list layers_of(const Detector& detector) {
  nb::list layers;
  for (const Layer& layer : detector.layers) layers.append(fields_of(layer));
  return layers;
}

nb::list learn_layers(const Input& hits, const OptionalInput& layers, const nb::tuple& setting) {
  const auto labels = view_of<int64_t, 1>(layers, "layers");
  return layers_of(with_dtype<float, double>(hits, [&]<class T>() {
    const auto view = view_of<T, 2>(hits, "hits");
    return Setting(setting).run(
        [&](const Context& context) { return Detector::from_hits(view, labels, context); });
  }));
}

nb::tuple find(const Input& hits, const OptionalInput& layers, const OptionalInput& offsets,
               const std::optional<nb::tuple>& given_detector, const nb::tuple& cuts,
               const nb::tuple& setting) {
  const Detector detector = given_detector ? detector_of(*given_detector) : Detector{};
  TrackOptions options{given_detector ? &detector : nullptr, view_of<int64_t, 1>(layers, "layers"),
                       view_of<int64_t, 1>(offsets, "offsets")};
  unpack(cuts, options.field, options.pt_min, options.eta_max, options.z0_max, options.d0_max,
         options.beam_spot, options.min_layers, options.max_holes, options.max_shared,
         options.max_hit_chi2, options.min_score, options.eta_step, options.z0_step);
  const Tracks tracks = with_dtype<float, double>(hits, [&]<class T>() {
    const auto view = view_of<T, 2>(hits, "hits");
    return Setting(setting).run(
        [&](const Context& context) { return find_tracks(view, options, context); });
  });
  return nb::make_tuple(to_tuple(tracks.offsets, tracks.hits, tracks.labels, tracks.qopt,
                                 tracks.phi, tracks.eta, tracks.z0, tracks.d0, tracks.covariance,
                                 tracks.chi2, tracks.ndf, tracks.holes, tracks.set_offsets),
                        tracks.stray_hits);
}

/// For NumPy to view with the right type.
template <class T>
nb::bytearray bytes_of(const std::vector<T>& values) {
  return nb::bytearray(values.data(), values.size() * sizeof(T));
}

nb::tuple simulate(const nb::tuple& given_detector, const nb::tuple& given) {
  const Detector detector = detector_of(given_detector);
  SimulationOptions options;
  unpack(given, options.particles, options.field, options.pt_range, options.eta_max,
         options.z0_sigma, options.d0_max, options.beam_spot, options.efficiency, options.noise,
         options.seed);
  const SimulatedEvent event = [&] {
    const nb::gil_scoped_release released;
    return simulate_event(detector, options);
  }();
  return nb::make_tuple(bytes_of(event.hits), bytes_of(event.layers),
                        bytes_of(event.particle_of_hit), bytes_of(event.particles));
}

nb::tuple score(const std::array<Input, 6>& tracks, const nb::bytes& particles,
                const OptionalInput& particle_of_hit, const nb::tuple& cuts,
                const nb::tuple& setting) {
  ScoreOptions options;
  unpack(cuts, options.pt_min, options.vertex_radius_max, options.min_particle_hits,
         options.min_track_hits, options.pt_edges, options.eta_edges);
  const auto column = [&](int index) {
    return view_of<double, 1>(tracks[index], "each parameter");
  };
  const TrackViews views{view_of<int64_t, 1>(tracks[0], "offsets"),
                         view_of<int64_t, 1>(tracks[1], "hits"),
                         column(2),
                         column(3),
                         column(4),
                         column(5)};
  const View<const Particle, 1> truth(static_cast<const Particle*>(particles.data()),
                                      {static_cast<int64_t>(particles.size() / sizeof(Particle))});
  const auto owners = view_of<int64_t, 1>(particle_of_hit, "particle_of_hit");
  const TrackScores scores = Setting(setting).run(
      [&](const Context& context) { return score_tracks(views, truth, owners, options, context); });
  return nb::make_tuple(bytes_of(std::vector<TrackRates>{scores}), bytes_of(scores.by_pt),
                        bytes_of(scores.by_eta));
}

}  // namespace

void bind_tracks(nb::module_& module) {
  module.def("silicon_layer", [](bool is_disc, Pair r, Pair z) {
    return fields_of(Layer::silicon(shape_of(is_disc), r, z));
  });
  module.def("example_layers", [] { return layers_of(example_detector()); });
  module.def("learn_layers", learn_layers);
  module.def("check_detector", [](const nb::tuple& given) { detector_of(given).check(); });
  module.def("find_tracks", find);
  module.def("simulate_event", simulate);
  module.def("score_tracks", score);
}

}  // namespace motes::python
