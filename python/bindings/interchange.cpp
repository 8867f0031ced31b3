#include <nanobind/stl/string_view.h>

#include <algorithm>
#include <array>
#include <functional>
#include <numeric>

#include "bindings.hpp"

namespace motes::python {
namespace {

using Shape = std::span<const std::int64_t>;

/// The deleter of memory that belongs to a Python array.
struct PythonOwner {
  PyObject* array;
  std::int64_t count;

  void operator()(void*) const {
    const nb::gil_scoped_acquire held;
    Py_DECREF(array);
  }
};

std::string name_of(ElementType type) {
  if (type.kind == ElementType::Kind::boolean) return "bool";
  return (type.kind == ElementType::Kind::floating  ? "float"
          : type.kind == ElementType::Kind::integer ? "int"
                                                    : "uint") +
         std::to_string(8 * type.bytes);
}

std::int64_t count_of(Shape shape) {
  return std::accumulate(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies{});
}

nb::tuple as_tuple(Shape shape) {
  nb::list extents;
  for (const std::int64_t extent : shape) extents.append(extent);
  return nb::tuple(extents);
}

/// A result is the whole of its array, or else a piece of a flat one.
nb::object part_of_python_array(const PythonOwner& owner, std::int64_t first, Shape shape) {
  nb::object array = nb::borrow(owner.array);
  if (count_of(shape) == owner.count) return array;
  array = array[nb::slice(first, first + count_of(shape))];
  return shape.size() == 1 ? array : array.attr("reshape")(as_tuple(shape));
}

}  // namespace

Device device_of(const Input& array) {
  const int type = array.device_type();
  if (type == nb::device::cpu::value || type == nb::device::cuda_host::value) return Device::cpu();
  if (type == nb::device::cuda::value || type == nb::device::cuda_managed::value) {
    return Device::cuda(array.device_id());
  }
  throw InvalidArgument("arrays must be on the CPU or on a CUDA GPU");
}

void require_layout(const Input& array, const char* name, int rank, nb::dlpack::dtype dtype) {
  if (static_cast<int>(array.ndim()) != rank) {
    std::string shape;
    for (std::size_t axis = 0; axis < array.ndim(); ++axis) {
      shape += (axis > 0 ? ", " : "") + std::to_string(array.shape(axis));
    }
    throw InvalidArgument(std::string(name) + " must be " + std::to_string(rank) +
                          "-D, but its shape is (" + shape + ")");
  }
  bool usable = array.dtype() == dtype;
  std::int64_t stride = 1;
  for (int axis = rank - 1; axis >= 0 && array.size() > 0; --axis) {
    usable &= array.shape(axis) == 1 || array.stride(axis) == stride;
    stride *= static_cast<std::int64_t>(array.shape(axis));
  }
  if (!usable) {
    throw InvalidArgument(std::string(name) +
                          " must be contiguous, and of a type that needs no conversion");
  }
}

Setting::Setting(const nb::tuple& setting, std::optional<Shape> result_shape)
    : allocate_(setting[2]), result_shape_(result_shape) {
  if (!setting[0].is_none()) {
    context_.device = Device::parse(nb::cast<std::string_view>(setting[0]));
  }
  context_.stream = reinterpret_cast<CUstream_st*>(nb::cast<std::uintptr_t>(setting[1]));
  if (!allocate_.is_none()) context_.allocator = this;
  context_.cancelled = [] {
    const nb::gil_scoped_acquire held;
    return PyErr_Occurred() != nullptr || PyErr_CheckSignals() != 0;
  };
  if (const nb::handle progress = setting[3]; !progress.is_none()) {
    context_.progress = [progress](double share) {
      const nb::gil_scoped_acquire held;
      try {
        progress(share);
      } catch (nb::python_error& error) {
        error.restore();  // which cancels the call
      }
    };
  }
}

std::shared_ptr<void> Setting::allocate(ElementType type, Shape shape, Device device,
                                        CUstream_st* stream) {
  if (!device.is_cuda()) return default_allocator().allocate(type, shape, device, stream);
  const nb::gil_scoped_acquire held;
  shape = result_shape_.value_or(shape);
  // An empty array is cut from one that has an address.
  const bool is_empty = std::ranges::count(shape, 0) > 0;
  const nb::object wanted = is_empty ? nb::make_tuple(1) : as_tuple(shape);
  const nb::object made = allocate_(wanted, name_of(type).c_str());
  if (made.is_none()) {
    throw OutOfMemory("cannot allocate an array of " + name_of(type) + " with shape " +
                      nb::str(wanted).c_str() + " on " + device.name());
  }
  return {reinterpret_cast<void*>(nb::cast<std::uintptr_t>(made[1])),
          PythonOwner{nb::object(made[0]).release().ptr(), is_empty ? 1 : count_of(shape)}};
}

nb::object export_array(const void* data, std::span<const std::int64_t> extents,
                        nb::dlpack::dtype dtype, Device device,
                        const std::shared_ptr<void>& memory) {
  if (data == nullptr) return nb::none();
  if (const auto* owner = std::get_deleter<PythonOwner>(memory)) {
    const auto bytes = static_cast<const char*>(data) - static_cast<const char*>(memory.get());
    return part_of_python_array(*owner, bytes / (dtype.bits / 8), extents);
  }
  const nb::capsule keeper(new std::shared_ptr<void>(memory), [](void* kept) noexcept {
    delete static_cast<std::shared_ptr<void>*>(kept);
  });
  std::array<std::size_t, 64> shape{};  // NumPy's most
  std::ranges::copy(extents, shape.begin());
  void* const writable = const_cast<void*>(data);
  if (!device.is_cuda()) {
    return nb::ndarray<nb::numpy>(writable, extents.size(), shape.data(), keeper, nullptr, dtype)
        .cast();
  }
  return nb::ndarray<nb::array_api>(writable, extents.size(), shape.data(), keeper, nullptr, dtype,
                                    nb::device::cuda::value, device.index)
      .cast();
}

}  // namespace motes::python
