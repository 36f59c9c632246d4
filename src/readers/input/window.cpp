#include "readers/input/window.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>

#include "base/input_error.hpp"

namespace tensorpath {

std::string_view Window::peek(std::size_t size) {
  if (end_ - begin_ < size && !ended_) {
    std::memmove(buffer_.data() + 1, data(), end_ - begin_);
    end_ -= begin_ - 1;
    begin_ = 1;
    constexpr std::size_t least_read = std::size_t{64} << 10;
    const std::size_t wanted_end = std::max(1 + size, end_ + least_read);
    buffer_.resize(std::max(buffer_.size(), wanted_end + padding));
    while (end_ - begin_ < size && !ended_) {
      const std::size_t count = source_->read(buffer_.data() + end_, wanted_end - end_);
      ended_ = count == 0;
      end_ += count;
      total_bytes_ += count;
    }
    if (total_bytes_ > limit_bytes_) {
      throw InputError(fmt::format("over the limit of {} GiB unpacked", limit_bytes_ >> 30));
    }
  }
  return {data(), end_ - begin_};
}

std::optional<std::string_view> Window::line() {
  for (std::size_t wanted = 1;;) {
    const std::string_view text = peek(wanted);
    const auto length = static_cast<std::size_t>(
        std::ranges::find_if(text, [](char c) { return c == '\n' || c == '\r'; }) - text.begin());
    if (length > limits::record_bytes) throw InputError("a line is over the limit of 16 MiB");
    if (text.empty()) return std::nullopt;
    if (length < text.size() || ended_) {
      consume(std::min(length + 1, text.size()));
      return text.substr(0, length);
    }
    wanted = 2 * text.size();
  }
}

}  // namespace tensorpath
