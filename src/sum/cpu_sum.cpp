// Shares many totals among the threads. Those that a QuickSum cannot round are added up again.
#include <vector>

#include "sum/backends.hpp"
#include "sum/cpu_leaves.hpp"

namespace motes::sums {
namespace {

/// From here on, clearing and rounding an ExactSum costs less than its faster additions save.
constexpr int64_t long_strip = 4096;
/// Up to here, rounding the totals one by one would cost more than adding them up.
constexpr int64_t few_rows = 64;
constexpr int64_t values_per_task = 1 << 16;

template <class T>
class Summer {
  using Sum = QuickSumOf<T>;

 public:
  Summer(Call& call, const Layout<T>& layout, const Output& output)
      : call_(call),
        layout_(layout),
        output_(output),
        leaves_(leaves_for<QuickLeaves<T>>(call.isa())),
        mean_length_(layout.segments.rows / layout.segments.count + 1),
        tiles_(ceil_div(layout.inner, widest_tile)) {}

  void run() {
    const int64_t jobs = layout_.line_count() * tiles_;
    const int64_t per_job = mean_length_ * std::min<int64_t>(layout_.inner, widest_tile);
    if (jobs < 2 * call_.threads() || per_job > 1 << 24) {
      for (int64_t job = 0; job < jobs; ++job) sum_tile(job, call_.threads());
      return;
    }
    call_.parallel_ranges(jobs, ceil_div(values_per_task, per_job), [&](Range<int64_t> range, int) {
      constexpr int64_t together = 256;
      for (int64_t first = range.begin; first < range.end; first += together) {
        const Range<int64_t> some{first, std::min(first + together, range.end)};
        if (try_short_rows(some)) continue;
        for (int64_t job = some.begin; job < some.end; ++job) sum_tile(job, 1);
      }
    });
  }

 private:
  bool try_short_rows(Range<int64_t> lines) const {
    const int64_t length = layout_.segments.rows;
    return layout_.inner == 1 && layout_.segments.offsets == nullptr &&
           try_strips(layout_.strip(lines.begin, 0), lines.size(), length, lines.begin);
  }

  bool try_strips(Strip<T> strip, int64_t width, int64_t spacing, int64_t first_total) const {
    T* const totals = output_.template plain_totals<T>();
    return totals != nullptr && 0 < strip.count && strip.count <= few_rows &&
           leaves_.try_strips(strip, static_cast<int>(width), static_cast<int>(spacing),
                              totals + first_total);
  }

  void sum_tile(int64_t job, int threads) {
    if (layout_.inner == 1) {
      const Strip<T> strip = layout_.strip(job, 0);
      if (strip.count >= long_strip ||
          !store(leaves_.add_run(strip.first, strip.count), strip, job)) {
        sum_exactly(strip, job, threads);
      }
      return;
    }
    const int64_t line = job / tiles_;
    const int64_t first = job % tiles_ * widest_tile;
    const auto width = static_cast<int>(std::min<int64_t>(layout_.inner - first, widest_tile));
    const Strip<T> strip = layout_.strip(line, first);
    if (try_strips(strip, width, 1, line * layout_.inner + first)) return;
    const auto finish = [&](const Sum* sums) {
      for (int column = 0; column < width; ++column) {
        const Strip<T> own{strip.first + column, strip.count, strip.stride};
        const int64_t index = line * layout_.inner + first + column;
        if (!store(sums[column], own, index)) sum_exactly(own, index, threads);
      }
    };
    constexpr int few = 8;
    if (width <= few && strip.count * width < values_per_task) {
      Sum sums[few];
      leaves_.add_columns(strip, width, sums);
      return finish(sums);
    }
    finish(add_in_pieces(strip, width, threads).data());
  }

  std::vector<Sum> add_in_pieces(Strip<T> strip, int width, int threads) {
    std::vector<Sum> sums(std::size_t{1} * width * threads);
    call_.parallel_ranges(
        strip.count, 16 * values_per_task / width, threads, [&](Range<int64_t> rows, int worker) {
          leaves_.add_columns({strip.first + rows.begin * strip.stride, rows.size(), strip.stride},
                              width, &sums[std::size_t{1} * worker * width]);
        });
    for (std::size_t i = width; i < sums.size(); ++i) sums[i % width].add(sums[i]);
    return sums;
  }

  bool store(const Sum& sum, Strip<T> strip, int64_t index) const {
    return strip.count > 0 ? sum.store(output_, index) : IntegerSum().store(output_, index);
  }

  void sum_exactly(Strip<T> strip, int64_t index, int threads) {
    ExactSum total = exact_sum_on_cpu(call_, strip, threads);
    output_.store(index, total);
  }

  Call& call_;
  const Layout<T>& layout_;
  const Output& output_;
  QuickLeaves<T> leaves_;
  int64_t mean_length_;
  int64_t tiles_;
};

}  // namespace

template <class T>
void sum_on_cpu(Call& call, const Layout<T>& layout, const Output& output) {
  Summer<T>(call, layout, output).run();
}

#define MOTES_INSTANTIATE(T) template void sum_on_cpu(Call&, const Layout<T>&, const Output&);
MOTES_FOR_EACH_SUMMAND(MOTES_INSTANTIATE)

}  // namespace motes::sums
