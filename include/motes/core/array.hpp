#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <type_traits>
#include <utility>

#include "motes/core/view.hpp"

namespace motes {

/// A move-only array that keeps its memory alive. GPU memory is freed in the order of the stream
/// that it was allocated on, so that stream must outlive the array.
template <class T, int Rank>
class Array : public View<T, Rank> {
 public:
  Array() = default;

  /// `view` must lie inside `memory`, which several arrays of one result may share.
  Array(View<T, Rank> view, std::shared_ptr<void> memory)
      : View<T, Rank>(view), memory_(std::move(memory)) {}

  Array(const Array&) = delete;
  Array& operator=(const Array&) = delete;
  Array(Array&& other) noexcept { swap(other); }
  Array& operator=(Array&& other) noexcept {
    Array(std::move(other)).swap(*this);
    return *this;
  }
  ~Array() = default;

  const std::shared_ptr<void>& memory() const { return memory_; }

 private:
  void swap(Array& other) noexcept {
    std::swap<View<T, Rank>>(*this, other);
    memory_.swap(other.memory_);
  }

  std::shared_ptr<void> memory_;
};

/// Enough about an element type for an allocator to make a typed array.
struct ElementType {
  enum class Kind : std::uint8_t { boolean, integer, floating, other };

  Kind kind;
  std::size_t bytes;

  template <class T>
  static constexpr ElementType of() {
    const Kind kind = std::is_same_v<T, bool>                    ? Kind::boolean
                      : std::is_floating_point_v<T>              ? Kind::floating
                      : std::is_signed_v<T> || std::is_enum_v<T> ? Kind::integer
                                                                 : Kind::other;
    return {.kind = kind, .bytes = sizeof(T)};
  }
};

/// Supplies the memory of results.
class Allocator {
 public:
  static constexpr std::size_t alignment = 256;

  virtual ~Allocator() = default;

  /// Returns room for an array of this shape on `device`, aligned to `alignment`, that work queued
  /// on `stream` from now on may use. Called only on the thread that called motes.
  virtual std::shared_ptr<void> allocate(ElementType type, std::span<const std::int64_t> shape,
                                         Device device, CUstream_st* stream) = 0;

  template <class T, int Rank>
  Array<T, Rank> array(Extents<Rank> extents, Device device, CUstream_st* stream = nullptr) {
    auto memory = allocate(ElementType::of<T>(), extents, device, stream);
    const View<T, Rank> view(static_cast<T*>(memory.get()), extents, device);
    return {view, std::move(memory)};
  }
};

/// Cached pools: stream-ordered on a GPU; on the host of up to 1 GB, which the kernel may reclaim.
Allocator& default_allocator();

/// Hands the unused part of those pools back.
void release_cached_memory();

/// Copies in the order of `stream`. Host memory is free to use, or filled, on return.
void copy_bytes(void* to, Device to_device, const void* from, Device from_device, std::size_t bytes,
                CUstream_st* stream = nullptr);

/// A copy of `source` on `device`.
template <class T, int Rank>
Array<std::remove_const_t<T>, Rank> copy_to(Device device, const View<T, Rank>& source,
                                            CUstream_st* stream = nullptr,
                                            Allocator& allocator = default_allocator()) {
  auto copy = allocator.array<std::remove_const_t<T>, Rank>(source.extents(), device, stream);
  copy_bytes(copy.data(), device, source.data(), source.device(), source.bytes(), stream);
  return copy;
}

}  // namespace motes
