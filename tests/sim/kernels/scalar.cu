// One elementwise kernel for each row of scalar_functions.inc.

#include "tests/sim/kernels/scalar_types.h"

#define PAIR(name, T, device, host)                                      \
  extern "C" __global__ void name##_kernel(const T* as, const T* bs,     \
                                           const T* cs, void* results) { \
    const int i = blockIdx.x * blockDim.x + threadIdx.x;                 \
    [[maybe_unused]] const T a = as[i], b = bs[i], c = cs[i];            \
    auto result = device;                                                \
    static_cast<decltype(result)*>(results)[i] = result;                 \
  }
#define SAME(name, T, expression) PAIR(name, T, expression, expression)

#include "tests/sim/kernels/scalar_functions.inc"
