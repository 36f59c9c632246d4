#include "capture/recorder/transcriber.hpp"

#include <cstring>

#include "core/base/limits.hpp"

namespace tensorpath::record {
namespace {

using cuda::cupti::CuptiActivity;

template <typename Record>
Record read_as(const CuptiActivity* record) {
  Record copy;
  std::memcpy(static_cast<void*>(&copy), record, sizeof copy);
  return copy;
}

}  // namespace

void Transcriber::add(const CuptiActivity* record) {
  if (*record == CuptiActivity::kernel) {
    add_kernel(read_as<cuda::cupti::KernelActivity>(record));
  } else if (*record == CuptiActivity::device) {
    const auto device = read_as<cuda::cupti::DeviceActivity>(record);
    encoder_.add(recording::DeviceRecord{device.id, device.name == nullptr ? "" : device.name,
                                         (device.major * 10) + device.minor, device.sms});
  } else if (*record == CuptiActivity::copy || *record == CuptiActivity::memset ||
             *record == CuptiActivity::peer_copy) {
    add_copy(read_as<cuda::cupti::CopyActivity>(record));
  }
}

bool Transcriber::is_timed(std::uint64_t start, std::uint64_t end) {
  const bool timed = start != 0 && end >= start && end <= limits::timestamp_ns;
  untimed_ += timed ? 0 : 1;
  busy_ns_ += timed ? end - start : 0;
  return timed;
}

void Transcriber::add_copy(const cuda::cupti::CopyActivity& copy) {
  if (!is_timed(copy.start, copy.end)) return;
  const std::uint32_t call =
      copy.kind == CuptiActivity::peer_copy ? copy.peer_correlation : copy.correlation;
  const bool pageable =
      copy.kind == CuptiActivity::copy && (copy.source_memory == cuda::cupti::pageable_memory ||
                                           copy.target_memory == cuda::cupti::pageable_memory);
  if (host_.covers(call)) encoder_.add(recording::CauseRecord{call, pageable});
  encoder_.add(recording::CopyRecord{
      copy.kind == CuptiActivity::memset ? recording::CopyRecord::memset : copy.direction,
      copy.device,
      copy.stream,
      copy.bytes,
      {static_cast<std::int64_t>(copy.start)},
      copy.end - copy.start});
}

void Transcriber::add_kernel(const cuda::cupti::KernelActivity& kernel) {
  launches_ += kernel.graph_node == 0 ? 1 : 0;
  if (!is_timed(kernel.start, kernel.end)) return;
  const std::uint16_t slot = slot_of(kernel);
  const recording::Origin origin = origins_.find(kernel.correlation, kernel.graph_node);
  if (origin.call != 0 || origin.range != 0) encoder_.add(origin);
  if (host_.covers(kernel.correlation)) encoder_.add(recording::CauseRecord{kernel.correlation});
  if (heavy_ && kernel.name != nullptr)
    heavy_->add(kernel.name, static_cast<std::int64_t>(kernel.start), kernel.end - kernel.start);
  encoder_.add(recording::LaunchRecord{
      slot, {static_cast<std::int64_t>(kernel.start)}, kernel.end - kernel.start});
}

std::uint32_t Transcriber::number_of(std::string_view name, int registers) {
  KnownKernel& known =
      kernels_[std::hash<std::string_view>()(name) + static_cast<unsigned>(registers)];
  const std::uint64_t generation = code_.generation();
  if (known.number != 0 && known.generation == generation) return known.number;
  std::optional<MachineCode> code = code_.find(name, registers);
  if (known.number == 0 || known.code != code) {
    encoder_.add(
        recording::KernelRecord{std::string(name.substr(0, limits::record_bytes / 2)), code});
    known.number = ++kernels_written_;
  }
  known.generation = generation;
  known.code = std::move(code);
  return known.number;
}

std::uint16_t Transcriber::slot_of(const cuda::cupti::KernelActivity& kernel) {
  recording::ConfigurationRecord configuration{
      .kernel = number_of(kernel.name == nullptr ? "(unnamed)" : kernel.name, kernel.registers),
      .device = kernel.device,
      .stream = kernel.stream,
      .grid = kernel.grid,
      .block = kernel.block,
      .shared_bytes = kernel.static_shared + kernel.dynamic_shared};
  if (const auto known = slots_.find(configuration); known != slots_.end()) return known->second;
  if (slots_.size() > UINT16_MAX) slots_.clear();
  const auto slot = static_cast<std::uint16_t>(slots_.size());
  slots_.emplace(configuration, slot);
  configuration.slot = slot;
  encoder_.add(configuration);
  new_work_ns_ = static_cast<std::int64_t>(kernel.start);
  return slot;
}

}  // namespace tensorpath::record
