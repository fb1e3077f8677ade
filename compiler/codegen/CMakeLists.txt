llvm_map_components_to_libnames(llvm_libraries
  AArch64CodeGen NVPTXCodeGen SPIRVCodeGen X86CodeGen
  BitReader InstCombine ipo Linker ScalarOpts)

kcall_library(kcall_codegen
  SOURCES
    arithmetic.cc
    codegen.cc
    cuda_toolkit.cc
    digest.cc
    emitter.cc
    gpu_emitter.cc
    host.cc
    libdevice.cc
    nvptx.cc
    optimize.cc
    spirv.cc
  DEPS kcall_kernel
  PRIVATE_DEPS
    kcall_file kcall_llvm_headers absl::cleanup ${llvm_libraries}
    ${CMAKE_DL_LIBS})
