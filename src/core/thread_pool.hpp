#pragma once

#include <cstdint>
#include <functional>

namespace motes {

/// `worker` is below the thread count, and no two tasks run with the same one at the same time.
using Task = std::function<void(std::int64_t task, int worker)>;

/// Runs tasks 0 to count − 1 on up to `threads` threads, of which the caller is worker 0. While the
/// caller waits for others it calls `idle` now and then. The first exception from either skips the
/// tasks that have not started, and is rethrown once the rest have ended.
void run_on_pool(std::int64_t count, int threads, const Task& task,
                 const std::function<void()>& idle);

}  // namespace motes
