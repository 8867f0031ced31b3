#include "motes/sum.hpp"

#include <bit>
#include <cfenv>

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
    if (count > 0 && one_in(8)) {
      values[between(0, count - 1)] =
          pick({Limits::infinity(), Limits::quiet_NaN(), Limits::max()});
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
    if (std::isnan(expected)) {
      EXPECT_TRUE(std::isnan(found));
    } else {
      EXPECT_EQ(std::bit_cast<std::uint64_t>(double{found}),
                std::bit_cast<std::uint64_t>(double{expected}))
          << found << " for " << expected;
    }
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

MOTES_ON_EVERY_BACKEND(Sum);

}  // namespace
}  // namespace motes::test
