// Many totals. Each is cut into interleaved pieces, a thread to each, so that loads coalesce along
// either axis. Pieces that are not in one warp are added up in the same way again.
#include "core/cuda/launch.cuh"
#include "core/cuda/warp.cuh"
#include "sum/backends.hpp"
#include "sum/quick_sum.hpp"

namespace motes::sums {
namespace {

using namespace cuda;

constexpr int block_threads = 256;
/// A thread adds up at most this many values in an ExactSum of its own.
constexpr int64_t short_strip = 256;

template <class T>
struct Finisher {
  Layout<T> layout;
  Output output;
  HardTotals hard;
  /// A segment beyond this would keep its few threads long after the rest had ended.
  int64_t longest_strip;

  __device__ void operator()(const QuickSumOf<T>& sum, int64_t line, int64_t column) const {
    const Strip<T> strip = layout.strip(line, column);
    const int64_t index = line * layout.inner + column;
    if (strip.count > 0 && strip.count <= longest_strip && sum.store(output, index)) return;
    if (strip.count == 0) {
      IntegerSum().store(output, index);
    } else if (strip.count <= short_strip) {
      store_exactly(strip, output, index);
    } else {
      hard.indices[atomic_add(hard.count, 1)] = index;
    }
  }
};

template <class Sum>
__device__ Sum from_other_lane(const Sum& sum, int distance) {
  struct Words {
    int64_t at[sizeof(Sum) / 8];
  };
  auto words = std::bit_cast<Words>(sum);
  for (int64_t& word : words.at) word = __shfl_xor_sync(all_lanes, word, distance);
  return std::bit_cast<Sum>(words);
}

/// `Item` is T, or the sum of a piece from the pass before. Sums go to `partial` if that is not
/// null.
template <class T, class Item>
__global__ void __launch_bounds__(block_threads)
    add_pieces(Layout<Item> items, int piece_bits, QuickSumOf<T>* partial,
               const __grid_constant__ Finisher<T> finish) {
  const int pieces = 1 << piece_bits;
  const int64_t row = items.inner == 1 ? thread_in_grid() : thread_in_grid() / items.inner;
  const int64_t column = thread_in_grid() - row * items.inner;
  const int64_t line = row >> piece_bits;
  const auto piece = static_cast<int>(row & (pieces - 1));
  const bool exists = line < items.line_count();

  QuickSumOf<T> sum;
  const Strip<Item> strip = exists ? items.strip(line, column) : Strip<Item>{};
  const int64_t step = strip.stride << piece_bits;
  const Item* item = strip.first + piece * strip.stride;
  const bool is_skipped = std::is_same_v<Item, T> && strip.count > finish.longest_strip;
  int64_t left = is_skipped ? 0 : (strip.count - piece + pieces - 1) >> piece_bits;
  constexpr int in_flight = 64 / sizeof(Item);
  for (; left >= in_flight; left -= in_flight, item += in_flight * step) {
    Item loaded[in_flight];
#pragma unroll
    for (int k = 0; k < in_flight; ++k) loaded[k] = item[k * step];
#pragma unroll
    for (const Item& value : loaded) sum.add(value);
  }
#pragma unroll 4
  for (; left > 0; --left, item += step) sum.add(*item);

  const int64_t index = line * items.inner + column;
  if (partial != nullptr) {
    if (exists) partial[index * pieces + piece] = sum;
    return;
  }
  for (int distance = pieces / 2; distance > 0; distance /= 2)
    sum.add(from_other_lane(sum, distance));
  if (!exists || piece != 0) return;
  const int64_t inner = finish.layout.inner;
  if (items.inner == inner) {
    finish(sum, line, column);
  } else {
    finish(sum, index / inner, index % inner);
  }
}

template <class T, class Item>
void add_in_passes(Call& call, const Layout<Item>& items, Finisher<T> finish) {
  using Sum = QuickSumOf<T>;
  constexpr bool is_first = std::is_same_v<Item, T>;
  const int64_t totals = items.total_count();
  const int64_t mean_length = items.segments.rows / items.segments.count;
  const int64_t threads_to_fill = 2048 * int64_t{limits(call.device()).multiprocessors};
  // Lanes share a contiguous strip even when there are threads enough, to coalesce its loads.
  const int64_t wanted =
      std::max<int64_t>(threads_to_fill / totals, items.inner == 1 ? warp_size : 1);
  const int piece_bits = bit_length(std::clamp<int64_t>(mean_length / 8, 1, wanted)) - 1;
  const int64_t pieces = int64_t{1} << piece_bits;
  if (is_first) finish.longest_strip = 8 * mean_length + 1024 * pieces;

  const bool ends_here = pieces <= (items.inner == 1 ? warp_size : 1);
  const auto partial = ends_here ? Array<Sum, 1>{} : call.scratch<Sum>(totals * pieces);
  launch(call, add_pieces<T, Item>, thread_per_item(totals * pieces, block_threads), items,
         piece_bits, partial.data(), finish);
  if (!ends_here)
    add_in_passes<T, Sum>(call, {partial.data(), totals, {nullptr, 1, pieces}, 1}, finish);
}

}  // namespace

template <class T>
void sum_on_gpu(Call& call, const Layout<T>& layout, const Output& output) {
  if (layout.total_count() == 1) return exact_sums_on_gpu(call, layout, {}, output);
  const int64_t values = layout.outer * layout.segments.rows * layout.inner;
  const bool may_be_hard = layout.segments.rows > short_strip;
  Array<int64_t, 1> list;
  if (may_be_hard) {
    list = call.scratch<int64_t>(1 + std::min(layout.total_count(), values / short_strip));
    fill_bytes(list.data(), 0, sizeof(int64_t), call.stream());
  }
  const HardTotals hard{may_be_hard ? list.data() + 1 : nullptr, list.data()};
  add_in_passes<T, T>(call, layout, {layout, output, hard, 0});
  if (may_be_hard) exact_sums_on_gpu(call, layout, hard, output);
}

#define MOTES_INSTANTIATE(T) template void sum_on_gpu(Call&, const Layout<T>&, const Output&);
MOTES_FOR_EACH_SUMMAND(MOTES_INSTANTIATE)

}  // namespace motes::sums
