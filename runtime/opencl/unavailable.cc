// Stands in for the rest of this folder where OpenCL's headers are missing.

#include "runtime/opencl/opencl_device.h"

namespace kcall {

absl::StatusOr<int> CountOpenClDevices() {
  return absl::UnavailableError("this libkcall was built without OpenCL");
}

absl::StatusOr<Device*> GetOpenClDevice(int) {
  return CountOpenClDevices().status();
}

}  // namespace kcall
