// The operator tensorpath::convolve. It repeats a call that its twin in Python has checked and
// planned, whenever all the arguments are described alike, and hands any other to that twin.

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <array>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <unordered_map>
#include <utility>

#include "bindings.hpp"
#include "raw_convolution.hpp"
#include "torch_interface.hpp"

namespace tensorpath::python {
namespace {

constexpr std::size_t most_known_calls = 4096;

/// A type, a kind of device and its number.
struct TensorKind {
  std::int32_t dtype = 0, device = 0, index = 0;
};

/// How to run a call again.
struct KnownCall {
  RawConvolution convolution;
  Sizes result_sizes, result_strides;
};

/// What the twin leaves for the call that this thread has handed to it.
struct TwinsAnswer {
  std::shared_ptr<const KnownCall> call;
  std::optional<std::string> error;
};

TwinsAnswer& twins_answer() {
  thread_local TwinsAnswer answer;
  return answer;
}

using OwnedTensor = std::unique_ptr<void, std::int32_t (*)(void*)>;

class ConvolveOperator {
 public:
  explicit ConvolveOperator(const std::string& module) : torch_(module) {}

  void register_as(BoxedKernel kernel) const {
    for (const char* key : {"CPU", "CUDA"}) {
      void* library = nullptr;
      if (torch_.library_for("tensorpath", key, "tensorpath", 0, &library) != 0 ||
          torch_.library_impl(library, "convolve", kernel, TorchInterface::version) != 0)
        throw std::runtime_error("PyTorch refused the operator tensorpath::convolve");
    }
  }

  void call(Boxed* stack) {
    std::string key = described(stack);
    if (const auto known = find(key); known && repeat(*known, stack)) return;
    twins_answer() = {};
    const bool failed =
        torch_.dispatch("tensorpath::convolve_in_python", "", stack, TorchInterface::version) != 0;
    TwinsAnswer answer = std::exchange(twins_answer(), {});
    if (failed) throw std::runtime_error("tensorpath: a convolution was interrupted");
    if (answer.error) {
      torch_.delete_tensor(at(stack[0]));
      throw std::runtime_error(*answer.error);
    }
    if (!answer.call) return;
    const std::scoped_lock lock(mutex_);
    if (known_.size() >= most_known_calls) known_.clear();
    known_.emplace(std::move(key), std::move(answer.call));
  }

 private:
  enum Argument : std::uint8_t { first, second, bias, problem, outline, residual, cached };

  static std::array<Boxed, 5> tensors_in(const Boxed* stack) {
    const auto optional = [](Boxed box) { return box == 0 ? 0 : *static_cast<Boxed*>(at(box)); };
    return {stack[first], stack[second], optional(stack[bias]), optional(stack[residual]),
            optional(stack[cached])};
  }

  [[nodiscard]] Address address_of(Boxed tensor) const {
    void* data = nullptr;
    if (tensor != 0) torch_.data(tensor, &data);
    return std::bit_cast<Address>(data);
  }

  [[nodiscard]] TensorKind kind_of(Boxed tensor) const {
    TensorKind kind;
    torch_.dtype(tensor, &kind.dtype);
    torch_.device_type(tensor, &kind.device);
    torch_.device_index(tensor, &kind.index);
    return kind;
  }

  /// All that the twin's checks and its plan depend on.
  [[nodiscard]] std::string described(const Boxed* stack) const {
    const char* text = "";
    torch_.characters(stack[problem], &text);
    std::string key(text);
    const auto add = [&]<typename Number>(const Number* numbers, std::int64_t count) {
      key.append(reinterpret_cast<const char*>(numbers), count * sizeof(Number));
    };
    for (const Boxed tensor : tensors_in(stack)) {
      std::int64_t axes = -1;
      if (tensor != 0) torch_.axes(tensor, &axes);
      add(&axes, 1);
      if (tensor == 0) continue;
      for (const auto read : {torch_.sizes, torch_.strides}) {
        std::int64_t* numbers = nullptr;
        if (read(tensor, &numbers) == 0) add(numbers, axes);
      }
      const TensorKind kind = kind_of(tensor);
      add(&kind, 1);
      key += static_cast<char>(address_of(tensor) % 16);
    }
    std::uint32_t threads = 0;
    torch_.threads(&threads);
    add(&threads, 1);
    std::size_t length = 0;
    torch_.length(stack[outline], &length);
    for (std::size_t i = 0; i < length; ++i) {
      Boxed number = 0;
      torch_.item(stack[outline], i, &number);
      add(&number, 1);
    }
    return key;
  }

  [[nodiscard]] std::shared_ptr<const KnownCall> find(const std::string& key) {
    const std::scoped_lock lock(mutex_);
    const auto found = known_.find(key);
    return found == known_.end() ? nullptr : found->second;
  }

  [[nodiscard]] OwnedTensor owned(Boxed tensor) const { return {at(tensor), torch_.delete_tensor}; }

  /// False if there is no memory, which the twin can put into words.
  bool repeat(const KnownCall& known, Boxed* stack) const {
    const TensorKind kind = kind_of(stack[first]);
    const auto empty = [&](std::span<const std::int64_t> sizes, const std::int64_t* strides,
                           std::int32_t type) {
      Boxed made = 0;
      torch_.empty(std::ssize(sizes), sizes.data(), strides, type, kind.device, kind.index, &made);
      return owned(made);
    };
    const auto bytes = static_cast<std::int64_t>(known.convolution.scratch_bytes());
    const std::int64_t step = 1;
    OwnedTensor result = empty(known.result_sizes, known.result_strides.data(), kind.dtype);
    const OwnedTensor scratch = empty({&bytes, 1}, &step, torch_.byte_type());
    void* stream = nullptr;
    if (!result || !scratch ||
        (kind.device == torch_.cuda_type() && torch_.stream(kind.index, &stream) != 0))
      return false;

    const auto [input, filter, shift, added, frames] = tensors_in(stack);
    const std::array given{owned(input), owned(filter), owned(shift), owned(added), owned(frames)};
    for (const Argument optional : {bias, residual, cached})
      std::default_delete<Boxed>()(static_cast<Boxed*>(at(stack[optional])));
    torch_.delete_text(stack[problem]);
    torch_.delete_list(stack[outline]);
    known.convolution.run(
        address_of(input), address_of(filter), address_of(shift), address_of(added),
        address_of(frames), address_of(std::bit_cast<Boxed>(result.get())),
        address_of(std::bit_cast<Boxed>(scratch.get())), std::bit_cast<Address>(stream));
    stack[0] = std::bit_cast<Boxed>(result.release());
    return true;
  }

  TorchInterface torch_;
  std::mutex mutex_;
  std::unordered_map<std::string, std::shared_ptr<const KnownCall>> known_;
};

/// It is never destroyed, as PyTorch may call it until the process ends.
ConvolveOperator& the_operator(const std::string& module = {}) {
  static ConvolveOperator& made = *std::make_unique<ConvolveOperator>(module).release();
  return made;
}

}  // namespace

void bind_torch_operator(nanobind::module_& module) {
  module.def("register_convolve", [](const std::string& torch_module) {
    the_operator(torch_module).register_as([](Boxed* stack, std::uint64_t, std::uint64_t) {
      the_operator().call(stack);
    });
  });
  module.def("may_repeat", [](const RawConvolution& convolution, Sizes sizes, Sizes strides) {
    twins_answer().call =
        std::make_shared<KnownCall>(KnownCall{convolution, std::move(sizes), std::move(strides)});
  });
  module.def("has_failed", [](std::string error) { twins_answer().error = std::move(error); });
}

}  // namespace tensorpath::python
