#include <vector>

#include "neighbors/lists.hpp"

namespace motes {

template <class T>
struct NeighborBlocks<T>::State {
  Device home;
  Device device;
  CUstream_st* stream;
  int64_t max_pairs;
  search::Contents contents;
  Holdings inputs{};
  std::unique_ptr<search::Searcher<T>> searcher{};
  Array<int64_t, 1> offsets{};  // of all rows, on the host
  int64_t next_row = 0;
};

template <class T>
NeighborBlocks<T>::NeighborBlocks(View<const T, 2> points, Radius<T> radius, int64_t max_pairs,
                                  const NeighborOptions<T>& options, const Context& context) {
  Call call(context, points.device());
  require(max_pairs >= 1, "max_pairs must be at least 1, not ", max_pairs);
  require(!options.capacity, "blocks take max_pairs, not capacity");
  const auto problem = search::checked_problem(call, points, radius, options);
  state_ = std::make_shared<State>(State{points.device(), call.device(), call.stream(), max_pairs,
                                         search::Contents::of(problem, options)});
  state_->searcher = search::fastest_searcher(call, problem);
  const auto offsets = call.scratch<int64_t>(problem.query_count() + 1);
  state_->searcher->count(call, offsets.data(), false);
  state_->offsets = copy_to(Device::cpu(), offsets, call.stream());
  state_->inputs.keep_copies_of(call);
}

template <class T>
std::optional<Neighbors<T>> NeighborBlocks<T>::next(const Context& context) {
  State& state = *state_;
  if (state.next_row == state.offsets.size() - 1) return std::nullopt;
  Call call(context, state.home);
  require(call.device() == state.device && (!call.on_gpu() || call.stream() == state.stream),
          "every block must be taken on the device and stream that the search began on");

  const int64_t* const first = &state.offsets[state.next_row];
  const int64_t* const end = state.offsets.end();
  const int64_t* const last =
      std::partition_point(first + 2, end,
                           [&](int64_t offset) { return offset - *first <= state.max_pairs; }) -
      1;
  std::vector<int64_t> offsets(first, last + 1);
  for (int64_t& offset : offsets) offset -= *first;

  Neighbors<T> block;
  block.first_row = state.next_row;
  block.offsets = call.result_from<int64_t>(offsets);
  block = search::complete(call, *state.searcher, std::move(block), offsets.back(), state.contents);
  call.await_long_kernels();  // or the next block's upload would
  state.next_row += last - first;
  return block;
}

template class NeighborBlocks<float>;
template class NeighborBlocks<double>;

}  // namespace motes
