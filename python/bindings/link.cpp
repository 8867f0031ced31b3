#include "motes/link.hpp"

#include <nanobind/stl/vector.h>

#include "bindings.hpp"
#include "cell.hpp"

namespace motes::python {
namespace {

using std::int64_t;

/// From `motes._link._rules`.
struct Rules {
  std::vector<double> lengths;
  bool is_per_axis;
  int64_t memory;
  OptionalInput cell;
  unsigned periodic;

  explicit Rules(const nb::tuple& given) {
    unpack(given, lengths, is_per_axis, memory, cell, periodic);
  }

  SearchRange range() const {
    return is_per_axis ? SearchRange(lengths) : SearchRange(lengths.at(0));
  }
  LinkOptions options() const { return {memory, cell_of<double>(cell, periodic)}; }
};

nb::tuple links_to_python(const Links& links) {
  return nb::make_tuple(to_tuple(links.track, links.ambiguous), links.link_count,
                        links.ambiguous_count);
}

nb::tuple link_all(const Input& positions, const Input& frames, const nb::tuple& given,
                   const nb::tuple& setting) {
  const Rules rules(given);
  const LinkOptions options = rules.options();
  const auto numbers = view_of<int64_t, 1>(frames, "frames");
  return links_to_python(with_dtype<float, double>(positions, [&]<class T>() {
    const auto view = view_of<T, 2>(positions, "positions");
    return Setting(setting).run([&](const Context& context) {
      return link(view, numbers, rules.range(), options, context);
    });
  }));
}

nb::tuple step(Linker& linker, const Input& positions, std::optional<int64_t> frame,
               const OptionalInput& predicted, const nb::tuple& setting) {
  return links_to_python(with_dtype<float, double>(positions, [&]<class T>() {
    const auto view = view_of<T, 2>(positions, "positions");
    const LinkStep<T> options{frame, view_of<T, 2>(predicted, "predicted")};
    return Setting(setting).run(
        [&](const Context& context) { return linker.step(view, options, context); });
  }));
}

}  // namespace

void bind_link(nb::module_& module) {
  module.def("link", link_all);
  nb::class_<Linker>(module, "Linker")
      .def("__init__",
           [](Linker* self, const nb::tuple& given) {
             const Rules rules(given);
             new (self) Linker(rules.range(), rules.options());
           })
      .def("step", step)
      .def("sources", [](const Linker& linker, const nb::tuple& setting) {
        const LinkSources sources =
            Setting(setting).run([&](const Context& context) { return linker.sources(context); });
        return to_tuple(sources.positions, sources.track, sources.frame);
      });
}

}  // namespace motes::python
