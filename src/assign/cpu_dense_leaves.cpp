// Shortest augmenting paths over whole rows, taking a whole level of ties at once (Jonker and
// Volgenant). No predecessors are stored: only those on the final path are needed, and are found
// again.
#include "assign/cpu_vectors.hpp"

namespace motes::matching {
namespace {

/// A null `v` stands for zeros.
template <class Cost, class Dual>
MOTES_SHARED Dual least_reduced(const Cost* costs, int32_t count, Pricing<Dual> pricing,
                                const Dual* v) {
  RunningMinimum<Dual> minimum;
  for_each_vector(count, [&](int32_t j, int chain) {
    minimum.add(load_reduced(costs + j, pricing, v != nullptr ? simd::load(v + j) : Vec<Dual>{}),
                chain);
  });
  return minimum.result();
}

template <class Cost, class Dual>
bool reduce_columns(const Cost* costs, int32_t count, Pricing<Dual> pricing, Reduction reduction,
                    Dual* v) {
  const Dual least = reduction == Reduction::after_rows
                         ? least_reduced<Cost, Dual>(costs, count, pricing, nullptr)
                         : 0;
  if (least == far<Dual>) return false;
  for_each_vector(count, [&](int32_t j, int) {
    simd::store(v + j, simd::min(load_reduced(costs + j, pricing, simd::broadcast(least)),
                                 simd::load(v + j)));
  });
  return true;
}

template <class Cost, class Dual>
class Augmenter {
 public:
  MOTES_SHARED Augmenter(const RowSource<Cost>& rows, const DenseSearch<Dual>& search)
      : rows_(rows), search_(search), count_(rows.matrix.columns) {}

  MOTES_SHARED int32_t run(int32_t root) {
    const Matching<Dual>& matching = search_.matching;
    is_news(root, 0, root);
    Dual least = expand<true>({0, root, 0}, rows_[stand_in(root)]);
    for (int32_t next = 0;;) {
      if (next == settled_count_ || least <= level_) {
        if (drop_distance_ < least && next == settled_count_) break;
        if (least == far<Dual>) return 0;
        level_ = std::max(level_, least);
        if (take_level() || drop_distance_ <= level_) break;
      }
      const int32_t via = next++;
      const int32_t column = search_.settled[via].column;
      const int32_t row = matching.row_of[column];
      const Cost* const costs = rows_[stand_in(row)];
      const Dual base = level_ - (search_.pricing(costs[column]) - matching.v[column]);
      if (is_news(row, base, root)) {
        least = expand<false>({base, row, via}, costs);
      } else if (least <= level_) {  // it was among the columns just settled
        least = least_distance();
      }
    }
    flip(root);
    return expanded_count_;
  }

 private:
  /// Reading one of a set of equal rows for all of them keeps it in cache.
  MOTES_SHARED int32_t stand_in(int32_t row) const {
    return search_.stand_ins != nullptr ? search_.stand_ins[row] : row;
  }

  /// False if an equal row has already offered all that this one would.
  MOTES_SHARED bool is_news(int32_t row, Dual base, int32_t root) const {
    if (search_.stand_ins == nullptr) return true;
    Kind<Dual>& kind = search_.kinds[stand_in(row)];
    if (kind.root == root && kind.base <= base) return false;
    kind = {base, root};
    return true;
  }

  MOTES_SHARED Dual least_distance() const {
    RunningMinimum<Dual> minimum;
    for_each_vector(count_, [&](int32_t j, int chain) {
      minimum.add(simd::load(search_.distances + j), chain);
    });
    return minimum.result();
  }

  /// Relaxes every open column from one row, and returns the least distance among them.
  template <bool First>
  MOTES_SHARED Dual expand(Expanded<Dual> from, const Cost* costs) {
    search_.expanded[expanded_count_++] = from;
    const Pricing<Dual> pricing = search_.pricing;
    if (pricing.has_limit() && from.base + pricing.limit < drop_distance_) {
      drop_distance_ = std::max(from.base + pricing.limit, level_);
      drop_row_ = from.row;
    }
    Dual* const distances = search_.distances;
    Dual* const open_v = search_.open_v;
    const Dual* const v = search_.matching.v;
    RunningMinimum<Dual> minimum;
    for_each_vector(count_, [&](int32_t j, int chain) {
      const Vec<Dual> dual = simd::load((First ? v : open_v) + j);
      Vec<Dual> distance = load_reduced(costs + j, pricing, dual);
      if constexpr (First) {
        simd::store(open_v + j, dual);
      } else {
        distance = simd::min(distance + from.base, simd::load(distances + j));
      }
      simd::store(distances + j, distance);
      minimum.add(distance, chain);
    });
    return minimum.result();
  }

  /// Settles every open column at the current level. Returns true, instead, if one of them is free.
  MOTES_SHARED bool take_level() {
    const Vec<Dual> level = simd::broadcast(level_);
    const int32_t words = (count_ + 63) / 64;
    const auto reached = [&](int32_t column) {
      return Settled<Dual>{level_, search_.distances[column], column, expanded_count_};
    };
    for (int32_t word = 0; word < words; ++word) {
      const Dual* const distances = search_.distances + int64_t{64} * word;
      uint64_t bits = 0;
#pragma GCC unroll 4
      for (int part = 0; part < 64; part += 16) {
        if (64 * word + part >= count_) break;
#pragma GCC unroll 8
        for (int k = part; k < part + 16; k += lanes) {
          bits |= uint64_t{simd::less_equal(simd::load(distances + k), level)} << k;
        }
      }
      if (const uint64_t free = bits & search_.free_columns[word]; free != 0) {
        end_ = reached(64 * word + __builtin_ctzll(free));
        return true;
      }
      search_.level_bits[word] = bits;
    }
    for (int32_t word = 0; word < words; ++word) {
      simd::for_each_bit(search_.level_bits[word], [&](int bit) {
        const int32_t column = 64 * word + bit;
        search_.settled[settled_count_++] = reached(column);
        search_.distances[column] = far<Dual>;
        search_.open_v[column] = -far<Dual>;
      });
    }
    return false;
  }

  /// The number of the expansion that gave a column its distance.
  MOTES_SHARED int32_t predecessor(const Settled<Dual>& column) const {
    const Dual v = search_.matching.v[column.column];
    int32_t number = column.expanded_before - 1;
    for (; number > 0; --number) {
      const Expanded<Dual> from = search_.expanded[number];
      if (from.base + (search_.pricing(rows_(stand_in(from.row), column.column)) - v) ==
          column.offered) {
        break;
      }
    }
    return number;
  }

  MOTES_SHARED void flip(int32_t root) {
    const Matching<Dual>& matching = search_.matching;
    const bool drops = end_.column == unmatched;
    int32_t number = 0;
    if (drops) {
      while (search_.expanded[number].row != drop_row_) ++number;
    } else {
      number = predecessor(end_);
      search_.free_columns[end_.column / 64] ^= uint64_t{1} << end_.column % 64;
    }
    for (int32_t column = end_.column;;) {
      const int32_t row = search_.expanded[number].row;
      matching.column_of[row] = column;
      if (column != unmatched) matching.row_of[column] = row;
      if (row == root) break;
      const Settled<Dual>& via = search_.settled[search_.expanded[number].via];
      column = via.column;
      number = predecessor(via);
    }
    const Dual length = drops ? drop_distance_ : level_;
    for (int32_t i = 0; i < settled_count_; ++i) {
      matching.v[search_.settled[i].column] -= length - search_.settled[i].distance;
    }
  }

  const RowSource<Cost>& rows_;
  const DenseSearch<Dual> search_;
  int32_t count_;
  int32_t expanded_count_ = 0;
  int32_t settled_count_ = 0;
  Dual level_ = -far<Dual>;
  Dual drop_distance_ = far<Dual>;
  int32_t drop_row_ = unmatched;
  Settled<Dual> end_{0, 0, unmatched, 0};
};

template <class Cost, class Dual>
int32_t augment(const RowSource<Cost>& rows, const DenseSearch<Dual>& search, int32_t root) {
  return Augmenter<Cost, Dual>(rows, search).run(root);
}

}  // namespace

template <class Cost, class Dual>
template <Isa>
DenseLeaves<Cost, Dual> DenseLeaves<Cost, Dual>::build() {
  return {matching::least_reduced<Cost, Dual>, matching::reduce_columns<Cost, Dual>,
          matching::augment<Cost, Dual>};
}

#define MOTES_INSTANTIATE(Cost) \
  template DenseLeaves<Cost, double> DenseLeaves<Cost, double>::build<simd::isa>();
MOTES_FOR_EACH_COST(MOTES_INSTANTIATE)
template DenseLeaves<int64_t, int64_t> DenseLeaves<int64_t, int64_t>::build<simd::isa>();

}  // namespace motes::matching
