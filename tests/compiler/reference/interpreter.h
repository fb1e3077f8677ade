// The tests' reference: runs a graph one element at a time, as the StableHLO
// specification words each op. It throws if the graph is not valid.

#ifndef KCALL_TESTS_COMPILER_REFERENCE_INTERPRETER_H_
#define KCALL_TESTS_COMPILER_REFERENCE_INTERPRETER_H_

#include <cstdint>
#include <map>

#include "compiler/ir/graph.h"
#include "tests/compiler/reference/tensor.h"

namespace kcall::reference {

// The values of the size symbols, by id.
using Symbols = std::map<int, int64_t>;

int64_t Evaluate(const Expr& size, const Symbols& symbols);
Ints Evaluate(const Shape& sizes, const Symbols& symbols);

Tensors Interpret(const Graph& graph, const Tensors& arguments,
                  const Symbols& symbols);

// Finds the symbols from the operands' shapes, and gives the graph their bytes
// in the types of its own parameters.
Tensors Interpret(const Module& module, const Tensors& operands);

}  // namespace kcall::reference

#endif  // KCALL_TESTS_COMPILER_REFERENCE_INTERPRETER_H_
