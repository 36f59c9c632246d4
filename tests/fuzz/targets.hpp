#pragma once

#include <string_view>

// Each runs a reader, the rules and every report on arbitrary bytes, and aborts if the result is
// inconsistent. Each returns whether the bytes were read as a profile.
namespace tensorpath::fuzz {

bool any_input(std::string_view bytes);
bool pytorch_trace(std::string_view bytes);
bool tables(std::string_view bytes);  ///< nvprof's and Nsight Systems'.
bool database(std::string_view bytes);
/// The bytes are the records of one chunk.
bool recording_chunk(std::string_view bytes);
bool cubin(std::string_view bytes);

}  // namespace tensorpath::fuzz
