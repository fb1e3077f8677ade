// The emitter's control flow and memory. Its arithmetic is in arithmetic.cc.

#include "compiler/codegen/emitter.h"

#include "llvm/Analysis/VectorUtils.h"
#include "llvm/IR/MDBuilder.h"

namespace kcall::codegen {
namespace {

using kernel::Instruction;
using kernel::Memory;
using kernel::Opcode;

const Instruction* OptionalOperand(const Instruction& instruction, size_t i) {
  return i < instruction.operands.size() ? instruction.operands[i] : nullptr;
}

// Moves an index's constant terms to `offset`, so that neighbouring accesses
// share one address and differ in an immediate.
const Instruction* PeelOffset(const Instruction* index, int64_t& offset) {
  constexpr int64_t kLimit = int64_t{1} << 26;
  // Address arithmetic wraps as i64 does, so a constant can always be moved out
  // of an i64 sum. A narrower sum must be known not to wrap.
  while (index->opcode == Opcode::kAdd &&
         (index->type.dtype == DType::kI64 ||
          (index->no_wrap && IsSigned(index->type.dtype))) &&
         index->operands[1]->opcode == Opcode::kConstant) {
    const int64_t term = index->operands[1]->constant.ToInt();
    if (term < -kLimit - offset || term > kLimit - offset) break;
    offset += term;
    index = index->operands[0];
  }
  return index;
}

}  // namespace

int LaneCount(const llvm::Type* type) {
  const auto* vector = llvm::dyn_cast<llvm::FixedVectorType>(type);
  return vector ? static_cast<int>(vector->getNumElements()) : 1;
}

llvm::Type* WithLanes(llvm::Type* element, int lanes) {
  return lanes == 1 ? element : llvm::FixedVectorType::get(element, lanes);
}

llvm::FunctionType* SignatureOf(llvm::Type* result,
                                const ValueList& arguments) {
  llvm::SmallVector<llvm::Type*> types;
  for (llvm::Value* argument : arguments) types.push_back(argument->getType());
  return llvm::FunctionType::get(result, types, /*isVarArg=*/false);
}

Emitter::Emitter(const Job& job, llvm::Module& module)
    : job_(job), module_(module), b_(module.getContext()) {
  llvm::MDBuilder metadata(module.getContext());
  llvm::MDNode* root = metadata.createTBAARoot("kcall");
  auto tag = [&](const char* name) {
    llvm::MDNode* type = metadata.createTBAAScalarTypeNode(name, root);
    return metadata.createTBAAStructTagNode(type, type, 0);
  };
  read_only_tag_ = tag("read only");
  written_tag_ = tag("written");

  if (job.fast_math) {
    llvm::FastMathFlags flags;
    flags.setAllowContract();
    flags.setAllowReciprocal();
    flags.setApproxFunc();
    b_.setFastMathFlags(flags);
  }
}

void Emitter::EmitKernels() {
  for (const kernel::Kernel& kernel : job_.kernels) {
    if (!kernel.is_launched) continue;
    SetKernel(kernel);
    EmitFunction();
    b_.CreateRetVoid();
  }
}

void Emitter::SetKernel(const kernel::Kernel& kernel) {
  kernel_ = &kernel;
  values_.assign(kernel.instruction_count, nullptr);
  sizes_.clear();
}

llvm::Function* Emitter::BeginFunction(llvm::ArrayRef<llvm::Type*> parameters) {
  llvm::Function* function = llvm::Function::Create(
      llvm::FunctionType::get(b_.getVoidTy(), parameters, /*isVarArg=*/false),
      llvm::Function::ExternalLinkage, kernel_->name, module_);
  function->setDoesNotThrow();
  b_.SetInsertPoint(
      llvm::BasicBlock::Create(b_.getContext(), "entry", function));
  BindLocalMemories();
  return function;
}

void Emitter::BindLocalMemories() {
  for (const Memory* memory : Memories(Memory::Space::kLocal)) {
    llvm::AllocaInst* array = Allocate(
        llvm::ArrayType::get(StoredType({memory->dtype}), memory->elements));
    array->setAlignment(llvm::Align(kMemoryAlignment));
    bases_[memory] = array;
  }
}

std::vector<const Memory*> Emitter::Memories(Memory::Space space) const {
  std::vector<const Memory*> memories;
  for (const auto& memory : kernel_->memories) {
    if (memory->space == space) memories.push_back(memory.get());
  }
  return memories;
}

void Emitter::EmitBlock(const kernel::Block& block) {
  for (const auto& instruction : block) {
    values_[instruction->id] = EmitInstruction(*instruction);
  }
}

llvm::Value* Emitter::EmitInstruction(const Instruction& instruction) {
  auto operand = [&](int i) { return ValueOf(instruction.operands[i]); };
  switch (instruction.opcode) {
    case Opcode::kSize:
      return sizes_[instruction.number];
    case Opcode::kBlockId:
      return block_id_;
    case Opcode::kLoad:
      return FromMemory(
          Load(AccessOf(instruction, OptionalOperand(instruction, 1))),
          instruction.type.dtype);
    case Opcode::kStore:
      Store(AccessOf(instruction, OptionalOperand(instruction, 2)),
            ToMemory(operand(1)));
      return nullptr;
    case Opcode::kVariable:
      return Allocate(TypeOf(instruction.type));
    case Opcode::kRead:
      return b_.CreateLoad(TypeOf(instruction.type), operand(0));
    case Opcode::kWrite:
      return b_.CreateStore(operand(1), operand(0));
    case Opcode::kFor:
      For(operand(0), operand(1), [&](llvm::Value* i) {
        values_[instruction.id] = i;
        EmitBlock(instruction.body);
      });
      return nullptr;
    case Opcode::kRepeat: {
      llvm::BasicBlock* after = NewBlock("done");
      llvm::BasicBlock* loop = NewBlock("repeat");
      b_.CreateBr(loop);
      b_.SetInsertPoint(loop);
      EmitBlock(instruction.body);
      b_.CreateCondBr(b_.CreateLoad(b_.getInt1Ty(), operand(0)), loop, after);
      b_.SetInsertPoint(after);
      return nullptr;
    }
    case Opcode::kIf:
      return If(
          operand(0), [&] { return EmitBlock(instruction.body), nullptr; },
          [&] { return EmitBlock(instruction.otherwise), nullptr; });
    case Opcode::kTrap:
      return b_.CreateIntrinsic(llvm::Intrinsic::trap, {});
    case Opcode::kScale:
    case Opcode::kNontemporalStore:
    case Opcode::kPrefetch:
    case Opcode::kThreadId:
    case Opcode::kIssueLoads:
    case Opcode::kBarrier:
    case Opcode::kClusterBarrier:
    case Opcode::kClusterArrive:
    case Opcode::kClusterWait:
    case Opcode::kShuffle:
    case Opcode::kClusterLoad:
    case Opcode::kPairDot:
    case Opcode::kMatrixLoad:
    case Opcode::kMatrixMultiply:
      return EmitSpecial(instruction);
    default:
      return EmitArithmetic(instruction);
  }
}

llvm::Type* Emitter::TypeOf(kernel::Type type) {
  if (type.dtype == DType::kBool) return WithLanes(b_.getInt1Ty(), type.lanes);
  if (IsFloat(type.dtype) && !IsNarrowFloat(type.dtype)) {
    return FloatType(type.dtype, type.lanes);
  }
  return WithLanes(b_.getIntNTy(8 * ByteWidth(type.dtype)), type.lanes);
}

llvm::Type* Emitter::StoredType(kernel::Type type) {
  if (type.dtype == DType::kBool) type.dtype = DType::kU8;
  return TypeOf(type);
}

llvm::Value* Emitter::ToMemory(llvm::Value* value) {
  if (!value->getType()->isIntOrIntVectorTy(1)) return value;
  return b_.CreateZExt(value, value->getType()->getWithNewBitWidth(8));
}

llvm::Value* Emitter::FromMemory(llvm::Value* value, DType dtype) {
  return dtype == DType::kBool ? b_.CreateIsNotNull(value) : value;
}

Access Emitter::AccessOf(const Instruction& instruction,
                         const Instruction* mask) {
  int64_t offset = 0;
  const Instruction* index = PeelOffset(instruction.operands[0], offset);
  // getelementptr sign-extends its index, so any type but i32 is first
  // converted to i64.
  const DType index_type =
      index->type.dtype == DType::kI32 ? DType::kI32 : DType::kI64;
  return {
      .memory = instruction.memory,
      .type = StoredType(instruction.type),
      .base = bases_[instruction.memory],
      .index = EmitConvert(ValueOf(index), index->type.dtype, index_type),
      .offset = offset,
      .mask = mask ? ValueOf(mask) : nullptr,
      .alignment = llvm::Align(instruction.alignment & -instruction.alignment)};
}

llvm::Value* Emitter::Address(const Access& access) {
  llvm::Value* address =
      b_.CreateGEP(access.element(), access.base, access.index);
  if (access.offset == 0) return address;
  return b_.CreateConstGEP1_64(access.element(), address, access.offset);
}

llvm::Instruction* Emitter::Tagged(llvm::Instruction* instruction,
                                   const Access& access) {
  if (access.memory->space == Memory::Space::kGlobal) {
    instruction->setMetadata(llvm::LLVMContext::MD_tbaa, access.memory->written
                                                             ? written_tag_
                                                             : read_only_tag_);
  }
  return instruction;
}

llvm::Value* Emitter::PlainLoad(const Access& access) {
  auto load = [&] {
    return Tagged(
        b_.CreateAlignedLoad(access.type, Address(access), access.alignment),
        access);
  };
  if (!access.mask) return load();
  return If(access.mask, load,
            [&] { return llvm::Constant::getNullValue(access.type); });
}

void Emitter::PlainStore(const Access& access, llvm::Value* value) {
  auto store = [&] {
    Tagged(b_.CreateAlignedStore(value, Address(access), access.alignment),
           access);
    return nullptr;
  };
  access.mask ? If(access.mask, store) : store();
}

llvm::AllocaInst* Emitter::Allocate(llvm::Type* type) {
  llvm::BasicBlock& entry = b_.GetInsertBlock()->getParent()->getEntryBlock();
  return llvm::IRBuilder<>(&entry, entry.begin()).CreateAlloca(type);
}

llvm::BasicBlock* Emitter::NewBlock(const char* name) {
  llvm::BasicBlock* current = b_.GetInsertBlock();
  return llvm::BasicBlock::Create(b_.getContext(), name, current->getParent(),
                                  current->getNextNode());
}

llvm::Value* Emitter::If(llvm::Value* condition, Arm then, Arm otherwise) {
  llvm::BasicBlock* join = NewBlock("join");
  llvm::BasicBlock* arms[] = {nullptr, NewBlock("else")};
  arms[0] = NewBlock("then");
  b_.CreateCondBr(condition, arms[0], arms[1]);

  llvm::Value* values[2] = {};
  for (int i = 0; i < 2; ++i) {
    b_.SetInsertPoint(arms[i]);
    if (Arm arm = i == 0 ? then : otherwise) values[i] = arm();
    b_.CreateBr(join);
    arms[i] = b_.GetInsertBlock();
  }
  b_.SetInsertPoint(join);
  if (!values[0]) return nullptr;
  llvm::PHINode* result = b_.CreatePHI(values[0]->getType(), 2);
  for (int i = 0; i < 2; ++i) result->addIncoming(values[i], arms[i]);
  return result;
}

// The loop tests its condition at the bottom. Once the loop is entered its body
// is then sure to run, which lets LLVM hoist loop-invariant loads.
void Emitter::For(llvm::Value* begin, llvm::Value* end,
                  llvm::function_ref<void(llvm::Value*)> body) {
  llvm::BasicBlock* before = b_.GetInsertBlock();
  llvm::BasicBlock* after = NewBlock("done");
  llvm::BasicBlock* loop = NewBlock("loop");
  b_.CreateCondBr(b_.CreateICmpSLT(begin, end), loop, after);

  b_.SetInsertPoint(loop);
  llvm::PHINode* i = b_.CreatePHI(begin->getType(), 2);
  i->addIncoming(begin, before);
  body(i);
  llvm::Value* next =
      b_.CreateNSWAdd(i, llvm::ConstantInt::get(i->getType(), 1));
  i->addIncoming(next, b_.GetInsertBlock());
  b_.CreateCondBr(b_.CreateICmpSLT(next, end), loop, after);
  b_.SetInsertPoint(after);
}

llvm::Value* Emitter::Slice(llvm::Value* value, int first, int count) {
  const int lanes = LaneCount(value->getType());
  if (lanes == 1 || lanes == count) return value;
  if (count == 1) return b_.CreateExtractElement(value, first);
  return b_.CreateShuffleVector(value,
                                llvm::createSequentialMask(first, count, 0));
}

llvm::Value* Emitter::Concatenate(const ValueList& parts) {
  if (parts.size() == 1) return parts[0];
  llvm::Type* type = parts[0]->getType();
  if (type->isVectorTy()) return llvm::concatenateVectors(b_, parts);
  llvm::Value* vector = llvm::PoisonValue::get(WithLanes(type, parts.size()));
  for (size_t i = 0; i < parts.size(); ++i) {
    vector = b_.CreateInsertElement(vector, parts[i], i);
  }
  return vector;
}

llvm::CallInst* Emitter::CallPure(const std::string& name, llvm::Type* result,
                                  const ValueList& arguments) {
  llvm::CallInst* call = b_.CreateCall(
      module_.getOrInsertFunction(name, SignatureOf(result, arguments)),
      arguments);
  call->setDoesNotAccessMemory();
  call->setDoesNotThrow();
  call->addFnAttr(llvm::Attribute::WillReturn);
  // Without this, LLVM might constant-fold the call with the compiling
  // machine's libm, or replace it with a call to another function.
  call->addFnAttr(llvm::Attribute::NoBuiltin);
  return call;
}

}  // namespace kcall::codegen
