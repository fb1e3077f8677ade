// Forms of instruction that C++ does not reach, with results worked out from
// the PTX ISA.

#include <gtest/gtest.h>

#include <cstdint>
#include <span>
#include <string>

#include "tests/sim/tests/harness.h"

namespace kcall::sim {
namespace {

// The operands are A, B and C, or their low parts a, b, c (32 bits) and ha, hb,
// hc (16 bits). The code sets one of D, d and hd, or the predicates p and q,
// which count as 1 and 2.
struct Case {
  const char* code;
  uint64_t expected;
  uint64_t a = 0, b = 0, c = 0;
};

constexpr uint64_t kOne = 0x3f80'0000, kMinusOne = 0xbf80'0000;
constexpr uint64_t kNan = 0x7fff'ffff, kInfinity = 0x7f80'0000;
constexpr uint64_t kSign = 0x8000'0000, kOnes = 0xffff'ffff;

// clang-format off
constexpr Case kCases[] = {
    {"add.sat.s32 d, a, b;", 0x7fff'ffff, 0x7fff'fff0, 0x100},
    {"sub.sat.s32 d, a, b;", kSign, kSign, 1},
    {"add.s16x2 d, a, b;", 0x0003'0000, 0x0001'ffff, 0x0002'0001},
    {"max.s16x2.relu d, a, b;", 0x0000'0005, 0xfffe'0005, 0xffff'0002},
    {"add.cc.u32 a, a, b; addc.cc.u32 a, c, 0; addc.u32 d, 7, 0;", 8, kOnes, 1, kOnes},
    {"sub.cc.u64 A, A, B; subc.u64 D, C, 0;", 4, 1, 2, 5},
    {"mad.lo.cc.u32 c, a, b, c; madc.hi.u32 d, a, b, 0;", 2, kOnes, 2, 2},
    {"mul.wide.s16 d, ha, hb;", 0xffff'0002, 0x7fff, 0xfffe},
    {"mul.hi.u16 hd, ha, hb;", 0xfffe, 0xffff, 0xffff},
    {"mad.wide.u32 D, a, b, C;", 0x2'0000'0003, kSign, 4, 3},
    {"mul24.hi.s32 d, a, b;", 0xffff'ff80, 0x80'0000, 1},
    {"mad24.lo.u32 d, a, b, c;", 7, 0xff00'0002, 3, 1},
    {"dp4a.s32.u32 d, a, b, c;", 0xffff'ff11, 0x0000'02ff, 0x0000'03ff, 10},
    {"dp2a.hi.u32.u32 d, a, b, c;", 23, 0x0002'0001, 0x0a03'0909, 0},
    {"abs.s16 hd, ha;", 0x8000, 0x8000},
    {"rem.s32 d, a, b;", kOnes, 0xffff'fff9, 3},

    {"shl.b32 d, a, b;", 0, 1, 32},
    {"shr.u64 D, A, b;", 0, ~0ull, 64},
    {"shr.s16 hd, ha, b;", 0xffff, 0x8000, 100},
    {"shf.r.clamp.b32 d, a, b, c;", 0x22, 0x11, 0x22, 40},
    {"shf.r.wrap.b32 d, a, b, c;", 0x2200'0011, 0x1100, 0x22, 40},
    {"cnot.b16 hd, ha;", 1, 0x1'0000},
    {"lop3.b32 d, a, b, c, 0xca;", 0xca, 0xf0, 0xcc, 0xaa},
    {"brev.b32 d, a;", 0xc800'0000, 0x13},
    {"bfind.s32 d, a;", 3, 0xffff'fff0},
    {"bfind.u64 d, A;", kOnes, 0},
    {"bfind.shiftamt.u32 d, a;", 23, 0x100},
    {"bfe.s32 d, a, b, c;", 0xffff'fffa, 0xa50, 8, 4},
    {"bfe.s32 d, a, b, c;", kOnes, kSign, 40, 4},
    {"bfe.u32 d, a, b, c;", 0xf, 0xf000'0000, 28, 8},
    {"bfe.s64 D, A, b, c;", 0, ~0ull, 4, 0},
    {"bfi.b32 d, a, b, 28, 8;", 0x2fff'ffff, 0x12, kOnes},
    {"bmsk.clamp.b32 d, a, b;", 0xffff'fff0, 4, 40},
    {"szext.wrap.s32 d, a, b;", 0xffff'ff80, 0x180, 40},
    {"prmt.b32 d, a, b, c;", 0xff44'0077, 0xb322'1100, 0x7766'5544, 0xb497},
    {"prmt.b32.f4e d, a, b, c;", 0x4433'2211, 0x3322'1100, 0x7766'5544, 1},
    {"prmt.b32.b4e d, a, b, c;", 0x5566'7700, 0x3322'1100, 0x7766'5544, 0},
    {"prmt.b32.ecr d, a, b, c;", 0x2222'1100, 0x3322'1100, 0x7766'5544, 2},
    {"mov.b64 D, {ha, hb, hc, ha};", 0x0001'0003'0002'0001, 1, 2, 3},
    {"mov.b64 {_, d}, A;", 0x12, 0x12'0000'0034},
    {"mov.b32 {ha, hd}, a;", 0x12, 0x12'0034},

    {"setp.lo.u32 p|q, a, b;", 2, kOnes, 1},
    {"setp.ne.u32 q, c, 0; setp.lt.xor.s32 p, a, b, !q;", 1, 2, 1, 0},
    {"setp.nan.f32 p, a, b; setp.num.f32 q, b, b;", 3, kNan, kOne},
    {"setp.gt.ftz.f32 p, a, b; setp.gt.f32 q, a, b;", 2, 1, 0},
    {"setp.ltu.bf16x2 p|q, a, b;", 2, 0x7fc0'4000, 0x3f80'3f80},
    {"set.eq.f32.s32 d, a, b;", kOne, 5, 5},
    {"set.le.f16x2.f16x2 d, a, b;", 0x3c00'0000, 0x3c00'4000, 0x3c00'3c00},
    {"slct.b32.f32 d, a, b, c;", 1, 1, 2, kSign},
    {"testp.normal.f32 p, a; testp.subnormal.f32 q, b;", 3, 0, 1},
    {"testp.finite.f32 p, a; testp.number.f32 q, a;", 2, kInfinity},
    {"setp.eq.u32 p, a, 1; @p mov.b32 d, 4; @!p mov.b32 d, 8;", 5, 1},
    {"pmevent 3; mov.b32 d, a; pmevent.mask 0;", 7, 7},
    {"griddepcontrol.wait; mov.b32 d, a; griddepcontrol.launch_dependents;", 7, 7},
    {"T: .branchtargets X, Y; brx.idx a, T; X: mov.b32 d, 4; Y: add.u32 d, d, 1;", 1, 1},

    {"min.f32 d, a, b;", kSign, 0, kSign},
    {"max.f32 d, a, b;", 0, kSign, 0},
    {"max.f32 d, a, b;", kMinusOne, kNan, kMinusOne},
    {"min.NaN.f32 d, a, b;", kNan, kOne, 0xffc0'0001},
    {"max.xorsign.abs.f32 d, a, b;", 0xc000'0000, kMinusOne, 0x4000'0000},
    {"add.f32 d, a, b;", kNan, kInfinity, kSign | kInfinity},
    {"add.ftz.f32 d, a, b;", kSign, kSign | 1, kSign | 1},
    {"mul.ftz.f32 d, a, b;", 0, 0x0080'0000, 0x3f00'0000},
    {"add.sat.f32 d, a, b;", 0, kNan, kOne},
    {"add.rm.f32 d, a, b;", kSign, kOne, kMinusOne},
    {"div.approx.f32 d, a, b;", 0, kOne, 0x7f00'0000},
    {"ex2.approx.ftz.f32 d, a;", 0, 0xc302'0000},
    {"lg2.approx.f32 d, a;", kSign | kInfinity, 0},
    {"rsqrt.approx.f32 d, a;", kSign | kInfinity, kSign},
    {"rcp.approx.ftz.f64 D, A;", 0x3fe0'0000'0000'0000, 0x4000'0000'ffff'ffff},
    {"tanh.approx.bf16 hd, ha;", 0xbf80, 0xff80},
    {"copysign.f32 d, a, b;", kMinusOne, kSign, kOne},
    // 1.125 * 1.03125 is a tie, which only the tiny addend breaks.
    {"fma.rn.bf16 hd, ha, hb, hc;", 0x3f95, 0x3f90, 0x3f84, 0x0080},
    {"fma.rn.bf16 hd, ha, hb, hc;", 0x3f94, 0x3f90, 0x3f84, 0x8080},
    {"fma.rn.relu.f16x2 d, a, b, c;", 0x0000'4000, 0xc000'3c00, 0x3c00'3c00, 0x3c00'3c00},
    {"add.ftz.f16 hd, ha, hb;", 0, 1, 1},

    {"cvt.s64.s8 D, A;", 0xffff'ffff'ffff'ff80, 0x180},
    {"cvt.s8.u32 d, a;", 0xffff'ff80, 0x180},
    {"cvt.u32.s16 D, ha;", kOnes, 0xffff},
    {"cvt.sat.u8.s32 d, a;", 0, kOnes},
    {"cvt.sat.s32.u64 d, A;", 0x7fff'ffff, ~0ull},
    {"cvt.pack.sat.u8.s32.b32 d, a, b, c;", 0x1234'ff00, 300, kOnes, 0x1234},
    {"cvt.rzi.s32.f32 d, a;", 0, kNan},
    {"cvt.rzi.s64.f32 D, a;", 1ull << 63, kNan},
    {"cvt.rzi.u32.f64 d, A;", kSign, 0x7ff8ull << 48},
    {"cvt.rni.u8.f32 hd, a;", 255, kInfinity},
    {"cvt.rpi.s32.f32 d, a;", 1, 1},
    {"cvt.rpi.ftz.s32.f32 d, a;", 0, 1},
    {"cvt.rni.f16.f16 hd, ha;", 0x4000, 0x4100},
    {"cvt.rm.f64.u64 D, A;", 0, 0},
    {"cvt.rz.f16.f64 hd, A;", 0x7bff, 0x7fe0ull << 48},
    {"cvt.sat.f32.f32 d, a;", kOne, kInfinity},
    {"cvt.rn.satfinite.f16.f32 hd, a;", 0xfbff, kSign | kInfinity},
    {"cvt.rn.relu.bf16x2.f32 d, a, b;", 0x3f80'0000, kOne, kMinusOne},
    {"cvt.rn.bf16.f16 hd, ha;", 0x3f80, 0x3c04},
    {"cvt.rna.tf32.f32 d, a;", 0x3f80'2000, 0x3f80'1000},
};

constexpr Case kSm100Cases[] = {
    {"add.rn.f32.bf16 d, ha, b;", 0x4000'0001, 0x3f80, kOne + 2},
    {"sub.rn.f32.f16 d, ha, b;", kMinusOne, 0x3c00, 0x4000'0000},
    {"fma.rn.f32.f16 d, ha, hb, c;", 0x40e0'0000, 0x4000, 0x4200, kOne},
    {"mul.rn.f32x2 D, A, B;", kMinusOne << 32 | kInfinity, kOne << 32 | kInfinity, kMinusOne << 32 | kOne},
    {"max.f32 d, a, b, c;", kOne, kMinusOne, kNan, kOne},
    {"min.NaN.f32 d, a, b, c;", kNan, kMinusOne, kOne, kNan},
};
// clang-format on

std::string KernelFor(const Case& test, size_t index) {
  return ".visible .entry case" + std::to_string(index) + R"((
      .param .u64 a_in, .param .u64 b_in, .param .u64 c_in, .param .u64 out) {
    .reg .b64 A, B, C, D;
    .reg .b32 a, b, c, d;
    .reg .b16 ha, hb, hc, hd;
    .reg .pred p, q;
    ld.param.u64 A, [a_in]; ld.param.u32 a, [a_in]; ld.param.u16 ha, [a_in];
    ld.param.u64 B, [b_in]; ld.param.u32 b, [b_in]; ld.param.u16 hb, [b_in];
    ld.param.u64 C, [c_in]; ld.param.u32 c, [c_in]; ld.param.u16 hc, [c_in];
    mov.b64 D, 0; mov.b32 d, 0; mov.b16 hd, 0; mov.pred p, 0; mov.pred q, 0;
    )" + test.code +
         R"(
    cvt.u64.u32 A, d; add.u64 D, D, A;
    cvt.u64.u16 A, hd; add.u64 D, D, A;
    @p add.u64 D, D, 1;
    @q add.u64 D, D, 2;
    ld.param.u64 A, [out];
    st.u64 [A], D;
  }
  )";
}

void ExpectResults(std::span<const Case> cases, const std::string& header) {
  std::string ptx = header + "\n.address_size 64\n";
  for (size_t i = 0; i < cases.size(); ++i) ptx += KernelFor(cases[i], i);
  const Program program(ptx);
  const CUdeviceptr out = Allocate(8);
  for (size_t i = 0; i < cases.size(); ++i) {
    const Case& test = cases[i];
    program.Run("case" + std::to_string(i), {}, test.a, test.b, test.c, out);
    EXPECT_EQ(Download<uint64_t>(out, 1)[0], test.expected) << test.code;
  }
}

TEST(Instructions, OfSm90) {
  ExpectResults(kCases, ".version 8.1\n.target sm_90");
}

TEST(Instructions, OfSm100) {
  int major;
  Check(cuInit(0));
  Check(cuDeviceGetAttribute(&major,
                             CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 0));
  if (major < 10) GTEST_SKIP() << "the device is older";
  ExpectResults(kSm100Cases, ".version 8.8\n.target sm_100");
}

}  // namespace
}  // namespace kcall::sim
