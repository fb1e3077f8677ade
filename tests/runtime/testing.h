// What the tests of the public API share.

#ifndef KCALL_TESTS_RUNTIME_TESTING_H_
#define KCALL_TESTS_RUNTIME_TESTING_H_

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <string>
#include <vector>

#include "kcall/kcall.hpp"
#include "tests/build_path.h"

// The message must contain `text`.
#define EXPECT_ERROR(expected_code, text, ...)                \
  do {                                                        \
    try {                                                     \
      __VA_ARGS__;                                            \
      ADD_FAILURE() << "no error from " #__VA_ARGS__;         \
    } catch (const ::kcall::Error& error) {                   \
      EXPECT_EQ(error.code(), expected_code) << error.what(); \
      EXPECT_THAT(error.what(), ::testing::HasSubstr(text));  \
    }                                                         \
  } while (false)

namespace kcall {

using Floats = std::vector<float>;

// A function of programs.mlir.
inline Program LoadTestProgram(const std::string& name) {
  return Program::Load(BuildPath("tests/runtime/" + name + ".kx"));
}

template <typename T = float>
Tensor Upload(DLDevice device, void* stream, const std::vector<T>& values,
              std::vector<int64_t> shape) {
  return Tensor::Copy(View(values.data(), shape), device, stream);
}

template <typename T = float>
std::vector<T> Download(const DLTensor& tensor, void* stream) {
  const std::vector<int64_t> shape(tensor.shape, tensor.shape + tensor.ndim);
  size_t count = 1;
  for (int64_t dim : shape) count *= dim;
  std::vector<T> values(count);
  Copy(tensor, View(values.data(), shape), stream);
  return values;
}

// Another way to see a tensor's memory.
struct Strided {
  operator DLTensor() const {
    DLTensor view = base;
    view.ndim = shape.size();
    view.shape = const_cast<int64_t*>(shape.data());
    view.strides = const_cast<int64_t*>(strides.data());
    view.byte_offset += byte_offset;
    return view;
  }
  operator Output() const { return operator DLTensor(); }

  DLTensor base;
  std::vector<int64_t> shape;
  std::vector<int64_t> strides;
  uint64_t byte_offset = 0;
};

// A fixture with a device and a stream of its own.
class DeviceFixture : public testing::Test {
 protected:
  explicit DeviceFixture(DLDevice device) : device(device), stream(device) {}

  template <typename T = float>
  Tensor Put(const std::vector<T>& values, std::vector<int64_t> shape) const {
    return Upload(device, stream, values, shape);
  }
  template <typename T = float>
  std::vector<T> Get(const DLTensor& tensor) const {
    return Download<T>(tensor, stream);
  }
  Tensor Empty(Span<const int64_t> shape) const {
    return Tensor::Allocate(kDataType<float>, shape, device, stream);
  }
  RunOptions options() const { return {.stream = stream, .device = device}; }

  const DLDevice device;
  const Stream stream;
};

class OnEachDevice : public testing::WithParamInterface<DLDeviceType>,
                     public DeviceFixture {
 protected:
  OnEachDevice() : DeviceFixture({GetParam(), 0}) {}
};

inline std::string DeviceTestName(
    const testing::TestParamInfo<DLDeviceType>& info) {
  return info.param == kDLCPU    ? "cpu"
         : info.param == kDLCUDA ? "cuda"
                                 : "opencl";
}

// OpenCL is optional, unless KCALL_TEST_REQUIRE_ALL is set.
inline std::vector<DLDeviceType> DevicesToTest() {
  int count;
  kcall_error_destroy(kcall_device_count(kDLOpenCL, &count));
  if (count == 0 && !std::getenv("KCALL_TEST_REQUIRE_ALL")) {
    return {kDLCPU, kDLCUDA};
  }
  return {kDLCPU, kDLCUDA, kDLOpenCL};
}

}  // namespace kcall

#endif  // KCALL_TESTS_RUNTIME_TESTING_H_
