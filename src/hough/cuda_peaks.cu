// An event takes about as long as one round trip to the host, so all kernels are queued at once
// into buffers of a guessed size. Only if a guess was too small does a step run again.
#include "core/check.hpp"
#include "core/cuda/algorithms.hpp"
#include "core/cuda/scratch_layout.hpp"
#include "hough/cuda_order.cuh"

namespace motes::hough {
namespace {

template <class T>
class PeakFinder {
 public:
  PeakFinder(Call& call, const Problem<T>& problem)
      : call_(call),
        problem_(problem),
        transform_(problem.transform),
        hit_count_(problem.hits.extent(0)),
        hits_per_slice_(hit_count_ / problem.slices()),
        mailbox_(call) {
    chunks_.per_set = static_cast<int>(std::clamp<int64_t>(
        ceil_div(hit_count_ / problem.sets.count, chunk_threads), 1, most_chunks_per_set));
    lists_.guess_per_slice = static_cast<int>(std::min<int64_t>(32 * hits_per_slice_, 1024));
    const int64_t slices = problem.slices();
    memory_ = allocate_together(call, Part{chunks_.slice_of_row, hit_count_},
                                Part{chunks_.counts, slices * chunks_.per_set},
                                Part{slices_.hits, hit_count_}, Part{slices_.starts, slices + 1},
                                Part{slices_.peak_counts, slices + 1}, Part{slices_.status, 1},
                                Part{lists_.peaks, hit_count_ * PeakLists::guess_per_hit +
                                                       slices * lists_.guess_per_slice});
  }

  HoughPeaks run() {
    group_by_slice();
    vote();
    if (problem_.slices() > most_slices_to_add_up) find_first_peaks();
    if (problem_.is_batch()) set_offsets_ = call_.result<int64_t>({problem_.sets.count + 1});

    // Real events have about two peaks for each hit. Large ones can afford to wait for the count.
    const int64_t guess = hit_count_ <= 1 << 18 ? 3 * hit_count_ + 1024 : 0;
    PeakStore store = order(guess);
    const Status status = mailbox_.receive();
    if (status.saw_non_finite != 0) reject_non_finite(call_, "hits", problem_.hits);
    if (status.out_of_room != 0) vote_again(status.peaks);
    if (status.out_of_room != 0 || status.peaks > guess) {
      store = order(status.peaks);
      mailbox_.receive();
    }
    return store.first(status.peaks, std::move(set_offsets_));
  }

 private:
  static constexpr int most_slices_to_add_up = 512;

  void group_by_slice() {
    const int64_t blocks = int64_t{problem_.sets.count} * chunks_.per_set;
    const std::size_t histogram_bytes = transform_.slices() * sizeof(int32_t);
    launch(call_, count_slices<T>, {blocks, chunk_threads, histogram_bytes}, problem_, chunks_,
           slices_.status);
    launch(call_, scatter_hits<T>,
           {.blocks = blocks,
            .threads = chunk_threads,
            .shared_bytes = 2 * histogram_bytes,
            .start = Start::early},
           problem_, chunks_, slices_);
  }

  void vote() {
    // In quiet slices 8-bit counters do, and twice as many blocks run at once.
    const bool busy = hits_per_slice_ > 512;
    const int most_bytes = unlock_shared_memory(vote_in_tiles, call_.device());
    const int threads = busy ? most_voting_threads : most_voting_threads / 2;
    const int list_bytes = 2 * threads * static_cast<int>(sizeof(Hit<float>));
    const int bytes = busy && most_bytes >= 65536 + list_bytes ? 65536 : 32768;
    const bool slow = (hit_count_ + problem_.slices()) * transform_.phi_bins > int64_t{1} << 30;
    const int* const stop = slow ? call_.stop_flag() : nullptr;
    launch(call_, vote_in_tiles,
           {.blocks = problem_.slices(),
            .threads = threads,
            .shared_bytes = std::size_t(bytes + list_bytes),
            .layers = transform_.tiles(),
            .start = Start::early},
           transform_, slices_, lists_, bytes / 4, stop);
  }

  void find_first_peaks() {
    first_peak_ = call_.scratch<int64_t>(problem_.slices() + 1);
    exclusive_sum(call_, slices_.peak_counts, first_peak_.data(), first_peak_.size());
  }

  void vote_again(int64_t peak_count) {
    if (first_peak_.empty()) find_first_peaks();
    exact_lists_ = call_.scratch<Peak>(peak_count);
    lists_ = {exact_lists_.data(), first_peak_.data(), 0};
    fill_bytes(slices_.peak_counts, 0, problem_.slices() * sizeof(int32_t), call_.stream());
    fill_bytes(slices_.status, 0, sizeof(Status), call_.stream());
    vote();
  }

  PeakStore order(int64_t capacity) {
    PeakStore store(call_, capacity);
    const int64_t cells = int64_t{transform_.rho_bins} * transform_.phi_bins;
    const int64_t windows = capacity == 0 ? 1 : ceil_div(cells, window_cells);
    launch(call_, order_peaks,
           {.blocks = windows * problem_.slices(), .threads = order_threads, .start = Start::early},
           transform_, slices_, lists_, problem_.slices(),
           Output{store.columns(), capacity, set_offsets_.data(), first_peak_.data()},
           mailbox_.sender());
    return store;
  }

  Call& call_;
  const Problem<T>& problem_;
  const Transform& transform_;
  int64_t hit_count_;
  int64_t hits_per_slice_;
  Chunks chunks_{};
  Slices slices_{};
  PeakLists lists_{};
  Array<std::byte, 1> memory_;
  Array<Peak, 1> exact_lists_;
  Array<int64_t, 1> first_peak_;
  Array<int64_t, 1> set_offsets_;
  Mailbox<Status> mailbox_;
};

}  // namespace

template <class T>
HoughPeaks find_on_gpu(Call& call, const Problem<T>& problem) {
  return PeakFinder<T>(call, problem).run();
}

template HoughPeaks find_on_gpu(Call&, const Problem<float>&);
template HoughPeaks find_on_gpu(Call&, const Problem<double>&);

}  // namespace motes::hough
