// Picks a row's cheapest columns. For leaf files only.
#pragma once

#include "assign/cpu_vectors.hpp"
#include "core/prefetch.hpp"

namespace motes::matching {
namespace {

/// A scan sees a row as blocks of 8 strips of 64 columns, whatever the vector width, so that every
/// instruction set makes the same lists. It keeps the minimum down each block.
constexpr int strip = 64;
constexpr int strips = 8;
constexpr int block = strip * strips;

/// Without duals, minima are found among the costs themselves, which fit more to a vector.
template <class Cost, bool HasDuals>
class Scanner {
 public:
  MOTES_SHARED Scanner(const Cost* costs, int32_t count, double factor, const double* v,
                       double* minima)
      : costs_(costs),
        count_(count),
        pricing_{factor, 0, 0},
        v_(v),
        minima_(minima),
        blocks_((count + block - 1) / block) {}

  /// Bounds the list by a value that about `Shortlist::usual` columns lie below.
  MOTES_SHARED void find_bound(const Cost* upcoming, Shortlist& list) const {
    alignas(64) double overall[strip];
    for (int k = 0; k < strip; k += lanes) simd::store(overall + k, simd::broadcast(far<double>));
    for (int32_t index = 0; index < blocks_; ++index) {
      find_block_minima(index, upcoming);
      for (int k = 0; k < strip; k += lanes) {
        simd::store(overall + k,
                    simd::min(simd::load(minima_ + index * strip + k), simd::load(overall + k)));
      }
    }
    list.bound = value_of_rank(overall);
    int reaching = 0;
    for (int k = 0; k < strip; k += lanes) {
      reaching +=
          simd::count(simd::less_equal(simd::load(overall + k), simd::broadcast(list.bound)));
    }
    list.ends_on_plateau = reaching == strip && list.bound < far<double>;
  }

  /// Calls `visit(column, reduced)` for at least the columns whose value passes `is_wanted`, from
  /// the block of `start` on, until it returns false.
  template <class IsWanted, class Visit>
  MOTES_SHARED void for_each_candidate(int32_t start, IsWanted is_wanted, Visit visit) const {
    const int turn = start % strip;
    for (int32_t step = 0, index = start / block; step < blocks_;
         ++step, index = index + 1 == blocks_ ? 0 : index + 1) {
      uint64_t wanted = 0;
      for (int k = 0; k < strip; k += lanes) {
        wanted |= uint64_t{is_wanted(simd::load(minima_ + index * strip + k))} << k;
      }
      for (wanted = wanted >> turn | wanted << (-turn & 63); wanted != 0; wanted &= wanted - 1) {
        const int32_t top = index * block + (__builtin_ctzll(wanted) + turn) % strip;
        if (!visit(top, std::min((index + 1) * block, count_))) return;
      }
    }
  }

  MOTES_SHARED double price(int32_t column) const { return pricing_(costs_[column]); }
  MOTES_SHARED double reduced(int32_t column) const {
    return HasDuals ? price(column) - v_[column] : price(column);
  }

 private:
  MOTES_SHARED void find_block_minima(int32_t index, const Cost* upcoming) const {
    const int32_t first = index * block;
    const int32_t end = std::min(first + block, count_);
    const int32_t whole_end = end - end % strip;
    double* const minima = minima_ + index * strip;
    const Range<int32_t> columns{first, whole_end};
    if constexpr (HasDuals) {
      fold_strips(columns, upcoming, far<double>, minima, [&](int32_t j, Doubles least) {
        return simd::min(load_reduced(costs_ + j, pricing_, simd::load(v_ + j)), least);
      });
    } else if (first == whole_end) {
      for (int k = 0; k < strip; ++k) minima[k] = far<double>;
    } else {
      alignas(64) Cost best[strip];
      if (pricing_.factor > 0) {
        fold_strips(columns, upcoming, unbounded<Cost>, best, [&](int32_t j, Vec<Cost> least) {
          return simd::min(simd::load(costs_ + j), least);
        });
      } else {
        constexpr Cost lowest = std::is_integral_v<Cost> ? -unbounded<Cost> - 1 : -unbounded<Cost>;
        fold_strips(columns, upcoming, lowest, best, [&](int32_t j, Vec<Cost> most) {
          return simd::max(simd::load(costs_ + j), most);
        });
      }
      for (int k = 0; k < strip; k += lanes) {
        simd::store(minima + k, load_reduced(best + k, pricing_, Doubles{}));
      }
    }
    for (int32_t j = whole_end; j < end; ++j) {
      minima[j % strip] = std::min(minima[j % strip], reduced(j));
    }
  }

  /// Folds the strips of `columns` into one, with `fold(column, so_far)` for each vector.
  template <class T, class Fold>
  MOTES_SHARED static void fold_strips(Range<int32_t> columns, const Cost* upcoming, T initial,
                                       T* folded, Fold fold) {
    constexpr int width = simd::lanes<T>;
    constexpr int chains = std::min(8, strip / width);
    for (int offset = 0; offset < strip; offset += chains * width) {
      Vec<T> so_far[chains];
      for (Vec<T>& chain : so_far) chain = simd::broadcast(initial);
      for (int32_t j = columns.begin + offset; j < columns.end; j += strip) {
        if (upcoming != nullptr) {
          for (int k = 0; k < chains * width; k += 64 / sizeof(Cost)) {
            prefetch<Cache::second_level>(upcoming + j + k);
          }
        }
#pragma GCC unroll 8
        for (int k = 0; k < chains; ++k) so_far[k] = fold(j + k * width, so_far[k]);
      }
      for (int k = 0; k < chains; ++k) simd::store(folded + offset + k * width, so_far[k]);
    }
  }

  /// Folds the strided minima once more, and picks one by rank. Any would be a valid bound.
  MOTES_SHARED static double value_of_rank(const double* minima) {
    constexpr int count = strip / 2;
    constexpr int rank = 15;  // some of those below it hide others, which makes 21 on average
    alignas(64) double values[count];
    RunningMinimum<double> minimum;
    for_each_vector(count, [&](int32_t k, int chain) {
      simd::store(values + k, simd::min(simd::load(minima + k), simd::load(minima + count + k)));
      minimum.add(simd::load(values + k), chain);
    });
    const double least = minimum.result();
    if (least == far<double>) return least;

    // The upper halves of the differences order them well enough, at any scale.
    alignas(64) int32_t keys[count];
    for (int k = 0; k < count; ++k) {
      keys[k] = static_cast<int32_t>(std::bit_cast<int64_t>(values[k] - least) >> 32);
    }
    constexpr int key_lanes = simd::lanes<int32_t>;
    constexpr int vectors = count / key_lanes;
    Vec<int32_t> ranks[vectors]{};
    for (const int32_t key : keys) {
#pragma GCC unroll 8
      for (int k = 0; k < vectors; ++k) {
        ranks[k] = simd::count_where_less(ranks[k], simd::broadcast(key),
                                          simd::load(keys + k * key_lanes));
      }
    }
    uint64_t low = 0;
    for (int k = 0; k < vectors; ++k) {
      low |= uint64_t{simd::sign_bits(ranks[k] - (rank + 1))} << k * key_lanes;
    }
    double threshold = least;
    simd::for_each_bit(low, [&](int k) { threshold = std::max(threshold, values[k]); });
    return threshold;
  }

  const Cost* costs_;
  int32_t count_;
  Pricing<double> pricing_;
  const double* v_;
  double* minima_;
  int32_t blocks_;
};

template <class Cost, bool HasDuals>
void fill_list(const Scanner<Cost, HasDuals> scanner, int32_t start, const Cost* upcoming,
               Shortlist& list) {
  scanner.find_bound(upcoming, list);
  double bound = list.bound;
  int32_t columns[Shortlist::capacity + strips + 1];
  int listed = 0;
  scanner.for_each_candidate(
      start, [&](Doubles minimum) { return simd::less(minimum, simd::broadcast(bound)); },
      [&](int32_t column, int32_t end) {
        for (; column < end; column += strip) {
          columns[listed] = column;
          listed += scanner.reduced(column) < bound ? 1 : 0;
        }
        while (listed > Shortlist::capacity) {  // the dearest becomes the bound
          int dearest = 0;
          for (int i = 1; i < listed; ++i) {
            dearest = scanner.reduced(columns[i]) > scanner.reduced(columns[dearest]) ? i : dearest;
          }
          bound = scanner.reduced(columns[dearest]);
          columns[dearest] = columns[--listed];
        }
        return true;
      });
  if (listed < Shortlist::usual && bound < far<double>) {
    scanner.for_each_candidate(
        start, [&](Doubles minimum) { return simd::less_equal(minimum, simd::broadcast(bound)); },
        [&](int32_t column, int32_t end) {
          for (; column < end; column += strip) {
            columns[listed] = column;
            listed += scanner.reduced(column) == bound ? 1 : 0;
          }
          return listed < Shortlist::usual;
        });
  }

  for (int i = 0; i < Shortlist::capacity; ++i) {
    list.columns[i] = i < listed ? columns[i] : 0;
    list.prices[i] = i < listed ? scanner.price(columns[i]) : far<double>;
  }
  list.count = listed;
  list.bound = bound;
}

}  // namespace
}  // namespace motes::matching
