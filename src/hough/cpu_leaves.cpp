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
      const auto bin = simd::bits_as<uint32_t>(__builtin_convertvector(
          transform.fractional_bin<simd::isa != Isa::baseline>(rho, simd::rough_fma<Vec<float>>),
          Vec<int32_t>));
      const auto cell = bin * tile_columns + (simd::lane_numbers<uint32_t>() + column);
      simd::store_compressed(cells + count, simd::bits_as<int32_t>(cell), votes);
      count += simd::count(votes);
    }
  }
  return count;
}

int list_maxima(const int16_t* counters, int rows, int threshold, int32_t* cells) {
  constexpr int width = simd::lanes<int16_t>;
  const Vec<int16_t> too_few = simd::broadcast(static_cast<int16_t>(threshold - 1));
  int count = 0;
  for (int cell = tile_columns; cell < (rows - 1) * tile_columns; cell += width) {
    const auto at = [&](int offset) { return simd::load(counters + cell + offset); };
    if (!simd::any_greater(at(0), too_few)) continue;
    const auto found = simd::bits_as<uint32_t>(
        (at(0) > too_few) &
        is_local_maximum(at(0), at(-tile_columns), at(tile_columns), at(-1), at(1)));
    // Each 32-bit lane holds an even column and an odd one.
    const Vec<int32_t> even = cell + 2 * simd::lane_numbers<int32_t>();
    for (const int odd : {0, 1}) {
      const simd::Mask mask = simd::sign_bits(odd != 0 ? found : found << 16);
      simd::store_compressed(cells + count, even + odd, mask);
      count += simd::count(mask);
    }
  }
  return count;
}

}  // namespace

template <Isa>
Leaves Leaves::build() {
  return {.cull = hough::cull, .list_votes = hough::list_votes, .list_maxima = hough::list_maxima};
}

template Leaves Leaves::build<simd::isa>();

}  // namespace motes::hough
