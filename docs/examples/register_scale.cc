// Registers a custom call for the CPU and for CUDA, and calls each directly.
//
//   nvcc -ptx -arch=sm_80 scale.cu
//   register_scale

#include <fstream>
#include <iostream>
#include <iterator>
#include <string>
#include <vector>

#include "kcall/kcall.hpp"
#include "scale.h"

int main() try {
  std::ifstream file("scale.ptx");
  const std::string ptx(std::istreambuf_iterator<char>(file), {});
  kcall::Register("scale", kDLCPU, Scale);
  kcall::Register("scale", kcall::CudaKernel{.code = ptx, .entry = "scale"});

  for (const DLDevice device : {kcall::kCpu, kcall::Cuda(0)}) {
    std::vector<float> values = {1, 2};
    const kcall::View host(values.data(), {2});
    const auto x = kcall::Tensor::Copy(host, device);
    const auto y = kcall::Tensor::Allocate(x.dtype(), x.shape(), device);
    kcall::Invoke("scale", {x}, {y}, {kcall::ScalarAttribute("factor", 3.0f)});
    kcall::Copy(y, host);
    if (values != std::vector<float>{3, 6}) {
      std::cerr << "expected 3 and 6\n";
      return 1;
    }
  }
} catch (const kcall::Error& error) {
  std::cerr << "error: " << error.what() << "\n";
  return 1;
}
