# The stock operations, as build/kernels/NAME_DTYPE.kx.

if(CMAKE_SYSTEM_PROCESSOR STREQUAL "aarch64")
  set(targets aarch64)
else()
  set(targets x86-64-v2 x86-64-v3 x86-64-v4)
endif()
# Any other GPU runs the nearest earlier target, whose PTX its driver compiles
# if the machine code does not suit it.
if(EXISTS ${KCALL_CUDA_HOME}/bin/ptxas AND
   EXISTS ${KCALL_CUDA_HOME}/nvvm/libdevice)
  list(APPEND targets sm_75 sm_80 sm_90)
  # ptxas knows sm_100 only from CUDA 12.8.
  execute_process(COMMAND ${KCALL_CUDA_HOME}/bin/ptxas --help
                  OUTPUT_VARIABLE ptxas_help)
  if(ptxas_help MATCHES "sm_100")
    list(APPEND targets sm_100)
  endif()
else()
  message(WARNING "${KCALL_CUDA_HOME} lacks ptxas or libdevice, so the stock "
                  "kernels will run on the CPU only")
endif()
# The test of a build by pip has no need to compile them all a second time.
if(KCALL_TEST_STOCK_TARGETS)
  list(FILTER targets INCLUDE REGEX ${KCALL_TEST_STOCK_TARGETS})
endif()
list(TRANSFORM targets PREPEND --target=)

# stock_kernels(source entries...)
# Compiles each entry of source.mlir once for each type that !T may stand for.
function(stock_kernels source)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${source}.mlir)
  file(READ ${source}.mlir text)
  foreach(dtype f32 bf16 f16)
    string(REPLACE "!T = f32" "!T = ${dtype}" typed_text "${text}")
    set(typed ${dtype}/${source}.mlir)
    file(CONFIGURE OUTPUT ${typed} CONTENT "${typed_text}" @ONLY)
    foreach(entry ${ARGN})
      set(output ${entry}_${dtype}.kx)
      # Views are common in inference and rare in training, and double the code.
      set(options ${targets})
      if(entry MATCHES "_backward$")
        list(APPEND options --compact-only)
      endif()
      add_custom_command(OUTPUT ${output}
        COMMAND ${CMAKE_COMMAND} -E env KCALL_CACHE=off
                CUDA_HOME=${KCALL_CUDA_HOME} $<TARGET_FILE:kcompile> ${typed}
                --entry ${entry} -o ${output} ${options}
        DEPENDS kcompile ${CMAKE_CURRENT_BINARY_DIR}/${typed} VERBATIM)
      target_sources(kcall_kernels PRIVATE ${output})
    endforeach()
  endforeach()
endfunction()

add_custom_target(kcall_kernels ALL)
stock_kernels(cross_entropy cross_entropy cross_entropy_backward)
stock_kernels(gelu gelu gelu_backward gelu_tanh gelu_tanh_backward)
stock_kernels(layernorm layernorm layernorm_backward)
stock_kernels(rmsnorm rmsnorm rmsnorm_backward)
stock_kernels(rope rope rope_backward)
stock_kernels(sample sample)
stock_kernels(softmax softmax softmax_backward)
stock_kernels(swiglu swiglu swiglu_backward)
stock_kernels(top_k top_k top_k_backward)

if(KCALL_BUILD_PYTHON)
  # Where a wheel has them.
  set(share ${PROJECT_BINARY_DIR}/python/kcall/share/kcall)
  file(MAKE_DIRECTORY ${share})
  file(CREATE_LINK ${CMAKE_CURRENT_BINARY_DIR} ${share}/kernels SYMBOLIC)
endif()
