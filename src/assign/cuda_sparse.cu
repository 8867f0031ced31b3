#include "assign/cuda_survey.cuh"
#include "assign/large_answer.hpp"
#include "assign/sparse.hpp"
#include "core/cuda/algorithms.hpp"
#include "core/cuda/for_each.cuh"
#include "core/cuda/scratch_layout.hpp"
#include "core/shell_sort.hpp"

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
  int32_t* free_counts;  // of each root: the rows that need a search
  int32_t* free_rows;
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
  if (row == 0) components.report[0] = components.report[1] = 0;
  if (row <= components.rows) components.sizes[row] = 0;
  if (row >= components.rows) return;
  components.parents[row] = static_cast<int32_t>(row);
  components.free_counts[row] = 0;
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
    size = atomicAdd(&components.sizes[components.root_of(row)], 1) + 1;
  }
  size = warp_max(size);
  if (lane_index() == 0 && size > load_fresh(components.report)) atomicMax(components.report, size);
}

template <class Dual>
__global__ void claim_columns(int32_t rows, Matching<Dual> matching) {
  const int64_t row = thread_in_grid();
  if (row >= rows || matching.column_of[row] == unmatched) return;
  // Without a sign, `unmatched` comes after every row.
  atomicMin(reinterpret_cast<unsigned*>(&matching.row_of[matching.column_of[row]]),
            static_cast<unsigned>(row));
}

template <class Dual>
__global__ void list_free_rows(Components components, Matching<Dual> matching) {
  if (thread_in_grid() >= components.rows) return;
  const auto row = static_cast<int32_t>(thread_in_grid());
  int32_t& column = matching.column_of[row];
  if (column != unmatched && matching.row_of[column] == row) return;
  column = unmatched;
  const int32_t root = components.root_of(row);
  components.free_rows[components.starts[root] + atomicAdd(&components.free_counts[root], 1)] = row;
}

template <class Cost, class Dual>
__global__ void solve_components(Components components, Graph<Cost> graph, Pricing<Dual> pricing,
                                 SearchSpace<Dual> space) {
  const int64_t root = thread_in_grid();
  const int32_t count = root < components.rows ? components.free_counts[root] : 0;
  if (count == 0) return;
  int32_t* const rows = components.free_rows + components.starts[root];
  space.heap += components.starts[root];
  space.heap_capacity = components.sizes[root];
  shell_sort(rows, count);
  for (int32_t i = 0; i < count; ++i) {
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
      Part{components.free_counts, rows}, Part{components.free_rows, rows},
      Part{components.report, 2});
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
  cuda::for_each(call, rows, Choose<Cost, Dual>{graph, pricing, space});
  launch(call, claim_columns<Dual>, thread_per_item(rows), graph.rows, space.matching);
  launch(call, list_free_rows<Dual>, thread_per_item(rows), components, space.matching);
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
  template void cuda::for_each(const Call&, int64_t, const Choose<Cost, Dual>&);  \
  template void cuda::tally(                                                      \
      const Call&, int64_t,                                                       \
      const WriteAndAdd<WriteLines<Graph<Cost>, Dual, TotalOf<Cost>>, TotalOf<Cost>>&, int64_t*);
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
