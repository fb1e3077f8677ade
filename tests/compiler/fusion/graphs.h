// Short spellings for the graphs that the fusion and plan tests build.

#ifndef KCALL_TESTS_COMPILER_FUSION_GRAPHS_H_
#define KCALL_TESTS_COMPILER_FUSION_GRAPHS_H_

#include <utility>

#include "compiler/ir/builder.h"

namespace kcall {

class TestGraph : public Builder {
 public:
  Value F32(Shape dims) { return Parameter({DType::kF32, std::move(dims)}); }

  Value Apply(Op op, Value a) { return Elementwise(op, {a}); }
  Value Apply(Op op, Value a, Value b) { return Elementwise(op, {a, b}); }

  Value Sum(Value x, int axis) {
    return Reduce({x}, {Splat(Scalar::FromInt(x.dtype(), 0))},
                  BinaryRegion(Op::kAdd, x.dtype()), {{axis}, true})[0];
  }

  // `x` divided by its sums along `axis`.
  Value Normalize(Value x, int axis) {
    Axes kept;
    for (int i = 0; i < x.rank(); ++i) {
      if (i != axis) kept.push_back(i);
    }
    return Apply(Op::kDivide, x, Broadcast(Sum(x, axis), x.dims(), kept));
  }

  Module ToModule(Values results) {
    Module module{"test", std::move(*this).Finish(std::move(results))};
    for (Value value : module.graph.parameters) {
      module.operands.push_back({"", value.type()});
    }
    for (Value value : module.graph.results) {
      module.results.push_back({"", value.type()});
    }
    return module;
  }
};

}  // namespace kcall

#endif  // KCALL_TESTS_COMPILER_FUSION_GRAPHS_H_
