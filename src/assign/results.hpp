// What the dense and sparse entry points share: options, results and errors.
#pragma once

#include "assign/answer.hpp"
#include "core/check.hpp"

namespace motes::matching {

Goal checked_goal(const AssignOptions& options);

inline void require_shape(int64_t rows, int64_t columns) {
  require_between("the number of rows in cost", rows, 0, most_lines);
  require_between("the number of columns in cost", columns, 0, most_lines);
}

/// Throws for a failure that needs no more detail than `where`, which names any item.
[[noreturn]] void raise(Outcome outcome, const std::string& where);

[[noreturn]] void reject_cost(double value, int64_t row, int64_t column, bool maximize,
                              const std::string& where);

MOTES_SHARED bool is_bad_cost(double cost, bool maximize) {
  return !((maximize ? -cost : cost) > -unbounded<double>);
}

template <class Total, int IsBatch>
class Results {
 public:
  Results(Call& call, int64_t items, int64_t rows, int64_t columns, const Goal& goal)
      : call_(call), outcomes_(call.scratch<Outcome>(items)) {
    Extents<IsBatch> per_item{};
    Extents<IsBatch + 1> per_row{};
    per_item.fill(items);
    per_row.fill(items);
    auto per_column = per_row;
    per_row.back() = rows;
    per_column.back() = columns;
    result_.col_of_row = call.result<int64_t, IsBatch + 1>(per_row);
    result_.row_of_col = call.result<int64_t, IsBatch + 1>(per_column);
    result_.total = call.result<Total, IsBatch>(per_item);
    result_.status = call.result<Status, IsBatch>(per_item);
    if (!goal.partial) {
      result_.row_duals = call.result<double, IsBatch + 1>(per_row);
      result_.col_duals = call.result<double, IsBatch + 1>(per_column);
    }
    answer_ = {{result_.col_of_row.data(), result_.row_duals.data(), rows},
               {result_.row_of_col.data(), result_.col_duals.data(), columns},
               result_.total.data(),
               result_.status.data(),
               outcomes_.data()};
  }

  const Answer<Total>& answer() const { return answer_; }

  /// With `check`, calls `explain(item, outcome)`, which throws, for the first item that failed.
  template <class Explain>
  Assignment<Total, IsBatch> finish(bool check, Explain explain) && {
    if (check) {
      const auto outcomes = call_.on_host<Outcome, 1>(outcomes_);
      for (int64_t item = 0; item < outcomes.size(); ++item) {
        if (outcomes[item] != Outcome::solved) explain(item, outcomes[item]);
      }
    }
    call_.deliver(result_.col_of_row, result_.row_of_col, result_.total, result_.row_duals,
                  result_.col_duals, result_.status);
    return std::move(result_);
  }

 private:
  Call& call_;
  Array<Outcome, 1> outcomes_;
  Assignment<Total, IsBatch> result_;
  Answer<Total> answer_{};
};

}  // namespace motes::matching
