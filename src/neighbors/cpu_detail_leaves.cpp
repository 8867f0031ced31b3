// A pair's shift, vector and distance, with an axis in each lane. The steps are those of `Pair`.
#include "neighbors/cpu_detail_leaves.hpp"

#include "core/simd.hpp"

namespace motes::search {
namespace {

using Record = simd::Vec<int32_t, 4>;

/// Each value is stored as a whole vector, whose spare lanes the next one overwrites.
template <class T, int Dimensions, bool Periodic>
class Details {
  using Axes = simd::Vec<T, 4>;

 public:
  MOTES_SHARED Details(const PairGeometry<T>& geometry, int32_t row, int32_t home_image)
      : points_(geometry.points), scale_(detail::normalising_scale(geometry.radius_of(row))) {
    load(geometry.queries, row, query_);
    if (!Periodic) return;
    own_ = simd::load<int32_t, 4>(geometry.queries.images + 4 * int64_t{home_image});
    const int set = geometry.cell_stride != 0 ? geometry.queries.sets.set_of(row) : 0;
    for (int k = 0; k < Dimensions; ++k) {
      for (int axis = 0; axis < Dimensions && geometry.is_periodic(k); ++axis) {
        periods_[k][axis] = geometry.cell_entry(set, k, axis);
      }
    }
  }

  MOTES_SHARED void write(const int32_t* images, int count, const Columns<T> to) const {
    const bool measures = to.distances != nullptr || to.vectors != nullptr;
    for (int64_t i = 0; i < count; ++i) {
      int32_t point = images[i];
      Record shift{};
      if (Periodic) {
        const Record record = simd::load<int32_t, 4>(points_.images + 4 * int64_t{point});
        point = record[0];
        shift = __builtin_shufflevector(record - own_, Record{}, 1, 2, 3, 4);
      }
      to.indices[i] = point;
      if (to.shifts != nullptr) simd::store(to.shifts + Dimensions * i, shift);
      if (measures) measure(point, shift, to, i);
    }
    const T unscale = 1 / scale_;  // a power of two
    for (int i = 0; to.distances != nullptr && i < count; ++i) {
      to.distances[i] = std::sqrt(to.distances[i]) * unscale;
    }
  }

 private:
  MOTES_SHARED static void load(const Cloud<T>& cloud, int64_t row, Axes& at) {
    const T* const point = cloud.coordinates + Dimensions * row;
    at = Axes{point[0], point[1], Dimensions > 2 ? point[2] : 0, 0};
  }

  /// Leaves the distance squared and scaled.
  MOTES_SHARED void measure(int32_t point, Record shift, const Columns<T>& to, int64_t i) const {
    Axes vector;
    load(points_, point, vector);
    vector -= query_;
    if (Periodic) {
      const auto steps = __builtin_convertvector(shift, Axes);
      Axes offset{};
      for (int k = 0; k < Dimensions; ++k) offset += steps[k] * periods_[k];
      vector += offset;
    }
    if (to.vectors != nullptr) std::memcpy(to.vectors + Dimensions * i, &vector, sizeof vector);
    if (to.distances == nullptr) return;
    vector *= scale_;
    vector *= vector;
    to.distances[i] = vector[0] + vector[1] + vector[2];
  }

  Axes query_;
  Axes periods_[Dimensions]{};
  Record own_{};
  Cloud<T> points_;
  T scale_;
};

template <class T>
void write(const PairGeometry<T>& geometry, int32_t row, int32_t home_image, const int32_t* images,
           int count, const Columns<T>& to) {
  const auto write_in = [&]<int Dimensions>() {
    if (geometry.periodic != 0) {
      Details<T, Dimensions, true>(geometry, row, home_image).write(images, count, to);
    } else {
      Details<T, Dimensions, false>(geometry, row, home_image).write(images, count, to);
    }
  };
  geometry.dimensions == 3 ? write_in.template operator()<3>() : write_in.template operator()<2>();
}

}  // namespace

template <class T>
template <Isa>
DetailLeaves<T> DetailLeaves<T>::build() {
  return {search::write<T>};
}

template DetailLeaves<float> DetailLeaves<float>::build<simd::isa>();
template DetailLeaves<double> DetailLeaves<double>::build<simd::isa>();

}  // namespace motes::search
