// The skin keeps the grid, not a list of candidate pairs: searching the sorted sites again is
// faster than chasing a stored list through memory.
#include "neighbors/lists.hpp"

namespace motes {
namespace {

using namespace search;

/// A copy of an input, as it was when the grid was built.
template <class T>
class Snapshot {
 public:
  void take(const Call& call, const T* values, int64_t count) {
    copy_ = copy_to(call.device(), View<const T, 1>(values, {count}, call.device()), call.stream());
  }

  /// The farthest that any row of `width` values has moved, in units of `unit`.
  double farthest_move(Call& call, const T* values, int64_t count, int64_t width,
                       double unit) const {
    if (count != copy_.size()) return unbounded<double>;
    if (count == 0) return 0;
    return std::sqrt(
        largest(call, count / width, SquaredMove<T>{copy_.data(), values, width, unit}));
  }

  bool equals(Call& call, const T* values, int64_t count) const {
    return farthest_move(call, values, count, 1, 0) == 0;
  }

 private:
  Array<T, 1> copy_;
};

/// Everything about a problem that a grid depends on, except the values in its arrays.
struct Layout {
  Device device;
  CUstream_st* stream;
  int dimensions;
  unsigned periodic;
  bool cell_is_box;

  friend bool operator==(const Layout&, const Layout&) = default;
};

}  // namespace

template <class T>
struct NeighborList<T>::State {
  T radius;
  T skin;
  int64_t rebuilds = 0;
  std::unique_ptr<GridSearcher<T>> searcher{};
  Layout layout{};
  Snapshot<T> points{};
  Snapshot<T> cell{};
  Snapshot<int64_t> offsets{};

  /// Makes `searcher` ready for `problem`, rebuilding it only if that is needed.
  void prepare(Call& call, const Problem<T>& problem, int64_t cell_values) {
    const PairGeometry<T>& geometry = problem.geometry;
    const Layout now{call.device(), call.on_gpu() ? call.stream() : nullptr, geometry.dimensions,
                     geometry.periodic, geometry.cell_is_box};
    const int64_t coordinates = problem.point_count() * geometry.dimensions;
    const Sets& sets = geometry.points.sets;
    const int64_t bounds = sets.offsets != nullptr ? sets.count + 1 : 0;

    if (searcher && now == layout && cell.equals(call, geometry.cell, cell_values) &&
        offsets.equals(call, sets.offsets, bounds)) {
      const double move = points.farthest_move(call, geometry.points.coordinates, coordinates,
                                               geometry.dimensions, skin) *
                          (1 + 0x1p-30);
      if (move <= 0.5) {
        searcher->move_to(call, problem, move * skin);
        return;
      }
    }
    searcher = nullptr;
    auto built = grid_searcher(call, problem);
    built->checked_grid(call);
    points.take(call, geometry.points.coordinates, coordinates);
    cell.take(call, geometry.cell, cell_values);
    offsets.take(call, sets.offsets, bounds);
    layout = now;
    searcher = std::move(built);
    ++rebuilds;
  }
};

template <class T>
NeighborList<T>::NeighborList(T radius, T skin) {
  require(is_valid_radius(radius), "radius must be finite and not negative, not ", radius);
  require(is_valid_radius(skin), "skin must be finite and not negative, not ", skin);
  state_ = std::make_shared<State>(State{radius, skin});
}

template <class T>
Neighbors<T> NeighborList<T>::update(View<const T, 2> points, const NeighborOptions<T>& options,
                                     const Context& context) {
  State& state = *state_;
  require(!options.queries, "a NeighborList takes no queries");

  // Deciding whether to rebuild means waiting, which a capacity rules out.
  if (state.skin == 0 || options.capacity) {
    auto list = neighbors(points, state.radius, options, context);
    ++state.rebuilds;
    return list;
  }
  Call call(context, points.device());
  Problem<T> problem = checked_problem<T>(call, points, state.radius, options);
  problem.skin = state.skin;
  state.prepare(call, problem, options.cell ? options.cell->values.size() : 0);
  return whole_list(call, *state.searcher, problem.query_count(), Contents::of(problem, options));
}

template <class T>
int64_t NeighborList<T>::rebuilds() const {
  return state_->rebuilds;
}

template class NeighborList<float>;
template class NeighborList<double>;

}  // namespace motes
