// How a kernel tells the host a size or a verdict. It writes straight to pinned host memory, which
// is several microseconds quicker than a copy followed by a wait.
#pragma once

#include <cstring>
#include <type_traits>

#include "core/cuda/launch.cuh"

namespace motes::cuda {

struct alignas(128) MailSlot {
  alignas(16) unsigned char message[112];
  int posted;
};

/// The kernel's end of a Mailbox. Exactly one thread posts.
template <class Message>
struct Sender {
  MailSlot* slot;

  __device__ void post(const Message& message) const {
    *reinterpret_cast<Message*>(slot->message) = message;
    __threadfence_system();
    *static_cast<volatile int*>(&slot->posted) = 1;
  }
};

class MailboxBase {
 public:
  explicit MailboxBase(Call& call) : call_(call) {}
  MailboxBase(const MailboxBase&) = delete;
  MailboxBase& operator=(const MailboxBase&) = delete;
  ~MailboxBase();

 protected:
  MailSlot* expect_post();
  const MailSlot& wait_for_post();

 private:
  Call& call_;
  MailSlot* slot_ = nullptr;
  bool expecting_ = false;
};

template <class Message>
class Mailbox : MailboxBase {
  static_assert(std::is_trivially_copyable_v<Message> &&
                sizeof(Message) <= sizeof(MailSlot::message));

 public:
  using MailboxBase::MailboxBase;

  /// Empties the box, for one kernel to post to.
  Sender<Message> sender() { return {expect_post()}; }

  /// Waits for the message, and stays open to cancellation. The kernel may still be running after.
  Message receive() {
    Message message;
    std::memcpy(&message, wait_for_post().message, sizeof message);
    return message;
  }
};

template <class T>
__global__ void post_value(const T* value, Sender<T> sender) {
  sender.post(*value);
}

/// A value on the GPU, once the work queued so far is done.
template <class T>
T fetch(Call& call, const T* value) {
  Mailbox<T> mailbox(call);
  launch(call, post_value<T>, {.blocks = 1, .threads = 1}, value, mailbox.sender());
  return mailbox.receive();
}

}  // namespace motes::cuda
