#pragma once

#include "core/call.hpp"

namespace motes::cuda {

inline constexpr std::size_t workspace_bytes = 1024;

/// Zeros that belong to the call's stream, for one kernel that leaves them as zeros. That spares a
/// short call an allocation and a launch. Null in a graph, and once many streams have one.
void* stream_workspace(const Call& call);

}  // namespace motes::cuda
