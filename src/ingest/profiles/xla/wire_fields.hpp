#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "core/base/varint.hpp"

namespace tensorpath::xla {

/// One field of a message of Protocol Buffers, whose library the main program does not load.
struct WireField {
  std::uint64_t tag = 0;
  std::uint64_t number = 0;  ///< Of a varint.
  std::string_view bytes;    ///< Of any other.
};

/// Takes one off the front; nothing if the message is at its end, cut off or damaged.
inline std::optional<WireField> take_field(std::string_view& message) {
  constexpr std::uint64_t varint = 0;
  constexpr std::uint64_t fixed64 = 1;
  constexpr std::uint64_t delimited = 2;
  constexpr std::uint64_t fixed32 = 5;
  std::string_view rest = message;
  const std::uint64_t key = take_varint(rest).value_or(0);
  const std::uint64_t wire = key & 7;
  std::optional<std::uint64_t> value;
  if (wire == varint || wire == delimited) value = take_varint(rest);
  if (wire == fixed64 || wire == fixed32) value = wire == fixed64 ? 8 : 4;
  if (key >> 3 == 0 || !value || (wire != varint && *value > rest.size())) return std::nullopt;
  const std::size_t length = wire == varint ? 0 : *value;
  message = rest.substr(length);
  return WireField{key >> 3, wire == varint ? *value : 0, rest.substr(0, length)};
}

/// The last of that tag, or an empty one.
inline WireField field_of(std::string_view message, std::uint64_t tag) {
  WireField found;
  while (const std::optional<WireField> field = take_field(message)) {
    if (field->tag == tag) found = *field;
  }
  return found;
}

}  // namespace tensorpath::xla
