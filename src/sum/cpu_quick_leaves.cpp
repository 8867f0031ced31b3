#include "core/prefetch.hpp"
#include "core/simd.hpp"
#include "sum/cpu_leaves.hpp"

namespace motes::sums {
namespace {

using Doubles = simd::Vec<double>;
constexpr int lanes = simd::lanes<double>;
template <class T>
constexpr int lookahead = 2048 / sizeof(T);

template <class T>
MOTES_SHARED QuickSum<T> lane_of(const QuickSum<T, Doubles>& sums, int lane) {
  return {sums.high[lane], sums.low[lane], sums.slack[lane], sums.specials[lane]};
}

template <class T, class V>
MOTES_SHARED QuickSum<T> merged_lanes(const QuickSum<T, V>& sums) {
  constexpr int half = sizeof(V) / sizeof(double) / 2;
  using Half = std::conditional_t<half == 1, double, simd::Vec<double, half>>;
  Half parts[4][2];  // of each member
  static_assert(sizeof parts == sizeof sums);
  std::memcpy(parts, &sums, sizeof parts);
  QuickSum<T, Half> merged{parts[0][0], parts[1][0], parts[2][0], parts[3][0]};
  merged.add({parts[0][1], parts[1][1], parts[2][1], parts[3][1]});
  if constexpr (half == 1) {
    return merged;
  } else {
    return merged_lanes(merged);
  }
}

template <class T>
QuickSumOf<T> add_run(const T* values, int64_t count) {
  QuickSumOf<T> sum;
  int64_t i = 0;
  if constexpr (std::is_floating_point_v<T>) {
    if (count >= 2 * lanes) {
      QuickSum<T, Doubles> sums;
      for (; i + lanes <= count; i += lanes) {
        prefetch(values + i + lookahead<T>);
        sums.add(simd::load_as_doubles(values + i));
      }
      // The last vector overlaps the one before. Adding −0 changes nothing.
      const auto is_new = simd::lane_numbers<double>() >= static_cast<double>(lanes - (count - i));
      sums.add(is_new ? simd::load_as_doubles(values + count - lanes) : -Doubles{});
      return merged_lanes(sums);
    }
  }
  for (; i < count; ++i) sum.add(values[i]);
  return sum;
}

/// `width` is a multiple of the lanes. Column k goes to `sums[k % period]`.
template <class T>
MOTES_SHARED void add_vector_columns(Strip<T> strip, int width, int period, QuickSum<T>* sums) {
  constexpr int rows_at_once = 8;
  using Sums = QuickSum<T, Doubles>;
  union Uninitialised {
    MOTES_SHARED Uninitialised() {}  // NOLINT(modernize-use-equals-default)
    Sums sums;
  } held[widest_tile / lanes];
  for (int64_t row = 0; row < strip.count; row += rows_at_once) {
    const int64_t rows = std::min<int64_t>(rows_at_once, strip.count - row);
    for (int k = 0; k < width / lanes; ++k) {
      Sums sum = row == 0 ? Sums{} : held[k].sums;
      const T* value = strip.first + row * strip.stride + k * lanes;
      for (int64_t left = rows; left > 0; --left, value += strip.stride) {
        prefetch<Cache::second_level>(value + rows_at_once * strip.stride);
        sum.add(simd::load_as_doubles(value));
      }
      held[k].sums = sum;
    }
  }
  for (int k = 0, to = 0; k < width && strip.count > 0; ++k, to = to + 1 < period ? to + 1 : 0) {
    sums[to].add(lane_of(held[k / lanes].sums, k % lanes));
  }
}

/// In halves, which vectorise, and cannot overflow within 2³¹ rows.
template <class T>
MOTES_SHARED void add_integer_columns(Strip<T> strip, int width, IntegerSum* sums) {
  int64_t high[widest_tile];
  int64_t low[widest_tile];
  for (int column = 0; column < width; ++column) high[column] = low[column] = 0;
  for (int64_t row = 0; row < strip.count; ++row) {
    const T* const values = strip.first + row * strip.stride;
    for (int column = 0; column < width; column += 64 / sizeof(T))
      prefetch<Cache::second_level>(values + 2 * strip.stride + column);
    for (int column = 0; column < width; ++column) {
      if constexpr (sizeof(T) == 8) high[column] += static_cast<int64_t>(values[column] >> 32);
      low[column] += sizeof(T) == 8 ? int64_t{static_cast<uint32_t>(values[column])}
                                    : static_cast<int64_t>(values[column]);
    }
  }
  for (int column = 0; column < width; ++column)
    sums[column].add(Integer{high[column]} * (int64_t{1} << 32) + low[column]);
}

template <class T>
void add_columns(Strip<T> strip, int width, QuickSumOf<T>* sums) {
  int done = 0;
  if constexpr (std::is_floating_point_v<T>) {
    // Narrow rows that follow each other are read as fewer, wider ones.
    const bool folds =
        width == strip.stride && width * lanes <= widest_tile && strip.count >= 8 * lanes;
    const int fold = folds ? lanes : 1;
    const int64_t rows = strip.count / fold;
    const int whole = width * fold / lanes * lanes;
    add_vector_columns<T>({strip.first, rows, strip.stride * fold}, whole, width, sums);
    if (folds) {
      strip = {strip.first + rows * fold * strip.stride, strip.count - rows * fold, strip.stride};
    } else {
      done = whole;
    }
  } else if (width >= lanes && strip.count >= 4) {
    return add_integer_columns(strip, width, sums);
  }
  for (int64_t row = 0; row < strip.count && done < width; ++row) {
    for (int column = done; column < width; ++column)
      sums[column].add(strip.first[row * strip.stride + column]);
  }
}

template <class T>
MOTES_SHARED Doubles load_spaced(const T* values, int spacing) {
  if (spacing == 1) return simd::load_as_doubles(values);
  const auto gather = [&]<int... Lane>(std::integer_sequence<int, Lane...>) {
    return simd::Vec<T, lanes>{values[Lane * spacing]...};
  };
  return __builtin_convertvector(gather(std::make_integer_sequence<int, lanes>()), Doubles);
}

template <class T>
bool try_strips(Strip<T> strip, int width, int spacing, T* totals) {
  if constexpr (std::is_floating_point_v<T>) {
    if (width < lanes) return false;
    Doubles slack{};
    for (int next = 0; next < width; next += lanes) {
      const int column = std::min(next, width - lanes);
      QuickSum<T, Doubles> sum;
      for (int64_t row = 0; row < strip.count; ++row) {
        const T* const values = strip.first + row * strip.stride + column * spacing;
        prefetch(values + (spacing == 1 ? lookahead<T> / 4 : lookahead<T> + row * (lanes - 1)));
        sum.add(load_spaced(values, spacing));
      }
      const Doubles special = sum.total_unless_finite();
      const auto is_plain = magnitude_of(special) < unbounded<double>;
      const auto is_infinite = magnitude_of(special) == unbounded<double>;
      const Doubles total = is_plain ? sum.high + sum.harmless_low()
                            : is_infinite
                                ? special
                                : simd::broadcast(std::numeric_limits<double>::quiet_NaN());
      slack += is_plain ? sum.slack : Doubles{};
      simd::store(totals + column, __builtin_convertvector(total, simd::Vec<T, lanes>));
    }
    return simd::reduce_add(slack) == 0;
  }
  return false;
}

}  // namespace

template <class T>
template <Isa>
QuickLeaves<T> QuickLeaves<T>::build() {
  return {sums::add_run<T>, sums::add_columns<T>, sums::try_strips<T>};
}

#define MOTES_INSTANTIATE(T) template QuickLeaves<T> QuickLeaves<T>::build<simd::isa>();
MOTES_FOR_EACH_SUMMAND(MOTES_INSTANTIATE)

}  // namespace motes::sums
