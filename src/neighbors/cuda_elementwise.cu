#include "core/cuda/for_each.cuh"
#include "neighbors/elementwise.hpp"

namespace motes::cuda {

using namespace search;

template void for_each(const Call&, int64_t, const RowLengths&);
template void for_each(const Call&, int64_t, const ListAsPairs&);
template void for_each(const Call&, int64_t, const PadList<float>&);
template void for_each(const Call&, int64_t, const PadList<double>&);
template double largest(Call&, int64_t, const SquaredMove<float>&);
template double largest(Call&, int64_t, const SquaredMove<double>&);
template double largest(Call&, int64_t, const SquaredMove<int64_t>&);

}  // namespace motes::cuda
