#include <atomic>
#include <numeric>
#include <optional>

#include "neighbors/cpu_count.hpp"
#include "neighbors/cpu_fill.hpp"
#include "neighbors/cpu_grid.hpp"
#include "neighbors/searcher.hpp"

namespace motes::search {
namespace {

/// Keeps windows' notes while they fit a budget. A window that has none is counted again.
class Notebook {
 public:
  Notebook() = default;
  Notebook(const Call& call, int64_t windows, int64_t queries)
      : pages_(call.scratch<std::byte>(queries * bytes_per_query + call.threads() * page_bytes)),
        notes_(windows),
        open_pages_(call.threads()) {}

  void keep(int64_t window, std::span<const std::byte> notes, int worker) {
    std::span<std::byte>& page = open_pages_[worker].rest;
    if (notes.size() > page.size()) {
      const int64_t bytes = std::max<int64_t>(page_bytes, std::ssize(notes));
      const int64_t start = std::atomic_ref(used_).fetch_add(bytes);
      if (start + bytes > pages_.size()) return;
      page = {&pages_[start], static_cast<std::size_t>(bytes)};
    }
    std::ranges::copy(notes, page.begin());
    notes_[window] = page.data();
    page = page.subspan(notes.size());
  }

  const std::byte* find(int64_t window) const { return notes_.empty() ? nullptr : notes_[window]; }

 private:
  /// Enough for some 400 neighbours each. What is not used is never touched, and costs nothing.
  static constexpr int64_t bytes_per_query = 192;
  static constexpr int64_t page_bytes = 64 << 10;

  struct alignas(64) OpenPage {
    std::span<std::byte> rest;
  };

  Array<std::byte, 1> pages_;
  int64_t used_ = 0;
  std::vector<const std::byte*> notes_;
  std::vector<OpenPage> open_pages_;
};

/// Looks at the memory each time that a running count passes another 2³² entries.
void require_room(int64_t before, int64_t added) {
  const int64_t pairs = before + added;
  if (before >> 32 == pairs >> 32 || fits_in_host_memory(static_cast<double>(pairs))) return;
  throw too_large("over ", pairs, static_cast<double>(pairs) * sizeof(int32_t));
}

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
        call, 0.5, [&] { return Worker{{search_, leaves_}, {search_, leaves_, sink}}; },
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
        if (window % 8 == 0) call.checkpoint();  // in many dimensions, a window can take long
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
