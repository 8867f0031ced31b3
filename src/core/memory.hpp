#pragma once

#include <memory>
#include <vector>

#include "core/call.hpp"

namespace motes {

/// Linux may grant more memory than it has, and kill the process once that is used.
bool fits_in_host_memory(double bytes);

/// An aligned host buffer that only grows, keeps its contents when it does, and is never cleared.
template <class T>
class Growing {
 public:
  T* at_least(int64_t count) {
    if (count > items_.size()) [[unlikely]] {
      auto larger = default_allocator().array<T, 1>({count + count / 2}, Device::cpu());
      std::ranges::copy(items_, larger.begin());
      items_ = std::move(larger);
    }
    return items_.data();
  }

 private:
  Array<T, 1> items_;
};

/// Owns the arrays behind a structure of plain pointers.
class Holdings {
 public:
  template <class T>
  T* allocate(const Call& call, int64_t count) {
    return keep(call.scratch<T>(count));
  }

  template <class T, int Rank>
  T* keep(const Array<T, Rank>& array) {
    memory_.push_back(array.memory());
    return array.data();
  }

  void keep_copies_of(Call& call) {
    for (auto& copy : call.take_copies()) memory_.push_back(std::move(copy));
  }

 private:
  std::vector<std::shared_ptr<void>> memory_;
};

}  // namespace motes
