// Stable counting sorts on the host. `place(from, to)` moves item `from` to position `to`.
#pragma once

#include <span>
#include <utility>
#include <vector>

#include "core/call.hpp"

namespace motes {

/// `cursors` has an entry for each key, and ends up holding where each key's items end. Positions
/// count from `start`.
template <class KeyOf, class Place>
void counting_sort(int32_t count, std::span<int32_t> cursors, KeyOf key_of, Place place,
                   int32_t start = 0) {
  std::ranges::fill(cursors, 0);
  for (int32_t i = 0; i < count; ++i) ++cursors[key_of(i)];
  for (int32_t& cursor : cursors) start += std::exchange(cursor, start);
  for (int32_t i = 0; i < count; ++i) place(i, cursors[key_of(i)]++);
}

/// Returns where each key's items start, and then the count. Keys are below `key_count`.
template <class KeyOf, class Place>
std::vector<int32_t> parallel_counting_sort(Call& call, int64_t count, int64_t key_count,
                                            KeyOf key_of, Place place) {
  // Each part has its own histogram, and together they must stay small beside the input.
  const int64_t worthwhile = std::min(count / 16384, 4 * count / key_count);
  const int64_t parts = std::clamp<int64_t>(worthwhile, 1, call.threads());
  const auto cursors = call.scratch<int32_t>(parts * key_count);
  const auto for_each_item = [&](auto visit) {
    call.parallel_for(parts, [&](int64_t part, int) {
      int32_t* const own = &cursors[part * key_count];
      const Range range = share_of(count, part, parts);
      for (auto i = static_cast<int32_t>(range.begin); i < range.end; ++i) visit(i, own[key_of(i)]);
    });
  };

  std::ranges::fill(cursors, 0);
  for_each_item([](int32_t, int32_t& tally) { ++tally; });
  std::vector<int32_t> starts(key_count + 1);
  int32_t start = 0;
  for (int64_t key = 0; key < key_count; ++key) {
    for (int64_t part = 0; part < parts; ++part) {
      start += std::exchange(cursors[part * key_count + key], start);
    }
    starts[key + 1] = start;
  }
  for_each_item([&](int32_t i, int32_t& cursor) { place(i, cursor++); });
  return starts;
}

}  // namespace motes
