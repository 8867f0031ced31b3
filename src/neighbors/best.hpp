// Ways to keep the k best of many offers. Ties go by `order`.
#pragma once

#include "core/portable.hpp"

namespace motes::search {

template <class T, class Order = int32_t>
struct Offer {
  T squared;
  Order order;

  MOTES_SHARED bool precedes(const Offer& other) const {
    return (squared < other.squared) | ((squared == other.squared) & (order < other.order));
  }
};

/// Sorted by insertion.
template <class T>
class BestFew {
 public:
  static constexpr int most = 32;

  MOTES_SHARED explicit BestFew(int k) : k_(k) {}

  MOTES_SHARED bool is_complete() const { return count_ == k_; }

  MOTES_SHARED void consider(Offer<T> offer) {
    if (is_complete() && !offer.precedes(best_[k_ - 1])) return;
    int place = is_complete() ? k_ - 1 : count_++;
    for (; place > 0 && offer.precedes(best_[place - 1]); --place) best_[place] = best_[place - 1];
    best_[place] = offer;
  }

  template <class Visit>
  MOTES_SHARED void for_each(Visit visit) const {
    for (int i = 0; i < k_; ++i) visit(i, best_[i]);
  }

 private:
  int k_;
  int count_ = 0;
  Offer<T> best_[most];
};

/// The same with no loop that depends on the values, so that a GPU keeps it in registers.
template <class T>
class BestInRegisters {
 public:
  static constexpr int most = 16;

  MOTES_SHARED explicit BestInRegisters(int k) : k_(k) {
    for (Offer<T>& held : best_) held = {unbounded<T>, 0};
  }

  MOTES_SHARED bool is_complete() const { return taken_ >= k_; }

  MOTES_SHARED void consider(Offer<T> offer) {
    if (!offer.precedes(best_[most - 1])) return;
    ++taken_;
    for (Offer<T>& held : best_) {
      const Offer<T> old = held;
      const bool displaces = offer.precedes(old);
      held = displaces ? offer : old;
      offer = displaces ? old : offer;
    }
  }

  template <class Visit>
  MOTES_SHARED void for_each(Visit visit) const {
    Offer<T> copy[most];  // which may be indexed, and so lies in memory
    for (int i = 0; i < most; ++i) copy[i] = best_[i];
    for (int i = 0; i < k_; ++i) visit(i, copy[i]);
  }

 private:
  int k_;
  int taken_ = 0;
  Offer<T> best_[most];
};

/// A heap with the worst on top, for any k. It lives in the query's own row of the result. An order
/// is a point's row, and below that a code for its shift.
template <class T>
class BestHeap {
 public:
  using Entry = Offer<T, int64_t>;

  /// `codes` may be null, and has `stride` values for each entry.
  MOTES_SHARED BestHeap(int k, T* squares, int32_t* rows, int32_t* codes, int64_t stride)
      : k_(k), squares_(squares), rows_(rows), codes_(codes), stride_(stride) {
    for (int i = 0; i < k; ++i) put(i, worst_);
  }

  MOTES_SHARED Entry worst() const { return worst_; }

  MOTES_SHARED void consider(Entry offer) {
    if (!offer.precedes(worst_)) return;
    sink(offer, k_);
    worst_ = at(0);
  }

  /// Visits the last place first. `visit` may overwrite that place.
  template <class Visit>
  MOTES_SHARED void drain(Visit visit) {
    for (int last = k_ - 1; last >= 0; --last) {
      const Entry top = at(0);
      sink(at(last), last);
      visit(last, top);
    }
  }

 private:
  MOTES_SHARED Entry at(int64_t place) const {
    return {squares_[place],
            int64_t{rows_[place]} << 32 | (codes_ != nullptr ? codes_[place * stride_] : 0)};
  }

  MOTES_SHARED void put(int64_t place, Entry entry) {
    squares_[place] = entry.squared;
    rows_[place] = static_cast<int32_t>(entry.order >> 32);
    if (codes_ != nullptr) codes_[place * stride_] = static_cast<int32_t>(entry.order);
  }

  /// Replaces the top of a heap of `size`.
  MOTES_SHARED void sink(Entry entry, int size) {
    int64_t place = 0;
    for (int64_t child = 1; child < size; child = 2 * place + 1) {
      child += child + 1 < size && at(child).precedes(at(child + 1)) ? 1 : 0;
      if (!entry.precedes(at(child))) break;
      put(place, at(child));
      place = child;
    }
    put(place, entry);
  }

  int k_;
  T* squares_;
  int32_t* rows_;
  int32_t* codes_;
  int64_t stride_;
  Entry worst_{unbounded<T>, 0};
};

}  // namespace motes::search
