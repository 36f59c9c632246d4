#include "capture/recorder/library_calls.hpp"

#include <algorithm>

#include "capture/recorder/call_frame.hpp"
#include "capture/recorder/guest.hpp"
#include "capture/recorder/origins.hpp"
#include "core/base/text.hpp"

namespace tensorpath::record {
namespace {

struct RunningCall {
  CallFrame frame;
  std::uint32_t number = 0;
  std::uint32_t opening =
      0;  ///< With the logs off, the next call from the same place goes unheard.
  bool is_cudnn = false;
  bool has_launched = false;
};

thread_local std::optional<RunningCall> running_call;

bool has_address(std::string_view text) { return contains(text, "0x") || contains(text, "0X"); }

/// Keeps what is the same whenever this problem runs with this algorithm.
std::string lasting_words(std::string_view message) {
  std::string kept;
  for (const std::string_view word : split_words(message)) {
    if (contains(word, "=0x") || contains(word, "=0X") || word.starts_with("workSpace")) {
      if (word.ends_with(']')) kept += ']';
    } else {
      kept.append(kept.empty() ? "" : " ").append(word);
    }
  }
  return kept;
}

std::string lasting_lines(const char* lines) {
  constexpr std::size_t longest = std::size_t{64} << 10;
  constexpr std::array<std::string_view, 9> noise{
      "Process=", "uid:",    "alignmentInBytes:",       "isByVal:", "alpha", "beta",
      "Uid=",     "epsilon", "exponentialAverageFactor"};
  std::string kept;
  for (std::string_view line = lines; !line.empty() && kept.size() < longest;
       line = line.data() + line.size() + 1) {
    const std::string_view field = trim(line);
    if (field.starts_with("Time:")) break;
    if (has_address(field) || contains(field, "NULL") ||
        std::ranges::any_of(noise,
                            [&](std::string_view start) { return field.starts_with(start); }))
      continue;
    kept.append(line).append("\n");
  }
  return kept;
}

bool launches_kernels(std::string_view function) {
  constexpr std::array<std::string_view, 4> starts{
      "cudnnConvolutionForward", "cudnnConvolutionBackward", "cudnnConvolutionBiasActivation",
      "cudnnBatchNormalization"};
  return function == "cudnnBackendExecute" ||
         std::ranges::any_of(starts,
                             [&](std::string_view start) { return function.starts_with(start); });
}

}  // namespace

void LibraryCalls::begin(recording::CallRecord call, std::string_view library, int cost) {
  constexpr std::size_t most_bytes = std::size_t{32} << 20;
  running_call.reset();
  const std::optional<CallFrame> frame = CallFrame::enclosing(library);
  const std::uint32_t opening = opening_;
  call.backward = on_gradient_thread();
  const std::scoped_lock lock(mutex_);
  std::uint32_t number = calls_.find(call);
  window_.count_call(cost, number == 0);
  if (!stopped_ && (calls_.size() >= Origins::most_calls || call_bytes_ >= most_bytes)) {
    stopped_ = true;
    warnings_.emplace_back(
        "the program has too many different shapes, so the later ones were not logged");
  }
  if (!frame || opening == 0 || stopped_) return;
  if (number == 0) {
    call_bytes_ += call.arguments.size();
    number = calls_.add(call);
  }
  running_call = {*frame, number, opening, library == "libcudnn"};
}

void LibraryCalls::hear_matmul(std::string_view function, std::string_view message) {
  if (!function.ends_with("Matmul")) return;
  // cuDNN runs some convolutions as matmuls.
  if (running_call && running_call->is_cudnn && running_call->frame.is_running()) return;
  begin({std::string(function), lasting_words(message)}, "libcublasLt", ShapeWindow::matmul_cost);
}

void LibraryCalls::hear_cudnn(const char* lines) {
  const std::string_view heading = lines;  // "CuDNN (v91900) function cudnnSetStream() called:"
  const std::size_t from = heading.find(" cudnn");
  const std::size_t to = heading.find('(', from);
  if (to == std::string_view::npos) return;
  const std::string_view function = heading.substr(from + 1, to - from - 1);
  if (!launches_kernels(function)) return;
  const char* arguments = lines + heading.size() + 1;
  if (trim(arguments).starts_with("status:")) {
    running_call.reset();
  } else {
    begin({std::string(function), lasting_lines(arguments)}, "libcudnn", ShapeWindow::cudnn_cost);
  }
}

recording::Origin LibraryCalls::next_launch() {
  if (!running_call) return {};
  RunningCall& call = *running_call;
  if (call.opening == opening_ && call.frame.is_running())
    return {.call = call.number, .opens_call = !std::exchange(call.has_launched, true)};
  running_call.reset();
  return {};
}

void LibraryCalls::apply_window() {
  const std::scoped_lock switching(switch_mutex_);
  std::unique_lock lock(mutex_);
  const bool open = window_.is_open() && !held_ && !stopped_;
  lock.unlock();
  if (open == (opening_ != 0)) return;
  opening_ = 0;
  logs_.turn(open);
  if (open) opening_ = ++openings_;
}

void LibraryCalls::open_window() {
  {
    const std::scoped_lock lock(mutex_);
    window_.open_now();
  }
  apply_window();
}

void LibraryCalls::count_new_work(std::int64_t start_ns) {
  const std::scoped_lock lock(mutex_);
  window_.count_new_work(start_ns);
}

bool LibraryCalls::attach() {
  std::vector<std::string> warnings;
  const bool found = logs_.attach(warnings);
  const std::scoped_lock lock(mutex_);
  warnings_.insert(warnings_.end(), warnings.begin(), warnings.end());
  return found;
}

void LibraryCalls::update() {
  {
    const std::scoped_lock lock(mutex_);
    window_.update(wall_ns());
  }
  apply_window();
}

void LibraryCalls::hold(bool held) {
  {
    const std::scoped_lock lock(mutex_);
    held_ = held;
  }
  apply_window();
}

void LibraryCalls::stop() {
  {
    const std::scoped_lock lock(mutex_);
    stopped_ = true;
  }
  apply_window();
}

std::vector<recording::CallRecord> LibraryCalls::take_new() {
  const std::scoped_lock lock(mutex_);
  return calls_.take_new();
}

std::vector<std::string> LibraryCalls::take_warnings() {
  const std::scoped_lock lock(mutex_);
  return std::exchange(warnings_, {});
}

}  // namespace tensorpath::record
