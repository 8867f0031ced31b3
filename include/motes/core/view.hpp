#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <ranges>
#include <type_traits>

#include "motes/core/device.hpp"

namespace motes {

template <int Rank>
using Extents = std::type_identity_t<std::array<std::int64_t, Rank>>;

template <int Rank>
constexpr std::int64_t element_count(const Extents<Rank>& extents) {
  std::int64_t count = 1;
  for (const std::int64_t extent : extents) count *= extent;
  return count;
}

namespace detail {

template <class Range>
using ElementOf = std::remove_reference_t<std::ranges::range_reference_t<Range>>;

template <class Range, class T>
concept RangeOf =
    std::ranges::contiguous_range<Range> && std::is_convertible_v<ElementOf<Range> (*)[], T (*)[]>;

template <class Range>
inline constexpr std::size_t row_length = std::tuple_size_v<std::ranges::range_value_t<Range>>;

template <class Range, class T>
concept RangeOfRows = std::ranges::contiguous_range<Range> && RangeOf<ElementOf<Range>&, T> &&
                      requires { std::tuple_size<std::ranges::range_value_t<Range>>::value; };

}  // namespace detail

/// A contiguous, row-major array that somebody else owns, on any device.
template <class T, int Rank>
class View {
 public:
  constexpr View() = default;

  constexpr View(T* data, Extents<Rank> extents, Device device = {})
      : data_(data), extents_(extents), device_(device) {}

  /// Views a host vector, span or array.
  template <detail::RangeOf<T> Range>
    requires(Rank == 1 && !requires(Range range) { range.device(); })
  constexpr View(Range&& range) : View(std::ranges::data(range), {std::ranges::ssize(range)}) {}

  /// Views host rows of a fixed length, such as `std::vector<std::array<float, 3>>`.
  template <detail::RangeOfRows<T> Range>
    requires(Rank == 2)
  constexpr View(Range&& rows)
      : View(std::ranges::empty(rows) ? nullptr : std::ranges::data(rows)->data(),
             {std::ranges::ssize(rows), detail::row_length<Range>}) {}

  template <class Mutable>
    requires std::is_same_v<const Mutable, T>
  constexpr View(const View<Mutable, Rank>& other)
      : View(other.data(), other.extents(), other.device()) {}

  constexpr T* data() const { return data_; }
  constexpr const Extents<Rank>& extents() const { return extents_; }
  constexpr std::int64_t extent(int axis) const { return extents_[axis]; }
  constexpr std::int64_t size() const { return element_count<Rank>(extents_); }
  constexpr std::size_t bytes() const { return size() * sizeof(T); }
  constexpr bool empty() const { return size() == 0; }
  constexpr Device device() const { return device_; }

  // Elements can be read only by code that runs on `device()`.
  constexpr T* begin() const { return data_; }
  constexpr T* end() const { return data_ + size(); }
  constexpr T& operator[](std::int64_t flat_index) const { return data_[flat_index]; }
  constexpr T& operator()(std::int64_t row, std::int64_t column) const
    requires(Rank == 2)
  {
    return data_[row * extents_[1] + column];
  }

 private:
  T* data_ = nullptr;
  Extents<Rank> extents_{};
  Device device_;
};

}  // namespace motes
