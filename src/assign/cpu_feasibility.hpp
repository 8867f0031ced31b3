// Whether every row of a graph can be matched, whatever the costs. Searches by cost take far longer
// to find that out.
#pragma once

#include <span>
#include <vector>

#include "assign/problem.hpp"
#include "core/call.hpp"

namespace motes::matching {

/// Pothen and Fan's method: in each phase, depth-first searches from all free rows share their
/// marks, and every row first looks for a free column of its own.
class RowMatcher {
 public:
  RowMatcher(int32_t rows, int32_t columns, const int64_t* offsets, const int32_t* targets)
      : offsets_(offsets), targets_(targets), row_of_(columns, unmatched), phase_seen_(columns, 0) {
    for (int32_t row = 0; row < rows; ++row) free_rows_.push_back(row);
  }

  bool matches_all(Call& call) {
    for (phase_ = 1; !free_rows_.empty(); ++phase_) {
      call.checkpoint();
      if (std::erase_if(free_rows_, [&](int32_t row) { return augment(row); }) == 0) return false;
    }
    return true;
  }

  /// After `matches_all`: whether more rows want the column, and its like, than can have them. Such
  /// columns are matched in every largest matching (Dulmage and Mendelsohn).
  bool is_scarce(int32_t column) const { return phase_seen_[column] == phase_; }

  /// After `matches_all`: the rows that some largest matching leaves out. All their columns are
  /// scarce, and no other row gets a scarce one.
  std::vector<int32_t> crowded_rows() const {
    std::vector<int32_t> rows = free_rows_;
    for (int32_t column = 0; column < std::ssize(row_of_); ++column) {
      if (is_scarce(column)) rows.push_back(row_of_[column]);
    }
    return rows;
  }

 private:
  struct Step {
    int32_t row;
    int32_t column;  // that the path leaves it by
    int64_t tried;
  };

  bool augment(int32_t root) {
    for (path_.assign({{root, unmatched, 0}}); !path_.empty();) {
      Step& step = path_.back();
      const std::span own(targets_ + offsets_[step.row], targets_ + offsets_[step.row + 1]);
      if (step.tried == 0) {
        const auto free =
            std::ranges::find(own, unmatched, [&](int32_t column) { return row_of_[column]; });
        if (free != own.end()) {
          step.column = *free;
          for (const Step& taken : path_) row_of_[taken.column] = taken.row;
          return true;
        }
      }
      if (step.tried == std::ssize(own)) {
        path_.pop_back();
        continue;
      }
      // Changing direction with each phase keeps the searches from repeating themselves.
      const int64_t slot = step.tried++;
      step.column = own[phase_ % 2 == 1 ? slot : own.size() - 1 - slot];
      if (std::exchange(phase_seen_[step.column], phase_) != phase_) {
        path_.push_back({row_of_[step.column], unmatched, 0});
      }
    }
    return false;
  }

  const int64_t* offsets_;
  const int32_t* targets_;
  std::vector<int32_t> row_of_;
  std::vector<int32_t> phase_seen_;
  std::vector<int32_t> free_rows_;
  std::vector<Step> path_;
  int32_t phase_ = 0;
};

}  // namespace motes::matching
