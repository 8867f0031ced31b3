// What every engine's bindings share: views of Python arrays, the context, and results.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>

#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "motes/core.hpp"

namespace motes::python {

namespace nb = nanobind;

void bind_assign(nb::module_& module);
void bind_hough(nb::module_& module);
void bind_link(nb::module_& module);
void bind_mean_shift(nb::module_& module);
void bind_neighbors(nb::module_& module);
void bind_sum(nb::module_& module);
void bind_tracks(nb::module_& module);

/// Reads a tuple's items into `fields`.
template <class... Fields>
void unpack(const nb::tuple& given, Fields&... fields) {
  std::size_t index = 0;
  ((fields = nb::cast<Fields>(given[index++])), ...);
}

/// The Python layer has already made it contiguous and of the right type.
using Input = nb::ndarray<nb::ro>;
using OptionalInput = std::optional<Input>;

Device device_of(const Input& array);
void require_layout(const Input& array, const char* name, int rank, nb::dlpack::dtype dtype);

template <class T, int Rank>
View<const T, Rank> view_of(const Input& array, const char* name) {
  require_layout(array, name, Rank, nb::dtype<T>());
  Extents<Rank> extents{};
  for (int axis = 0; axis < Rank; ++axis) {
    extents[axis] = static_cast<std::int64_t>(array.shape(axis));
  }
  return {static_cast<const T*>(array.data()), extents, device_of(array)};
}

template <class T, int Rank>
std::optional<View<const T, Rank>> view_of(const OptionalInput& array, const char* name) {
  if (!array) return std::nullopt;
  return view_of<T, Rank>(*array, name);
}

template <class T>
View<const T, 1> flat_view_of(const Input& array, const char* name) {
  require_layout(array, name, static_cast<int>(array.ndim()), nb::dtype<T>());
  return {static_cast<const T*>(array.data()),
          {static_cast<std::int64_t>(array.size())},
          device_of(array)};
}

/// Calls `visit<T>()` with the first of `Types` that the array holds.
template <class T, class... Types, class Visit>
auto with_dtype(const Input& array, Visit visit) {
  if constexpr (sizeof...(Types) > 0) {
    if (array.dtype() != nb::dtype<T>()) return with_dtype<Types...>(array, visit);
  }
  return visit.template operator()<T>();
}

/// A Context made from `motes._arrays.Caller.setting`: (device, stream, allocate, progress).
class Setting final : Allocator {
 public:
  /// A call with one result may give the shape that Python is to allocate it in.
  explicit Setting(const nb::tuple& setting,
                   std::optional<std::span<const std::int64_t>> result_shape = {});

  /// Returns `work(context)`, which runs without the GIL and can be stopped by a signal.
  template <class Work>
  auto run(Work work) {
    try {
      const nb::gil_scoped_release released;
      return work(context_);
    } catch (const Cancelled&) {
      throw nb::python_error();  // the one that the signal handler raised
    }
  }

 private:
  std::shared_ptr<void> allocate(ElementType type, std::span<const std::int64_t> shape,
                                 Device device, CUstream_st* stream) override;

  nb::object allocate_;
  std::optional<std::span<const std::int64_t>> result_shape_;
  Context context_;
};

nb::object export_array(const void* data, std::span<const std::int64_t> extents,
                        nb::dlpack::dtype dtype, Device device,
                        const std::shared_ptr<void>& memory);

/// NumPy on the host. On a GPU, the caller's own kind if it allocated the memory, or else DLPack.
template <class T, int Rank>
nb::object to_python(const Array<T, Rank>& array) {
  using Element = std::conditional_t<std::is_enum_v<T>, std::int8_t, T>;
  return export_array(array.data(), array.extents(), nb::dtype<Element>(), array.device(),
                      array.memory());
}

template <class... Arrays>
nb::tuple to_tuple(const Arrays&... arrays) {
  return nb::make_tuple(to_python(arrays)...);
}

}  // namespace motes::python
