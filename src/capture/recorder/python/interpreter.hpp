#pragma once

#include <dlfcn.h>

#include <cstddef>
#include <memory>
#include <string>

/// As much of CPython's C interface as stacks need, from whichever Python the process is. It is
/// all functions, and no layout, so it serves every version from 3.9 on.
namespace tensorpath::record::python {

using Object = void*;

template <typename Signature>
Signature* symbol(const char* name) {
  return reinterpret_cast<Signature*>(dlsym(RTLD_DEFAULT, name));
}

struct Interpreter {
  /// False if the process is no Python, or too old a one.
  [[nodiscard]] bool is_usable() const { return frame_back != nullptr; }
  [[nodiscard]] bool is_running() const {
    int (*const is_ending)() = is_finalizing != nullptr ? is_finalizing : was_finalizing;
    return is_initialized() != 0 && (is_ending == nullptr || is_ending() == 0);
  }

  int (*is_initialized)() = symbol<int()>("Py_IsInitialized");
  int (*is_finalizing)() = symbol<int()>("Py_IsFinalizing");  ///< From 3.13 on.
  int (*was_finalizing)() = symbol<int()>("_Py_IsFinalizing");
  int (*call_soon)(int (*)(void*), void*) = symbol<int(int (*)(void*), void*)>("Py_AddPendingCall");
  void* (*own_thread)() = symbol<void*()>("PyGILState_GetThisThreadState");
  int (*take_lock)() = symbol<int()>("PyGILState_Ensure");
  void (*release_lock)(int) = symbol<void(int)>("PyGILState_Release");

  // The rest needs the lock.
  void (*take_error)(Object*, Object*,
                     Object*) = symbol<void(Object*, Object*, Object*)>("PyErr_Fetch");
  void (*set_error)(Object, Object, Object) = symbol<void(Object, Object, Object)>("PyErr_Restore");
  void (*clear_error)() = symbol<void()>("PyErr_Clear");
  void (*release)(Object) = symbol<void(Object)>("Py_DecRef");
  Object (*innermost_frame)(void*) = symbol<Object(void*)>("PyThreadState_GetFrame");
  Object (*frame_back)(Object) = symbol<Object(Object)>("PyFrame_GetBack");
  Object (*frame_code)(Object) = symbol<Object(Object)>("PyFrame_GetCode");
  int (*frame_line)(Object) = symbol<int(Object)>("PyFrame_GetLineNumber");
  /// From 3.12 on.
  Object (*frame_variable)(Object, const char*) =
      symbol<Object(Object, const char*)>("PyFrame_GetVarString");
  Object (*attribute)(Object,
                      const char*) = symbol<Object(Object, const char*)>("PyObject_GetAttrString");
  Object (*attributes)(Object, void*) = symbol<Object(Object, void*)>("PyObject_GenericGetDict");
  Object (*type)(Object) = symbol<Object(Object)>("PyObject_Type");
  const char* (*utf8)(Object) = symbol<const char*(Object)>("PyUnicode_AsUTF8");
  /// What these two give is only borrowed.
  Object (*dict_item)(Object,
                      const char*) = symbol<Object(Object, const char*)>("PyDict_GetItemString");
  int (*dict_next)(Object, std::ptrdiff_t*, Object*,
                   Object*) = symbol<int(Object, std::ptrdiff_t*, Object*, Object*)>("PyDict_Next");
};

/// A reference of our own. It may be null.
using Owned = std::unique_ptr<void, void (*)(Object)>;

}  // namespace tensorpath::record::python
