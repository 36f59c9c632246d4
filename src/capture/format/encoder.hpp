#pragma once

#include <string>

#include "capture/format/records.hpp"

namespace tensorpath::recording {

/// Turns records into the bytes of a recording, a checked chunk at a time.
class Encoder {
 public:
  /// With `starts_file`, the bytes begin with the format's mark.
  explicit Encoder(bool starts_file = true);

  void add(const Record& record);
  /// What another encoder's take() gave.
  void add_chunks(std::string_view chunks);
  /// All bytes since the last call. They end on a whole chunk.
  std::string take();
  [[nodiscard]] std::size_t size() const { return finished_.size() + chunk_.size() + run_.size(); }

 private:
  void finish_run();
  void finish_chunk();

  std::string finished_;
  std::string chunk_;
  std::string run_;  // packed records that are not yet in the chunk
  std::int64_t last_ns_ = 0;
};

/// Encoded records as a chunk: behind their length and their hash.
std::string framed(std::string_view payload);

/// The last bytes of a recording whose process ended in good order.
std::string end_chunk();

}  // namespace tensorpath::recording
