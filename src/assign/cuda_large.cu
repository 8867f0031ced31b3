#include "assign/batch.hpp"
#include "assign/cuda_auction.cuh"
#include "assign/cuda_dense.cuh"
#include "assign/cuda_square.cuh"
#include "assign/large_answer.hpp"
#include "assign/monge.hpp"
#include "core/cuda/for_each.cuh"
#include "core/cuda/scratch_layout.hpp"

namespace motes::matching {
namespace {

template <class Cost>
struct LookUp {
  Prices<Cost, double> prices;
  const Place* places;
  double* found;

  __device__ void operator()(int64_t i) const {
    found[i] = prices(places[i].row, places[i].column);
  }
};

struct AdoptMatching {
  Forest<double, int32_t> forest;

  __device__ void operator()(int64_t row) const {
    forest.row_of[forest.column_of[row]] = static_cast<int32_t>(row);
  }
};

/// One block compares the duals with the matched prices.
template <class Cost>
__global__ void judge_precision(Prices<Cost, double> prices, Forest<double, int32_t> forest,
                                Sender<bool> sender) {
  __shared__ double magnitudes[warp_size];
  Survey<double> duals;
  double matched = 0;
  for (int line = thread_in_block(); line < forest.columns; line += block_size()) {
    duals.add(std::abs(forest.v[line]));
    if (line < forest.rows) matched += std::abs(prices(line, forest.column_of[line]));
  }
  matched = warp_sum(matched);
  if (lane_index() == 0) magnitudes[warp_in_block()] = matched;
  const double largest_dual = merge_in_block(duals).most;
  matched = warp_sum(magnitudes[lane_index()]);
  if (threadIdx.x == 0) sender.post(duals_are_precise(largest_dual, matched));
}

template <class Cost, class Dual>
class LargeSolver {
 public:
  LargeSolver(Call& call, const Matrix<Cost>& matrix, const Pricing<Dual>& pricing)
      : call_(call), prices_{matrix, pricing}, rows_(matrix.rows) {
    const int64_t columns = matrix.columns + (pricing.has_limit() ? rows_ : 0);
    forest_.rows = matrix.rows;
    forest_.columns = static_cast<int>(columns);
    forest_.balanced = is_balanced(matrix.rows, matrix.columns, pricing);
    memory_ = allocate_together(
        call, Part{lists_.report, 1}, Part{lists_.arrivals, 1}, Part{forest_.counters, 1},
        Part{forest_.v, columns}, Part{forest_.distances, columns}, Part{forest_.column_of, rows_},
        Part{forest_.row_of, columns}, Part{forest_.via, columns}, Part{forest_.stamps, columns},
        Part{forest_.queues, 2 * rows_}, Part{forest_.u, rows_},
        Part{forest_.nearest_in_tree, rows_}, Part{forest_.claims, rows_},
        Part{forest_.roots, columns}, Part{lists_.prices, rows_ * list_length},
        Part{lists_.columns, rows_ * list_length}, Part{lists_.spreads, rows_});
    fill_bytes(memory_.data(), 0, 2 * Allocator::alignment, call.stream());
  }

  Matching<Dual> matching() const { return {forest_.column_of, forest_.row_of, forest_.v}; }
  const Array<std::byte, 1>& memory() const { return memory_; }

  Outcome solve() {
    start_plainly();
    if constexpr (std::is_same_v<Dual, double>) {
      const Outcome outcome = rows_ > 0 ? solve_quickly() : Outcome::solved;
      if (outcome != Outcome::solved || is_precise()) return outcome;
      start_plainly();
    }
    // Treated as unbalanced, no phase moves the duals by more than it adds to the optimum.
    forest_.balanced = false;
    return search_matrix().outcome;
  }

 private:
  void start_plainly() {
    launch(call_, reduce_rows<Cost, Dual>,
           thread_per_item(std::max<int64_t>(rows_, 64) * warp_size), prices_, forest_);
    if (!forest_.balanced) return;
    launch(call_, find_column_minima<Cost, Dual>,
           thread_per_item(rows_ * ceil_div(rows_, rows_per_strip)), prices_, forest_);
    launch(call_, lower_columns<Dual>, thread_per_item(rows_), forest_);
  }

  Outcome solve_quickly() {
    ListReport report = list(true);
    if (report.hopeless_rows > 0) return Outcome::infeasible;
    bool warmed = !forest_.balanced;
    const bool has_many_ties = report.tied_rows > rows_ / 4;
    for (int attempts = 1, fruitless = 0; report.free_rows > 0; ++attempts) {
      const int free_before = report.free_rows;
      solve_lists(report.spread);
      report = list();
      if (!forest_.balanced && report.refuted_rows > 0) {
        start_plainly();  // a freed column would keep a dual that it may not have
        return finish_on_matrix();
      }
      fruitless += report.free_rows >= free_before ? 1 : 0;
      if (!warmed && report.free_rows > 0 && (report.free_rows > rows_ / 64 || attempts == 4)) {
        warmed = true;
        if (has_many_ties) {  // which leave few distinct distances, and defeat lists and bids alike
          const MatrixReport searched = search_matrix(rows_);
          if (searched.is_finished) return searched.outcome;
        }
        report = warm_up(report);
        fruitless = 0;
      } else if (report.free_rows > 0 && (fruitless == 3 || attempts == 24)) {
        return finish_on_matrix();
      }
    }
    return Outcome::solved;
  }

  Outcome finish_on_matrix() {
    if (!suits_a_square()) return search_matrix().outcome;
    // About as long as the square would take.
    const MatrixReport searched = search_matrix(prices_.matrix.columns / 4);
    if (searched.is_finished) return searched.outcome;
    try {
      return solve_as_square();
    } catch (const OutOfMemory&) {
      return search_matrix().outcome;
    }
  }

  bool suits_a_square() const {
    const Pricing<double>& pricing = prices_.pricing;
    // Only cold duals are sure to keep clear of the depth that tells where a surplus goes.
    return !forest_.balanced && prices_.matrix.columns <= 8 * rows_ && pricing.surplus == 0 &&
           (std::is_floating_point_v<Cost> || pricing.limit == std::floor(pricing.limit));
  }

  Outcome solve_as_square() {
    using Price = TotalOf<Cost>;
    const int64_t size = prices_.matrix.columns;
    const auto square = call_.scratch<Price>(size * size);
    cuda::for_each(call_, square.size(), FillSquare<Cost>{prices_, square.data()});
    LargeSolver<Price, double> solver(
        call_, Matrix<Price>::of(square.data(), size, size, size, false), {1, 0, far<double>});
    const Outcome outcome = solver.solve();
    if (outcome == Outcome::solved) {
      launch(call_, adopt_square<Cost>, {1, 1024}, prices_, solver.matching(), forest_);
    }
    return outcome;
  }

  ListReport list(bool is_first = false) {
    Mailbox<ListReport> mailbox(call_);
    launch(call_, list_rows<Cost>, thread_per_item(rows_ * warp_size, listing_threads), prices_,
           forest_, lists_, is_first, mailbox.sender());
    return mailbox.receive();
  }

  void solve_lists(double spread) {
    // Idle phases move the duals by a fraction of the spread, which must stay on the integers'
    // grid.
    if (std::is_integral_v<Cost>) spread = std::ceil(spread / integer_grid / 8) * integer_grid * 8;
    const auto budget = static_cast<int>(std::min<int64_t>(512 + rows_ / 2, 20000));
    const int64_t bytes = forest_shared_bytes(rows_, forest_.columns);
    if (bytes <= unlock_shared_memory(solve_lists_in_block, call_.device())) {
      launch(call_, solve_lists_in_block, {1, forest_threads, std::size_t(bytes)}, forest_, lists_,
             spread, budget);
    } else {
      launch(call_, solve_lists_in_grid,
             cooperative_shape(solve_lists_in_grid, forest_.columns / forest_threads), forest_,
             lists_, spread, budget);
    }
  }

  template <class Kernel>
  Shape cooperative_shape(Kernel kernel, int64_t wanted_blocks) const {
    return {std::clamp<int64_t>(wanted_blocks, 1, resident_blocks(call_, kernel, forest_threads)),
            forest_threads, 0, 1, Start::together};
  }

  MatrixReport search_matrix(int64_t budget = unbounded<int64_t>) {
    Mailbox<MatrixReport> mailbox(call_);
    launch(
        call_, solve_on_matrix<Cost, Dual>,
        cooperative_shape(solve_on_matrix<Cost, Dual>, ceil_div(prices_.matrix.columns, warp_size)),
        prices_, forest_, budget, call_.stop_flag(), mailbox.sender());
    return mailbox.receive();
  }

  ListReport warm_up(ListReport report) {
    const auto look_up = [&](std::span<const Place> places) {
      std::vector<double> found(places.size());
      const auto uploaded = copy_to(call_.device(), View<const Place, 1>(places), call_.stream());
      const auto on_gpu = call_.scratch<double>(uploaded.size());
      cuda::for_each(call_, uploaded.size(), LookUp<Cost>{prices_, uploaded.data(), on_gpu.data()});
      copy_bytes(found.data(), Device::cpu(), on_gpu.data(), call_.device(), on_gpu.bytes(),
                 call_.stream());
      return found;
    };
    if (const auto start = monge_start(forest_.rows, look_up)) {
      copy_bytes(forest_.v, call_.device(), start->v.data(), Device::cpu(), rows_ * sizeof(double),
                 call_.stream());
      copy_bytes(forest_.column_of, call_.device(), start->column_of.data(), Device::cpu(),
                 rows_ * sizeof(int32_t), call_.stream());
      cuda::for_each(call_, rows_, AdoptMatching{forest_});
      report = list();
      if (report.free_rows <= rows_ / 64) return report;
    }
    return report.spread > 0 ? hold_auctions(report) : report;
  }

  /// From an ε at which all columns look alike down to one that tells a row's best few apart.
  ListReport hold_auctions(ListReport report) {
    const auto counters = call_.scratch<int>(2);
    Auction auction{forest_.distances, counters.data(), (Key{1} << bit_length(rows_)) - 1};
    const double coarsest = std::is_integral_v<Cost> ? narrow_integers : unbounded<double>;
    auction.epsilon =
        std::min(report.spread / list_length * static_cast<double>(rows_) / 8, coarsest);
    auction.unsold_at_end = 8;
    const Shape shape{
        std::min<int64_t>(resident_blocks(call_, run_auction<Cost>, auction_threads), rows_),
        auction_threads};
    const auto run_phase = [&](int64_t bids_per_block) {
      auction.bids_per_block = static_cast<int>(bids_per_block);
      launch(call_, open_auction, {1, 1024}, forest_, auction);
      launch(call_, run_auction<Cost>, shape, prices_, auction);
      launch(call_, close_auction, thread_per_item(rows_), forest_, auction,
             std::is_integral_v<Cost> ? integer_grid : 0);
    };

    const auto sold_in_a_trial = [&] {
      auction.largest_raise = 8 * auction.epsilon;
      run_phase(8 * ceil_div(rows_, shape.blocks));
      return fetch(call_, counters.data() + 1);
    };

    // Clumps have gaps far wider than their lists show, which only a coarser ε crosses quickly.
    const int64_t nearly_all = rows_ - rows_ / 16;
    int sold = sold_in_a_trial();
    while (sold < nearly_all && 8 * auction.epsilon <= coarsest) {
      auction.epsilon *= 8;
      const int before = std::exchange(sold, sold_in_a_trial());
      if (sold < before + rows_ / 16) break;
    }
    for (int phase = 0; phase < 16; ++phase) {
      auction.epsilon /= 4;
      run_phase(4096);
      report = list();
      if (auction.epsilon < 0.3 * report.spread / list_length || report.spread == 0) break;
    }
    return report;
  }

  bool is_precise() {
    if (std::is_integral_v<Cost> || rows_ == 0) return true;
    Mailbox<bool> mailbox(call_);
    launch(call_, judge_precision<Cost>, {1, 1024}, prices_, forest_, mailbox.sender());
    return mailbox.receive();
  }

  Call& call_;
  Prices<Cost, Dual> prices_;
  int64_t rows_;
  Forest<Dual, int32_t> forest_{};
  Shortlists lists_{};
  Array<std::byte, 1> memory_;
};

template <class Cost>
Survey<Cost> survey(Call& call, const Matrix<Cost>& matrix) {
  // The range of 32-bit integers can change nothing about how they are solved.
  if (matrix.rows == 0 || std::is_same_v<Cost, int32_t>) return {};
  const Shape shape = strided_shape(call, int64_t{matrix.rows} * matrix.columns, 4);
  const auto parts = call.scratch<Survey<Cost>>(shape.blocks);
  const auto arrivals = zeroed_scratch<unsigned>(call, 1);
  Mailbox<Survey<Cost>> mailbox(call);
  launch(call, survey_matrix<Cost>, shape, matrix, parts.data(), arrivals.data(), mailbox.sender());
  return mailbox.receive();
}

}  // namespace

template <class Cost>
void solve_large_on_gpu(Call& call, const Matrix<Cost>& matrix, const Goal& goal,
                        const Answer<TotalOf<Cost>>& answer) {
  std::shared_ptr<void> memory;
  solve_and_answer<Cost>(call, matrix, make_plan(survey(call, matrix), goal, matrix.rows, true),
                         answer,
                         [&]<class Dual>(const Pricing<Dual>& pricing, Matching<Dual>& matching) {
                           LargeSolver<Cost, Dual> solver(call, matrix, pricing);
                           memory = solver.memory().memory();
                           matching = solver.matching();
                           return solver.solve();
                         });
}

#define MOTES_INSTANTIATE(Cost)                                             \
  template void solve_large_on_gpu(Call&, const Matrix<Cost>&, const Goal&, \
                                   const Answer<TotalOf<Cost>>&);
MOTES_FOR_EACH_COST(MOTES_INSTANTIATE)

}  // namespace motes::matching
