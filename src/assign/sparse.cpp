#include "assign/sparse.hpp"

#include "assign/large_answer.hpp"
#include "assign/results.hpp"
#include "assign/sparse_space.hpp"

namespace motes {
namespace {

using namespace matching;

template <class T>
const T* host_copy(Call& call, const T* data, int64_t count) {
  return data == nullptr ? nullptr
                         : call.on_host(View<const T, 1>(data, {count}, call.device())).data();
}

template <class Cost>
Entries<Cost> on_host(Call& call, Entries<Cost> entries) {
  entries.offsets = host_copy(call, entries.offsets, entries.row_count + 1);
  entries.rows = host_copy(call, entries.rows, entries.count);
  entries.columns = host_copy(call, entries.columns, entries.count);
  entries.costs = host_copy(call, entries.costs, entries.count);
  return entries;
}

template <class Cost>
Entries<Cost> checked_entries(Call& call, const SparseCosts<Cost>& cost) {
  const auto [rows, columns] = cost.shape;
  const int64_t count = cost.values.size();
  require_shape(rows, columns);
  require_between("the number of entries in cost", count, 0, rows > 0 ? 2'000'000'000 : 0);
  require(cost.offsets.has_value() != cost.rows.has_value(),
          "cost needs either row offsets or row numbers");
  require(cost.columns.size() == count && (!cost.rows || cost.rows->size() == count),
          "cost needs one index of each kind for each of its ", count, " values");
  require(!cost.offsets || cost.offsets->size() == rows + 1, "cost needs ", rows + 1,
          " row offsets");
  return {count,
          rows,
          columns,
          cost.offsets ? call.input(*cost.offsets).data() : nullptr,
          cost.rows ? call.input(*cost.rows).data() : nullptr,
          call.input(cost.columns).data(),
          call.input(cost.values).data()};
}

template <class Cost>
EntrySurvey<Cost> survey_entries(Call& call, const Entries<Cost>& entries) {
  if constexpr (built_with_cuda) {
    if (call.on_gpu()) return survey_on_gpu(call, entries);
  }
  EntrySurvey<Cost> survey{};
  for (int64_t i = 0; i < std::max(entries.count, entries.row_count); ++i) {
    survey.is_unsound |= !entries.is_sound(i);
  }
  for (int64_t i = 0; i < entries.count; ++i) survey.costs.add(entries.costs[i]);
  return survey;
}

template <class Cost>
[[noreturn]] void reject_structure(const Entries<Cost>& entries) {
  for (int row = 0; entries.offsets != nullptr && row < entries.row_count; ++row) {
    require(entries.row_bounds().is_sound(row), "the row offsets of cost must rise from 0 to ",
            entries.count, ", but row ", row, " runs from ", entries.offsets[row], " to ",
            entries.offsets[row + 1]);
  }
  for (int64_t i = 0; i < entries.count; ++i) {
    require(entries.is_sound(i), "entry ", i, " of cost is at row ", entries.row_of(i), ", column ",
            entries.columns[i], ", outside its shape of (", entries.row_count, ", ",
            entries.column_count, ")");
  }
  raise(Outcome::bad_value, "");
}

template <class Cost>
[[noreturn]] void explain(const Entries<Cost>& entries, Outcome outcome, bool maximize) {
  for (int64_t i = 0; i < entries.count; ++i) {
    const auto cost = static_cast<double>(entries.costs[i]);
    if (is_bad_cost(cost, maximize)) {
      reject_cost(cost, entries.row_of(i), entries.columns[i], maximize, "");
    }
  }
  raise(outcome, "");
}

template <class Cost>
Graph<Cost> as_graph(Call& call, const Entries<Cost>& entries, bool swapped, bool maximize,
                     Holdings& holdings) {
  const auto rows = static_cast<int32_t>(swapped ? entries.column_count : entries.row_count);
  const auto columns = static_cast<int32_t>(swapped ? entries.row_count : entries.column_count);
  if (!swapped && entries.offsets != nullptr) {
    return {rows, columns, entries.offsets, entries.columns, entries.costs, maximize};
  }
  const auto keys = call.scratch<uint64_t>(entries.count);
  const auto numbers = call.scratch<int32_t>(entries.count);
  for_each(call, entries.count, KeyEntries<Cost>{entries, swapped, keys.data(), numbers.data()});
  const auto order = sort_by_key(call, keys, numbers.data(), std::max(bit_length(rows), 1));
  const GatherEntries<Cost> gather{entries,
                                   swapped,
                                   keys.data(),
                                   order.data(),
                                   rows,
                                   holdings.allocate<int64_t>(call, rows + 1),
                                   holdings.allocate<int32_t>(call, entries.count),
                                   holdings.allocate<Cost>(call, entries.count)};
  for_each(call, std::max<int64_t>(entries.count, rows + 1), gather);
  return {rows, columns, gather.offsets, gather.targets, gather.costs, maximize};
}

/// For a graph on the GPU with a component too large for it.
template <class Cost, class Dual>
Outcome solve_through_host(Call& call, Graph<Cost> graph, int64_t entries,
                           const Pricing<Dual>& pricing, const Matching<Dual>& result) {
  graph.offsets = host_copy(call, graph.offsets, graph.rows + 1);
  graph.targets = host_copy(call, graph.targets, entries);
  graph.costs = host_copy(call, graph.costs, entries);
  const Context context = call.context_for_host();
  Call host(context, Device::cpu());
  Holdings holdings;
  const auto space = cleared_space<Dual>(host, graph.rows, graph.columns, holdings);
  const Outcome outcome = solve_graph_on_cpu(host, graph, pricing, space);
  const auto upload = [&]<class T>(T* to, const T* from, int64_t count) {
    copy_bytes(to, call.device(), from, Device::cpu(), count * sizeof(T), call.stream());
  };
  upload(result.column_of, space.matching.column_of, graph.rows);
  upload(result.row_of, space.matching.row_of, graph.columns);
  upload(result.v, space.matching.v, graph.columns);
  return outcome;
}

}  // namespace

template <CostType Cost>
Assignment<TotalOf<Cost>> assign(const SparseCosts<Cost>& cost, const AssignOptions& options,
                                 const Context& context) {
  Call call(context, cost.values.device());
  require(!options.sizes && !options.transposed, "sizes and transposed go only with dense costs");
  const Goal goal = checked_goal(options);
  const Entries<Cost> entries = checked_entries(call, cost);
  const EntrySurvey<Cost> survey = survey_entries(call, entries);
  if (survey.is_unsound) reject_structure(on_host(call, entries));

  // Rows that may be dropped can outnumber the columns.
  const bool swapped = entries.row_count > entries.column_count && !goal.has_limit;
  Holdings holdings;
  const Graph<Cost> graph = as_graph(call, entries, swapped, goal.maximize, holdings);
  Results<TotalOf<Cost>, 0> results(call, 1, entries.row_count, entries.column_count, goal);
  Holdings attempt;
  solve_and_answer<Cost>(
      call, graph, make_plan(survey.costs, goal, graph.rows, false),
      results.answer().of_item(0, swapped),
      [&]<class Dual>(const Pricing<Dual>& pricing, Matching<Dual>& matching) {
        attempt = {};
        const auto space = cleared_space<Dual>(call, graph.rows, graph.columns, attempt);
        matching = space.matching;
        if constexpr (built_with_cuda) {
          if (call.on_gpu()) {
            const auto outcome = solve_components_on_gpu(call, graph, pricing, space);
            return outcome ? *outcome
                           : solve_through_host(call, graph, entries.count, pricing, matching);
          }
        }
        return solve_graph_on_cpu(call, graph, pricing, space);
      });
  return std::move(results).finish(options.check, [&](int64_t, Outcome outcome) {
    explain(on_host(call, entries), outcome, goal.maximize);
  });
}

#define MOTES_INSTANTIATE(Cost)                                                             \
  template Assignment<TotalOf<Cost>> assign(const SparseCosts<Cost>&, const AssignOptions&, \
                                            const Context&);
MOTES_FOR_EACH_COST(MOTES_INSTANTIATE)

}  // namespace motes
