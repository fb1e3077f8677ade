// Whole kernels from nvcc: control flow, state spaces and cooperation.

#include <gtest/gtest.h>

#include <array>
#include <cmath>

#include "tests/sim/tests/harness.h"

namespace kcall::sim {
namespace {

using Ints = std::vector<int>;

class Programs : public testing::Test {
 protected:
  Program program_{ReadPtx("programs")};
  const CUdeviceptr out_ = Upload(Ints(1 << 15));
};

int Identity(int i) { return i; }

TEST_F(Programs, ThreadsKnowTheirPositions) {
  using Triple = std::array<int, 3>;
  constexpr int kThreads = 5 * 3 * 3, kCount = kThreads * 2 * 3 * 4;
  const CUdeviceptr blocks = Allocate(kCount * sizeof(Triple));
  program_.Run("positions", {{2, 3, 4}, {5, 3, 3}}, out_, blocks);
  EXPECT_EQ(Download<Triple>(out_, kCount), Tabulate(kCount, [](int i) {
              return Triple{i % 5, i / 5 % 3, i / 15 % 3};
            }));
  EXPECT_EQ(Download<Triple>(blocks, kCount), Tabulate(kCount, [](int i) {
              return Triple{i / kThreads % 2, i / kThreads / 2 % 3,
                            i / kThreads / 6};
            }));
}

TEST_F(Programs, LanesLoopForDifferentTimes) {
  program_.Run("collatz", {3, 50}, out_);
  EXPECT_EQ(Download<int>(out_, 150), Tabulate(150, [](int i) {
              int count = 0;
              for (int n = i + 1; n != 1; ++count)
                n = n % 2 ? 3 * n + 1 : n / 2;
              return count;
            }));
}

TEST_F(Programs, StructsPassThroughKernelsAndCalls) {
  struct {
    char tag = -3;
    double scale = 0.5;
    short table[6] = {10, 20, 30, 40, 50, -60};
  } value;
  program_.Run("call_with_struct", {1, 9}, value, out_);
  EXPECT_EQ(Download<double>(out_, 9), Tabulate(9, [&](int i) {
              return value.tag + value.scale * value.table[(11 - i) % 6];
            }));
}

TEST_F(Programs, OneLoadReachesEveryStateSpace) {
  program_.Run("generic_pointers", {1, 8}, Upload(Ints{99}), out_);
  EXPECT_EQ(Download<int>(out_, 8),
            (Ints{99, 1001, 2007, 5, 99, 1005, 2008, 5}));
}

TEST_F(Programs, VariablesAreInitialisedAndVisibleToTheHost) {
  program_.Run("use_variables", {1, 8});
  CUdeviceptr counters;
  size_t size;
  Check(cuModuleGetGlobal(&counters, &size, program_.module(), "counters"));
  EXPECT_EQ(Download<int>(counters, size / 4), (Ints{10, 97, 0, 0}));
}

TEST_F(Programs, TransposesThroughATile) {
  constexpr int kRows = 45, kColumns = 70;
  program_.Run(
      "transpose", {{3, 2}, {32, 8}},
      Upload(Tabulate(kRows * kColumns, [](int i) { return float(i); })), out_,
      kRows, kColumns);
  EXPECT_EQ(Download<float>(out_, size_t{kRows} * kColumns),
            Tabulate(kRows * kColumns, [](int i) {
              const int source = i % kRows * kColumns + i / kRows;
              return float(source);
            }));
}

TEST_F(Programs, UsesDynamicSharedMemory) {
  Check(cuFuncSetAttribute(program_["reverse"],
                           CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                           80000));
  for (const int count : {40, 20000}) {
    program_.Run("reverse", {1, 256, 4u * count},
                 Upload(Tabulate(count, Identity)), out_, count);
    EXPECT_EQ(Download<int>(out_, count),
              Tabulate(count, [&](int i) { return count - 1 - i; }));
  }
}

TEST_F(Programs, CountsWithSharedAtomics) {
  const Ints in = Tabulate(700, [](int i) { return i * i; });
  Ints bins(16);
  for (const int value : in) ++bins[value & 15];
  program_.Run("histogram", {7, 100}, Upload(in), out_);
  EXPECT_EQ(Download<int>(out_, 16), bins);
}

TEST_F(Programs, GlobalAtomics) {
  const CUdeviceptr sum = Upload(std::vector{1.0f});
  program_.Run("atomics", {3, 41}, out_, sum);
  EXPECT_EQ(Download<int>(out_, 5), (Ints{-72, 122, 0xfffff, 3, 7}));
  EXPECT_EQ(Download<float>(sum, 1)[0], 62.5f);
}

TEST_F(Programs, SpinningThreadsLetOthersRun) {
  program_.Run("spin_lock", {2, 70}, out_, out_ + 4);
  program_.Run("wait_for_flag", {1, 64}, out_ + 8);
  EXPECT_EQ(Download<int>(out_, 3), (Ints{0, 140, 42}));
}

TEST_F(Programs, AnAtomicOrdersBlocks) {
  program_.Run("sum_in_last_block", {10, 1}, out_, out_ + 8, out_ + 4);
  EXPECT_EQ(Download<int>(out_, 2), (Ints{10, 45}));
}

TEST_F(Programs, NamedBarriersOrderAPipeline) {
  program_.Run("pipeline", {1, 64}, out_, 5);
  EXPECT_EQ(Download<int>(out_, 32),
            Tabulate(32, [](int i) { return 10 * (31 - i); }));
}

TEST_F(Programs, BarriersReducePredicates) {
  program_.Run("block_votes", {1, 70}, out_);
  EXPECT_EQ(Download<int>(out_, 5), (Ints{24, 1, 0, 1, 0}));
}

TEST_F(Programs, WarpsShuffleVoteAndReduce) {
  program_.Run("warp_operations", {1, 32}, out_);
  int (*const expected[])(int) = {
      [](int lane) { return lane / 8 * 8 + 3; },
      [](int lane) { return lane % 16 < 3 ? lane : lane - 3; },
      [](int lane) { return lane > 26 ? lane : lane + 5; },
      [](int lane) { return lane ^ 6; },
      [](int) { return 0x4924'9249; },
      [](int) { return 6; },
      [](int lane) { return 0xf << lane / 4 * 4; },
      [](int lane) { return lane / 8 * 64 + 28; },
      [](int) { return -26; },
  };
  for (size_t row = 0; row < std::size(expected); ++row) {
    EXPECT_EQ(Download<int>(out_ + 128 * row, 32), Tabulate(32, expected[row]))
        << "row " << row;
  }
}

TEST_F(Programs, DivergedLanesMeetAtAShuffle) {
  program_.Run("diverged_exchange", {1, 32}, out_);
  EXPECT_EQ(Download<int>(out_, 32),
            Tabulate(32, [](int i) { return (i ^ 17) * (i < 16 ? 10 : 1); }));
}

TEST_F(Programs, ClustersReadEachOthersSharedMemory) {
  const CUdeviceptr in = Upload(Tabulate(16 * 40, Identity));
  for (const int cluster : {1, 2, 8}) {
    program_.Run("cluster_sum", {16, 40, 0, unsigned(cluster)}, in, out_);
    EXPECT_EQ(Download<int>(out_, 16), Tabulate(16, [&](int block) {
                const int count = 40 * cluster, first = block / cluster * count;
                return count * first + count * (count - 1) / 2;
              }));
  }
}

TEST_F(Programs, ClustersWriteEachOthersSharedMemory) {
  program_.Run("cluster_ring", {8, 1}, out_);
  EXPECT_EQ(Download<int>(out_, 8), (Ints{3, 0, 1, 2, 7, 4, 5, 6}));
}

TEST_F(Programs, Softmax) {
  constexpr int kColumns = 512;
  const std::vector<float> in =
      Tabulate(kColumns, [](int i) { return std::sin(float(i)); });
  double sum = 0;
  for (const float x : in) sum += std::exp(double{x});
  program_.Run("softmax", {1, kColumns / 4}, Upload(in), out_);
  const std::vector<float> out = Download<float>(out_, kColumns);
  for (int i = 0; i < kColumns; ++i)
    ASSERT_NEAR(out[i] * sum / std::exp(double{in[i]}), 1, 1e-6);
}

}  // namespace
}  // namespace kcall::sim
