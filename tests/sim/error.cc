#include "tests/sim/error.h"

#include <cstdarg>
#include <cstdio>
#include <utility>

namespace kcall::sim {

std::string Format(const char* format, ...) {
  char text[1024];
  va_list arguments;
  va_start(arguments, format);
  std::vsnprintf(text, sizeof(text), format, arguments);
  va_end(arguments);
  return text;
}

void Fail(CUresult code, std::string message) {
  throw Error{code, std::move(message)};
}

void Report(const std::string& message) {
  std::fprintf(stderr, "simulated CUDA: %s\n", message.c_str());
}

}  // namespace kcall::sim
