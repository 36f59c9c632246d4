// The stand-in shares our declarations, so only NVIDIA's headers can show one to be wrong.
#include <fmt/format.h>

#include "hardware/cuda/counters_api.hpp"
#include "hardware/cuda/cupti_api.hpp"
#include "hardware/cuda/nvtx_api.hpp"
#include "support.hpp"

namespace tensorpath::test {
namespace {

class Declarations : public testing::Test {
 protected:
  void value(auto ours, std::string_view theirs) {
    source_ += fmt::format("static_assert({}{} == {});\n", prefix, theirs, static_cast<int>(ours));
  }

  void offset(std::size_t ours, std::string_view field) {
    source_ += fmt::format("static_assert(offsetof({}, {}) == {});\n", prefix, field, ours);
  }

  void include(std::string_view header) {
    source_.insert(0, fmt::format("#include <{}>\n", header));
  }

  /// The environment has CUDA 12's headers, and a toolkit may have others.
  void check_against(std::string_view header) {
    const Scratch scratch;
    write_file(scratch.path("check.cpp"),
               fmt::format("#include <cstddef>\n#include <cupti_driver_cbid.h>\n#include <{}>\n{}",
                           header, source_));
    // It comes with the compiler, which the environment lacks.
    std::filesystem::create_directory(scratch.path("crt"));
    write_file(scratch.path("crt/host_defines.h"),
               "#define __device_builtin__\n#define __builtin_align__(n)\n#define "
               "__align__(n)\n#define __host__\n#define __device__\n");
    int checked = 0;
    for (const std::filesystem::path folder :
         {TENSORPATH_CUDA_HEADERS, "/usr/local/cuda/include"}) {
      if (!exists(folder / header) || !exists(folder / "cupti.h")) continue;
      const Ran ran = shell(scratch, fmt::format("'{}' -w -fsyntax-only -I '{}' -I . check.cpp",
                                                 TENSORPATH_CXX, folder.string()));
      EXPECT_EQ(ran.status, 0) << folder << ran.err;
      ++checked;
    }
    if (checked == 0) GTEST_SKIP() << "there is no " << header;
  }

  std::string prefix;

 private:
  std::string source_;
};

TEST_F(Declarations, OfCuptiMatchItsHeaders) {
  using namespace cuda::cupti;
  prefix = "CUPTI_";
  value(not_initialized, "ERROR_NOT_INITIALIZED");
  value(multiple_subscribers, "ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED");
  value(flush_forced, "ACTIVITY_FLAG_FLUSH_FORCED");
  value(Domain::driver, "CB_DOMAIN_DRIVER_API");
  value(Domain::resource, "CB_DOMAIN_RESOURCE");
  value(ResourceEvent::module_loaded, "CBID_RESOURCE_MODULE_LOADED");
  value(ResourceEvent::node_created, "CBID_RESOURCE_GRAPHNODE_CREATED");
  value(ResourceEvent::node_cloned, "CBID_RESOURCE_GRAPHNODE_CLONED");
  prefix = "CUPTI_ACTIVITY_KIND_";
  value(CuptiActivity::copy, "MEMCPY");
  value(CuptiActivity::memset, "MEMSET");
  value(CuptiActivity::device, "DEVICE");
  value(CuptiActivity::kernel, "CONCURRENT_KERNEL");
  value(CuptiActivity::peer_copy, "MEMCPY2");
  prefix = "CUPTI_DRIVER_TRACE_CBID_cu";
  constexpr std::array launch_calls{DriverCall::launch,
                                    DriverCall::launch_ptsz,
                                    DriverCall::launch_ex,
                                    DriverCall::launch_ex_ptsz,
                                    DriverCall::launch_cooperative,
                                    DriverCall::launch_cooperative_ptsz,
                                    DriverCall::launch_graph,
                                    DriverCall::launch_graph_ptsz};
  constexpr std::array<std::string_view, launch_calls.size() + control_calls.size()> calls{
      "LaunchKernel",
      "LaunchKernel_ptsz",
      "LaunchKernelEx",
      "LaunchKernelEx_ptsz",
      "LaunchCooperativeKernel",
      "LaunchCooperativeKernel_ptsz",
      "GraphLaunch",
      "GraphLaunch_ptsz",
      "StreamBeginCapture_v2",
      "StreamBeginCapture_v2_ptsz",
      "StreamBeginCaptureToGraph",
      "StreamBeginCaptureToGraph_ptsz",
      "StreamEndCapture",
      "StreamEndCapture_ptsz",
      "GraphExecUpdate_v2",
      "ProfilerStart",
      "ProfilerStop",
      "CtxDestroy_v2",
      "DevicePrimaryCtxReset_v2",
      "GraphKernelNodeSetParams_v2",
      "GraphExecKernelNodeSetParams_v2",
      "GraphNodeSetParams",
      "GraphExecNodeSetParams"};
  for (std::size_t i = 0; i < calls.size(); ++i)
    value(i < launch_calls.size() ? launch_calls[i] : control_calls[i - launch_calls.size()],
          calls[i]);
  prefix = "CUpti_CallbackData";
  offset(offsetof(DriverCallData, arguments), "functionParams");
  offset(offsetof(DriverCallData, symbol), "symbolName");
  offset(offsetof(DriverCallData, context), "context");
  offset(offsetof(DriverCallData, result), "functionReturnValue");
  offset(offsetof(DriverCallData, correlation), "correlationId");
  prefix = "CUpti_ResourceData";
  offset(offsetof(ResourceData, details), "resourceDescriptor");
  prefix = "CUpti_ModuleResourceData";
  offset(offsetof(ModuleData, size), "cubinSize");
  offset(offsetof(ModuleData, cubin), "pCubin");
  prefix = "CUpti_GraphData";
  offset(offsetof(GraphData, node), "node");
  offset(offsetof(GraphData, original_node), "originalNode");
  prefix = "CUpti_ActivityKernel9";
  offset(offsetof(KernelActivity, registers), "registersPerThread");
  offset(offsetof(KernelActivity, start), "start");
  offset(offsetof(KernelActivity, device), "deviceId");
  offset(offsetof(KernelActivity, stream), "streamId");
  offset(offsetof(KernelActivity, block), "blockX");
  offset(offsetof(KernelActivity, dynamic_shared), "dynamicSharedMemory");
  offset(offsetof(KernelActivity, correlation), "correlationId");
  offset(offsetof(KernelActivity, name), "name");
  offset(offsetof(KernelActivity, graph_node), "graphNodeId");
  for (const char* record : {"Memcpy6", "Memset4", "MemcpyPtoP4"}) {
    prefix = fmt::format("CUpti_Activity{}", record);
    offset(offsetof(CopyActivity, bytes), "bytes");
    offset(offsetof(CopyActivity, end), "end");
    offset(offsetof(CopyActivity, stream), "streamId");
  }
  offset(offsetof(CopyActivity, peer_correlation), "correlationId");
  prefix = "CUpti_ActivityMemset4";
  offset(offsetof(CopyActivity, correlation), "correlationId");
  prefix = "CUpti_ActivityMemcpy6";
  offset(offsetof(CopyActivity, correlation), "correlationId");
  offset(offsetof(CopyActivity, target_memory), "dstKind");
  prefix = "CUPTI_ACTIVITY_MEMORY_KIND_";
  value(pageable_memory, "PAGEABLE");
  prefix = "CUpti_ActivityDevice5";
  offset(offsetof(DeviceActivity, sms), "numMultiprocessors");
  offset(offsetof(DeviceActivity, major), "computeCapabilityMajor");
  offset(offsetof(DeviceActivity, id), "id");
  offset(offsetof(DeviceActivity, name), "name");
  check_against("cupti_activity.h");
}

TEST_F(Declarations, OfTheRangeProfilerMatchItsHeaders) {
  using namespace cuda::cupti;
  const auto sized = [&](auto ours, std::string_view theirs) {
    prefix = fmt::format("CUpti_{}_Params", theirs);
    value(ours.head.size, "_STRUCT_SIZE");
  };
  sized(HandleArguments{}, "RangeProfiler_Start");
  sized(HandleArguments{}, "RangeProfiler_Disable");
  sized(SizeArguments{}, "RangeProfiler_DecodeData");
  sized(BufferArguments{}, "RangeProfiler_CounterDataImage_Initialize");
  sized(EnableArguments{}, "RangeProfiler_Enable");
  offset(offsetof(EnableArguments, profiler), "pRangeProfilerObject");
  sized(DataSizeArguments{}, "RangeProfiler_GetCounterDataSize");
  offset(offsetof(DataSizeArguments, nodes), "maxNumRangeTreeNodes");
  sized(StopArguments{}, "RangeProfiler_Stop");
  sized(ConfigurationArguments{}, "RangeProfiler_SetConfig");
  offset(offsetof(ConfigurationArguments, data), "pCounterDataImage");
  offset(offsetof(ConfigurationArguments, replay_kernels), "replayMode");
  offset(offsetof(ConfigurationArguments, first_level), "minNestingLevel");
  sized(ChipArguments{}, "Device_GetChipName");
  sized(SizeArguments{}, "Profiler_Host_GetConfigImageSize");
  sized(BufferArguments{}, "Profiler_Host_GetConfigImage");
  sized(MetricArguments{}, "Profiler_Host_ConfigAddMetrics");
  sized(EvaluatorArguments{}, "Profiler_Host_Initialize");
  offset(offsetof(EvaluatorArguments, chip), "pChipName");
  sized(ValueArguments{}, "Profiler_Host_EvaluateToGpuValues");
  offset(offsetof(ValueArguments, names), "ppMetricNames");
  prefix = "CUPTI_";
  value(ConfigurationArguments{}.range_per_kernel, "AutoRange");
  value(ConfigurationArguments{}.replay_kernels, "KernelReplay");
  value(not_permitted, "ERROR_INSUFFICIENT_PRIVILEGES");
  value(not_permitted_in_vm, "ERROR_VIRTUALIZED_DEVICE_INSUFFICIENT_PRIVILEGES");
  include("cupti_target.h");
  include("cupti_profiler_host.h");
  check_against("cupti_range_profiler.h");
}

TEST_F(Declarations, OfNvtxMatchItsHeaders) {
  using namespace cuda::nvtx;
  prefix = "NVTX_CBID_CORE_Range";
  value(CoreCall::start_event, "StartEx");
  value(CoreCall::start_wide, "StartW");
  value(CoreCall::push_event, "PushEx");
  value(CoreCall::push_wide, "PushW");
  prefix = "NVTX_CBID_CORE2_Domain";
  value(DomainCall::start_event, "RangeStartEx");
  value(DomainCall::end, "RangeEnd");
  value(DomainCall::pop, "RangePop");
  value(DomainCall::register_wide, "RegisterStringW");
  value(DomainCall::create_text, "CreateA");
  prefix = "NVTX_MESSAGE_TYPE_";
  value(text_message, "ASCII");
  value(wide_message, "UNICODE");
  check_against("nvtx3/nvToolsExt.h");
}

}  // namespace
}  // namespace tensorpath::test
