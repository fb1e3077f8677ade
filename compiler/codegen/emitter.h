// Translates the loop IR to LLVM IR. A subclass for each family of targets says
// how a kernel is entered, how it reaches memory and how it calls math.
//
// A bool is an i1 in registers and an i8 in memory. A narrow float is an
// integer except while it is computed on, so that a target which lacks the type
// never sees it.

#ifndef KCALL_COMPILER_CODEGEN_EMITTER_H_
#define KCALL_COMPILER_CODEGEN_EMITTER_H_

#include <cstdint>
#include <string>
#include <vector>

#include "compiler/codegen/backend.h"
#include "compiler/kernel/kernel.h"
#include "llvm/ADT/DenseMap.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/Module.h"

namespace kcall::codegen {

// The alignment of shared and local memories, in bytes.
inline constexpr int kMemoryAlignment = 64;

using ValueList = llvm::SmallVector<llvm::Value*, 4>;

// A load or store of `type` at base[index + offset]. It takes place where
// `mask` is true, or everywhere if `mask` is null. A vector index has an entry
// for each lane.
struct Access {
  const kernel::Memory* memory;
  llvm::Type* type;
  llvm::Value* base;
  llvm::Value* index;
  int64_t offset;
  llvm::Value* mask;
  llvm::Align alignment;

  llvm::Type* element() const { return type->getScalarType(); }
  int element_bytes() const { return ByteWidth(memory->dtype); }
  bool is_consecutive() const { return !index->getType()->isVectorTy(); }
  bool has_lane_mask() const { return mask && mask->getType()->isVectorTy(); }
};

// Returns 1 for a scalar type.
int LaneCount(const llvm::Type* type);
llvm::Type* WithLanes(llvm::Type* element, int lanes);
llvm::FunctionType* SignatureOf(llvm::Type* result, const ValueList& arguments);

// The C math library's name for the function, on doubles.
std::string MathName(Op function);

class Emitter {
 public:
  Emitter(const Job& job, llvm::Module& module);
  virtual ~Emitter() = default;

  void EmitKernels();

 protected:
  // Defines kernel_'s function: binds its buffers, sizes and block id, and
  // calls EmitBody.
  virtual void EmitFunction() = 0;
  virtual llvm::Value* Load(const Access& access) = 0;
  virtual void Store(const Access& access, llvm::Value* value) = 0;
  virtual llvm::Value* CallMath(Op function, const ValueList& operands) = 0;
  // Emits the opcodes that only some targets have.
  virtual llvm::Value* EmitSpecial(const kernel::Instruction& instruction) = 0;
  virtual llvm::Value* FloatAdd(const kernel::Instruction& sum, llvm::Value* a,
                                llvm::Value* b);
  virtual llvm::Value* FloatMinMax(bool is_max, llvm::Value* a, llvm::Value* b);
  virtual llvm::Value* WidenFloat(llvm::Value* value, DType from, DType to);

  // Starts kernel_'s function, with its local memories.
  llvm::Function* BeginFunction(llvm::ArrayRef<llvm::Type*> parameters);
  // Sets kernel_, and forgets the values and the sizes of the one before.
  void SetKernel(const kernel::Kernel& kernel);
  void BindLocalMemories();
  void EmitBody() { EmitBlock(kernel_->body); }
  std::vector<const kernel::Memory*> Memories(kernel::Memory::Space) const;

  llvm::Value* ValueOf(const kernel::Instruction* instruction) const {
    return values_[instruction->id];
  }
  llvm::Type* TypeOf(kernel::Type type);
  llvm::Type* StoredType(kernel::Type type);
  llvm::Value* ToMemory(llvm::Value* value);
  llvm::Value* FromMemory(llvm::Value* value, DType dtype);
  Access AccessOf(const kernel::Instruction& instruction,
                  const kernel::Instruction* mask);
  llvm::Value* Address(const Access& access);
  // Adds alias metadata to `instruction`, which tells the optimiser that
  // accesses to read-only and to written buffers are independent.
  llvm::Instruction* Tagged(llvm::Instruction* instruction, const Access&);

  // Loads and stores of consecutive elements, under a scalar mask or none.
  llvm::Value* PlainLoad(const Access& access);
  void PlainStore(const Access& access, llvm::Value* value);

  llvm::AllocaInst* Allocate(llvm::Type* type);
  llvm::BasicBlock* NewBlock(const char* name);
  // Either arm may be empty. If `then` returns a value, `otherwise` must too.
  using Arm = llvm::function_ref<llvm::Value*()>;
  llvm::Value* If(llvm::Value* condition, Arm then, Arm otherwise = {});
  void For(llvm::Value* begin, llvm::Value* end,
           llvm::function_ref<void(llvm::Value*)> body);

  // Extracts `count` lanes from `first` on. A scalar stands for the same value
  // in every lane, and is returned unchanged.
  llvm::Value* Slice(llvm::Value* value, int first, int count = 1);
  llvm::Value* Concatenate(const ValueList& parts);
  // Calls an external scalar function that has no side effects.
  llvm::CallInst* CallPure(const std::string& name, llvm::Type* result,
                           const ValueList& arguments);

  const Job& job_;
  llvm::Module& module_;
  llvm::IRBuilder<> b_;

  const kernel::Kernel* kernel_ = nullptr;
  llvm::DenseMap<const kernel::Memory*, llvm::Value*> bases_;
  ValueList sizes_;
  llvm::Value* block_id_ = nullptr;

 private:
  void EmitBlock(const kernel::Block& block);
  llvm::Value* EmitInstruction(const kernel::Instruction& instruction);

  // In arithmetic.cc.
  llvm::Value* EmitArithmetic(const kernel::Instruction& instruction);
  llvm::Value* EmitInteger(const kernel::Instruction& instruction);
  llvm::Value* EmitFloat(const kernel::Instruction& instruction);
  llvm::Value* AnyLane(llvm::Value* condition);
  llvm::Value* EmitCompare(const kernel::Instruction& instruction);
  llvm::Value* EmitConvert(llvm::Value* value, DType from, DType to);
  llvm::Value* EmitPermute(const kernel::Instruction& instruction);
  llvm::Value* AsFloat(llvm::Value* value, DType dtype);
  llvm::Type* FloatType(DType dtype, int lanes);

  std::vector<llvm::Value*> values_;  // By instruction id.
  llvm::MDNode* read_only_tag_;
  llvm::MDNode* written_tag_;
};

}  // namespace kcall::codegen

#endif  // KCALL_COMPILER_CODEGEN_EMITTER_H_
