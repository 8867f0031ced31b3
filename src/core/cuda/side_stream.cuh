#pragma once

#include <memory>

#include "core/cuda/launch.cuh"

namespace motes::cuda {

/// A stream that starts after an event, and is waited for at its end.
class SideStream {
 public:
  explicit SideStream(const Event& start) {
    cudaStream_t stream = nullptr;
    check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "creating a stream");
    stream_.reset(stream);
    check(cudaStreamWaitEvent(stream, start.get()), "waiting for an event");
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
