#include "motes/sum.hpp"

#include <bit>
#include <cfenv>
#include <numeric>
#include <utility>

#include "cpp/backend.hpp"
#include "reference/sum.hpp"

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

namespace motes::test {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

class Sum : public Backend {
 protected:
  template <class T = double>
  T sum_of(const std::vector<T>& values) {
    return sum(place(values), context);
  }

  template <class T>
  std::vector<T> random_values(int count) {
    using Limits = std::numeric_limits<T>;
    const int spread = pick({0, 3, 20, 60, Limits::max_exponent, 2 * Limits::max_exponent});
    const int lowest = Limits::min_exponent - Limits::digits;
    const int centre =
        pick({0, lowest + 5, Limits::max_exponent - 5, between(lowest, Limits::max_exponent)});
    const int stretch = pick({count + 1, 3000});
    std::vector<T> values(count);
    for (int i = 0; i < count; ++i) {
      const int drift = i / stretch % 3 * 30;  // so that fast paths have to move their windows
      const int exponent =
          std::clamp(centre - drift + between(-spread, spread), lowest, Limits::max_exponent - 4);
      values[i] = one_in(50) ? 0 : static_cast<T>(std::ldexp(normal(), exponent));
    }
    if (one_in(2)) {  // cancel nearly everything
      for (int i = 1; i < count / 2; ++i) values[count - i] = -values[i];
    }
    for (int rare = count > 0 && one_in(6) ? pick({1, 2, count / 9}) : 0; rare > 0; --rare) {
      const T special =
          pick({Limits::infinity(), Limits::quiet_NaN(), Limits::max(), Limits::max()});
      values[between(0, count - 1)] = one_in(2) ? special : -special;
    }
    return values;
  }

  template <class T>
  void expect_correctly_rounded(int count) {
    const std::vector<T> values = random_values<T>(count);
    const int skipped = std::min(between(0, 3), count);  // so that the start is not aligned
    const T expected = reference::sum(std::vector(values.begin() + skipped, values.end()));
    const T found =
        sum(View<const T, 1>(place(values).data() + skipped, {count - skipped}, device), context);
    expect_same(found, expected);
  }

  template <class T>
  void expect_rounded_along(Extents<3> shape, const std::vector<std::int64_t>& offsets) {
    const auto [outer, length, inner] = shape;
    const std::vector<T> values = random_values<T>(static_cast<int>(outer * length * inner));
    SumOptions options;
    if (offsets.size() > 2) options.offsets = place(offsets);
    const auto own = fetch(sum_along<T>(place<T, 3>(values, shape), options, context));
    const auto wide = fetch(sum_along<double>(place<T, 3>(values, shape), options, context));
    const auto segments = std::ssize(offsets) - 1;
    ASSERT_EQ(std::ssize(own), outer * segments * inner);
    for (std::int64_t i = 0; i < std::ssize(own) && !HasFailure(); ++i) {
      const std::int64_t segment = i / inner % segments;
      std::vector<T> strip;
      for (auto row = offsets[segment]; row < offsets[segment + 1]; ++row) {
        strip.push_back(values[(i / inner / segments * length + row) * inner + i % inner]);
      }
      expect_same(own[i], reference::sum(strip));
      if (sizeof(T) == 4)
        expect_same(wide[i], reference::sum(std::vector<double>(strip.begin(), strip.end())));
    }
  }

  static void expect_same(double found, double expected) {
    if (std::isnan(expected)) expected = std::numeric_limits<double>::quiet_NaN();
    EXPECT_EQ(std::bit_cast<std::uint64_t>(found), std::bit_cast<std::uint64_t>(expected))
        << found << " for " << expected;
  }
};

TEST_P(Sum, MatchesTheOracle) {
  for_each_case(150, [&] {
    const int count = pick({between(0, 70), between(2040, 2060), between(0, 20000)});
    expect_correctly_rounded<float>(count);
    expect_correctly_rounded<double>(count);
  });
}

TEST_P(Sum, MatchesTheOracleOnLongArrays) {
  for_each_case(3, [&] {
    expect_correctly_rounded<float>(between(1 << 20, 1 << 21));
    expect_correctly_rounded<double>(between(1 << 20, 1 << 21));
  });
}

TEST_P(Sum, RoundsOnce) {
  EXPECT_EQ(sum_of(std::vector(1001, 1.0)), 1001);
  EXPECT_EQ(sum_of({1, 0x1p-53, 0x1p-100}), 1 + 0x1p-52);
  EXPECT_EQ(sum_of<float>({1, 0x1p-24F, 0x1p-80F}), 1 + 0x1p-23F);
  EXPECT_EQ(sum_of({1, 0x1p-53}), 1);
  EXPECT_EQ(sum_of({1 + 0x1p-52, 0x1p-53}), 1 + 0x1p-51);
}

TEST_P(Sum, OverflowsOnlyAtTheEnd) {
  EXPECT_EQ(sum_of({1e308, 1e308, -1e308}), 1e308);
  EXPECT_EQ(sum_of({-1e308, -1e308}), -infinity);
  EXPECT_EQ(sum_of<float>({3e38F, 3e38F}), infinity);
}

TEST_P(Sum, FollowsIeeeForSpecialValues) {
  EXPECT_TRUE(std::isnan(sum_of({infinity, -infinity})));
  EXPECT_EQ(sum_of({-infinity, 1e308}), -infinity);
  EXPECT_TRUE(std::signbit(sum_of(std::vector(5000, -0.0))));
  EXPECT_TRUE(std::signbit(sum_of<float>({-0.0F})));
  EXPECT_FALSE(std::signbit(sum_of({-0.0, 0.0})));
  EXPECT_FALSE(std::signbit(sum_of({-1, 1})));
  EXPECT_FALSE(std::signbit(sum_of({})));
}

TEST_P(Sum, TellsAnInfinityFromAnOverflowOnTheWay) {
  for (const std::int64_t length : {3, 40, 9000}) {
    std::vector values(2 * length, 1e308);
    values[length - 1] = values[2 * length - 2] = values[2 * length - 1] = -infinity;
    for (const Extents<3> shape : {Extents<3>{2, length, 1}, {1, length, 2}}) {
      EXPECT_EQ(fetch(sum_along<double>(place<double, 3>(values, shape), {}, context)),
                std::vector(2, -infinity));
    }
  }
}

TEST_P(Sum, IgnoresAndKeepsTheCallersFloatEnvironment) {
  const std::vector subnormals(4096, 0x1p-149F);
  const std::vector thirds(4096, 1.0 / 3);
  std::fenv_t saved;
  std::fegetenv(&saved);
  std::fesetround(FE_UPWARD);
#ifdef __x86_64__
  constexpr unsigned flush_to_zero = 0x8040;
  _mm_setcsr(_mm_getcsr() | flush_to_zero);
#endif
  const float tiny = sum_of(subnormals);
  const double many = sum_of(thirds);
  const int rounding = std::fegetround();
  std::fesetenv(&saved);
  EXPECT_EQ(tiny, 0x1p-137F);
  EXPECT_EQ(many, 4096.0 / 3);
  EXPECT_EQ(rounding, FE_UPWARD);
}

TEST_P(Sum, MatchesTheOracleAlongAxesAndSegments) {
  for_each_case(100, [&] {
    const int inner = pick({1, 1, 1, 2, 3, 8, 21, 130, 1030});
    const int length = pick({between(0, 9), between(10, 300), between(0, 40'000 / inner)});
    const int outer = pick({1, 2, between(0, 20'000 / inner / (length + 20))});
    std::vector<std::int64_t> offsets{0, length};
    for (int cuts = pick({0, 0, 3, 300 / inner / (outer + 1)}); cuts > 0; --cuts) {
      offsets.push_back(between(0, one_in(2) ? length : length / 50));
    }
    std::ranges::sort(offsets);
    if (one_in(2)) {
      expect_rounded_along<float>({outer, length, inner}, offsets);
    } else {
      expect_rounded_along<double>({outer, length, inner}, offsets);
    }
  });
}

TEST_P(Sum, MatchesTheOracleOnAFewLongLines) {
  expect_rounded_along<float>({3, 400'000, 1}, {0, 400'000});
  expect_rounded_along<double>({1, 600'000, 3}, {0, 600'000});
  std::vector<std::int64_t> offsets(5000);
  std::ranges::iota(offsets, 0);
  offsets.push_back(700'000);
  expect_rounded_along<double>({1, 700'000, 1}, offsets);
}

TEST_P(Sum, RoundsOnceToNarrowTypes) {
  const auto rounded = [&](std::vector<double> values, Rounding rounding) {
    Accumulator total;
    total.add(place(values), context);
    const auto length = std::ssize(values);
    values.resize(2 * length, -0.0);
    const float found = fetch(sum_along<float>(place<double, 3>(values, {2, length, 1}),
                                               {.rounding = rounding}, context))[0];
    EXPECT_EQ(found, total.value<float>(rounding));
    return found;
  };
  for (const auto& [rounding, half] :
       {std::pair(Rounding::to_result_type, 0x1p-24), std::pair(Rounding::to_float16, 0x1p-11),
        std::pair(Rounding::to_bfloat16, 0x1p-8)}) {
    EXPECT_EQ(rounded({1, half}, rounding), 1);
    EXPECT_EQ(rounded({1, half, 0x1p-90}, rounding), 1 + 2 * half);
    EXPECT_EQ(rounded({-1, -3 * half}, rounding), -1 - 4 * half);
    EXPECT_EQ(rounded({-1, -3 * half, 0x1p-90, 0x1p-300}, rounding), -1 - 2 * half);
  }
  EXPECT_EQ(rounded({65504, 16}, Rounding::to_float16), infinity);
  EXPECT_EQ(rounded({65504, 16, -0x1p-80}, Rounding::to_float16), 65504);
  EXPECT_EQ(rounded({0x1p-25, 0x1p-99}, Rounding::to_float16), 0x1p-24);
  EXPECT_EQ(rounded({0x1p-25}, Rounding::to_float16), 0);
}

TEST_P(Sum, AddsIntegersExactlyOrSaysThatItCannot) {
  using std::int64_t;
  constexpr int64_t most = std::numeric_limits<int64_t>::max();
  for (const int64_t lines : {1, 2}) {
    for (const int64_t length : {4, 50'000}) {
      std::vector<int64_t> values(lines * length, most);
      std::fill_n(values.begin(), length / 2, -most);
      std::fill(values.begin() + length - 1, values.end(), 0);
      values[0] = -most - 1;
      const auto line = [&] { return place<int64_t, 3>(values, {lines, length, 1}); };
      EXPECT_EQ(fetch(sum_along<int64_t>(line(), {}, context))[0], -most - 1);
      EXPECT_TRUE(refuses<Overflow>("fit in uint64",
                                    [&] { sum_along<std::uint64_t>(line(), {}, context); }));
      values[length - 1] = -1025;
      EXPECT_TRUE(
          refuses<Overflow>("fit in int64", [&] { sum_along<int64_t>(line(), {}, context); }));
      EXPECT_EQ(fetch(sum_along<double>(line(), {}, context))[0], -0x1p63 - 2048);
    }
  }
  EXPECT_EQ(
      fetch(sum_along<int64_t>(
          place<std::int32_t, 3>(std::vector(9000, -2'000'000'000), {1, 9000, 1}), {}, context))[0],
      -18'000'000'000'000);
  EXPECT_TRUE(refuses("cannot be an integer",
                      [&] { sum_along<int64_t>(place<float, 3>({1}, {1, 1, 1}), {}, context); }));
}

TEST_P(Sum, AccumulatesTheSameBytesFromAnySplit) {
  for_each_case(40, [&] {
    const std::vector<double> values = random_values<double>(between(0, 6000));
    Accumulator whole;
    whole.add(values);
    Accumulator merged;
    for (std::int64_t end = std::ssize(values); end > 0;) {
      const std::int64_t begin = std::max<std::int64_t>(end - between(0, 3000), 0);
      Accumulator part;
      part.add(
          place(std::vector(values.begin() + begin, values.begin() + std::exchange(end, begin))),
          context);
      merged += Accumulator::from_bytes(part.to_bytes());
    }
    EXPECT_EQ(merged.to_bytes(), whole.to_bytes());
    expect_same(merged.value(), reference::sum(values));
  });
}

MOTES_ON_EVERY_BACKEND(Sum);

}  // namespace
}  // namespace motes::test
