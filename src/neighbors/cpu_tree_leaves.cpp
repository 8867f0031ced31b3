#include "neighbors/cpu_tree_leaves.hpp"

#include "core/simd.hpp"

namespace motes::search {
namespace {

using simd::Mask;
using simd::Vec;

/// A row number that is as wide as T.
template <class T>
using Row = std::conditional_t<sizeof(T) == 4, int32_t, int64_t>;

/// Measures from a packet's queries. Spare lanes repeat the last. `Known` is 0 or the dimensions.
template <class T, int Known>
class Ruler {
 public:
  MOTES_SHARED Ruler(const PointTree<T>& tree, const Packet<T>& packet, Vec<T> scale)
      : tree_(tree),
        points_(packet.points),
        at_(reinterpret_cast<Vec<T>*>(packet.room)),
        scale_(scale) {
    const T* const coordinates = packet.problem->geometry.queries.coordinates;
    for (int lane = 0; lane < simd::lanes<T>; ++lane) {
      const int32_t row = packet.rows[std::min(lane, packet.count - 1)];
      for (int axis = 0; axis < dimensions(); ++axis)
        at_[axis][lane] = coordinates[row * dimensions() + axis];
      const Range left_out = detail::left_out(packet.problem->leave_out, row);
      left_out_.begin[lane] = left_out.begin;
      left_out_.end[lane] = left_out.end;
    }
  }

  MOTES_SHARED int64_t dimensions() const { return Known > 0 ? Known : tree_.dimensions; }

  MOTES_SHARED Range<int64_t> points_below(int64_t node) const {
    const Range below = tree_.points_below(node);
    return {std::max(below.begin, points_.begin), std::min(below.end, points_.end)};
  }

  /// No point below the node has a smaller square.
  MOTES_SHARED Vec<T> bound(int64_t node) const {
    const T* const low = tree_.boxes + 2 * node * dimensions();
    const T* const high = low + dimensions();
    Vec<T> total{};
    for (int axis = 0; axis < dimensions(); ++axis) {
      const Vec<T> gap = simd::max(low[axis] - at_[axis], at_[axis] - high[axis]);
      total += square(simd::max(gap, Vec<T>{}) * scale_);
    }
    return total;
  }

  /// Calls `visit(row, squares)` for at least those points below the node that lie within `limit`,
  /// which it may lower. A query that leaves a point out gets NaN.
  template <class Visit>
  MOTES_SHARED void scan(int64_t node, const Vec<T>& limit, Visit visit) const {
    const Range points = points_below(node);
    for (int64_t first = points.begin / together * together; first < points.end;
         first += together) {
      Vec<T> squares[together];  // NOLINT(*-member-init): clearing them shows in the time
      for (Mask near = measure(first, limit, squares); near != 0; near &= near - 1) {
        const int64_t point = first + __builtin_ctz(near);
        if (!points.contains(point)) continue;
        const Row<T> row = tree_.rows[point];
        const auto is_left_out = (left_out_.begin <= row) & (row < left_out_.end);
        visit(row, is_left_out ? std::numeric_limits<T>::quiet_NaN() : squares[point - first]);
      }
    }
  }

 private:
  static constexpr int together = 8;

  /// Returns a bit for each point that is within the limit of some query.
  MOTES_SHARED Mask measure(int64_t first, Vec<T> limit, Vec<T> (&squares)[together]) const {
    constexpr int64_t axes_at_once = 16;
    const T* const points = tree_.coordinates + first * dimensions();
    Vec<T> totals[together]{};
    for (int64_t from = 0; from < dimensions(); from += axes_at_once) {
      for (int64_t axis = from; axis < std::min(from + axes_at_once, dimensions()); ++axis) {
#pragma GCC unroll 8
        for (int i = 0; i < together; ++i)
          totals[i] += square((points[i * dimensions() + axis] - at_[axis]) * scale_);
      }
      Vec<T> least = totals[0];
      for (const Vec<T>& total : totals) least = simd::min(least, total);
      if (simd::less_equal(least, limit) == 0) return 0;
    }
    Mask near = 0;
    for (int i = 0; i < together; ++i) {
      squares[i] = totals[i];
      near |= Mask{simd::less_equal(totals[i], limit) != 0} << i;
    }
    return near;
  }

  const PointTree<T>& tree_;
  Range<int64_t> points_;
  Vec<T>* at_;
  Vec<T> scale_;
  struct {
    Vec<Row<T>> begin, end;
  } left_out_{};
};

template <class T>
Sighting* within(const PointTree<T>& tree, const Packet<T>& packet, Sighting* sightings) {
  Vec<T> scale{};
  Vec<T> limit = simd::broadcast<T>(-1);
  for (int lane = 0; lane < packet.count; ++lane) {
    const T radius = packet.problem->geometry.radius_of(packet.rows[lane]);
    scale[lane] = detail::normalising_scale(radius);
    limit[lane] = square(radius * scale[lane]);
  }
  const Ruler<T, 0> ruler(tree, packet, scale);
  for (uint64_t node = 1;;) {
    const auto number = static_cast<int64_t>(node);
    if (ruler.points_below(number).size() > 0 &&
        simd::less_equal(ruler.bound(number), limit) != 0) {
      if (number < tree.first_scanned_node) {
        node *= 2;
        continue;
      }
      ruler.scan(number, limit, [&](Row<T> row, Vec<T> squares) MOTES_INLINE {
        *sightings = {static_cast<int32_t>(row), simd::less_equal(squares, limit)};
        sightings += sightings->queries != 0 ? 1 : 0;
      });
    }
    node = (node + 1) >> __builtin_ctzll(node + 1);  // the next subtree to the right
    if (node == 1) return sightings;
  }
}

/// One point for each query.
template <class T>
struct Offers {
  Vec<T> squares;
  Vec<Row<T>> rows;

  MOTES_SHARED auto precede(const Offers& other) const {
    return (squares < other.squares) | ((squares == other.squares) & (rows < other.rows));
  }

  MOTES_SHARED void take_where(Vec<Row<T>> lanes, const Offers& other) {
    squares = lanes != 0 ? other.squares : squares;
    rows = lanes != 0 ? other.rows : rows;
  }
};

/// Before `best` stands an entry that nothing precedes.
template <class T>
MOTES_SHARED void insert(Offers<T>* best, int k, Offers<T> offers) {
  constexpr int stretch = 16;  // that is worth passing through without looking
  for (int place = k - 1; place >= 0 && simd::sign_bits(offers.precede(best[place])) != 0;) {
    Offers<T> held = best[place];
    held.take_where(offers.precede(held), offers);
    for (const int last = std::max(place - stretch, -1); place > last; --place) {
      Offers<T> before = best[place - 1];
      const auto displaced = offers.precede(before);
      held.take_where(displaced, before);
      best[place] = held;
      before.take_where(displaced, offers);
      held = before;
    }
  }
}

template <class T, int Known>
MOTES_SHARED void walk_nearest_first(const PointTree<T>& tree, const Ruler<T, Known>& ruler, int k,
                                     Offers<T>* best) {
  struct Pending {
    Vec<T> bound;
    int64_t node;
  };
  Pending stack[32];
  int depth = 0;
  for (stack[depth++] = {Vec<T>{}, 1}; depth > 0;) {
    const auto [bound, node] = stack[--depth];
    const Offers<T> hope{bound, simd::broadcast<Row<T>>(tree.first_rows[node])};
    const Mask askers = simd::sign_bits(hope.precede(best[k - 1]));
    if (askers == 0 || ruler.points_below(node).size() <= 0) continue;
    if (node >= tree.first_scanned_node) {
      ruler.scan(node, best[k - 1].squares, [&](Row<T> row, Vec<T> squares) MOTES_INLINE {
        insert<T>(best, k, {squares, simd::broadcast(row)});
      });
      continue;
    }
    const Vec<T> left = ruler.bound(2 * node);
    const Vec<T> right = ruler.bound(2 * node + 1);
    const int is_right_nearer =
        2 * simd::count(simd::less(right, left) & askers) > simd::count(askers);
    stack[depth + 1 - is_right_nearer] = {left, 2 * node};
    stack[depth + is_right_nearer] = {right, 2 * node + 1};
    depth += 2;
  }
}

template <class T>
void nearest(const PointTree<T>& tree, const Packet<T>& packet, int k, T scale, int32_t* indices,
             T* distances) {
  auto* const best =
      reinterpret_cast<Offers<T>*>(packet.room + tree.dimensions * sizeof(Vec<T>)) + 1;
  best[-1] = {simd::broadcast<T>(-1), Vec<Row<T>>{}};
  for (int place = 0; place < k; ++place)
    best[place] = {simd::broadcast(unbounded<T>), Vec<Row<T>>{}};
  if (tree.dimensions == 3) {
    walk_nearest_first(tree, Ruler<T, 3>(tree, packet, simd::broadcast(scale)), k, best);
  } else {
    walk_nearest_first(tree, Ruler<T, 0>(tree, packet, simd::broadcast(scale)), k, best);
  }
  for (int place = 0; place < k; ++place) {
    Vec<T>& values = best[place].squares;
    for (int lane = 0; lane < simd::lanes<T>; ++lane) values[lane] = std::sqrt(values[lane]);
    values /= scale;
  }
  for (int lane = 0; lane < packet.count; ++lane) {
    const int64_t first = int64_t{packet.rows[lane]} * k;
    for (int place = 0; place < k; ++place) {
      indices[first + place] = static_cast<int32_t>(best[place].rows[lane]);
      distances[first + place] = best[place].squares[lane];
    }
  }
}

}  // namespace

template <class T>
template <Isa>
TreeLeaves<T> TreeLeaves<T>::build() {
  return {simd::lanes<T>, search::within<T>, search::nearest<T>};
}

template TreeLeaves<float> TreeLeaves<float>::build<simd::isa>();
template TreeLeaves<double> TreeLeaves<double>::build<simd::isa>();

}  // namespace motes::search
