#include "assign/cuda_survey.cuh"
#include "assign/large_answer.hpp"
#include "assign/sparse.hpp"
#include "core/cuda/algorithms.hpp"
#include "core/cuda/for_each.cuh"
#include "core/cuda/scratch_layout.hpp"

namespace motes {
namespace matching {
namespace {

/// A GPU thread searches about 50 times slower than a CPU core.
constexpr int cpu_advantage = 50;

template <class Cost>
__global__ void survey_entries(Entries<Cost> entries, Survey<Cost>* parts, unsigned* counters,
                               Sender<EntrySurvey<Cost>> sender) {
  Survey<Cost> survey;
  for (int64_t i = thread_in_grid(); i < max(entries.count, entries.row_count); i += grid_size()) {
    if (i < entries.count) survey.add(entries.costs[i]);
    if (!entries.is_sound(i)) counters[1] = 1;
  }
  if (merge_in_grid(survey, parts, &counters[0])) {
    sender.post({survey, load_fresh(&counters[1]) != 0});
  }
}

/// A forest over the rows, in which a parent always has a lower number than its child.
struct Components {
  int32_t rows;
  int32_t* parents;
  int32_t* first_row_of_column;  // starts unmatched
  int32_t* sizes;                // of each root, and a zero after the last row
  int32_t* starts;
  int32_t* ranks;
  int32_t* members;
  int32_t* report;  // the largest size, and then whether a component is infeasible

  __device__ int32_t root_of(int32_t row) const {
    for (int32_t parent = atomic_load(&parents[row]); parent != row;) {
      const int32_t grandparent = atomic_load(&parents[parent]);
      if (grandparent != parent) atomic_store(&parents[row], grandparent);
      row = parent;
      parent = grandparent;
    }
    return row;
  }

  __device__ void unite(int32_t first, int32_t second) const {
    for (;;) {
      first = root_of(first);
      second = root_of(second);
      const int32_t higher = max(first, second);
      if (first == second ||
          atomic_replace(&parents[higher], higher, min(first, second)) == higher) {
        return;
      }
    }
  }
};

__global__ void start_components(Components components) {
  const int64_t row = thread_in_grid();
  if (row < components.rows) components.parents[row] = static_cast<int32_t>(row);
  if (row <= components.rows) components.sizes[row] = 0;
  if (row == 0) components.report[0] = components.report[1] = 0;
}

__global__ void join_rows(Components components, const int64_t* offsets, const int32_t* targets) {
  if (thread_in_grid() >= components.rows) return;
  const auto row = static_cast<int32_t>(thread_in_grid());
  for (int64_t entry = offsets[row]; entry < offsets[row + 1]; ++entry) {
    const int32_t other =
        atomic_replace(&components.first_row_of_column[targets[entry]], unmatched, row);
    if (other != unmatched) components.unite(row, other);
  }
}

__global__ void count_members(Components components) {
  int32_t size = 0;
  if (thread_in_grid() < components.rows) {
    const auto row = static_cast<int32_t>(thread_in_grid());
    size = (components.ranks[row] = atomicAdd(&components.sizes[components.root_of(row)], 1)) + 1;
  }
  size = warp_max(size);
  if (lane_index() == 0 && size > load_fresh(components.report)) atomicMax(components.report, size);
}

__global__ void list_members(Components components) {
  if (thread_in_grid() >= components.rows) return;
  const auto row = static_cast<int32_t>(thread_in_grid());
  components.members[components.starts[components.root_of(row)] + components.ranks[row]] = row;
}

/// Shell sort: components are small, and a thread has one to itself.
__device__ void sort_rows(int32_t* rows, int32_t count) {
  for (int32_t gap = count; gap > 1;) {
    gap = gap < 8 ? 1 : gap / 3;
    for (int32_t i = gap; i < count; ++i) {
      const int32_t row = rows[i];
      int32_t place = i;
      for (; place >= gap && rows[place - gap] > row; place -= gap) rows[place] = rows[place - gap];
      rows[place] = row;
    }
  }
}

template <class Cost, class Dual>
__global__ void solve_components(Components components, Graph<Cost> graph, Pricing<Dual> pricing,
                                 SearchSpace<Dual> space) {
  const int64_t root = thread_in_grid();
  if (root >= components.rows || components.sizes[root] == 0) return;
  int32_t* const rows = components.members + components.starts[root];
  space.heap += components.starts[root];
  space.heap_capacity = components.sizes[root];
  sort_rows(rows, space.heap_capacity);
  for (int32_t i = 0; i < space.heap_capacity; ++i) {
    if (add_row(graph, pricing, space, rows[i]) > 0) continue;
    components.report[1] = 1;
    return;
  }
}

}  // namespace

template <class Cost>
EntrySurvey<Cost> survey_on_gpu(Call& call, const Entries<Cost>& entries) {
  const Shape shape =
      strided_shape(call, std::max<int64_t>({entries.count, entries.row_count, 1}), 4);
  const auto parts = call.scratch<Survey<Cost>>(shape.blocks);
  const auto counters = zeroed_scratch<unsigned>(call, 2);
  Mailbox<EntrySurvey<Cost>> mailbox(call);
  launch(call, survey_entries<Cost>, shape, entries, parts.data(), counters.data(),
         mailbox.sender());
  return mailbox.receive();
}

template <class Cost, class Dual>
std::optional<Outcome> solve_components_on_gpu(Call& call, const Graph<Cost>& graph,
                                               const Pricing<Dual>& pricing,
                                               const SearchSpace<Dual>& space) {
  const int64_t rows = graph.rows;
  Components components{};
  components.rows = graph.rows;
  const auto memory = allocate_together(
      call, Part{components.parents, rows}, Part{components.first_row_of_column, graph.columns},
      Part{components.sizes, rows + 1}, Part{components.starts, rows + 1},
      Part{components.ranks, rows}, Part{components.members, rows}, Part{components.report, 2});
  fill_bytes(components.first_row_of_column, 0xff, graph.columns * sizeof(int32_t), call.stream());
  launch(call, start_components, thread_per_item(rows + 1), components);
  launch(call, join_rows, thread_per_item(rows), components, graph.offsets, graph.targets);
  launch(call, count_members, thread_per_item(rows), components);
  // The cap also keeps the kernel short enough not to need stopping.
  if (fetch(call, components.report) >
      std::clamp<int64_t>(rows / cpu_advantage, 16, largest_small_component)) {
    return std::nullopt;
  }

  exclusive_sum(call, components.sizes, components.starts, rows + 1);
  launch(call, list_members, thread_per_item(rows), components);
  launch(call, solve_components<Cost, Dual>, thread_per_item(rows, 64), components, graph, pricing,
         space);
  if (pricing.has_limit()) return Outcome::solved;
  return fetch(call, components.report + 1) != 0 ? Outcome::infeasible : Outcome::solved;
}

}  // namespace matching

using namespace matching;

#define MOTES_INSTANTIATE_PRICED(Cost, Dual)                                      \
  template std::optional<Outcome> matching::solve_components_on_gpu(              \
      Call&, const Graph<Cost>&, const Pricing<Dual>&, const SearchSpace<Dual>&); \
  template void cuda::for_each(                                                   \
      const Call&, int64_t,                                                       \
      const WriteAndAdd<WriteLines<Graph<Cost>, Dual, TotalOf<Cost>>, TotalOf<Cost>>&);
#define MOTES_INSTANTIATE(Cost)                                                    \
  template EntrySurvey<Cost> matching::survey_on_gpu(Call&, const Entries<Cost>&); \
  template void cuda::for_each(const Call&, int64_t, const KeyEntries<Cost>&);     \
  template void cuda::for_each(const Call&, int64_t, const GatherEntries<Cost>&);  \
  MOTES_INSTANTIATE_PRICED(Cost, double)
MOTES_FOR_EACH_COST(MOTES_INSTANTIATE)
MOTES_INSTANTIATE_PRICED(int32_t, int64_t)
MOTES_INSTANTIATE_PRICED(int64_t, int64_t)
template void cuda::for_each(const Call&, int64_t, const ClearSpace<double>&);
template void cuda::for_each(const Call&, int64_t, const ClearSpace<int64_t>&);
template void cuda::for_each(const Call&, int64_t, const Conclude<double>&);
template void cuda::for_each(const Call&, int64_t, const Conclude<int64_t>&);

}  // namespace motes
