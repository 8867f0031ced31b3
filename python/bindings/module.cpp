#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "bindings.hpp"
#include "motes/sum.hpp"

// threadpoolctl knows the library by this name.
extern "C" [[gnu::visibility("default")]] int motes_get_threads() { return motes::get_threads(); }

NB_MODULE(_motes, module) {
  using namespace motes;
  using namespace motes::python;

  const nb::exception<InvalidArgument> invalid(module, "InvalidArgument", PyExc_ValueError);
  const nb::exception<Overflow> overflow(module, "Overflow",
                                         nb::make_tuple(invalid, nb::handle(PyExc_OverflowError)));
  const nb::exception<Infeasible> infeasible(module, "Infeasible", PyExc_ValueError);
  const nb::exception<OutOfMemory> out_of_memory(module, "OutOfMemory", PyExc_MemoryError);
  const nb::exception<DeviceError> device_error(module, "DeviceError", PyExc_RuntimeError);

  module.def("devices", [] {
    std::vector<std::string> names;
    for (const Device device : devices()) names.push_back(device.name());
    return names;
  });
  module.def("why_no_gpu", why_no_gpu);
  module.def("instruction_set", [] { return name(default_isa()); });
  module.def("get_threads", get_threads);
  module.def("set_threads", set_threads);
  module.def("release_cached_memory", release_cached_memory);
  module.def(
      "synchronize", [](int index) { synchronize(Device::cuda(index)); },
      nb::call_guard<nb::gil_scoped_release>());

  bind_assign(module);
  bind_hough(module);
  bind_link(module);
  bind_mean_shift(module);
  bind_neighbors(module);
  bind_sum(module);
  bind_tracks(module);
}
