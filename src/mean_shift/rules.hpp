// The arithmetic of mean shift, for every back end. All of it is in double precision, in units that
// are a power of two times the caller's and bring the bandwidth between 1 and 2.
//
// A window is summed in one of two ways, and both give the same bits on every device:
//  * Exactly, in integers, for the flat kernel with whole weights. Order cannot matter, so whole
//    regions are added at once, and seeds that see the same points meet.
//  * In floating point and in one fixed order of the points, otherwise.
// The one exception is QuickGaussian, on the GPU.
#pragma once

#include <concepts>

#include "core/portable.hpp"

namespace motes::shift {

enum class Summing : std::uint8_t { exact, ordered_flat, ordered_gaussian };

/// Points are padded with zeros to one of these widths, for which loops are unrolled.
constexpr int padded_width(int dimensions) {
  if (dimensions > 8) return dimensions;
  return dimensions <= 4 ? std::max(dimensions, 2) : dimensions + dimensions % 2;
}

/// Calls `visit` with the width as a template argument, or with 0 if it is none of the fixed ones.
template <class Visit>
inline __attribute__((always_inline)) auto with_width(int width, Visit visit) {
  switch (width) {
    case 2:
      return visit.template operator()<2>();
    case 3:
      return visit.template operator()<3>();
    case 4:
      return visit.template operator()<4>();
    case 6:
      return visit.template operator()<6>();
    case 8:
      return visit.template operator()<8>();
    default:
      return visit.template operator()<0>();
  }
}

/// Adds squares in the order of the axes, unfused, as scikit-learn does.
template <std::invocable<int> First, std::invocable<int> Second>
MOTES_SHARED auto squared_distance(int width, First first, Second second) {
  auto total = square(first(0) - second(0));
  for (int axis = 1; axis < width; ++axis) total += square(first(axis) - second(axis));
  return total;
}

MOTES_SHARED double squared_distance(int width, const double* first, const double* second) {
  return squared_distance(width, [=](int a) { return first[a]; }, [=](int a) { return second[a]; });
}

/// Squared distances from the centre of a ball of queries. Points at or within `inner` count for
/// every query, and those beyond `outer` for none.
struct Shell {
  double inner;
  double outer;

  /// The shell of lengths within `slack` of `length`, widened to cover rounding.
  MOTES_SHARED static Shell around(double length, double slack) {
    slack += (length + slack) * 0x1p-30;
    return {slack < length ? square(length - slack) : -1, square(length + slack)};
  }
};

/// The settings of one set.
struct Scale {
  double per_length;  // from the caller's units to ours
  double bandwidth;
  double window;  // its radius
  double tolerance;
  double log2_weight_per_square;
  /// Exact sums count in this unit: as fine as the set's total weight allows in 63 bits.
  double quantum;
  double per_quantum;

  /// A coordinate in quanta, still as a double.
  MOTES_SHARED double snapped(double coordinate) const {
    return std::rint(coordinate * per_quantum);
  }

  /// The same modulo 2^64. Only differences within a window are ever read, so wrapping loses
  /// nothing, however far apart the windows are.
  MOTES_SHARED uint64_t quanta(double coordinate) const {
    double count = snapped(coordinate);
    if (std::abs(count) >= 0x1p63) count -= std::floor(count * 0x1p-64 + 0.5) * 0x1p64;
    return count >= 0x1p63 ? uint64_t{1} << 63 : static_cast<uint64_t>(static_cast<int64_t>(count));
  }

  /// The mean of a window, from the sum of its weighted quanta. `near` is any coordinate in the
  /// window, and the result does not depend on which.
  MOTES_SHARED double exact_mean(uint64_t sum, int64_t weight, double near) const {
    const auto offset = static_cast<int64_t>(sum - weight * quanta(near));
    int64_t whole = offset / weight;
    whole -= whole * weight > offset ? 1 : 0;
    const double fraction =
        static_cast<double>(offset - whole * weight) / static_cast<double>(weight);
    return ((snapped(near) + static_cast<double>(whole)) + fraction) * quantum;
  }

  /// exp(−squared / 2σ²) to 10 digits, by operations that round the same way everywhere. `V` is
  /// double or a vector of them, and `Bits` the integers of the same shape.
  template <class Bits, class V, class Fma>
  MOTES_SHARED V gaussian(V squared, Fma fma) const {
    constexpr double shifter = 0x1.8p52;
    const auto constant = [](double value) { return value - V{}; };
    const V shifted = fma(squared, constant(log2_weight_per_square), constant(shifter));
    const V rest = fma(squared, constant(log2_weight_per_square), shifter - shifted);
    // The Taylor series of 2^rest: (ln 2)^k / k!.
    V power = constant(1.3215486790144305e-06);
    for (const double term : {1.5252733804059838e-05, 1.5403530393381606e-04,
                              1.3333558146428441e-03, 9.618129107628477e-03, 5.5504108664821576e-02,
                              2.402265069591007e-01, 6.931471805599453e-01, 1.0}) {
      power = fma(power, rest, constant(term));
    }
    return __builtin_bit_cast(
        V, __builtin_bit_cast(Bits, power) + (__builtin_bit_cast(Bits, shifted) << 52));
  }
};

/// What an ordered sum keeps beside the weighted offsets of the points from the seed.
template <class V>
struct OrderedTotals {
  V pull;  // of weight times kernel
  V mass;  // of weight

  /// Counts a point whose weight has been zeroed if it lies outside the window, and returns the
  /// factor for its offset.
  template <Summing summing, class Bits, class Fma>
  MOTES_SHARED V add(const Scale& scale, V squared, V weight, Fma fma) {
    mass += weight;
    if constexpr (summing == Summing::ordered_gaussian) {
      weight *= scale.gaussian<Bits>(weight > 0 ? squared : V{}, fma);
    }
    pull += weight;
    return weight;
  }
};

enum class Stage : std::uint8_t { climbing, converged, out_of_steps, dropped };

/// The seeds, which are updated in place.
struct Seeds {
  double* positions;  // (seeds, width)
  double* masses;     // the total weight in the last window
  int32_t* steps;     // taken before the last
  Stage* stages;
  Sets sets;
  int width;
  int max_iter;

  MOTES_SHARED double* position(int64_t seed) const { return positions + seed * width; }

  /// Ends step number `step`, in which a seed with this window moved this far. Returns its stage.
  MOTES_SHARED Stage judge(int32_t seed, const Scale& scale, int step, double mass,
                           double squared_move) const {
    Stage stage = step == max_iter ? Stage::out_of_steps : Stage::climbing;
    if (std::sqrt(squared_move) <= scale.tolerance) stage = Stage::converged;
    if (mass == 0) stage = Stage::dropped;
    masses[seed] = mass;
    steps[seed] = step;
    return stages[seed] = stage;
  }

  /// Whether one mode outranks another: by mass, then by coordinates, the greater first.
  MOTES_SHARED bool outranks(int32_t first, int32_t second) const {
    if (masses[first] != masses[second]) return masses[first] > masses[second];
    for (int axis = 0; axis < width; ++axis) {
      const double a = position(first)[axis];
      const double b = position(second)[axis];
      if (a != b) return a > b;
    }
    return first < second;
  }
};

/// A seed's next coordinate. It stays put in an empty window, and when the bandwidth is zero.
MOTES_SHARED double moved(const Scale& scale, double coordinate, uint64_t sum, uint64_t weight) {
  if (weight == 0 || scale.bandwidth == 0) return coordinate;
  return scale.exact_mean(sum, static_cast<int64_t>(weight), coordinate);
}

MOTES_SHARED double moved(const Scale&, double coordinate, double sum, double pull) {
  return pull == 0 ? coordinate : coordinate + sum / pull;
}

/// Columns are padded for vectors, to an odd number of cache lines so that they do not collide.
MOTES_SHARED int64_t column_stride(int64_t rows) { return ((rows + 15) / 8 | 1) * 8; }

/// The points as windows see them: by set, with one column for each coordinate. Then come, for
/// exact sums, columns of the bits of weight times quanta and one of weights as integers; for
/// ordered sums, one of weights.
struct Support {
  double* columns;
  int64_t stride;
  Sets sets;
  int width;
  Summing summing;

  MOTES_SHARED int term_count() const { return summing == Summing::exact ? width + 1 : 1; }
  MOTES_SHARED double* column(int index) const { return columns + index * stride; }
};

/// A Morton code of the first axes. It wraps round at some tens of bandwidths or more, which
/// interleaves far regions now and then but needs no bounding box.
class CurveKey {
 public:
  static constexpr int bits = 40;

  explicit CurveKey(int width) : axes_(std::min(width, 10)), levels_(bits / axes_) {
    for (int step = 0; step < steps; ++step) {
      const int run = longest_run >> step;
      shifts_[step] = run < levels_ ? run * (axes_ - 1) : 0;
      for (int level = 0; level < levels_; ++level) {
        masks_[step] |= uint64_t{1} << (level / run * run * axes_ + level % run);
      }
    }
  }

  MOTES_SHARED uint64_t of(const double* point, int set) const {
    const double cells_per_unit = power_of_two(levels_ / 2 - 3);
    uint64_t key = 0;
    for (int axis = 0; axis < axes_; ++axis) {
      const double cell = std::floor(point[axis] * cells_per_unit);
      const auto wrapped = static_cast<uint32_t>(cell - std::floor(cell * 0x1p-32) * 0x1p32);
      uint64_t spread = wrapped & ((uint64_t{1} << levels_) - 1);
      for (int step = 0; step < steps; ++step) {
        spread = (spread | spread << shifts_[step]) & masks_[step];
      }
      key |= spread << axis;
    }
    return static_cast<uint64_t>(set) << bits | key;
  }

 private:
  /// An axis's bits move apart in runs, which halve at each step.
  static constexpr int steps = 5;
  static constexpr int longest_run = 1 << (steps - 1);

  int axes_;
  int levels_;
  int shifts_[steps]{};
  uint64_t masks_[steps]{};
};

}  // namespace motes::shift
