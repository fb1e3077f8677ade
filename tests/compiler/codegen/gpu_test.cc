// How a GPU's threads exchange values.

#include "tests/compiler/codegen/fixture.h"

namespace kcall::kernel {
namespace {

using enum DType;

constexpr int kThreads = 64;

std::vector<Target> Gpus() {
  std::vector<Target> targets = RunnableTargets();
  std::erase_if(targets, [](const Target& t) { return !t.is_gpu(); });
  return targets;
}

TEST(GpuTest, ThereIsOneToTest) { EXPECT_FALSE(Gpus().empty()); }

class ExchangeTest : public OnEachTarget {
 protected:
  // Thread i of the grid must end up with the value of thread i ^ `partner`.
  void Check(DType dtype, int partner,
             absl::FunctionRef<Reg(Builder&, Reg)> exchange) {
    SCOPED_TRACE(Name(dtype));
    constexpr int kBlocks = 4;
    Builder b = NewKernel();
    b.kernel().threads = kThreads;
    const Reg i = Convert(b.BlockId(), kI32) * kThreads + b.ThreadId();
    const Reg x = b.Load({Input(b, dtype), i});
    b.Store({Output(b, dtype), i}, exchange(b, x));

    Array in(dtype, kBlocks * kThreads), out = in;
    for (size_t k = 0; k < in.size(); ++k) {
      in.Set(k, Scalar::FromBits(dtype, k % 3 * k * 0x0101010101010101));
    }
    ASSERT_NO_FATAL_FAILURE(Run(b, kBlocks, {in, out}));
    for (size_t k = 0; k < in.size(); ++k) {
      ASSERT_EQ(out[k].bits, in[k ^ partner].bits) << k;
    }
  }

  static Memory* Shared(Builder& b, DType dtype, int64_t elements = kThreads) {
    return b.AddMemory({"tile", Memory::Space::kShared, dtype, elements, true});
  }
};

TEST_P(ExchangeTest, SharedMemory) {
  for (DType dtype : {kBool, kBF16, kF32, kF64}) {
    Check(dtype, kThreads - 1, [](Builder& b, Reg x) {
      Memory* tile = Shared(b, x.dtype());
      b.Store({tile, b.ThreadId(), 1, b.BlockId() < 100}, x);
      b.Barrier();
      return b.Load({tile, kThreads - 1 - b.ThreadId(), 1, b.BlockId() < 100});
    });
  }
}

TEST_P(ExchangeTest, DynamicSharedMemoriesDoNotOverlap) {
  if (target().max_shared_bytes < 2 * kMaxStaticSharedBytes) GTEST_SKIP();
  Check(kI32, 33, [](Builder& b, Reg x) {
    Memory* small = Shared(b, kI32);
    Memory* large = Shared(b, kI32, 20000);
    b.Store({small, b.ThreadId()}, x.Like(0));
    b.Store({large, b.ThreadId()}, x);
    b.Store({large, 19999 - b.ThreadId()}, x.Like(0));
    b.Barrier();
    const Reg other = b.ThreadId() ^ 33;
    return b.Load({large, other}) + b.Load({small, other}) +
           b.Load({large, 19999 - other});
  });
}

TEST_P(ExchangeTest, Shuffles) {
  if (target().warp_size == 1) GTEST_SKIP();
  for (DType dtype : {kBool, kI8, kBF16, kF32, kU64, kF64}) {
    Check(dtype, 5, [](Builder& b, Reg x) {
      return Shuffle(x, (b.ThreadId() & 31) ^ 5);
    });
    Check(dtype, 31,
          [](Builder& b, Reg x) { return Shuffle(x, 31 - b.ThreadId() % 32); });
  }
}

TEST_P(ExchangeTest, Clusters) {
  if (target().max_cluster_blocks == 1) GTEST_SKIP();
  for (DType dtype : {kBool, kF32, kI64}) {
    Check(dtype, kThreads, [](Builder& b, Reg x) {
      b.kernel().cluster_blocks = 2;
      Memory* tile = Shared(b, x.dtype());
      b.Store({tile, b.ThreadId()}, x);
      b.ClusterBarrier();
      const Reg rank = ~Convert(b.BlockId(), kI32) & 1;
      const Reg other = b.Append(
          {.opcode = Opcode::kClusterLoad,
           .type = x.type(),
           .operands = {b.ThreadId().instruction(), rank.instruction()},
           .memory = tile,
           .alignment = ByteWidth(x.dtype())});
      b.ClusterBarrier();
      return other;
    });
  }
}

INSTANTIATE_TEST_SUITE_P(, ExchangeTest, testing::ValuesIn(Gpus()), TargetName);

}  // namespace
}  // namespace kcall::kernel
