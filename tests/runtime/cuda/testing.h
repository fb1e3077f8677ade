// What the CUDA tests share: the driver, called as an application would call
// it, and the simulator's controls.

#ifndef KCALL_TESTS_RUNTIME_CUDA_TESTING_H_
#define KCALL_TESTS_RUNTIME_CUDA_TESTING_H_

#include <cuda.h>
#include <dlfcn.h>

#include "tests/runtime/cuda/handmade.h"
#include "tests/runtime/testing.h"
#include "tests/sim/control.h"

#define KCALL_QUOTE(name) #name
#define DRIVER(name)                 \
  reinterpret_cast<decltype(&name)>( \
      dlsym(dlopen("libcuda.so.1", RTLD_NOW), KCALL_QUOTE(name)))
#define ASSERT_CU(name, ...) ASSERT_EQ(DRIVER(name)(__VA_ARGS__), CUDA_SUCCESS)
#define REQUIRE_SIMULATOR() \
  if (!DRIVER(cuSimSet)) GTEST_SKIP() << "this needs the simulator"

namespace kcall {

inline int64_t Calls(const char* function) {
  return DRIVER(cuSimCallCount)(function);
}
inline int64_t Live(const char* kind) { return DRIVER(cuSimLiveCount)(kind); }
inline void Simulate(const char* setting, const char* value) {
  ASSERT_TRUE(DRIVER(cuSimSet)(setting, value));
}

inline Program LoadHandmade(const std::vector<HandmadeTarget>& targets) {
  const std::string file = Handmade(targets);
  return Program::Load(file.data(), file.size());
}

// What a handmade program gives for `n` elements that start at `byte_offset`.
inline int32_t Given(const Program& program, DLDevice device = Cuda(),
                     int64_t n = 1, uint64_t byte_offset = 0) {
  const Tensor memory = Tensor::Allocate(kDataType<int32_t>, {64}, device);
  const Strided operand = {memory, {n}, {1}, byte_offset};
  return Download<int32_t>(program.Run({operand})[0], nullptr)[0];
}

}  // namespace kcall

#endif  // KCALL_TESTS_RUNTIME_CUDA_TESTING_H_
