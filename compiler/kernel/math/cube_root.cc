#include "compiler/kernel/math/functions.h"
#include "compiler/kernel/math/primitives.h"

namespace kcall::kernel {
namespace {

// One step of Halley's method, which triples the correct digits of `root`.
Reg Refine(Reg root, Reg cube) {
  const Reg quotient = cube / (root * root);
  const Reg step = (quotient - root) / MulAdd(root, 2.0, quotient);
  return MulAdd(root, step, root);
}

// The cube root of a normal float, to within 4%. A float's bits, read as an
// integer, are roughly its logarithm plus a bias. So a third of the bits plus
// two thirds of the bias are the bits of the root.
Reg Guess(Reg cube) {
  const double offset = Bias(cube) * 2.0 / 3 - 0.034;
  if (IsF64(cube)) {
    // The upper 32 bits are enough, and have 20 of the mantissa.
    const Reg upper =
        SmallIntegerToFloat(Bitcast(Bits(cube) >> 32, DType::kI64));
    const Rounded third =
        RoundProduct(upper, 1.0 / 3, static_cast<int>(offset * 0x1p20));
    return Bitcast(third.bits << 32, DType::kF64);
  }
  const Reg bits = Convert(Bitcast(cube, DType::kI32), DType::kF32);
  const Reg third = MulAdd(bits, cube.Like(1.0 / 3), offset * 0x1p23);
  return Bitcast(Convert(third, DType::kI32), DType::kF32);
}

}  // namespace

Reg Cbrt(Reg x) {
  const Reg a = Abs(x);
  const Reg is_subnormal = a < SmallestNormal(x);
  const Reg cube = Select(is_subnormal, a * ByType(x, 0x1p24, 0x1p54), a);
  Reg rough = Refine(Guess(cube), cube);
  if (IsF64(x)) rough = Refine(rough, cube);
  // The estimate is rounded to half its bits before the last step. Its square
  // is then exact, and if the operand has an exact cube root, the estimate is
  // that root.
  const Reg carried = Bits(rough) + (1 << (MantissaBits(x) / 2));
  const Reg root = Refine(LeadingBits(Bitcast(carried, x.dtype())), cube);
  const Reg size =
      Select(is_subnormal, root * ByType(x, 0x1p-8, 0x1p-18), root);
  return Select((a > 0.0) & (a < kInfinity), CopySign(size, x), x);
}

}  // namespace kcall::kernel
