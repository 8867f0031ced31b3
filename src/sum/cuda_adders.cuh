// A thread's exact running total, for each type of value.
#pragma once

#include "core/cuda/warp.cuh"
#include "sum/fast_paths.hpp"

namespace motes::sums {

using namespace cuda;

inline constexpr int block_threads = 128;  // the limbs of this many fit in static shared memory
inline constexpr int loads_in_flight = 8;  // of 16 bytes a thread: what it takes to saturate HBM

/// What one thread adds in one step.
template <class T>
struct Tile {
  static constexpr int per_load = 16 / sizeof(T);
  static constexpr int length = loads_in_flight * per_load;

  alignas(16) T values[length];
};

/// Adds a term from each lane. They must share their position. Pieces this short add up in one
/// instruction, and then a lane takes each digit.
__device__ inline void add_from_warp(ExactSum& total, Scaled term) {
  constexpr int piece_bits = 22;
  if (!any_lane(term.value != 0)) return;
  const int digit = term.position / ExactSum::digit_bits + lane_index();
  int64_t own = 0;
#pragma unroll
  for (int shift = 0; shift < 64; shift += piece_bits) {
    const int64_t mask = shift + piece_bits < 64 ? (1 << piece_bits) - 1 : -1;
    const int32_t pieces = warp_sum(static_cast<int32_t>(term.value >> shift & mask));
    ExactSum::spread({.value = pieces, .position = term.position + shift},
                     [&](int index, int64_t amount) { own += index == digit ? amount : 0; });
  }
  if (own != 0) atomic_add(&total.digits[digit], own);
}

/// For integers. The adders of floats keep a table: a column of shared memory, free of bank
/// conflicts.
template <class T>
class ThreadAdder {
 public:
  struct Table {};

  __device__ ThreadAdder(Table&, ExactSum& block_total) : block_total_(block_total) {}

  __device__ void add(const Tile<T>& tile) {
#pragma unroll
    for (const T value : tile.values) total_ += value;
  }

  __device__ void flush() {
    ExactSum::split(total_, [&](Scaled term) { add_from_warp(block_total_, term); });
  }

 private:
  ExactSum& block_total_;
  Integer total_ = 0;
};

template <>
class ThreadAdder<float> {
 public:
  using Table = double[FloatBins::count][block_threads];

  __device__ ThreadAdder(Table& table, ExactSum& block_total)
      : bins_(&table[0][threadIdx.x]), block_total_(block_total) {
    for (int index = 0; index < FloatBins::count; ++index) bin(index) = 0;
  }

  __device__ void add(const Tile<float>& tile) {
#pragma unroll
    for (const float value : tile.values) bin(FloatBins::of(value)) += value;
    added_ += Tile<float>::length;
    if (added_ == FloatBins::capacity) flush();
  }

  __device__ void flush() {
    double& last = bin(FloatBins::count - 1);
    if (!is_finite(last)) {
      atomicOr(&block_total_.seen, infinities_in(last));
      last = 0;
    }
    for (int index = 0; index < FloatBins::count; ++index) {
      add_from_warp(block_total_, scale_float_total(bin(index), 16 * index));
      bin(index) = 0;
    }
    added_ = 0;
  }

 private:
  __device__ double& bin(unsigned index) { return bins_[index * block_threads]; }

  double* bins_;
  ExactSum& block_total_;
  int added_ = 0;
};

/// Tiles that fit the warp's window stay in registers. Others go to 52-bit limbs, which take any
/// double in two additions.
template <>
class ThreadAdder<double> {
  static constexpr int limb_bits = 52;
  static constexpr int64_t limb_mask = (int64_t{1} << limb_bits) - 1;
  static constexpr int limb_count = 41;
  static constexpr int limb_capacity = 2032;              // additions below 2^52 that 63 bits hold
  static constexpr unsigned exponent_field = 0x7ff00000;  // of a double's upper half
  static constexpr int tile_length = Tile<double>::length;

 public:
  using Table = int64_t[limb_count][block_threads];

  __device__ ThreadAdder(Table& table, ExactSum& block_total)
      : limbs_(&table[0][threadIdx.x]), block_total_(block_total) {}

  __device__ void add(const Tile<double>& tile) {
    if (tiles_to_skip_ > 0) {
      --tiles_to_skip_;
    } else if (try_window(tile)) {
      return;
    } else {
      tiles_to_skip_ = in_limbs_ < 0 ? 0 : 31;  // a second failure suggests wide data
    }
    add_to_limbs(tile);
  }

  __device__ void flush() {
    flush_window();
    if (in_limbs_ < 0) return;
    for (int index = 0; index < limb_count; ++index) {
      add_from_warp(block_total_, {.value = limb(index), .position = index * limb_bits});
    }
    if (seen_ != 0) atomicOr(&block_total_.seen, seen_);
  }

 private:
  __device__ int64_t& limb(unsigned index) { return limbs_[index * block_threads]; }

  __device__ bool try_window(const Tile<double>& tile) {
    int largest = 0;
#pragma unroll
    for (const double value : tile.values) {
      largest = max(largest, static_cast<int>(__double2hiint(value) & exponent_field));
    }
    const int exponent = warp_max(largest) >> 20;
    if (exponent > Window::largest_exponent) return false;
    const bool far_below = exponent != 0 && window_.holds(exponent + 20);
    if (!window_.holds(exponent) || far_below || in_window_ == Window::capacity) {
      flush_window();
      window_ = Window(exponent);
    }

    uint64_t upper = upper_;
    uint64_t lower = lower_;
    bool inexact = false;
#pragma unroll
    for (const double value : tile.values) {
      const auto cut = window_.cut(value);
      upper += std::bit_cast<uint64_t>(cut.upper);
      lower += std::bit_cast<uint64_t>(cut.lower);
      inexact |= cut.residue != 0;
    }
    if (any_lane(inexact)) return false;
    upper_ = upper;
    lower_ = lower;
    in_window_ += tile_length;
    return true;
  }

  __device__ void flush_window() {
    if (in_window_ == 0) return;
    add_from_warp(block_total_, window_.upper_total(upper_, in_window_));
    add_from_warp(block_total_, window_.lower_total(lower_, in_window_));
    upper_ = lower_ = 0;
    in_window_ = 0;
  }

  __device__ void add_to_limbs(const Tile<double>& tile) {
    if (in_limbs_ < 0) {
      for (int index = 0; index < limb_count; ++index) limb(index) = 0;
      in_limbs_ = 0;
    }
    unsigned largest = 0;
#pragma unroll
    for (const double value : tile.values) largest = max(largest, add_to_limbs(value));
    if (largest == exponent_field) {  // the limbs then hold junk, which `seen` overrules
#pragma unroll
      for (const double value : tile.values) seen_ |= infinities_in(value);
    }
    in_limbs_ += tile_length;
    if (in_limbs_ == limb_capacity) carry_limbs();
  }

  /// Scales a value to below 2^52, so that its whole part and its fraction are a limb each. Doing
  /// that with doubles spares the integer units. Returns the bits of its exponent.
  __device__ unsigned add_to_limbs(double value) {
    constexpr unsigned exponent_unit = 1 << 20;
    constexpr double shifter = 1.5;  // whose last bit is 2^−52
    const unsigned exponent = __double2hiint(value) & exponent_field;
    const unsigned index =
        (max(exponent, exponent_unit) - exponent_unit) / (limb_bits * exponent_unit);
    const double scaled =
        value * __hiloint2double(static_cast<int>((2045 - index * limb_bits) * exponent_unit), 0);
    const double whole = rint(scaled);
    limb(index) +=
        std::bit_cast<int64_t>(scaled - whole + shifter) - std::bit_cast<int64_t>(shifter);
    limb(index + 1) += __double2ll_rn(scaled);
    return exponent;
  }

  __device__ void carry_limbs() {
    for (int index = 0; index < limb_count - 1; ++index) {
      limb(index + 1) += limb(index) >> limb_bits;
      limb(index) &= limb_mask;
    }
    in_limbs_ = 0;
  }

  int64_t* limbs_;
  ExactSum& block_total_;
  Window window_;
  uint64_t upper_ = 0;
  uint64_t lower_ = 0;
  int in_window_ = 0;
  int in_limbs_ = -1;  // until they are first needed, the limbs are not even cleared
  int tiles_to_skip_ = 0;
  unsigned seen_ = 0;
};

}  // namespace motes::sums
