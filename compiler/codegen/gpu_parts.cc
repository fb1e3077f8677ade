// A kernel that is made of parts. Each block finds its part by a binary search,
// and jumps to the code of that part's kernel with its arguments. So any number
// of parts may have one copy of the code.

#include <map>
#include <vector>

#include "compiler/codegen/gpu_emitter.h"

namespace kcall::codegen {

using kernel::Memory;
using kernel::Part;

class GpuEmitter::PartFinder {
 public:
  // Where one kernel's code starts.
  struct Entry {
    llvm::BasicBlock* block = nullptr;
    // The part's first block, its buffers and its sizes.
    std::vector<llvm::PHINode*> arguments;
  };

  explicit PartFinder(GpuEmitter& emitter)
      : emitter_(emitter),
        b_(emitter.b_),
        buffers_(emitter.Memories(Memory::Space::kGlobal)) {}

  // Gives the entries, by the positions of their kernels.
  std::map<int, Entry> Run() && {
    Search(emitter_.kernel_->parts);
    return std::move(entries_);
  }

 private:
  llvm::Value* Start(const Part& part) const {
    return part.start_size < 0 ? b_.getInt64(part.start)
                               : emitter_.sizes_[part.start_size];
  }

  // A part with no blocks starts where the next does, and so is never found.
  void Search(absl::Span<const Part> parts) {
    if (parts.size() == 1) return JumpTo(parts[0]);
    const size_t half = parts.size() / 2;
    llvm::BasicBlock* later = emitter_.NewBlock("later");
    llvm::BasicBlock* earlier = emitter_.NewBlock("earlier");
    b_.CreateCondBr(b_.CreateICmpULT(emitter_.block_id_, Start(parts[half])),
                    earlier, later);
    b_.SetInsertPoint(earlier);
    Search(parts.first(half));
    b_.SetInsertPoint(later);
    Search(parts.subspan(half));
  }

  void JumpTo(const Part& part) {
    ValueList arguments = {Start(part)};
    for (int i : part.buffers)
      arguments.push_back(emitter_.bases_[buffers_[i]]);
    for (int i : part.sizes) arguments.push_back(emitter_.sizes_[i]);

    Entry& entry = entries_[part.kernel];
    if (entry.block == nullptr) {
      entry.block = llvm::BasicBlock::Create(b_.getContext(), "part",
                                             b_.GetInsertBlock()->getParent());
      llvm::IRBuilder<> phis(entry.block);
      for (llvm::Value* argument : arguments) {
        entry.arguments.push_back(phis.CreatePHI(argument->getType(), 1));
      }
    }
    for (size_t i = 0; i < arguments.size(); ++i) {
      entry.arguments[i]->addIncoming(arguments[i], b_.GetInsertBlock());
    }
    b_.CreateBr(entry.block);
  }

  GpuEmitter& emitter_;
  llvm::IRBuilder<>& b_;
  const std::vector<const Memory*> buffers_;
  std::map<int, Entry> entries_;
};

void GpuEmitter::EmitParts() {
  const kernel::Kernel& whole = *kernel_;
  llvm::Value* const block = block_id_;
  llvm::Value* const thread =
      EmitSpecial({kernel::Opcode::kThreadId, {DType::kI32}});
  const std::map<int, PartFinder::Entry> entries = PartFinder(*this).Run();
  llvm::BasicBlock* end = llvm::BasicBlock::Create(
      b_.getContext(), "end", b_.GetInsertBlock()->getParent());

  for (const auto& [position, entry] : entries) {
    SetKernel(job_.kernels[position]);
    b_.SetInsertPoint(entry.block);
    auto argument = entry.arguments.begin();
    block_id_ = b_.CreateNUWSub(block, *argument++);
    for (const Memory* buffer : Memories(Memory::Space::kGlobal)) {
      bases_[buffer] = *argument++;
    }
    sizes_.assign(argument, entry.arguments.end());
    BindLocalMemories();
    BindSharedMemories();
    if (kernel_->threads < whole.threads) {
      // The spare warps exit, and CUDA's barriers do not wait for those.
      llvm::BasicBlock* busy = NewBlock("busy");
      b_.CreateCondBr(b_.CreateICmpULT(thread, b_.getInt32(kernel_->threads)),
                      busy, end);
      b_.SetInsertPoint(busy);
    }
    EmitBody();
    b_.CreateBr(end);
  }
  SetKernel(whole);
  block_id_ = block;
  b_.SetInsertPoint(end);
}

}  // namespace kcall::codegen
