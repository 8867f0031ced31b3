#include "motes/sum.hpp"

#include "sum/backends.hpp"

namespace motes {
namespace {

template <class T>
Array<T, 0> sum_where_it_runs(Call& call, View<const T, 1> values) {
  if constexpr (built_with_cuda) {
    if (call.on_gpu()) {
      auto total = call.result<T, 0>({});
      if (values.empty()) {
        cuda::fill_bytes(total.data(), 0, total.bytes(), call.stream());
      } else {
        sums::sum_on_gpu(call, call.input(values), total.data());
      }
      return total;
    }
  }
  auto total = call.result<T, 0>({});
  total[0] = values.empty() ? T{0} : sums::sum_on_cpu(call, call.input(values));
  return total;
}

template <class T>
T sum_as_number(View<const T, 1> values, const Context& context) {
  Call call(context, values.device());
  const auto total = sum_where_it_runs(call, values);
  return call.on_host<T, 0>(total)[0];
}

template <class T>
Array<T, 0> sum_as_array(View<const T, 1> values, const Context& context) {
  Call call(context, values.device());
  auto total = sum_where_it_runs(call, values);
  call.deliver(total);
  return total;
}

}  // namespace

float sum(View<const float, 1> values, const Context& context) {
  return sum_as_number(values, context);
}

double sum(View<const double, 1> values, const Context& context) {
  return sum_as_number(values, context);
}

Array<float, 0> sum_to_array(View<const float, 1> values, const Context& context) {
  return sum_as_array(values, context);
}

Array<double, 0> sum_to_array(View<const double, 1> values, const Context& context) {
  return sum_as_array(values, context);
}

}  // namespace motes
