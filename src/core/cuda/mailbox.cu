#include <atomic>
#include <chrono>
#include <mutex>
#include <vector>

#include "core/cuda/launch.cuh"
#include "core/cuda/mailbox.cuh"

namespace motes::cuda {
namespace {

using namespace std::chrono_literals;

/// Pinning memory is slow, so slots are pinned by the page and then reused for ever.
class SlotStore {
 public:
  MailSlot* take(const Call& call) {
    std::unique_lock lock(mutex_);
    if (spare_.empty()) {
      lock.unlock();
      call.await_long_kernels();  // as pinning may, but cancellably
      lock.lock();
      constexpr int per_page = 4096 / sizeof(MailSlot);
      MailSlot* page = nullptr;
      check(cudaHostAlloc(&page, per_page * sizeof(MailSlot),
                          cudaHostAllocMapped | cudaHostAllocPortable),
            "pinning host memory");
      for (int i = 0; i < per_page; ++i) spare_.push_back(page + i);
    }
    MailSlot* slot = spare_.back();
    spare_.pop_back();
    return slot;
  }

  void give_back(MailSlot* slot) {
    const std::scoped_lock lock(mutex_);
    spare_.push_back(slot);
  }

 private:
  std::mutex mutex_;
  std::vector<MailSlot*> spare_;
};

SlotStore& slots() {
  static auto* store = new SlotStore;
  return *store;
}

}  // namespace

MailboxBase::~MailboxBase() {
  // After an exception a kernel may yet post, which must not reach the slot's next user.
  if (expecting_) static_cast<void>(cudaStreamSynchronize(call_.stream()));
  if (slot_ != nullptr) slots().give_back(slot_);
}

MailSlot* MailboxBase::expect_post() {
  require_not_capturing(call_.stream());
  if (slot_ == nullptr) slot_ = slots().take(call_);
  std::atomic_ref(slot_->posted) = 0;
  expecting_ = true;
  return slot_;
}

const MailSlot& MailboxBase::wait_for_post() {
  const auto posted = [&] { return std::atomic_ref(slot_->posted).load() != 0; };
  for (const Waiter waiter(call_); !posted();) {
    if (waiter.waited() > 200us && waiter.is_done(cudaStreamQuery(call_.stream())) && !posted()) {
      throw DeviceError("a kernel ended without reporting");
    }
  }
  expecting_ = false;
  call_.checkpoint();
  return *slot_;
}

}  // namespace motes::cuda
