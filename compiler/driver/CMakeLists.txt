find_package(Threads REQUIRED)

# The whole pipeline, for the tools and the tests.
kcall_library(kcall_compile
  SOURCES
    build_id.cc cache.cc checked_malloc.cc compile.cc held_locks.cc package.cc
    threads.cc
  DEPS kcall_codegen kcall_file kcall_import kcall_passes kcall_plan
       Threads::Threads)
set_property(SOURCE compile.cc PROPERTY COMPILE_DEFINITIONS
  KCALL_VERSION="${PROJECT_VERSION}")
# The cache's keys include the build id; see build_id.h.
target_link_options(kcall_compile INTERFACE LINKER:--build-id)
# See checked_malloc.h.
target_link_options(kcall_compile INTERFACE
  LINKER:--wrap=malloc,--wrap=realloc)
# See held_locks.h.
target_link_options(kcall_compile INTERFACE
  LINKER:--wrap=__cxa_guard_acquire,--wrap=__cxa_guard_release
  LINKER:--wrap=__cxa_guard_abort
  LINKER:--wrap=pthread_mutex_lock,--wrap=pthread_mutex_unlock
  LINKER:--wrap=pthread_rwlock_rdlock,--wrap=pthread_rwlock_wrlock
  LINKER:--wrap=pthread_rwlock_unlock)
# Running out of memory throws through LLVM. An empty function of LLVM's has the
# same address as the next one, which lld then leaves out of the unwinder's
# index, so the exception would end the process. This folds the empty ones away.
if(CMAKE_EXE_LINKER_FLAGS MATCHES "-fuse-ld=lld"
   AND CMAKE_SHARED_LINKER_FLAGS MATCHES "-fuse-ld=lld")
  target_link_options(kcall_compile INTERFACE LINKER:--icf=all)
endif()

add_library(kcall_compiler SHARED c_api.cc)
target_link_libraries(kcall_compiler
  PUBLIC $<BUILD_INTERFACE:kcall_compiler_headers> PRIVATE kcall_compile)
kcall_public_library(kcall_compiler compiler)
