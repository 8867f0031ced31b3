#include "core/cuda/for_each.cuh"
#include "neighbors/nearest_in_tree.hpp"

namespace motes::cuda {

using namespace search;

#define MOTES_INSTANTIATE(T)                                                              \
  template void for_each(const Call&, int64_t, const SampleRadius<T>&);                   \
  template void for_each(const Call&, int64_t, const FindInGrid<T, BestFew<T>>&);         \
  template void for_each(const Call&, int64_t, const FindInGrid<T, BestInRegisters<T>>&); \
  template void for_each(const Call&, int64_t, const KeyAlongAxis<T>&);                   \
  template void for_each(const Call&, int64_t, const FillPoints<T>&);                     \
  template void for_each(const Call&, int64_t, const FillNodes<T>&);                      \
  template void for_each(const Call&, int64_t, const FindInTree<T>&);
MOTES_INSTANTIATE(float)
MOTES_INSTANTIATE(double)
template void for_each(const Call&, int64_t, const InterleaveRanks&);

}  // namespace motes::cuda
