#include <cmath>

#include "gmock/gmock.h"
#include "tests/compiler/passes/fixture.h"

namespace kcall::testing {
namespace {

using ::testing::HasSubstr;

const TensorType kF32{DType::kF32};
const TensorType kI32{DType::kI32};

class Reductions : public PassesTest {
 protected:
  // Not as JAX spells it. `on_tie` says which index wins among equals.
  Values Argmax(Value x, Value indices, Op on_tie) {
    const auto body = [&](Builder& b, const Values& p) {
      const Value keep =
          b.Elementwise(Op::kOr, {b.Compare(Comparison::kNe, p[0], p[0]),
                                  b.Compare(Comparison::kLt, p[2], p[0])});
      const Value index = b.Elementwise(
          Op::kSelect, {b.Compare(Comparison::kEq, p[2], p[0]),
                        b.Elementwise(on_tie, {p[1], p[3]}),
                        b.Elementwise(Op::kSelect, {keep, p[1], p[3]})});
      return Values{b.Elementwise(Op::kSelect, {keep, p[0], p[2]}), index};
    };
    return b.Reduce({x, indices},
                    {Constant(-INFINITY), Constant(0, DType::kI32)},
                    MakeRegion({kF32, kI32, kF32, kI32}, body), {{0}});
  }
};

TEST_F(Reductions, NarrowFloatsAccumulateInF32) {
  EXPECT_EQ(Canonical({Reduce(Op::kAdd, Input({n, 8}, DType::kBF16), 0, {1})}),
            "convert f32[n,8], reduce f32[n], convert bf16[n]");
}

TEST_F(Reductions, AnInitThatMayNotRepeatIsAppliedOnce) {
  EXPECT_EQ(Canonical({Reduce(Op::kAdd, Input({8}), 5, {0})}),
            "reduce f32[], add f32[]");
  EXPECT_EQ(Canonical({Reduce(Op::kMaximum, Input({8}), 5, {0})}),
            "reduce f32[]");
}

TEST_F(Reductions, OtherReducersKeepTheirOrder) {
  EXPECT_EQ(Canonical({Reduce(Op::kSubtract, Input({4, 5, 6}), 0, {0, 2})}),
            "ordered reduce f32[5]");
}

TEST_F(Reductions, ASumOfOneElementStillTurnsNegativeZeroPositive) {
  EXPECT_EQ(Canonical({Reduce(Op::kAdd, Input({4, 1}), 0, {1})}),
            "reshape f32[4], add f32[4]");
}

TEST_F(Reductions, AxesBecomeAdjacent) {
  EXPECT_EQ(Canonical({Reduce(Op::kAdd, Input({4, 5, 64}), 0, {0, 2})}),
            "reduce f32[4,5], reduce f32[5]");
  EXPECT_EQ(Canonical({Reduce(Op::kAdd, Input({n, 5, 2}), 0, {0, 2})}),
            "reduce f32[5,2], reduce f32[5]");
  EXPECT_EQ(Canonical({Reduce(Op::kAdd, Input({4, 5, 2}), 0, {0, 2})}),
            "transpose f32[5,4,2], reduce f32[5]");
}

TEST_F(Reductions, IndependentOperandsAreSplit) {
  const auto body = [](Builder& b, const Values& p) {
    return Values{b.Elementwise(Op::kAdd, {p[2], p[0]}),
                  b.Elementwise(Op::kXor, {p[1], p[3]})};
  };
  EXPECT_EQ(
      Canonical(b.Reduce({Input({8}), Input({8}, DType::kI32)},
                         {Constant(0), Constant(0, DType::kI32)},
                         MakeRegion({kF32, kI32, kF32, kI32}, body), {{0}})),
      "reduce f32[], reduce i32[]");
}

TEST_F(Reductions, ArgmaxIsKnownByWhatItComputes) {
  const TensorType indices{DType::kI32, {n}};
  EXPECT_EQ(
      Canonical({Argmax(Input({n}), b.Iota(indices, 0), Op::kMinimum)[1]}),
      "iota i32[n], reduce f32[]");
  EXPECT_EQ(
      Canonical({Argmax(Input({n}), b.Iota(indices, 0), Op::kMaximum)[1]}),
      "iota i32[n], ordered reduce f32[]");
  // The first NaN need not have the lowest of these indices.
  EXPECT_EQ(
      Canonical({Argmax(Input({n}), b.Parameter(indices), Op::kMinimum)[1]}),
      "ordered reduce f32[]");
}

TEST_F(Reductions, AnUnusedOperandIsDropped) {
  Canonical({Argmax(Input({8}), Input({8}, DType::kI32), Op::kMinimum)[0]});
  EXPECT_EQ(Result()->types.size(), 1);
}

TEST_F(Reductions, CumulativeWindowsBecomeScans) {
  const Region add = BinaryRegion(Op::kAdd, DType::kF32);
  EXPECT_EQ(Canonical({Cumulative(add, Input({3, n}), Constant(0), false)}),
            "scan f32[3,n]");
  EXPECT_EQ(Canonical({Cumulative(add, Input({n}), Constant(0), true)}),
            "reverse f32[n], scan f32[n], reverse f32[n]");
  EXPECT_EQ(Canonical({Cumulative(BinaryRegion(Op::kMaximum, DType::kF32),
                                  Input({n}), Input({}), false)}),
            "scan f32[n]");
  EXPECT_EQ(Canonical({Cumulative(add, Input({n}), Constant(1), false)}),
            "reduce_window f32[n]");
}

TEST_F(Reductions, AWindowKeepsTheOrderOfAReducerThatIsNotAssociative) {
  const Region subtract = BinaryRegion(Op::kSubtract, DType::kF32);
  EXPECT_EQ(Canonical({Cumulative(subtract, Input({n}), Constant(0), false)}),
            "reduce_window f32[n]");
  EXPECT_EQ(Canonical({Cumulative(subtract, Input({n}), Constant(0), true)}),
            "reduce_window f32[n]");
}

TEST_F(Reductions, TheFirstWindowOfABackwardScanEndsWithoutItsInit) {
  const Region last = MakeRegion(
      {kF32, kF32}, [](Builder&, const Values& p) { return Values{p[1]}; });
  EXPECT_EQ(Canonical({Cumulative(last, Input({n}), Constant(0), false)}),
            "scan f32[n]");
  EXPECT_EQ(Canonical({Cumulative(last, Input({n}), Constant(0), true)}),
            "reverse f32[n], scan f32[n], reverse f32[n], "
            "ordered reduce f32[], iota i64[n], compare bool[n], "
            "broadcast f32[n], select f32[n]");
}

TEST_F(Reductions, ADotWithAVectorWalksItsMatrixInOrder) {
  const auto dot = [&](Value lhs, Value rhs, int lhs_axis) {
    return Canonical({b.Add(Op::kDot, {lhs, rhs}, {DType::kF32, {6}},
                            DotAttrs{{}, {}, {lhs_axis}, {0}})});
  };
  EXPECT_EQ(dot(Input({6, n}), Input({n}), 1),
            "broadcast f32[6,n], multiply f32[6,n], reduce f32[6]");
  EXPECT_EQ(dot(Input({n, 6}), Input({n}), 0),
            "broadcast f32[n,6], multiply f32[n,6], reduce f32[6]");
  // One row must have the bits that it has among many.
  EXPECT_EQ(dot(Input({n}), Input({n, 6}), 0), "dot f32[6]");
}

TEST_F(Reductions, AReducerThatWorksOnTensorsIsRefused) {
  const auto body = [](Builder& b, const Values& p) {
    const Value both =
        b.Concatenate({b.Reshape(p[0], {1}), b.Reshape(p[1], {1})}, 0);
    return b.Reduce({both}, {p[0]}, BinaryRegion(Op::kAdd, DType::kF32), {{0}});
  };
  const absl::Status status = TryCanonicalize(b.Reduce(
      {Input({8})}, {Constant(0)}, MakeRegion({kF32, kF32}, body), {{0}}));
  EXPECT_THAT(std::string(status.message()), HasSubstr("region of a reduce"));
}

}  // namespace
}  // namespace kcall::testing
