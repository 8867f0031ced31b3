#include "hough/cpu_leaves.hpp"

#include "core/simd.hpp"

namespace motes::hough {
namespace {

using simd::Vec;

constexpr int lanes = simd::lanes<float>;

void cull(HitColumns hits, const TileBounds& tile_bounds, HitColumns& kept) {
  const TileBounds bounds = tile_bounds;  // a copy, which the stores below cannot alias
  const HitColumns to = kept;
  int count = 0;
  for (int i = 0; i < hits.count; i += lanes) {
    const Hit<Vec<float>> hit{simd::load(hits.x + i), simd::load(hits.y + i)};
    const auto reach = bounds.reach(hit);
    const simd::Mask keep = simd::less_equal(reach.least, hit.half_square()) &
                            simd::less_equal(hit.half_square(), reach.most) &
                            simd::first_lanes(hits.count - i);
    simd::store_compressed(to.x + count, hit.x, keep);
    simd::store_compressed(to.y + count, hit.y, keep);
    count += simd::count(keep);
  }
  kept.count = count;
}

int list_votes(HitColumns hits, const Transform& shared_transform, int tile, int32_t* cells) {
  const Transform transform = shared_transform;
  const Vec<float> rho_min = simd::broadcast(transform.rho_min);
  const Vec<float> rho_max = simd::broadcast(transform.rho_max);
  const int first = tile * tile_step;
  int count = 0;
  for (int i = 0; i < hits.count; ++i) {
    const Hit<float> hit{hits.x[i], hits.y[i]};
#pragma GCC unroll 8
    for (int column = 0; column < tile_columns; column += lanes) {
      const Vec<float> rho = Transform::rho_of(hit, simd::load(transform.cosines + first + column),
                                               simd::load(transform.sines + first + column));
      const simd::Mask votes = simd::less(rho_min, rho) & simd::less_equal(rho, rho_max);
      const auto bin = simd::bits_as<uint32_t>(
          __builtin_convertvector(transform.fractional_bin(rho), Vec<int32_t>));
      const auto cell = bin * tile_columns + (simd::lane_numbers<uint32_t>() + column);
      simd::store_compressed(cells + count, simd::bits_as<int32_t>(cell), votes);
      count += simd::count(votes);
    }
  }
  return count;
}

}  // namespace

template <Isa>
Leaves Leaves::build() {
  return {.cull = hough::cull, .list_votes = hough::list_votes};
}

template Leaves Leaves::build<simd::isa>();

}  // namespace motes::hough
