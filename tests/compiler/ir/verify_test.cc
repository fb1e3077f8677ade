// Faults that only a pass could make. Those that a module can have are in the
// importer's tests.

#include "compiler/ir/verify.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "compiler/ir/builder.h"

namespace kcall {
namespace {

using ::testing::HasSubstr;

const Expr& Batch() {
  static const Expr batch = Expr::Symbol(0, "b", 1);
  return batch;
}

// Verifies a graph of one node over f32[b,6,4] and, if it has a region, an
// init.
std::string Fault(Op op, TensorType type, Attributes attrs,
                  Region region = {}) {
  Builder builder;
  Node node{
      op, {builder.Parameter({DType::kF32, {Batch(), 6, 4}})}, {type}, attrs};
  if (region != nullptr) {
    node.operands.push_back(builder.Parameter({DType::kF32, {}}));
    node.regions = {region};
  }
  const Values results = builder.Add(node).results();
  return std::string(Verify(std::move(builder).Finish(results)).message());
}

TEST(Verify, ChecksTheOpsThatOnlyPassesMake) {
  const Region add = BinaryRegion(Op::kAdd, DType::kF32);
  const TensorType whole{DType::kF32, {Batch(), 6, 4}};
  const TensorType partial{DType::kF32, {Batch(), 5}};
  EXPECT_EQ(Fault(Op::kScan, whole, AxisAttrs{1}, add), "");
  EXPECT_THAT(Fault(Op::kScan, whole, AxisAttrs{3}, add),
              HasSubstr("dimension 3"));
  EXPECT_EQ(
      Fault(Op::kPartialReduce, partial, PartialReduceAttrs{{1, 2}, 5}, add),
      "");
  EXPECT_THAT(
      Fault(Op::kPartialReduce, partial, PartialReduceAttrs{{1, 2}, 6}, add),
      HasSubstr("must be f32[b,4], not f32[b,5]"));
  EXPECT_THAT(
      Fault(Op::kPartialReduce, partial, PartialReduceAttrs{{0, 2}, 5}, add),
      HasSubstr("not adjacent"));
}

TEST(Verify, ChecksAttributesAndRegions) {
  const TensorType whole{DType::kF32, {Batch(), 6, 4}};
  EXPECT_THAT(Fault(Op::kReverse, whole, AxisAttrs{0}),
              HasSubstr("another op"));
  EXPECT_THAT(Fault(Op::kScan, whole, AxisAttrs{0},
                    BinaryRegion(Op::kAnd, DType::kF32)),
              HasSubstr("not defined for f32"));
  EXPECT_THAT(Fault(Op::kAbs, {DType::kF32, {Batch() + 1, 6, 4}}, {}),
              HasSubstr("must be f32[b,6,4], not f32[b+1,6,4]"));
}

TEST(Verify, RefusesAValueOfAnotherGraph) {
  Builder other;
  const Value foreign = other.Parameter({DType::kF32, {}});
  Builder builder;
  builder.Parameter({DType::kF32, {}});
  const Value result = builder.Elementwise(Op::kAbs, {foreign});
  EXPECT_THAT(Verify(std::move(builder).Finish({result})).ToString(),
              HasSubstr("does not precede it"));
}

TEST(Verify, CompletesTypesAndReportsWhatIsUndecided) {
  Builder builder;
  const Value x = builder.Parameter({DType::kF32, {Batch(), 2}});
  const Value y = builder.Parameter({DType::kF32, {3, Expr::Symbol(1, "n")}});
  Node node{Op::kConcatenate,
            {x, y},
            {{DType::kF32, {kUnknownDim, 2}}},
            AxisAttrs{0}};
  std::vector<Requirement> undecided;
  ASSERT_EQ(VerifyAndComplete(node, undecided), absl::OkStatus());
  EXPECT_EQ(node.type().ToString(), "f32[b+3,2]");
  ASSERT_EQ(undecided.size(), 1);
  EXPECT_EQ(undecided[0].ToString(), "an operand of concatenate needs n = 2");
}

}  // namespace
}  // namespace kcall
