#include "compiler/schedule/config.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>

#include "compiler/schedule/check.h"
#include "compiler/schedule/choose.h"
#include "tests/compiler/fusion/graphs.h"

namespace kcall {
namespace {

using ::testing::HasSubstr;

TEST(ConfigText, NamesTheFieldsThatAreNotAtTheirDefaults) {
  constexpr char kText[] =
      "gpu_lines lanes=4 team=64 residence=shared unroll=4,1 fallback";
  const Config config{GpuLinesConfig{.lanes = 4,
                                     .team = 64,
                                     .residence = Residence::kShared,
                                     .unroll = {4, 1}},
                      /*is_fallback=*/true};
  EXPECT_EQ(ToString(config), kText);
  EXPECT_EQ(ParseConfig(kText).value(), config);
  EXPECT_EQ(ParseConfig("update").value(), Config{UpdateConfig()});
}

TEST(ConfigText, AnErrorNamesTheWord) {
  const auto error = [](const char* text) {
    return ParseConfig(text).status().ToString();
  };
  EXPECT_THAT(error(""), HasSubstr("no schedule ''"));
  EXPECT_THAT(error("gpu_rows lanes=4"), HasSubstr("no schedule 'gpu_rows'"));
  EXPECT_THAT(error("update team=4"), HasSubstr("update has no field 'team'"));
  for (const char* word : {"lanes", "lanes=4,", "piece=many", "keep=0"}) {
    EXPECT_THAT(error(("cpu_rows " + std::string(word)).c_str()),
                HasSubstr(word + std::string("' has a bad value")));
  }
}

// A row divided by its sum, which takes two sweeps.
class CheckTest : public ::testing::Test {
 protected:
  const Fusion& Normalize(const Expr& length) {
    TestGraph g;
    const Value y = g.Normalize(g.Apply(Op::kExp, g.F32({512, length})), 1);
    graph_ = std::move(g).Finish({y});
    fused_ = Fuse(graph_, sm_90_, {});
    return fused_.fusions.at(0);
  }

  std::string Error(const Expr& length, const char* config,
                    const char* target = "sm_90") {
    return std::string(Check(Normalize(length), ParseConfig(config).value(),
                             *ParseTarget(target))
                           .message());
  }

  const Target sm_90_ = *ParseTarget("sm_90");
  const Expr n_ = Expr::Symbol(0, "n", 1);
  Graph graph_;
  FusedGraph fused_;
};

TEST_F(CheckTest, NamesTheRuleThatIsBroken) {
  EXPECT_EQ(Error(768, "gpu_lines lanes=4 team=32 residence=registers"), "");
  EXPECT_THAT(Error(768, "gpu_loop threads=128"),
              HasSubstr("for a flat fusion"));
  EXPECT_THAT(Error(768, "gpu_lines lanes=3 team=32"), HasSubstr("the lanes"));
  EXPECT_THAT(Error(768, "gpu_lines team=16"), HasSubstr("whole warps"));
  EXPECT_THAT(Error(768, "gpu_lines team=32 unroll=1"),
              HasSubstr("each sweep"));
  EXPECT_THAT(Error(768, "gpu_lines team=32 blocks=2 fallback"),
              HasSubstr("a fallback has none"));
  EXPECT_THAT(Error(768, "gpu_lines team=32 blocks=2", "sm_80"),
              HasSubstr("no cluster"));
  EXPECT_THAT(Error(769, "gpu_lines team=32 realign"),
              HasSubstr("only vectors along rows"));
  EXPECT_THAT(
      Error(769, "gpu_lines lanes=4 team=32 residence=registers realign"),
      HasSubstr("realign some vectors"));
  EXPECT_THAT(Error(768, "gpu_lines team=32 residence=registers prefetch"),
              HasSubstr("column partials"));
  EXPECT_THAT(
      Error(99999, "cpu_rows lanes=8,8 full_unroll=0,0 keep", "x86-64-v3"),
      HasSubstr("fit on the stack"));
}

TEST_F(CheckTest, ASymbolicRowNeedsABoundThatOnlyAGuardCanGive) {
  EXPECT_THAT(Error(n_, "gpu_lines team=32 residence=registers"),
              HasSubstr("known length"));
  EXPECT_EQ(Error(n_, "gpu_lines team=32 residence=registers max_length=256"),
            "");
  EXPECT_THAT(
      Error(n_,
            "gpu_lines team=32 residence=registers max_length=256 fallback"),
      HasSubstr("its bound"));
}

TEST_F(CheckTest, AHugeBoundIsRefused) {
  for (const auto& [config, target] :
       {std::pair("gpu_lines team=32 residence=registers "
                  "max_length=9223372036854775807",
                  "sm_90"),
        {"cpu_rows lanes=8,8 full_unroll=0,0 keep "
         "max_length=4611686018427387904",
         "x86-64-v3"}}) {
    EXPECT_THAT(Error(n_, config, target),
                HasSubstr("max_length is out of range"));
  }
}

TEST_F(CheckTest, AChoiceFollowsTheTuning) {
  const auto team = [&](const Tuning& tuning) {
    return std::get<GpuLinesConfig>(
               Choose(Normalize(n_), sm_90_, tuning).back().schedule)
        .team;
  };
  EXPECT_EQ(team({}), 128);
  EXPECT_EQ(team({.gpu = {.team_for_unknown_rows = 32}}), 32);
}

}  // namespace
}  // namespace kcall
