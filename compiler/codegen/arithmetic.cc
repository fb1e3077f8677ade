// The emitter's instructions that only compute a value.

#include <algorithm>

#include "compiler/codegen/emitter.h"
#include "compiler/ir/unhandled.h"

namespace kcall::codegen {
namespace {

using kernel::Instruction;
using kernel::Opcode;
using llvm::CmpInst;
namespace intrinsic = llvm::Intrinsic;

struct Predicates {
  CmpInst::Predicate floats, signed_integers, unsigned_integers;
};

// Indexed by Comparison.
constexpr Predicates kPredicates[] = {
    {CmpInst::FCMP_OEQ, CmpInst::ICMP_EQ, CmpInst::ICMP_EQ},
    {CmpInst::FCMP_UNE, CmpInst::ICMP_NE, CmpInst::ICMP_NE},
    {CmpInst::FCMP_OLT, CmpInst::ICMP_SLT, CmpInst::ICMP_ULT},
    {CmpInst::FCMP_OLE, CmpInst::ICMP_SLE, CmpInst::ICMP_ULE},
    {CmpInst::FCMP_OGT, CmpInst::ICMP_SGT, CmpInst::ICMP_UGT},
    {CmpInst::FCMP_OGE, CmpInst::ICMP_SGE, CmpInst::ICMP_UGE},
};

intrinsic::ID FloatIntrinsic(const Instruction& instruction) {
  switch (instruction.opcode) {
    case Opcode::kAbs:
      return intrinsic::fabs;
    case Opcode::kCopySign:
      return intrinsic::copysign;
    case Opcode::kFma:
      return intrinsic::fma;
    case Opcode::kSqrt:
      return intrinsic::sqrt;
    case Opcode::kFloor:
      return intrinsic::floor;
    case Opcode::kCeil:
      return intrinsic::ceil;
    case Opcode::kTrunc:
      return intrinsic::trunc;
    case Opcode::kRoundEven:
      return intrinsic::roundeven;
    default:
      Unhandled(ToString(instruction), "EmitFloat");
  }
}

}  // namespace

std::string MathName(Op function) {
  switch (function) {
    case Op::kCos:
      return "cos";
    case Op::kExp:
      return "exp";
    case Op::kExpm1:
      return "expm1";
    case Op::kLog1p:
      return "log1p";
    case Op::kPower:
      return "pow";
    case Op::kRemainder:
      return "fmod";
    case Op::kSin:
      return "sin";
    case Op::kAcos:
    case Op::kAcosh:
    case Op::kAsin:
    case Op::kAsinh:
    case Op::kAtan:
    case Op::kAtan2:
    case Op::kAtanh:
    case Op::kCbrt:
    case Op::kCosh:
    case Op::kErf:
    case Op::kErfc:
    case Op::kExp2:
    case Op::kLgamma:
    case Op::kLog:
    case Op::kLog2:
    case Op::kRsqrt:
    case Op::kSinh:
    case Op::kTan:
    case Op::kTanh:
      return std::string(Name(function));
    default:
      Unhandled(Name(function), "MathName");
  }
}

llvm::Value* Emitter::EmitArithmetic(const Instruction& instruction) {
  auto operand = [&](int i) { return ValueOf(instruction.operands[i]); };
  const auto [dtype, lanes] = instruction.type;
  llvm::Type* type = TypeOf(instruction.type);
  switch (instruction.opcode) {
    case Opcode::kConstant:
      return b_.CreateBitCast(
          llvm::ConstantInt::get(
              WithLanes(b_.getIntNTy(type->getScalarSizeInBits()), lanes),
              instruction.constant.bits),
          type);
    case Opcode::kLaneIndex: {
      ValueList indices;
      for (int i = 0; i < lanes; ++i) indices.push_back(b_.getInt32(i));
      return EmitConvert(Concatenate(indices), DType::kI32, dtype);
    }
    case Opcode::kCompare:
      return EmitCompare(instruction);
    case Opcode::kSelect:
      return b_.CreateSelect(operand(0), operand(1), operand(2));
    case Opcode::kAnyLane:
      return AnyLane(operand(0));
    case Opcode::kConvert:
      return EmitConvert(operand(0), instruction.operands[0]->type.dtype,
                         dtype);
    case Opcode::kBitcast:
      return FromMemory(
          b_.CreateBitCast(ToMemory(operand(0)), StoredType(instruction.type)),
          dtype);
    case Opcode::kSplat:
      return lanes == 1 ? operand(0) : b_.CreateVectorSplat(lanes, operand(0));
    case Opcode::kPermute:
      return EmitPermute(instruction);
    default:
      return IsFloat(dtype) ? b_.CreateBitCast(EmitFloat(instruction), type)
                            : EmitInteger(instruction);
  }
}

llvm::Value* Emitter::EmitInteger(const Instruction& instruction) {
  llvm::Value* a = ValueOf(instruction.operands.front());
  llvm::Value* b = ValueOf(instruction.operands.back());
  const bool is_signed = IsSigned(instruction.type.dtype);
  const bool is_bool = instruction.type.dtype == DType::kBool;
  const bool no_wrap = instruction.no_wrap;
  switch (instruction.opcode) {
    case Opcode::kAdd:
      return b_.CreateAdd(a, b, "", /*HasNUW=*/false, no_wrap);
    case Opcode::kSub:
      return b_.CreateSub(a, b, "", /*HasNUW=*/false, no_wrap);
    case Opcode::kMul:
      return b_.CreateMul(a, b, "", /*HasNUW=*/false, no_wrap);
    case Opcode::kDiv:
      return is_signed ? b_.CreateSDiv(a, b) : b_.CreateUDiv(a, b);
    case Opcode::kRem:
      return is_signed ? b_.CreateSRem(a, b) : b_.CreateURem(a, b);
    case Opcode::kMin:
      if (is_bool) return b_.CreateAnd(a, b);
      return b_.CreateBinaryIntrinsic(
          is_signed ? intrinsic::smin : intrinsic::umin, a, b);
    case Opcode::kMax:
      if (is_bool) return b_.CreateOr(a, b);
      return b_.CreateBinaryIntrinsic(
          is_signed ? intrinsic::smax : intrinsic::umax, a, b);
    case Opcode::kAnd:
      return b_.CreateAnd(a, b);
    case Opcode::kOr:
      return b_.CreateOr(a, b);
    case Opcode::kXor:
      return b_.CreateXor(a, b);
    case Opcode::kShl:
      return b_.CreateShl(a, b);
    case Opcode::kShr:
      return is_signed ? b_.CreateAShr(a, b) : b_.CreateLShr(a, b);
    case Opcode::kPopcount:
      return b_.CreateUnaryIntrinsic(intrinsic::ctpop, a);
    case Opcode::kCountLeadingZeros:
      return b_.CreateBinaryIntrinsic(intrinsic::ctlz, a, b_.getFalse());
    default:
      Unhandled(ToString(instruction), "EmitInteger");
  }
}

llvm::Value* Emitter::EmitFloat(const Instruction& instruction) {
  ValueList x;
  for (const Instruction* operand : instruction.operands) {
    x.push_back(AsFloat(ValueOf(operand), instruction.type.dtype));
  }
  switch (instruction.opcode) {
    case Opcode::kAdd:
      return FloatAdd(instruction, x[0], x[1]);
    case Opcode::kSub:
      return b_.CreateFSub(x[0], x[1]);
    case Opcode::kMul:
      return b_.CreateFMul(x[0], x[1]);
    case Opcode::kDiv:
      return b_.CreateFDiv(x[0], x[1]);
    case Opcode::kNeg:
      return b_.CreateFNeg(x[0]);
    case Opcode::kMin:
    case Opcode::kMax:
      return FloatMinMax(instruction.opcode == Opcode::kMax, x[0], x[1]);
    case Opcode::kCall:
      return CallMath(instruction.function, x);
    default:
      return b_.CreateIntrinsic(FloatIntrinsic(instruction), {x[0]->getType()},
                                x);
  }
}

llvm::Value* Emitter::FloatAdd(const Instruction&, llvm::Value* a,
                               llvm::Value* b) {
  return b_.CreateFAdd(a, b);
}

llvm::Value* Emitter::FloatMinMax(bool is_max, llvm::Value* a, llvm::Value* b) {
  return is_max ? b_.CreateMaximum(a, b) : b_.CreateMinimum(a, b);
}

llvm::Value* Emitter::AnyLane(llvm::Value* condition) {
  const int lanes = LaneCount(condition->getType());
  if (!job_.target.is_gpu()) {
    return b_.CreateIsNotNull(b_.CreateBitCast(condition, b_.getIntNTy(lanes)));
  }
  llvm::Value* any = Slice(condition, 0);
  for (int i = 1; i < lanes; ++i) any = b_.CreateOr(any, Slice(condition, i));
  return any;
}

llvm::Value* Emitter::EmitCompare(const Instruction& instruction) {
  const DType dtype = instruction.operands[0]->type.dtype;
  llvm::Value* a = ValueOf(instruction.operands[0]);
  llvm::Value* b = ValueOf(instruction.operands[1]);
  const Predicates& on = kPredicates[static_cast<int>(instruction.comparison)];
  if (IsFloat(dtype)) {
    return b_.CreateFCmp(on.floats, AsFloat(a, dtype), AsFloat(b, dtype));
  }
  // SPIR-V has no ordered comparison of bools, so they are compared as bytes.
  a = ToMemory(a);
  b = ToMemory(b);
  return b_.CreateICmp(
      IsSigned(dtype) ? on.signed_integers : on.unsigned_integers, a, b);
}

llvm::Value* Emitter::EmitConvert(llvm::Value* value, DType from, DType to) {
  const int lanes = LaneCount(value->getType());
  llvm::Type* type = TypeOf({to, lanes});
  // LLVM holds a 4-bit integer in an i8 whose high half is zero.
  if (IsNibble(to)) return b_.CreateAnd(b_.CreateZExtOrTrunc(value, type), 0xf);
  if (from == DType::kI4) {
    if (IsFloat(to)) {
      return EmitConvert(EmitConvert(value, from, DType::kI32), DType::kI32,
                         to);
    }
    const int unused = BitWidth(to) - BitWidth(from);
    return b_.CreateAShr(b_.CreateShl(b_.CreateZExt(value, type), unused),
                         unused);
  }
  if (!IsFloat(from)) {
    if (!IsFloat(to)) return b_.CreateIntCast(value, type, IsSigned(from));
    return IsSigned(from) ? b_.CreateSIToFP(value, type)
                          : b_.CreateUIToFP(value, type);
  }
  if (!IsFloat(to)) {
    // For a value that is out of range, LLVM's result is poison. Freezing it
    // stops the poison from spreading to its users.
    return b_.CreateFreeze(IsSigned(to) ? b_.CreateFPToSI(value, type)
                                        : b_.CreateFPToUI(value, type));
  }
  if (ByteWidth(to) > ByteWidth(from)) return WidenFloat(value, from, to);
  // With fast-math flags, LLVM would drop a narrowing that is widened again.
  const llvm::IRBuilderBase::FastMathFlagGuard guard(b_);
  b_.clearFastMathFlags();
  return b_.CreateBitCast(b_.CreateFPTrunc(value, FloatType(to, lanes)), type);
}

llvm::Value* Emitter::WidenFloat(llvm::Value* value, DType from, DType to) {
  return b_.CreateFPExt(AsFloat(value, from),
                        FloatType(to, LaneCount(value->getType())));
}

llvm::Value* Emitter::EmitPermute(const Instruction& instruction) {
  const int lanes = instruction.operands[0]->type.lanes;
  // Only the operands that are used are laid end to end.
  ValueList sources;
  llvm::SmallVector<int> mask;
  for (int lane : instruction.permutation) {
    llvm::Value* source = ValueOf(instruction.operands[lane / lanes]);
    const int position = std::ranges::find(sources, source) - sources.begin();
    if (position == sources.size()) sources.push_back(source);
    mask.push_back(position * lanes + lane % lanes);
  }
  if (mask.size() == 1) return Slice(sources[0], mask[0]);
  if (lanes == 1) {
    ValueList scalars;
    for (int position : mask) scalars.push_back(sources[position]);
    return Concatenate(scalars);
  }
  if (sources.size() == 2) {
    return b_.CreateShuffleVector(sources[0], sources[1], mask);
  }
  return b_.CreateShuffleVector(Concatenate(sources), mask);
}

llvm::Value* Emitter::AsFloat(llvm::Value* value, DType dtype) {
  return b_.CreateBitCast(value, FloatType(dtype, LaneCount(value->getType())));
}

llvm::Type* Emitter::FloatType(DType dtype, int lanes) {
  switch (dtype) {
    case DType::kF16:
      return WithLanes(b_.getHalfTy(), lanes);
    case DType::kBF16:
      return WithLanes(b_.getBFloatTy(), lanes);
    case DType::kF32:
      return WithLanes(b_.getFloatTy(), lanes);
    case DType::kF64:
      return WithLanes(b_.getDoubleTy(), lanes);
    default:
      Unhandled(Name(dtype), "FloatType");
  }
}

}  // namespace kcall::codegen
