#include "tests/sim/tests/harness.h"

#include <fstream>
#include <sstream>
#include <stdexcept>

#include "tests/build_path.h"

namespace kcall::sim {

void Check(CUresult result) {
  if (result == CUDA_SUCCESS) return;
  const char* name = nullptr;
  cuGetErrorName(result, &name);
  throw std::runtime_error(name ? name : "an unknown CUDA error");
}

std::string ReadPtx(const std::string& name) {
  const std::string path = BuildPath("tests/sim/kernels/" + name + ".ptx");
  const std::ifstream file(path);
  if (!file) throw std::runtime_error("cannot read " + path);
  return (std::ostringstream() << file.rdbuf()).str();
}

ScopedContext::ScopedContext(int device) {
  Check(cuInit(0));
  Check(cuCtxCreate_v4(&handle_, nullptr, 0, device));
}

CUmodule LoadModule(const std::string& ptx) {
  CUmodule module;
  Check(cuModuleLoadData(&module, ptx.c_str()));
  return module;
}

CUfunction GetFunction(CUmodule module, const std::string& name) {
  CUfunction function;
  Check(cuModuleGetFunction(&function, module, name.c_str()));
  return function;
}

CUstream CreateStream(unsigned flags) {
  CUstream stream;
  Check(cuStreamCreate(&stream, flags));
  return stream;
}

CUevent CreateEvent() {
  CUevent event;
  Check(cuEventCreate(&event, CU_EVENT_DEFAULT));
  return event;
}

CUdeviceptr Allocate(size_t bytes) {
  CUdeviceptr address;
  Check(cuMemAlloc(&address, bytes));
  return address;
}

CUresult LaunchWith(CUfunction function, const Shape& shape, void** arguments) {
  const auto& [grid, block, shared_bytes, cluster, stream] = shape;
  if (cluster == 0) {
    return cuLaunchKernel(function, grid.x, grid.y, grid.z, block.x, block.y,
                          block.z, shared_bytes, stream, arguments, nullptr);
  }
  CUlaunchAttribute attribute = {CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION};
  attribute.value.clusterDim = {cluster, 1, 1};
  const CUlaunchConfig config = {grid.x,     grid.y,  grid.z,       block.x,
                                 block.y,    block.z, shared_bytes, stream,
                                 &attribute, 1};
  return cuLaunchKernelEx(&config, function, arguments, nullptr);
}

}  // namespace kcall::sim
