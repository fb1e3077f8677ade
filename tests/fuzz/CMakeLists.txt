# libFuzzer programs, which tools/dev/fuzz builds and runs. Each NAME has a
# NAME_fuzzer.cc, a NAME_seeds.py that fills the folder it is given, and perhaps
# a NAME.dict.

kcall_precompiled_set(kcall_fuzzed_headers)
target_compile_options(kcall_fuzzed_headers PRIVATE -fsanitize=fuzzer-no-link)

kcall_fuzzer(arrays SOURCES arrays_fuzzer.cc COVERS kcall_numpy)
kcall_fuzzer(artifact SOURCES artifact_fuzzer.cc
             COVERS kcall_artifact kcall_describe kcall_runtime)
kcall_fuzzer(elf SOURCES elf_fuzzer.cc COVERS kcall_artifact kcall_runtime)

if(KCALL_BUILD_COMPILER)
  kcall_fuzzer(bytecode SOURCES bytecode_fuzzer.cc
    COVERS kcall_import kcall_ir DEPS kcall_passes)
  kcall_fuzzer(hlo SOURCES hlo_fuzzer.cc
    COVERS kcall_import kcall_ir DEPS kcall_passes)
  kcall_fuzzer(text SOURCES text_fuzzer.cc
    COVERS kcall_import kcall_ir DEPS kcall_passes)
endif()
