// Most of a large matrix never matters. Each row keeps a list of its cheapest columns and a bound
// on the rest, and is read again only when a search, or a bid, gets as far as that bound.
#pragma once

#include <span>
#include <vector>

#include "assign/cpu_listing.hpp"
#include "assign/path_search.hpp"
#include "core/prefetch.hpp"

namespace motes::matching {

template <class Cost>
class Shortlists {
 public:
  Shortlists(Call& call, int threads, const RowSource<Cost>& rows, const Pricing<double>& pricing,
             const Matching<double>& matching, std::span<Shortlist> lists)
      : call_(call),
        threads_(threads),
        rows_(rows),
        pricing_(pricing),
        leaves_(leaves_for<Leaves<Cost>>(call.isa())),
        lister_(call.isa(), pricing.factor, matching.v),
        lists_(lists),
        paid_(row_count()),
        distances_(column_count(), far<double>),
        reached_(column_count()),
        heap_(row_count()),
        rescanned_for_(row_count(), unmatched),
        space_{matching,        paid_.data(), distances_.data(),
               reached_.data(), heap_.data(), row_count()} {}

  int32_t row_count() const { return rows_.matrix.rows; }
  int32_t column_count() const { return rows_.matrix.columns; }
  const Matrix<Cost>& matrix() const { return rows_.matrix; }
  const Pricing<double>& pricing() const { return pricing_; }
  double price(int32_t row, int32_t column) const { return pricing_(rows_(row, column)); }
  const Matching<double>& matching() const { return space_.matching; }
  const Shortlist& operator[](int32_t row) const { return lists_[row]; }
  double bound(int32_t row) const { return lists_[row].bound; }
  int32_t column_at(int32_t row, int slot) const { return lists_[row].columns[slot]; }
  BestTwo best_two(int32_t row) const { return leaves_.best_two(lists_[row], matching().v); }

  /// Rows read so far, after the first pass, and steps taken on lists.
  int64_t rows_read = 0;
  int64_t list_steps = 0;
  int64_t rows_visited = 0;

  void rescan_all() {
    list_all_rows(call_, threads_, rows_, pricing_.factor, matching().v, lists_);
  }

  void rescan(int32_t row, int32_t upcoming = unmatched) {
    lister_.list(rows_, row, upcoming, ++rows_read, lists_[row]);
  }

  void prefetch_row(int32_t row) const {
    for (std::size_t line = 0; line < sizeof(Shortlist); line += 64) {
      prefetch(reinterpret_cast<const char*>(&lists_[row]) + line);
    }
  }

  void raise_bounds(double amount) {
    for (Shortlist& list : lists_) list.bound += amount;
  }

  std::vector<double> fresh_reduced_prices(int32_t row) {
    rescan(row);
    const Shortlist& list = lists_[row];
    std::vector<double> reduced(list.count);
    for (int slot = 0; slot < list.count; ++slot) {
      reduced[slot] = list.prices[slot] - matching().v[list.columns[slot]];
    }
    return reduced;
  }

  /// The row's best two, read again first if the list no longer holds its best.
  BestTwo true_best_two(int32_t row) {
    BestTwo best = best_two(row);
    if (best.best > lists_[row].bound) {
      rescan(row);
      best = best_two(row);
    }
    return best;
  }

  /// Gives a listed column to a row, and returns the row that loses it.
  int32_t take(int32_t row, int slot) {
    paid_[row] = lists_[row].prices[slot];
    return matching().seize(row, column_at(row, slot));
  }

  /// For matches that were not made from the lists.
  void note_prices_paid() {
    for (int32_t row = 0; row < row_count(); ++row) {
      const int32_t column = matching().column_of[row];
      if (column != unmatched) paid_[row] = price(row, column);
    }
  }

  /// Frees every row whose match is not its cheapest column, as shortest paths require. Returns by
  /// how much each of them missed.
  std::vector<double> free_slack_rows() {
    note_prices_paid();
    std::vector<double> slacks;
    for (int32_t row = 0; row < row_count(); ++row) {
      const int32_t column = matching().column_of[row];
      if (column == unmatched) continue;
      const double reduced = paid_[row] - matching().v[column];
      const double best = true_best_two(row).best;
      if (reduced <= best) continue;
      slacks.push_back(reduced - best);
      matching().release(row);
    }
    return slacks;
  }

  /// Dijkstra over the lists, with "this row's bound is reached" as one more kind of event.
  bool augment(int32_t root) {
    Search search(space_, root, pricing_.limit);
    bounds_.clear();
    ++rows_visited;
    offer_list(search, {root, 0});
    for (;;) {
      if (!bounds_.empty() && bounds_.front().distance < search.next_distance()) {
        std::ranges::pop_heap(bounds_);
        const Visit visit = bounds_.back().visit;
        bounds_.pop_back();
        read_again(search, visit, root);
      } else if (search.can_advance()) {
        ++rows_visited;
        offer_list(search, search.advance());
      } else {
        return search.finish();
      }
    }
  }

 private:
  using Search = PathSearch<double>;
  using Visit = Search::Visit;

  struct BoundEvent {
    double distance;
    Visit visit;

    friend bool operator==(const BoundEvent& a, const BoundEvent& b) {
      return a.visit.row == b.visit.row;
    }
    /// The nearest is the greatest, for the heap.
    friend auto operator<=>(const BoundEvent& a, const BoundEvent& b) {
      return std::pair(b.distance, b.visit.row) <=> std::pair(a.distance, a.visit.row);
    }
  };

  /// Searches never free a column, so this only moves on. A tall problem may have none left.
  bool find_free_column() {
    for (int32_t tried = 0; may_have_free_column_;
         may_have_free_column_ = ++tried < column_count()) {
      if (matching().row_of[free_column_] == unmatched && matching().v[free_column_] > -far<double>)
        return true;
      free_column_ = free_column_ + 1 == column_count() ? 0 : free_column_ + 1;
    }
    return false;
  }

  void offer_list(Search& search, Visit visit) {
    ++list_steps;
    const Shortlist& list = lists_[visit.row];
    if (list.ends_on_plateau && visit.base + list.bound < search.horizon() && find_free_column()) {
      search.offer(visit, free_column_, price(visit.row, free_column_));
    }
    for (uint32_t slots = leaves_.promising_slots(list, matching().v, distances_.data(), visit.base,
                                                  search.horizon());
         slots != 0; slots &= slots - 1) {
      const int slot = std::countr_zero(slots);
      search.offer(visit, list.columns[slot], list.prices[slot]);
    }
    if (visit.base + list.bound < search.horizon()) {
      bounds_.push_back({visit.base + list.bound, visit});
      std::ranges::push_heap(bounds_);
    }
  }

  /// The first time in a search, a fresh list usually does. After that the whole row is offered.
  void read_again(Search& search, Visit visit, int32_t root) {
    if (std::exchange(rescanned_for_[visit.row], root) != root) {
      rescan(visit.row);
      offer_list(search, visit);
      return;
    }
    ++rows_read;
    const Cost* const costs = rows_[visit.row];
    int32_t* const columns = promising_.at_least(column_count());
    const std::span found(columns, leaves_.promising_columns(
                                       costs, column_count(), pricing_.factor, matching().v,
                                       distances_.data(), visit.base, search.horizon(), columns));
    list_steps += std::ssize(found) / 8;
    // Free columns go first, because they bring the horizon in.
    for (const bool free : {true, false}) {
      for (const int32_t column : found) {
        if ((matching().row_of[column] == unmatched) == free) {
          search.offer(visit, column, pricing_(costs[column]));
        }
      }
    }
  }

  Call& call_;
  int threads_;
  RowSource<Cost> rows_;
  Pricing<double> pricing_;
  Leaves<Cost> leaves_;
  Lister<Cost> lister_;
  std::span<Shortlist> lists_;
  std::vector<double> paid_;
  std::vector<double> distances_;
  std::vector<Reached<double>> reached_;
  std::vector<HeapEntry<double>> heap_;
  std::vector<int32_t> rescanned_for_;
  SearchSpace<double> space_;
  std::vector<BoundEvent> bounds_;
  int32_t free_column_ = 0;
  bool may_have_free_column_ = true;
  Growing<int32_t> promising_;
};

}  // namespace motes::matching
