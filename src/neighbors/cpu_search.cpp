#include <atomic>
#include <numeric>

#include "neighbors/cpu_count.hpp"
#include "neighbors/cpu_fill.hpp"
#include "neighbors/cpu_grid.hpp"
#include "neighbors/cpu_notebook.hpp"

namespace motes::search {
namespace {

template <class T>
class CpuSearcher final : public GridSearcher<T> {
 public:
  CpuSearcher(Call& call, const Problem<T>& problem)
      : search_(build_on_cpu(call, problem, holdings_)),
        leaves_(leaves_for<Leaves<T>>(call.isa())),
        rows_(static_cast<int32_t>(problem.query_count())),
        windows_(ceil_div(*search_.queries.count, window_size)) {}

  int64_t count(Call& call, int64_t* offsets, bool fill_follows) override {
    return count(call, offsets, fill_follows, fill_follows);
  }

  /// With `must_fit`, it gives up once the list has far outgrown the memory.
  int64_t count(Call& call, int64_t* offsets, bool fill_follows, bool must_fit) {
    std::atomic<int64_t> pairs = 0;
    if (fill_follows) notebook_ = Notebook(call, windows_, rows_);
    const auto counts = call.scratch<int32_t>(rows_);
    for_each_window(
        call, 0, [&] { return WindowCounter<T>(search_, leaves_); },
        [&](WindowCounter<T>& counter, int64_t window, int worker) {
          int64_t found = 0;
          const auto notes = counter.count(
              window, {0, rows_}, [&](int32_t row, int count) { found += counts[row] = count; });
          if (found > 1 << 14) call.checkpoint();
          if (must_fit && found > 1 << 14) require_room(pairs.fetch_add(found), found);
          if (fill_follows) notebook_.keep(window, notes, worker);
        });
    offsets[0] = 0;
    std::inclusive_scan(counts.begin(), counts.end(), offsets + 1, std::plus{}, int64_t{0});
    return offsets[rows_];
  }

  void count_within(Call& call, int64_t* offsets, Overflow overflow) override {
    *overflow.required = count(call, offsets, true, false);
    *overflow.flag = *overflow.required > overflow.capacity;
    for (int64_t row = rows_; offsets[row] > overflow.capacity; --row) {
      offsets[row] = overflow.capacity;
    }
  }

  void fill(Call& call, const PairSink<T>& sink) override {
    struct Worker {
      WindowCounter<T> counter;
      WindowFiller<T> filler;
    };
    for_each_window(
        call, 0.5, [&] { return Worker{{search_, leaves_}, {search_, call.isa(), sink}}; },
        [&](Worker& worker, int64_t window, int) {
          const std::byte* notes = notebook_.find(window);
          if (notes == nullptr)
            notes = worker.counter.count(window, sink.rows, [](int32_t, int) {}).data();
          worker.filler.fill(window, notes);
        });
    notebook_ = {};
  }

  const GridSearch<T>& checked_grid(Call&) override { return search_; }

  int64_t most_query_sites() const override { return *search_.queries.count; }

  void move_to(Call& call, const Problem<T>& problem, double drift) override {
    adopt(search_, problem, drift);
    locate_on_cpu(call, search_, search_.geometry.points, search_.points);
  }

 private:
  /// `make_state` is called once on each thread.
  template <class MakeState, class Visit>
  void for_each_window(Call& call, double progress, const MakeState& make_state,
                       const Visit& visit) {
    using State = decltype(make_state());
    constexpr int64_t grain = 64;
    std::vector<std::unique_ptr<State>> states(call.threads());
    call.parallel_ranges(windows_, grain, [&](Range<int64_t> windows, int worker) {
      if (!states[worker]) states[worker] = std::make_unique<State>(make_state());
      for (int64_t window = windows.begin; window < windows.end; ++window) {
        if (window % 8 == 0 || search_.geometry.dimensions > 3) call.checkpoint();
        visit(*states[worker], window, worker);
      }
      finish_streaming();
      call.set_progress(progress +
                        0.5 * static_cast<double>(windows.end) / static_cast<double>(windows_));
    });
  }

  Holdings holdings_;
  GridSearch<T> search_;
  Leaves<T> leaves_;
  int32_t rows_;
  int64_t windows_;
  Notebook notebook_;
};

}  // namespace

template <class T>
std::unique_ptr<GridSearcher<T>> cpu_searcher(Call& call, const Problem<T>& problem) {
  return std::make_unique<CpuSearcher<T>>(call, problem);
}

template std::unique_ptr<GridSearcher<float>> cpu_searcher(Call&, const Problem<float>&);
template std::unique_ptr<GridSearcher<double>> cpu_searcher(Call&, const Problem<double>&);

}  // namespace motes::search
