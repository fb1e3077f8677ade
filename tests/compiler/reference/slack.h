// Arithmetic that keeps account of how far a correct program may stray, so that
// a comparison is exact wherever it can be and has no guessed tolerance.

#ifndef KCALL_TESTS_COMPILER_REFERENCE_SLACK_H_
#define KCALL_TESTS_COMPILER_REFERENCE_SLACK_H_

#include <vector>

#include "tests/compiler/reference/elementwise.h"
#include "tests/compiler/reference/tensor.h"

namespace kcall::reference {

Element Apply(const Operation& operation, const std::vector<Element>& operands);

// Of real or complex numbers, in any order. Narrow floats accumulate in f32.
Element Sum(DType dtype, const std::vector<Element>& terms);
// Likewise, of real numbers.
Element Product(DType dtype, const std::vector<Element>& factors);

}  // namespace kcall::reference

#endif  // KCALL_TESTS_COMPILER_REFERENCE_SLACK_H_
