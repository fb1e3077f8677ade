// OpenCL's ICD loader, opened at run time so that libkcall loads without it.

#ifndef KCALL_RUNTIME_OPENCL_LOADER_H_
#define KCALL_RUNTIME_OPENCL_LOADER_H_

#define CL_TARGET_OPENCL_VERSION 210
#include <CL/cl.h>

#include <memory>
#include <string>
#include <type_traits>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

#define KCALL_OPENCL_FUNCTIONS(X)       \
  X(clBuildProgram)                     \
  X(clCreateBuffer)                     \
  X(clCreateCommandQueueWithProperties) \
  X(clCreateContext)                    \
  X(clCreateKernel)                     \
  X(clCreateProgramWithIL)              \
  X(clCreateProgramWithSource)          \
  X(clEnqueueBarrierWithWaitList)       \
  X(clEnqueueCopyBuffer)                \
  X(clEnqueueMarkerWithWaitList)        \
  X(clEnqueueNDRangeKernel)             \
  X(clEnqueueReadBuffer)                \
  X(clEnqueueWriteBuffer)               \
  X(clFinish)                           \
  X(clFlush)                            \
  X(clGetDeviceIDs)                     \
  X(clGetDeviceInfo)                    \
  X(clGetEventInfo)                     \
  X(clGetKernelWorkGroupInfo)           \
  X(clGetPlatformIDs)                   \
  X(clGetProgramBuildInfo)              \
  X(clReleaseCommandQueue)              \
  X(clReleaseContext)                   \
  X(clReleaseEvent)                     \
  X(clReleaseKernel)                    \
  X(clReleaseMemObject)                 \
  X(clReleaseProgram)                   \
  X(clSetKernelArg)                     \
  X(clWaitForEvents)

// Calls a function that returns an error code, and gives a Status.
#define KCALL_CL(function, ...) \
  ::kcall::opencl::Check(::kcall::opencl::Cl().function(__VA_ARGS__), #function)

// Calls one that returns a new object, and gives a StatusOr<Owned<...>>.
#define KCALL_CL_CREATE(function, ...)                               \
  ::kcall::opencl::Create(::kcall::opencl::Cl().function, #function, \
                          __VA_ARGS__)

namespace kcall::opencl {

struct Functions {
#define KCALL_DECLARE(function) decltype(&::function) function = nullptr;
  KCALL_OPENCL_FUNCTIONS(KCALL_DECLARE)
#undef KCALL_DECLARE
};

// Opens the loader once. Fails in the child of a fork, which lacks the driver's
// threads.
absl::Status OpenLoader();

// Only after OpenLoader has succeeded.
const Functions& Cl();

absl::Status Check(cl_int code, absl::string_view function);

// Does nothing in the child of a fork.
struct Releaser {
  void operator()(cl_command_queue queue) const;
  void operator()(cl_context context) const;
  void operator()(cl_event event) const;
  void operator()(cl_kernel kernel) const;
  void operator()(cl_mem buffer) const;
  void operator()(cl_program program) const;
};

template <typename Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Releaser>;

template <typename Handle, typename... Parameters, typename... Arguments>
absl::StatusOr<Owned<Handle>> Create(Handle (*function)(Parameters...),
                                     absl::string_view name,
                                     Arguments... arguments) {
  cl_int code;
  Owned<Handle> object(function(arguments..., &code));
  if (code != CL_SUCCESS) return Check(code, name);
  return object;
}

// Calls a clGet...Info function. The answer is zero or empty if it fails.
template <typename T, typename Function, typename... Arguments>
T Query(Function function, Arguments... arguments) {
  T answer{};
  if constexpr (std::is_same_v<T, std::string>) {
    size_t size = 0;
    function(arguments..., 0, nullptr, &size);
    answer.resize(size);
    function(arguments..., size, answer.data(), nullptr);
    return answer.c_str();
  } else {
    function(arguments..., sizeof answer, &answer, nullptr);
    return answer;
  }
}

}  // namespace kcall::opencl

#endif  // KCALL_RUNTIME_OPENCL_LOADER_H_
