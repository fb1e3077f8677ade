// What the simulator's tests share. It uses only the CUDA Driver API, so the
// tests of correct programs run unchanged on a real driver.

#ifndef KCALL_TESTS_SIM_TESTS_HARNESS_H_
#define KCALL_TESTS_SIM_TESTS_HARNESS_H_

#include <cuda.h>

#include <cstddef>
#include <string>
#include <vector>

namespace kcall::sim {

// Throws, which fails the test, unless `result` is success.
void Check(CUresult result);

// The PTX that the build made of kernels/<name>.cu.
std::string ReadPtx(const std::string& name);

// A new context, current for as long as it lives. It takes its modules, memory
// and streams with it, so tests need not release those.
class ScopedContext {
 public:
  explicit ScopedContext(int device = 0);
  ~ScopedContext() { cuCtxDestroy(handle_); }
  ScopedContext(const ScopedContext&) = delete;

  CUcontext handle() const { return handle_; }

 private:
  CUcontext handle_;
};

CUmodule LoadModule(const std::string& ptx);
CUfunction GetFunction(CUmodule module, const std::string& name);
CUstream CreateStream(unsigned flags = CU_STREAM_NON_BLOCKING);
CUevent CreateEvent();
CUdeviceptr Allocate(size_t bytes);

// The data has arrived when this returns.
template <typename T>
CUdeviceptr Upload(const std::vector<T>& values) {
  const CUdeviceptr address = Allocate(values.size() * sizeof(T));
  Check(cuMemcpyHtoD(address, values.data(), values.size() * sizeof(T)));
  Check(cuStreamSynchronize(nullptr));
  return address;
}

template <typename T>
std::vector<T> Download(CUdeviceptr address, size_t count) {
  std::vector<T> values(count);
  Check(cuMemcpyDtoH(values.data(), address, count * sizeof(T)));
  return values;
}

// f(0), f(1), ...
template <typename F>
auto Tabulate(int count, F f) {
  std::vector<decltype(f(0))> values;
  for (int i = 0; i < count; ++i) values.push_back(f(i));
  return values;
}

struct Size {
  Size(unsigned x, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
  unsigned x, y, z;
};

struct Shape {
  Size grid = 1;
  Size block = 1;
  unsigned shared_bytes = 0;
  unsigned cluster = 0;
  CUstream stream = nullptr;
};

CUresult LaunchWith(CUfunction function, const Shape& shape, void** arguments);

template <typename... Arguments>
CUresult Launch(CUfunction function, const Shape& shape,
                Arguments... arguments) {
  void* pointers[] = {&arguments..., nullptr};
  return LaunchWith(function, shape, pointers);
}

// A context with one module.
class Program {
 public:
  explicit Program(const std::string& ptx) : module_(LoadModule(ptx)) {}

  CUmodule module() const { return module_; }
  CUfunction operator[](const std::string& name) const {
    return GetFunction(module_, name);
  }

  // Launches the kernel and waits for it.
  template <typename... Arguments>
  CUresult Try(const std::string& name, const Shape& shape,
               Arguments... arguments) const {
    const CUresult launched = Launch((*this)[name], shape, arguments...);
    return launched == CUDA_SUCCESS ? cuCtxSynchronize() : launched;
  }

  template <typename... Arguments>
  void Run(const std::string& name, const Shape& shape,
           Arguments... arguments) const {
    Check(Try(name, shape, arguments...));
  }

 private:
  ScopedContext context_;
  CUmodule module_;
};

}  // namespace kcall::sim

#endif  // KCALL_TESTS_SIM_TESTS_HARNESS_H_
