#pragma once

#include <stdexcept>

namespace motes {

/// The base of everything that motes throws.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// An argument is malformed or past a limit. The message names it and says what is accepted.
class InvalidArgument : public Error {
 public:
  using Error::Error;
};

/// The problem is well formed but has no solution.
class Infeasible : public Error {
 public:
  using Error::Error;
};

/// Host or device memory ran out. Later calls still work.
class OutOfMemory : public Error {
 public:
  using Error::Error;
};

/// The GPU is missing, unusable or failed.
class DeviceError : public Error {
 public:
  using Error::Error;
};

/// `Context::cancelled` asked the call to stop.
class Cancelled : public Error {
 public:
  using Error::Error;
};

}  // namespace motes
