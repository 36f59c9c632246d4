#include "ingest/profiles/readers.hpp"

#include "hardware/cubin/cubin.hpp"
#include "ingest/profiles/cubin.hpp"
#include "ingest/profiles/database/activities.hpp"
#include "ingest/profiles/libraries/format.hpp"
#include "ingest/profiles/libraries/log_reader.hpp"
#include "ingest/profiles/listings/format.hpp"
#include "ingest/profiles/listings/reader.hpp"
#include "ingest/profiles/ncu/format.hpp"
#include "ingest/profiles/ncu/reader.hpp"
#include "ingest/profiles/nsys/format.hpp"
#include "ingest/profiles/nsys/reader.hpp"
#include "ingest/profiles/nvprof/format.hpp"
#include "ingest/profiles/nvprof/reader.hpp"
#include "ingest/profiles/onednn/format.hpp"
#include "ingest/profiles/onednn/reader.hpp"
#include "ingest/profiles/onnxruntime/format.hpp"
#include "ingest/profiles/pytorch/format.hpp"
#include "ingest/profiles/rocprof/format.hpp"
#include "ingest/profiles/rocprof/reader.hpp"
#include "ingest/profiles/tensorrt/format.hpp"
#include "ingest/profiles/tensorrt/reader.hpp"
#include "ingest/profiles/torch_table/format.hpp"
#include "ingest/profiles/torch_table/reader.hpp"
#include "ingest/profiles/tpr/format.hpp"
#include "ingest/profiles/tpr/reader.hpp"
#include "ingest/profiles/trace_json/reader.hpp"
#include "ingest/profiles/xla/format.hpp"
#include "ingest/profiles/xla/xplane.hpp"

namespace tensorpath {

std::span<const ProfileReader> profile_readers() {
  namespace f = formats;
  // Of each kind, those whose marks are the most distinct go first.
  static const std::vector<ProfileReader> readers{
      {.formats = {&f::recording, &f::recording_of_ops},
       .claims = is_recording,
       .file = read_recording},
      {.claims = machine_code::is_elf, .file = read_cubin},
      {.claims = looks_like_xplane, .file = read_xplane},
      {.claims = looks_like_rocprofv3_json, .file = read_rocprofv3_json},
      {.claims = looks_like_rocprof_json, .file = read_rocprof_json},
      {.formats = {&f::tensorrt_json},
       .claims = looks_like_tensorrt_json,
       .file = read_tensorrt_json},
      {.writers = "PyTorch, TensorFlow, JAX, ONNX Runtime",
       .formats = {&f::pytorch_trace, &f::kineto_counters, &f::xla_trace, &f::onnxruntime_profile},
       .claims = looks_like_json_trace,
       .file = read_json_trace},

      {.writers = "Nsight Systems", .formats = {&f::nsys_trace}, .database = read_nsys_database},
      {.writers = "nvprof", .formats = {&f::nvprof_trace}, .database = read_nvprof_database},
      {.writers = "rocprof", .formats = {&f::rocprof_trace}, .database = read_rocprof_database},

      {.writers = "oneDNN", .formats = {&f::onednn_log}, .lines = onednn_reader},
      {.writers = "cuBLAS, cuDNN",
       .formats = {&f::cublas_log, &f::cublaslt_log, &f::cudnn_log},
       .lines = library_log_reader},
      {.formats = {&f::rocprof_summary, &f::rocprof_counters}, .lines = rocprof_csv_reader},
      {.writers = "Nsight Compute", .formats = {&f::ncu_report}, .lines = ncu_csv_reader},
      {.formats = {&f::nvprof_metrics}, .lines = nvprof_metrics_reader},
      {.formats = {&f::torch_table}, .lines = torch_table_reader},
      {.writers = "trtexec", .formats = {&f::tensorrt_log}, .lines = tensorrt_reader},
      {.lines = ncu_text_reader},
      {.formats = {&f::nsys_summary}, .lines = nsys_reader},
      {.formats = {&f::nvprof_summary}, .lines = nvprof_reader},
      {.writers = "nvidia-smi", .formats = {&f::device_listing}, .lines = device_listing_reader},
  };
  return readers;
}

const SourceFormat* format_numbered(int number) {
  for (const ProfileReader& reader : profile_readers()) {
    for (const SourceFormat* format : reader.formats) {
      if (format->number == number) return format;
    }
  }
  return nullptr;
}

}  // namespace tensorpath
