// Relaxed atomics for code that runs on the host and on the GPU. Each returns the old value.
#pragma once

#include <type_traits>

#include "core/portable.hpp"

namespace motes {

MOTES_SHARED int64_t atomic_add(int64_t* total, int64_t value) {
#ifdef __CUDA_ARCH__
  return static_cast<int64_t>(atomicAdd(reinterpret_cast<unsigned long long*>(total),
                                        static_cast<unsigned long long>(value)));
#else
  return __atomic_fetch_add(total, value, __ATOMIC_RELAXED);
#endif
}

MOTES_SHARED int32_t atomic_add(int32_t* total, int32_t value) {
#ifdef __CUDA_ARCH__
  return atomicAdd(total, value);
#else
  return __atomic_fetch_add(total, value, __ATOMIC_RELAXED);
#endif
}

/// Stores `desired` if the value is `expected`.
template <class T>
MOTES_SHARED T atomic_replace(T* address, std::type_identity_t<T> expected,
                              std::type_identity_t<T> desired) {
#ifdef __CUDA_ARCH__
  using Word = std::conditional_t<sizeof(T) == 4, int, unsigned long long>;
  return static_cast<T>(atomicCAS(reinterpret_cast<Word*>(address), static_cast<Word>(expected),
                                  static_cast<Word>(desired)));
#else
  __atomic_compare_exchange_n(address, &expected, desired, false, __ATOMIC_RELAXED,
                              __ATOMIC_RELAXED);
  return expected;
#endif
}

/// Stores `value` if it is greater.
MOTES_SHARED int64_t atomic_raise(int64_t* address, int64_t value) {
#ifdef __CUDA_ARCH__
  return atomicMax(reinterpret_cast<long long*>(address), value);
#else
  int64_t seen = __atomic_load_n(address, __ATOMIC_RELAXED);
  for (int64_t expected = value; seen < value && seen != expected;) {
    expected = seen;
    seen = atomic_replace(address, expected, value);
  }
  return seen;
#endif
}

MOTES_SHARED int32_t atomic_load(const int32_t* address) {
#ifdef __CUDA_ARCH__
  return *static_cast<const volatile int32_t*>(address);
#else
  return __atomic_load_n(address, __ATOMIC_RELAXED);
#endif
}

MOTES_SHARED void atomic_store(int32_t* address, int32_t value) {
#ifdef __CUDA_ARCH__
  *static_cast<volatile int32_t*>(address) = value;
#else
  __atomic_store_n(address, value, __ATOMIC_RELAXED);
#endif
}

}  // namespace motes
