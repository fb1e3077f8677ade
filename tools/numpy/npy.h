// NumPy's .npy format.

#ifndef KCALL_TOOLS_NUMPY_NPY_H_
#define KCALL_TOOLS_NUMPY_NPY_H_

#include <dlpack/dlpack.h>

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace kcall {

struct NpyArray {
  // It points into this array.
  DLTensor tensor();

  // NumPy saves ml_dtypes' types as nameless bytes, which come here as
  // kDLOpaqueHandle.
  DLDataType dtype;
  std::vector<int64_t> shape;
  std::vector<int64_t> strides;  // In elements: C's order or Fortran's.
  std::string data;              // In the host's byte order.
};

absl::StatusOr<NpyArray> ParseNpy(absl::string_view file);

// The tensor is compact and on the CPU.
std::string FormatNpy(const DLTensor& tensor);

}  // namespace kcall

#endif  // KCALL_TOOLS_NUMPY_NPY_H_
