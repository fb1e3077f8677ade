// The elementwise ops as the StableHLO specification and the numerical contract
// define them.

#ifndef KCALL_TESTS_COMPILER_REFERENCE_ELEMENTWISE_H_
#define KCALL_TESTS_COMPILER_REFERENCE_ELEMENTWISE_H_

#include <vector>

#include "compiler/ir/attributes.h"
#include "tests/compiler/reference/tensor.h"

namespace kcall::reference {

struct Operation {
  Op op;
  DType from;  // The type of the last operand.
  DType to;
  Attributes attributes;
};

// Takes the operands as exact, so the result has only the op's own slack.
// Throws for bitcast, and for the special functions that libm lacks.
Element ApplyToExact(const Operation& operation,
                     const std::vector<Element>& operands);

}  // namespace kcall::reference

#endif  // KCALL_TESTS_COMPILER_REFERENCE_ELEMENTWISE_H_
