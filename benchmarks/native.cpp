// Times calls from C++, for the Python harness.
//
//   motes_bench WORK DEVICE float32|float64 FILE [NUMBER...]
//
// FILE holds raw values. For each contestant it prints a line: name, median seconds, answer.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <print>
#include <string>
#include <vector>

#include "motes/motes.hpp"
#include "native_cub.hpp"
#include "reference/hough.hpp"

namespace {

using namespace motes;

/// The clock stops when the device is idle. Freeing the result is not timed, as in Python.
template <class Work, class Answer>
void report(const char* name, Device device, const Work& work, Answer answer) {
  using Clock = std::chrono::steady_clock;
  std::vector<double> seconds;
  double found = 0;
  double spent = 0;
  while (seconds.size() < 4 || (spent < 0.3 && seconds.size() < 500)) {
    const auto start = Clock::now();
    const auto result = work();
    synchronize(device);
    seconds.push_back(std::chrono::duration<double>(Clock::now() - start).count());
    if (seconds.size() == 1) {
      found = answer(result);
    } else {
      spent += seconds.back();
    }
  }
  std::ranges::sort(seconds);
  std::println("{} {} {}", name, seconds[seconds.size() / 2], found);
}

/// The fastest way that we know to touch every byte on one core.
#ifdef __x86_64__
[[gnu::target_clones("avx512f", "avx2", "default")]]
#endif
std::uint64_t read_plainly(const char* bytes, std::size_t count) {
  using Line [[gnu::vector_size(64)]] = std::uint64_t;
  Line mixed{};
  for (std::size_t i = 0; i + sizeof(Line) <= count; i += sizeof(Line)) {
    __builtin_prefetch(bytes + i + 4096);
    Line line;
    std::memcpy(&line, bytes + i, sizeof line);
    mixed ^= line;
  }
  return mixed[0] ^ mixed[1] ^ mixed[2] ^ mixed[3] ^ mixed[4] ^ mixed[5] ^ mixed[6] ^ mixed[7];
}

constexpr auto no_answer = [](const auto&) { return std::numeric_limits<double>::quiet_NaN(); };

template <class T>
void time_sum(View<const T, 1> values) {
  const Device device = values.device();
  const View<const T, 3> line(values.data(), {1, values.size(), 1}, device);
  report("motes", device, [&] { return sum_along<T>(line, {}, {.threads = 1}); }, no_answer);
  if (!device.is_cuda()) {
    volatile std::uint64_t sink = 0;
    report(
        "plain-read", device,
        [&] {
          sink = read_plainly(reinterpret_cast<const char*>(values.data()), values.bytes());
          return std::uint64_t{sink};
        },
        no_answer);
  } else if constexpr (MOTES_WITH_CUDA) {
    report("cub", device, cub_sum(values), no_answer);
  }
}

/// On a GPU, in segments of one length.
template <class T>
void time_segments(View<const T, 1> values, std::int64_t length) {
  std::vector<std::int64_t> bounds;
  for (std::int64_t at = 0; at <= values.size(); at += length) bounds.push_back(at);
  const auto offsets = copy_to(values.device(), View<const std::int64_t, 1>(bounds));
  const View<const T, 3> line(values.data(), {1, values.size(), 1}, values.device());
  report(
      "motes", values.device(), [&] { return sum_along<T>(line, {.offsets = offsets}); },
      no_answer);
  if constexpr (MOTES_WITH_CUDA)
    report("cub", values.device(), cub_segmented_sum<T>(values, offsets), no_answer);
}

template <class T>
void time_hough(View<const T, 2> hits) {
  const auto count = [](const auto& peaks) { return static_cast<double>(peaks.size()); };
  report("motes", hits.device(), [&] { return hough_peaks(hits, {}, {.threads = 1}); }, count);
  if (hits.device().is_cuda()) return;
  report(
      "dense-accumulator", hits.device(), [&] { return reference::hough_peaks(hits, {}); }, count);
}

/// `numbers` is the radius, the points in each set, and then any cell vectors.
template <class T>
void time_neighbors(View<const T, 2> points, const std::vector<T>& numbers) {
  NeighborOptions<T> options;
  std::vector<std::int64_t> offsets;
  for (std::int64_t row = 0; row <= points.extent(0);
       row += static_cast<std::int64_t>(numbers[1])) {
    offsets.push_back(row);
  }
  if (offsets.size() > 2) options.offsets = offsets;
  if (numbers.size() > 2) options.cell = Cell<T>::vectors({&numbers[2], {3, 3}});
  report(
      "motes", points.device(), [&] { return neighbors(points, numbers[0], options); },
      [](const auto& list) { return static_cast<double>(list.indices.size()); });
}

template <class T>
void run(const std::vector<std::string>& arguments) {
  const auto count =
      static_cast<std::int64_t>(std::filesystem::file_size(arguments[3]) / sizeof(T));
  auto values = default_allocator().array<T, 1>({count}, Device::cpu());
  std::ifstream(arguments[3], std::ios::binary)
      .read(reinterpret_cast<char*>(values.data()), static_cast<std::streamsize>(values.bytes()));
  if (const Device device = Device::parse(arguments[1]); device.is_cuda()) {
    values = copy_to(device, values);
  }
  const View<const T, 2> points(values.data(), {count / 3, 3}, values.device());
  std::vector<T> numbers;
  for (std::size_t i = 4; i < arguments.size(); ++i) {
    numbers.push_back(static_cast<T>(std::stod(arguments[i])));
  }

  if (arguments[0] == "sum") return time_sum<T>(values);
  if (arguments[0] == "segments" && !numbers.empty())
    return time_segments<T>(values, std::llround(numbers[0]));
  if (arguments[0] == "hough") return time_hough(points);
  if (arguments[0] == "neighbors" && numbers.size() >= 2) return time_neighbors(points, numbers);
  throw InvalidArgument(
      "WORK must be sum, segments with a length, hough, or neighbors with a radius and a set size");
}

}  // namespace

int main(int count, char** words) try {
  const std::vector<std::string> arguments(words + 1, words + count);
  if (arguments.size() < 4) {
    throw InvalidArgument("usage: motes_bench WORK DEVICE float32|float64 FILE [NUMBER...]");
  }
  if (arguments[2] == "float32") {
    run<float>(arguments);
  } else {
    run<double>(arguments);
  }
} catch (const std::exception& error) {
  std::println(stderr, "motes_bench: {}", error.what());
  return 1;
}
