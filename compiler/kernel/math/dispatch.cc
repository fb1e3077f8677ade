#include "compiler/kernel/math/dispatch.h"

#include "compiler/ir/unhandled.h"
#include "compiler/kernel/math/primitives.h"
#include "compiler/kernel/math/special.h"

namespace kcall::kernel {
namespace {

bool IsSpecial(Op function) {
  return function == Op::kBesselI1e || function == Op::kDigamma ||
         function == Op::kLgamma || function == Op::kPolygamma ||
         function == Op::kZeta;
}

// Whether to take an f32 function from libdevice. Those left out are missing
// from it, or documented as less accurate than the contract asks.
bool SuitsLibdevice(Op function) {
  return function != Op::kLogistic && function != Op::kErfc;
}

// libdevice and OpenCL do not promise exact results at powers of two.
Reg F64Exp2(Reg x) {
  const Rounded n = RoundProduct(x, 1, 1023);
  return Select((n.value == x) & (x >= -1022.0) & (x <= 1023.0),
                FromExponentField(n.bits), Call(Op::kExp2, {x}));
}

Reg F64Log2(Reg x) {
  const Reg log = Call(Op::kLog2, {x});
  // Scaled so that a subnormal power of two has a mantissa of zeros too.
  const Reg mantissa = Bits(Select(x < 1.0, x * 0x1p52, x)) << 12;
  return Select(mantissa == 0, RoundEven(log), log);
}

Reg F64Logistic(Reg x) {
  const Reg small = Call(Op::kExp, {-Abs(x)});
  return Select(x < 0.0, small, x.Like(1.0)) / (1.0 + small);
}

// An f64 function on a GPU. Each thread is scalar there, so the library serves.
Reg FromGpuLibrary(Op function, const Regs& operands) {
  const Reg x = operands.front();
  // clang-format off
  switch (function) {
    case Op::kExp2:      return F64Exp2(x);
    case Op::kLog2:      return F64Log2(x);
    case Op::kLogistic:  return F64Logistic(x);
    case Op::kRsqrt:     return 1.0 / Sqrt(x);
    // Codegen has the list of the library's functions, and refuses any other.
    default:             return Call(function, operands);
  }
  // clang-format on
}

Reg SpecialF64(Op function, const Regs& operands) {
  const Reg x = operands.front();
  const Reg y = operands.back();
  // clang-format off
  switch (function) {
    case Op::kBesselI1e: return f64::BesselI1e(x);
    case Op::kDigamma:   return f64::Digamma(x);
    case Op::kLgamma:    return Call(function, operands);
    case Op::kPolygamma: return f64::Polygamma(x, y);
    case Op::kZeta:      return f64::Zeta(x, y);
    default:             Unhandled(Name(function), "SpecialF64");
  }
  // clang-format on
}

Reg SpecialF32(Op function, const Regs& operands) {
  const Reg x = operands.front();
  const Reg y = operands.back();
  const bool widens = TargetOf(x).has_f64;
  // clang-format off
  switch (function) {
    case Op::kBesselI1e: return widens ? wide::BesselI1e(x) : f32::BesselI1e(x);
    case Op::kDigamma:   return widens ? wide::Digamma(x) : f32::Digamma(x);
    case Op::kLgamma:    return widens ? wide::Lgamma(x) : f32::Lgamma(x);
    case Op::kPolygamma: return widens ? wide::Polygamma(x, y)
                                       : f32::Polygamma(x, y);
    case Op::kZeta:      return widens ? wide::Zeta(x, y) : f32::Zeta(x, y);
    default:             Unhandled(Name(function), "SpecialF32");
  }
  // clang-format on
}

Reg EmitInline(Op function, const Regs& operands, Accuracy accuracy) {
  const Reg x = operands.front();
  const Reg y = operands.back();
  // clang-format off
  switch (function) {
    case Op::kAcos:      return Acos(x);
    case Op::kAcosh:     return Acosh(x);
    case Op::kAsin:      return Asin(x);
    case Op::kAsinh:     return Asinh(x);
    case Op::kAtan:      return Atan(x);
    case Op::kAtan2:     return Atan2(x, y);
    case Op::kAtanh:     return Atanh(x);
    case Op::kCbrt:      return Cbrt(x);
    case Op::kCos:       return Cos(x);
    case Op::kCosh:      return Cosh(x);
    case Op::kErf:       return Erf(x, accuracy);
    case Op::kErfc:      return Erfc(x, accuracy);
    case Op::kExp:       return Exp(x, accuracy);
    case Op::kExp2:      return Exp2(x, accuracy);
    case Op::kExpm1:     return Expm1(x);
    case Op::kLog:       return Log(x, accuracy);
    case Op::kLog1p:     return Log1p(x, accuracy);
    case Op::kLog2:      return Log2(x, accuracy);
    case Op::kLogistic:  return Logistic(x);
    case Op::kPower:     return Pow(x, y);
    // fmod is exact in every math library.
    case Op::kRemainder: return Call(function, operands);
    case Op::kRsqrt:     return 1.0 / Sqrt(x);
    case Op::kSin:       return Sin(x);
    case Op::kSinh:      return Sinh(x);
    case Op::kTan:       return Tan(x);
    case Op::kTanh:      return Tanh(x, accuracy);
    default:             Unhandled(Name(function), "EmitMath");
  }
  // clang-format on
}

}  // namespace

bool IsMathFunction(Op op) {
  switch (op) {
    case Op::kAcos:
    case Op::kAcosh:
    case Op::kAsin:
    case Op::kAsinh:
    case Op::kAtan:
    case Op::kAtan2:
    case Op::kAtanh:
    case Op::kCbrt:
    case Op::kCos:
    case Op::kCosh:
    case Op::kErf:
    case Op::kErfc:
    case Op::kExp:
    case Op::kExp2:
    case Op::kExpm1:
    case Op::kLog:
    case Op::kLog1p:
    case Op::kLog2:
    case Op::kLogistic:
    case Op::kPower:
    case Op::kRemainder:
    case Op::kRsqrt:
    case Op::kSin:
    case Op::kSinh:
    case Op::kTan:
    case Op::kTanh:
      return true;
    default:
      return IsSpecial(op);
  }
}

Reg EmitMath(Op function, const Regs& operands, Accuracy accuracy) {
  const Target& target = TargetOf(operands[0]);
  const bool is_f64 = IsF64(operands[0]);
  if (IsSpecial(function)) {
    return is_f64 ? SpecialF64(function, operands)
                  : SpecialF32(function, operands);
  }
  if (is_f64 && target.is_gpu()) return FromGpuLibrary(function, operands);
  if (target.family == Target::Family::kCuda && SuitsLibdevice(function)) {
    return Call(function, operands);
  }
  return EmitInline(function, operands, accuracy);
}

}  // namespace kcall::kernel
