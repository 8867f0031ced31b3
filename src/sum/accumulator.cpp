#include "core/check.hpp"
#include "motes/sum.hpp"
#include "sum/backends.hpp"

namespace motes {
namespace {

using namespace sums;
using Digits = std::array<int64_t, ExactSum::digit_count>;

/// Beside ExactSum's flags, since no values sum to +0 but only −0s to −0.
constexpr unsigned has_values = 8;
constexpr unsigned is_negative = 16;  // only in bytes

constexpr std::string_view magic = "msum";
constexpr unsigned format_version = 1;
constexpr std::size_t header_bytes = 8;

ExactSum exact_sum_of(const Digits& digits, unsigned seen) {
  ExactSum total{};
  std::ranges::copy(digits, total.digits);
  total.seen = seen;
  return total;
}

}  // namespace

template <class T>
void Accumulator::add_any(View<const T, 1> values, const Context& context) {
  Call call(context, values.device());
  if (values.empty()) return;
  const T* const data = call.input(values).data();
  ExactSum total{};
  if (!call.on_gpu()) {
    total = exact_sum_on_cpu(call, Strip<T>{data, values.size(), 1}, call.threads());
  } else if constexpr (built_with_cuda) {
    const auto on_gpu = call.scratch<ExactSum>(1);
    exact_sums_on_gpu(call, Layout<T>{data, 1, {nullptr, 1, values.size()}, 1}, {},
                      {on_gpu.data(), Output::Kind::exact, {}, nullptr});
    total = call.on_host<ExactSum, 1>(on_gpu)[0];
  }
  Accumulator part;
  std::ranges::copy(total.digits, part.digits_.begin());
  part.seen_ = total.seen | has_values;
  *this += part;
}

void Accumulator::add(View<const float, 1> values, const Context& context) {
  add_any(values, context);
}
void Accumulator::add(View<const double, 1> values, const Context& context) {
  add_any(values, context);
}
void Accumulator::add(View<const int32_t, 1> values, const Context& context) {
  add_any(values, context);
}
void Accumulator::add(View<const int64_t, 1> values, const Context& context) {
  add_any(values, context);
}
void Accumulator::add(View<const uint64_t, 1> values, const Context& context) {
  add_any(values, context);
}

Accumulator& Accumulator::operator+=(const Accumulator& other) {
  ExactSum total = exact_sum_of(digits_, seen_);
  total.merge(exact_sum_of(other.digits_, other.seen_));
  // Beside an infinity the digits mean nothing, and must not make equal totals differ.
  if ((total.seen & any_infinity) != 0) std::ranges::fill(total.digits, 0);
  if (std::abs(total.digits[ExactSum::digit_count - 1]) > 1)
    throw Overflow("the total is beyond 2**1134");
  std::ranges::copy(total.digits, digits_.begin());
  seen_ = total.seen;
  return *this;
}

template <SumResult Result>
Result Accumulator::value(Rounding rounding) const {
  const DefaultFloatEnvironment environment;
  ExactSum total =
      exact_sum_of(digits_, seen_ | ((seen_ & has_values) != 0 ? 0 : other_than_minus_zero));
  if constexpr (std::is_integral_v<Result>) {
    require((seen_ & any_infinity) == 0 && total.is_whole(),
            "the total is not a whole number; give a float type");
  }
  Result result{};
  int64_t overflowed = 0;
  Output::of(&result, rounding, &overflowed).store(0, total);
  if (overflowed != 0)
    throw Overflow(
        text("the total does not fit in ", std::is_signed_v<Result> ? "int64" : "uint64"));
  return result;
}

template float Accumulator::value(Rounding) const;
template double Accumulator::value(Rounding) const;
template int64_t Accumulator::value(Rounding) const;
template uint64_t Accumulator::value(Rounding) const;

std::vector<std::byte> Accumulator::to_bytes() const {
  ExactSum total = exact_sum_of(digits_, seen_);
  const bool negative = total.take_magnitude();
  const Range<int> used = total.nonzero_digits();
  std::vector<std::byte> bytes;
  const auto put = [&](int64_t value) { bytes.push_back(static_cast<std::byte>(value)); };
  std::ranges::for_each(magic, put);
  put(format_version);
  put(seen_ | (negative ? is_negative : 0));
  put(used.begin);
  put(used.size());
  for (int digit = used.begin; digit < used.end; ++digit) {
    for (int shift = 0; shift < ExactSum::digit_bits; shift += 8) put(total.digits[digit] >> shift);
  }
  return bytes;
}

Accumulator Accumulator::from_bytes(std::span<const std::byte> bytes) {
  const auto at = [&](std::size_t i) { return std::to_integer<unsigned>(bytes[i]); };
  require(bytes.size() >= header_bytes &&
              std::ranges::equal(bytes.first(magic.size()), std::as_bytes(std::span(magic))),
          "these bytes are not an accumulator's");
  require(at(4) == format_version, "the accumulator has format version ", at(4),
          ", but this motes reads only ", format_version);
  const unsigned flags = at(5);
  const unsigned first = at(6);
  const unsigned count = at(7);
  require(flags < 2 * is_negative && first + count <= ExactSum::digit_count &&
              bytes.size() == header_bytes + 4 * count,
          "the accumulator's bytes are damaged or cut short");
  Accumulator read;
  read.seen_ = flags & ~is_negative;
  for (unsigned i = 0; i < 4 * count; ++i) {
    read.digits_[first + i / 4] +=
        ((flags & is_negative) != 0 ? -1 : 1) * (int64_t{at(header_bytes + i)} << i % 4 * 8);
  }
  return Accumulator() + read;
}

}  // namespace motes
