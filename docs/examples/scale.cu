// A CUDA kernel to register as a custom call, with no host code.
//
//   nvcc -ptx -arch=sm_80 scale.cu

#include <cstdint>

extern "C" __global__ void scale(const float* x, float* y, int64_t count,
                                 float factor) {
  const int64_t i = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (i < count) y[i] = factor * x[i];
}
