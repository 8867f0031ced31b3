#include "motes/assign.hpp"

#include <nanobind/stl/array.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "bindings.hpp"

namespace motes::python {
namespace {

using std::int32_t;
using std::int64_t;

/// maximize, partial, cost_limit, check
using Goal = std::tuple<bool, bool, std::optional<double>, bool>;

AssignOptions options_of(const Goal& goal) {
  const auto [maximize, partial, cost_limit, check] = goal;
  return {.maximize = maximize, .partial = partial, .cost_limit = cost_limit, .check = check};
}

template <class Visit>
auto with_cost_type(const Input& costs, Visit visit) {
  return with_dtype<double, float, int64_t, int32_t>(costs, visit);
}

template <class Costs>
nb::tuple solve(const Costs& costs, const AssignOptions& options, const nb::tuple& setting) {
  const auto found =
      Setting(setting).run([&](const Context& context) { return assign(costs, options, context); });
  return to_tuple(found.col_of_row, found.row_of_col, found.status, found.total, found.row_duals,
                  found.col_duals);
}

nb::tuple assign_dense(const Input& cost, bool transposed, const OptionalInput& sizes,
                       const Goal& goal, const nb::tuple& setting) {
  AssignOptions options = options_of(goal);
  options.transposed = transposed;
  options.sizes = view_of<int64_t, 2>(sizes, "sizes");
  return with_cost_type(cost, [&]<class Cost>() {
    return cost.ndim() == 3 ? solve(view_of<Cost, 3>(cost, "cost"), options, setting)
                            : solve(view_of<Cost, 2>(cost, "cost"), options, setting);
  });
}

nb::tuple assign_list(const std::vector<Input>& costs, const Goal& goal, const nb::tuple& setting) {
  return with_cost_type(costs.at(0), [&]<class Cost>() {
    std::vector<View<const Cost, 2>> views;
    views.reserve(costs.size());
    for (const Input& cost : costs) views.push_back(view_of<Cost, 2>(cost, "each item of cost"));
    return solve(std::span<const View<const Cost, 2>>(views), options_of(goal), setting);
  });
}

nb::tuple assign_sparse(std::array<int64_t, 2> shape, const OptionalInput& offsets,
                        const OptionalInput& rows, const Input& columns, const Input& values,
                        const Goal& goal, const nb::tuple& setting) {
  return with_cost_type(values, [&]<class Cost>() {
    return solve(SparseCosts<Cost>{shape, view_of<int64_t, 1>(offsets, "the row offsets"),
                                   view_of<int32_t, 1>(rows, "the rows"),
                                   view_of<int32_t, 1>(columns, "the columns"),
                                   view_of<Cost, 1>(values, "the values")},
                 options_of(goal), setting);
  });
}

/// Borrows a Python buffer. For tiny problems DLPack would take longer than solving.
class Buffer {
 public:
  Buffer(nb::handle array, int flags) {
    if (PyObject_GetBuffer(array.ptr(), &buffer_, flags) != 0) throw nb::python_error();
  }
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer() { PyBuffer_Release(&buffer_); }

  const Py_buffer* operator->() const { return &buffer_; }

 private:
  Py_buffer buffer_{};
};

/// `cost` is a contiguous host matrix, and `col_of_row` has an int64 for each of its rows.
int assign_columns(nb::handle cost, bool is_float, bool transposed, bool maximize,
                   nb::handle col_of_row, const nb::tuple& setting) {
  const Buffer in(cost, PyBUF_ND);
  const Buffer out(col_of_row, PyBUF_WRITABLE);
  if (in->ndim != 2) throw InvalidArgument("cost must be 2-D");
  const auto solve_as = [&]<class Cost>(const Cost* data) {
    const auto work = [&](const Context& context) {
      return assign_into(View<const Cost, 2>(data, {in->shape[0], in->shape[1]}),
                         {static_cast<int64_t*>(out->buf), out->len / sizeof(int64_t)},
                         {.maximize = maximize, .transposed = transposed}, context);
    };
    constexpr Py_ssize_t too_brief_to_release = 16384;  // bytes, for tens of microseconds
    return static_cast<int>(in->len <= too_brief_to_release ? work({})
                                                            : Setting(setting).run(work));
  };
  if (in->itemsize == 8) {
    return is_float ? solve_as(static_cast<const double*>(in->buf))
                    : solve_as(static_cast<const int64_t*>(in->buf));
  }
  return is_float ? solve_as(static_cast<const float*>(in->buf))
                  : solve_as(static_cast<const int32_t*>(in->buf));
}

}  // namespace

void bind_assign(nb::module_& module) {
  module.def("assign_dense", assign_dense);
  module.def("assign_list", assign_list);
  module.def("assign_sparse", assign_sparse);
  module.def("assign_columns", assign_columns);
}

}  // namespace motes::python
