// What NVPTX and SPIR-V have in common: a kernel's parameters and shared
// memory, and vectors that are really several scalars of one thread.

#ifndef KCALL_COMPILER_CODEGEN_GPU_EMITTER_H_
#define KCALL_COMPILER_CODEGEN_GPU_EMITTER_H_

#include "compiler/codegen/emitter.h"

namespace kcall::codegen {

class GpuEmitter : public Emitter {
 public:
  using Emitter::Emitter;

 protected:
  // NVPTX and SPIR-V use the same numbers for these address spaces.
  static constexpr unsigned kGlobalSpace = 1;
  static constexpr unsigned kSharedSpace = 3;

  void EmitFunction() override;
  virtual void MarkAsKernel(llvm::Function& function) = 0;
  // Whether the sizes are followed by an offset in bytes for each buffer.
  virtual bool TakesOffsets() const { return false; }
  virtual llvm::Value* BlockId() = 0;
  virtual llvm::Value* CallScalarMath(Op function,
                                      const ValueList& operands) = 0;
  virtual void BindSharedMemories();
  // A piece is an access that one machine instruction can do: its elements are
  // consecutive, its address is aligned to its size, and it has no lane mask.
  virtual llvm::Value* LoadPiece(const Access& piece) {
    return PlainLoad(piece);
  }
  virtual void StorePiece(const Access& piece, llvm::Value* value) {
    PlainStore(piece, value);
  }

 private:
  llvm::Value* Load(const Access& access) final;
  void Store(const Access& access, llvm::Value* value) final;
  llvm::Value* CallMath(Op function, const ValueList& operands) final;

  llvm::SmallVector<Access> Pieces(const Access& access);

  // In gpu_parts.cc.
  class PartFinder;
  void EmitParts();
};

}  // namespace kcall::codegen

#endif  // KCALL_COMPILER_CODEGEN_GPU_EMITTER_H_
