#pragma once

#include <string>

#include "hardware/cuda/cupti_api.hpp"
#include "hardware/cuda/library.hpp"

namespace tensorpath::cuda::cupti {

/// CUPTI, in a version that the driver can run. Throws Failure.
struct Api {
  Api();

  /// Becomes the one tool that CUPTI allows in a process. A Failure names the other.
  void subscribe(Callback callback);
  void check(Status status, const char* doing) const;

  Library library;
  void* subscriber = nullptr;

  Function<Status(std::uint32_t*)> get_version{library, "cuptiGetVersion"};
  Function<Status(Status, const char**)> describe{library, "cuptiGetResultString"};
  Function<Status(void*)> unsubscribe{library, "cuptiUnsubscribe"};
  Function<Status(std::uint32_t, void*, Domain, std::uint32_t)> enable_callback{
      library, "cuptiEnableCallback"};
  Function<Status(Domain, std::uint32_t, const char**)> callback_name{library,
                                                                      "cuptiGetCallbackName"};
  Function<Status(BufferRequest, BufferReturn)> use_buffers{library,
                                                            "cuptiActivityRegisterCallbacks"};
  Function<Status(CuptiActivity)> enable{library, "cuptiActivityEnable"};
  Function<Status(CuptiActivity)> disable{library, "cuptiActivityDisable"};
  Function<Status(std::uint32_t)> flush{library, "cuptiActivityFlushAll"};
  Function<Status(std::uint8_t*, std::size_t, const CuptiActivity**)> next_record{
      library, "cuptiActivityGetNextRecord"};
  Function<Status(void*, std::uint32_t, std::size_t*)> take_dropped{
      library, "cuptiActivityGetNumDroppedRecords"};
  Function<Status(void*, std::uint64_t*)> node_id{library, "cuptiGetGraphNodeId"};
};

}  // namespace tensorpath::cuda::cupti
