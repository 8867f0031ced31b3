// Augments along many shortest paths at once. A phase grows a shortest-path forest from all free
// rows, tightens the duals so that its edges cost nothing, and flips one path in each tree.
#pragma once

#include <cooperative_groups.h>

#include "assign/cuda_survey.cuh"

namespace motes::matching {

struct PhaseCounters {
  int queued[4];  // in rotation, so that one can be cleared while the others are in use
  int paths;
  int stop;
  Key longest_taken;
  Key shortest_left;
};

/// `Team` is a block with its arrays in shared memory, or a whole grid.
template <class Dual, class Index>
struct Forest {
  int rows;
  int columns;  // with a limit, column `real_columns` + i is a dummy that only row i can take
  bool balanced;
  Dual* v;
  Key* distances;
  Index* column_of;
  Index* row_of;
  Index* via;
  Index* stamps;  // the round in which a column's row was last queued
  Index* queues;  // two of `rows`
  PhaseCounters* counters;
  // These are touched too seldom to deserve shared memory.
  Dual* u;
  Key* nearest_in_tree;
  int32_t* claims;
  int32_t* roots;

  __device__ Index* queue(int round) const { return queues + (round & 1) * rows; }
  __device__ int& queued(int round) const { return counters->queued[round & 3]; }

  __device__ Dual distance_of_row(int row) const {
    return column_of[row] == unmatched ? 0 : std::bit_cast<Dual>(distances[column_of[row]]);
  }

  /// The distance beyond an edge. Rounding can make a tight edge look negative.
  __device__ static Dual extend(Dual distance, Dual price, Dual u, Dual v) {
    const Dual reduced = (price - v) - u;
    return distance + (reduced > 0 ? reduced : 0);
  }

  /// Records an improvement. Only one thread may do so for a column between barriers.
  __device__ void reach(int column, int row, int round) const {
    const Index owner = row_of[column];
    const bool is_queued = stamps[column] == round + 1;
    via[column] = static_cast<Index>(row);
    stamps[column] = static_cast<Index>(round + 1);
    if (owner != unmatched && !is_queued) {
      queue(round + 1)[atomicAdd(&queued(round + 1), 1)] = owner;
    }
  }
};

template <class Team, class Visit>
__device__ void for_each_in(const Team& team, int count, Visit visit) {
  for (int i = static_cast<int>(team.thread_rank()); i < count;
       i += static_cast<int>(team.num_threads())) {
    visit(i);
  }
}

template <class Dual>
struct Phase {
  int free_rows;  // at its start; 0 if there is nothing more to do
  int paths;
  Dual length;  // by which the duals were moved
};

template <class Team, class Dual, class Index>
__device__ int plant(const Team& team, const Forest<Dual, Index>& forest, const int* stop) {
  team.sync();
  if (team.thread_rank() == 0) {
    *forest.counters = {{}, 0, stop != nullptr ? load_fresh(stop) : 0, 0, key_of(far<Dual>)};
  }
  team.sync();
  for_each_in(team, forest.columns, [&](int line) {
    forest.distances[line] = key_of(far<Dual>);
    forest.stamps[line] = 0;
    if (line >= forest.rows || forest.column_of[line] != unmatched) return;
    forest.queue(0)[atomicAdd(&forest.queued(0), 1)] = static_cast<Index>(line);
    forest.nearest_in_tree[line] = key_of(far<Dual>);
    forest.claims[line] = unmatched;
  });
  team.sync();
  return forest.counters->stop != 0 ? 0 : forest.queued(0);
}

/// Each tree claims its nearest free column.
template <class Team, class Dual, class Index>
__device__ void choose_paths(const Team& team, const Forest<Dual, Index>& forest, Dual reach) {
  const auto for_each_end = [&](auto visit) {
    for_each_in(team, forest.columns, [&](int column) {
      const Key distance = forest.distances[column];
      if (forest.row_of[column] == unmatched && distance <= key_of(reach) &&
          distance < key_of(far<Dual>)) {
        visit(column, distance);
      }
    });
    team.sync();
  };
  for_each_end([&](int column, Key distance) {
    int row = forest.via[column];
    while (forest.column_of[row] != unmatched) row = forest.via[forest.column_of[row]];
    forest.roots[column] = row;
    atomicMin(&forest.nearest_in_tree[row], distance);
  });
  for_each_end([&](int column, Key distance) {
    const int root = forest.roots[column];
    if (load_fresh(&forest.nearest_in_tree[root]) == distance &&
        atomicCAS(&forest.claims[root], unmatched, column) == unmatched) {
      if (distance > 0) atomicMax(&forest.counters->longest_taken, distance);
      atomicAdd(&forest.counters->paths, 1);
    } else if (!forest.balanced) {  // a column that stays free must keep its dual of zero
      atomicMin(&forest.counters->shortest_left, distance);
    }
  });
}

template <class Team, class Dual, class Index>
__device__ void tighten_and_flip(const Team& team, const Forest<Dual, Index>& forest, Dual length) {
  if (length > 0) {
    for_each_in(team, forest.columns, [&](int line) {
      if (line < forest.rows && forest.column_of[line] == unmatched) forest.u[line] += length;
      if (forest.distances[line] >= key_of(length)) return;
      const Dual slack = length - std::bit_cast<Dual>(forest.distances[line]);
      forest.v[line] -= slack;
      if (forest.row_of[line] != unmatched) forest.u[forest.row_of[line]] += slack;
    });
    team.sync();
  }
  // Only the thread of a tree's root touches that tree.
  for_each_in(team, forest.rows, [&](int root) {
    int column = load_fresh(&forest.claims[root]);
    if (column == unmatched) return;
    forest.claims[root] = unmatched;
    if (forest.distances[column] > key_of(length)) return;
    while (column != unmatched) {
      const int row = forest.via[column];
      const int released = forest.column_of[row];
      forest.column_of[row] = static_cast<Index>(column);
      forest.row_of[column] = static_cast<Index>(row);
      column = released;
    }
  });
}

/// `grow(round, count)` relaxes the edges of the rows in that round's queue, and ends with a
/// barrier. Paths longer than `reach` are not taken. If none is found the duals move by
/// `idle_length`.
template <class Team, class Dual, class Index, class Grow>
__device__ Phase<Dual> run_phase(const Team& team, const Forest<Dual, Index>& forest, Dual reach,
                                 Dual idle_length, const int* stop, Grow grow) {
  const int free_rows = plant(team, forest, stop);
  if (free_rows == 0) return {};
  for (int round = 0, count = free_rows; count > 0; count = forest.queued(++round)) {
    if (team.thread_rank() == 0) forest.queued(round + 2) = 0;
    grow(round, count);
  }
  choose_paths(team, forest, reach);
  const PhaseCounters& counters = *forest.counters;
  const int paths = counters.paths;
  const Dual length = paths > 0
                          ? std::bit_cast<Dual>(min(counters.longest_taken, counters.shortest_left))
                          : idle_length;
  tighten_and_flip(team, forest, length);
  return {free_rows, paths, length};
}

}  // namespace motes::matching
