#pragma once

#include <stdexcept>

namespace tensorpath::cuda {

/// A library that is missing, or a call into one that failed. The public interface hands it on as
/// a value.
class Failure : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

class OutOfMemory : public Failure {
 public:
  using Failure::Failure;
};

}  // namespace tensorpath::cuda
