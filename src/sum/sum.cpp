#include "motes/sum.hpp"

#include "core/arrays.hpp"
#include "core/check.hpp"
#include "sum/backends.hpp"

namespace motes {

using namespace sums;

template <SumResult Result, Summand T>
Array<Result, 3> sum_along(View<const T, 3> values, const SumOptions& options,
                           const Context& context) {
  constexpr bool is_integer = std::is_integral_v<Result>;
  Call call(context, values.device());
  require(!is_integer || std::is_integral_v<T>,
          "the sum of floats cannot be an integer; give a float type");
  const auto [outer, length, inner] = values.extents();
  const Layout<T> layout{call.input(values).data(), outer,
                         checked_sets(call, "offsets", options.offsets, length, unbounded<int32_t>),
                         inner};
  auto totals = call.result<Result, 3>({outer, layout.segments.count, inner});
  const auto overflowed = is_integer ? scratch_of_bytes<int64_t>(call, 1, 0) : Array<int64_t, 1>{};
  const auto output = Output::of(totals.data(), options.rounding, overflowed.data());
  if (values.empty()) {
    if (!totals.empty()) set_bytes(call, totals.data(), 0, totals.bytes());
  } else if (!call.on_gpu()) {
    sum_on_cpu(call, layout, output);
  } else if constexpr (built_with_cuda) {
    sum_on_gpu(call, layout, output);
  }
  if (is_integer && call.read(overflowed.data()) != 0) {
    throw Overflow(text("a sum does not fit in ", std::is_signed_v<Result> ? "int64" : "uint64",
                        "; ask for a float result"));
  }
  call.deliver(totals);
  return totals;
}

#define MOTES_INSTANTIATE_FOR(Result, T)                                              \
  template Array<Result, 3> sum_along<Result, T>(View<const T, 3>, const SumOptions&, \
                                                 const Context&);
#define MOTES_INSTANTIATE(T)       \
  MOTES_INSTANTIATE_FOR(float, T)  \
  MOTES_INSTANTIATE_FOR(double, T) \
  MOTES_INSTANTIATE_FOR(int64_t, T) MOTES_INSTANTIATE_FOR(uint64_t, T)
MOTES_FOR_EACH_SUMMAND(MOTES_INSTANTIATE)

namespace {

template <class T>
T sum_as_number(View<const T, 1> values, const Context& context) {
  const auto total = sum_along<T>(
      View<const T, 3>(values.data(), {1, values.size(), 1}, values.device()), {}, context);
  return total.device().is_cuda() ? copy_to(Device::cpu(), total, context.stream)[0] : total[0];
}

}  // namespace

float sum(View<const float, 1> values, const Context& context) {
  return sum_as_number(values, context);
}

double sum(View<const double, 1> values, const Context& context) {
  return sum_as_number(values, context);
}

}  // namespace motes
