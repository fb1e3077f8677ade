// Scalar functions that nvcc compiles to PTX, and the host compiler to their
// references. Each has arguments a, b and c of one type:
//
//   SAME(name, type, expression)      One expression for both. For halves and
//                                     fp8, the host runs NVIDIA's own software.
//   PAIR(name, type, device, host)    An intrinsic, and what it should equal.

// clang-format off
#define INTEGER_FUNCTIONS(T, U)                                                \
  SAME(add_##T, T, T(U(a) + U(b)))                                             \
  SAME(multiply_add_##T, T, T(1ull * a * b - c))                               \
  SAME(divide_##T, T, T(b == 0 || b == T(-1) ? 0 : a / b))                     \
  SAME(remainder_##T, T, T(b == 0 || b == T(-1) ? 0 : a % b))                  \
  SAME(divide_by_7_##T, T, T(a / 7))                                           \
  SAME(clamp_##T, T, a < b ? b : (a > c ? c : a))                              \
  SAME(logic_##T, T, T((a & b) ^ (~a | c)))                                    \
  SAME(shift_##T, T, T((a >> (b & (8 * sizeof(T) - 1))) ^ (U(a) << (c & 7))))  \
  SAME(compare_##T, T, (a <= b) + 2 * (a != c && b >= c) + 4 * (a == b))       \
  SAME(extend_##T, T, s64(a))                                                  \
  SAME(low_byte_##T, T, T(s8(a) * u8(b)))                                      \
  SAME(to_f32_##T, T, f32(a))                                                  \
  SAME(to_f64_##T, T, f64(a))
INTEGER_FUNCTIONS(s8, u8)
INTEGER_FUNCTIONS(u8, u8)
INTEGER_FUNCTIONS(s16, u16)
INTEGER_FUNCTIONS(u16, u16)
INTEGER_FUNCTIONS(s32, u32)
INTEGER_FUNCTIONS(u32, u32)
INTEGER_FUNCTIONS(s64, u64)
INTEGER_FUNCTIONS(u64, u64)

SAME(multiply_wide, s32, s64(a) * b + c)
SAME(multiply_128, u64, u64((u128(a) * b + (u128(c) << 40)) >> 64))
SAME(subtract_128, u64, u64(((u128(a) << 64 | b) - (u128(b) << 64 | c)) >> 64))
SAME(divide_128, u64, u64((u128(a) << 40) / (b | 1)))
SAME(rotate, u64, a << 13 | a >> 51)
SAME(field, s32, (a >> 5 & 0x3ff) + (s32(u32(b) << 7) >> 20))
PAIR(high_s32, s32, __mulhi(a, b), s32(s64(a) * b >> 32))
PAIR(high_s64, s64, s64(__mul64hi(a, b)), s64(__int128_t(a) * b >> 64))
PAIR(popc, u64, __popcll(a), std::popcount(a))
PAIR(clz, u32, __clz(a), std::countl_zero(a))
PAIR(ffs, u64, __ffsll(a), a ? std::countr_zero(a) + 1 : 0)
PAIR(funnel, u32, __funnelshift_l(a, b, c), u32((u64(b) << 32 | a) << (c & 31) >> 32))
PAIR(sad, u32, __usad(a, b, c), c + (a > b ? a - b : b - a))

#define FLOAT_FUNCTIONS(T)                                                     \
  SAME(arithmetic_##T, T, (a + b) * c - a)                                     \
  SAME(divide_##T, T, a / b)                                                   \
  SAME(reciprocal_##T, T, 1 / a)                                               \
  SAME(sqrt_##T, T, T(std::sqrt(a)))                                           \
  SAME(fma_##T, T, T(std::fma(a, b, c)))                                       \
  SAME(fmod_##T, T, T(std::fmod(a, b)))                                        \
  SAME(sign_##T, T, T(std::copysign(a, b) + -std::fabs(c)))                    \
  SAME(floor_##T, T, T(std::floor(a)))                                         \
  SAME(ceil_##T, T, T(std::ceil(a)))                                           \
  SAME(trunc_##T, T, T(std::trunc(a)))                                         \
  SAME(rint_##T, T, T(std::rint(a)))                                           \
  SAME(round_##T, T, T(std::round(a)))                                         \
  SAME(compare_##T, T, (a < b) + 2 * !(a >= c) + 4 * (b != c) + 8 * (a == b))  \
  SAME(to_s32_##T, T, std::fabs(a) < 2e9f ? s32(a) : 0)                        \
  SAME(to_u64_##T, T, a > -1 && a < 1.8e19f ? u64(a) : 0)
FLOAT_FUNCTIONS(f32)
FLOAT_FUNCTIONS(f64)
SAME(widen, f32, f64(a))

#define INTEGERS_TO_HALF(T, Name, r)                                           \
  SAME(T##_from_s16_##r, s16, __short2##Name##_##r(a))                         \
  SAME(T##_from_s32_##r, s32, __int2##Name##_##r(a))                           \
  SAME(T##_from_u64_##r, u64, __ull2##Name##_##r(a))
#define ROUNDED_FUNCTIONS(r, mode)                                             \
  PAIR(add_f32_##r, f32, __fadd_##r(a, b), UNDER(mode, a + b))                 \
  PAIR(multiply_f64_##r, f64, __dmul_##r(a, b), UNDER(mode, a * b))            \
  PAIR(fma_f32_##r, f32, __fmaf_##r(a, b, c), UNDER(mode, std::fma(a, b, c)))  \
  PAIR(divide_f32_##r, f32, __fdiv_##r(a, b), UNDER(mode, a / b))              \
  PAIR(sqrt_f64_##r, f64, __dsqrt_##r(a), UNDER(mode, std::sqrt(a)))           \
  PAIR(narrow_##r, f64, __double2float_##r(a), UNDER(mode, f32(a)))            \
  PAIR(f32_from_s32_##r, s32, __int2float_##r(a), UNDER(mode, f32(a)))         \
  PAIR(f32_from_u32_##r, u32, __uint2float_##r(a), UNDER(mode, f32(s64(a))))   \
  PAIR(f32_from_u64_##r, u64, __ull2float_##r(a),                              \
       UNDER(mode, a ? f32(1.0L * a) : 0))                                     \
  PAIR(f64_from_u64_##r, u64, __ull2double_##r(a),                             \
       UNDER(mode, a ? f64(1.0L * a) : 0))                                     \
  PAIR(f64_from_s64_##r, s64, __ll2double_##r(a), UNDER(mode, f64(a)))         \
  SAME(f16_from_f32_##r, f32, __float2half_##r(a))                             \
  SAME(bf16_from_f32_##r, f32, __float2bfloat16_##r(a))                        \
  INTEGERS_TO_HALF(f16, half, r)
ROUNDED_FUNCTIONS(rn, FE_TONEAREST)
ROUNDED_FUNCTIONS(rz, FE_TOWARDZERO)
ROUNDED_FUNCTIONS(rd, FE_DOWNWARD)
ROUNDED_FUNCTIONS(ru, FE_UPWARD)
INTEGERS_TO_HALF(bf16, bfloat16, rn)

#define HALF_FUNCTIONS(T, Name)                                                \
  SAME(add_##T, T, __hadd_rn(a, b))                                            \
  SAME(subtract_##T, T, __hsub_rn(a, b))                                       \
  SAME(multiply_##T, T, __hmul_rn(a, b))                                       \
  SAME(sign_##T, T, __hneg(__habs(a)))                                         \
  SAME(min_##T, T, __hmin(a, b))                                               \
  PAIR(max_nan_##T, T, __hmax_nan(a, b),                                       \
       __hisnan(a) || __hisnan(b) ? a + b : __hmax(a, b))                      \
  SAME(compare_##T, T, __hlt(a, b) + 2 * __hgeu(a, c) + 4 * __hne(b, c))       \
  SAME(T##_to_f32, T, f32(a))                                                  \
  SAME(T##_to_s32, T, __##Name##2int_rz(a))                                    \
  SAME(T##_to_u16, T, __##Name##2ushort_rz(a))                                 \
  SAME(T##_to_s64, T, __##Name##2ll_rz(a))                                     \
  SAME(T##_from_f64, f64, __double2##Name(a))                                  \
  SAME(packed_add_##T, T, __hadd2_rn(T##x2(a, b), T##x2(b, c)).y)              \
  SAME(packed_multiply_##T, T, __hmul2_rn(T##x2(a, b), T##x2(c, a)).x)         \
  SAME(packed_max_##T, T, __hmax2(T##x2(a, b), T##x2(b, c)).y)                 \
  SAME(packed_compare_##T, T, __hle2_mask(T##x2(a, b), T##x2(b, c)))
HALF_FUNCTIONS(f16, half)
HALF_FUNCTIONS(bf16, bfloat16)
SAME(pack_f16, f32, __floats2half2_rn(a, b).y)
SAME(pack_bf16, f32, __floats2bfloat162_rn(a, b).x)
// The sum is exact in long double.
PAIR(fma_f16, f16, __hfma(a, b, c), RoundToHalf(1.0L * f32(a) * f32(b) + f32(c)))

#define FP8_FUNCTIONS(F)                                                       \
  SAME(F##_from_f32, f32,                                                      \
       __nv_cvt_float2_to_fp8x2(float2{a, b}, __NV_SATFINITE, __NV_##F))       \
  SAME(F##_from_f16, f16,                                                      \
       __nv_cvt_halfraw2_to_fp8x2(f16x2(a, b), __NV_SATFINITE, __NV_##F))      \
  SAME(F##_to_f16, u16, f16x2(__nv_cvt_fp8x2_to_halfraw2(a, __NV_##F)).y)
FP8_FUNCTIONS(E4M3)
FP8_FUNCTIONS(E5M2)
// clang-format on
