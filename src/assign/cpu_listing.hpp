// Makes the shortlists of a matrix's rows.
#pragma once

#include <span>
#include <vector>

#include "assign/cpu_rows.hpp"

namespace motes::matching {

/// One thread's means of listing rows under the duals `v`, or under zeros if that is null.
template <class Cost>
class Lister {
 public:
  Lister(Isa isa, double factor, const double* v)
      : leaves_(leaves_for<Leaves<Cost>>(isa)), factor_(factor), v_(v) {}

  /// Equal rows must list different ties, and so must the same row with another `salt`.
  void list(const RowSource<Cost>& rows, int32_t row, int32_t upcoming, int64_t salt,
            Shortlist& list) {
    const int32_t count = rows.matrix.columns;
    const auto start = static_cast<int32_t>((row * int64_t{0x9e3779b1} + salt * 40503) % count);
    leaves_.scan(rows[row], count, factor_, v_, start, minima_.at_least(count / 8 + 64),
                 upcoming != unmatched && rows.fetch == nullptr ? rows[upcoming] : nullptr, list);
  }

  /// Surveys the rows too while they are in cache, if there are no duals yet.
  void list_panel(RowCache<Cost>& cache, Range<int32_t> panel, std::span<Shortlist> lists) {
    cache.expect(panel);
    const RowSource<Cost> rows = cache.source();
    for (int32_t row = panel.begin; row < panel.end; ++row) {
      if (v_ == nullptr && needs_survey<Cost>) {
        leaves_.survey(rows[row], rows.matrix.columns, survey_);
      }
      list(rows, row, row + 1 < rows.matrix.rows ? row + 1 : unmatched, 0, lists[row]);
    }
  }

  const Survey<Cost>& survey() const { return survey_; }

 private:
  Leaves<Cost> leaves_;
  double factor_;
  const double* v_;
  Growing<double> minima_;
  Survey<Cost> survey_;
};

/// One pass over the matrix. With a null `v` it returns the survey, and accepts any costs, though
/// the lists mean nothing unless the survey then allows `factor`.
template <class Cost>
Survey<Cost> list_all_rows(Call& call, int threads, const RowSource<Cost>& source, double factor,
                           const double* v, std::span<Shortlist> lists) {
  struct alignas(64) Worker {
    RowCache<Cost> cache;
    Lister<Cost> lister;
  };
  std::vector<Worker> workers;
  workers.reserve(threads);
  for (int worker = 0; worker < threads; ++worker) {
    workers.push_back({RowCache<Cost>(source), {call.isa(), factor, v}});
  }
  call.parallel_ranges(
      source.matrix.rows, RowCache<Cost>::panel_rows, threads, [&](Range<int64_t> rows, int index) {
        workers[index].lister.list_panel(
            workers[index].cache,
            {static_cast<int32_t>(rows.begin), static_cast<int32_t>(rows.end)}, lists);
      });
  Survey<Cost> whole;
  for (const Worker& worker : workers) whole.merge(worker.lister.survey());
  return whole;
}

}  // namespace motes::matching
