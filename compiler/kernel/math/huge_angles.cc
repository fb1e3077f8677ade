// This is Payne and Hanek's method. The angle is multiplied by 2 / pi modulo 4,
// one digit at a time. Its exponent picks the digits that matter, since earlier
// ones add whole turns and later ones too little.

#include "compiler/kernel/math/huge_angles.h"

#include <cmath>
#include <iterator>

#include "compiler/coefficients/tables.h"
#include "compiler/kernel/math/two_floats.h"

namespace kcall::kernel {
namespace {

// A digit's product with half of an f64 is exact.
constexpr int kDigitBits = 26;
// An f64 can come within 2^-62 of a quadrant's edge, so the sum must be right
// to 2^-116. It starts below 2^80.
constexpr int kDigitsUsed = 8;
// The table has this many zeros before the digits, for the smallest angles.
constexpr int kLeadingZeros = 2;
constexpr int kTableSize = kLeadingZeros + std::size(kTwoOverPiDigits);

// All of a kernel's angles share one table.
const Memory* TableIn(Builder& builder) {
  constexpr char kName[] = "two_over_pi";
  for (const auto& memory : builder.kernel().memories) {
    if (memory->name == kName) return memory.get();
  }
  return builder.AddMemory({.name = kName,
                            .space = Memory::Space::kLocal,
                            .dtype = DType::kI32,
                            .elements = kTableSize,
                            .written = true});
}

// Fills the table on the stack, since a kernel has no constant memory.
const Memory& StoreDigits(Builder& builder) {
  const Memory* table = TableIn(builder);
  for (int i = 0; i < kTableSize; ++i) {
    const int digit =
        i < kLeadingZeros ? 0 : kTwoOverPiDigits[i - kLeadingZeros];
    builder.Store({table, builder.Int(DType::kI32, i)},
                  builder.Int(DType::kI32, digit));
  }
  return *table;
}

// A sum modulo 4, in fixed point. The high and middle parts are multiples of
// 2^-44 and 2^-88, so that adding to them is exact.
class Turns {
 public:
  explicit Turns(Reg zero) : high_(zero), middle_(zero), low_(zero) {}

  void Add(Reg term) const {
    term = term - NearestMultiple(term, 4);
    const Reg high = NearestMultiple(term, 0x1p-44);
    const Reg middle = NearestMultiple(term - high, 0x1p-88);
    high_.Set(high_.Get() + high);
    middle_.Set(middle_.Get() + middle);
    low_.Set(low_.Get() + (term - high - middle));
  }

  Quadrant ToQuadrant() const {
    const Rounded count = RoundProduct(high_.Get(), 1);
    const Pair fraction =
        Pair::ExactSum(high_.Get() - count.value, middle_.Get());
    const Reg small = MulAdd(fraction.lo + low_.Get(), kPiParts[0] / 2,
                             fraction.hi * (kPiParts[1] / 2));
    return {MulAdd(fraction.hi, kPiParts[0] / 2, small), count.bits};
  }

 private:
  static Reg NearestMultiple(Reg x, double unit) {
    return RoundEven(x * (1 / unit)) * unit;
  }

  Variable high_;
  Variable middle_;
  Variable low_;
};

}  // namespace

Quadrant QuadrantOfHugeAngle(Reg angle) {
  Builder& builder = angle.builder();
  // Every lane must stay inside the table.
  const Reg bits = Bits(Select((angle >= 0x1p20) & (angle < kInfinity), angle,
                               angle.Like(0x1p20)));
  // Skips digits for as long as the angle, scaled to match, stays above 2^54,
  // and so is a multiple of 4.
  const Reg field = Convert(bits >> MantissaBits(angle), DType::kI32);
  const Reg first =
      (field - (Bias(angle) + 54 - kLeadingZeros * kDigitBits)) / kDigitBits;
  const Reg skipped_bits =
      Convert((first - kLeadingZeros) * kDigitBits, DType::kU64);
  const Variable scaled(
      Bitcast(bits - (skipped_bits << MantissaBits(angle)), DType::kF64));

  const Memory& digits = StoreDigits(builder);
  const Turns turns(Splat(angle.Like(0.0), angle.lanes()));
  Repeat(builder.Int(DType::kI32, kDigitsUsed), [&](Reg i) {
    const Reg digit =
        Convert(builder.Load({&digits, first + i, angle.lanes()}), DType::kF64);
    const Reg factor = scaled.Get() * std::ldexp(1.0, -kDigitBits);
    const Reg leading = LeadingBits(factor);
    turns.Add(leading * digit);
    turns.Add((factor - leading) * digit);
    scaled.Set(factor);
  });
  return turns.ToQuadrant();
}

}  // namespace kcall::kernel
