#include "motes/sum.hpp"

#include "bindings.hpp"

namespace motes::python {

void bind_sum(nb::module_& module) {
  module.def("sum", [](const Input& values, const nb::tuple& setting) {
    return with_dtype<float, double>(values, [&]<class T>() {
      const auto view = view_of<T, 1>(values, "x");
      return to_python(Setting(setting).run(
          [&](const Context& context) { return sum_to_array(view, context); }));
    });
  });
}

}  // namespace motes::python
