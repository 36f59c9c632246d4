#include "capture/format/encoder.hpp"

#include <utility>

#include "core/base/hash.hpp"
#include "core/base/tagged_writer.hpp"
#include "core/base/varint.hpp"

namespace tensorpath::recording {
namespace {

struct RecordSchema {
  static void fields(auto& visit, auto& value) { fields_of(value, visit); }
  static void put(TaggedWriter<RecordSchema>& out, const Time& time) { out.put(time.ns); }
};

struct RunWriter {
  std::string* bytes;
  std::int64_t* last_ns;

  void operator()(const auto&... fields) const { (put(fields), ...); }
  void put(std::uint64_t number) const { append_varint(*bytes, number); }
  void put(const ThreadSpan& span) const { ThreadSpan::fields(span, *this); }
  void put(Time time) const { put(zigzag(time.ns - std::exchange(*last_ns, time.ns))); }
};

}  // namespace

std::string framed(std::string_view payload) {
  std::string chunk;
  for (const std::uint64_t word : {std::uint64_t{payload.size()}, hash_bytes(payload)}) {
    for (int shift = 0; shift < 32; shift += 8) chunk.push_back(static_cast<char>(word >> shift));
  }
  return chunk.append(payload);
}

Encoder::Encoder(bool starts_file) {
  if (starts_file) finished_ = std::string(magic) + format_version;
}

void Encoder::add_chunks(std::string_view chunks) {
  if (chunks.empty()) return;
  finish_chunk();
  finished_ += chunks;
}

void Encoder::add(const Record& record) {
  constexpr std::size_t chunk_bytes = std::size_t{64} << 10;
  const bool ends = std::holds_alternative<End>(record);
  if (ends || chunk_.size() + run_.size() >= chunk_bytes) finish_chunk();
  const std::size_t kind = record.index();
  std::visit(
      [&]<typename Value>(const Value& value) {
        if constexpr (PackedRecord<Value>) {
          const RunWriter out{&run_, &last_ns_};
          out.put(kind);
          fields_of(value, out);
        } else {
          finish_run();
          TaggedWriter<RecordSchema> out(chunk_);
          out.put(kind);
          if (!ends) out.put(value);
        }
      },
      record);
  // In a chunk of its own, so that it can be read without the rest.
  if (std::holds_alternative<ProcessRecord>(record)) finish_chunk();
}

void Encoder::finish_run() {
  if (!run_.empty()) TaggedWriter<RecordSchema>(chunk_).put_packed(run_);
  run_.clear();
}

void Encoder::finish_chunk() {
  finish_run();
  if (!chunk_.empty()) finished_ += framed(chunk_);
  chunk_.clear();
  last_ns_ = 0;
}

std::string Encoder::take() {
  finish_chunk();
  return std::exchange(finished_, {});
}

std::string end_chunk() { return framed(std::string(1, '\0')); }

}  // namespace tensorpath::recording
