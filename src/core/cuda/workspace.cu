#include <map>
#include <mutex>

#include "core/cuda/launch.cuh"
#include "core/cuda/workspace.hpp"

namespace motes::cuda {

void* stream_workspace(const Call& call) {
  constexpr std::size_t most_streams = 256;
  if (is_capturing(call.stream())) return nullptr;
  unsigned long long stream = 0;  // unlike its address, never used again
  check(cudaStreamGetId(call.stream(), &stream), "inspecting the stream");

  // Never freed, since their streams may be gone by then.
  static auto& workspaces =
      *new std::map<std::pair<int, unsigned long long>, std::shared_ptr<void>>;
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  const std::pair key(call.device().index, stream);
  if (const auto found = workspaces.find(key); found != workspaces.end())
    return found->second.get();
  if (workspaces.size() == most_streams) return nullptr;
  const auto zeros = zeroed_scratch<std::byte>(call, workspace_bytes);
  return workspaces.emplace(key, zeros.memory()).first->second.get();
}

}  // namespace motes::cuda
