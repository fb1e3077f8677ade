// The few LLVM passes that scheduled code needs. It is already vectorised and
// unrolled, so the standard pipelines would mostly cost time.

#ifndef KCALL_COMPILER_CODEGEN_OPTIMIZE_H_
#define KCALL_COMPILER_CODEGEN_OPTIMIZE_H_

namespace llvm {
class Module;
class TargetMachine;
}  // namespace llvm

namespace kcall::codegen {

void Optimize(llvm::Module& module, const llvm::TargetMachine& machine);

}  // namespace kcall::codegen

#endif  // KCALL_COMPILER_CODEGEN_OPTIMIZE_H_
