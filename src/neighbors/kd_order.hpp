// The shape that both trees share, and the order of a k-d tree's points, for the CPU.
#pragma once

#include <algorithm>
#include <span>

#include "core/call.hpp"

namespace motes::search {

/// Node 1 is the root, and the children of n are 2n and 2n + 1. Leaves fill from the left.
struct TreeShape {
  static constexpr int64_t leaf_size = 16;

  int64_t count;
  int64_t leaves;

  static TreeShape of(int64_t count) {
    return {count, static_cast<int64_t>(std::bit_ceil<uint64_t>(ceil_div(count, leaf_size)))};
  }

  MOTES_SHARED Range<int64_t> points_below(int64_t node) const {
    const int height = bit_length(leaves) - bit_length(node);
    const int64_t first = ((node << height) - leaves) * leaf_size;
    return {first, std::min(first + (leaf_size << height), count)};
  }
};

template <class T>
struct KeyedRow {
  T key;
  int32_t row;

  bool operator<(const KeyedRow& other) const {
    return (key < other.key) | ((key == other.key) & (row < other.row));
  }
};

/// As std::partition, but with no branch on the items.
template <class Item>
Item* partition_below(Item limit, Item* begin, Item* end) {
  // A block at each end marks its strays, and they trade places.
  constexpr int block = 32;
  const auto marks_below = [&](const Item* items) {
    uint32_t marks = 0;
    for (int i = block - 1; i >= 0; --i) marks = 2 * marks + (items[i] < limit ? 1 : 0);
    return marks;
  };
  for (uint32_t left = 0, right = 0; end - begin >= 2 * block;) {
    if (left == 0) left = ~marks_below(begin);
    if (right == 0) right = marks_below(end - block);
    for (; left != 0 && right != 0; left &= left - 1, right &= right - 1) {
      std::swap(begin[std::countr_zero(left)], end[std::countr_zero(right) - block]);
    }
    begin += left == 0 ? block : 0;
    end -= right == 0 ? block : 0;
  }
  for (Item* next = begin; next < end; ++next) {
    // Field by field, since loading a whole item that was just stored in pieces stalls.
    const Item item{std::exchange(next->key, begin->key), std::exchange(next->row, begin->row)};
    begin->key = item.key;
    begin->row = item.row;
    begin += item < limit ? 1 : 0;
  }
  return begin;
}

/// Moves the least items before `middle`. It is several times as fast as std::nth_element.
template <class Item>
void divide_at(Item* begin, Item* middle, Item* end) {
  for (int rounds_left = 48; begin < middle && middle < end; --rounds_left) {
    const int64_t size = end - begin;
    if (rounds_left == 0) return std::nth_element(begin, middle, end);
    Item* pivot = begin + size / 2;
    if (size > 24) {  // the sample that is likeliest to land just beyond the middle
      constexpr int samples = 7;
      Item* sample[samples];
      for (int i = 0; i < samples; ++i) sample[i] = begin + size * (2 * i + 1) / (2 * samples);
      const int64_t wanted = samples * (middle - begin) / size;
      for (Item* const one : sample) {
        int rank = 0;
        for (const Item* const other : sample) rank += *other < *one ? 1 : 0;
        pivot = rank == wanted ? one : pivot;
      }
    }
    const Item limit = std::exchange(*pivot, end[-1]);
    Item* const border = partition_below(limit, begin, end - 1);
    end[-1] = *border;
    *border = limit;
    if (border < middle) {
      begin = border + 1;
    } else {
      end = border;
    }
  }
}

/// Splits each node across its widest axis, given `coordinate(row, axis)`, down to the leaves or to
/// that many `parts`. Rows stay within their set, and a split puts equal points in row order.
template <class Coordinate>
Array<int32_t, 1> kd_order(Call& call, const Sets& sets, int axes, int64_t parts,
                           Coordinate coordinate) {
  using T = decltype(coordinate(0, 0));
  const TreeShape shape = TreeShape::of(sets.rows);
  const auto items = call.scratch<KeyedRow<T>>(sets.rows);
  for (int32_t row = 0; row < sets.rows; ++row) items[row].row = row;

  const auto widest_axis = [&](std::span<const KeyedRow<T>> some) {
    std::pair<T, int> widest{};
    for (int axis = 0; axis < axes; ++axis) {
      T low = unbounded<T>;
      T high = -low;
      for (std::size_t i = 0; i < some.size(); i += 1 + some.size() / 24) {
        low = std::min(low, coordinate(some[i].row, axis));
        high = std::max(high, coordinate(some[i].row, axis));
      }
      widest = std::max(widest, {high - low, axis});
    }
    return widest.second;
  };
  const auto split = [&](int64_t node) {
    const int64_t middle = shape.points_below(2 * node + 1).begin;
    if (middle >= shape.count) return;
    const Range below = shape.points_below(node);
    const Range own = sets.rows_of(sets.set_of(middle));
    KeyedRow<T>* const begin = &items[std::max(below.begin, own.begin)];
    KeyedRow<T>* const end = items.data() + std::min(below.end, own.end);
    const int axis = widest_axis({begin, end});
    for (KeyedRow<T>& item : std::span(begin, end)) item.key = coordinate(item.row, axis);
    divide_at(begin, &items[middle], end);
  };
  // Level by level at first, and then by whole subtrees, which stay in the cache.
  constexpr int64_t subtree_leaves = 256;
  const int64_t subtrees = ceil_div(shape.leaves, subtree_leaves);
  for (int64_t level = 1; level < std::min(subtrees, parts); level *= 2)
    call.parallel_for(level, [&](int64_t i, int) { split(level + i); });
  call.parallel_for(subtrees, [&](int64_t i, int) {
    for (int64_t width = 1; subtrees * width < std::min(shape.leaves, parts); width *= 2) {
      for (int64_t j = 0; j < width; ++j) split((subtrees + i) * width + j);
    }
  });

  auto order = call.scratch<int32_t>(sets.rows);
  std::ranges::transform(items, order.begin(), &KeyedRow<T>::row);
  return order;
}

}  // namespace motes::search
