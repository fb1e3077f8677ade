// The few fields of XLA's protocol buffers that cross the PJRT API.

#ifndef KCALL_FFI_PJRT_PROTOS_H_
#define KCALL_FFI_PJRT_PROTOS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace kcall::pjrt {

// The device that a CompileOptionsProto names, if any. Throws if it asks for
// more than one.
std::optional<int64_t> RequestedDevice(std::string_view compile_options);

// A DeviceAssignmentProto for one device.
std::string DeviceAssignment(int64_t device);

}  // namespace kcall::pjrt

#endif  // KCALL_FFI_PJRT_PROTOS_H_
