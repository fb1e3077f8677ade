#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "compiler/driver/compile.h"
#include "tests/compiler/fusion/graphs.h"

namespace kcall {
namespace {

using ::testing::Contains;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;
using ::testing::SizeIs;

class PlanTest : public ::testing::Test {
 protected:
  const Plan& PlanFor(const char* target, Values results) {
    Module module = g_.ToModule(std::move(results));
    module.symbols = {{batch_, 0, 0}};
    artifact_ = Compile(std::move(module), {{*ParseTarget(target)}}).value();
    return artifact_.executables[0].plan;
  }

  const std::vector<Variant>& VariantsFor(const char* target, Value result) {
    const Plan& plan = PlanFor(target, {result});
    EXPECT_THAT(plan.steps, SizeIs(1));
    return std::get<Launch>(plan.steps[0].action).variants;
  }

  const Expr batch_ = Expr::Symbol(0, "b", 1);
  TestGraph g_;
  Artifact artifact_;
};

TEST_F(PlanTest, WideAccessesAreGuardedAndHaveAFallback) {
  const auto& variants =
      VariantsFor("sm_90", g_.Normalize(g_.F32({64, 768}), 1));
  ASSERT_THAT(variants, SizeIs(2));
  EXPECT_THAT(variants[0].alignments, ElementsAre(16, 16));
  EXPECT_THAT(variants[0].guards, IsEmpty());
  EXPECT_THAT(variants[0].schedule, HasSubstr("residence=registers"));
  EXPECT_THAT(variants[1].alignments, IsEmpty());
  EXPECT_EQ(variants[0].threads, variants[1].threads);
}

TEST_F(PlanTest, ASymbolicBatchKeepsTheVectorsAndGuardsTheIndexWidth) {
  const auto& variants =
      VariantsFor("sm_90", g_.Normalize(g_.F32({batch_, 768}), 1));
  ASSERT_THAT(variants, SizeIs(2));
  EXPECT_THAT(variants[0].alignments, Each(16));
  EXPECT_THAT(variants[0].guards, Not(IsEmpty()));
  EXPECT_THAT(variants[1].guards, IsEmpty());
}

TEST_F(PlanTest, ASymbolicRowLengthGetsBoundsAndThenIsReloaded) {
  const auto& variants =
      VariantsFor("sm_90", g_.Normalize(g_.F32({batch_, batch_}), 1));
  ASSERT_THAT(variants, SizeIs(10));
  EXPECT_THAT(variants[0].schedule, HasSubstr("residence=registers"));
  EXPECT_THAT(variants[7].schedule, HasSubstr("max_length=262144"));
  EXPECT_THAT(variants[8].schedule, Not(HasSubstr("residence")));
}

TEST_F(PlanTest, LongRowsUseAClusterWhereThereAreClusters) {
  const Value y = g_.Normalize(g_.F32({256, 262144}), 1);
  const Variant& variant = VariantsFor("sm_90", y)[0];
  EXPECT_EQ(variant.cluster_blocks, 8);
  EXPECT_THAT(variant.schedule, HasSubstr("residence=shared"));
}

TEST_F(PlanTest, TheLastVariantHasNoCluster) {
  const auto& variants =
      VariantsFor("sm_90", g_.Normalize(g_.F32({256, 32769}), 1));
  ASSERT_THAT(variants, SizeIs(2));
  EXPECT_GT(variants[0].cluster_blocks, 1);
  EXPECT_EQ(variants[1].cluster_blocks, 1);
}

TEST_F(PlanTest, LongRowsAreReloadedElsewhere) {
  const Value y = g_.Normalize(g_.F32({256, 262144}), 1);
  const Variant& variant = VariantsFor("sm_80", y)[0];
  EXPECT_EQ(variant.cluster_blocks, 1);
  EXPECT_THAT(variant.schedule, Not(HasSubstr("residence")));
}

TEST_F(PlanTest, ACpuNeedsNoFallback) {
  EXPECT_THAT(VariantsFor("x86-64-v3", g_.Normalize(g_.F32({batch_, 770}), 1)),
              SizeIs(1));
}

TEST_F(PlanTest, OnlyAnOperandReadWhereItIsWrittenMayBeOverwritten) {
  const Value x = g_.F32({64, 64});
  const Value y = g_.F32({64, 64});
  const Value sum = g_.Apply(Op::kAdd, x, g_.Transpose(y, {1, 0}));
  EXPECT_THAT(PlanFor("x86-64-v3", {sum}).in_place, ElementsAre(Alias{0, 0}));
}

TEST_F(PlanTest, AnOperandThatALaterSweepReadsMayNotBeOverwritten) {
  const Value x = g_.F32({64, 64});
  const Plan& plan =
      PlanFor("x86-64-v3", {g_.Apply(Op::kNegate, x), g_.Normalize(x, 1)});
  EXPECT_THAT(plan.in_place, Not(Contains(Alias{0, 0})));
  EXPECT_THAT(plan.in_place, Contains(Alias{1, 0}));
}

TEST_F(PlanTest, WorkspaceAndCodeAreReused) {
  Value x = g_.F32({64, 64});
  for (int i = 0; i < 20; ++i) {
    x = g_.Apply(Op::kExp, x);
    x = g_.Apply(Op::kAdd, x, g_.Transpose(x, {1, 0}));
  }
  const Plan& plan = PlanFor("x86-64-v3", {x});
  EXPECT_GE(plan.steps.size(), 20);
  EXPECT_EQ(std::get<Launch>(plan.steps[2].action).variants[0].entry,
            std::get<Launch>(plan.steps[9].action).variants[0].entry);
  EXPECT_EQ(artifact_.sizes[plan.workspace_bytes].a, 2 * 64 * 64 * 4);
}

}  // namespace
}  // namespace kcall
