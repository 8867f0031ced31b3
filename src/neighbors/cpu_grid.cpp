#include "neighbors/cpu_grid.hpp"

#include <mutex>
#include <numeric>

#include "core/counting_sort.hpp"
#include "core/dispatch.hpp"
#include "core/prefetch.hpp"

namespace motes::search {
namespace {

constexpr int64_t grain = 16384;

/// Finds the sets of rows that mostly come from the same one as the last.
class SetFinder {
 public:
  explicit SetFinder(Sets sets) : sets_(sets) {}

  int of(int64_t row) {
    if (!rows_.contains(row)) rows_ = sets_.rows_of(set_ = sets_.set_of(row));
    return set_;
  }

 private:
  Sets sets_;
  int set_ = 0;
  Range<int64_t> rows_;
};

template <class T>
void survey_cloud(Call& call, const Problem<T>& problem, const Cloud<T>& cloud, const T* radii,
                  std::vector<Survey>& surveys) {
  const int dimensions = problem.geometry.dimensions;
  std::mutex mutex;
  call.parallel_ranges(cloud.sets.rows, grain, [&](Range<int64_t> rows, int) {
    for (int set = cloud.sets.set_of(rows.begin); rows.size() > 0; ++set) {
      Survey survey = Survey::empty();
      bool good = true;
      for (const int64_t end = std::min(rows.end, cloud.sets.rows_of(set).end); rows.begin < end;
           ++rows.begin) {
        good &= survey.add(cloud.coordinates + rows.begin * dimensions, dimensions,
                           radii != nullptr ? radii + rows.begin : nullptr);
      }
      if (!good) require_good(call, problem, Verdict::of(Fault::bad_value));
      const std::scoped_lock lock(mutex);
      surveys[set].merge(survey);
    }
  });
}

/// Plans every set, with their tables packed tightly. Returns the length of the whole table.
template <class T>
int64_t plan_sets(Call& call, const Problem<T>& problem, CellGrid* grids, Lattice* lattices) {
  const std::vector<Survey> surveys = survey_sets(call, problem);
  int64_t entries = 0;
  for (int set = 0; set < problem.sets(); ++set) {
    const Plan plan = plan_set(problem, set, surveys[set], TableBudget(problem.point_count()),
                               grids[set], problem.is_periodic() ? lattices + set : nullptr);
    require_good(call, problem, Verdict::of(plan.fault, set));
    grids[set].table_start = static_cast<int32_t>(entries);
    entries += plan.table_entries;
  }
  return entries;
}

/// Gives `cloud` its images, and returns how many there are.
template <class T>
int32_t list_images(Call& call, const Problem<T>& problem, const Lattice* lattices, bool only_home,
                    Cloud<T>& cloud, Holdings& holdings) {
  const int64_t rows = cloud.sets.rows;
  const auto for_each_row = [&](auto visit) {
    call.parallel_ranges(rows, grain / 4, [&](Range<int64_t> range, int) {
      SetFinder sets(cloud.sets);
      for (auto row = static_cast<int32_t>(range.begin); row < range.end; ++row) {
        with_images(problem.geometry, lattices[sets.of(row)], cloud, row, only_home,
                    [&](const ImageRange& images, int stride)
                        MOTES_INLINE { visit(row, images, stride); });
      }
    });
  };

  auto* const numbers = holdings.allocate<int32_t>(call, rows);
  for_each_row([&](int32_t row, const ImageRange& images, int)
                   MOTES_INLINE { numbers[row] = images.count(); });
  const int64_t total = std::accumulate(numbers, numbers + rows, int64_t{0});
  if (total > most_images) require_good(call, problem, Verdict::of(Fault::too_many_images));
  std::exclusive_scan(numbers, numbers + rows, numbers, 0);

  auto* const records = holdings.allocate<int32_t>(call, total * problem.geometry.image_stride());
  for_each_row([&](int32_t row, const ImageRange& images, int stride) MOTES_INLINE {
    images.write(row, stride, records + int64_t{numbers[row]} * stride);
    numbers[row] += images.home_number();
  });
  cloud.images = records;
  cloud.home_images = numbers;
  return static_cast<int32_t>(total);
}

/// Sorts by the upper bits of the keys and then by the lower, so that each pass stays in the cache.
/// Fills `table`, which has `entries` + 1 places.
void sort_by_key(Call& call, View<const int32_t, 1> keys, int64_t entries, int32_t* table,
                 int32_t* order) {
  const int low_bits = std::max(bit_length(entries) - 8, 10);
  const int32_t low_mask = (1 << low_bits) - 1;
  struct Item {
    int32_t low_key;
    int32_t number;
  };
  const auto items = call.scratch<Item>(keys.size());
  const auto starts = parallel_counting_sort(
      call, keys.size(), (entries >> low_bits) + 1, [&](int32_t i) { return keys[i] >> low_bits; },
      [&](int32_t from, int32_t to) { items[to] = {keys[from] & low_mask, from}; });

  table[0] = 0;
  call.parallel_ranges(entries, low_mask + 1, [&](Range<int64_t> cells, int) {
    const int64_t bucket = cells.begin >> low_bits;
    const Item* const own = &items[starts[bucket]];
    counting_sort(
        starts[bucket + 1] - starts[bucket], std::span(table + 1 + cells.begin, cells.size()),
        [&](int32_t i) { return own[i].low_key; },
        [&](int32_t from, int32_t to) { order[to] = own[from].number; }, starts[bucket]);
  });
}

template <class T>
Sites<T> sort_into_cells(Call& call, const GridSearch<T>& search, const Cloud<T>& cloud,
                         int32_t images, int64_t entries, int32_t* table, Holdings& holdings) {
  const auto keys = call.scratch<int32_t>(images);
  call.parallel_ranges(images, grain, [&](Range<int64_t> range, int) {
    with_known_shape(search.geometry, [&](const PairGeometry<T>& geometry) MOTES_INLINE {
      SetFinder sets(cloud.sets);
      for (auto image = static_cast<int32_t>(range.begin); image < range.end; ++image) {
        const CellGrid& grid = search.grids[sets.of(geometry.row_of(cloud, image))];
        T at[3];
        locate(geometry, cloud, grid, image, at);
        keys[image] = grid.key_of(at);
      }
    });
  });

  Sites<T> sites{};
  const int64_t padded = int64_t{images} + most_lanes;
  for (T*& column : sites.coordinates) {
    column = holdings.allocate<T>(call, padded);
    std::fill(column + images, column + padded, T{0});
  }
  sites.images = holdings.allocate<int32_t>(call, padded);
  sites.count = &(*holdings.allocate<int32_t>(call, 1) = images);
  sort_by_key(call, keys, entries, table, sites.images);
  locate_on_cpu(call, search, cloud, sites);
  return sites;
}

/// Leaves out the images outside the cell, so that they do not thin out the windows.
template <class T>
void list_query_sites(Call& call, GridSearch<T>& search, Holdings& holdings) {
  const int32_t sites = *search.points.count;
  const PairGeometry<T>& geometry = search.geometry;
  constexpr int32_t outside = -1;
  const auto rows = call.scratch<int32_t>(sites);
  call.parallel_ranges(sites, grain, [&](Range<int64_t> range, int) {
    for (int64_t site = range.begin; site < range.end; ++site) {
      const int32_t image = search.points.images[site];
      rows[site] = geometry.row_of(geometry.points, image) |
                   (geometry.is_home(geometry.points, image) ? 0 : outside);
    }
  });
  auto* const listed = holdings.allocate<QuerySite>(call, geometry.points.sets.rows + 1);
  int32_t count = 0;
  for (int32_t site = 0; site < sites; ++site) {
    listed[count] = {site, rows[site]};
    count += rows[site] != outside ? 1 : 0;
  }
  search.query_sites = listed;
  search.queries.count = &(*holdings.allocate<int32_t>(call, 1) = count);
}

}  // namespace

template <class T>
std::vector<Survey> survey_sets(Call& call, const Problem<T>& problem) {
  const PairGeometry<T>& geometry = problem.geometry;
  std::vector<Survey> surveys(problem.sets(), Survey::empty());
  survey_cloud(call, problem, geometry.queries, geometry.radii, surveys);
  if (problem.has_queries()) survey_cloud<T>(call, problem, geometry.points, nullptr, surveys);
  return surveys;
}

template <class T>
void locate_on_cpu(Call& call, const GridSearch<T>& search, const Cloud<T>& cloud,
                   const Sites<T>& sites) {
  call.parallel_ranges(*sites.count, grain, [&](Range<int64_t> range, int) {
    with_known_shape(search.geometry, [&](const PairGeometry<T>& geometry) MOTES_INLINE {
      constexpr int lookahead = 32;
      SetFinder sets(cloud.sets);
      for (int64_t site = range.begin; site < range.end; ++site) {
        if (site + 2 * lookahead < range.end) {
          if (cloud.images != nullptr) {
            prefetch(geometry.record(cloud, sites.images[site + 2 * lookahead]));
          }
          const int64_t row = geometry.row_of(cloud, sites.images[site + lookahead]);
          prefetch(cloud.coordinates + row * geometry.dimensions);
          prefetch(cloud.coordinates + row * geometry.dimensions + 2);
        }
        const int32_t image = sites.images[site];
        T at[3];
        locate(geometry, cloud, search.grids[sets.of(geometry.row_of(cloud, image))], image, at);
        for (int axis = 0; axis < 3; ++axis) sites.coordinates[axis][site] = at[axis];
      }
    });
  });
}

template <class T>
GridSearch<T> build_on_cpu(Call& call, const Problem<T>& problem, Holdings& holdings) {
  auto* const grids = holdings.allocate<CellGrid>(call, problem.sets());
  const auto lattices = call.scratch<Lattice>(problem.is_periodic() ? problem.sets() : 0);
  const int64_t entries = plan_sets(call, problem, grids, lattices.data());
  auto* const table = holdings.allocate<int32_t>(call, entries + 1);

  GridSearch<T> search{problem.geometry, grids, table, {}, {}, nullptr, problem.leave_out, 0};
  const auto sort = [&](Cloud<T>& cloud, bool only_home, int32_t* cell_starts) {
    const auto images = problem.is_periodic() ? list_images(call, problem, lattices.data(),
                                                            only_home, cloud, holdings)
                                              : static_cast<int32_t>(cloud.sets.rows);
    return sort_into_cells(call, search, cloud, images, entries, cell_starts, holdings);
  };
  search.points = sort(search.geometry.points, false, table);
  if (problem.has_queries()) {
    search.queries = sort(search.geometry.queries, true, call.scratch<int32_t>(entries + 1).data());
  } else {
    search.geometry.queries = search.geometry.points;
    search.queries = search.points;
    if (problem.is_periodic()) list_query_sites(call, search, holdings);
  }
  return search;
}

template std::vector<Survey> survey_sets(Call&, const Problem<float>&);
template std::vector<Survey> survey_sets(Call&, const Problem<double>&);
template GridSearch<float> build_on_cpu(Call&, const Problem<float>&, Holdings&);
template GridSearch<double> build_on_cpu(Call&, const Problem<double>&, Holdings&);
template void locate_on_cpu(Call&, const GridSearch<float>&, const Cloud<float>&,
                            const Sites<float>&);
template void locate_on_cpu(Call&, const GridSearch<double>&, const Cloud<double>&,
                            const Sites<double>&);

}  // namespace motes::search
