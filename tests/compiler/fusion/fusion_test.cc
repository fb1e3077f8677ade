#include "compiler/fusion/fusion.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "compiler/fusion/split.h"
#include "tests/compiler/fusion/graphs.h"

namespace kcall {
namespace {

using ::testing::HasSubstr;
using ::testing::SizeIs;

class FusionTest : public ::testing::TestWithParam<const char*> {
 protected:
  std::vector<Fusion> FuseResults(Values results) {
    const Target target = *ParseTarget(GetParam());
    graph_ =
        SplitLargeOps(std::move(g_).Finish(std::move(results)), target, {});
    return Fuse(graph_, target, {}).fusions;
  }

  TestGraph g_;
  Graph graph_;
};

TEST_P(FusionTest, DependentRowReductionsAreOneKernel) {
  const Value x = g_.F32({Expr::Symbol(0, "b", 1), 12, 768});
  const Value y = g_.Normalize(g_.Apply(Op::kExp, g_.Normalize(x, 2)), 2);
  const std::vector<Fusion> fusions = FuseResults({y});
  ASSERT_THAT(fusions, SizeIs(1));
  EXPECT_THAT(fusions[0].inputs, SizeIs(1));
  EXPECT_THAT(fusions[0].outputs, SizeIs(1));
  EXPECT_EQ(fusions[0].stages.back().sweep, 2);
}

TEST_P(FusionTest, ReshapesDoNotHideThatRowsAreTheSame) {
  const Value x = g_.Normalize(g_.F32({6, 5, 64}), 2);
  EXPECT_THAT(FuseResults({g_.Normalize(g_.Reshape(x, {30, 64}), 1)}),
              SizeIs(1));
}

TEST_P(FusionTest, ShortColumnsFuseAsRowsDo) {
  EXPECT_THAT(FuseResults({g_.Normalize(g_.F32({8, 21, 4096}), 1)}), SizeIs(1));
}

TEST_P(FusionTest, ColumnSumsRideInTheRowKernel) {
  const Value x = g_.F32({4096, 1024});
  const Value y = g_.Normalize(x, 1);
  const std::vector<Fusion> fusions =
      FuseResults({g_.Sum(x, 0), y, g_.Sum(y, 0)});
  // A GPU finishes each sum in a kernel of its own, and those share a launch.
  ASSERT_THAT(fusions, SizeIs(ParseTarget(GetParam())->is_gpu() ? 3 : 2));
  EXPECT_TRUE(fusions[0].domain.space && fusions[0].domain.chunking);
  for (size_t i = 1; i < fusions.size(); ++i) {
    EXPECT_THAT(fusions[i].note, HasSubstr("split over blocks"));
  }
}

TEST_P(FusionTest, ASumOfAnotherRowIsNotFused) {
  const Value x = g_.F32({64, 64});
  const Value sums = g_.Broadcast(g_.Sum(x, 1), x.dims(), {1});
  const std::vector<Fusion> fusions =
      FuseResults({g_.Apply(Op::kAdd, x, sums)});
  ASSERT_THAT(fusions, SizeIs(2));
  EXPECT_THAT(fusions[1].note, HasSubstr("other threads"));
}

TEST_P(FusionTest, SiblingsStayApartIfAKernelMustRunBetweenThem) {
  const Value e = g_.Apply(Op::kExp, g_.F32({64, 64}));
  const Value t = g_.Apply(Op::kTanh, g_.Transpose(e, {1, 0}));
  const Value sum = g_.Apply(Op::kAdd, e, g_.Reverse(t, {0}));
  EXPECT_THAT(FuseResults({e, t, sum}), SizeIs(3));
}

TEST_P(FusionTest, StackedDiamondsCostLinearWork) {
  constexpr int kLevels = 200;
  Value x = g_.F32({32, 32});
  for (int level = 0; level < kLevels; ++level) {
    x = g_.Apply(Op::kAdd, g_.Reverse(x, {level % 2}), g_.Transpose(x, {1, 0}));
  }
  int cost = 0;
  for (const Fusion& fusion : FuseResults({x})) cost += fusion.cost();
  EXPECT_LT(cost, 20 * kLevels);
}

TEST_P(FusionTest, NoKernelHasMoreBuffersThanALaunchCanPass) {
  Values parts;
  for (int i = 0; i < 2000; ++i) parts.push_back(g_.F32({3}));
  for (const Fusion& fusion : FuseResults({g_.Concatenate(parts, 0)})) {
    EXPECT_LT(fusion.inputs.size() + fusion.outputs.size(), 400);
  }
}

INSTANTIATE_TEST_SUITE_P(Targets, FusionTest,
                         ::testing::Values("sm_90", "x86-64-v3"));

}  // namespace
}  // namespace kcall
