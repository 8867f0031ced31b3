// For a few points, launches cost more than tests: a warp tests one query against its whole set.
#include <cub/block/block_scan.cuh>

#include "neighbors/cuda_rows.cuh"

namespace motes::search {
namespace {

constexpr int block_threads = 256;
constexpr int scan_threads = 1024;

/// Calls `visit(point, hit)` on every lane, for 32 points at a time.
template <class T, class Visit>
__device__ void test_all(const Problem<T>& problem, int32_t row, Visit visit) {
  const PairGeometry<T>& geometry = problem.geometry;
  const Range points = geometry.points.sets.rows_of(geometry.queries.sets.set_of(row));
  const Range<int32_t> left_out = detail::left_out(problem.leave_out, row);
  const T radius = geometry.radius_of(row);
#pragma unroll 4
  for (int64_t first = points.begin; first < points.end; first += warp_size) {
    const auto point = static_cast<int32_t>(min(first + lane_index(), points.end - 1));
    const bool within = Pair<T>(geometry, 0, row, point).is_within(radius);
    visit(point, within && first + lane_index() < points.end && !left_out.contains(point));
  }
}

/// With the dimensions and the lack of a cell as constants, the exact test has no loop or branch.
template <int Dimensions, class T>
__device__ Problem<T> specialised(Problem<T> problem) {
  if (Dimensions != 0) problem.geometry.dimensions = Dimensions;
  problem.geometry.points.images = problem.geometry.queries.images = nullptr;
  return problem;
}

template <class T>
__device__ bool has_bad_value(const T* values, int64_t count) {
  bool bad = false;
  for (int64_t i = thread_in_block(); i < count; i += block_size()) bad |= !is_finite(values[i]);
  return bad;
}

template <class T, int Dimensions>
__global__ void count_pairs(Problem<T> problem, int64_t* offsets) {
  const auto row = static_cast<int32_t>(warp_in_grid());
  if (row >= problem.query_count()) return;
  int count = 0;
  test_all(specialised<Dimensions>(problem), row, [&](int32_t, bool hit) { count += hit ? 1 : 0; });
  count = warp_sum(count);
  if (lane_index() == 0) offsets[row + 1] = count;
}

/// One block checks the values, and turns the counts into offsets.
template <class T>
__global__ void __launch_bounds__(scan_threads)
    add_up_counts(Problem<T> problem, int64_t* offsets, Sender<Tally> sender) {
  using Scan = cub::BlockScan<int64_t, scan_threads, cub::BLOCK_SCAN_WARP_SCANS>;
  __shared__ Scan::TempStorage storage;
  const PairGeometry<T>& geometry = problem.geometry;
  bool bad =
      has_bad_value(geometry.points.coordinates, problem.point_count() * geometry.dimensions);
  if (problem.has_queries()) {
    bad |= has_bad_value(geometry.queries.coordinates, problem.query_count() * geometry.dimensions);
  }
  int64_t pairs = 0;
  for (int64_t first = 0; first < problem.query_count(); first += scan_threads) {
    const int64_t row = first + threadIdx.x;
    const bool has_row = row < problem.query_count();
    bad |= has_row && !is_valid_radius(geometry.radius_of(static_cast<int32_t>(row)));
    int64_t through = 0;
    int64_t all = 0;
    Scan(storage).InclusiveSum(has_row ? offsets[row + 1] : 0, through, all);
    if (has_row) offsets[row + 1] = pairs + through;
    pairs += all;
    __syncthreads();
  }
  bad = __syncthreads_or(bad ? 1 : 0) != 0;
  if (threadIdx.x != 0) return;
  offsets[0] = 0;
  sender.post({pairs, Verdict::of(bad ? Fault::bad_value : Fault::none)});
}

template <class T, int Dimensions>
__global__ void write_pairs(Problem<T> problem, PairSink<T> sink) {
  if (warp_in_grid() >= sink.rows.size()) return;
  const auto row = static_cast<int32_t>(sink.rows.begin + warp_in_grid());
  Range entries = sink.entries_of(row);
  test_all(specialised<Dimensions>(problem), row, [&](int32_t point, bool hit) {
    const unsigned hits = ballot(hit);
    const int64_t entry = entries.begin + rank_in(hits);
    if (hit && entry < entries.end) sink.indices[entry] = point;
    entries.begin += __popc(hits);
  });
}

template <class T, int Dimensions>
class AllPairs final : public Searcher<T> {
 public:
  explicit AllPairs(const Problem<T>& problem) : problem_(problem) {}

  int64_t count(Call& call, int64_t* offsets, bool) override {
    Mailbox<Tally> mailbox(call);
    launch(call, count_pairs<T, Dimensions>, warp_for_each(problem_.query_count()), problem_,
           offsets);
    launch(call, add_up_counts<T>, {1, scan_threads}, problem_, offsets, mailbox.sender());
    const Tally tally = mailbox.receive();
    require_good(call, problem_, tally.verdict);
    return tally.pairs;
  }

  void fill(Call& call, const PairSink<T>& sink) override {
    launch(call, write_pairs<T, Dimensions>, warp_for_each(sink.rows.size()), problem_, sink);
    finish_ordered_rows(call, problem_, sink);
  }

 private:
  static Shape warp_for_each(int64_t rows) {
    return thread_per_item(rows * warp_size, block_threads);
  }

  Problem<T> problem_;
};

}  // namespace

template <class T>
std::unique_ptr<Searcher<T>> gpu_all_pairs(const Problem<T>& problem) {
  if (problem.geometry.dimensions == 3) return std::make_unique<AllPairs<T, 3>>(problem);
  return std::make_unique<AllPairs<T, 0>>(problem);
}

template std::unique_ptr<Searcher<float>> gpu_all_pairs(const Problem<float>&);
template std::unique_ptr<Searcher<double>> gpu_all_pairs(const Problem<double>&);

}  // namespace motes::search
