#include "core/cuda/for_each.cuh"
#include "mean_shift/steps.hpp"

namespace motes::cuda {

using namespace shift;

template void for_each(const Call&, int64_t, const ScaleRows<float>&);
template void for_each(const Call&, int64_t, const ScaleRows<double>&);
template void for_each(const Call&, int64_t, const UnscaleRows<float>&);
template void for_each(const Call&, int64_t, const UnscaleRows<double>&);
template void for_each(const Call&, int64_t, const ListRows&);
template void for_each(const Call&, int64_t, const InsertRows&);
template void for_each(const Call&, int64_t, const FindLeaders&);
template void for_each(const Call&, int64_t, const PoolWeights&);
template void for_each(const Call&, int64_t, const FindSetBounds&);
template void for_each(const Call&, int64_t, const MakeCurveKeys&);
template void for_each(const Call&, int64_t, const FillSupport&);
template void for_each(const Call&, int64_t, const SnapToBins&);
template void for_each(const Call&, int64_t, const FallBackOnPoints&);
template void for_each(const Call&, int64_t, const GatherRows&);
template void for_each(const Call&, int64_t, const StartSeeds&);
template void for_each(const Call&, int64_t, const FinishSeeds&);
template void for_each(const Call&, int64_t, const KeepHeavierRepeats&);
template void for_each(const Call&, int64_t, const CountLabels&);

}  // namespace motes::cuda
