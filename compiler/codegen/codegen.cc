#include "compiler/codegen/codegen.h"

#include <iterator>
#include <memory>
#include <mutex>
#include <string>

#include "compiler/codegen/backend.h"
#include "compiler/codegen/optimize.h"
#include "compiler/kernel/verify.h"
#include "llvm/ADT/SmallString.h"
#include "llvm/IR/DiagnosticInfo.h"
#include "llvm/IR/DiagnosticPrinter.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/Module.h"
#include "llvm/IR/Verifier.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Target/TargetMachine.h"
#include "support/status.h"

namespace kcall {
namespace {

using codegen::Backend;

// Some settings exist only as flags. This copy of LLVM is ours alone.
constexpr const char* kLlvmFlags[] = {
    "kcall",
    // Shared memory's addresses fit in 32 bits.
    "-nvptx-short-ptr",
    // Packed f32 saves no memory traffic, and pins pairs of registers.
    "-nvptx-no-f32x2",
    // The schedules have chosen each access's width.
    "-disable-nvptx-load-store-vectorizer",
};

void InitializeLlvm() {
#define KCALL_INITIALIZE(name)        \
  LLVMInitialize##name##TargetInfo(); \
  LLVMInitialize##name##Target();     \
  LLVMInitialize##name##TargetMC();   \
  LLVMInitialize##name##AsmPrinter()
  KCALL_INITIALIZE(AArch64);
  KCALL_INITIALIZE(NVPTX);
  KCALL_INITIALIZE(SPIRV);
  KCALL_INITIALIZE(X86);
#undef KCALL_INITIALIZE
  llvm::cl::ParseCommandLineOptions(std::size(kLlvmFlags), kLlvmFlags);
}

Backend BackendFor(const Target& target) {
  switch (target.family) {
    case Target::Family::kCuda:
      return codegen::NvptxBackend(target);
    case Target::Family::kSpirv:
      return codegen::SpirvBackend();
    default:
      return codegen::HostBackend(target);
  }
}

std::unique_ptr<llvm::TargetMachine> NewMachine(const Backend& backend) {
  static std::once_flag once;
  std::call_once(once, InitializeLlvm);
  const llvm::Triple triple(backend.triple);
  std::string error;
  return std::unique_ptr<llvm::TargetMachine>(
      llvm::TargetRegistry::lookupTarget(triple, error)
          ->createTargetMachine(triple, backend.cpu, backend.features,
                                llvm::TargetOptions(), llvm::Reloc::PIC_));
}

// Without a handler, LLVM prints an error and ends the process.
void CollectError(const llvm::DiagnosticInfo* diagnostic, void* errors) {
  if (diagnostic->getSeverity() != llvm::DS_Error) return;
  llvm::raw_string_ostream stream(*static_cast<std::string*>(errors));
  llvm::DiagnosticPrinterRawOStream printer(stream);
  diagnostic->print(printer);
}

std::string Print(const llvm::Module& module) {
  std::string text;
  llvm::raw_string_ostream(text) << module;
  return text;
}

absl::Status Verify(const llvm::Module& module) {
  std::string errors;
  llvm::raw_string_ostream stream(errors);
  return llvm::verifyModule(module, &stream) ? Internal(errors)
                                             : absl::OkStatus();
}

Blob RunBackend(llvm::Module& module, llvm::TargetMachine& machine,
                Blob::Format format) {
  llvm::SmallString<0> bytes;
  llvm::raw_svector_ostream stream(bytes);
  llvm::legacy::PassManager passes;
  machine.addPassesToEmitFile(passes, stream, nullptr,
                              format == Blob::Format::kPtx
                                  ? llvm::CodeGenFileType::AssemblyFile
                                  : llvm::CodeGenFileType::ObjectFile);
  passes.run(module);
  return {format, std::string(bytes)};
}

}  // namespace

absl::StatusOr<Blob> GenerateCode(absl::Span<const kernel::Kernel> kernels,
                                  const Target& target, bool fast_math,
                                  const Dumper& dump) {
  for (const kernel::Kernel& kernel : kernels) {
    KCALL_RETURN_IF_ERROR(kernel::Verify(kernel, target));
  }
  const Backend backend = BackendFor(target);
  const std::unique_ptr<llvm::TargetMachine> machine = NewMachine(backend);

  std::string errors;
  llvm::LLVMContext context;
  context.setDiagnosticHandlerCallBack(CollectError, &errors);
  llvm::Module module("kcall", context);
  module.setTargetTriple(machine->getTargetTriple());
  module.setDataLayout(machine->createDataLayout());

  KCALL_RETURN_IF_ERROR(backend.emit({kernels, target, fast_math}, module));
  dump(target.name + ".emitted.ll", [&] { return Print(module); });
  KCALL_RETURN_IF_ERROR(Verify(module));
  codegen::Optimize(module, *machine);
  dump(target.name + ".ll", [&] { return Print(module); });
  Blob blob = RunBackend(module, *machine, backend.format);
  if (!errors.empty()) return Internal("LLVM: ", errors);
  dump(target.name + (blob.format == Blob::Format::kPtx     ? ".ptx"
                      : blob.format == Blob::Format::kSpirv ? ".spv"
                                                            : ".o"),
       [&] { return blob.bytes; });
  return blob;
}

}  // namespace kcall
