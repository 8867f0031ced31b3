#pragma once

#include <memory>

#include "core/cuda/launch.cuh"

namespace motes::cuda {

/// A stream that starts after the work that a call has queued so far, and is waited for at its end.
class SideStream {
 public:
  explicit SideStream(const Call& call) {
    cudaStream_t stream = nullptr;
    check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "creating a stream");
    stream_.reset(stream);
    cudaEvent_t fork = nullptr;
    check(cudaEventCreateWithFlags(&fork, cudaEventDisableTiming), "creating an event");
    const std::unique_ptr<CUevent_st, cudaError_t (*)(cudaEvent_t)> owner(fork, cudaEventDestroy);
    check(cudaEventRecord(fork, call.stream()), "recording an event");
    check(cudaStreamWaitEvent(stream, fork), "waiting for an event");
  }

  cudaStream_t get() const { return stream_.get(); }

 private:
  struct Finish {
    void operator()(cudaStream_t stream) const {
      static_cast<void>(cudaStreamSynchronize(stream));
      static_cast<void>(cudaStreamDestroy(stream));
    }
  };

  std::unique_ptr<CUstream_st, Finish> stream_;
};

}  // namespace motes::cuda
