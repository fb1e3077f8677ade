// Valid modules and operands for them, made from a seed.

#ifndef KCALL_TESTS_COMPILER_RANDOM_RANDOM_MODULE_H_
#define KCALL_TESTS_COMPILER_RANDOM_RANDOM_MODULE_H_

#include <cstdint>
#include <vector>

#include "compiler/ir/graph.h"
#include "tests/compiler/reference/tensor.h"

namespace kcall::testing {

// A graph as the importer might give it. Some have the symbols b and n.
Module RandomModule(uint64_t seed);

// Also chooses the values of the symbols.
reference::Tensors RandomOperands(const Module& module, uint64_t seed);

// The first `count` seeds, unless the environment has KCALL_TEST_SEEDS=N for
// that seed alone, or KCALL_TEST_SEEDS=FIRST-LAST.
std::vector<uint64_t> Seeds(int count);

}  // namespace kcall::testing

#endif  // KCALL_TESTS_COMPILER_RANDOM_RANDOM_MODULE_H_
