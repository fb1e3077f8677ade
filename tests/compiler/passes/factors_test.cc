#include "compiler/passes/factors.h"

#include <string>

#include "tests/compiler/passes/fixture.h"

namespace kcall::testing {
namespace {

class Factors : public PassesTest {
 protected:
  // As in einsum, with a dot for a dimension that stays whole.
  std::string Of(Values results) {
    Canonical(std::move(results));
    Signature signature;
    for (Value v : module.graph.parameters) {
      signature.operands.emplace_back().dims.resize(v.rank());
    }
    for (Value v : module.graph.results) {
      signature.results.emplace_back().dims.resize(v.rank());
    }
    AssignFactors(module, signature);
    const auto spell = [](std::string* out, const TensorSpec& spec) {
      for (const Dimension& dim : spec.dims) {
        *out += dim.factor < 0 ? '.' : static_cast<char>('a' + dim.factor);
      }
    };
    return absl::StrJoin(signature.operands, ",", spell) + "->" +
           absl::StrJoin(signature.results, ",", spell);
  }
};

TEST_F(Factors, RowsOfANormAreIndependent) {
  const Value x = Input({n, 8, 8});
  const Value scale = b.Broadcast(Input({8}), x.dims(), {2});
  const Value sums = b.Broadcast(Reduce(Op::kAdd, x, 0, {2}), x.dims(), {0, 1});
  EXPECT_EQ(Of({Apply(Op::kMultiply, Apply(Op::kDivide, x, sums), scale)}),
            "ab.,.->ab.");
}

TEST_F(Factors, FollowTransposesButNotDiagonals) {
  const Value x = Input({4, 4});
  EXPECT_EQ(Of({Apply(Op::kAdd, x, b.Transpose(Input({4, 4}), {1, 0}))}),
            "ab,ba->ab");
  const Value y = Input({4, 4});
  EXPECT_EQ(Of({Apply(Op::kAdd, y, b.Transpose(y, {1, 0}))}), "..->..");
}

TEST_F(Factors, ASharedSplatTiesNothingTogether) {
  const Value x = Apply(Op::kAdd, Input({4}), 2);
  const Value y = Apply(Op::kAdd, Input({4}), 2);
  EXPECT_EQ(Of({x, Reduce(Op::kAdd, y, 0, {0})}), "a,.->a,");
}

TEST_F(Factors, WhatReadsAPositionOrASizeIsWhole) {
  const Value x = Input({4, 8});
  EXPECT_EQ(Of({Apply(Op::kAdd, x, b.Iota(x.type(), 0))}), ".a->.a");
  const Value size =
      b.Convert(b.Add(Op::kSize, {}, {DType::kI32}, SizeAttrs{n}), DType::kF32);
  EXPECT_EQ(Of({Apply(Op::kDivide, Input({n, 8}), b.Broadcast(size, {n, 8}))}),
            ".a->.a");
  EXPECT_EQ(Of({Input({n}), Reduce(Op::kAdd, Input({n}), 0, {0})}), ".,.->.,");
}

TEST_F(Factors, AnAssertionThatAPieceCouldFailKeepsItWhole) {
  module.assertions = {{n - 1}};
  EXPECT_EQ(Of({Input({n})}), "a->a");
  module.assertions = {{n - 16}};
  EXPECT_EQ(Of({Input({n})}), ".->.");
}

TEST_F(Factors, AGatherIsCutAlongItsBatch) {
  const WindowIndexAttrs along_rows{{}, {1}, {0}, {0}, {1}, 1};
  EXPECT_EQ(Of({b.Add(Op::kGather, {Input({n, 8}), Input({n}, DType::kI32)},
                      {DType::kF32, {n}}, along_rows)}),
            "a.,a->a");
}

}  // namespace
}  // namespace kcall::testing
