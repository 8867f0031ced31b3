// Surveys and plans every set on the GPU, so that building a grid never waits for the host.
#pragma once

#include "core/cuda/warp.cuh"
#include "neighbors/plan.hpp"

namespace motes::search {

using namespace cuda;

/// A Survey that atomics can update, and that all-zero bytes leave empty.
struct SharedSurvey {
  unsigned long long largest[Survey::field_count];

  static constexpr unsigned long long sign = 1ULL << 63;

  /// Merges the surveys of a warp's lanes.
  __device__ void merge(const Survey& own) {
    double mine = 0;
#pragma unroll
    for (int field = 0; field < Survey::field_count; ++field) {
      const double merged = warp_max(own.largest[field]);
      if (lane_index() == field) mine = merged;
    }
    if (lane_index() < Survey::field_count) {
      atomicMax(&largest[lane_index()], to_ordered(mine) ^ sign);
    }
  }

  __device__ Survey read() const {
    Survey survey = Survey::empty();
    for (int field = 0; field < Survey::field_count; ++field) {
      const unsigned long long key = load_fresh(&largest[field]);
      if (key != 0) survey.largest[field] = from_ordered(static_cast<long long>(key ^ sign));
    }
    return survey;
  }
};

/// Zeroed before the first kernel.
struct Progress {
  Verdict verdict;
  unsigned arrivals;
};

__device__ inline void report(Verdict* verdict, Fault fault, int set = 0) {
  if (fault != Fault::none) atomicMax(&verdict->code, Verdict::of(fault, set).code);
}

/// Each warp takes a run of rows, and merges it into the surveys of the sets that it crosses.
template <class T>
__device__ __forceinline__ void survey_cloud(const Cloud<T>& cloud, int dimensions, const T* radii,
                                             SharedSurvey* surveys, Verdict* verdict) {
  Range rows = share_of(cloud.sets.rows, warp_in_grid(), grid_size() / warp_size);
  for (int set = cloud.sets.set_of(rows.begin); rows.size() > 0 && set < cloud.sets.count; ++set) {
    const int64_t end = min(rows.end, cloud.sets.rows_of(set).end);
    if (end <= rows.begin) continue;
    Survey survey = Survey::empty();
    bool good = true;
#pragma unroll 4
    for (int64_t row = rows.begin + lane_index(); row < end; row += warp_size) {
      good &= survey.add(cloud.coordinates + row * dimensions, dimensions,
                         radii != nullptr ? radii + row : nullptr);
    }
    if (!good) report(verdict, Fault::bad_value);
    surveys[set].merge(survey);
    rows.begin = end;
  }
}

struct Planning {
  SharedSurvey* surveys;
  Progress* progress;
  TableBudget budget;
  CellGrid* grids;
  Lattice* lattices;

  template <class T>
  __device__ void plan(const Problem<T>& problem, int set) const {
    const PairGeometry<T>& geometry = problem.geometry;
    if (!geometry.points.sets.is_sound(set) || !geometry.queries.sets.is_sound(set)) {
      report(&progress->verdict, Fault::bad_value);
      return;
    }
    // Another set's bad bounds can leave this one's in order but outside the arrays.
    const Range queries = geometry.queries.sets.rows_of(set);
    if (queries.begin < 0 || queries.end > geometry.queries.sets.rows) return;
    if (load_fresh(&progress->verdict.code) >= Verdict::of(Fault::bad_value).code) return;
    CellGrid grid;
    Lattice lattice;
    const Plan plan = plan_set(problem, set, surveys[set].read(), budget, grid, &lattice);
    report(&progress->verdict, plan.fault, set);
    grids[set] = grid;
    if (problem.is_periodic()) lattices[set] = lattice;
  }
};

inline constexpr int survey_threads = 256;

/// With few sets the last block plans them too, which saves a launch.
template <class T>
__global__ void __launch_bounds__(survey_threads)
    survey_sets(const __grid_constant__ Problem<T> problem, Planning planning) {
  // A single set would make all warps queue for the same global atomics.
  __shared__ SharedSurvey block_survey;
  if (threadIdx.x == 0) block_survey = {};
  __syncthreads();
  const bool single = problem.sets() == 1;
  SharedSurvey* const surveys = single ? &block_survey : planning.surveys;
  const PairGeometry<T>& geometry = problem.geometry;
  Verdict* const verdict = &planning.progress->verdict;
  if (geometry.dimensions == 3 && geometry.radii == nullptr) {  // with no branch, loads can overlap
    survey_cloud<T>(geometry.queries, 3, nullptr, surveys, verdict);
  } else {
    survey_cloud(geometry.queries, geometry.dimensions, geometry.radii, surveys, verdict);
  }
  if (problem.has_queries()) {
    survey_cloud<T>(geometry.points, geometry.dimensions, nullptr, surveys, verdict);
  }
  __syncthreads();
  if (single && threadIdx.x < Survey::field_count) {
    atomicMax(&planning.surveys->largest[threadIdx.x], block_survey.largest[threadIdx.x]);
  }

  if (problem.sets() <= survey_threads && is_last_block(&planning.progress->arrivals) &&
      thread_in_block() < problem.sets()) {
    planning.plan(problem, thread_in_block());
  }
}

template <class T>
__global__ void plan_sets(const __grid_constant__ Problem<T> problem, Planning planning) {
  if (thread_in_grid() < problem.sets()) planning.plan(problem, static_cast<int>(thread_in_grid()));
}

}  // namespace motes::search
