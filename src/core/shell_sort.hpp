// For a thread of either device that has a short list to itself.
#pragma once

#include <functional>

#include "core/portable.hpp"

namespace motes {

template <class T, class Precedes = std::less<T>>
MOTES_SHARED void shell_sort(T* items, int32_t count, Precedes precedes = {}) {
  for (int32_t gap = count; gap > 1;) {
    gap = gap < 8 ? 1 : gap / 3;
    for (int32_t i = gap; i < count; ++i) {
      const T item = items[i];
      int32_t place = i;
      for (; place >= gap && precedes(item, items[place - gap]); place -= gap) {
        items[place] = items[place - gap];
      }
      items[place] = item;
    }
  }
}

}  // namespace motes
