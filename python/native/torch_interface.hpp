#pragma once

#include <dlfcn.h>

#include <cstddef>
#include <cstdint>
#include <stdexcept>
#include <string>

// PyTorch's stable C interface, as of 2.10. It is looked up in the running PyTorch, so that the
// package builds without one and serves them all.
namespace tensorpath::python {

/// An argument or a result. A tensor, a text or a list is a handle that the callee owns, and an
/// optional one is the address of another Boxed, or null.
using Boxed = std::uint64_t;
using BoxedKernel = void (*)(Boxed* stack, std::uint64_t arguments, std::uint64_t results);

class TorchInterface {
  template <typename... Parameters>
  using Call = std::int32_t (*)(Parameters...);

  void* library_;

  /// Null if this build of PyTorch has none.
  template <typename Function>
  [[nodiscard]] Function find(const char* name) const {
    return reinterpret_cast<Function>(dlsym(library_, name));
  }

 public:
  static constexpr std::uint64_t version = (2ULL << 56U) | (10ULL << 48U);

  /// `module` is the file of `torch._C`.
  explicit TorchInterface(const std::string& module)
      : library_(dlopen(module.c_str(), RTLD_LAZY | RTLD_NOLOAD)) {
    if (library_ == nullptr || library_impl == nullptr)
      throw std::runtime_error("this PyTorch lacks the stable interface of 2.10");
  }

#define TENSORPATH_FROM_TORCH(member, name, ...) \
  const Call<__VA_ARGS__> member = find<Call<__VA_ARGS__>>(name)
  const Call<> byte_type = find<Call<>>("aoti_torch_dtype_uint8");
  const Call<> cuda_type = find<Call<>>("aoti_torch_device_type_cuda");

  // These return 0 for success.
  TENSORPATH_FROM_TORCH(library_for, "aoti_torch_library_init_impl", const char*, const char*,
                        const char*, std::uint32_t, void**);
  TENSORPATH_FROM_TORCH(library_impl, "torch_library_impl", void*, const char*, BoxedKernel,
                        std::uint64_t);
  TENSORPATH_FROM_TORCH(dispatch, "torch_call_dispatcher", const char*, const char*, Boxed*,
                        std::uint64_t);
  TENSORPATH_FROM_TORCH(threads, "torch_get_num_threads", std::uint32_t*);
  TENSORPATH_FROM_TORCH(stream, "aoti_torch_get_current_cuda_stream", std::int32_t, void**);

  TENSORPATH_FROM_TORCH(axes, "aoti_torch_get_dim", Boxed, std::int64_t*);
  TENSORPATH_FROM_TORCH(sizes, "aoti_torch_get_sizes", Boxed, std::int64_t**);
  TENSORPATH_FROM_TORCH(strides, "aoti_torch_get_strides", Boxed, std::int64_t**);
  TENSORPATH_FROM_TORCH(dtype, "aoti_torch_get_dtype", Boxed, std::int32_t*);
  TENSORPATH_FROM_TORCH(device_type, "aoti_torch_get_device_type", Boxed, std::int32_t*);
  TENSORPATH_FROM_TORCH(device_index, "aoti_torch_get_device_index", Boxed, std::int32_t*);
  TENSORPATH_FROM_TORCH(data, "aoti_torch_get_data_ptr", Boxed, void**);
  TENSORPATH_FROM_TORCH(empty, "aoti_torch_empty_strided", std::int64_t, const std::int64_t*,
                        const std::int64_t*, std::int32_t, std::int32_t, std::int32_t, Boxed*);
  TENSORPATH_FROM_TORCH(delete_tensor, "aoti_torch_delete_tensor_object", void*);

  TENSORPATH_FROM_TORCH(characters, "torch_string_c_str", Boxed, const char**);
  TENSORPATH_FROM_TORCH(delete_text, "torch_delete_string", Boxed);
  TENSORPATH_FROM_TORCH(length, "torch_list_size", Boxed, std::size_t*);
  TENSORPATH_FROM_TORCH(item, "torch_list_get_item", Boxed, std::size_t, Boxed*);
  TENSORPATH_FROM_TORCH(delete_list, "torch_delete_list", Boxed);
#undef TENSORPATH_FROM_TORCH
};

}  // namespace tensorpath::python
