// Dijkstra's search for the cheapest augmenting path from one row, over edges that its user offers.
#pragma once

#include "assign/problem.hpp"
#include "core/shell_sort.hpp"

namespace motes::matching {

/// For each column. Between searches every distance is `far`.
template <class Dual>
struct Reached {
  Dual price;     // of the edge that it was reached by
  int32_t row;    // at the other end of that edge
  int32_t place;  // in the heap
};

template <class Dual>
struct HeapEntry {
  Dual distance;
  int32_t column;
  int32_t padding = 0;  // a GPU copies it too, and so must find it set

  MOTES_SHARED bool precedes(const HeapEntry& other) const {
    return (distance < other.distance) | ((distance == other.distance) & (column < other.column));
  }
};

/// Searches in different components of the graph may share these, each with its own `heap`.
template <class Dual>
struct SearchSpace {
  Matching<Dual> matching;
  Dual* paid;  // for each matched row, the price of its edge
  Dual* distances;
  Reached<Dual>* reached;
  /// Open columns form a heap at the front, and settled ones pile up from the back. Only matched
  /// columns enter, so one place for each row is enough.
  HeapEntry<Dual>* heap;
  int32_t heap_capacity;
};

/// Columns at the current distance skip the heap, which finds short paths where ties abound.
template <class Dual>
class PathSearch {
 public:
  /// A row to expand. An edge of it leads to distance `base` + price − v.
  struct Visit {
    int32_t row;
    Dual base;
  };

  MOTES_SHARED PathSearch(const SearchSpace<Dual>& space, int32_t root, Dual limit)
      : space_(space),
        root_(root),
        limit_(limit),
        first_settled_(space.heap_capacity),
        first_visited_(space.heap_capacity) {
    offer_to_drop({root, 0});
  }

  /// No edge beyond this distance can matter.
  MOTES_SHARED Dual horizon() const { return end_.distance; }

  MOTES_SHARED void offer(Visit from, int32_t column, Dual price) {
    // Rounding must not lead back before the columns that are settled.
    const Dual distance = std::max(from.base + (price - space_.matching.v[column]), level_);
    if (distance > end_.distance || distance >= space_.distances[column]) return;
    const HeapEntry<Dual> entry{distance, column};
    Reached<Dual>& reached = space_.reached[column];
    if (space_.matching.row_of[column] == unmatched) {
      if (!entry.precedes(end_)) return;
      end_ = entry;
      last_row_ = from.row;
      last_price_ = price;
      return;
    }
    const bool is_new = space_.distances[column] == far<Dual>;
    space_.distances[column] = distance;
    reached.price = price;
    reached.row = from.row;
    if (distance > level_) return sift_up(is_new ? open_++ : reached.place, entry);
    if (!is_new) {
      sift_up(reached.place, {-far<Dual>, column});
      pop();
    }
    space_.heap[--first_settled_] = entry;
  }

  /// Queues the ties that came since `settled_count` was `before` by their columns, so that the
  /// order of a row's offers does not matter.
  MOTES_SHARED void order_ties(int32_t before) {
    shell_sort(space_.heap + first_settled_, settled_count() - before,
               [](const HeapEntry<Dual>& a, const HeapEntry<Dual>& b) { return b.precedes(a); });
  }

  /// The distance of the nearest open column, if that is before the horizon; otherwise the horizon.
  MOTES_SHARED Dual next_distance() const {
    if (has_queue()) return level_;
    return open_ > 0 ? std::min(space_.heap[0].distance, end_.distance) : end_.distance;
  }

  MOTES_SHARED bool can_advance() const { return next_distance() < end_.distance; }

  MOTES_SHARED int32_t settled_count() const { return space_.heap_capacity - first_settled_; }

  /// Settles the nearest open column, and returns its row.
  MOTES_SHARED Visit advance() {
    if (!has_queue()) {
      const HeapEntry<Dual> top = pop();
      space_.heap[--first_settled_] = top;
    }
    const HeapEntry<Dual> nearest = space_.heap[--first_visited_];
    level_ = nearest.distance;
    const int32_t row = space_.matching.row_of[nearest.column];
    const Visit visit{row, level_ - (space_.paid[row] - space_.matching.v[nearest.column])};
    offer_to_drop(visit);
    return visit;
  }

  /// Updates the duals and flips the path. Returns false, having changed nothing, if there is none.
  MOTES_SHARED bool finish() {
    const bool found = end_.distance < far<Dual>;
    const Matching<Dual>& matching = space_.matching;
    for (int32_t i = 0; i < open_; ++i) space_.distances[space_.heap[i].column] = far<Dual>;
    for (int32_t i = first_settled_; i < space_.heap_capacity; ++i) {
      const auto [distance, column, padding] = space_.heap[i];
      space_.distances[column] = far<Dual>;
      if (found) matching.v[column] -= end_.distance - distance;
    }
    if (!found) return false;

    int32_t column = end_.column == dropping ? unmatched : end_.column;
    Dual price = last_price_;
    for (int32_t row = last_row_;;) {
      const int32_t released = matching.column_of[row];
      matching.column_of[row] = column;
      space_.paid[row] = price;
      if (column != unmatched) matching.row_of[column] = row;
      if (row == root_) return true;
      column = released;
      row = space_.reached[column].row;
      price = space_.reached[column].price;
    }
  }

 private:
  /// Ranks after every column, so a match at exactly the limit is made.
  static constexpr int32_t dropping = unbounded<int32_t>;

  /// Some columns are settled, but their rows are not yet visited.
  MOTES_SHARED bool has_queue() const { return first_settled_ < first_visited_; }

  MOTES_SHARED void offer_to_drop(Visit from) {
    if (limit_ == far<Dual>) return;
    const Dual distance = std::max(from.base + limit_, level_);
    if (distance >= end_.distance) return;
    end_ = {distance, dropping};
    last_row_ = from.row;
  }

  MOTES_SHARED HeapEntry<Dual> pop() {
    const HeapEntry<Dual> top = space_.heap[0];
    if (--open_ > 0) sift_down(space_.heap[open_]);
    return top;
  }

  MOTES_SHARED void put(int32_t place, HeapEntry<Dual> entry) {
    space_.heap[place] = entry;
    space_.reached[entry.column].place = place;
  }

  MOTES_SHARED void sift_up(int32_t place, HeapEntry<Dual> entry) {
    for (; place > 0 && entry.precedes(space_.heap[(place - 1) / 2]); place = (place - 1) / 2) {
      put(place, space_.heap[(place - 1) / 2]);
    }
    put(place, entry);
  }

  /// Moves the hole at the top to a leaf, which needs no unpredictable branch, and fills it from
  /// there.
  MOTES_SHARED void sift_down(HeapEntry<Dual> entry) {
    int32_t place = 0;
    for (int32_t child = 1; child < open_; child = 2 * place + 1) {
      // The place just past the heap still holds `entry`, and must not be chosen.
      child += (child + 1 < open_) & space_.heap[child + 1].precedes(space_.heap[child]);
      put(place, space_.heap[child]);
      place = child;
    }
    sift_up(place, entry);
  }

  SearchSpace<Dual> space_;
  int32_t root_;
  Dual limit_;
  int32_t open_ = 0;
  int32_t first_settled_;
  int32_t first_visited_;
  Dual level_ = -far<Dual>;
  HeapEntry<Dual> end_{far<Dual>, dropping};
  int32_t last_row_ = unmatched;
  Dual last_price_ = 0;
};

}  // namespace motes::matching
