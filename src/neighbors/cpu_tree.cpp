#include "neighbors/cpu_tree.hpp"

#include <numeric>

#include "core/for_each.hpp"
#include "neighbors/cpu_notebook.hpp"
#include "neighbors/cpu_rows.hpp"
#include "neighbors/cpu_tree_leaves.hpp"

namespace motes::search {
namespace {

template <class T>
Array<int32_t, 1> kd_order_of(Call& call, const Cloud<T>& cloud, int dimensions, int64_t parts) {
  return kd_order(
      call, cloud.sets, dimensions, parts,
      [=, at = cloud.coordinates](int64_t row, int axis) { return at[row * dimensions + axis]; });
}

/// The tree of a problem's points, and its queries in packets.
template <class T>
class PacketSearch {
 public:
  PacketSearch(Call& call, const Problem<T>& problem)
      : problem_(problem),
        leaves_(leaves_for<TreeLeaves<T>>(call.isa())),
        parts_(parts_for(problem.query_count())),
        rows_(kd_order_of(call, problem.geometry.points, problem.geometry.dimensions, parts_)) {
    const PairGeometry<T>& geometry = problem.geometry;
    build_tree(call);
    if (problem.has_queries() && problem.point_count() > 8 * TreeShape::leaf_size) {
      query_rows_ = kd_order_of(call, geometry.queries, geometry.dimensions, unbounded<int64_t>);
    } else if (problem.has_queries()) {  // every packet sees most of the points anyway
      query_rows_ = call.scratch<int32_t>(problem.query_count());
      std::ranges::iota(query_rows_, 0);
    }
    // Packets keep to the leaves, and end where sets do.
    for (int set = 0; set < problem.sets(); ++set) {
      const Range queries = geometry.queries.sets.rows_of(set);
      for (int64_t first = queries.begin; first < queries.end;
           first = round_up(first + 1, leaves_.packet_size))
        starts_.push_back(static_cast<int32_t>(first));
    }
    starts_.push_back(static_cast<int32_t>(problem.query_count()));
  }

  const PointTree<T>& tree() const { return tree_; }
  const TreeLeaves<T>& leaves() const { return leaves_; }
  int64_t packets() const { return std::ssize(starts_) - 1; }

  /// Calls `visit(number, packet, worker)`, with room for `vectors` beside the queries.
  template <class Visit>
  void for_each_packet(Call& call, int vectors, Visit visit) const {
    const PairGeometry<T>& geometry = problem_.geometry;
    const int64_t room = (tree_.dimensions + vectors) * most_lanes * int64_t{sizeof(float)};
    const auto rooms = call.scratch<std::byte>(room * call.threads());
    const int32_t* const rows = problem_.has_queries() ? query_rows_.data() : rows_.data();
    call.parallel_ranges(
        packets(), tree_.dimensions > 6 || parts_ < tree_.leaves ? 1 : 32,
        [&](Range<int64_t> some, int worker) {
          for (int64_t number = some.begin; number < some.end; ++number) {
            const int32_t first = starts_[number];
            for (int64_t i = starts_[number + 1]; i < starts_[std::min(number + 2, packets())]; ++i)
              prefetch(geometry.queries.coordinates + rows[i] * tree_.dimensions);
            visit(number,
                  Packet<T>{&problem_, rows + first, starts_[number + 1] - first,
                            geometry.points.sets.rows_of(geometry.queries.sets.set_of(first)),
                            &rooms[room * worker]},
                  worker);
          }
          call.set_progress(static_cast<double>(some.end) / static_cast<double>(packets()));
        });
  }

 private:
  /// Each halving reads all the points again, which stops paying at about a part for each query.
  /// A few dozen packets test every point sooner than any useful number of halvings. The order of
  /// a list follows from this, so it must not depend on the instruction set.
  static int64_t parts_for(int64_t queries) {
    if (queries <= (sizeof(T) == 4 ? 400 : 200)) return 1;
    return static_cast<int64_t>(std::bit_ceil<uint64_t>(queries));
  }

  void build_tree(Call& call) {
    const TreeShape shape = TreeShape::of(problem_.point_count());
    const int64_t width = problem_.geometry.dimensions;
    coordinates_ = call.scratch<T>(round_up(shape.count, TreeShape::leaf_size) * width);
    std::fill(coordinates_.begin() + shape.count * width, coordinates_.end(), T{0});
    boxes_ = call.scratch<T>(4 * shape.leaves * width);
    first_rows_ = call.scratch<int32_t>(2 * shape.leaves);
    // In many dimensions a small box rules out too little to be worth its test.
    const int64_t smallest = shape.leaves / (width > 12 ? 8 : width > 5 ? 2 : 1);
    // Within a part, large boxes still rule out points that came in some order.
    const int64_t scanned = std::min(smallest, std::max(parts_, shape.leaves / 16));
    tree_ = {shape,
             width,
             scanned,
             rows_.data(),
             coordinates_.data(),
             boxes_.data(),
             first_rows_.data()};
    for (int64_t level = shape.leaves; level > 0; level /= 2) {
      call.parallel_ranges(level, 1024, [&](Range<int64_t> nodes, int) {
        for (int64_t i = nodes.begin; i < nodes.end; ++i) fill_node(level + i);
      });
    }
  }

  void fill_node(int64_t node) {
    const int64_t width = tree_.dimensions;
    T* const low = &boxes_[2 * node * width];
    T* const high = low + width;
    std::fill_n(low, width, unbounded<T>);
    std::fill_n(high, width, -unbounded<T>);
    first_rows_[node] = unbounded<int32_t>;
    const auto enclose = [&](const T* from, const T* to, int32_t row) {
      for (int axis = 0; axis < width; ++axis) {
        low[axis] = std::min(low[axis], from[axis]);
        high[axis] = std::max(high[axis], to[axis]);
      }
      first_rows_[node] = std::min(first_rows_[node], row);
    };
    if (node < tree_.leaves) {
      for (const int64_t child : {2 * node, 2 * node + 1})
        enclose(&boxes_[2 * child * width], &boxes_[(2 * child + 1) * width], first_rows_[child]);
      return;
    }
    const Range points = tree_.points_below(node);
    for (int64_t i = points.begin; i < points.end; ++i) {
      prefetch(problem_.geometry.points.coordinates +
               rows_[std::min(i + 32, tree_.count - 1)] * width);
      const T* const point = problem_.geometry.points.coordinates + rows_[i] * width;
      for (int axis = 0; axis < width; ++axis) coordinates_[i * width + axis] = point[axis];
      enclose(point, point, rows_[i]);
    }
  }

  Problem<T> problem_;
  TreeLeaves<T> leaves_;
  int64_t parts_;
  Array<int32_t, 1> rows_, query_rows_, first_rows_;
  Array<T, 1> coordinates_, boxes_;
  PointTree<T> tree_{};
  std::vector<int32_t> starts_;
};

template <class T>
class TreeSearcher final : public Searcher<T> {
 public:
  TreeSearcher(Call& call, const Problem<T>& problem) : problem_(problem), search_(call, problem) {}

  int64_t count(Call& call, int64_t* offsets, bool fill_follows) override {
    const int64_t rows = problem_.query_count();
    if (fill_follows) notebook_ = Notebook(call, search_.packets(), 4 * rows);
    std::atomic<int64_t> pairs = 0;
    std::vector<Growing<Sighting>> rooms(call.threads());
    search_.for_each_packet(call, 0, [&](int64_t number, const Packet<T>& packet, int worker) {
      const auto sightings = look(packet, rooms[worker]);
      int64_t found = 0;
      for (int lane = 0; lane < packet.count; ++lane) {
        found += offsets[1 + packet.rows[lane]] = std::ranges::count_if(
            sightings, [=](Sighting seen) { return (seen.queries >> lane & 1) != 0; });
      }
      if (!fill_follows) return;
      if (found > 1 << 14) require_room(pairs.fetch_add(found), found);
      notebook_.keep(number, std::as_bytes(sightings), worker);
    });
    offsets[0] = 0;
    std::inclusive_scan(offsets, offsets + rows + 1, offsets);
    return offsets[rows];
  }

  void fill(Call& call, const PairSink<T>& sink) override {
    struct Worker {
      RowPlacer<T> placer;
      Growing<Sighting> sightings{};
      Growing<int32_t> row{};
    };
    std::vector<std::unique_ptr<Worker>> workers(call.threads());
    search_.for_each_packet(call, 0, [&](int64_t number, const Packet<T>& packet, int index) {
      const auto is_wanted = [&](int32_t row) { return sink.rows.contains(row); };
      if (std::none_of(packet.rows, packet.rows + packet.count, is_wanted)) return;
      auto& worker = workers[index];
      if (!worker)
        worker = std::make_unique<Worker>(RowPlacer<T>(problem_.geometry, call.isa(), sink));
      const auto* sightings = reinterpret_cast<const Sighting*>(notebook_.find(number));
      if (sightings == nullptr) sightings = look(packet, worker->sightings).data();
      for (int lane = 0; lane < packet.count; ++lane) {
        const int32_t row = packet.rows[lane];
        if (!is_wanted(row)) continue;
        const int64_t length = sink.entries_of(row).size();
        int32_t* const images = worker->row.at_least(length + 2 * most_lanes);
        for (int64_t taken = 0, i = 0; taken < length; taken += sightings[i++].queries >> lane & 1)
          images[taken] = sightings[i].row;
        worker->placer.place(row, row, images);
      }
      finish_streaming();
    });
    notebook_ = {};
  }

 private:
  std::span<const Sighting> look(const Packet<T>& packet, Growing<Sighting>& room) const {
    Sighting* const first = room.at_least(packet.points.size() + 1);
    return {first, search_.leaves().within(search_.tree(), packet, first)};
  }

  Problem<T> problem_;
  PacketSearch<T> search_;
  Notebook notebook_;
};

}  // namespace

template <class T>
void nearest_in_packets(Call& call, const Problem<T>& problem, int k, T scale, int32_t* indices,
                        T* distances) {
  const PacketSearch<T> search(call, problem);
  search.for_each_packet(call, 2 * k + 2, [&](int64_t, const Packet<T>& packet, int) {
    search.leaves().nearest(search.tree(), packet, k, scale, indices, distances);
  });
}

template <class T>
std::unique_ptr<Searcher<T>> cpu_tree_searcher(Call& call, const Problem<T>& problem) {
  require_good_values(call, problem);
  return std::make_unique<TreeSearcher<T>>(call, problem);
}

template void nearest_in_packets(Call&, const Problem<float>&, int, float, int32_t*, float*);
template void nearest_in_packets(Call&, const Problem<double>&, int, double, int32_t*, double*);
template std::unique_ptr<Searcher<float>> cpu_tree_searcher(Call&, const Problem<float>&);
template std::unique_ptr<Searcher<double>> cpu_tree_searcher(Call&, const Problem<double>&);

}  // namespace motes::search
