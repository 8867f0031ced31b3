#include "core/call.hpp"

#include <ctime>

#include "core/check.hpp"
#include "core/cuda/algorithms.hpp"

namespace motes {
namespace {

/// Polling from Python takes the GIL, which can cost 5 ms if another thread holds it.
constexpr std::chrono::milliseconds poll_interval{50};

/// To a few milliseconds. The precise clock would show in the time of small calls.
std::chrono::steady_clock::time_point rough_now() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return std::chrono::steady_clock::time_point(std::chrono::seconds(now.tv_sec) +
                                               std::chrono::nanoseconds(now.tv_nsec));
}

}  // namespace

Call::Call(const Context& context, Device home)
    : context_(context),
      home_(home),
      device_(context.device.value_or(home)),
      device_scope_(device_.is_cuda() ? device_ : home),
      threads_(context.threads == 0 ? get_threads() : context.threads),
      isa_(context.isa ? *context.isa : default_isa()),
      allocator_(context.allocator != nullptr ? *context.allocator : default_allocator()) {
  require(threads_ > 0, "threads must be positive, or 0 for the default, not ", threads_);
  require(is_supported(isa_), "this CPU does not support ", name(isa_));
  if (home.is_cuda() && device_.is_cuda() && home != device_) {
    throw InvalidArgument(text("the input is on ", home.name(), " but device is ", device_.name(),
                               "; move the input there, or leave device unset"));
  }
}

bool Call::is_time_to_poll() const {
  const auto now = rough_now();
  if (next_poll_ == decltype(next_poll_){}) {
    next_poll_ = now + poll_interval;  // tiny calls never get here
  }
  return now >= next_poll_;
}

void Call::checkpoint() const {
  if ((context_.cancelled || context_.progress) && std::this_thread::get_id() == caller_ &&
      !cancelled_ && is_time_to_poll()) {
    if (context_.progress) context_.progress(progress_.load(std::memory_order_relaxed));
    if (context_.cancelled && context_.cancelled()) {
      cancelled_ = true;
      if (stop_.cleared) cuda::raise_flag(stop_.word.get(), stop_.cleared);
    }
    has_polled_ = true;
    next_poll_ = rough_now() + poll_interval;
  }
  if (cancelled_) throw Cancelled("the call was cancelled");
}

int64_t Call::read(const int64_t* value) {
  if constexpr (built_with_cuda) {
    if (on_gpu()) return cuda::read(*this, value);
  }
  return *value;
}

const int* Call::stop_flag() {
  if (!stop_.word) {
    const auto word = scratch<int>(1);
    stop_.word = {word.memory(), word.data()};
    cuda::fill_bytes(word.data(), 0, word.bytes(), stream());
    if (!cuda::is_capturing(stream())) stop_.cleared = cuda::record_event(stream());
  }
  return stop_.word.get();
}

}  // namespace motes
