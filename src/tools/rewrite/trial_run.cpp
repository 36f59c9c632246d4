#include "tools/rewrite/trial_run.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cmath>
#include <csignal>
#include <cstdlib>
#include <random>

#include "core/base/failure.hpp"
#include "core/base/input_error.hpp"
#include "core/base/numbers.hpp"
#include "core/base/text.hpp"
#include "ingest/networks/onnx/model.hpp"
#include "tools/rewrite/onnx_runtime.hpp"

namespace tensorpath::fix {
namespace {

using Tensors = std::vector<NamedTensor>;

enum class Ending : char { agrees = 'a', differs = 'd', not_compared = 'n' };
/// Says how the trial ends, should nothing more be said.
using Tell = std::function<void(Ending, const std::string&)>;

std::string first_line_of(const std::exception& error) {
  return shorten(trim(split(error.what(), '\n').front()), 300);
}

/// Reals are from -1 to 1, each then moved by up to `jitter` of itself. Integers are 1, which suits
/// a token, a mask and a length alike.
Tensors seeded(Tensors inputs, double jitter) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): the same on every run
  const auto next = [&] { return (static_cast<double>(random()) * 0x1p-31) - 1; };
  for (NamedTensor& input : inputs) {
    std::string one(element_bytes(input.element), '\0');
    if (one.empty())
      throw Failure(
          fmt::format("the input {} is not a tensor of numbers", shorten(input.name, 80)));
    one.front() = 1;
    for (auto count = static_cast<std::int64_t>(product(input.dims)); count > 0; --count) {
      const double value = next();
      input.bytes +=
          is_real(input.element) ? encoded(value * (1 + (jitter * next())), input.element) : one;
    }
  }
  return inputs;
}

/// The largest gap as a share of the largest of `want`, over its finite entries. Nothing if it has
/// none.
std::optional<double> gap_between(const NamedTensor& want, const NamedTensor& got) {
  if (want.dims != got.dims || want.element != got.element) return HUGE_VAL;
  if (!is_real(want.element)) return std::nullopt;
  std::optional<double> largest;
  double gap = 0;
  for (std::size_t at = 0; at < want.bytes.size(); at += element_bytes(want.element)) {
    const double wanted = decoded(&want.bytes[at], want.element);
    if (!std::isfinite(wanted)) continue;
    const double error = std::abs(decoded(&got.bytes[at], got.element) - wanted);
    gap = std::isnan(error) ? HUGE_VAL : std::max(gap, error);
    largest = std::max(largest.value_or(0), std::abs(wanted));
  }
  // Results that should cancel out do not quite, and fp16 loses its digits near 0.
  const double least_scale = want.element == onnx::TensorProto::FLOAT16 ? 1e-4 : 1e-6;
  return largest ? std::optional(gap / std::max(*largest, least_scale)) : std::nullopt;
}

class TrialRunner {
 public:
  TrialRunner(const TrialJob& job, Tell tell)
      : job_(job), tell_(std::move(tell)), model_(onnx_model::parse_model(job.original.bytes())) {}

  void run(const std::filesystem::path& fixed) {
    const std::string runtime = "ONNX Runtime " + runtime_.version();
    Tensors want;
    try {
      want = run_at_least_size();
    } catch (const Failure& failure) {
      throw Failure(fmt::format("{} cannot run the original: {}", runtime, first_line_of(failure)));
    }
    tell_(Ending::differs, runtime + " runs the original, but crashes on the fixed model");
    try {
      compare(want, run_file(WholeFile(fixed).bytes(), fixed, 0), runtime);
    } catch (const Failure& failure) {
      tell_(Ending::differs, fmt::format("{} runs the original, but not the fixed model: {}",
                                         runtime, first_line_of(failure)));
    }
  }

 private:
  /// Rewrites hold for every batch size, so a small one is tried first.
  Tensors run_at_least_size() {
    constexpr std::int64_t small_batch = 2;
    const onnx_model::KnownValues sized = onnx_model::read_model(model_, job_.shapes).values;
    Tensors given;
    for (const onnx::ValueInfoProto& input : model_.graph().input()) {
      const onnx_model::Known& known = sized.at(input.name());
      if (known.edge.constant) continue;
      given.push_back({input.name(), known.edge.dims.value_or(Sizes{}), known.element});
      Sizes& dims = inputs_.emplace_back(given.back()).dims;
      const Sizes declared = onnx_model::known_from(input.type()).outline.value_or(Sizes{});
      if (!job_.frozen && !dims.empty() && !declared.empty() && declared[0] < 0)
        dims[0] = std::min(dims[0], small_batch);
    }
    if (!std::ranges::equal(inputs_, given, {}, &NamedTensor::dims, &NamedTensor::dims)) {
      try {
        return run_original(0);
      } catch (const Failure&) {
        inputs_ = given;
      }
    }
    return run_original(0);
  }

  [[nodiscard]] Tensors run_original(double jitter) const {
    return run_file(job_.original.bytes(), job_.original.path(), jitter);
  }

  /// Protobuf merges a message that follows another into it.
  [[nodiscard]] Tensors run_file(std::string_view bytes, const std::filesystem::path& path,
                                 double jitter) const {
    // A runtime refuses a later version outright, though those only added types and notes.
    constexpr std::int64_t widely_read_ir = 8;
    onnx::ModelProto more;
    more.set_ir_version(std::min(model_.ir_version(), widely_read_ir));
    std::set<std::string> inner(job_.witnesses.values.begin(), job_.witnesses.values.end());
    for (const onnx::ValueInfoProto& output : model_.graph().output()) inner.erase(output.name());
    for (const std::string& name : inner) more.mutable_graph()->add_output()->set_name(name);
    const std::string tail = more.SerializeAsString();
    std::string whole;
    whole.reserve(bytes.size() + tail.size());
    whole.append(bytes).append(tail);
    return runtime_.run(std::move(whole), std::filesystem::absolute(path).parent_path(),
                        seeded(inputs_, jitter), job_.witnesses.values);
  }

  void compare(const Tensors& want, const Tensors& got, const std::string& runtime) const {
    const bool is_coarse = job_.witnesses.pass_16_bits || !job_.witnesses.quantized.empty();
    constexpr double most_noise = 0.1;  // past which a value is no witness either way
    Tensors shaken;
    std::optional<double> worst;
    for (std::size_t i = 0; i < want.size(); ++i) {
      const std::optional<double> gap = gap_between(want[i], got[i]);
      if (!gap) continue;
      const double tolerance =
          job_.witnesses.pass_16_bits || job_.witnesses.quantized.contains(want[i].name) ? 2e-2
                                                                                         : 1e-3;
      // Some models blow up rounding errors, which the original then shows by itself.
      if (*gap > tolerance && shaken.empty()) shaken = run_original(is_coarse ? 0x1p-10 : 0x1p-22);
      const double noise = *gap > tolerance ? 4 * gap_between(want[i], shaken[i]).value_or(0) : 0;
      if (noise > most_noise && want[i].dims == got[i].dims) continue;
      worst = std::max(worst.value_or(0), *gap);
      if (*gap <= std::max(tolerance, std::min(noise, most_noise))) continue;
      tell_(Ending::differs,
            fmt::format(
                "in {}, the fixed model's value \"{}\" differs from the original's {}", runtime,
                shorten(want[i].name, 80),
                std::isfinite(*gap) ? "by " + format_share(*gap) : "in shape, or is not finite"));
      return;
    }
    if (!worst)
      tell_(Ending::not_compared,
            fmt::format("both models run in {}, but on random inputs the original's results are "
                        "not finite, or turn on rounding",
                        runtime));
    else
      tell_(Ending::agrees,
            fmt::format("In {} with its optimiser off, on random inputs, its results differ by at "
                        "most {:.1g} of the "
                        "largest value{}.",
                        runtime, *worst,
                        job_.witnesses.stop_at_choices
                            ? ", up to the ops that rounding could tip, such as ArgMax"
                            : ""));
  }

  const TrialJob& job_;
  Tell tell_;
  onnx::ModelProto model_;
  OnnxRuntime runtime_;
  Tensors inputs_;  // without their data
};

[[noreturn]] void run_as_child(const TrialJob& job, const std::filesystem::path& fixed, int pipe) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  const int nowhere = open("/dev/null", O_WRONLY | O_CLOEXEC);
  for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) dup2(nowhere, stream);
  setenv("ORT_DISABLE_TELEMETRY", "1", 1);  // NOLINT(concurrency-mt-unsafe): it has one thread
  const Tell tell = [pipe](Ending ending, const std::string& words) {
    dprintf(pipe, "\n%c%s", static_cast<char>(ending), printable(words).c_str());
  };
  tell(Ending::not_compared, "ONNX Runtime crashes on the original, or runs out of memory");
  try {
    TrialRunner(job, tell).run(fixed);
  } catch (const std::exception& error) {
    tell(Ending::not_compared, first_line_of(error));
  }
  _exit(0);
}

}  // namespace

// In a process of its own, since a runtime can crash on a model that the checker lets pass.
TrialRun run_both(const TrialJob& job, const std::filesystem::path& fixed) {
  if (job.witnesses.values.empty())
    return {false,
            "Its results were not compared: no change comes before the first op that rounding "
            "could tip."};
  std::array<int, 2> ends{-1, -1};
  const pid_t child = pipe2(ends.data(), O_CLOEXEC) == 0 ? fork() : -1;
  if (child == 0) run_as_child(job, fixed, ends[1]);
  close(ends[1]);
  std::string said = fmt::format("\n{}no process can be started for ONNX Runtime",
                                 static_cast<char>(Ending::not_compared));
  std::array<char, 1024> part{};
  for (ssize_t size = 0; (size = read(ends[0], part.data(), part.size())) != 0;) {
    if (size < 0 && errno != EINTR) break;
    if (size > 0) said.append(part.data(), static_cast<std::size_t>(size));
  }
  close(ends[0]);
  if (child > 0) waitpid(child, nullptr, 0);
  const std::size_t last = said.rfind('\n') + 1;
  const auto ending = static_cast<Ending>(said[last]);
  const std::string words = said.substr(last + 1);
  if (ending == Ending::differs) throw InputError("nothing is written, since " + words);
  if (ending == Ending::agrees) return {true, words};
  return {false, fmt::format("Its results were not compared: {}{}", words,
                             words.ends_with('.') ? "" : ".")};
}

}  // namespace tensorpath::fix
