// Host memory. The kernel takes longer to hand out fresh pages than most engines take to fill them,
// so large blocks are in huge pages, and the last few that were freed are used again.
#pragma once

#include <cstddef>
#include <memory>

namespace motes {

/// Aligned to `Allocator::alignment`, and not cleared.
std::shared_ptr<void> allocate_on_host(std::size_t bytes);

void trim_host_pool();

}  // namespace motes
