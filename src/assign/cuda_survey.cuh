#pragma once

#include "assign/problem.hpp"
#include "core/cuda/warp.cuh"

namespace motes::matching {

using namespace cuda;

/// Merges the surveys of a block's threads. Every thread gets the result.
template <class Cost>
__device__ Survey<Cost> merge_in_block(Survey<Cost> survey) {
  __shared__ Cost ends[2][warp_size];
  const auto merge_ends = [&] {
    survey.least = warp_min(survey.least);
    survey.most = warp_max(survey.most);
  };
  merge_ends();
  if (lane_index() == 0) {
    ends[0][warp_in_block()] = survey.least;
    ends[1][warp_in_block()] = survey.most;
  }
  survey.plus_infinity = __syncthreads_or(survey.plus_infinity ? 1 : 0) != 0;
  if (block_size() > warp_size) {
    survey.least = ends[0][lane_index() % (block_size() / warp_size)];
    survey.most = ends[1][lane_index() % (block_size() / warp_size)];
    merge_ends();
  }
  survey.minus_infinity = __syncthreads_or(survey.minus_infinity ? 1 : 0) != 0;
  return survey;
}

/// Merges the surveys of a whole grid. Returns true on one thread, which then holds the result.
/// `parts` has room for each block, and `arrivals` starts at zero.
template <class Cost>
__device__ bool merge_in_grid(Survey<Cost>& survey, Survey<Cost>* parts, unsigned* arrivals) {
  survey = merge_in_block(survey);
  if (threadIdx.x == 0) parts[blockIdx.x] = survey;
  if (!is_last_block(arrivals)) return false;
  for (unsigned block = threadIdx.x; block < gridDim.x; block += blockDim.x) {
    survey.merge(parts[block]);
  }
  survey = merge_in_block(survey);
  return threadIdx.x == 0;
}

/// Distances are never negative, so their bits order them, for doubles as for integers.
using Key = unsigned long long;

template <class Dual>
__device__ Key key_of(Dual distance) {
  return std::bit_cast<Key>(distance);
}

}  // namespace motes::matching
