#pragma once

#include <memory>

#include "core/call.hpp"
#include "hough/transform.hpp"

namespace motes::hough {

/// Points `transform` at its tables on the call's device, and returns what keeps them alive.
/// Making them takes as long as a small event does on a GPU, so recent ones are kept.
std::shared_ptr<const void> attach_tables(const Call& call, Transform& transform);

}  // namespace motes::hough
