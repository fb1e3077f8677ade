#include "runtime/opencl/loader.h"

#include <dlfcn.h>
#include <pthread.h>

#include <atomic>

#include "support/status.h"

namespace kcall::opencl {
namespace {

Functions functions;
std::atomic<bool> forked = false;

absl::Status Open() {
  void* library = dlopen("libOpenCL.so.1", RTLD_NOW | RTLD_LOCAL);
  if (!library) {
    return absl::UnavailableError(
        absl::StrCat("OpenCL is not installed: ", dlerror()));
  }
  const char* missing = nullptr;
#define KCALL_BIND(name)                                                       \
  functions.name = reinterpret_cast<decltype(&::name)>(dlsym(library, #name)); \
  if (!functions.name) missing = #name;
  KCALL_OPENCL_FUNCTIONS(KCALL_BIND)
#undef KCALL_BIND
  if (missing) {
    return absl::UnavailableError(absl::StrCat(
        "kcall needs an ICD loader for OpenCL 2.1 or later, but this one has "
        "no ",
        missing));
  }
  pthread_atfork(nullptr, nullptr, [] { forked = true; });
  return absl::OkStatus();
}

template <typename Handle>
void Release(cl_int (*release)(Handle), Handle handle) {
  if (!forked) release(handle);
}

}  // namespace

absl::Status OpenLoader() {
  if (forked) {
    return absl::UnavailableError(
        "OpenCL does not work in a process forked after it was first used; "
        "start the child with exec or spawn");
  }
  static const auto& status = *new absl::Status(Open());
  return status;
}

const Functions& Cl() { return functions; }

absl::Status Check(cl_int code, absl::string_view function) {
  if (code == CL_SUCCESS) return absl::OkStatus();
  const std::string failure =
      absl::StrCat(function, " failed with OpenCL error ", code);
  switch (code) {
    case CL_INVALID_BUFFER_SIZE:
    case CL_MEM_OBJECT_ALLOCATION_FAILURE:
    case CL_OUT_OF_HOST_MEMORY:
    case CL_OUT_OF_RESOURCES:
      return absl::ResourceExhaustedError(failure + ": out of memory");
    case CL_INVALID_COMMAND_QUEUE:
    case CL_INVALID_CONTEXT:
    case CL_INVALID_MEM_OBJECT:
      return InvalidArgument(failure,
                             ": buffers and queues must be alive and belong to "
                             "the context of kcall's own tensors");
    case CL_INVALID_VALUE:
      return InvalidArgument(failure, ": an argument is out of range");
    case CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST:
      return absl::AbortedError(failure + ": queued work has failed");
    default:
      return absl::InternalError(failure);
  }
}

void Releaser::operator()(cl_command_queue queue) const {
  Release(functions.clReleaseCommandQueue, queue);
}
void Releaser::operator()(cl_context context) const {
  Release(functions.clReleaseContext, context);
}
void Releaser::operator()(cl_event event) const {
  Release(functions.clReleaseEvent, event);
}
void Releaser::operator()(cl_kernel kernel) const {
  Release(functions.clReleaseKernel, kernel);
}
void Releaser::operator()(cl_mem buffer) const {
  Release(functions.clReleaseMemObject, buffer);
}
void Releaser::operator()(cl_program program) const {
  Release(functions.clReleaseProgram, program);
}

}  // namespace kcall::opencl
