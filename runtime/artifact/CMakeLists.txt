# The one part of the runtime that the compiler links too.
kcall_library(kcall_artifact
  SOURCES elf_file.cc encoding.cc evaluate.cc files.cc spirv_module.cc
    targets.cc validate.cc
  DEPS kcall_support)
