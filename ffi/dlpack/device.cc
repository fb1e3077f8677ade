#include "ffi/dlpack/device.h"

#include <charconv>

#include "ffi/dlpack/error.h"

namespace kcall::dlpack {

bool IsSupported(DLDevice memory) {
  const DLDeviceType type = Processor(memory).device_type;
  return type == kDLCPU || type == kDLCUDA || type == kDLOpenCL;
}

DLDevice ParseDevice(std::string_view name) {
  if (name == "cpu") return kCpu;
  if (name == "cuda") return {kDLCUDA, 0};
  if (name == "opencl") return {kDLOpenCL, 0};
  if (constexpr std::string_view kPrefix = "cuda:"; name.starts_with(kPrefix)) {
    const char* end = name.data() + name.size();
    int32_t id = -1;
    if (std::from_chars(name.data() + kPrefix.size(), end, id).ptr == end &&
        id >= 0) {
      return {kDLCUDA, id};
    }
  }
  Refuse("unknown device '" + std::string(name) +
         "'; expected 'cpu', 'cuda', 'cuda:N' or 'opencl'");
}

std::string DeviceName(DLDevice memory) {
  const DLDevice device = Processor(memory);
  switch (device.device_type) {
    case kDLCPU:
      return "cpu";
    case kDLCUDA:
      return "cuda:" + std::to_string(device.device_id);
    case kDLOpenCL:
      return "opencl";
    default:
      return "DLPack device type " + std::to_string(device.device_type);
  }
}

}  // namespace kcall::dlpack
