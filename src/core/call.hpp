#pragma once

#include <atomic>
#include <chrono>
#include <memory>
#include <thread>
#include <utility>
#include <vector>

#include "core/cuda/runtime.hpp"
#include "core/float_environment.hpp"
#include "core/portable.hpp"
#include "core/thread_pool.hpp"
#include "motes/core.hpp"

namespace motes {

/// One call of an engine: its context with the defaults filled in, and the services that every
/// back end needs. `home` is where the input lives and the results go.
class Call {
 public:
  Call(const Context& context, Device home);

  bool on_gpu() const { return device_.is_cuda(); }
  Device device() const { return device_; }
  CUstream_st* stream() const { return context_.stream; }
  int threads() const { return threads_; }
  Isa isa() const { return isa_; }

  /// A context for a part of this call that runs on the host.
  Context context_for_host() const {
    return {.threads = threads_,
            .isa = isa_,
            .cancelled = context_.cancelled,
            .progress = context_.progress};
  }

  /// A context for a call of another engine, on scratch memory where this one runs.
  Context context_for_part() const {
    return {.stream = stream(), .threads = threads_, .isa = isa_, .cancelled = context_.cancelled};
  }

  /// `view` where the work runs. Any copy lasts as long as the call.
  template <class T, int Rank>
  View<const T, Rank> input(View<const T, Rank> view) {
    return stage(device_, view);
  }

  template <class T, int Rank>
  View<const T, Rank> on_host(View<const T, Rank> view) {
    return stage(Device::cpu(), view);
  }

  /// A number where the work runs, once the work so far is done. The wait is open to cancellation.
  int64_t read(const int64_t* value);

  /// Hands over the copies made so far, for objects that outlive the call.
  std::vector<std::shared_ptr<void>> take_copies() { return std::exchange(staged_, {}); }

  /// Uninitialised memory where the work runs. Any thread may ask for it.
  template <class T>
  Array<T, 1> scratch(int64_t count) const {
    return default_allocator().array<T, 1>({count}, device_, stream());
  }

  /// Uninitialised memory where the work runs, for an array that `deliver` will hand over.
  template <class T, int Rank = 1>
  Array<T, Rank> result(Extents<Rank> extents) const {
    return result_on<T, Rank>(device_, extents);
  }

  template <class T, int Rank = 1>
  Array<T, Rank> result_on(Device device, Extents<Rank> extents) const {
    Allocator& allocator = device == home_ ? allocator_ : default_allocator();
    return allocator.array<T, Rank>(extents, device, stream());
  }

  /// A result that starts as a copy of host values.
  template <class T>
  Array<T, 1> result_from(View<const T, 1> values) const {
    auto array = result<T>(values.extents());
    copy_bytes(array.data(), device_, values.data(), values.device(), values.bytes(), stream());
    return array;
  }

  bool uses_host_for_results() const { return !device_.is_cuda() || !home_.is_cuda(); }

  /// Moves results to where the input lives.
  template <class... Arrays>
  void deliver(Arrays&... arrays) const {
    // Kernels that outlive their call cannot be stopped, so a slow call sees them out.
    if (!home_.is_cuda() || has_polled_) await_long_kernels();
    const auto move_home = [&](auto& array) {
      if (array.data() != nullptr && array.device() != home_) {
        array = copy_to(home_, array, stream(), allocator_);
      }
    };
    (move_home(arrays), ...);
  }

  /// Runs `task(range, worker)` over [0, count) in ranges of `grain`, with a checkpoint before
  /// each.
  template <class Function>
  void parallel_ranges(int64_t count, int64_t grain, int threads, Function&& task) {
    const auto run_range = [&](int64_t index, int worker) {
      checkpoint();
      task(Range<int64_t>{index * grain, std::min(count, (index + 1) * grain)}, worker);
    };
    run_on_pool(ceil_div(count, grain), threads, std::cref(run_range), [this] { checkpoint(); });
  }

  template <class Function>
  void parallel_ranges(int64_t count, int64_t grain, Function&& task) {
    parallel_ranges(count, grain, threads_, task);
  }

  /// Runs `task(index, worker)` for each index below `count`.
  template <class Function>
  void parallel_for(int64_t count, Function&& task) {
    parallel_ranges(count, 1, [&](Range<int64_t> range, int worker) { task(range.begin, worker); });
  }

  /// Reports progress, and throws Cancelled if the caller wants that. Any thread may call it.
  void checkpoint() const;
  void checkpoint(double share_done) {
    set_progress(share_done);
    checkpoint();
  }
  void set_progress(double share) { progress_.store(share, std::memory_order_relaxed); }

  /// A word on the GPU that becomes nonzero on cancellation, for long kernels to poll.
  const int* stop_flag();
  /// For a part of `whole` that has a call of its own.
  void share_stop_flag(const Call& whole) { stop_ = whole.stop_; }

  /// If any kernel was given the flag, waits for the stream, open to cancellation. It goes before
  /// whatever would wait deaf to that, such as a copy to the host.
  void await_long_kernels() const {
    if (stop_.cleared) cuda::wait_for_stream(*this);
  }

 private:
  struct StopFlag {
    std::shared_ptr<int> word;
    /// Until then, earlier work may own the word. Null while a graph is captured, as nothing runs.
    cuda::Event cleared;
  };

  bool is_time_to_poll() const;

  template <class T, int Rank>
  View<const T, Rank> stage(Device device, View<const T, Rank> view) {
    if (view.device() == device) return view;
    if (!device.is_cuda()) await_long_kernels();
    const auto copy = copy_to(device, view, stream());
    staged_.push_back(copy.memory());
    return copy;
  }

  DefaultFloatEnvironment float_environment_;
  const Context& context_;
  Device home_;
  Device device_;
  cuda::DeviceScope device_scope_;
  int threads_;
  Isa isa_;
  Allocator& allocator_;
  std::vector<std::shared_ptr<void>> staged_;
  StopFlag stop_;

  std::thread::id caller_ = std::this_thread::get_id();
  mutable std::chrono::steady_clock::time_point next_poll_;
  mutable bool has_polled_ = false;
  std::atomic<double> progress_ = 0;
  mutable std::atomic<bool> cancelled_ = false;
};

}  // namespace motes
