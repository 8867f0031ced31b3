#include "core/cuda/scratch_layout.hpp"
#include "neighbors/cuda_grid.cuh"
#include "neighbors/cuda_rows.cuh"
#include "neighbors/cuda_window.cuh"

namespace motes::search {
namespace {

__global__ void post_tally(const int64_t* pairs, const Verdict* verdict, Sender<Tally> sender) {
  await_previous_kernel();
  sender.post({*pairs, *verdict});
}

__global__ void cut_offsets(int64_t* offsets, int64_t rows, const Verdict* verdict,
                            Overflow overflow) {
  const int64_t row = thread_in_grid();
  if (row > rows) return;
  if (row == rows) {
    *overflow.flag = verdict->is_bad() || offsets[row] > overflow.capacity;
    *overflow.required = verdict->is_bad() ? -1 : offsets[row];
  }
  offsets[row] = min(offsets[row], overflow.capacity);
}

template <class T>
class GpuSearcher final : public GridSearcher<T> {
 public:
  GpuSearcher(Call& call, const Problem<T>& problem, std::optional<int64_t> capacity)
      : problem_(problem), grid_(build_on_gpu(call, problem, capacity, holdings_)) {}

  int64_t count(Call& call, int64_t* offsets, bool fill_follows) override {
    Mailbox<Tally> mailbox(call);
    queue_count(call, offsets, fill_follows);
    launch(call, post_tally, early({1, 1}), offsets + problem_.query_count(), grid_.verdict,
           mailbox.sender());
    const Tally tally = mailbox.receive();
    require_good(call, problem_, tally.verdict);
    return tally.pairs;
  }

  void count_within(Call& call, int64_t* offsets, Overflow overflow) override {
    queue_count(call, offsets, true);
    launch(call, cut_offsets, thread_per_item(problem_.query_count() + 1), offsets,
           problem_.query_count(), grid_.verdict, overflow);
  }

  void fill(Call& call, const PairSink<T>& sink) override {
    search<HitWriter<T>>(call, sink);
    close_logbook();
    finish_on_gpu(call, grid_.search, grid_.most_query_sites, sink);
  }

  const GridSearch<T>& checked_grid(Call& call) override {
    require_good(call, problem_, fetch<Verdict>(call, grid_.verdict));
    return grid_.search;
  }

  int64_t most_query_sites() const override { return grid_.most_query_sites; }

  void move_to(Call& call, const Problem<T>& problem, double drift) override {
    problem_ = problem;
    adopt(grid_.search, problem, drift);
    locate_on_gpu(call, grid_);
  }

 private:
  template <class Hits>
  void search(Call& call, const typename Hits::Output& output) {
    // Below this even testing all pairs ends too soon to need stopping.
    const bool may_be_slow = static_cast<double>(problem_.point_count()) *
                                 static_cast<double>(problem_.query_count()) *
                                 problem_.geometry.dimensions >
                             1e11;
    launch(call, search_windows<T, Hits>,
           thread_per_item(grid_.most_query_sites, window_warps * warp_size), grid_.search, output,
           log_, may_be_slow ? call.stop_flag() : nullptr);
  }

  void close_logbook() {
    log_ = {};
    log_memory_ = {};
  }

  void queue_count(Call& call, int64_t* offsets, bool fill_follows) {
    constexpr int64_t most_logged_sites = 1 << 21;  // at about 200 bytes each
    close_logbook();
    if (fill_follows && grid_.most_query_sites <= most_logged_sites) {
      const int64_t warps = ceil_div(grid_.most_query_sites, warp_size);
      log_memory_ = allocate_together(call, Part{log_.batches, warps * Logbook::room},
                                      Part{log_.lengths, warps});
    }
    const auto counts = zeroed_scratch<int32_t>(call, problem_.query_count() + 1);
    search<HitCounter<T>>(call, counts.data());
    exclusive_sum(call, counts.data(), offsets, counts.size());
  }

  Problem<T> problem_;
  Holdings holdings_;
  GpuGrid<T> grid_;
  Logbook log_{};
  Array<std::byte, 1> log_memory_;
};

}  // namespace

template <class T>
std::unique_ptr<GridSearcher<T>> gpu_searcher(Call& call, const Problem<T>& problem,
                                              std::optional<int64_t> capacity) {
  return std::make_unique<GpuSearcher<T>>(call, problem, capacity);
}

template std::unique_ptr<GridSearcher<float>> gpu_searcher(Call&, const Problem<float>&,
                                                           std::optional<int64_t>);
template std::unique_ptr<GridSearcher<double>> gpu_searcher(Call&, const Problem<double>&,
                                                            std::optional<int64_t>);

}  // namespace motes::search
