#include "core/cuda/for_each.cuh"
#include "link/steps.hpp"

namespace motes::cuda {

using namespace linking;

#define MOTES_INSTANTIATE(Step) template void for_each(const Call&, int64_t, const Step&);
MOTES_INSTANTIATE(GatherPositions<float>)
MOTES_INSTANTIATE(GatherPositions<double>)
MOTES_INSTANTIATE(DivideByRanges)
MOTES_INSTANTIATE(PriceCandidates)
MOTES_INSTANTIATE(MarkNewTracks)
MOTES_INSTANTIATE(FlagRivals)
MOTES_INSTANTIATE(NumberNewTracks)
MOTES_INSTANTIATE(WriteTracks)
MOTES_INSTANTIATE(CarrySources)
MOTES_INSTANTIATE(KeyByFrame)
MOTES_INSTANTIATE(MarkFrameStarts)
MOTES_INSTANTIATE(ReadFrames)
template void tally(const Call&, int64_t, const Settle&, int64_t*);
template void tally(const Call&, int64_t, const CountFlags&, int64_t*);
template double largest(Call&, int64_t, const FrameDrop&);

}  // namespace motes::cuda
