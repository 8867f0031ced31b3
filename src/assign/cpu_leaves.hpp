#pragma once

#include "assign/problem.hpp"
#include "core/dispatch.hpp"

namespace motes::matching {

/// Leaves need rows of at least this many costs, and arrays by column padded to a multiple of 64.
inline constexpr int32_t shortest_row = 16;

/// The range of 32-bit integers can change nothing about how they are solved.
template <class Cost>
inline constexpr bool needs_survey = !std::is_same_v<Cost, int32_t>;

/// Contiguous rows: in place, or else through `fetch`, whose result lasts until its next call.
template <class Cost>
struct RowSource {
  Matrix<Cost> matrix;
  /// If not null, the place in memory of each of the matrix's rows.
  const int32_t* chosen = nullptr;
  const Cost* (*fetch)(void* context, int32_t row) = nullptr;
  void* context = nullptr;

  MOTES_SHARED const Cost* operator[](int32_t row) const {
    return fetch == nullptr ? matrix.data + place_of(row) * matrix.row_stride : fetch(context, row);
  }
  MOTES_SHARED Cost operator()(int32_t row, int32_t column) const {
    return matrix(place_of(row), column);
  }
  MOTES_SHARED int32_t place_of(int32_t row) const { return chosen != nullptr ? chosen[row] : row; }
};

template <class Dual>
struct Expanded {
  Dual base;
  int32_t row;
  int32_t via;  // the number of the settled column that it is matched with
};

template <class Dual>
struct Settled {
  Dual distance;
  Dual offered;  // the same, before rounding was corrected
  int32_t column;
  int32_t expanded_before;
};

/// What a search knows of a set of equal rows.
template <class Dual>
struct Kind {
  Dual base;     // the least that one of them was expanded from
  int32_t root;  // of the search in which that was
};

template <class Dual>
struct DenseSearch {
  Matching<Dual> matching;
  Pricing<Dual> pricing;
  uint64_t* free_columns;  // a bit for each
  Dual* distances;
  Dual* open_v;  // v, or −far once settled
  Expanded<Dual>* expanded;
  Settled<Dual>* settled;  // both with room for each row and one more
  uint64_t* level_bits;
  /// For each row, the one that is read in its place and equals it. Null if each is its own.
  const int32_t* stand_ins;
  Kind<Dual>* kinds;  // by stand-in
};

/// Whether each row's least price is taken off before the columns' least prices are found.
enum class Reduction : std::uint8_t { plain, after_rows };

template <class Cost, class Dual>
struct DenseLeaves {
  Dual (*least_reduced)(const Cost* costs, int32_t count, Pricing<Dual> pricing, const Dual* v);
  /// Lowers v to the prices of a row. Returns false if it finds them all infinite.
  bool (*reduce_columns)(const Cost* costs, int32_t count, Pricing<Dual> pricing,
                         Reduction reduction, Dual* v);
  /// Adds one row by a shortest augmenting path. Returns the number of rows read, or 0 if there is
  /// none.
  int32_t (*augment)(const RowSource<Cost>& rows, const DenseSearch<Dual>& search, int32_t root);

  template <Isa>
  static DenseLeaves build();
};

/// A row's cheapest columns at the time of its last scan. Column duals only fall, so every other
/// column's reduced price stays at or above `bound`.
struct alignas(64) Shortlist {
  static constexpr int capacity = 24;
  static constexpr int usual = 16;

  double prices[capacity];  // padded with infinity
  int32_t columns[capacity];
  double bound;
  int32_t count;
  /// So many columns tie at the bound that a free one may well be among them.
  bool ends_on_plateau;
};

struct BestTwo {
  double best;
  double second;
  int slot;
  uint32_t ties;  // the slots that are as good, with `slot`
};

template <class Cost>
struct Leaves {
  void (*survey)(const Cost* costs, int32_t count, Survey<Cost>& survey);
  /// Among ties, the list takes columns from `start` on. `minima` is scratch for count / 8 + 64
  /// values. `upcoming`, if not null, is prefetched. A null `v` stands for zeros, and is quicker.
  void (*scan)(const Cost* costs, int32_t count, double factor, const double* v, int32_t start,
               double* minima, const Cost* upcoming, Shortlist& list);
  BestTwo (*best_two)(const Shortlist& list, const double* v);
  /// The slots that lead from `base` to within `horizon`, and nearer than their column is.
  uint32_t (*promising_slots)(const Shortlist& list, const double* v, const double* distances,
                              double base, double horizon);
  /// The same over a whole row. Returns how many columns it lists.
  int32_t (*promising_columns)(const Cost* costs, int32_t count, double factor, const double* v,
                               const double* distances, double base, double horizon,
                               int32_t* columns);

  template <Isa>
  static Leaves build();
};

}  // namespace motes::matching
