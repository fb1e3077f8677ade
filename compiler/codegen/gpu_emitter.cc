#include "compiler/codegen/gpu_emitter.h"

#include <algorithm>

namespace kcall::codegen {

using kernel::Memory;

void GpuEmitter::EmitFunction() {
  const std::vector<const Memory*> buffers = Memories(Memory::Space::kGlobal);
  std::vector<llvm::Type*> parameters(buffers.size(),
                                      b_.getPtrTy(kGlobalSpace));
  const size_t first_offset = buffers.size() + kernel_->size_count;
  parameters.resize(first_offset + (TakesOffsets() ? buffers.size() : 0),
                    b_.getInt64Ty());
  llvm::Function* function = BeginFunction(parameters);
  function->setConvergent();
  MarkAsKernel(*function);

  for (size_t i = 0; i < buffers.size(); ++i) {
    llvm::Value* base = function->getArg(i);
    if (TakesOffsets()) {
      base = b_.CreatePtrAdd(base, function->getArg(first_offset + i));
    }
    bases_[buffers[i]] = base;
  }
  for (size_t i = buffers.size(); i < first_offset; ++i) {
    sizes_.push_back(function->getArg(i));
  }
  BindSharedMemories();
  block_id_ = BlockId();
  kernel_->parts.empty() ? EmitBody() : EmitParts();
}

void GpuEmitter::BindSharedMemories() {
  const llvm::StringRef function = b_.GetInsertBlock()->getParent()->getName();
  for (const Memory* memory : Memories(Memory::Space::kShared)) {
    llvm::Type* type =
        llvm::ArrayType::get(StoredType({memory->dtype}), memory->elements);
    // PoCL gives each block its own copy of the array only if the array is
    // named as Clang would name it: "kernel.variable".
    auto* array = new llvm::GlobalVariable(
        module_, type, /*isConstant=*/false, llvm::GlobalValue::InternalLinkage,
        llvm::UndefValue::get(type), function + "." + memory->name, nullptr,
        llvm::GlobalValue::NotThreadLocal, kSharedSpace);
    array->setAlignment(llvm::Align(kMemoryAlignment));
    bases_[memory] = array;
  }
}

llvm::SmallVector<Access> GpuEmitter::Pieces(const Access& access) {
  const int lanes = LaneCount(access.type);
  const int widest =
      std::min<int>(access.alignment.value(), job_.target.vector_bytes);
  const int step = access.is_consecutive() && !access.has_lane_mask()
                       ? std::clamp(widest / access.element_bytes(), 1, lanes)
                       : 1;
  llvm::SmallVector<Access> pieces;
  for (int lane = 0; lane < lanes; lane += step) {
    Access& piece = pieces.emplace_back(access);
    piece.type = WithLanes(access.element(), step);
    piece.index = Slice(access.index, lane);
    if (access.is_consecutive()) piece.offset += lane;
    if (access.mask) piece.mask = Slice(access.mask, lane);
    piece.alignment = llvm::Align(step * access.element_bytes());
  }
  return pieces;
}

llvm::Value* GpuEmitter::Load(const Access& access) {
  ValueList parts;
  for (const Access& piece : Pieces(access)) parts.push_back(LoadPiece(piece));
  return Concatenate(parts);
}

void GpuEmitter::Store(const Access& access, llvm::Value* value) {
  int lane = 0;
  for (const Access& piece : Pieces(access)) {
    StorePiece(piece, Slice(value, lane, LaneCount(piece.type)));
    lane += LaneCount(piece.type);
  }
}

llvm::Value* GpuEmitter::CallMath(Op function, const ValueList& operands) {
  ValueList results;
  for (int lane = 0; lane < LaneCount(operands[0]->getType()); ++lane) {
    ValueList arguments;
    for (llvm::Value* x : operands) arguments.push_back(Slice(x, lane));
    results.push_back(CallScalarMath(function, arguments));
  }
  return Concatenate(results);
}

}  // namespace kcall::codegen
