#include "motes/sum.hpp"

#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "bindings.hpp"

namespace motes::python {
namespace {

using std::int32_t;
using std::int64_t;
using std::uint64_t;

/// Calls `visit<Result>(rounding)` for the name of a result's type.
template <class Visit>
nb::object with_result_type(std::string_view name, Visit visit) {
  constexpr Rounding plain = Rounding::to_result_type;
  if (name == "float64") return visit.template operator()<double>(plain);
  if (name == "int64") return visit.template operator()<int64_t>(plain);
  if (name == "uint64") return visit.template operator()<uint64_t>(plain);
  return visit.template operator()<float>(name == "float16"    ? Rounding::to_float16
                                          : name == "bfloat16" ? Rounding::to_bfloat16
                                                               : plain);
}

template <class Visit>
auto with_summands(const Input& values, Visit visit) {
  return with_dtype<float, double, int32_t, uint64_t, int64_t>(
      values, [&]<class T>() { return visit(flat_view_of<T>(values, "x")); });
}

/// `shape` is the result's, with as many elements as (outer, segments, inner).
nb::object sum(const Input& values, int64_t outer, int64_t length, int64_t inner,
               const OptionalInput& offsets, std::string_view type,
               const std::vector<int64_t>& shape, const nb::tuple& setting) {
  return with_summands(values, [&]<class T>(View<const T, 1> flat) {
    if (outer * length * inner != flat.size()) throw InvalidArgument("x changed its shape");
    const View<const T, 3> view(flat.data(), {outer, length, inner}, flat.device());
    return with_result_type(type, [&]<class Result>(Rounding rounding) {
      const SumOptions options{view_of<int64_t, 1>(offsets, "offsets"), rounding};
      const auto totals = Setting(setting, shape).run([&](const Context& context) {
        return sum_along<Result>(view, options, context);
      });
      return export_array(totals.data(), shape, nb::dtype<Result>(), totals.device(),
                          totals.memory());
    });
  });
}

/// Too brief to be worth releasing the GIL, or making an array.
double sum_of_few(const Input& values) {
  return with_dtype<float, double>(values, [&]<class T>() -> double {
    return motes::sum(flat_view_of<T>(values, "x"), {.threads = 1});
  });
}

Accumulator total_of(const Input& values, const nb::tuple& setting) {
  return with_summands(values, [&](auto flat) {
    return Setting(setting).run([&](const Context& context) {
      Accumulator total;
      total.add(flat, context);
      return total;
    });
  });
}

}  // namespace

void bind_sum(nb::module_& module) {
  module.def("sum", sum);
  module.def("sum_of_few", sum_of_few);
  nb::class_<Accumulator>(module, "Accumulator")
      .def(nb::init())
      .def_static("of", total_of)
      .def_static("from_bytes",
                  [](const nb::bytes& bytes) {
                    return Accumulator::from_bytes(
                        {static_cast<const std::byte*>(bytes.data()), bytes.size()});
                  })
      .def("to_bytes",
           [](const Accumulator& total) {
             const auto bytes = total.to_bytes();
             return nb::bytes(bytes.data(), bytes.size());
           })
      .def("merge", [](Accumulator& total, const Accumulator& other) { total += other; })
      .def("value", [](const Accumulator& total, std::string_view type) {
        return with_result_type(type, [&]<class Result>(Rounding rounding) {
          return nb::cast(total.value<Result>(rounding));
        });
      });
}

}  // namespace motes::python
