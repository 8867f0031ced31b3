#include "assign/cpu_vectors.hpp"
#include "core/prefetch.hpp"

namespace motes::matching {
namespace {

using Doubles = Vec<double>;

template <class Cost>
void survey(const Cost* costs, int32_t count, Survey<Cost>& survey) {
  using Costs = Vec<Cost>;
  Costs least[4];
  Costs most[4];
  for (int chain = 0; chain < 4; ++chain) {
    least[chain] = simd::broadcast(survey.least);
    most[chain] = simd::broadcast(survey.most);
  }
  decltype(Costs{} < Costs{}) plus{};
  decltype(plus) minus{};
  for_each_vector<simd::lanes<Cost>>(count, [&](int32_t j, int chain) {
    if (chain % 2 == 0) prefetch(reinterpret_cast<const char*>(costs + j) + 4096);
    Costs values = simd::load(costs + j);
    if constexpr (std::is_floating_point_v<Cost>) {
      plus |= ~(values < unbounded<Cost>);
      minus |= ~(values > -unbounded<Cost>);
      values += values * 0;  // infinities become NaN, which min and max pass over
    }
    least[chain] = simd::min(values, least[chain]);
    most[chain] = simd::max(values, most[chain]);
  });
  survey.merge(
      {simd::reduce_min(simd::min(simd::min(least[0], least[1]), simd::min(least[2], least[3]))),
       simd::reduce_max(simd::max(simd::max(most[0], most[1]), simd::max(most[2], most[3]))),
       simd::sign_bits(plus) != 0, simd::sign_bits(minus) != 0});
}

/// A scan sees a row as blocks of 8 strips of 64 columns, whatever the vector width, so that every
/// instruction set makes the same lists. It keeps the minimum down each block.
constexpr int strip = 64;
constexpr int strips = 8;
constexpr int block = strip * strips;

template <class Cost>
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

  /// A value that about `Shortlist::usual` columns lie below: that rank among the 64 strided
  /// minima.
  MOTES_SHARED double find_threshold(const Cost* upcoming) const {
    alignas(64) double overall[strip];
    for (int k = 0; k < strip; k += lanes) simd::store(overall + k, simd::broadcast(far<double>));
    for (int32_t index = 0; index < blocks_; ++index) {
      find_block_minima(index, upcoming);
      for (int k = 0; k < strip; k += lanes) {
        simd::store(overall + k,
                    simd::min(simd::load(minima_ + index * strip + k), simd::load(overall + k)));
      }
    }
    return value_of_rank(overall);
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
  MOTES_SHARED double reduced(int32_t column) const { return price(column) - v_[column]; }

 private:
  MOTES_SHARED void find_block_minima(int32_t index, const Cost* upcoming) const {
    const int32_t first = index * block;
    const int32_t end = std::min(first + block, count_);
    const int32_t whole_end = end - end % strip;
    double* const minima = minima_ + index * strip;
    constexpr int chains = 8;
    for (int offset = 0; offset < strip; offset += chains * lanes) {
      Doubles least[chains];
      for (Doubles& chain : least) chain = simd::broadcast(far<double>);
      for (int32_t j = first + offset; j < whole_end; j += strip) {
        if (upcoming != nullptr) {
          for (int k = 0; k < chains * lanes; k += 64 / sizeof(Cost)) {
            prefetch<Cache::second_level>(upcoming + j + k);
          }
        }
#pragma GCC unroll 8
        for (int k = 0; k < chains; ++k) {
          least[k] = simd::min(
              load_reduced(costs_ + j + k * lanes, pricing_, simd::load(v_ + j + k * lanes)),
              least[k]);
        }
      }
      for (int k = 0; k < chains; ++k) simd::store(minima + offset + k * lanes, least[k]);
    }
    for (int32_t j = whole_end; j < end; ++j) {
      minima[j % strip] = std::min(minima[j % strip], reduced(j));
    }
  }

  /// Ranks in float about the least, which is quick. Any threshold would be valid.
  MOTES_SHARED static double value_of_rank(const double* values) {
    constexpr int float_lanes = simd::lanes<float>;
    RunningMinimum<double> minimum;
    for_each_vector(strip,
                    [&](int32_t k, int chain) { minimum.add(simd::load(values + k), chain); });
    const double least = minimum.result();
    if (least == far<double>) return least;

    // The upper halves of the differences order them well enough, at any scale.
    alignas(64) int32_t keys[strip];
    for (int k = 0; k < strip; ++k) {
      keys[k] = static_cast<int32_t>(std::bit_cast<int64_t>(values[k] - least) >> 32);
    }
    double threshold = least;
    constexpr int together = 4;
    for (int first = 0; first < strip; first += together * float_lanes) {
      Vec<int32_t> own[together];
      Vec<int32_t> ranks[together]{};
      for (int k = 0; k < together; ++k) own[k] = simd::load(keys + first + k * float_lanes);
      for (const int32_t key : keys) {
#pragma GCC unroll 4
        for (int k = 0; k < together; ++k) {
          ranks[k] = simd::count_where_less(ranks[k], simd::broadcast(key), own[k]);
        }
      }
      for (int k = 0; k < together; ++k) {
        simd::for_each_bit(simd::sign_bits(ranks[k] - (Shortlist::usual + 1)), [&](int lane) {
          threshold = std::max(threshold, values[first + k * float_lanes + lane]);
        });
      }
    }
    return threshold;
  }

  const Cost* costs_;
  int32_t count_;
  Pricing<double> pricing_;
  const double* v_;
  double* minima_;
  int32_t blocks_;
};

template <class Cost>
void scan(const Cost* costs, int32_t count, double factor, const double* v, int32_t start,
          double* minima, const Cost* upcoming, Shortlist& list) {
  const Scanner<Cost> scanner(costs, count, factor, v, minima);
  double bound = scanner.find_threshold(upcoming);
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

  for (int i = 0; i < (listed + 7) / 8 * 8; ++i) {
    list.columns[i] = i < listed ? columns[i] : 0;
    list.prices[i] = i < listed ? scanner.price(columns[i]) : far<double>;
  }
  list.count = listed;
  list.bound = bound;
}

MOTES_SHARED Doubles listed_reduced(const Shortlist& list, const double* v, int slot) {
  return simd::load(list.prices + slot) - simd::gather(v, list.columns + slot);
}

BestTwo best_two(const Shortlist& list, const double* v) {
  constexpr int vectors = Shortlist::capacity / lanes;
  Doubles reduced[vectors];
  Doubles best = simd::broadcast(far<double>);
  Doubles second = best;
#pragma GCC unroll 12
  for (int k = 0; k < vectors; ++k) {
    reduced[k] = k * lanes / 8 * 8 < list.count ? listed_reduced(list, v, k * lanes)
                                                : simd::broadcast(far<double>);
    second = simd::min(second, simd::max(best, reduced[k]));
    best = simd::min(best, reduced[k]);
  }
  const Doubles least = simd::broadcast(simd::reduce_min(best));
  Mask slots = 0;
#pragma GCC unroll 12
  for (int k = 0; k < vectors; ++k) slots |= simd::less_equal(reduced[k], least) << k * lanes;
  const double runner_up = simd::reduce_min(best == least ? second : best);
  return {least[0], (slots & (slots - 1)) != 0 ? least[0] : runner_up, __builtin_ctz(slots)};
}

uint32_t promising_slots(const Shortlist& list, const double* v, const double* distances,
                         double base, double horizon) {
  Mask slots = 0;
  for (int slot = 0; slot < list.count; slot += lanes) {
    const Doubles distance = listed_reduced(list, v, slot) + base;
    slots |= (simd::less(distance, simd::gather(distances, list.columns + slot)) &
              simd::less_equal(distance, simd::broadcast(horizon)))
             << slot;
  }
  return slots;
}

template <class Cost>
int32_t promising_columns(const Cost* costs, int32_t count, double factor, const double* v,
                          const double* distances, double base, double horizon, int32_t* columns) {
  const Pricing<double> pricing{factor, 0, 0};
  int32_t listed = 0;
  for (int32_t next = 0; next < count; next += lanes) {
    const int32_t j = std::min(next, count - lanes);
    const Doubles distance = load_reduced(costs + j, pricing, simd::load(v + j)) + base;
    const Mask found = simd::less(distance, simd::load(distances + j)) &
                       simd::less_equal(distance, simd::broadcast(horizon));
    simd::for_each_bit(found >> (next - j), [&](int lane) { columns[listed++] = next + lane; });
  }
  return listed;
}

}  // namespace

template <class Cost>
template <Isa>
Leaves<Cost> Leaves<Cost>::build() {
  return {matching::survey<Cost>, matching::scan<Cost>, matching::best_two,
          matching::promising_slots, matching::promising_columns<Cost>};
}

#define MOTES_INSTANTIATE(Cost) template Leaves<Cost> Leaves<Cost>::build<simd::isa>();
MOTES_FOR_EACH_COST(MOTES_INSTANTIATE)

}  // namespace motes::matching
