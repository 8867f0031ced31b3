// Learns layers by cutting the (r, z) plane at its clearest gap, again and again, until each piece
// is thin.
#include "motes/detector.hpp"

#include <numeric>
#include <tuple>
#include <unordered_map>

#include "core/arrays.hpp"
#include "core/check.hpp"
#include "tracks/setup.hpp"

namespace motes {
namespace {

enum Axis : std::uint8_t { radial, axial };
using Place = std::array<float, 2>;

/// More hits than this show nothing new.
constexpr int64_t most_samples = 400'000;

/// Some hits, in the order of each axis.
struct Piece {
  std::array<std::vector<Place>, 2> by;

  static Piece of(Call& call, const std::vector<Place>& places) {
    Piece piece;
    std::vector<uint64_t> keys(places.size());
    std::vector<int32_t> numbers(places.size());
    std::ranges::iota(numbers, 0);
    for (const Axis axis : {radial, axial}) {
      std::ranges::transform(places, keys.begin(),
                             [=](const Place& place) { return sort_key(place[axis]); });
      for (const int32_t i : sort_by_key(call, keys, numbers.data(), 32))
        piece.by[axis].push_back(places[i]);
    }
    return piece;
  }

  static Piece corners_of(const std::vector<Place>& places) {
    Place low = places[0];
    Place high = places[0];
    for (const Place& place : places) {
      low = {std::min(low[radial], place[radial]), std::min(low[axial], place[axial])};
      high = {std::max(high[radial], place[radial]), std::max(high[axial], place[axial])};
    }
    return {{std::vector{low, high}, std::vector{low, high}}};
  }

  int64_t size() const { return std::ssize(by[radial]); }
  std::array<double, 2> span(Axis axis) const {
    return {by[axis].front()[axis], by[axis].back()[axis]};
  }
  double length(Axis axis) const { return span(axis)[1] - span(axis)[0]; }

  template <class Test>
  Piece where(Test test) const {
    Piece piece;
    for (const Axis axis : {radial, axial})
      std::ranges::copy_if(by[axis], std::back_inserter(piece.by[axis]), test);
    return piece;
  }
};

/// Modules are staggered by up to this, so a narrower gap does not part two layers.
double stagger_at(double distance) { return std::max(4.0, 0.015 * std::abs(distance)); }

std::optional<Layer::Shape> shape_if_thin(const Piece& piece) {
  const double thickest_barrel = 5 + 0.2 * piece.span(radial)[0];
  const double thickest_disc =
      0.1 * std::min(std::abs(piece.span(axial)[0]), std::abs(piece.span(axial)[1]));
  const bool may_be_barrel = piece.length(radial) <= thickest_barrel;
  const bool may_be_disc = piece.length(axial) <= thickest_disc;
  if (may_be_barrel && (!may_be_disc || piece.length(radial) <= piece.length(axial)))
    return Layer::Shape::barrel;
  return may_be_disc ? std::optional(Layer::Shape::disc) : std::nullopt;
}

struct Gap {
  /// How many hits would lie in it, if they went on as densely as on its denser side.
  double missing_hits = 0;
  Axis axis = radial;
  float end = 0;
};

Gap clearest_gap(const Piece& piece, Axis axis, double narrowest) {
  const auto at = [&](int64_t i) -> double { return piece.by[axis][i][axis]; };
  Gap clearest;
  for (int64_t above = 1; above < piece.size(); ++above) {
    const double width = at(above) - at(above - 1);
    if (width < std::max(narrowest, stagger_at(at(above)))) continue;
    const auto density = [&](int64_t near, int64_t far) {
      return static_cast<double>(std::abs(far - near)) / (std::abs(at(far) - at(near)) + 0.5);
    };
    constexpr int64_t beside = 12;
    const double missing =
        width * std::max({density(above - 1, std::max<int64_t>(above - 1 - beside, 0)),
                          density(above, std::min(above + beside, piece.size() - 1)), 1e-3});
    if (missing > clearest.missing_hits) clearest = {missing, axis, piece.by[axis][above][axis]};
  }
  return clearest;
}

/// Drops the hits that lie in no dense line across either axis.
Piece without_scattered_hits(const Piece& piece) {
  return piece.where([&](const Place& place) {
    return std::ranges::any_of(std::array{radial, axial}, [&](Axis axis) {
      const auto rank_of = [&](double value) {
        return std::ranges::partition_point(
            piece.by[axis], [&](const Place& other) { return other[axis] < value; });
      };
      const auto count_within = [&](double reach) {
        return static_cast<double>(rank_of(place[axis] + reach) - rank_of(place[axis] - reach));
      };
      const double reach = stagger_at(place[axis]) / 2;
      const double expected =
          static_cast<double>(piece.size()) * 2 * reach / (piece.length(axis) + reach);
      const double nearby = count_within(8 * reach) / 8;
      const double usual = std::min(expected, nearby);
      return count_within(reach) > 1.5 * usual + 4 * std::sqrt(usual) + 2;
    });
  });
}

/// A layer, as far as its hits show.
struct Outline {
  Layer::Shape shape;
  std::array<double, 2> r, z;
  int64_t hits;

  /// Labels may name the half shells or staves of one layer.
  bool is_one_with(const Outline& other) const {
    const auto touch = [](std::array<double, 2> a, std::array<double, 2> b) {
      return std::max(a[0], b[0]) - std::min(a[1], b[1]) < stagger_at(0);
    };
    const bool is_shape_unsure = std::min(hits, other.hits) < 3;
    return (shape == other.shape || is_shape_unsure) && touch(r, other.r) && touch(z, other.z);
  }

  void absorb(const Outline& other) {
    r = {std::min(r[0], other.r[0]), std::max(r[1], other.r[1])};
    z = {std::min(z[0], other.z[0]), std::max(z[1], other.z[1])};
    shape = hits < other.hits ? other.shape : shape;
    hits += other.hits;
  }

  /// A layer with few hits reaches beyond them, which lie at its very ends.
  Layer layer() const {
    const double distance = std::hypot(r[1], std::max(-z[0], z[1]));
    const double more = (12 + 0.06 * distance) * std::min(1.0, 30.0 / static_cast<double>(hits));
    if (shape == Layer::Shape::barrel) return Layer::silicon(shape, r, {z[0] - more, z[1] + more});
    const double more_r = more * r[1] / distance;
    return Layer::silicon(shape, {std::max(r[0] - more_r, r[0] / 2), r[1] + more_r}, z);
  }
};

std::vector<Outline> joined(const std::vector<Outline>& parts) {
  std::vector<Outline> wholes;
  for (Outline part : parts) {
    const auto is_joined = [&](const Outline& whole) { return whole.is_one_with(part); };
    for (auto whole = wholes.begin();
         (whole = std::ranges::find_if(wholes, is_joined)) != wholes.end();) {
      part.absorb(*whole);
      wholes.erase(whole);
    }
    wholes.push_back(part);
  }
  return wholes;
}

void add_layers(Piece whole, bool is_labelled, std::vector<Outline>& layers) {
  constexpr double by_chance = 30;  // a gap that fewer hits would fill may be luck
  // Among few hits no gap is clear, nor any hit clearly stray.
  const int64_t few_hits = whole.size() < 300 ? 300 : 32;
  std::vector<std::pair<Piece, bool>> pending;
  pending.emplace_back(std::move(whole), false);
  while (!pending.empty()) {
    const auto [piece, is_cleaned] = std::move(pending.back());
    pending.pop_back();
    if (piece.size() == 0) continue;
    const auto shape = shape_if_thin(piece);
    // A thin piece may still be two layers. Along one, narrow gaps lie between its modules.
    const auto gap_along = [&](Axis axis, Layer::Shape lengthwise) {
      return clearest_gap(piece, axis, shape == lengthwise ? 25 : 0);
    };
    const Gap gap =
        std::ranges::max(gap_along(radial, Layer::Shape::disc),
                         gap_along(axial, Layer::Shape::barrel), {}, &Gap::missing_hits);
    const bool is_clear = gap.missing_hits > (!shape && piece.size() < few_hits ? 0 : by_chance);
    if (shape && (is_labelled || !is_clear)) {
      layers.push_back({*shape, piece.span(radial), piece.span(axial), piece.size()});
    } else if (is_clear) {
      for (const bool above : {false, true}) {
        pending.emplace_back(
            piece.where([&](const Place& place) { return (place[gap.axis] >= gap.end) == above; }),
            false);
      }
    } else if (!is_cleaned) {
      pending.emplace_back(without_scattered_hits(piece), true);
    } else {
      throw InvalidArgument(text(
          "the hits with r from ", std::round(piece.span(radial)[0]), " to ",
          std::round(piece.span(radial)[1]), " mm and z from ", std::round(piece.span(axial)[0]),
          " to ", std::round(piece.span(axial)[1]),
          " mm do not fall into barrels and discs; give each layer a label, or give a detector"));
    }
  }
}

template <class T>
Detector learn(View<const T, 2> given_hits, std::optional<View<const int64_t, 1>> labels,
               const Context& context) {
  Context on_cpu = context;
  on_cpu.device = Device::cpu();
  Call call(on_cpu, given_hits.device());
  tracking::require_hits(given_hits.extents(), labels);
  const View<const T, 2> hits = call.on_host(given_hits);
  if (labels) labels = call.on_host(*labels);
  const auto is_near = [](T value) { return std::abs(value) <= tracking::longest_length / 2; };
  if (!std::ranges::all_of(hits, is_near)) {
    reject_element(call, "hits", hits, "coordinates must be finite, in mm, and within 50 m",
                   is_near);
  }

  std::unordered_map<int64_t, std::vector<Place>> groups;
  const int64_t stride = ceil_div(hits.extent(0) + 1, most_samples);
  for (int64_t row = 0; row < hits.extent(0); row += stride) {
    const auto r =
        static_cast<float>(std::sqrt(square<double>(hits(row, 0)) + square<double>(hits(row, 1))));
    if (r >= tracking::least_radius)
      groups[labels ? (*labels)[row] : 0].push_back({r, static_cast<float>(hits(row, 2))});
  }
  std::vector<Outline> outlines;
  for (const auto& [label, places] : groups) {
    call.checkpoint();
    const Piece box = Piece::corners_of(places);
    if (const auto shape = shape_if_thin(box); labels && shape) {
      outlines.push_back({*shape, box.span(radial), box.span(axial), std::ssize(places)});
    } else {
      add_layers(Piece::of(call, places), labels.has_value(), outlines);
    }
  }
  require(labels || hits.extent(0) < 100 || !outlines.empty(),
          "the hits do not fall into barrels and discs");
  require(std::ssize(outlines) <= tracking::most_layers, "the hits fall into ", outlines.size(),
          " layers, but at most ", tracking::most_layers, " are supported",
          labels ? "; do the labels name modules?" : "");
  Detector detector;
  for (const Outline& outline : joined(outlines)) detector.layers.push_back(outline.layer());
  std::ranges::sort(detector.layers, {}, [](const Layer& layer) {
    const bool is_disc = layer.shape == Layer::Shape::disc;
    return std::tuple(is_disc, is_disc ? layer.z : layer.r, is_disc ? layer.r : layer.z);
  });
  return detector;
}

}  // namespace

Layer Layer::silicon(Shape shape, std::array<double, 2> r, std::array<double, 2> z) {
  // Pixels, then short or stereo strips, then long strips.
  const double middle = (r[0] + r[1]) / 2;
  if (middle < 200) return {shape, r, z, 0.015, 0.05, 0.02};
  if (middle < 750) return {shape, r, z, 0.03, 0.5, 0.025};
  return {shape, r, z, 0.05, 3, 0.025};
}

void Detector::check() const { tracking::require_sound(*this); }

Detector Detector::from_hits(View<const float, 2> hits,
                             std::optional<View<const int64_t, 1>> labels, const Context& context) {
  return learn(hits, labels, context);
}

Detector Detector::from_hits(View<const double, 2> hits,
                             std::optional<View<const int64_t, 1>> labels, const Context& context) {
  return learn(hits, labels, context);
}

}  // namespace motes
