#include <vector>

#include "assign/batch.hpp"
#include "assign/results.hpp"

namespace motes {
namespace {

using namespace matching;

/// The same batch with its sizes and list readable on the host. The costs stay where they are.
template <class Cost>
Batch<Cost> described_on_host(Call& call, Batch<Cost> batch) {
  if (batch.list != nullptr) {
    batch.list =
        call.on_host(View<const Matrix<Cost>, 1>(batch.list, {batch.items}, call.device())).data();
  }
  if (batch.sizes != nullptr) {
    batch.sizes =
        call.on_host(View<const int64_t, 1>(batch.sizes, {2 * batch.items}, call.device())).data();
  }
  return batch;
}

template <class Cost>
[[noreturn]] void explain(Call& call, const Batch<Cost>& batch, int64_t item, Outcome outcome,
                          const std::string& where) {
  Matrix<Cost> matrix{};
  if (!batch.get(item, matrix)) {
    throw InvalidArgument(text("sizes[", item, "] is (", batch.sizes[2 * item], ", ",
                               batch.sizes[2 * item + 1], "), but must be from (0, 0) to (",
                               batch.rows, ", ", batch.columns, ")"));
  }
  if (outcome != Outcome::bad_value) raise(outcome, where);

  const int64_t span =
      (matrix.rows - 1) * matrix.row_stride + (matrix.columns - 1) * matrix.column_stride + 1;
  matrix.data = call.on_host(View<const Cost, 1>(matrix.data, {span}, call.device())).data();
  const int64_t rows = matrix.swapped ? matrix.columns : matrix.rows;
  const int64_t columns = matrix.swapped ? matrix.rows : matrix.columns;
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = 0; column < columns; ++column) {
      const auto cost =
          static_cast<double>(matrix.swapped ? matrix(column, row) : matrix(row, column));
      if (is_bad_cost(cost, batch.goal.maximize)) {
        reject_cost(cost, row, column, batch.goal.maximize, where);
      }
    }
  }
  raise(outcome, where);
}

/// A block solves an n-row item in time about n², a hundred or so at once. The whole GPU does one
/// in time about n, but must wait for the host as it goes.
template <class Cost>
bool is_better_one_by_one(const Batch<Cost>& batch) {
  const int64_t rows = std::min(batch.rows, batch.columns);
  const int64_t columns = std::max(batch.rows, batch.columns);
  if (columns > 4 * rows) return rows * columns > batch.items << 20;  // little more than one pass
  return rows > 256 && rows > 160 * std::min<int64_t>(batch.items, 128);
}

template <class Cost>
void solve(Call& call, const Batch<Cost>& batch, const Answer<TotalOf<Cost>>& answer,
           bool may_wait) {
  if constexpr (built_with_cuda) {
    if (call.on_gpu() && may_wait && is_better_one_by_one(batch)) {
      const Batch<Cost> described = described_on_host(call, batch);
      for (int64_t item = 0; item < batch.items; ++item) {
        Matrix<Cost> matrix{};
        if (!described.get(item, matrix)) explain(call, described, item, Outcome::bad_size, "");
        solve_large_on_gpu(call, matrix, batch.goal, answer.of_item(item, matrix.swapped));
      }
      return;
    }
    if (call.on_gpu()) return solve_batch_on_gpu(call, batch, answer);
  }
  solve_batch_on_cpu(call, batch, answer);
}

template <int IsBatch, class Cost>
Assignment<TotalOf<Cost>, IsBatch> assign_all(Call& call, const Batch<Cost>& batch, bool check) {
  require_shape(batch.rows, batch.columns);
  Results<TotalOf<Cost>, IsBatch> results(call, batch.items, batch.rows, batch.columns, batch.goal);
  solve(call, batch, results.answer(), check);
  return std::move(results).finish(check, [&](int64_t item, Outcome outcome) {
    explain(call, described_on_host(call, batch), item, outcome,
            IsBatch != 0 ? text(" item ", item) : "");
  });
}

template <class Cost>
Batch<Cost> array_batch(const Cost* data, int64_t items, int64_t outer, int64_t inner,
                        const AssignOptions& options) {
  return {items,
          options.transposed ? inner : outer,
          options.transposed ? outer : inner,
          nullptr,
          data,
          nullptr,
          options.transposed,
          checked_goal(options)};
}

}  // namespace

template <CostType Cost>
Assignment<TotalOf<Cost>> assign(View<const Cost, 2> cost, const AssignOptions& options,
                                 const Context& context) {
  Call call(context, cost.device());
  require(!options.sizes, "sizes goes only with a 3-D array of costs");
  return assign_all<0>(
      call, array_batch(call.input(cost).data(), 1, cost.extent(0), cost.extent(1), options),
      options.check);
}

template <CostType Cost>
Assignment<TotalOf<Cost>, 1> assign(View<const Cost, 3> costs, const AssignOptions& options,
                                    const Context& context) {
  Call call(context, costs.device());
  auto batch = array_batch(call.input(costs).data(), costs.extent(0), costs.extent(1),
                           costs.extent(2), options);
  if (options.sizes) {
    require(options.sizes->extents() == Extents<2>{batch.items, 2}, "sizes must have shape (",
            batch.items, ", 2), not (", options.sizes->extent(0), ", ", options.sizes->extent(1),
            ")");
    batch.sizes = call.input(*options.sizes).data();
  }
  return assign_all<1>(call, batch, options.check);
}

template <CostType Cost>
Assignment<TotalOf<Cost>, 1> assign(std::span<const View<const Cost, 2>> costs,
                                    const AssignOptions& options, const Context& context) {
  const Device home = costs.empty() ? Device::cpu() : costs[0].device();
  Call call(context, home);
  require(!options.sizes, "sizes goes only with a 3-D array of costs");
  auto batch = array_batch<Cost>(nullptr, std::ssize(costs), 0, 0, options);
  std::vector<Matrix<Cost>> list;
  list.reserve(costs.size());
  for (const View<const Cost, 2>& cost : costs) {
    if (cost.device() != home) {
      throw InvalidArgument(text("cost item ", list.size(), " is on ", cost.device().name(),
                                 ", but item 0 is on ", home.name()));
    }
    const int64_t rows = cost.extent(options.transposed ? 1 : 0);
    const int64_t columns = cost.extent(options.transposed ? 0 : 1);
    list.push_back(Matrix<Cost>::of(call.input(cost).data(), rows, columns, cost.extent(1),
                                    options.transposed));
    batch.rows = std::max(batch.rows, rows);
    batch.columns = std::max(batch.columns, columns);
  }
  batch.list = call.input(View<const Matrix<Cost>, 1>(list)).data();
  return assign_all<1>(call, batch, options.check);
}

template <CostType Cost>
Status assign_into(View<const Cost, 2> cost, std::span<int64_t> col_of_row,
                   const AssignOptions& options, const Context& context) {
  Call call(context, cost.device());
  require(!call.on_gpu() && !cost.device().is_cuda(), "assign_into works on the CPU only");
  const auto batch = array_batch(cost.data(), 1, cost.extent(0), cost.extent(1), options);
  require_shape(batch.rows, batch.columns);
  require(std::ssize(col_of_row) == batch.rows, "col_of_row has room for ", col_of_row.size(),
          " rows, but cost has ", batch.rows);
  Status status{};
  Outcome outcome{};
  solve_batch_on_cpu(call, batch,
                     {{col_of_row.data(), nullptr, batch.rows},
                      {nullptr, nullptr, batch.columns},
                      nullptr,
                      &status,
                      &outcome});
  return status;
}

#define MOTES_INSTANTIATE(Cost)                                                              \
  template Assignment<TotalOf<Cost>> assign(View<const Cost, 2>, const AssignOptions&,       \
                                            const Context&);                                 \
  template Assignment<TotalOf<Cost>, 1> assign(View<const Cost, 3>, const AssignOptions&,    \
                                               const Context&);                              \
  template Assignment<TotalOf<Cost>, 1> assign(std::span<const View<const Cost, 2>>,         \
                                               const AssignOptions&, const Context&);        \
  template Status assign_into(View<const Cost, 2>, std::span<int64_t>, const AssignOptions&, \
                              const Context&);
MOTES_FOR_EACH_COST(MOTES_INSTANTIATE)

}  // namespace motes
