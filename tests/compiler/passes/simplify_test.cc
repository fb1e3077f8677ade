#include <cmath>

#include "gmock/gmock.h"
#include "tests/compiler/passes/fixture.h"

namespace kcall::testing {
namespace {

using Simplify = PassesTest;

TEST_F(Simplify, SharesARowsValueHoweverItIsSpelled) {
  const Value row = Input({n});
  const Value kept = Apply(Op::kAdd, b.Broadcast(row, {n, 1}, {0}), 3);
  const Value first = b.Broadcast(kept, {n, 8}, {0, 1});
  const Value spread = b.Broadcast(b.Reshape(row, {1, n}), {8, n}, {0, 1});
  const Value second =
      b.Transpose(Apply(Op::kAdd, b.SplatLike(spread, 3), spread), {1, 0});
  EXPECT_EQ(Canonical({first, second}), "add f32[n], broadcast f32[n,8]");
  EXPECT_EQ(Result(0), Result(1));
}

TEST_F(Simplify, FoldsChainsOfMovement) {
  const Value x = Input({n, 6, 4});
  EXPECT_EQ(Canonical({b.Reshape(b.Reshape(x, {n * 24}), x.dims()),
                       b.Transpose(b.Transpose(x, {1, 2, 0}), {2, 0, 1}),
                       b.Reverse(b.Reverse(x, {0, 2}), {0, 2}),
                       b.Slice(b.Slice(x, 1, 1, 4), 1, 2, 2)}),
            "slice f32[n,2,4]");
  EXPECT_EQ(Result(3)->get<SliceAttrs>().starts, (Index{0, 3, 0}));
}

TEST_F(Simplify, ReshapesBeforeBroadcastingUnlessTheAxesMix) {
  const Value x = b.Broadcast(Input({6}), {n, 6}, {1});
  EXPECT_EQ(Canonical({b.Reshape(x, {n, 2, 3})}),
            "reshape f32[2,3], broadcast f32[n,2,3]");
  const Value y = b.Broadcast(Input({6}), {4, 6}, {1});
  EXPECT_EQ(Canonical({b.Reshape(y, {8, 3})}),
            "broadcast f32[4,6], reshape f32[8,3]");
}

TEST_F(Simplify, UsesOnlyExactIdentities) {
  const Value x = Input({4});
  EXPECT_EQ(Canonical({Apply(Op::kMultiply, x, 1), Apply(Op::kAdd, x, -0.0),
                       Apply(Op::kSubtract, x, 0),
                       Apply(Op::kMaximum, b.SplatLike(x, -INFINITY), x)}),
            "");
  const Value y = Input({4});
  EXPECT_EQ(Canonical({Apply(Op::kAdd, y, 0), Apply(Op::kMultiply, y, 0),
                       Apply(Op::kSubtract, y, y)}),
            "add f32[4], multiply f32[4], subtract f32[4]");
}

TEST_F(Simplify, MultipliesOnlyByExactReciprocals) {
  EXPECT_EQ(Canonical({Apply(Op::kDivide, Input({4}), -8)}), "multiply f32[4]");
  EXPECT_EQ(SplatValue(Result()->operands[1])->ToDouble(), -0.125);
  EXPECT_EQ(Canonical({Apply(Op::kDivide, Input({4}), 3)}), "divide f32[4]");
  EXPECT_EQ(Canonical({Apply(Op::kDivide, Input({4}, DType::kF16), 0x1p-20)}),
            "divide f16[4]");
}

TEST_F(Simplify, DropsOnlyConvertsThatLoseNothing) {
  const auto through = [&](DType from, DType middle, DType to) {
    return Canonical({b.Convert(b.Convert(Input({}, from), middle), to)});
  };
  EXPECT_EQ(through(DType::kBF16, DType::kF32, DType::kBF16), "");
  EXPECT_EQ(through(DType::kU8, DType::kI32, DType::kF16), "convert f16[]");
  EXPECT_EQ(through(DType::kF32, DType::kBF16, DType::kF32),
            "convert bf16[], convert f32[]");
  EXPECT_EQ(through(DType::kI16, DType::kF32, DType::kI8),
            "convert f32[], convert i8[]");
  EXPECT_EQ(through(DType::kI8, DType::kU16, DType::kI32),
            "convert u16[], convert i32[]");
}

TEST_F(Simplify, FoldsConstantsInTheirOwnType) {
  EXPECT_EQ(Canonical({Apply(Op::kAdd, Constant(256, DType::kBF16), 1),
                       Apply(Op::kMinimum, Constant(0), -0.0),
                       b.Convert(Constant(300), DType::kI8)}),
            "");
  EXPECT_EQ(SplatValue(Result(0))->ToString(), "256");
  EXPECT_EQ(SplatValue(Result(1))->ToString(), "-0");
  EXPECT_EQ(SplatValue(Result(2))->ToString(), "127");
}

TEST_F(Simplify, ComputesNothingOnEmptyTensors) {
  const Value x = b.Elementwise(Op::kExp, {Input({3, 0})});
  EXPECT_EQ(Canonical({x, Reduce(Op::kMaximum, x, 7, {1})}), "");
  EXPECT_EQ(SplatValue(Result(1))->ToDouble(), 7);
}

TEST_F(Simplify, LoopsCarryOnlyWhatChanges) {
  const Values state = {Input({4}), Input({}, DType::kI32), Constant(2)};
  const std::vector types = {state[0].type(), state[1].type(), state[2].type()};
  const Region condition = MakeRegion(types, [](Builder& b, const Values& p) {
    return Values{
        b.Compare(Comparison::kLt, b.Convert(p[1], DType::kF32), p[2])};
  });
  const Region body = MakeRegion(types, [](Builder& b, const Values& p) {
    return Values{p[0], b.Elementwise(Op::kAdd, {p[1], p[1]}), p[2]};
  });
  EXPECT_EQ(
      Canonical(
          b.Add({Op::kWhile, state, types, {}, {condition, body}}).results()),
      "while i32[]");
  EXPECT_EQ(Result(0), module.graph.parameters[0]);
  EXPECT_EQ(Result(1)->types.size(), 1);
}

TEST_F(Simplify, BranchesOnlyWhereItMust) {
  const auto choose = [&](Value index, Value x) {
    Node choice{Op::kCase, {index, x}, {x.type()}};
    for (Op op : {Op::kExp, Op::kLog}) {
      choice.regions.push_back(
          MakeRegion({x.type()}, [&](Builder& b, const Values& p) {
            return Values{b.Elementwise(op, p)};
          }));
    }
    return Canonical(b.Add(choice).results());
  };
  EXPECT_EQ(choose(Constant(-1, DType::kI32), Input({4})), "log f32[4]");
  EXPECT_EQ(choose(Input({}, DType::kI32), Input({4})), "case f32[4]");
  EXPECT_EQ(choose(Input({}, DType::kI32), Input({})),
            "log f32[], exponential f32[], compare bool[], select f32[]");
}

}  // namespace
}  // namespace kcall::testing
