#pragma once

#include <string>

// NVRTC, loaded on first use. It needs no GPU. Both functions throw a Failure.
namespace tensorpath::cuda {

/// Such as "NVRTC 12.9".
std::string compiler_version();

/// Machine code for one architecture, given as the compute capability times ten.
std::string compile(const std::string& source, int architecture);

/// Everything that decides what compile() returns.
std::string compilation_key(const std::string& source, int architecture);

}  // namespace tensorpath::cuda
