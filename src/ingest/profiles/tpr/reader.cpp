#include "ingest/profiles/tpr/reader.hpp"

#include <fmt/format.h>

#include <deque>
#include <queue>
#include <set>

#include "capture/decoder/decoder.hpp"
#include "core/base/input_error.hpp"
#include "core/base/text.hpp"
#include "ingest/profiles/tpr/definitions.hpp"
#include "ingest/profiles/tpr/emitter.hpp"
#include "ingest/profiles/tpr/repeats.hpp"
#include "ingest/profiles/tpr/trials.hpp"
#include "ingest/profiles/tpr/unfolding.hpp"

namespace tensorpath::recording {
namespace {

/// As PyTorch's traces name it.
std::string_view name_of_copy(const CopyRecord& copy, bool pageable) {
  constexpr std::uint32_t upload = 1;
  constexpr std::uint32_t download = 2;
  if (copy.kind == upload) return pageable ? "Memcpy HtoD (Pageable -> Device)" : "Memcpy HtoD";
  if (copy.kind == download) return pageable ? "Memcpy DtoH (Device -> Pageable)" : "Memcpy DtoH";
  return copy.kind == CopyRecord::memset ? "Memset" : "Memcpy";
}

/// Activities pass through two queues of fixed length. The first puts those of several threads in
/// order. The second holds them back, so that what follows can tell their shapes and trials.
class RecordingReader {
 public:
  explicit RecordingReader(EventSink& sink) : sink_(sink), definitions_(sink) {}

  void operator()(const ProcessRecord& process) {
    if (std::exchange(has_process_, true))
      throw InputError("this recording names its process twice");
    started_ns_ = process.start.ns;
    const auto small = [](std::optional<std::uint32_t> number) {
      return number && *number <= INT32_MAX ? std::optional<int>(*number) : std::nullopt;
    };
    emitter_.set_process({.rank = small(process.rank),
                          .run = process.run,
                          .ranks = small(process.ranks),
                          .host = process.host,
                          .job = process.job,
                          .identity = fmt::format("{} {} {} {}", process.run, process.host,
                                                  process.pid, process.start.ns)});
  }

  void operator()(const DeviceRecord& device) {
    constexpr std::uint32_t largest = 10'000;
    emitter_.add(static_cast<int>(device.id),
                 {.name = device.name,
                  .architecture = static_cast<int>(std::min(device.architecture, largest)),
                  .sms = static_cast<int>(std::min(device.sms, largest))});
  }

  void operator()(const Origin& origin) { origin_ = origin; }
  void operator()(const CauseRecord& cause) { cause_ = cause; }
  void operator()(const LaunchRecord& launch) {
    enqueue(definitions_.activity_of(launch, std::exchange(origin_, {})));
  }

  void operator()(const CopyRecord& copy) {
    if (copy.duration_ns > limits::duration_ns)
      throw InputError("this recording holds a copy that is not valid");
    PendingActivity activity{.start_ns = copy.start.ns,
                             .duration_ns = static_cast<std::int64_t>(copy.duration_ns),
                             .device = copy.device,
                             .stream = copy.stream};
    // Without its call, the kind of memory is not known.
    if (cause_.call != 0) activity.copy_name = name_of_copy(copy, cause_.pageable);
    enqueue(activity);
  }

  void operator()(const CollectionRecord& change) {
    constexpr std::int64_t late_ns = 500'000'000;
    if (change.on) resumed_ns_.insert(change.time.ns);
    if (change.on && first_on_ns_ == 0) first_on_ns_ = change.time.ns;
    if (!change.on && first_on_ns_ - started_ns_ > late_ns) emitter_.note_chosen_part();
  }

  void operator()(const RangeRecord& range) { emitter_.add(range); }
  void operator()(const StepsRecord& steps) { loops_.add(steps); }
  void operator()(const Losses& losses) { losses_ = losses; }
  void operator()(const Warning& warning) { sink_.warning(shorten(warning.text, 400)); }
  void operator()(const Clocks& /*clocks*/) {}
  void operator()(const End& /*end*/) {}
  void operator()(const auto& record) {
    if constexpr (requires { host_.add(record); }) {
      host_.add(record);
    } else {
      definitions_.add(record);
    }
  }

  [[nodiscard]] bool has_process() const { return has_process_; }

  void finish(bool ended, bool damaged) {
    while (!unordered_.empty()) order_one();
    while (!held_.empty()) emit_one();
    // What follows the steps that are reported takes nothing from them.
    const bool has_steps = emitter_.finish();
    if (damaged) {
      sink_.loss("the recording is damaged, and was read up to there");
    } else if (!ended && !has_steps) {
      sink_.loss(
          "the recording has no end, so up to its last second is missing: the process was killed, "
          "left by _exit or is still running, or the file is cut off");
    }
    report_lost(losses_.dropped, "record", "dropped for lack of buffer space");
    if (!has_steps)
      report_lost(losses_.untimed, "record",
                  "left out for lack of times, as when the program exits before its kernels end");
    if (losses_.ranges > 0)
      sink_.warning(
          fate_of(losses_.ranges, "NVTX range", "left out: too many, or nested too deep"));
    if (ended)
      report_lost(
          losses_.outstanding, "launch",
          "made but never reported by CUPTI: another profiler, such as torch.profiler, took them");
    if (repeated_ && !emitter_.has_ops()) {
      sink_.note(
          "Shapes were logged for part of the run. Other launches take the shape of their like: "
          "the same kernel, after the same kernels, for about as long.");
    }
  }

 private:
  struct StartsLater {
    bool operator()(const PendingActivity& a, const PendingActivity& b) const {
      return a.start_ns > b.start_ns;
    }
  };

  static std::string fate_of(std::uint64_t count, std::string_view noun, std::string_view fate) {
    const auto shown = static_cast<std::int64_t>(std::min<std::uint64_t>(count, INT64_MAX));
    return fmt::format("{} {}", count_of(shown, noun), fate);
  }

  void report_lost(std::uint64_t count, std::string_view noun, std::string_view fate) {
    if (count > 0) sink_.loss(fate_of(count, noun, fate));
  }

  void enqueue(PendingActivity activity) {
    constexpr std::size_t most_unordered = 1U << 16;
    activity.call = std::exchange(cause_, {}).call;
    unordered_.push(activity);
    if (unordered_.size() > most_unordered) order_one();
  }

  void order_one() {
    constexpr std::size_t most_held = 1U << 16;
    PendingActivity& activity = held_.emplace_back(unordered_.top());
    unordered_.pop();
    if (activity.kernel != 0) {
      repeats_.learn(activity);
      trials_.add(activity);
    }
    if (held_.size() > most_held) emit_one();
  }

  /// How much of the wait before an activity is not the steady program's own.
  std::int64_t excused_ns(const PendingActivity& activity) {
    // What recording adds to a launch. docs/results.md has the measurement.
    constexpr std::int64_t launch_cost_ns = 2000;
    constexpr std::int64_t settling_launches = 50;
    const auto resumed = resumed_ns_.upper_bound(activity.start_ns);
    const bool follows_pause = resumed != resumed_ns_.begin();
    resumed_ns_.erase(resumed_ns_.begin(), resumed);
    const bool heard = activity.logged && !activity.replayed;
    // New kernels mean start-up, and cuDNN's log holds up the host around its calls as well.
    const bool disturbed = launched_.insert(activity.kernel).second || activity.trial ||
                           follows_pause || (heard && definitions_.inner_size(activity) == 0);
    undisturbed_ = disturbed ? 0 : undisturbed_ + 1;
    return undisturbed_ < settling_launches || heard ? INT64_MAX : launch_cost_ns;
  }

  void emit_one() {
    PendingActivity& activity = held_.front();
    activity.excused_ns = excused_ns(activity);
    if (activity.kernel != 0) {
      repeats_.complete(activity);
      repeated_ = repeated_ || (activity.problem != 0 && !activity.logged);
      if (unfolding_.includes_front(held_, definitions_.inner_size(activity))) {
        activity.problem = Definitions::unfolded_convolution;
        activity.opens_call = activity.hint != Hint::none;
      }
    }
    emitter_.add(activity);
    trials_.forget(activity);
    held_.pop_front();
  }

  EventSink& sink_;
  Definitions definitions_;
  HostDetail host_;
  SteadyLoops loops_;
  WorkEmitter emitter_{sink_, definitions_, host_, loops_};
  Origin origin_;
  CauseRecord cause_;
  Losses losses_;
  std::priority_queue<PendingActivity, std::vector<PendingActivity>, StartsLater> unordered_;
  std::deque<PendingActivity> held_;
  Repeats repeats_;
  Trials trials_;
  Unfolding unfolding_;
  std::int64_t undisturbed_ = 0;
  std::int64_t started_ns_ = 0;
  std::int64_t first_on_ns_ = 0;
  std::set<std::int64_t> resumed_ns_;
  std::set<std::uint32_t> launched_;
  bool has_process_ = false;
  bool repeated_ = false;
};

}  // namespace
}  // namespace tensorpath::recording

namespace tensorpath {

bool is_recording(std::string_view start) { return start.starts_with(recording::magic); }

bool read_recording(Window& window, EventSink& sink) {
  recording::Decoder decoder(window);
  recording::RecordingReader reader(sink);
  bool ended = false;
  while (const std::optional<recording::Record> record = decoder.next()) {
    if (!reader.has_process() && !std::holds_alternative<recording::ProcessRecord>(*record)) break;
    std::visit(reader, *record);
    ended = std::holds_alternative<recording::End>(*record);
  }
  if (!reader.has_process()) throw InputError("this recording is cut off or damaged at its start");
  reader.finish(ended && window.peek(1).empty(), decoder.damaged());
  return true;
}

}  // namespace tensorpath
