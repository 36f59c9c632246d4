#include "capture/recorder/journal.hpp"

#include <unistd.h>

#include <cerrno>

#include "capture/launcher/launcher.hpp"
#include "capture/recorder/ranges.hpp"
#include "core/base/clock.hpp"

namespace tensorpath::record {

Journal::Journal(const cuda::cupti::Api& cupti, const RecorderSettings& settings,
                 Observations& seen)
    : cupti_(cupti),
      seen_(seen),
      wants_counters_(settings.counters),
      file_(settings),
      transcriber_(encoder_, seen.code, seen.origins, seen.host) {
  recording::ProcessRecord process{.job = settings.job,
                                   .run = settings.run,
                                   .host = host_name(),
                                   .program = program_invocation_short_name,
                                   .pid = static_cast<std::uint32_t>(getpid()),
                                   .start = {wall_ns()},
                                   .recorder_version = TENSORPATH_VERSION,
                                   .cupti_path = cupti.library.path()};
  if (const std::optional<Rank> rank = own_rank()) {
    process.rank = rank->number;
    process.ranks = rank->of;
  }
  cupti.get_version(&process.cupti_version);
  encoder_.add(process);
}

void Journal::add_steps(bool last) {
  for (const recording::StepsRecord& steps : seen_.steps.take_steps(last)) {
    if (steps.detailed && std::exchange(last_loop_, steps.loop) != steps.loop)
      loop_start_ns_ = steps.start.ns;
    if (wants_counters_ && !steps.detailed) transcriber_.heavy_kernels().count_from(loop_start_ns_);
    encoder_.add(steps);
  }
}

void Journal::transcribe(bool last) {
  // Before the flush, so that a launch made meanwhile does not look lost.
  const std::uint64_t launches = seen_.launches;
  cupti_.flush(last ? cuda::cupti::flush_forced : 0);
  std::vector<FilledBuffer> buffers = seen_.buffers.take();

  // After the buffers, so that whatever their launches refer to is here.
  add_steps(last);
  encoder_.add_chunks(seen_.host.take());
  const Ranges::Batch ranges = Ranges::instance().take();
  for (const auto& name : ranges.names) encoder_.add(name);
  for (const auto& range : ranges.ended) encoder_.add(range);
  for (const auto& call : seen_.calls.take_new()) encoder_.add(call);
  for (auto& text : seen_.calls.take_warnings()) encoder_.add(recording::Warning{std::move(text)});
  for (const auto& change : seen_.collection.take_changes()) encoder_.add(change);
  for (const FilledBuffer& buffer : buffers)
    buffer.for_each(cupti_, [&](const auto* record) { transcriber_.add(record); });
  seen_.buffers.recycle(std::move(buffers), transcriber_.take_busy_ns());
  if (const auto start_ns = transcriber_.take_new_work()) seen_.calls.count_new_work(*start_ns);
  if (wants_counters_) {
    seen_.counters.want(transcriber_.heavy_kernels().names());
    for (const recording::Record& record : seen_.counters.take(last || seen_.collection.is_over()))
      encoder_.add(record);
  }

  const std::uint64_t accounted = transcriber_.launches() + seen_.buffers.dropped();
  const recording::Losses losses{seen_.buffers.dropped(), transcriber_.untimed(),
                                 launches - std::min(launches, accounted), ranges.lost_so_far};
  if (std::exchange(losses_, losses) != losses) encoder_.add(losses);

  if (seen_.met_torch_profiler && !std::exchange(named_torch_profiler_, true)) {
    encoder_.add(recording::Warning{
        "torch.profiler ran too, and CUPTI serves only one profiler: unless this recording misses "
        "launches, it is torch.profiler's trace that has no kernels"});
  }
}

void Journal::write(bool last) {
  constexpr std::int64_t clocks_period_ns = 10 * second_ns;
  constexpr std::size_t most_unwritten = std::size_t{1} << 20;
  transcribe(last);
  // A launcher or a helper that only looks at the GPU leaves no file.
  if (!file_.exists() && seen_.launches == 0 && !transcriber_.has_kernels() &&
      encoder_.size() < most_unwritten)
    return;
  if (encoder_.size() > 0) {
    ended_ = false;
    if (clocks_ns_ == 0 || monotonic_ns() - clocks_ns_ >= clocks_period_ns) {
      clocks_ns_ = monotonic_ns();
      encoder_.add(recording::Clocks{{wall_ns()}, static_cast<std::uint64_t>(clocks_ns_)});
    }
  }
  // A program that runs on unrecorded may well be killed, and has lost nothing by it.
  const bool at_rest =
      encoder_.size() == 0 && !seen_.collection.is_wanted() && losses_.outstanding == 0;
  if ((last || at_rest) && !std::exchange(ended_, true)) encoder_.add(recording::End{});
  if (encoder_.size() > 0) file_.append(encoder_.take());
}

}  // namespace tensorpath::record
