// Kernels for OpenCL devices.

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "compiler/codegen/backend.h"
#include "compiler/codegen/gpu_emitter.h"
#include "compiler/codegen/spirv/state.h"
#include "compiler/ir/unhandled.h"
#include "llvm/Support/TargetSelect.h"

namespace kcall::codegen {
namespace {

// LLVM's back end knows OpenCL's built-in functions by their C++ names.
// `parameters` has a letter for each, such as f for float.
std::string Mangled(absl::string_view name, absl::string_view parameters) {
  return absl::StrCat("_Z", name.size(), name, parameters);
}

// Whether `block` has a barrier that some runs do not reach. A loop counts as
// one, since PoCL puts barriers of its own in loops.
bool MaySkipBarrier(const kernel::Block& block, bool is_conditional = false) {
  using kernel::Opcode;
  return std::ranges::any_of(block, [&](const auto& instruction) {
    if (is_conditional && (instruction->opcode == Opcode::kBarrier ||
                           instruction->opcode == Opcode::kFor)) {
      return true;
    }
    const auto is_constant = [](const kernel::Instruction* bound) {
      return bound->opcode == Opcode::kConstant;
    };
    const bool may_skip =
        is_conditional || instruction->opcode == Opcode::kIf ||
        (instruction->opcode == Opcode::kFor &&
         !std::ranges::all_of(instruction->operands, is_constant));
    return MaySkipBarrier(instruction->body, may_skip) ||
           MaySkipBarrier(instruction->otherwise, may_skip);
  });
}

class SpirvEmitter : public GpuEmitter {
 public:
  using GpuEmitter::GpuEmitter;

 private:
  void EmitFunction() override {
    GpuEmitter::EmitFunction();
    // A block skips all the parts but its own.
    if (!kernel_->parts.empty() || MaySkipBarrier(kernel_->body)) {
      EmitLoopWithTwoExits();
    }
  }

  // PoCL 7.1's default way to run a block can go wrong where barriers may be
  // skipped. It adds one between a barrier and a branch that follows it, and
  // then takes that branch in the same way for all the threads. Its other way,
  // CBS, has no such fault, and it chooses that for a kernel in which a loop
  // with barriers has two exits. This loop never takes a step.
  void EmitLoopWithTwoExits() {
    llvm::BasicBlock* after = NewBlock("after");
    // Launches have one dimension, so this is 0.
    llvm::Value* steps = Coordinate("get_group_id", 1);
    For(b_.getInt64(0), steps, [&](llvm::Value* step) {
      llvm::BasicBlock* rest = NewBlock("rest");
      Barrier();
      b_.CreateCondBr(b_.CreateICmpEQ(step, block_id_), after, rest);
      b_.SetInsertPoint(rest);
      Barrier();  // Keeps the driver's optimiser from merging the exits.
    });
    b_.CreateBr(after);
    b_.SetInsertPoint(after);
  }

  void MarkAsKernel(llvm::Function& function) override {
    function.setCallingConv(llvm::CallingConv::SPIR_KERNEL);
    auto number = [&](int value) {
      return llvm::ConstantAsMetadata::get(b_.getInt32(value));
    };
    function.setMetadata(
        "reqd_work_group_size",
        llvm::MDNode::get(b_.getContext(),
                          {number(kernel_->threads), number(1), number(1)}));
    // Without this, each kernel forbids contraction.
    if (job_.fast_math) {
      module_.getOrInsertNamedMetadata("opencl.enable.FP_CONTRACT");
    }
  }

  // An OpenCL buffer is a handle, to which the host cannot add.
  bool TakesOffsets() const override { return true; }

  llvm::Value* BlockId() override { return Coordinate("get_group_id"); }

  llvm::Value* Coordinate(absl::string_view name, int axis = 0) {
    return CallBuiltIn(Mangled(name, "j"), b_.getInt64Ty(),
                       {b_.getInt32(axis)});
  }

  llvm::CallInst* CallBuiltIn(const std::string& name, llvm::Type* result,
                              const ValueList& arguments) {
    llvm::CallInst* call = CallPure(name, result, arguments);
    call->setCallingConv(llvm::CallingConv::SPIR_FUNC);
    call->getCalledFunction()->setCallingConv(llvm::CallingConv::SPIR_FUNC);
    // The back end would leave it as a call to an undefined function.
    call->removeFnAttr(llvm::Attribute::NoBuiltin);
    return call;
  }

  llvm::Value* EmitSpecial(const kernel::Instruction& instruction) override {
    if (instruction.opcode == kernel::Opcode::kThreadId) {
      return b_.CreateTrunc(Coordinate("get_local_id"), b_.getInt32Ty());
    }
    if (instruction.opcode != kernel::Opcode::kBarrier) {
      Unhandled(ToString(instruction), "SPIR-V's emitter");
    }
    return Barrier();
  }

  llvm::Value* Barrier() {
    constexpr int kLocalAndGlobalFence = 3;
    llvm::CallInst* barrier =
        CallBuiltIn(Mangled("barrier", "j"), b_.getVoidTy(),
                    {b_.getInt32(kLocalAndGlobalFence)});
    barrier->setMemoryEffects(llvm::MemoryEffects::unknown());
    barrier->setConvergent();
    return barrier;
  }

  llvm::Value* CallScalarMath(Op function, const ValueList& operands) override {
    llvm::Type* type = operands[0]->getType();
    const std::string parameters(operands.size(),
                                 type->isFloatTy() ? 'f' : 'd');
    return CallBuiltIn(Mangled(MathName(function), parameters), type, operands);
  }

  // The back end would use fmin and fmax, which drop NaNs and the sign of zero.
  llvm::Value* FloatMinMax(bool is_max, llvm::Value* a,
                           llvm::Value* b) override {
    llvm::Type* type = a->getType();
    llvm::Type* bits =
        WithLanes(b_.getIntNTy(type->getScalarSizeInBits()), LaneCount(type));
    llvm::Value* x = b_.CreateBitCast(a, bits);
    llvm::Value* y = b_.CreateBitCast(b, bits);
    llvm::Value* tie =
        b_.CreateBitCast(is_max ? b_.CreateAnd(x, y) : b_.CreateOr(x, y), type);
    llvm::Value* wins =
        is_max ? b_.CreateFCmpOGT(a, b) : b_.CreateFCmpOLT(a, b);
    llvm::Value* is_nan = b_.CreateFCmpUNE(a, a);
    llvm::Value* unequal = b_.CreateSelect(b_.CreateOr(wins, is_nan), a, b);
    return b_.CreateSelect(b_.CreateFCmpOEQ(a, b), tie, unequal);
  }
};

absl::Status Emit(const Job& job, llvm::Module& module) {
  SpirvEmitter(job, module).EmitKernels();
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Backend> SpirvBackend() {
  // Version 1.0 is the one that every driver takes.
  return Backend{
      "spirv64v1.0-unknown-unknown", "",   "",
      Blob::Format::kSpirv,          Emit, std::make_shared<FreshSpirvState>()};
}

void InitializeSpirv() {
  LLVMInitializeSPIRVTargetInfo();
  LLVMInitializeSPIRVTarget();
  LLVMInitializeSPIRVTargetMC();
  LLVMInitializeSPIRVAsmPrinter();
}

}  // namespace kcall::codegen
