// The simulator's one way to fail. An error is thrown where it is found, deep
// in the decoder or the interpreter, and becomes a CUresult at the API.

#ifndef KCALL_TESTS_SIM_ERROR_H_
#define KCALL_TESTS_SIM_ERROR_H_

#include <cuda.h>

#include <string>

namespace kcall::sim {

struct Error {
  CUresult code;
  std::string message;  // For stderr; empty where the code says it all.
};

[[gnu::format(printf, 1, 2)]] std::string Format(const char* format, ...);

[[noreturn]] void Fail(CUresult code, std::string message = {});

inline void Require(bool condition, CUresult code = CUDA_ERROR_INVALID_VALUE) {
  if (!condition) Fail(code);
}

// Writes one line to stderr.
void Report(const std::string& message);

}  // namespace kcall::sim

#endif  // KCALL_TESTS_SIM_ERROR_H_
