#include "compiler/kernel/math/dispatch.h"

#include "compiler/kernel/math/primitives.h"

namespace kcall::kernel {
namespace {

// Whether to take an f32 function from libdevice. Those left out are missing
// from it, or documented as less accurate than the contract asks.
bool SuitsLibdevice(Op function) {
  return function != Op::kLogistic && function != Op::kErfc &&
         function != Op::kLgamma;
}

Reg EmitF64(Op function, const Regs& operands) {
  const Reg x = operands[0];
  if (function == Op::kRsqrt) return 1.0 / Sqrt(x);
  if (function != Op::kLogistic) return Call(function, operands);
  const Reg small = Call(Op::kExp, {-Abs(x)});
  return Select(x < 0.0, small, x.Like(1.0)) / (1.0 + small);
}

Reg ThroughF64(Op function, Regs operands) {
  for (Reg& operand : operands) operand = Convert(operand, DType::kF64);
  return Convert(EmitF64(function, operands), DType::kF32);
}

}  // namespace

Reg EmitMath(Op function, const Regs& operands, Accuracy accuracy) {
  const Reg x = operands[0];
  if (x.dtype() == DType::kF64) return EmitF64(function, operands);
  if (TargetOf(x).family == Target::Family::kCuda && SuitsLibdevice(function)) {
    return Call(function, operands);
  }
  switch (function) {
    case Op::kCos:
      return Cos(x);
    case Op::kErf:
      return Erf(x, accuracy);
    case Op::kErfc:
      return Erfc(x, accuracy);
    case Op::kExp:
      return Exp(x, accuracy);
    case Op::kExpm1:
      return Expm1(x);
    case Op::kLog:
      return Log(x, accuracy);
    case Op::kLog1p:
      return Log1p(x, accuracy);
    case Op::kLogistic:
      return Logistic(x);
    case Op::kPower:
      return Pow(x, operands[1]);
    case Op::kRemainder:  // Exact in every library.
      return Call(function, operands);
    case Op::kRsqrt:
      return 1.0 / Sqrt(x);
    case Op::kSin:
      return Sin(x);
    case Op::kTanh:
      return Tanh(x, accuracy);
    default:
      return ThroughF64(function, operands);
  }
}

}  // namespace kcall::kernel
