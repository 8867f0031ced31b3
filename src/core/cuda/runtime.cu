#include <pthread.h>

#include <atomic>
#include <cstring>
#include <map>
#include <mutex>
#include <set>
#include <vector>

#include "core/check.hpp"
#include "core/cuda/launch.cuh"
#include "core/cuda/side_stream.cuh"

namespace motes::cuda {
namespace {

/// CUDA cannot be used, even to free memory, in a child forked after its first use.
std::atomic<bool> forked_after_use = false;

struct Parcel {
  char bytes[2048];
};

__global__ void unpack(const __grid_constant__ Parcel parcel, char* to, std::size_t length) {
  for (std::size_t i = threadIdx.x; i < length; i += blockDim.x) to[i] = parcel.bytes[i];
}

struct DeviceState {
  std::once_flag once;
  std::atomic<bool> ready = false;
  DeviceLimits limits{};
  cudaMemPool_t pool = nullptr;
};

const Availability& availability_at_first_use() {
  static const Availability found = []() -> Availability {
    int count = 0;
    const cudaError_t status = cudaGetDeviceCount(&count);
    if (status == cudaSuccess && count > 0) {
      pthread_atfork(nullptr, nullptr, [] { forked_after_use = true; });
      return {.count = count};
    }
    static_cast<void>(cudaGetLastError());
    int driver = 0;
    static_cast<void>(cudaDriverGetVersion(&driver));
    if (driver == 0) return {.why_none = "no GPU was found: no NVIDIA driver is installed"};
    if (status == cudaErrorInsufficientDriver) {
      return {.why_none = text("the NVIDIA driver supports CUDA ", driver / 1000,
                               ", but motes was built for CUDA ", CUDART_VERSION / 1000)};
    }
    if (status == cudaErrorInitializationError) {
      return {.why_none = "CUDA failed to start; after a fork, use the 'spawn' start method"};
    }
    return {.why_none = text("no GPU was found: ", cudaGetErrorString(status))};
  }();
  return found;
}

void require_gpu() {
  if (forked_after_use || availability_at_first_use().count == 0) {
    throw DeviceError(availability().why_none);
  }
}

/// Never destroyed, because results may be freed after main() returns.
std::vector<DeviceState>& device_states() {
  static auto* states = new std::vector<DeviceState>(availability_at_first_use().count);
  return *states;
}

DeviceState& state_of(Device device) {
  DeviceState& state = device_states()[device.index];
  std::call_once(state.once, [&] {
    const auto attribute = [&](cudaDeviceAttr which) {
      int value = 0;
      check(cudaDeviceGetAttribute(&value, which, device.index), "reading the GPU's limits");
      return value;
    };
    cudaFuncAttributes code{};
    check(cudaFuncGetAttributes(&code, unpack), "loading the code for this GPU");
    state.limits = {.multiprocessors = attribute(cudaDevAttrMultiProcessorCount),
                    .shared_bytes_per_block = attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin),
                    .starts_early = code.ptxVersion >= 90};

    // Our own pool, so that keeping its memory cached changes nothing for other libraries.
    cudaMemPoolProps properties{};
    properties.allocType = cudaMemAllocationTypePinned;
    properties.location = {.type = cudaMemLocationTypeDevice, .id = device.index};
    check(cudaMemPoolCreate(&state.pool, &properties), "creating a memory pool");
    uint64_t keep = unbounded<uint64_t>;
    check(cudaMemPoolSetAttribute(state.pool, cudaMemPoolAttrReleaseThreshold, &keep),
          "creating a memory pool");
    state.ready = true;
  });
  return state;
}

}  // namespace

void check(cudaError_t status, const char* doing) {
  if (status == cudaSuccess) return;
  static_cast<void>(cudaGetLastError());  // so that the next call does not inherit it
  const std::string message = text("CUDA failed while ", doing, ": ", cudaGetErrorString(status));
  if (status == cudaErrorMemoryAllocation) throw OutOfMemory(message);
  throw DeviceError(message);
}

Availability availability() {
  if (forked_after_use) {
    return {.why_none = "the GPU cannot be used after a fork; use the 'spawn' start method"};
  }
  return availability_at_first_use();
}

int current_device() {
  require_gpu();
  int index = 0;
  check(cudaGetDevice(&index), "finding the current GPU");
  return index;
}

int DeviceScope::enter(int index) {
  const int previous = current_device();
  if (previous == index) return unchanged;
  const int count = availability_at_first_use().count;
  if (index < 0 || index >= count) {
    throw DeviceError(text("there is no cuda:", index, "; the last GPU is cuda:", count - 1));
  }
  check(cudaSetDevice(index), "selecting a GPU");
  return previous;
}

void DeviceScope::leave(int previous) noexcept { static_cast<void>(cudaSetDevice(previous)); }

const DeviceLimits& limits(Device device) { return state_of(device).limits; }

bool Waiter::is_done(cudaError_t status) const {
  using namespace std::chrono_literals;
  if (status == cudaSuccess) return true;
  if (status != cudaErrorNotReady) check(status, "running");
  call_.checkpoint();
  if (waited() > 20ms) std::this_thread::sleep_for(100us);  // too short to matter by now
  return false;
}

void wait_for_stream(const Call& call) {
  require_not_capturing(call.stream());
  const Event queued = record_event(call.stream());  // other threads may keep the stream busy
  for (const Waiter waiter(call); !waiter.is_done(cudaEventQuery(queued.get()));) {
  }
}

void prepare_to_launch(const Call& call, const void* kernel) {
  static std::mutex mutex;
  static std::set<std::pair<const void*, int>> launched;
  const std::pair key{kernel, call.device().index};
  std::unique_lock lock(mutex);
  if (launched.contains(key)) return;
  lock.unlock();
  call.await_long_kernels();
  lock.lock();
  launched.insert(key);  // only now, since a cancelled wait leaves the kernel unloaded
}

int unlock_shared_memory(const void* kernel, Device device) {
  static std::mutex mutex;
  static std::map<std::pair<const void*, int>, int> unlocked;
  const std::scoped_lock lock(mutex);
  int& bytes = unlocked[{kernel, device.index}];
  if (bytes == 0) {
    cudaFuncAttributes attributes{};
    check(cudaFuncGetAttributes(&attributes, kernel), "loading a kernel");
    const int spare =
        limits(device).shared_bytes_per_block - static_cast<int>(attributes.sharedSizeBytes);
    check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, spare),
          "reserving shared memory");
    bytes = spare;
  }
  return bytes;
}

std::shared_ptr<void> allocate(std::size_t bytes, Device device, CUstream_st* stream) {
  const DeviceScope scope(device);
  void* data = nullptr;
  const cudaError_t status = cudaMallocFromPoolAsync(&data, bytes, state_of(device).pool, stream);
  if (status != cudaSuccess) check(status, text("allocating ", bytes, " bytes").c_str());
  return {data, [device, stream](void* memory) noexcept {
            if (forked_after_use) return;
            // Errors are dropped: at exit the runtime may already be gone.
            int previous = device.index;
            static_cast<void>(cudaGetDevice(&previous));
            if (previous != device.index) static_cast<void>(cudaSetDevice(device.index));
            static_cast<void>(cudaFreeAsync(memory, stream));
            if (previous != device.index) static_cast<void>(cudaSetDevice(previous));
          }};
}

void trim_pools() {
  if (forked_after_use) return;
  for (const DeviceState& state : device_states()) {
    if (state.ready) check(cudaMemPoolTrimTo(state.pool, 0), "releasing memory");
  }
}

void copy(void* to, const void* from, std::size_t bytes, CUstream_st* stream) {
  check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream), "copying");
}

bool is_capturing(CUstream_st* stream) {
  cudaStreamCaptureStatus status{};
  check(cudaStreamIsCapturing(stream, &status), "inspecting the stream");
  return status != cudaStreamCaptureStatusNone;
}

void upload(void* to, const void* from, std::size_t bytes, CUstream_st* stream) {
  if (bytes > sizeof(Parcel) && !is_capturing(stream)) {
    copy(to, from, bytes, stream);
    synchronize(stream);
    return;
  }
  for (std::size_t done = 0; done < bytes; done += sizeof(Parcel)) {
    const std::size_t length = std::min(sizeof(Parcel), bytes - done);
    Parcel parcel{};
    std::memcpy(parcel.bytes, static_cast<const char*>(from) + done, length);
    unpack<<<1, 256, 0, stream>>>(parcel, static_cast<char*>(to) + done, length);
    check(cudaGetLastError(), "copying");
  }
}

void fill_bytes(void* to, int byte, std::size_t bytes, CUstream_st* stream) {
  check(cudaMemsetAsync(to, byte, bytes, stream), "clearing memory");
}

void require_not_capturing(CUstream_st* stream) {
  require(!is_capturing(stream),
          "this call waits for the GPU, so it cannot be captured in a CUDA graph");
}

void synchronize(CUstream_st* stream) { check(cudaStreamSynchronize(stream), "running"); }

Event record_event(CUstream_st* stream) {
  cudaEvent_t created = nullptr;
  check(cudaEventCreateWithFlags(&created, cudaEventDisableTiming), "creating an event");
  Event event(created, cudaEventDestroy);
  check(cudaEventRecord(created, stream), "recording an event");
  return event;
}

void raise_flag(int* flag, const Event& cleared) {
  const SideStream side(cleared);
  const int raised = 1;
  // Unlike a memset, a copy needs no free multiprocessor.
  copy(flag, &raised, sizeof raised, side.get());
}

}  // namespace motes::cuda
