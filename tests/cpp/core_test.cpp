#include <atomic>
#include <numeric>
#include <thread>

#include "cpp/backend.hpp"
#include "motes/motes.hpp"

namespace motes::test {
namespace {

class Core : public Backend {
 protected:
  std::vector<double> random_values(int count) {
    std::vector<double> values(count);
    std::ranges::generate(values, [&] { return uniform(); });
    return values;
  }
};

class CountingAllocator final : public Allocator {
 public:
  std::shared_ptr<void> allocate(ElementType type, std::span<const std::int64_t> shape,
                                 Device where, CUstream_st* stream) override {
    given.push_back(default_allocator().allocate(type, shape, where, stream));
    return given.back();
  }

  std::vector<std::shared_ptr<void>> given;
};

TEST_P(Core, TakesResultsFromTheContextsAllocator) {
  CountingAllocator allocator;
  context.allocator = &allocator;
  const auto list = neighbors(place_rows(random_values(300), 3), 0.2, {}, context);
  EXPECT_EQ(allocator.given, (std::vector{list.offsets.memory(), list.indices.memory()}));
  EXPECT_EQ(reinterpret_cast<std::uintptr_t>(list.indices.data()) % Allocator::alignment, 0U);
}

TEST_P(Core, ReturnsResultsWhereTheInputLives) {
  const std::vector<std::array<double, 2>> points{{0, 0}, {0, 1}, {5, 5}};
  context.device = device;
  const auto list = neighbors(points, 1.0, {}, context);
  ASSERT_EQ(list.indices.device(), Device::cpu());
  EXPECT_EQ(std::vector(list.indices.begin(), list.indices.end()), (std::vector{1, 0}));
  EXPECT_EQ(
      sum_along<float>(place<float, 3>({1, 2}, {1, 2, 1}), {}, {.device = Device::cpu()}).device(),
      device);
}

TEST_P(Core, ServesManyThreadsAtOnce) {
  const auto points = place_rows(random_values(9000), 3);
  const auto expected = fetch(neighbors(points, 0.1, {}, context).indices);
  std::atomic<int> agreeing = 0;
  {
    std::vector<std::jthread> callers(8);
    for (auto& caller : callers) {
      caller = std::jthread([&] {
        agreeing += fetch(neighbors(points, 0.1, {}, context).indices) == expected ? 1 : 0;
      });
    }
  }
  EXPECT_EQ(agreeing, 8);
}

TEST_P(Core, StopsWhenAskedAndWorksAfterwards) {
  const auto points = place_rows(random_values(40000), 2);
  Context impatient = context;
  double share = -1;
  impatient.progress = [&](double done) { share = done; };
  impatient.cancelled = [] { return true; };
  EXPECT_THROW(mean_shift(points, 0.2, {.kernel = Kernel::gaussian, .tol = 0, .max_iter = 1000000},
                          impatient),
               Cancelled);
  EXPECT_TRUE(share >= 0 && share <= 1);
  EXPECT_EQ(sum(place<double>({1, 2}), context), 3);
}

TEST_P(Core, ReportsALackOfMemoryAndWorksAfterwards) {
  EXPECT_THROW((default_allocator().array<double, 1>({std::int64_t{1} << 44}, device)),
               OutOfMemory);
  EXPECT_EQ(sum(place<double>({1, 2}), context), 3);
}

MOTES_ON_EVERY_BACKEND(Core);

TEST(Devices, AreNamedAndParsed) {
  EXPECT_EQ(Device::parse("cpu"), Device::cpu());
  EXPECT_EQ(Device::parse("cuda:3").name(), "cuda:3");
  EXPECT_TRUE(refuses("not 'gpu'", [] { Device::parse("gpu"); }));
  EXPECT_TRUE(refuses("not 'cuda:-1'", [] { Device::parse("cuda:-1"); }));
  EXPECT_EQ(devices().size() == 1, !why_no_gpu().empty());
}

TEST(Devices, ThatAreMissingAreAnErrorAndNotACpuRun) {
  EXPECT_THROW(sum(std::vector{1.0}, {.device = Device::cuda(99)}), DeviceError);
}

}  // namespace
}  // namespace motes::test
