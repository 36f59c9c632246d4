#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <vector>

#include "calls.hpp"

// Paths and rendered reports cross as bytes, since they may not be UTF-8.
namespace tensorpath::python {

/// The one list of what render() takes.
inline constexpr auto report_formats = std::to_array<std::pair<std::string_view, Format>>({
    {"text", Format::text},
    {"json", Format::json},
    {"markdown", Format::markdown},
    {"csv", Format::csv},
    {"html", Format::html},
    {"perfetto", Format::perfetto},
});

inline std::vector<std::string> format_names() {
  std::vector<std::string> names(report_formats.size());
  std::ranges::transform(report_formats, names.begin(), [](const auto& row) { return row.first; });
  return names;
}

inline Format format_named(std::string_view name) {
  for (const auto& row : report_formats) {
    if (row.first == name) return row.second;
  }
  raise_as("InputError", fmt::format("no format is called \"{}\"", name));
}

inline nanobind::bytes to_bytes(const std::string& text) {
  return nanobind::bytes(text.data(), text.size());
}
inline std::string from_bytes(const nanobind::bytes& bytes) {
  return {bytes.c_str(), bytes.size()};
}

using Paths = std::vector<nanobind::bytes>;

inline std::vector<std::string> from_bytes(const Paths& paths) {
  std::vector<std::string> texts(paths.size());
  std::ranges::transform(paths, texts.begin(),
                         [](const nanobind::bytes& path) { return from_bytes(path); });
  return texts;
}

}  // namespace tensorpath::python
