#pragma once

#include "core/call.hpp"
#include "hough/transform.hpp"
#include "motes/hough.hpp"

namespace motes::hough {

/// Checked input, where the work runs.
template <class T>
struct Problem {
  Transform transform;
  View<const T, 2> hits;
  Sets sets;

  MOTES_SHARED int slices() const { return sets.count * transform.slices(); }
  bool is_batch() const { return sets.offsets != nullptr; }

  /// The slice of a row within its set, or −1 if a coordinate is not finite.
  MOTES_SHARED int slice_of(int64_t row) const {
    const T* const hit = &hits(row, 0);
    if (!is_finite(hit[0]) || !is_finite(hit[1]) || !is_finite(hit[2])) return -1;
    return transform.slice_of(hit[0], hit[1], hit[2]);
  }

  MOTES_SHARED Hit<float> narrowed(int64_t row) const {
    return {static_cast<float>(hits(row, 0)), static_cast<float>(hits(row, 1))};
  }
};

/// Room for the results. The columns share two allocations, since seven cost a GPU call too much.
class PeakStore {
 public:
  PeakStore(const Call& call, int64_t capacity)
      : stride_(round_up(capacity, Allocator::alignment / 4)),
        integers_(call.result<int32_t>({5 * stride_})),
        floats_(call.result<float>({2 * stride_})) {}

  PeakColumns columns() const {
    return {column(integers_, 0), column(integers_, 1), column(integers_, 2), column(integers_, 3),
            column(integers_, 4), column(floats_, 0),   column(floats_, 1)};
  }

  HoughPeaks first(int64_t count, Array<int64_t, 1> set_offsets) const {
    const auto part = [&]<class T>(const Array<T, 1>& whole, int index) {
      return Array<T, 1>({column(whole, index), {count}, whole.device()}, whole.memory());
    };
    return {part(integers_, 0), part(integers_, 1), part(integers_, 2), part(integers_, 3),
            part(integers_, 4), part(floats_, 0),   part(floats_, 1),   std::move(set_offsets)};
  }

 private:
  template <class T>
  T* column(const Array<T, 1>& whole, int index) const {
    return whole.data() + index * stride_;
  }

  int64_t stride_;
  Array<int32_t, 1> integers_;
  Array<float, 1> floats_;
};

// There is at least one set.
template <class T>
HoughPeaks find_on_cpu(Call& call, const Problem<T>& problem);

template <class T>
HoughPeaks find_on_gpu(Call& call, const Problem<T>& problem);

}  // namespace motes::hough
