// Our operators for PyTorch. Each repeats a call that its twin in Python has checked and planned,
// whenever all the arguments are described alike, and hands any other to that twin.

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <array>
#include <memory>
#include <mutex>
#include <optional>
#include <unordered_map>
#include <utility>
#include <vector>

#include "bindings.hpp"
#include "launch.hpp"
#include "torch_interface.hpp"

namespace tensorpath::python {
namespace {

constexpr std::size_t most_known_calls = 4096;

enum class Argument : std::uint8_t { tensor, optional_tensor, text, sizes, number };

/// A type, a kind of device and its number.
struct TensorKind {
  std::int32_t dtype = 0, device = 0, index = 0;
};

struct TensorForm {
  std::vector<std::int64_t> sizes, strides;
  TensorKind kind;
};

/// How to run a call again.
struct KnownCall {
  Launch launch;
  std::vector<TensorForm> made;  ///< The results, and then the scratch.
};

/// What the twin leaves for the call that this thread has handed to it.
struct TwinsAnswer {
  std::optional<Launch> launch;
  std::optional<std::string> error;
};

TwinsAnswer& twins_answer() {
  thread_local TwinsAnswer answer;
  return answer;
}

using OwnedTensor = std::unique_ptr<void, std::int32_t (*)(void*)>;

class Operator {
 public:
  Operator(const std::string& module, std::string name, std::vector<Argument> arguments,
           std::size_t results)
      : torch_(module),
        name_(std::move(name)),
        twin_("tensorpath::" + name_ + "_in_python"),
        arguments_(std::move(arguments)),
        results_(results) {}

  void register_as(BoxedKernel kernel, const std::string& dispatch_key) const {
    void* library = nullptr;
    if (torch_.library_for("tensorpath", dispatch_key.c_str(), "tensorpath", 0, &library) != 0 ||
        torch_.library_impl(library, name_.c_str(), kernel, TorchInterface::version) != 0)
      throw std::runtime_error("PyTorch refused the operator tensorpath::" + name_);
  }

  void call(Boxed* stack) {
    std::string key = described(stack);
    if (const auto known = find(key); known && repeat(*known, stack)) return;
    twins_answer() = {};
    const bool failed = torch_.dispatch(twin_.c_str(), "", stack, TorchInterface::version) != 0;
    TwinsAnswer answer = std::exchange(twins_answer(), {});
    if (failed) throw std::runtime_error("tensorpath::" + name_ + " was interrupted");
    if (answer.error) {
      for (const Boxed result : std::span(stack, results_)) torch_.delete_tensor(at(result));
      throw std::runtime_error(*answer.error);
    }
    if (answer.launch) remember(std::move(key), *std::move(answer.launch), stack);
  }

 private:
  /// Null for one that is absent.
  static Boxed tensor_in(Boxed box, Argument kind) {
    return kind == Argument::tensor || box == 0 ? box : *static_cast<Boxed*>(at(box));
  }

  [[nodiscard]] void* data_of(Boxed tensor) const {
    void* data = nullptr;
    if (tensor != 0) torch_.data(tensor, &data);
    return data;
  }

  [[nodiscard]] TensorKind kind_of(Boxed tensor) const {
    TensorKind kind;
    torch_.dtype(tensor, &kind.dtype);
    torch_.device_type(tensor, &kind.device);
    torch_.device_index(tensor, &kind.index);
    return kind;
  }

  /// Its sizes or its strides. Empty for a tensor that has none.
  [[nodiscard]] std::span<const std::int64_t> per_axis(Boxed tensor,
                                                       decltype(TorchInterface::sizes) read) const {
    std::int64_t axes = 0;
    std::int64_t* numbers = nullptr;
    if (torch_.axes(tensor, &axes) != 0 || read(tensor, &numbers) != 0) return {};
    return {numbers, static_cast<std::size_t>(axes)};
  }

  template <typename Value>
  static void append(std::string& key, const Value& value) {
    key.append(reinterpret_cast<const char*>(&value), sizeof(Value));
  }

  void describe_tensor(std::string& key, Boxed tensor) const {
    append(key, tensor != 0);
    if (tensor == 0) return;
    for (const auto read : {torch_.sizes, torch_.strides}) {
      const std::span<const std::int64_t> numbers = per_axis(tensor, read);
      append(key, numbers.size());
      for (const std::int64_t number : numbers) append(key, number);
    }
    append(key, kind_of(tensor));
    append(key, std::bit_cast<Address>(data_of(tensor)) % 16);
  }

  void describe_list(std::string& key, Boxed list) const {
    std::size_t length = 0;
    torch_.length(list, &length);
    append(key, length);
    for (std::size_t i = 0; i < length; ++i) {
      Boxed number = 0;
      torch_.item(list, i, &number);
      append(key, number);
    }
  }

  /// All that the twin's checks and its plan depend on.
  [[nodiscard]] std::string described(const Boxed* stack) const {
    std::string key;
    key.reserve(2048);
    std::uint32_t threads = 0;
    torch_.threads(&threads);
    append(key, threads);
    for (const Argument kind : arguments_) {
      const Boxed box = *stack++;
      if (kind == Argument::number) {
        append(key, box);
      } else if (kind == Argument::sizes) {
        describe_list(key, box);
      } else if (kind == Argument::text) {
        const char* text = "";
        torch_.characters(box, &text);
        key.append(text).push_back('\0');
      } else {
        describe_tensor(key, tensor_in(box, kind));
      }
    }
    return key;
  }

  [[nodiscard]] std::shared_ptr<const KnownCall> find(const std::string& key) {
    const std::scoped_lock lock(mutex_);
    const auto found = known_.find(key);
    return found == known_.end() ? nullptr : found->second;
  }

  void remember(std::string key, Launch launch, const Boxed* results) {
    std::vector<TensorForm> made;
    for (const Boxed result : std::span(results, results_)) {
      const std::span sizes = per_axis(result, torch_.sizes);
      const std::span strides = per_axis(result, torch_.strides);
      made.push_back(
          {{sizes.begin(), sizes.end()}, {strides.begin(), strides.end()}, kind_of(result)});
    }
    TensorKind bytes = made.front().kind;
    bytes.dtype = torch_.byte_type();
    made.push_back({{static_cast<std::int64_t>(launch.scratch_bytes)}, {1}, bytes});
    auto call = std::make_shared<const KnownCall>(KnownCall{std::move(launch), std::move(made)});
    const std::scoped_lock lock(mutex_);
    if (known_.size() >= most_known_calls) known_.clear();
    known_.emplace(std::move(key), std::move(call));
  }

  [[nodiscard]] OwnedTensor owned(Boxed tensor) const { return {at(tensor), torch_.delete_tensor}; }

  /// Frees all the arguments but the tensors.
  [[nodiscard]] std::vector<OwnedTensor> take_tensors(const Boxed* stack) const {
    std::vector<OwnedTensor> tensors;
    tensors.reserve(arguments_.size());
    for (const Argument kind : arguments_) {
      const Boxed box = *stack++;
      if (kind == Argument::text) torch_.delete_text(box);
      if (kind == Argument::sizes) torch_.delete_list(box);
      if (kind == Argument::tensor || kind == Argument::optional_tensor)
        tensors.push_back(owned(tensor_in(box, kind)));
      if (kind == Argument::optional_tensor)
        std::default_delete<Boxed>()(static_cast<Boxed*>(at(box)));
    }
    return tensors;
  }

  /// False if there is no memory, which the twin can put into words.
  bool repeat(const KnownCall& known, Boxed* stack) const {
    std::vector<OwnedTensor> made;
    made.reserve(known.made.size());
    for (const auto& [sizes, strides, kind] : known.made) {
      Boxed tensor = 0;
      if (made.size() < results_ || sizes.front() > 0) {
        torch_.empty(std::ssize(sizes), sizes.data(), strides.data(), kind.dtype, kind.device,
                     kind.index, &tensor);
        if (tensor == 0) return false;
      }
      made.push_back(owned(tensor));
    }
    const TensorKind& kind = known.made.front().kind;
    void* stream = nullptr;
    if (kind.device == torch_.cuda_type() && torch_.stream(kind.index, &stream) != 0) return false;

    const std::vector<OwnedTensor> given = take_tensors(stack);
    std::vector<void*> addresses;
    addresses.reserve(known.launch.addresses);
    for (const auto* tensors : {&given, &std::as_const(made)}) {
      for (const OwnedTensor& tensor : *tensors)
        addresses.push_back(data_of(std::bit_cast<Boxed>(tensor.get())));
    }
    known.launch.run(addresses, stream);
    for (std::size_t i = 0; i < results_; ++i) stack[i] = std::bit_cast<Boxed>(made[i].release());
    return true;
  }

  TorchInterface torch_;
  std::string name_, twin_;
  std::vector<Argument> arguments_;
  std::size_t results_;
  std::mutex mutex_;
  std::unordered_map<std::string, std::shared_ptr<const KnownCall>> known_;
};

constexpr std::size_t most_operators = 8;

/// They are never destroyed, as PyTorch may call them until the process ends.
std::array<Operator*, most_operators>& operators() {
  static std::array<Operator*, most_operators> all{};
  return all;
}

/// PyTorch takes a plain function, so each operator needs one of its own.
template <std::size_t... Places>
BoxedKernel kernel_at(std::size_t place, std::index_sequence<Places...> /*all*/) {
  return std::array<BoxedKernel, most_operators>{
      [](Boxed* stack, std::uint64_t, std::uint64_t) { operators()[Places]->call(stack); }...}
      .at(place);
}

void register_operator(const std::string& module, const std::string& name,
                       const std::vector<std::uint8_t>& argument_codes, std::size_t results,
                       const std::vector<std::string>& dispatch_keys) {
  const std::size_t place = std::ranges::find(operators(), nullptr) - operators().begin();
  const BoxedKernel kernel = kernel_at(place, std::make_index_sequence<most_operators>());
  std::vector<Argument> arguments;
  arguments.reserve(argument_codes.size());
  for (const std::uint8_t code : argument_codes) arguments.push_back(static_cast<Argument>(code));
  operators()[place] = std::make_unique<Operator>(module, name, arguments, results).release();
  for (const std::string& key : dispatch_keys) operators()[place]->register_as(kernel, key);
}

void run_launch(const Launch& launch, const std::vector<Address>& addresses, Address stream) {
  if (addresses.size() != launch.addresses)
    throw std::runtime_error("tensorpath: a kernel was given the wrong number of tensors");
  std::vector<void*> pointers(addresses.size());
  std::ranges::transform(addresses, pointers.begin(), at);
  launch.run(pointers, at(stream));
}

}  // namespace

void bind_torch_operator(nanobind::module_& module) {
  nanobind::class_<Launch>(module, "Launch")
      .def_ro("scratch_bytes", &Launch::scratch_bytes)
      .def("run", &run_launch, nanobind::call_guard<nanobind::gil_scoped_release>());
  module.def("register_operator", &register_operator);
  module.def("may_repeat", [](const Launch& launch) { twins_answer().launch = launch; });
  module.def("has_failed", [](std::string error) { twins_answer().error = std::move(error); });
}

}  // namespace tensorpath::python
