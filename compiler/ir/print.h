// Graphs as text, for dumps and tests. Nothing reads it back.

#ifndef KCALL_COMPILER_IR_PRINT_H_
#define KCALL_COMPILER_IR_PRINT_H_

#include <string>

#include "compiler/ir/graph.h"

namespace kcall {

// One line for each node, such as "%2: f32[b] = reduce %0, %1 axes=[1]", with
// its regions indented below it.
std::string ToString(const Graph& graph);
std::string ToString(const Module& module);

}  // namespace kcall

#endif  // KCALL_COMPILER_IR_PRINT_H_
