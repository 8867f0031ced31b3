#include "neighbors/cpu_all_pairs.hpp"

#include <numeric>

#include "neighbors/cpu_grid.hpp"
#include "neighbors/cpu_small_set.hpp"
#include "neighbors/cpu_staging.hpp"

namespace motes::search {
namespace {

/// One thread's state.
template <class T>
class PairFinder {
 public:
  PairFinder(const Problem<T>& problem, Isa isa)
      : problem_(problem),
        leaves_(leaves_for<AllPairsLeaves>(isa)),
        stager_(isa, false),
        set_(problem) {}

  void load(int set, const SmallSetPlan& plan) {
    number_ = set;
    set_.load(set, plan);
  }

  /// Marks the row's pairs among the loaded set's candidates, and returns their number.
  int mark(int32_t row, MaskWord* hits) {
    const ImageBlocks& blocks = set_.blocks();
    const Asker asker = set_.asker(row);
    MaskWord* const doubts = doubts_.at_least(blocks.words);
    const Marks marks = leaves_.mark(blocks, asker, hits, doubts);
    return marks.hits + (marks.has_doubts ? settle(row, asker, doubts, hits) : 0);
  }

  /// Writes rows of the loaded set, which lie one after the other in the list.
  void fill(Range<int64_t> rows, const MaskWord* hits, const PairSink<T>& sink) {
    const PairGeometry<T>& geometry = problem_.geometry;
    const bool is_bare = !sink.needs_details() || ImageRecord::suffices(geometry, sink);
    const FoundPairs found = room_for(batch + set_.blocks().words * word_bits);
    int count = 0;
    for (auto row = static_cast<int32_t>(rows.begin); row < rows.end; ++row) {
      if (sink.entries_of(row).size() > 0) {
        count = leaves_.select(set_.blocks(), set_.asker(row), hits, found, count);
      }
      hits += set_.blocks().words;
      if (is_bare && count < batch && row + 1 < rows.end) continue;
      const Columns<T> to = sink.starting_at(sink.entries_of(row).end - count, geometry.dimensions);
      if (is_bare) {
        write_bare(found, count, to);
      } else {
        const Named named = name_images(row, found, count);
        stager_.write(named.geometry, row, named.query, named.points, count, to);
      }
      count = 0;
    }
  }

 private:
  /// Short rows are gathered until they are this many entries, and written together.
  static constexpr int batch = 512;

  FoundPairs room_for(int64_t pairs) {
    const int64_t room = pairs + most_lanes;
    int32_t* const rows = found_.at_least(4 * room);
    return {rows, {rows + room, rows + 2 * room, rows + 3 * room}};
  }

  /// Returns the number of hits that it adds.
  int settle(int32_t row, const Asker& asker, const MaskWord* doubts, MaskWord* hits) {
    const ImageBlocks& blocks = set_.blocks();
    int added = 0;
    const FoundPairs found = room_for(int64_t{blocks.words} * word_bits);
    const Named named = name_images(row, found, leaves_.select(blocks, asker, doubts, found, 0));
    const int32_t* point = named.points;
    for (int word = 0; word < blocks.words; ++word) {
      for (unsigned bits = doubts[word]; bits != 0; bits &= bits - 1) {
        const Pair<T> pair(named.geometry, number_, named.query, *point++);
        if (!pair.is_within(named.geometry.radius_of(row))) continue;
        hits[word] |= bits & -bits;
        ++added;
      }
    }
    return added;
  }

  /// A query and its points as images, which is how the exact test and the list's details take
  /// them.
  struct Named {
    PairGeometry<T> geometry;
    int32_t query;
    int32_t* points;
  };

  Named name_images(int32_t row, FoundPairs found, int count) {
    Named named{problem_.geometry, row, found.rows};
    if (!problem_.is_periodic()) return named;
    ImageRecord* const records = records_.at_least(count + 1);
    for (int i = 0; i < count; ++i) {
      records[i] = {found.rows[i], {found.shifts[0][i], found.shifts[1][i], found.shifts[2][i]}};
      found.rows[i] = i;
    }
    records[named.query = count] = {row, {}};
    named.geometry.points.images = named.geometry.queries.images = &records->row;
    return named;
  }

  void write_bare(FoundPairs found, int count, const Columns<T>& to) {
    std::copy_n(found.rows, count, to.indices);
    if (to.shifts != nullptr) leaves_.interleave_shifts(found, count, to.shifts);
  }

  const Problem<T>& problem_;
  AllPairsLeaves leaves_;
  RowStager<T> stager_;
  SmallSet<T> set_;
  int number_ = 0;
  Growing<MaskWord> doubts_;
  Growing<int32_t> found_;
  Growing<ImageRecord> records_;
};

/// Counting marks each pair with a bit, so that filling needs no test. Rows come out sorted.
template <class T>
class AllPairs final : public Searcher<T> {
 public:
  AllPairs(Call& call, const Problem<T>& problem, std::vector<SmallSetPlan> plans)
      : problem_(problem), plans_(std::move(plans)), first_words_(problem.sets() + 1) {
    for (int set = 0; set < problem.sets(); ++set) {
      first_words_[set + 1] =
          first_words_[set] + words_of(set) * problem.geometry.queries.sets.rows_of(set).size();
    }
    marks_ = call.scratch<MaskWord>(first_words_.back());
  }

  int64_t count(Call& call, int64_t* offsets, bool) override {
    const int64_t rows = problem_.query_count();
    for_each_run(call, {0, rows}, 0, [&](PairFinder<T>& finder, Run run) {
      for (auto row = static_cast<int32_t>(run.rows.begin); row < run.rows.end; ++row) {
        offsets[row + 1] = finder.mark(row, run.marks + (row - run.rows.begin) * run.words);
      }
    });
    offsets[0] = 0;
    std::inclusive_scan(offsets, offsets + rows + 1, offsets);
    return offsets[rows];
  }

  void fill(Call& call, const PairSink<T>& sink) override {
    for_each_run(call, {sink.rows.begin, sink.rows.end}, 0.5,
                 [&](PairFinder<T>& finder, Run run) { finder.fill(run.rows, run.marks, sink); });
  }

 private:
  /// Rows of one set.
  struct Run {
    Range<int64_t> rows;
    MaskWord* marks;
    int64_t words;  // for each row
  };

  int64_t words_of(int set) const {
    const int64_t points = problem_.geometry.points.sets.rows_of(set).size();
    return ceil_div(points * plans_[set].block_size(), word_bits);
  }

  /// Each run's set is loaded for the visit.
  template <class Visit>
  void for_each_run(Call& call, Range<int64_t> rows, double progress, Visit visit) const {
    const Sets sets = problem_.geometry.queries.sets;
    std::vector<std::unique_ptr<PairFinder<T>>> finders(call.threads());
    call.parallel_ranges(rows.size(), 256, [&](Range<int64_t> part, int worker) {
      auto& finder = finders[worker];
      if (!finder) finder = std::make_unique<PairFinder<T>>(problem_, call.isa());
      for (int64_t row = rows.begin + part.begin; row < rows.begin + part.end;) {
        const int set = sets.set_of(row);
        const int64_t end = std::min(sets.rows_of(set).end, rows.begin + part.end);
        finder->load(set, plans_[set]);
        const int64_t word = first_words_[set] + (row - sets.rows_of(set).begin) * words_of(set);
        visit(*finder, Run{{row, end}, marks_.data() + word, words_of(set)});
        row = end;
      }
      call.set_progress(progress +
                        0.5 * static_cast<double>(part.end) / static_cast<double>(rows.size()));
    });
  }

  Problem<T> problem_;
  std::vector<SmallSetPlan> plans_;
  std::vector<int64_t> first_words_;
  Array<MaskWord, 1> marks_;
};

/// About how many nanoseconds a set takes less than on a grid.
double saving_of(const SmallSetPlan& plan, double points, double queries, bool is_periodic) {
  // What a grid spends on each query and each site, and what we spend on each point and candidate.
  constexpr double per_query = 100;
  constexpr double per_site = 150;
  constexpr double per_point = 100;
  const double per_candidate = is_periodic ? 1 : 0.375;
  return queries * (per_query - per_candidate * points * plan.block_size()) +
         points * (per_site * plan.images - per_point);
}

/// Keeps a thread's candidates in its cache.
constexpr double most_candidates = 1 << 14;

}  // namespace

template <class T>
std::unique_ptr<Searcher<T>> cpu_all_pairs_if_faster(Call& call, const Problem<T>& problem) {
  const PairGeometry<T>& geometry = problem.geometry;
  if (geometry.dimensions > 3 || problem.point_count() > 1024 * int64_t{problem.sets()}) {
    return nullptr;
  }
  const std::vector<Survey> surveys = survey_sets(call, problem);
  std::vector<SmallSetPlan> plans;
  plans.reserve(problem.sets());
  double saving = 0;
  for (int set = 0; set < problem.sets(); ++set) {
    const auto plan = SmallSetPlan::of(problem, set, surveys[set]);
    if (!plan) return nullptr;
    const auto points = static_cast<double>(geometry.points.sets.rows_of(set).size());
    const auto queries = static_cast<double>(geometry.queries.sets.rows_of(set).size());
    if (points * plan->block_size() > most_candidates) return nullptr;
    saving += saving_of(*plan, points, queries, problem.is_periodic());
    plans.push_back(*plan);
  }
  if (saving < 0) return nullptr;
  return std::make_unique<AllPairs<T>>(call, problem, std::move(plans));
}

template std::unique_ptr<Searcher<float>> cpu_all_pairs_if_faster(Call&, const Problem<float>&);
template std::unique_ptr<Searcher<double>> cpu_all_pairs_if_faster(Call&, const Problem<double>&);

}  // namespace motes::search
