#include "core/cuda/algorithms.hpp"
#include "core/cuda/mailbox.cuh"
#include "core/cuda/scratch_layout.hpp"
#include "neighbors/cuda_grid.cuh"
#include "neighbors/cuda_survey.cuh"

namespace motes::search {
namespace {

template <class T>
struct ImageLister {
  PairGeometry<T> geometry;
  Cloud<T> cloud;
  const Lattice* lattices;
  bool only_home;
  Verdict* verdict;

  template <class Visit>
  __device__ void with_row(int64_t row, Visit visit) const {
    with_images(geometry, lattices[cloud.sets.set_of(row)], cloud, row, only_home, visit);
  }
};

/// Also writes a zero after the last row, for the scan.
template <class T>
__global__ void count_images(const __grid_constant__ ImageLister<T> lister, int32_t* counts) {
  await_previous_kernel();
  const int64_t row = thread_in_grid();
  if (row > lister.cloud.sets.rows) return;
  counts[row] = 0;
  if (row == lister.cloud.sets.rows || lister.verdict->is_bad()) return;
  lister.with_row(row, [&](const ImageRange& images, int) { counts[row] = images.count(); });
}

template <class T>
__global__ void write_images(const __grid_constant__ ImageLister<T> lister, const int64_t* firsts,
                             int64_t room, int32_t* records, int32_t* home_images) {
  const int64_t row = thread_in_grid();
  const int64_t rows = lister.cloud.sets.rows;
  if (row >= rows || firsts[rows] == 0) return;
  if (firsts[rows] > room) {
    if (row == 0) report(lister.verdict, Fault::too_many_images);
    return;
  }
  lister.with_row(row, [&](const ImageRange& images, int stride) {
    images.write(static_cast<int32_t>(row), stride, records + firsts[row] * stride);
    home_images[row] = static_cast<int32_t>(firsts[row]) + images.home_number();
  });
}

/// The images of one cloud on their way into cells.
template <class T>
struct Sorting {
  PairGeometry<T> geometry;
  Cloud<T> cloud;
  const int64_t* image_count;  // null without a cell
  const Verdict* verdict;
  const CellGrid* grids;
  int32_t* table;
  int2* key_and_rank;  // of each image
  int2* arrivals;      // key and image, by cell but in no order within one
  Sites<T> sites;

  __device__ int64_t count() const {
    if (verdict->is_bad()) return 0;
    return image_count != nullptr ? *image_count : cloud.sets.rows;
  }
};

template <class T>
struct Located {
  const CellGrid* grid;
  T at[3];

  __device__ Located(const PairGeometry<T>& geometry, const Cloud<T>& cloud, const CellGrid* grids,
                     int32_t image)
      : grid(grids + cloud.sets.set_of(geometry.row_of(cloud, image))) {
    with_known_shape(geometry,
                     [&](const PairGeometry<T>& known) { locate(known, cloud, *grid, image, at); });
  }

  __device__ void write(const Sites<T>& sites, int64_t site) const {
    for (int axis = 0; axis < 3; ++axis) sites.coordinates[axis][site] = at[axis];
  }
};

template <class T>
__global__ void count_cells(const __grid_constant__ Sorting<T> sorting) {
  await_previous_kernel();
  for (int64_t image = thread_in_grid(), count = sorting.count(); image < count;
       image += grid_size()) {
    const Located<T> located(sorting.geometry, sorting.cloud, sorting.grids,
                             static_cast<int32_t>(image));
    const int32_t key = located.grid->key_of(located.at);
    sorting.key_and_rank[image] = {key, atomicAdd(&sorting.table[key], 1)};
  }
}

template <class T>
__global__ void scatter_to_cells(const __grid_constant__ Sorting<T> sorting) {
  await_previous_kernel();
  for (int64_t image = thread_in_grid(), count = sorting.count(); image < count;
       image += grid_size()) {
    const auto [key, rank] = sorting.key_and_rank[image];
    sorting.arrivals[sorting.table[key] + rank] = {key, static_cast<int32_t>(image)};
  }
}

/// Orders each cell by image, so that results do not depend on the order of the atomics. That is
/// quadratic in a cell's population, as is its number of pairs.
template <class T>
__global__ void order_cells(const __grid_constant__ Sorting<T> sorting) {
  await_previous_kernel();
  for (int64_t at = thread_in_grid(), count = sorting.count(); at < count; at += grid_size()) {
    const auto [key, image] = sorting.arrivals[at];
    const Range<int32_t> cell{sorting.table[key], sorting.table[key + 1]};
    int32_t site = cell.begin;
#pragma unroll 4
    for (int32_t other = cell.begin; other < cell.end; ++other) {
      site += sorting.arrivals[other].y < image ? 1 : 0;
    }
    Located<T>(sorting.geometry, sorting.cloud, sorting.grids, image).write(sorting.sites, site);
    sorting.sites.images[site] = image;
  }
}

template <class T>
__global__ void locate_sites(const __grid_constant__ GridSearch<T> search) {
  const int64_t site = thread_in_grid();
  if (site >= *search.points.count) return;
  Located<T>(search.geometry, search.geometry.points, search.grids, search.points.images[site])
      .write(search.points, site);
}

/// Runs for each of `room` sites, and one more for the scan.
template <class T>
__global__ void flag_home_sites(const __grid_constant__ GridSearch<T> search, int64_t room,
                                int32_t* flags) {
  await_previous_kernel();
  const int64_t site = thread_in_grid();
  if (site > room) return;
  flags[site] = site < *search.points.count &&
                search.geometry.is_home(search.geometry.points, search.points.images[site]);
}

template <class T>
__global__ void list_home_sites(const __grid_constant__ GridSearch<T> search, int64_t room,
                                const int32_t* ranks, QuerySite* listed) {
  await_previous_kernel();
  const int64_t site = thread_in_grid();
  if (site >= room || ranks[site + 1] == ranks[site]) return;
  listed[ranks[site]] = {static_cast<int32_t>(site), search.row_of_query(site)};
}

template <class T>
class GridBuilder {
 public:
  GridBuilder(Call& call, const Problem<T>& problem, std::optional<int64_t> capacity,
              Holdings& holdings)
      : call_(call),
        problem_(problem),
        capacity_(capacity),
        holdings_(holdings),
        planning_{nullptr, nullptr, TableBudget(problem.point_count()), nullptr, nullptr},
        entries_(planning_.budget.before(problem.sets(), problem.point_count())) {}

  GpuGrid<T> build() {
    int32_t* table = nullptr;
    int32_t* query_table = nullptr;
    const auto zeroed = allocate_together(
        call_, Part{planning_.progress, 1}, Part{planning_.surveys, problem_.sets()},
        Part{planning_.grids, problem_.sets()}, Part{table, entries_ + 1},
        Part{query_table, problem_.has_queries() ? entries_ + 1 : 0},
        Part{planning_.lattices, problem_.is_periodic() ? problem_.sets() : 0});
    holdings_.keep(zeroed);
    fill_bytes(call_, zeroed, 0);
    plan();

    GpuGrid<T> grid{
        {problem_.geometry, planning_.grids, table, {}, {}, nullptr, problem_.leave_out, 0},
        &planning_.progress->verdict,
        0,
        0};
    GridSearch<T>& search = grid.search;
    grid.most_query_sites = grid.most_sites =
        sort(search.geometry.points, false, table, search.points);
    if (problem_.has_queries()) {
      grid.most_query_sites = sort(search.geometry.queries, true, query_table, search.queries);
    } else {
      search.geometry.queries = search.geometry.points;
      search.queries = search.points;
      if (grid.most_sites > 2 * problem_.point_count()) list_query_sites(grid);
    }
    return grid;
  }

 private:
  int64_t blocks_for(int64_t items, int per_block, int per_multiprocessor) const {
    return std::clamp<int64_t>(ceil_div(items, per_block), 1,
                               per_multiprocessor * limits(call_.device()).multiprocessors);
  }

  void plan() {
    const int64_t rows = std::max(problem_.point_count(), problem_.query_count());
    launch(call_, survey_sets<T>, {blocks_for(rows, 4 * survey_threads, 2), survey_threads},
           problem_, planning_);
    if (problem_.sets() > survey_threads) {
      launch(call_, plan_sets<T>, thread_per_item(problem_.sets(), warp_size), problem_, planning_);
    }
  }

  /// Gives the cloud its images, and returns the room made for them.
  int64_t list_images(Cloud<T>& cloud, bool only_home, const int64_t*& image_count) {
    const int64_t rows = cloud.sets.rows;
    int32_t* numbers = nullptr;
    int64_t* firsts = nullptr;
    holdings_.keep(allocate_together(call_, Part{numbers, rows + 1}, Part{firsts, rows + 1}));
    const ImageLister<T> lister{problem_.geometry, cloud, planning_.lattices, only_home,
                                &planning_.progress->verdict};
    launch(call_, count_images<T>, early(thread_per_item(rows + 1)), lister, numbers);
    exclusive_sum(call_, numbers, firsts, rows + 1);
    image_count = firsts + rows;

    // Up to 8 images each while the radius is under half the cell; past that, pairs outgrow them.
    int64_t room = rows;
    if (!only_home) {
      room = capacity_ ? std::min(27 * rows, 8 * rows + *capacity_) +
                             std::min<int64_t>(*capacity_, 1 << 20)
                       : fetch(call_, image_count);
    }
    if (room > most_images) room = capacity_ ? most_images : 0;
    auto* const records =
        holdings_.allocate<int32_t>(call_, room * problem_.geometry.image_stride());
    launch(call_, write_images<T>, thread_per_item(rows), lister, firsts, room, records, numbers);
    cloud.images = records;
    cloud.home_images = numbers;
    return room;
  }

  /// Returns the most sites that there can be.
  int64_t sort(Cloud<T>& cloud, bool only_home, int32_t* table, Sites<T>& sites) {
    Sorting<T> sorting{};
    const int64_t room = problem_.is_periodic() ? list_images(cloud, only_home, sorting.image_count)
                                                : cloud.sets.rows;
    holdings_.keep(allocate_together(call_, Part{sites.coordinates[0], room},
                                     Part{sites.coordinates[1], room},
                                     Part{sites.coordinates[2], room}, Part{sites.images, room}));
    sites.count = table + entries_;
    const auto scratch =
        allocate_together(call_, Part{sorting.key_and_rank, room}, Part{sorting.arrivals, room});
    sorting.geometry = problem_.geometry;
    sorting.cloud = cloud;
    sorting.verdict = &planning_.progress->verdict;
    sorting.grids = planning_.grids;
    sorting.table = table;
    sorting.sites = sites;

    const Shape shape = early({blocks_for(room, 256, 64), 256});
    launch(call_, count_cells<T>, shape, sorting);
    exclusive_sum(call_, table, table, entries_ + 1);
    launch(call_, scatter_to_cells<T>, shape, sorting);
    launch(call_, order_cells<T>, shape, sorting);
    return room;
  }

  /// Leaves out the images outside the cell, so that they do not thin out the warps.
  void list_query_sites(GpuGrid<T>& grid) {
    int32_t* ranks = nullptr;
    QuerySite* listed = nullptr;
    grid.most_query_sites = problem_.point_count();
    holdings_.keep(allocate_together(call_, Part{ranks, grid.most_sites + 1},
                                     Part{listed, grid.most_query_sites}));
    const Shape shape = early(thread_per_item(grid.most_sites + 1));
    launch(call_, flag_home_sites<T>, shape, grid.search, grid.most_sites, ranks);
    exclusive_sum(call_, ranks, ranks, grid.most_sites + 1);
    launch(call_, list_home_sites<T>, shape, grid.search, grid.most_sites, ranks, listed);
    grid.search.query_sites = listed;
    grid.search.queries.count = ranks + grid.most_sites;
  }

  Call& call_;
  const Problem<T>& problem_;
  std::optional<int64_t> capacity_;
  Holdings& holdings_;
  Planning planning_;
  int64_t entries_;
};

}  // namespace

template <class T>
GpuGrid<T> build_on_gpu(Call& call, const Problem<T>& problem, std::optional<int64_t> capacity,
                        Holdings& holdings) {
  return GridBuilder<T>(call, problem, capacity, holdings).build();
}

template <class T>
void locate_on_gpu(const Call& call, const GpuGrid<T>& grid) {
  launch(call, locate_sites<T>, thread_per_item(grid.most_sites), grid.search);
}

template GpuGrid<float> build_on_gpu(Call&, const Problem<float>&, std::optional<int64_t>,
                                     Holdings&);
template GpuGrid<double> build_on_gpu(Call&, const Problem<double>&, std::optional<int64_t>,
                                      Holdings&);
template void locate_on_gpu(const Call&, const GpuGrid<float>&);
template void locate_on_gpu(const Call&, const GpuGrid<double>&);

}  // namespace motes::search
