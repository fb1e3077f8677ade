// CUB's warp and block primitives, compiled by nvcc.

#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>

#include "tests/sim/tests/harness.h"

namespace kcall::sim {
namespace {

constexpr int kBlocks = 5;
constexpr int kThreads = 128;
constexpr int kCount = kBlocks * kThreads;
constexpr int kTile = 4 * kThreads;

// Small whole numbers, whose sums are exact in any order.
template <typename T>
std::vector<T> Numbers(int count) {
  return Tabulate(count,
                  [](int i) { return static_cast<T>(i * 7919 % 1009 - 500); });
}

class Cub : public testing::Test {
 protected:
  template <typename Out, typename In, typename... Rest>
  std::vector<Out> Apply(const char* kernel, const std::vector<In>& in,
                         int count, Rest... rest) {
    const CUdeviceptr out = Allocate(count * sizeof(Out));
    program_.Run(kernel, {kBlocks, kThreads}, Upload(in), out, rest...);
    return Download<Out>(out, count);
  }

  // The kernel sums the first `width` of each `group` values.
  template <typename T>
  void ExpectSums(const char* kernel, int group, int width) {
    const std::vector<T> in = Numbers<T>(kCount);
    EXPECT_EQ(Apply<T>(kernel, in, kCount / group, width),
              Tabulate(kCount / group,
                       [&](int i) {
                         return std::accumulate(&in[i * group],
                                                &in[i * group] + width, T{0});
                       }))
        << kernel << " of " << width;
  }

  Program program_{ReadPtx("cub")};
};

TEST_F(Cub, WarpReduce) {
  ExpectSums<int>("warp_sum_int", 32, 32);
  ExpectSums<float>("warp_sum_float_8", 8, 8);
  ExpectSums<double>("warp_sum_double_7", 32, 7);
}

TEST_F(Cub, BlockReduce) {
  for (const int valid : {kThreads, 77, 1}) {
    ExpectSums<float>("block_sum_shuffles", kThreads, valid);
    ExpectSums<double>("block_sum_raking", kThreads, valid);
    ExpectSums<int>("block_sum_commutative", kThreads, valid);
  }
}

TEST_F(Cub, BlockArgMax) {
  const std::vector<double> in = Numbers<double>(kCount);
  EXPECT_EQ(
      Apply<int>("block_argmax", in, kBlocks), Tabulate(kBlocks, [&](int i) {
        const double* row = &in[size_t{kThreads} * i];
        return static_cast<int>(std::max_element(row, row + kThreads) - row);
      }));
}

TEST_F(Cub, BlockScan) {
  std::vector<int> values = Numbers<int>(kBlocks * kTile);
  const std::vector<int> actual =
      Apply<int>("block_scan", values, kBlocks * kTile);
  for (auto tile = values.begin(); tile != values.end(); tile += kTile) {
    std::partial_sum(tile, tile + kTile, tile);
  }
  EXPECT_EQ(actual, values);
}

TEST_F(Cub, BlockRadixSort) {
  std::vector<float> values = Numbers<float>(kBlocks * kTile);
  const std::vector<float> actual =
      Apply<float>("block_sort", values, kBlocks * kTile);
  for (auto tile = values.begin(); tile != values.end(); tile += kTile) {
    std::sort(tile, tile + kTile);
  }
  EXPECT_EQ(actual, values);
}

}  // namespace
}  // namespace kcall::sim
