// Runs a suite once on each instruction set, and once on the GPU.
#pragma once

#include <gtest/gtest.h>
#include <malloc.h>

#include <algorithm>
#include <cstdlib>
#include <random>
#include <sstream>
#include <string>
#include <vector>

#include "motes/core.hpp"

namespace motes::test {

class Backend : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
#ifdef __GLIBC__
    // Fresh memory then reads as NaN or −1, so that padding which leaks into an answer shows.
    mallopt(M_PERTURB, 256);
#endif
    if (GetParam() == "cuda") {
      if (const std::string why = why_no_gpu(); !why.empty()) {
        const char* required = std::getenv("MOTES_REQUIRE_GPU");
        ASSERT_STRNE(required, "1") << why;
        GTEST_SKIP() << why;
      }
      device = Device::cuda();
      return;
    }
    for (const Isa isa : {Isa::baseline, Isa::avx2, Isa::avx512}) {
      if (name(isa) == GetParam()) context.isa = isa;
    }
    if (!is_supported(context.isa.value())) GTEST_SKIP() << "this CPU lacks " << GetParam();
    context.threads = 3;
  }

  /// A copy on the device under test, which lasts as long as the test.
  template <class T, int Rank = 1>
  View<const T, Rank> place(const std::vector<T>& values, Extents<Rank> extents) {
    const auto copy = copy_to(device, View<const T, Rank>(values.data(), extents));
    placed_.push_back(copy.memory());
    return copy;
  }

  template <class T>
  View<const T, 1> place(const std::vector<T>& values) {
    return place<T, 1>(values, {std::ssize(values)});
  }

  template <class T>
  View<const T, 2> place_rows(const std::vector<T>& values, std::int64_t width) {
    return place<T, 2>(values, {std::ssize(values) / width, width});
  }

  /// Calls `check` for seeded cases until one fails. MOTES_TEST_SCALE multiplies their number, and
  /// MOTES_TEST_SEEDS=first:end names them instead.
  template <class Check>
  void for_each_case(int usual, Check check) {
    const char* scale = std::getenv("MOTES_TEST_SCALE");
    int seed = 0;
    double end = usual * (scale != nullptr ? std::strtod(scale, nullptr) : 1);
    if (const char* seeds = std::getenv("MOTES_TEST_SEEDS")) {
      char colon = 0;
      ASSERT_TRUE(std::istringstream(seeds) >> seed >> colon >> end);
    }
    for (; seed < end && !HasFailure(); ++seed) {
      SCOPED_TRACE("seed " + std::to_string(seed));
      engine_.seed(seed);
      check();
      placed_.clear();
    }
  }

  int between(int least, int most) { return std::uniform_int_distribution(least, most)(engine_); }
  double uniform(double low = 0, double high = 1) {
    return std::uniform_real_distribution(low, high)(engine_);
  }
  double normal() { return std::normal_distribution()(engine_); }
  bool one_in(int odds) { return between(1, odds) == 1; }

  template <class T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[between(0, static_cast<int>(choices.size()) - 1)];
  }

  Device device;
  Context context;

 private:
  std::vector<std::shared_ptr<void>> placed_;
  std::mt19937_64 engine_{1};  // NOLINT(bugprone-random-generator-seed)
};

template <class T, int Rank>
std::vector<T> fetch(const Array<T, Rank>& array) {
  if (array.data() == nullptr) return {};
  const auto copy = copy_to(Device::cpu(), array);
  return std::vector<T>(copy.begin(), copy.end());
}

/// Checks that `action` throws an `Exception` whose message holds `part`.
template <class Exception = InvalidArgument, class Action>
testing::AssertionResult refuses(std::string_view part, const Action& action) {
  try {
    action();
  } catch (const Exception& error) {
    if (std::string_view(error.what()).find(part) != std::string_view::npos) {
      return testing::AssertionSuccess();
    }
    return testing::AssertionFailure() << "the message was: " << error.what();
  }
  return testing::AssertionFailure() << "nothing was thrown";
}

}  // namespace motes::test

#define MOTES_ON_EVERY_BACKEND(Suite)                                                      \
  INSTANTIATE_TEST_SUITE_P(, Suite, testing::Values("baseline", "avx2", "avx512", "cuda"), \
                           [](const auto& backend) { return backend.param; })
