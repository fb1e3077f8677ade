// The API for naming errors. It works in every state of the driver.

#include "tests/sim/driver/driver.h"

namespace kcall::sim {
namespace {

struct ErrorText {
  CUresult code;
  const char* name;
  const char* description;
};

#define KCALL_SIM_ERROR(code, description) {code, #code, description}

constexpr ErrorText kErrors[] = {
    KCALL_SIM_ERROR(CUDA_SUCCESS, "no error"),
    KCALL_SIM_ERROR(CUDA_ERROR_INVALID_VALUE, "invalid argument"),
    KCALL_SIM_ERROR(CUDA_ERROR_OUT_OF_MEMORY, "out of memory"),
    KCALL_SIM_ERROR(CUDA_ERROR_NOT_INITIALIZED, "initialization error"),
    KCALL_SIM_ERROR(CUDA_ERROR_DEINITIALIZED, "driver shutting down"),
    KCALL_SIM_ERROR(CUDA_ERROR_STUB_LIBRARY, "CUDA driver is a stub library"),
    KCALL_SIM_ERROR(CUDA_ERROR_NO_DEVICE, "no CUDA-capable device is detected"),
    KCALL_SIM_ERROR(CUDA_ERROR_INVALID_DEVICE, "invalid device ordinal"),
    KCALL_SIM_ERROR(CUDA_ERROR_INVALID_IMAGE, "device kernel image is invalid"),
    KCALL_SIM_ERROR(CUDA_ERROR_INVALID_CONTEXT, "invalid device context"),
    KCALL_SIM_ERROR(CUDA_ERROR_NO_BINARY_FOR_GPU,
                    "no kernel image for this device"),
    KCALL_SIM_ERROR(CUDA_ERROR_ECC_UNCORRECTABLE, "uncorrectable ECC error"),
    KCALL_SIM_ERROR(CUDA_ERROR_INVALID_PTX, "PTX compilation failed"),
    KCALL_SIM_ERROR(CUDA_ERROR_JIT_COMPILER_NOT_FOUND, "no PTX compiler"),
    KCALL_SIM_ERROR(CUDA_ERROR_UNSUPPORTED_PTX_VERSION,
                    "the PTX is newer than the driver"),
    KCALL_SIM_ERROR(CUDA_ERROR_INVALID_HANDLE, "invalid resource handle"),
    KCALL_SIM_ERROR(CUDA_ERROR_ILLEGAL_STATE,
                    "not possible in the present state"),
    KCALL_SIM_ERROR(CUDA_ERROR_NOT_FOUND, "named symbol not found"),
    KCALL_SIM_ERROR(CUDA_ERROR_NOT_READY, "device not ready"),
    KCALL_SIM_ERROR(CUDA_ERROR_ILLEGAL_ADDRESS, "illegal memory access"),
    KCALL_SIM_ERROR(CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES,
                    "too many resources requested for launch"),
    KCALL_SIM_ERROR(CUDA_ERROR_LAUNCH_TIMEOUT, "the launch timed out"),
    KCALL_SIM_ERROR(CUDA_ERROR_CONTEXT_IS_DESTROYED, "context is destroyed"),
    KCALL_SIM_ERROR(CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED,
                    "memory is already registered"),
    KCALL_SIM_ERROR(CUDA_ERROR_ILLEGAL_INSTRUCTION, "illegal instruction"),
    KCALL_SIM_ERROR(CUDA_ERROR_MISALIGNED_ADDRESS, "misaligned address"),
    KCALL_SIM_ERROR(CUDA_ERROR_LAUNCH_FAILED, "unspecified launch failure"),
    KCALL_SIM_ERROR(CUDA_ERROR_NOT_PERMITTED, "operation not permitted"),
    KCALL_SIM_ERROR(CUDA_ERROR_NOT_SUPPORTED, "operation not supported"),
    KCALL_SIM_ERROR(CUDA_ERROR_SYSTEM_DRIVER_MISMATCH,
                    "the kernel driver does not match"),
    KCALL_SIM_ERROR(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
                    "not permitted during stream capture"),
    KCALL_SIM_ERROR(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED,
                    "an earlier error invalidated the capture"),
    KCALL_SIM_ERROR(CUDA_ERROR_STREAM_CAPTURE_MERGE,
                    "would merge two captures"),
    KCALL_SIM_ERROR(CUDA_ERROR_STREAM_CAPTURE_UNMATCHED,
                    "the capture began in another stream"),
    KCALL_SIM_ERROR(CUDA_ERROR_STREAM_CAPTURE_UNJOINED,
                    "the capture has unjoined work"),
    KCALL_SIM_ERROR(CUDA_ERROR_STREAM_CAPTURE_ISOLATION,
                    "would depend on work outside the capture"),
    KCALL_SIM_ERROR(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT,
                    "the legacy stream would wait for a capture"),
    KCALL_SIM_ERROR(CUDA_ERROR_CAPTURED_EVENT,
                    "the event was last recorded in a capture"),
    KCALL_SIM_ERROR(CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD,
                    "the capture began in another thread"),
    KCALL_SIM_ERROR(CUDA_ERROR_INVALID_CLUSTER_SIZE, "invalid cluster size"),
    KCALL_SIM_ERROR(CUDA_ERROR_UNKNOWN, "unknown error"),
};

CUresult LookUp(CUresult code, const char* ErrorText::* field,
                const char** text) {
  if (!text) return CUDA_ERROR_INVALID_VALUE;
  *text = nullptr;
  for (const ErrorText& error : kErrors) {
    if (error.code == code) *text = error.*field;
  }
  return *text ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

}  // namespace

KCALL_SIM_API CUresult cuGetErrorName(CUresult code, const char** text) {
  return LookUp(code, &ErrorText::name, text);
}

KCALL_SIM_API CUresult cuGetErrorString(CUresult code, const char** text) {
  return LookUp(code, &ErrorText::description, text);
}

}  // namespace kcall::sim
