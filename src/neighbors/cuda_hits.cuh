// What a warp does with the hits of its queries, which come a batch of 32 candidates at a time.
#pragma once

#include "core/cuda/warp.cuh"
#include "neighbors/columns.hpp"

namespace motes::search {

using namespace cuda;

/// The count notes each warp's batches, so that the filling need not search again.
struct Logbook {
  /// Enough for about a hundred neighbours each.
  static constexpr int room = 24;

  struct Batch {
    int32_t images[warp_size];
    unsigned hits[warp_size];
  };

  Batch* batches;  // (warps, room); null if none are noted
  int* lengths;    // above `room` for a warp that must search again

  __device__ Batch* own_batches() const { return batches + warp_in_grid() * room; }
};

/// Counts a lane's hits.
template <class T>
class HitCounter {
 public:
  static constexpr int blocks_per_multiprocessor = 16;
  struct Storage {};
  using Output = int32_t*;

  __device__ HitCounter(Storage&, const Output& counts, const Logbook& log)
      : counts_(counts), log_(log) {}

  __device__ bool start(int32_t) { return true; }
  __device__ bool replay(bool, int32_t*) { return false; }

  __device__ void add_image(int32_t) {
    ++count_;
    logged_ = Logbook::room + 1;
  }

  __device__ void add_batch(unsigned hits, const int32_t* images) {
    count_ += __popc(hits);
    if (log_.batches == nullptr || !any_lane(hits != 0) || logged_++ >= Logbook::room) return;
    Logbook::Batch& batch = log_.own_batches()[logged_ - 1];
    batch.images[lane_index()] = images[lane_index()];
    batch.hits[lane_index()] = hits;
  }

  __device__ void end_group() {}

  __device__ void finish(bool is_active, int32_t row) {
    if (is_active) counts_[row] = count_;
    if (log_.batches != nullptr) log_.lengths[warp_in_grid()] = warp_max(logged_);
  }

 private:
  const Output& counts_;
  const Logbook& log_;
  int32_t count_ = 0;
  int logged_ = 0;
};

/// Writes a lane's hits so that the warp's stores are coalesced. A crowded batch goes out at once,
/// a row at a time; the few hits of other batches are queued in shared memory first.
template <class T>
class HitWriter {
  static constexpr int queue_length = 64;
  static constexpr int crowded_batch = 10 * warp_size;

 public:
  static constexpr int blocks_per_multiprocessor = 10;

  struct alignas(16) Order {
    int32_t* row;
    unsigned amount;  // a count, or a mask of hits
  };
  struct Storage {
    Order orders[warp_size];
    int32_t queues[warp_size][queue_length + 1];
  };
  using Output = PairSink<T>;

  __device__ HitWriter(Storage& storage, const Output& sink, const Logbook& log)
      : storage_(storage), sink_(sink), log_(log) {}

  __device__ bool start(int32_t row) {
    if (!sink_.rows.contains(row)) return false;
    const Range entries = sink_.entries_of(row);
    next_ = sink_.indices + entries.begin;
    room_ = static_cast<int32_t>(entries.size());
    return room_ > 0;
  }

  /// Writes the warp's hits from the logbook, if they are all there. `images` is room for a batch.
  __device__ bool replay(bool is_active, int32_t* images) {
    if (log_.batches == nullptr) return false;
    const int length = log_.lengths[warp_in_grid()];
    if (length > Logbook::room) return false;
    const auto load = [&](int index) {
      const Logbook::Batch& batch = log_.own_batches()[index];
      return index < length
                 ? std::pair(__ldcs(batch.images + lane_index()), __ldcs(batch.hits + lane_index()))
                 : std::pair(0, 0U);
    };
    auto next = load(0);
    for (int index = 0; index < length; ++index) {
      const auto [image, hits] = std::exchange(next, load(index + 1));
      __syncwarp();
      images[lane_index()] = image;
      __syncwarp();
      add_batch(is_active ? hits : 0, images);
    }
    end_group();
    return true;
  }

  __device__ void add_image(int32_t image) {
    if (room_-- > 0) *next_++ = image;
  }

  __device__ void add_batch(unsigned hits, const int32_t* images) {
    while (__popc(hits) > room_) hits &= hits - 1;  // only when a capacity cuts the row short
    const int count = __popc(hits);
    room_ -= count;
    if (warp_sum(count) >= crowded_batch) {
      const int32_t image = images[lane_index()];
      const unsigned own_bit = 1U << lane_index();
      write_rows(hits, count, [&](int, Order order) {
        if ((order.amount & own_bit) != 0) order.row[__popc(order.amount & (own_bit - 1))] = image;
      });
      return;
    }
    if (any_lane(queued_ + count > queue_length)) end_group();
    int32_t* slot = &storage_.queues[lane_index()][queued_];
    queued_ += count;
    // From both ends at once, so that two loads are in flight. A middle hit is written twice.
    for (int32_t* last = slot + count - 1; hits != 0; ++slot, --last) {
      const int highest = 31 - __clz(static_cast<int>(hits));
      const int32_t low = images[lowest_bit(hits)];
      const int32_t high = images[highest];
      hits &= (hits - 1) & ~(1U << highest);
      *slot = low;
      *last = high;
    }
  }

  __device__ void end_group() {
    write_rows(queued_, queued_, [&](int owner, Order order) {
#pragma unroll
      for (int first = 0; first < queue_length; first += warp_size) {
        const unsigned i = first + lane_index();
        if (i < order.amount) order.row[i] = storage_.queues[owner][i];
      }
    });
    queued_ = 0;
  }

  __device__ void finish(bool, int32_t) {}

 private:
  template <class Write>
  __device__ void write_rows(unsigned amount, int count, Write write) {
    storage_.orders[lane_index()] = {next_, amount};
    next_ += count;
    __syncwarp();
#pragma unroll 8
    for (int owner = 0; owner < warp_size; ++owner) write(owner, storage_.orders[owner]);
    __syncwarp();
  }

  Storage& storage_;
  const PairSink<T>& sink_;
  const Logbook& log_;
  int32_t* next_ = nullptr;
  int32_t room_ = 0;
  int queued_ = 0;
};

}  // namespace motes::search
