// The names that scalar_functions.inc uses, on the device and on the host.

#ifndef KCALL_TESTS_SIM_KERNELS_SCALAR_TYPES_H_
#define KCALL_TESTS_SIM_KERNELS_SCALAR_TYPES_H_

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>

#include <cmath>
#include <cstdint>

using s8 = int8_t;
using u8 = uint8_t;
using s16 = int16_t;
using u16 = uint16_t;
using s32 = int32_t;
using u32 = uint32_t;
using s64 = int64_t;
using u64 = uint64_t;
using u128 = __uint128_t;
using f32 = float;
using f64 = double;
using f16 = __half;
using f16x2 = __half2;
using bf16 = __nv_bfloat16;
using bf16x2 = __nv_bfloat162;

#endif  // KCALL_TESTS_SIM_KERNELS_SCALAR_TYPES_H_
