// One exact total, at the speed of the memory.
#include <span>
#include <vector>

#include "core/prefetch.hpp"
#include "sum/backends.hpp"
#include "sum/cpu_leaves.hpp"

namespace motes::sums {
namespace {

/// Adds blocks of any floats, or doubles: `try_fast` where it can, else `add_any`.
template <class T>
class BlockAdder;

template <>
class BlockAdder<float> {
 public:
  BlockAdder(Leaves leaves, ExactSum& total) : leaves_(leaves), total_(total) {}

  bool try_fast(std::span<const float> block) {
    return leaves_.try_floats(block.data(), static_cast<int>(block.size()), total_);
  }

  void add_any(std::span<const float> block) {
    constexpr int copies = 8;  // so that neighbours do not wait for the same bin
    double bins[copies][FloatBins::count]{};
    for (std::size_t i = 0; i < block.size(); i += copies) {
      prefetch(block.data() + i + block_length);
      for (int k = 0; k < copies; ++k) bins[k][FloatBins::of(block[i + k])] += block[i + k];
    }
    for (int bin = 0; bin < FloatBins::count; ++bin) {
      for (int k = 1; k < copies; ++k) bins[0][bin] += bins[k][bin];
      total_.add(bins[0][bin]);
    }
  }

  void finish() {}

 private:
  Leaves leaves_;
  ExactSum& total_;
};

template <>
class BlockAdder<double> {
 public:
  BlockAdder(Leaves leaves, ExactSum& total) : leaves_(leaves), total_(total) {}

  bool try_fast(std::span<const double> block) {
    const auto attempt = [&] {
      return leaves_.try_doubles(block.data(), static_cast<int>(block.size()), window_, total_);
    };
    if (placed_ && attempt()) return true;
    uint32_t largest = 0;
    for (const double value : block) largest = std::max(largest, sign_and_exponent(value) & 0x7ff);
    if (largest > Window::largest_exponent) return false;
    window_ = Window(static_cast<int>(largest));
    placed_ = true;
    return attempt();
  }

  /// Adds mantissas in a table by sign and exponent, as in Neal's large superaccumulator.
  void add_any(std::span<const double> block) {
    if (table_.empty()) table_.resize(4096);
    uint64_t* const table = table_.data();
    for (std::size_t i = 0; i < block.size(); i += 8) {
      prefetch(block.data() + i + block_length);
#pragma GCC unroll 8
      for (const double value : block.subspan(i).first<8>()) {
        const uint32_t key = sign_and_exponent(value);
        const uint64_t mantissa = std::bit_cast<uint64_t>(value) << 12 >> 12 | uint64_t{1} << 52;
        // Exponent fields of all zeros or all ones have no hidden bit.
        if (((key + 1) & 0x7fe) == 0) [[unlikely]] {
          total_.add(value);
        } else if (__builtin_add_overflow(table[key], mantissa, &table[key])) [[unlikely]] {
          spill(key, 1, 64);
        }
      }
    }
  }

  void finish() {
    for (uint32_t key = 0; key < table_.size(); ++key) {
      if (table_[key] == 0) continue;
      spill(key, static_cast<uint32_t>(table_[key]), 0);
      spill(key, static_cast<uint32_t>(table_[key] >> 32), 32);
    }
  }

 private:
  static uint32_t sign_and_exponent(double value) { return std::bit_cast<uint64_t>(value) >> 52; }

  void spill(uint32_t key, int64_t mantissas, int shift) {
    total_.add(Scaled{.value = key > 0x7ff ? -mantissas : mantissas,
                      .position = static_cast<int>(key & 0x7ff) - 1 + shift});
  }

  Leaves leaves_;
  ExactSum& total_;
  Window window_;
  bool placed_ = false;
  std::vector<uint64_t> table_;
};

template <std::floating_point T>
ExactSum add_up(Isa isa, std::span<const T> values) {
  ExactSum total{};
  if (!std::ranges::all_of(values, [](T value) { return is_minus_zero(value); }))
    total.seen |= other_than_minus_zero;

  BlockAdder<T> adder(leaves_for<Leaves>(isa), total);
  int blocks_to_skip = 0;  // data that keep failing the fast path are spared most attempts
  int patience = 0;
  // A short run is not worth setting the table up for.
  const std::size_t shortest = values.size() < 512 ? 512 : block_multiple;
  while (values.size() >= shortest) {
    if ((total.seen & any_infinity) != 0) {  // finite values no longer matter
      const auto rest = leaves_for<QuickLeaves<T>>(isa).add_run(values.data(), std::ssize(values));
      total.seen |= infinities_in(rest.total_unless_finite());
      return total;
    }
    const auto block = values.first(
        std::min<std::size_t>(block_length, values.size() / block_multiple * block_multiple));
    values = values.subspan(block.size());
    if (blocks_to_skip > 0) {
      --blocks_to_skip;
      adder.add_any(block);
    } else if (adder.try_fast(block)) {
      patience = 0;
    } else {
      adder.add_any(block);
      blocks_to_skip = patience;
      patience = std::min(4 * patience + 1, 64);
    }
  }
  adder.finish();
  for (const T value : values) total.add(double{value});
  return total;
}

template <std::integral T>
ExactSum add_up(Isa, std::span<const T> values) {
  // In halves, which vectorise and cannot overflow within a task.
  int64_t high = 0;
  uint64_t low = 0;
  for (const T value : values) {
    if constexpr (sizeof(T) == 8) high += static_cast<int64_t>(value >> 32);
    low += sizeof(T) == 8 ? static_cast<uint32_t>(value) : static_cast<uint64_t>(value);
  }
  ExactSum total{};
  total.add(Integer{high} * (int64_t{1} << 32) + static_cast<int64_t>(low));
  total.seen = other_than_minus_zero;
  return total;
}

}  // namespace

template <class T>
ExactSum exact_sum_on_cpu(Call& call, Strip<T> strip, int threads) {
  const auto add_range = [&](Range<int64_t> range) {
    if (strip.stride == 1)
      return add_up(call.isa(), std::span(strip.first + range.begin, range.size()));
    std::vector<T> gathered(range.size());
    for (int64_t i = 0; i < range.size(); ++i)
      gathered[i] = strip.first[(range.begin + i) * strip.stride];
    return add_up(call.isa(), std::span<const T>(gathered));
  };
  constexpr int64_t grain = 1 << 19;
  if (strip.count <= grain) return add_range({0, strip.count});

  std::vector<ExactSum> totals(threads);
  call.parallel_ranges(strip.count, grain, threads, [&](Range<int64_t> range, int worker) {
    totals[worker].merge(add_range(range));
  });
  ExactSum total{};
  for (const ExactSum& part : totals) total.merge(part);
  return total;
}

#define MOTES_INSTANTIATE(T) template ExactSum exact_sum_on_cpu(Call&, Strip<T>, int);
MOTES_FOR_EACH_SUMMAND(MOTES_INSTANTIATE)

}  // namespace motes::sums
