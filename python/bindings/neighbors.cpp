#include "motes/neighbors.hpp"

#include <variant>

#include "bindings.hpp"
#include "cell.hpp"
#include "motes/nearest.hpp"

namespace motes::python {
namespace {

/// The arguments that every kind of search takes, in the order of `motes._neighbors._search`.
struct Search {
  Input points;
  double radius;
  OptionalInput radii, queries, cell;
  unsigned periodic;
  OptionalInput offsets, query_offsets;
  bool half, sort, distances, vectors;
  std::optional<std::int64_t> capacity;

  explicit Search(const nb::tuple& given) {
    unpack(given, points, radius, radii, queries, cell, periodic, offsets, query_offsets, half,
           sort, distances, vectors, capacity);
  }

  template <class T>
  Radius<T> radius_as() const {
    return radii ? Radius<T>(view_of<T, 1>(*radii, "radius")) : Radius<T>(static_cast<T>(radius));
  }

  template <class T>
  NeighborOptions<T> options() const {
    return {view_of<T, 2>(queries, "queries"),
            cell_of<T>(cell, periodic),
            view_of<std::int64_t, 1>(offsets, "offsets"),
            view_of<std::int64_t, 1>(query_offsets, "query_offsets"),
            half,
            sort,
            distances,
            vectors,
            capacity};
  }

  /// Returns `convert(work(points, radius, options, context))`.
  template <class Work, class Convert>
  auto run(const nb::tuple& setting, Work work, Convert convert) const {
    return with_dtype<float, double>(points, [&]<class T>() {
      const auto view = view_of<T, 2>(points, "points");
      const Radius<T> reach = radius_as<T>();
      const NeighborOptions<T> chosen = options<T>();
      return convert(Setting(setting).run(
          [&](const Context& context) { return work(view, reach, chosen, context); }));
    });
  }
};

constexpr auto list_to_python = [](const auto& list) {
  return nb::make_tuple(list.first_row,
                        to_tuple(list.offsets, list.indices, list.shifts, list.distances,
                                 list.vectors, list.overflow, list.required));
};

class Blocks {
 public:
  Blocks(const nb::tuple& search, std::int64_t max_pairs, const nb::tuple& setting)
      : search_(search),
        blocks_(search_.run(
            setting,
            [&]<class T>(View<const T, 2> points, auto radius, const auto& options,
                         const Context& context) {
              return NeighborBlocks<T>(points, radius, max_pairs, options, context);
            },
            [](auto blocks) { return Either(std::move(blocks)); })) {}

  nb::object next(const nb::tuple& setting) {
    return std::visit(
        [&](auto& blocks) -> nb::object {
          const auto block =
              Setting(setting).run([&](const Context& context) { return blocks.next(context); });
          return block ? nb::object(list_to_python(*block)) : nb::none();
        },
        blocks_);
  }

 private:
  using Either = std::variant<NeighborBlocks<float>, NeighborBlocks<double>>;

  Search search_;  // keeps the inputs alive
  Either blocks_;
};

class List {
 public:
  List(double radius, double skin) : radius_(radius), skin_(skin), doubles_(radius, skin) {}

  nb::tuple update(const nb::tuple& search, const nb::tuple& setting) {
    return Search(search).run(
        setting,
        [&]<class T>(View<const T, 2> points, auto, const auto& options, const Context& context) {
          if constexpr (std::is_same_v<T, double>) {
            return doubles_.update(points, options, context);
          } else {
            if (!floats_) floats_.emplace(static_cast<float>(radius_), static_cast<float>(skin_));
            return floats_->update(points, options, context);
          }
        },
        list_to_python);
  }

  std::int64_t rebuilds() const {
    return doubles_.rebuilds() + (floats_ ? floats_->rebuilds() : 0);
  }

 private:
  double radius_;
  double skin_;
  NeighborList<double> doubles_;
  std::optional<NeighborList<float>> floats_;
};

nb::object pairs(const Input& offsets, const Input& indices, std::int64_t first_row,
                 const nb::tuple& setting) {
  const auto bounds = view_of<std::int64_t, 1>(offsets, "offsets");
  const auto entries = view_of<std::int32_t, 1>(indices, "indices");
  return to_python(Setting(setting).run(
      [&](const Context& context) { return neighbor_pairs(bounds, entries, first_row, context); }));
}

}  // namespace

void bind_neighbors(nb::module_& module) {
  module.def("neighbors", [](const nb::tuple& search, const nb::tuple& setting) {
    return Search(search).run(
        setting, [](const auto&... arguments) { return neighbors(arguments...); }, list_to_python);
  });
  module.def("count_neighbors", [](const nb::tuple& search, const nb::tuple& setting) {
    return Search(search).run(
        setting, [](const auto&... arguments) { return count_neighbors(arguments...); },
        [](const auto& counts) { return to_python(counts); });
  });
  module.def("nearest", [](const nb::tuple& search, int k, const nb::tuple& setting) {
    return Search(search).run(
        setting,
        [&](auto points, auto, const auto& options, const Context& context) {
          return nearest(points, k,
                         {options.queries, options.cell, options.offsets, options.query_offsets},
                         context);
        },
        [](const auto& found) { return to_tuple(found.indices, found.distances, found.shifts); });
  });
  module.def("neighbor_pairs", pairs);
  nb::class_<Blocks>(module, "NeighborBlocks")
      .def(nb::init<const nb::tuple&, std::int64_t, const nb::tuple&>())
      .def("next", &Blocks::next);
  nb::class_<List>(module, "NeighborList")
      .def(nb::init<double, double>())
      .def("update", &List::update)
      .def_prop_ro("rebuilds", &List::rebuilds);
}

}  // namespace motes::python
