// Bertsekas's auction with ε-scaling. It only brings the duals of a balanced
// problem close, so that the exact search has little left to do.
#pragma once

#include <deque>
#include <optional>
#include <span>
#include <vector>

#include "assign/cpu_leaves.hpp"
#include "core/call.hpp"

namespace motes::matching {

/// The cheaper half of a list's prices, sorted. The rest may be stand-ins for forbidden pairs.
inline std::span<double> cheapest_among(std::span<double> reduced) {
  const auto count = std::min<std::size_t>(reduced.size(), Shortlist::usual / 2 + 1);
  std::ranges::partial_sort(reduced, reduced.begin() + static_cast<std::ptrdiff_t>(count));
  return reduced.first(count);
}

/// The median over some rows of `measure(cheapest reduced prices)`.
template <class Lists, class Measure>
double typical(Lists& lists, Measure measure) {
  std::array<double, 15> values{};
  for (int i = 0; i < std::ssize(values); ++i) {
    const auto row =
        static_cast<int32_t>(int64_t{lists.row_count()} * (2 * i + 1) / (2 * std::ssize(values)));
    std::vector<double> reduced = lists.fresh_reduced_prices(row);
    values[i] = measure(cheapest_among(reduced));
  }
  std::ranges::nth_element(values, values.begin() + values.size() / 2);
  return values[values.size() / 2];
}

/// The typical step between a row's cheapest columns.
template <class Lists>
double typical_gap(Lists& lists) {
  return typical(lists, [](std::span<double> prices) {
    return prices.size() > 1 && prices.back() < far<double>
               ? (prices.back() - prices.front()) / static_cast<double>(prices.size() - 1)
               : 0;
  });
}

/// Integers are exact while their duals, on the auction's grid, fit a double.
template <class Cost>
bool warm_duals_are_precise(double largest_dual, double matched_magnitudes) {
  return std::is_integral_v<Cost> ? largest_dual < 0x1p44
                                  : duals_are_precise(largest_dual, matched_magnitudes);
}

/// `Lists` are the shortlists of a dense matrix, or the rows of a sparse one, whose bound is
/// infinite.
template <class Cost, class Lists>
class Auction {
 public:
  /// Without a `last_epsilon`, it ends once ε is small beside the gaps that are left.
  Auction(Call& call, Lists& lists, std::optional<double> last_epsilon = {})
      : call_(call), lists_(lists), matching_(lists.matching()), last_epsilon_(last_epsilon) {}

  /// Starts fine, in case the lists already hold the answer, and coarsens until a phase ends
  /// quickly. Returns false if none does, with the duals of no use.
  bool run(double gap) {
    double epsilon = on_grid(gap / scaling);
    largest_raise_ = on_grid(gap * lists_.row_count());
    free_rows(epsilon);
    for (int tries = 0; !bid_until_matched(epsilon, quick_phase); ++tries) {
      epsilon *= 8;
      if (tries == 16 || is_too_coarse(epsilon)) return false;
    }
    refine(epsilon);
    return true;
  }

  /// For duals that should be within about `error` of the answer. Returns false if they were not.
  bool run_from(double error) {
    const double epsilon = on_grid(error);
    if (is_too_coarse(epsilon)) return false;
    largest_raise_ = epsilon * lists_.row_count();
    free_rows(epsilon);
    if (!bid_until_matched(epsilon, usual_phase)) return false;
    refine(epsilon);
    return true;
  }

 private:
  /// How many bids a scan costs, roughly.
  static constexpr int64_t scan_cost = 12;
  // Budgets, in bids for each row.
  static constexpr int64_t quick_phase = 12;      // enough if the lists need no scans
  static constexpr int64_t usual_phase = 150;     // several scans of each row too
  static constexpr int64_t longest_phase = 2000;  // a price war, which the exact search ends
  /// Each phase divides ε by this. More makes fewer phases, but far longer ones on geometric costs.
  static constexpr double scaling = 4;
  /// At this share of the gap, the exact search costs less than another phase.
  static constexpr double fine_enough = 0.02;
  /// A bid may miss a better column by this many ε, to spare a scan.
  static constexpr double tolerated_miss = 6;

  static bool is_too_coarse(double epsilon) {
    return std::is_integral_v<Cost> && epsilon > narrow_integers;
  }

  static double on_grid(double value) {
    return std::is_integral_v<Cost> ? std::ceil(value / integer_grid) * integer_grid : value;
  }

  void refine(double epsilon) {
    for (int phase = 0; phase < 32; ++phase) {
      const double depth = level_duals();
      const double enough = last_epsilon_ ? *last_epsilon_ : typical_gap(lists_) * fine_enough;
      const double finer = on_grid(epsilon / scaling);
      // Among equal costs the gaps shrink with ε, until bids would be lost in rounding.
      if (epsilon < std::max(enough, depth * 0x1p-44) || enough == 0 || finer == epsilon) return;
      epsilon = finer;
      free_rows(epsilon);
      if (!bid_until_matched(epsilon, longest_phase)) return;
    }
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

  /// Only differences between duals matter, and small ones round less. Returns their range.
  double level_duals() {
    const std::span v(matching_.v, lists_.column_count());
    const auto [lowest, highest] = std::ranges::minmax(v);
    for (double& dual : v) dual -= highest;
    lists_.raise_bounds(highest);
    return highest - lowest;
  }

  Call& call_;
  Lists& lists_;
  Matching<double> matching_;
  std::optional<double> last_epsilon_;
  std::deque<int32_t> bidders_;
  std::vector<int32_t> stale_;
  double largest_raise_ = 0;
};

}  // namespace motes::matching
