// What the codegen tests share: a fixture for each runnable target, and arrays
// of any dtype.

#ifndef KCALL_TESTS_COMPILER_CODEGEN_FIXTURE_H_
#define KCALL_TESTS_COMPILER_CODEGEN_FIXTURE_H_

#include <gtest/gtest.h>

#include <algorithm>
#include <cstring>
#include <string>
#include <vector>

#include "compiler/kernel/builder.h"
#include "tests/compiler/codegen/kernel_runner.h"

namespace kcall {

inline void PrintTo(const Target& target, std::ostream* out) {
  *out << target.name;
}

namespace kernel {

class Array {
 public:
  Array(DType dtype, size_t size)
      : dtype_(dtype), bytes_(size * ByteWidth(dtype)) {}

  size_t size() const { return bytes_.size() / ByteWidth(dtype_); }
  Scalar operator[](size_t i) const {
    Scalar value{dtype_};
    std::memcpy(&value.bits, &bytes_[i * ByteWidth(dtype_)], ByteWidth(dtype_));
    return value;
  }
  void Set(size_t i, Scalar value) {
    std::memcpy(&bytes_[i * ByteWidth(dtype_)], &value.bits, ByteWidth(dtype_));
  }
  operator HostBuffer() { return bytes_; }

 private:
  DType dtype_;
  std::vector<char> bytes_;
};

inline Memory* Input(Builder& b, DType dtype) {
  return b.AddMemory({.name = "in", .dtype = dtype});
}

inline Memory* Output(Builder& b, DType dtype) {
  return b.AddMemory({.name = "out", .dtype = dtype, .written = true});
}

class OnEachTarget : public testing::TestWithParam<Target> {
 protected:
  const Target& target() const { return GetParam(); }
  Builder NewKernel() const { return {"test", target(), /*fast_math=*/false}; }

  void Run(Builder& b, int64_t blocks, const std::vector<HostBuffer>& buffers,
           const std::vector<int64_t>& sizes = {}) const {
    auto runner = KernelRunner::Compile(std::move(b).Finish(), target());
    ASSERT_TRUE(runner.ok()) << runner.status();
    const absl::Status status = runner->Run(blocks, buffers, sizes);
    ASSERT_TRUE(status.ok()) << status;
  }
};

inline std::string TargetName(const testing::TestParamInfo<Target>& info) {
  std::string name = info.param.name;
  std::ranges::replace(name, '-', '_');
  return name;
}

}  // namespace kernel
}  // namespace kcall

#endif  // KCALL_TESTS_COMPILER_CODEGEN_FIXTURE_H_
