// What a count on the CPU keeps for the fill that follows.
#pragma once

#include <atomic>
#include <span>
#include <vector>

#include "core/memory.hpp"
#include "neighbors/searcher.hpp"

namespace motes::search {

/// Keeps the notes of groups of queries while they fit a budget. A group that has none is counted
/// again.
class Notebook {
 public:
  Notebook() = default;
  Notebook(const Call& call, int64_t groups, int64_t queries)
      : pages_(call.scratch<std::byte>(queries * bytes_per_query + call.threads() * page_bytes)),
        notes_(groups),
        open_pages_(call.threads()) {}

  void keep(int64_t group, std::span<const std::byte> notes, int worker) {
    std::span<std::byte>& page = open_pages_[worker].rest;
    if (notes.size() > page.size()) {
      const int64_t bytes = std::max<int64_t>(page_bytes, std::ssize(notes));
      const int64_t start = std::atomic_ref(used_).fetch_add(bytes);
      if (start + bytes > pages_.size()) return;
      page = {&pages_[start], static_cast<std::size_t>(bytes)};
    }
    std::ranges::copy(notes, page.begin());
    notes_[group] = page.data();
    page = page.subspan(notes.size());
  }

  const std::byte* find(int64_t group) const { return notes_.empty() ? nullptr : notes_[group]; }

 private:
  /// Enough for some 400 neighbours each. What is not used is never touched, and costs nothing.
  static constexpr int64_t bytes_per_query = 192;
  static constexpr int64_t page_bytes = 64 << 10;

  struct alignas(64) OpenPage {
    std::span<std::byte> rest;
  };

  Array<std::byte, 1> pages_;
  int64_t used_ = 0;
  std::vector<const std::byte*> notes_;
  std::vector<OpenPage> open_pages_;
};

/// Looks at the memory each time that a running count passes another 2³² entries.
inline void require_room(int64_t before, int64_t added) {
  const int64_t pairs = before + added;
  if (before >> 32 == pairs >> 32 || fits_in_host_memory(static_cast<double>(pairs))) return;
  throw too_large("over ", pairs, static_cast<double>(pairs) * sizeof(int32_t));
}

}  // namespace motes::search
