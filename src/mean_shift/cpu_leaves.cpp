#include "mean_shift/cpu_leaves.hpp"

#include "core/simd.hpp"

namespace motes::shift {
namespace {

using simd::Mask;
using Doubles = simd::Vec<double>;
using Integers = simd::Vec<uint64_t>;

constexpr int lanes = simd::lanes<double>;

template <int Width>
void squared_distances(PointList points, int any_width, const double* from, double* squared) {
  if constexpr (Width > 0) {
    Doubles centre[Width];
    for (int axis = 0; axis < Width; ++axis) centre[axis] = simd::broadcast(from[axis]);
    for (int32_t i = 0; i < points.count; i += lanes) {
      simd::store(squared + i, squared_distance(
                                   Width, [&](int a) { return simd::load(points.column(a) + i); },
                                   [&](int a) { return centre[a]; }));
    }
  } else {  // a column at a time, in the same order, so that memory streams
    for (int32_t i = 0; i < points.count; i += lanes) simd::store(squared + i, Doubles{});
    for (int axis = 0; axis < any_width; ++axis) {
      const double* const column = points.column(axis);
      const double centre = from[axis];
      for (int32_t i = 0; i < points.count; i += lanes) {
        simd::store(squared + i, simd::load(squared + i) + square(simd::load(column + i) - centre));
      }
    }
  }
  // The padding lies outside every shell.
  simd::store(squared + points.count, simd::broadcast(unbounded<double>));
}

MOTES_SHARED Mask within(Doubles squared, double limit) {
  return simd::less_equal(squared, simd::broadcast(limit));
}

ShellCounts count(const double* squared, int32_t length, Shell shell) {
  int32_t inside = 0;
  int32_t not_outside = 0;
  for (int32_t i = 0; i < length; i += lanes) {
    inside += simd::count(within(simd::load(squared + i), shell.inner));
    not_outside += simd::count(within(simd::load(squared + i), shell.outer));
  }
  return {inside, not_outside - inside};
}

/// Narrows `Count` columns from `first` on, of which the last `Summed` are also added to `sums`.
template <int Count, int Summed>
MOTES_SHARED void narrow_columns(PointList points, int first, const double* squared, Shell shell,
                                 PointList kept, uint64_t* sums) {
  Integers totals[Count]{};
  int64_t to = 0;
  for (int32_t i = 0; i < points.count; i += lanes) {
    const Doubles distance = simd::load(squared + i);
    const Mask near = within(distance, shell.outer);
    if (near == 0) continue;  // predictably, as neighbours lie side by side
    const Mask keep = near & ~within(distance, shell.inner);
#pragma GCC unroll 17
    for (int k = 0; k < Count; ++k) {
      const Doubles values = simd::load(points.column(first + k) + i);
      simd::store_compressed(kept.column(first + k) + to, values, keep);
      if (k >= Count - Summed) {
        totals[k] = simd::add_where_less_equal(totals[k], simd::bits_as<uint64_t>(values), distance,
                                               simd::broadcast(shell.inner));
      }
    }
    to += simd::count(keep);
  }
  for (int k = 0; k < Summed; ++k) sums[k] += simd::reduce_add(totals[Count - Summed + k]);
}

template <int Width>
void narrow(PointList points, int width, int columns, const double* squared, Shell shell,
            PointList kept, uint64_t* sums) {
  if constexpr (Width > 0) {
    if (sums != nullptr && Width <= 3) {
      narrow_columns<2 * Width + 1, Width + 1>(points, 0, squared, shell, kept, sums);
      return;
    }
    narrow_columns<Width, 0>(points, 0, squared, shell, kept, nullptr);
    if (sums != nullptr) {
      narrow_columns<Width + 1, Width + 1>(points, Width, squared, shell, kept, sums);
      return;
    }
  }
  for (int column = Width; column < columns; ++column) {
    if (sums != nullptr && column >= width) {
      narrow_columns<1, 1>(points, column, squared, shell, kept, sums + column - width);
    } else {
      narrow_columns<1, 0>(points, column, squared, shell, kept, nullptr);
    }
  }
}

/// One vector for each of several columns of a block of seeds: in registers when their number is
/// fixed, and otherwise left in memory.
template <class T, int Count>
class Columns {
 public:
  MOTES_SHARED explicit Columns(T* memory) : memory_(memory) {
    for (int k = 0; k < Count; ++k) held_[k] = simd::load(memory + k * seed_block);
  }

  MOTES_SHARED auto operator()(int k) const {
    if constexpr (Count > 0) return held_[k];
    return simd::load(memory_ + k * seed_block);
  }

  template <class V>
  MOTES_SHARED void set(int k, V value) {
    if constexpr (Count > 0) {
      held_[k] = value;
    } else {
      simd::store(memory_ + k * seed_block, value);
    }
  }

  MOTES_SHARED void write_back() const {
    for (int k = 0; k < Count; ++k) simd::store(memory_ + k * seed_block, held_[k]);
  }

 private:
  T* memory_;
  simd::Vec<std::remove_const_t<T>> held_[Count > 0 ? Count : 1];
};

/// Calls `visit(point, squared)` in order, at least for the points that some seed's window holds.
template <int Width, class Seeds, class Visit>
MOTES_SHARED void for_each_point(PointList points, int width, const Seeds& seeds, double limit,
                                 Visit visit) {
  if constexpr (Width > 0) {
    for (int32_t i = 0; i < points.count; ++i) {
      visit(i, squared_distance(Width, [&](int a) { return points.column(a)[i]; }, seeds));
    }
  } else {
    // Several points at once hide the latency of a long sum, and far ones are given up early.
    constexpr int together = 4;
    constexpr int axes_between_looks = 16;
    for (int32_t i = 0; i < points.count; i += together) {
      Doubles squared[together]{};
      Mask near = 1;
      for (int first = 0; first < width && near != 0; first += axes_between_looks) {
        for (int axis = first; axis < std::min(first + axes_between_looks, width); ++axis) {
          for (int k = 0; k < together; ++k) {
            squared[k] += square(points.column(axis)[i + k] - seeds(axis));
          }
        }
        // Not by their minimum, which a NaN in the padding after the last point would spoil.
        near = 0;
        for (const Doubles& one : squared) near |= within(one, limit);
      }
#pragma GCC unroll 4
      for (int k = 0; k < together; ++k) {
        if (i + k < points.count && within(squared[k], limit) != 0) visit(i + k, squared[k]);
      }
    }
  }
}

template <int Width>
void sum_exactly(PointList points, int any_width, const Scale& scale, const double* seeds,
                 int count, uint64_t* sums) {
  const int width = Width > 0 ? Width : any_width;
  const double limit = square(scale.window);
  for (int lane = 0; lane < count; lane += lanes) {
    Columns<uint64_t, (Width > 0 ? Width + 1 : 0)> totals(sums + lane);
    for_each_point<Width>(
        points, width, Columns<const double, Width>(seeds + lane), limit,
        [&](int32_t i, Doubles squared) {
          for (int k = 0; k <= width; ++k) {
            const auto term = simd::broadcast(std::bit_cast<uint64_t>(points.column(width + k)[i]));
            totals.set(
                k, simd::add_where_less_equal(totals(k), term, squared, simd::broadcast(limit)));
          }
        });
    totals.write_back();
  }
}

template <int Width, Summing summing>
void sum_in_order(PointList points, int any_width, const Scale& shared_scale, const double* seeds,
                  int count, double* sums) {
  const int width = Width > 0 ? Width : any_width;
  const Scale scale = shared_scale;
  const double limit = square(scale.window);
  const auto fma = [](Doubles a, Doubles b, Doubles c) { return simd::fma(a, b, c); };
  for (int lane = 0; lane < count; lane += lanes) {
    const Columns<const double, Width> at(seeds + lane);
    Columns<double, Width> offsets(sums + lane);
    OrderedTotals<Doubles> totals{};
    for_each_point<Width>(points, width, at, limit, [&](int32_t i, Doubles squared) {
      const Doubles weight =
          squared <= limit ? simd::broadcast(points.column(width)[i]) : Doubles{};
      const Doubles factor = totals.add<summing, Integers>(scale, squared, weight, fma);
      for (int axis = 0; axis < width; ++axis) {
        offsets.set(axis, fma(factor, points.column(axis)[i] - at(axis), offsets(axis)));
      }
    });
    offsets.write_back();
    simd::store(sums + width * seed_block + lane, totals.pull);
    simd::store(sums + (width + 1) * seed_block + lane, totals.mass);
  }
}

/// Quickselect, with each pass splitting the values into two lists by vector compression.
double select(const double* values, int32_t length, int32_t rank, double* spare) {
  double* smaller = spare;
  double* larger = spare + length + lanes;
  for (uint32_t random = 1;; random = random * 1664525 + 1013904223) {
    const auto sample = [&](uint32_t odd) { return values[uint64_t{random * odd} * length >> 32]; };
    const double a = sample(0x9e3779b1);
    const double b = sample(0x85ebca6b);
    const double pivot = std::max(std::min(a, b), std::min(std::max(a, b), sample(0xc2b2ae35)));
    int32_t below = 0;
    int32_t above = 0;
    for (int32_t i = 0; i < length; i += lanes) {
      const Doubles value = simd::load(values + i);
      const Mask valid = simd::first_lanes(length - i);
      const Mask less = simd::less(value, simd::broadcast(pivot)) & valid;
      const Mask more = simd::less(simd::broadcast(pivot), value) & valid;
      simd::store_compressed(smaller + below, value, less);
      simd::store_compressed(larger + above, value, more);
      below += simd::count(less);
      above += simd::count(more);
    }
    if (rank >= below && rank < length - above) return pivot;
    values = rank < below ? smaller : larger;
    const int32_t left = rank < below ? below : above;
    rank -= rank < below ? 0 : length - above;
    length = left;
  }
}

WidthLeaves for_width(int width) {
  return with_width(width, []<int Width>() {
    return WidthLeaves{squared_distances<Width>, narrow<Width>, sum_exactly<Width>,
                       sum_in_order<Width, Summing::ordered_flat>,
                       sum_in_order<Width, Summing::ordered_gaussian>};
  });
}

}  // namespace

template <Isa>
Leaves Leaves::build() {
  return {shift::for_width, shift::count, shift::select};
}

template Leaves Leaves::build<simd::isa>();

}  // namespace motes::shift
