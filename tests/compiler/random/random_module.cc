#include "tests/compiler/random/random_module.h"

#include <cinttypes>
#include <cstdio>
#include <cstdlib>
#include <utility>

#include "absl/strings/str_cat.h"
#include "tests/compiler/random/generator.h"
#include "tests/compiler/reference/interpreter.h"

namespace kcall::testing {

Module RandomModule(uint64_t seed) {
  Random random(seed);
  Module module;
  module.name = absl::StrCat("seed_", seed);
  const int minimum = random.OneIn(4) ? 0 : 1;
  Shape symbols;
  if (random.OneIn(3)) symbols.push_back(Expr::Symbol(0, "b", minimum));
  if (!symbols.empty() && random.OneIn(2)) {
    symbols.push_back(Expr::Symbol(1, "n", minimum));
  }
  for (int axis = 0; axis < symbols.size(); ++axis) {
    module.symbols.push_back({symbols[axis], 0, axis});
    module.assertions.push_back({symbols[axis] - minimum, "too small"});
  }
  module.graph = Generator::Program(random, symbols);
  for (Value parameter : module.graph.parameters) {
    module.operands.push_back({"", parameter.type()});
  }
  for (Value result : module.graph.results) {
    module.results.push_back({"", result.type()});
  }
  return module;
}

reference::Tensors RandomOperands(const Module& module, uint64_t seed) {
  Random random(~seed);
  reference::Symbols symbols = Generator::LargestSymbols();
  for (const SymbolDefinition& definition : module.symbols) {
    const Atom& symbol = *definition.symbol.AsAtom();
    int64_t& value = symbols[symbol.id];
    value = random.Pick<int64_t>({symbol.a.constant(), value, value,
                                  random.Between(2, static_cast<int>(value)),
                                  random.Between(1, 4)});
  }
  reference::Tensors operands;
  for (const Port& port : module.operands) {
    operands.push_back(random.Data(
        port.type.dtype, reference::Evaluate(port.type.dims, symbols)));
  }
  return operands;
}

std::vector<uint64_t> Seeds(int count) {
  uint64_t first = 0;
  uint64_t last = count - 1;
  const char* range = std::getenv("KCALL_TEST_SEEDS");
  if (range != nullptr &&
      std::sscanf(range, "%" SCNu64 "-%" SCNu64, &first, &last) == 1) {
    last = first;
  }
  std::vector<uint64_t> seeds;
  for (uint64_t seed = first; seed <= last; ++seed) seeds.push_back(seed);
  return seeds;
}

}  // namespace kcall::testing
