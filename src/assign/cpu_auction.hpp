// Bertsekas's auction with ε-scaling. It only brings the duals of a balanced
// problem close, so that the exact search has little left to do.
#pragma once

#include <deque>
#include <span>
#include <vector>

#include "assign/cpu_leaves.hpp"
#include "core/call.hpp"

namespace motes::matching {

inline double knob(const char* name, double usual) {
  const char* s = std::getenv(name);
  return s ? std::atof(s) : usual;
}

/// The typical step between a row's cheapest columns, from the middle of its sorted prices: their
/// end may be a stand-in for a forbidden pair.
inline double gap_among(std::span<double> reduced) {
  const std::ptrdiff_t middle =
      std::min<std::ptrdiff_t>(std::ssize(reduced) - 1, Shortlist::usual / 2);
  if (middle < 1) return 0;
  std::ranges::partial_sort(reduced, reduced.begin() + middle + 1);
  return reduced[middle] < far<double>
             ? (reduced[middle] - reduced[0]) / static_cast<double>(middle)
             : 0;
}

/// The median gap of some rows.
template <class Lists>
double typical_gap(Lists& lists) {
  std::array<double, 15> gaps{};
  for (int i = 0; i < std::ssize(gaps); ++i) {
    const auto row =
        static_cast<int32_t>(int64_t{lists.row_count()} * (2 * i + 1) / (2 * std::ssize(gaps)));
    std::vector<double> reduced = lists.fresh_reduced_prices(row);
    gaps[i] = gap_among(reduced);
  }
  std::ranges::nth_element(gaps, gaps.begin() + gaps.size() / 2);
  return gaps[gaps.size() / 2];
}

/// `Lists` are the shortlists of a dense matrix, or the rows of a sparse one, whose bound is
/// infinite.
template <class Cost, class Lists>
class Auction {
 public:
  Auction(Call& call, Lists& lists) : call_(call), lists_(lists), matching_(lists.matching()) {}

  /// Returns false if it ran out of budget, with the duals of no use.
  bool run(double gap) {
    // Start fine, in case the lists already hold the answer, and coarsen until a phase ends
    // quickly.
    double epsilon = on_grid(gap * knob("E0", 0.25));
    largest_raise_ = on_grid(gap * lists_.row_count());
    free_rows(epsilon);
    for (int tries = 0; !bid_until_matched(epsilon, knob("UP", 12)); ++tries) {
      epsilon *= 8;
      if (tries == 16 || (std::is_integral_v<Cost> && epsilon > narrow_integers)) return false;
    }
    for (int phase = 0; phase < 32; ++phase) {
      if (knob("TRACE", 0)) {
        std::printf("  eps %.3g gap %.3g reads/n %.1f bids/n %.1f\n", epsilon, gap,
                    double(lists_.rows_read) / lists_.row_count(),
                    double(lists_.list_steps) / lists_.row_count());
      }
      level_duals();
      gap = typical_gap(lists_);
      if (epsilon < gap * knob("EF", 0.02) || gap == 0 || on_grid(epsilon / 4) == epsilon) break;
      epsilon = on_grid(epsilon / knob("TH", 4));
      free_rows(epsilon);
      if (!bid_until_matched(epsilon, knob("CAP", 2000))) break;
    }
    return true;
  }

 private:
  /// How many bids a scan costs, roughly.
  static constexpr int64_t scan_cost = 12;
  /// A bid may miss a better column by this many ε, to spare a scan.
  static constexpr double tolerated_miss = 3;

  static double on_grid(double value) {
    return std::is_integral_v<Cost> ? std::ceil(value / integer_grid) * integer_grid : value;
  }

  void free_rows(double epsilon) {
    bidders_.clear();
    for (int32_t row = 0; row < lists_.row_count(); ++row) {
      const int32_t column = matching_.column_of[row];
      if (column != unmatched) {
        const BestTwo best = lists_.best_two(row);
        if (lists_.column_at(row, best.slot) == column &&
            best.best <= lists_.bound(row) + epsilon) {
          continue;
        }
        matching_.release(row);
      }
      bidders_.push_back(row);
    }
  }

  /// `budget` is in bids for each row.
  bool bid_until_matched(double epsilon, int64_t budget) {
    const auto work = [&] { return lists_.list_steps + scan_cost * lists_.rows_read; };
    const int64_t end = work() + budget * lists_.row_count();
    while (!bidders_.empty()) {
      // Rows whose lists have run out wait, so that each can be fetched while the last is scanned.
      for (stale_.clear(); !bidders_.empty() && work() < end; bidders_.pop_front()) {
        const BestTwo best = lists_.best_two(bidders_.front());
        if (best.best == far<double> && lists_.bound(bidders_.front()) == far<double>) return false;
        if (best.best > lists_.bound(bidders_.front()) + tolerated_miss * epsilon) {
          stale_.push_back(bidders_.front());
        } else {
          bid(bidders_.front(), best, epsilon);
        }
      }
      if (work() >= end) {
        bidders_.insert(bidders_.end(), stale_.begin(), stale_.end());
        return bidders_.empty();
      }
      for (std::size_t i = 0; i < stale_.size(); ++i) {
        if (lists_.rows_read % 64 == 0) call_.checkpoint();
        lists_.rescan(stale_[i], i + 1 < stale_.size() ? stale_[i + 1] : unmatched);
        bid(stale_[i], lists_.best_two(stale_[i]), epsilon);
      }
    }
    return true;
  }

  void bid(int32_t row, BestTwo best, double epsilon) {
    if (++lists_.list_steps % 65536 == 0) call_.checkpoint();
    const double lead =
        std::clamp(std::min(best.second, lists_.bound(row)) - best.best, 0.0, largest_raise_);
    matching_.v[lists_.column_at(row, best.slot)] -= lead + epsilon;
    if (const int32_t loser = lists_.take(row, best.slot); loser != unmatched) {
      lists_.prefetch_row(loser);
      bidders_.push_back(loser);
    }
  }

  /// Only differences between duals matter, and small ones round less.
  void level_duals() {
    const std::span v(matching_.v, lists_.column_count());
    const double highest = std::ranges::max(v);
    for (double& dual : v) dual -= highest;
    lists_.raise_bounds(highest);
  }

  Call& call_;
  Lists& lists_;
  Matching<double> matching_;
  std::deque<int32_t> bidders_;
  std::vector<int32_t> stale_;
  double largest_raise_ = 0;
};

}  // namespace motes::matching
