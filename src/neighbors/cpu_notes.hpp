// The CPU search takes the queries 16 at a time. Counting a window leaves notes of which candidates
// were kept and which were hits, so that filling it needs no arithmetic.
#pragma once

#include "core/portable.hpp"

namespace motes::search {

inline constexpr int window_size = 16;

/// Notes start with the queries that were searched alone and found something: for each, a count and
/// that many images. Then come the groups, each a header, its runs, its kept words and each
/// member's hit words.
struct WindowHeader {
  std::uint16_t lone_finders;
  std::uint16_t groups;
};

struct GroupHeader {
  unsigned members;
  int32_t runs;
  int32_t kept_words;
  int32_t hit_words;

  int64_t bytes() const {
    const int64_t words = kept_words + int64_t{hit_words} * std::popcount(members);
    return int64_t{sizeof(GroupHeader)} + runs * int64_t{sizeof(Range<int32_t>)} +
           round_up(2 * words, 4);
  }
};

template <class Visit>
void for_each_member(unsigned members, Visit visit) {
  for (; members != 0; members &= members - 1) visit(std::countr_zero(members));
}

}  // namespace motes::search
