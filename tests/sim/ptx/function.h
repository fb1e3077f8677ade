// Decodes the body of a function, with every call inlined. That leaves the
// machine with no call stack, at the price of refusing recursion and calls
// through a pointer.

#ifndef KCALL_TESTS_SIM_PTX_FUNCTION_H_
#define KCALL_TESTS_SIM_PTX_FUNCTION_H_

#include <string_view>
#include <unordered_map>
#include <vector>

#include "tests/sim/ptx/builder.h"
#include "tests/sim/ptx/kernel.h"
#include "tests/sim/ptx/syntax.h"

namespace kcall::sim {

struct Function {
  std::vector<Declaration> results;
  std::vector<Declaration> parameters;
  const Token* body = nullptr;  // Its opening brace.
  bool is_kernel = false;
  bool decoded = false;
};

struct Symbols {
  Variables variables;
  std::unordered_map<std::string_view, Function> functions;
};

// Fills in everything of `kernel` that the parameters and the body decide.
void DecodeFunction(Function& function, Symbols& symbols, Kernel& kernel);

}  // namespace kcall::sim

#endif  // KCALL_TESTS_SIM_PTX_FUNCTION_H_
