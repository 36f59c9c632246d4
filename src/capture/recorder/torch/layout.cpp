#include "capture/recorder/torch/layout.hpp"

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <functional>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "core/base/failure.hpp"

namespace tensorpath::record::torch {
namespace {

constexpr std::size_t word = sizeof(std::int64_t);
// A tensor with more dimensions keeps its sizes and strides in a block of their own.
constexpr std::size_t inline_rank = 5;
// How far into an object its fields are looked for.
constexpr std::size_t reach = 512;

template <typename Value>
Value field_of(std::int64_t address, std::size_t offset) {
  Value value;
  std::memcpy(static_cast<void*>(&value), std::bit_cast<const char*>(address) + offset,
              sizeof value);
  return value;
}

void expect(bool as_known) {
  if (!as_known) throw Failure("its ops are not laid out as in the versions that tensorpath knows");
}

/// Reads through a pipe, which fails where a plain read would crash.
class SafeMemory {
 public:
  SafeMemory() { expect(pipe2(ends_.data(), O_CLOEXEC | O_NONBLOCK) == 0); }
  SafeMemory(const SafeMemory&) = delete;
  SafeMemory& operator=(const SafeMemory&) = delete;
  ~SafeMemory() { std::ranges::for_each(ends_, close); }

  template <typename Value>
  [[nodiscard]] std::optional<Value> at(std::int64_t address, std::size_t offset = 0) const {
    Value value{};
    // Not write(), which a sanitizer would hold to the object's own size.
    const auto written =
        syscall(SYS_write, ends_[1], static_cast<std::uint64_t>(address) + offset, sizeof value);
    const bool whole = written > 0 && read(ends_[0], &value, sizeof value) == sizeof value;
    return whole ? std::optional(value) : std::nullopt;
  }

 private:
  std::array<int, 2> ends_{};
};

/// The first offset, in steps of `step` from `from`, that `fits`.
std::size_t offset_where(std::size_t from, std::size_t step, const auto& fits) {
  std::size_t offset = from;
  while (offset < reach && !fits(offset)) offset += step;
  expect(offset < reach);
  return offset;
}

class SampleTensor {
 public:
  SampleTensor(const TorchApi& api, std::vector<std::int64_t> sizes,
               std::vector<std::int64_t> steps, std::uint16_t element_type)
      : dims(std::move(sizes)), strides(std::move(steps)), type(element_type), api_(api) {
    constexpr int cpu = 0;
    expect(api.new_tensor(std::ssize(dims), dims.data(), strides.data(), type, cpu, 0, &handle_) ==
           0);
  }
  SampleTensor(const SampleTensor&) = delete;
  SampleTensor& operator=(const SampleTensor&) = delete;
  ~SampleTensor() { api_.delete_tensor(handle_); }

  [[nodiscard]] std::int64_t address() const { return *static_cast<const std::int64_t*>(handle_); }

  /// Clones it, and shows each op of that to `watch`.
  void clone(const std::function<void(std::string_view name, std::int64_t run)>& watch) const {
    thread_local std::function<void(Run)> on_start;
    bool failed = false;
    on_start = [&](Run run) {
      try {
        watch(api_.name_of(run), std::bit_cast<std::int64_t>(run));
      } catch (const Failure&) {
        failed = true;
      }
    };
    const auto start = [](Run run) {
      on_start(run);
      return std::make_unique<RunNotes>();
    };
    const std::uint64_t observer = api_.observe_thread(
        {.start = start, .scopes = Observer::ops_and_gradients, .needs_arguments = true});
    void* copy = nullptr;
    const int status = api_.clone_tensor(handle_, &copy);
    api_.stop_observing(observer);
    if (status == 0) api_.delete_tensor(copy);
    expect(status == 0 && !failed);
  }

  std::vector<std::int64_t> dims;
  std::vector<std::int64_t> strides;
  std::uint16_t type;

 private:
  const TorchApi& api_;
  void* handle_ = nullptr;
};

using TwoWords = std::array<std::int64_t, 2>;
using ThreeArguments = std::array<Argument, 3>;

void find_tensor_fields(const SafeMemory& memory, const SampleTensor& flat,
                        const SampleTensor& deep, TorchLayout& layout) {
  const auto holds = [&](std::int64_t address, std::size_t offset,
                         const std::vector<std::int64_t>& values) {
    return std::ranges::all_of(values, [&](std::int64_t value) {
      return memory.at<std::int64_t>(address, std::exchange(offset, offset + word)) == value;
    });
  };
  layout.rank_at = offset_where(0, word, [&](std::size_t at) {
    const auto block = memory.at<std::int64_t>(deep.address(), at + word);
    return holds(flat.address(), at, {std::ssize(flat.dims)}) &&
           holds(flat.address(), at + word, flat.dims) &&
           holds(flat.address(), at + ((1 + inline_rank) * word), flat.strides) &&
           holds(deep.address(), at, {std::ssize(deep.dims)}) && block &&
           holds(*block, 0, deep.dims) && holds(*block, deep.dims.size() * word, deep.strides);
  });
  layout.type_at =
      offset_where(layout.rank_at + ((1 + (2 * inline_rank)) * word), 2, [&](std::size_t at) {
        return memory.at<std::uint16_t>(flat.address(), at) == flat.type &&
               memory.at<std::uint16_t>(deep.address(), at) == deep.type;
      });
}

/// From copy_(target, source, non_blocking).
void find_arguments(const SafeMemory& memory, std::int64_t run, const SampleTensor& source,
                    TorchLayout& layout) {
  layout.arguments_at = offset_where(word, word, [&](std::size_t at) {
    const TwoWords list = memory.at<TwoWords>(run, at).value_or(TwoWords{});
    const auto arguments = memory.at<ThreeArguments>(list[0]);
    if (list[1] != 3 || !arguments || (*arguments)[1].payload != source.address()) return false;
    layout.tensor_tag = (*arguments)[1].tag;
    layout.flag_tag = (*arguments)[2].tag;
    return true;
  });
  // An op that runs below autograd has no number.
  expect(memory.at<std::int64_t>(run, layout.arguments_at - word) == -1);
}

/// From empty_strided(dims, strides, type, ...).
void find_lists(const SafeMemory& memory, std::int64_t run, const SampleTensor& like,
                TorchLayout& layout) {
  const ThreeArguments arguments =
      memory.at<ThreeArguments>(memory.at<std::int64_t>(run, layout.arguments_at).value_or(0))
          .value_or(ThreeArguments{});
  expect(arguments[2].payload == like.type);
  layout.list_tag = arguments[0].tag;
  layout.integer_tag = arguments[2].tag;
  layout.elements_at = offset_where(0, word, [&](std::size_t at) {
    const TwoWords ends = memory.at<TwoWords>(arguments[0].payload, at).value_or(TwoWords{});
    const auto elements = memory.at<std::array<Argument, 2>>(ends[0]);
    return elements && ends[1] == ends[0] + std::int64_t{sizeof *elements} &&
           (*elements)[1].payload == like.dims[1] && (*elements)[1].tag == layout.integer_tag;
  });
}

}  // namespace

TorchLayout TorchLayout::discover(const TorchApi& api) {
  constexpr std::uint16_t fp64 = 7;
  constexpr std::uint16_t fp16 = 5;
  const SafeMemory memory;
  const SampleTensor flat(api, {3, 11}, {1, 3}, fp16);
  const SampleTensor deep(api, {2, 1, 1, 1, 1, 3}, {3, 3, 3, 3, 3, 1}, fp64);
  TorchLayout layout;
  find_tensor_fields(memory, flat, deep, layout);
  flat.clone([&](std::string_view name, std::int64_t run) {
    if (name == "aten::copy_") find_arguments(memory, run, flat, layout);
  });
  expect(layout.arguments_at != 0);
  flat.clone([&](std::string_view name, std::int64_t run) {
    if (name == "aten::empty_strided") find_lists(memory, run, flat, layout);
  });
  std::array tags{layout.tensor_tag, layout.integer_tag, layout.flag_tag, layout.list_tag};
  std::ranges::sort(tags);
  expect(layout.elements_at != 0 && std::ranges::adjacent_find(tags) == tags.end());
  return layout;
}

std::span<const Argument> TorchLayout::arguments_of(Run run) const {
  const auto [first, count] = field_of<TwoWords>(std::bit_cast<std::int64_t>(run), arguments_at);
  return {std::bit_cast<const Argument*>(first), static_cast<std::size_t>(count)};
}

std::int64_t TorchLayout::sequence_of(Run run) const {
  return field_of<std::int64_t>(std::bit_cast<std::int64_t>(run), arguments_at - word);
}

TensorView TorchLayout::tensor_in(const Argument& argument) const {
  const auto rank = field_of<std::size_t>(argument.payload, rank_at);
  const auto* sizes = std::bit_cast<const std::int64_t*>(
      rank > inline_rank ? field_of<std::int64_t>(argument.payload, rank_at + word)
                         : argument.payload + static_cast<std::int64_t>(rank_at + word));
  return {field_of<std::uint16_t>(argument.payload, type_at),
          {sizes, rank},
          {sizes + std::max(rank, inline_rank), rank}};
}

std::span<const Argument> TorchLayout::list_in(const Argument& argument) const {
  const auto [begin, end] = field_of<TwoWords>(argument.payload, elements_at);
  return {std::bit_cast<const Argument*>(begin), std::bit_cast<const Argument*>(end)};
}

}  // namespace tensorpath::record::torch
