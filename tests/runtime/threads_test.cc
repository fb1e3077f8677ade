// Many threads at once on one program, from the process's first use of the
// device on. Most of what can go wrong here shows only under TSan.

#include <atomic>
#include <latch>
#include <thread>

#include "tests/runtime/testing.h"

namespace kcall {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;

constexpr int kThreads = 16;

// Calls body(thread) on each of the threads, which start together.
template <typename Body>
void AllAtOnce(Body body) {
  std::latch start(kThreads);
  std::vector<std::jthread> threads;
  for (int i = 0; i < kThreads; ++i) {
    threads.emplace_back([&, i] {
      start.arrive_and_wait();
      body(i);
    });
  }
}

// Unlike the other fixtures, it does not touch the device.
class Threads : public testing::TestWithParam<DLDeviceType> {
 protected:
  const DLDevice device = {GetParam(), 0};
};

// This comes first, so that opening the driver, the device and its memory pool
// is raced for too.
TEST_P(Threads, RaceForAProgramsFirstRun) {
  for (int round = 0; round < 10; ++round) {
    const Program program = LoadTestProgram("square_add");
    std::vector<Tensor> left_over(kThreads);
    AllAtOnce([&](int thread) {
      if (thread % 4 == 0) program.Prepare(device);
      if (thread % 4 == 1) {
        EXPECT_THAT(program.Describe(), testing::HasSubstr("square_add"));
      }
      const Stream stream(device);
      const float v = thread;
      Tensor x = Upload(device, stream, Floats(6, v), {2, 3});
      const Strided transposed = {x, {2, 3}, {1, 2}};
      std::vector<Tensor> y = program.Run({transposed, x}, {stream});
      EXPECT_THAT(Download(y[0], stream), Each(v * v + v));
      EXPECT_ERROR(KCALL_INVALID_ARGUMENT, "takes 2", program.Run({x}));
      std::move(x).DeleteAfter(device, stream);
      left_over[thread] = std::move(y[0]);
      stream.Synchronize();
    });
    AllAtOnce([&](int thread) { left_over[kThreads - 1 - thread] = {}; });
  }
}

// On the CPU, these are large enough for kcall's own threads and for its cache
// of memory.
TEST_P(Threads, ShareAnOperand) {
  const Program program = LoadTestProgram("square_add");
  const int64_t n = device.device_type == kDLCPU ? 512 : 16;
  const Tensor x = Upload(device, nullptr, Floats(n * n, 3), {n, n});
  AllAtOnce([&](int thread) {
    const Stream stream(device);
    const Tensor y = Upload(device, stream, Floats(n * n, thread), {n, n});
    for (int run = 0; run < 10; ++run) {
      program.Run({x, y}, {stream});
      program.RunInto({x, y}, {y}, {stream});
    }
    EXPECT_TRUE(Download(y, stream) == Floats(n * n, thread + 90));
  });
}

TEST_P(Threads, ShareWorkspacesLoopsAndTheDefaultStream) {
  const Program sums = LoadTestProgram("subtract_sums");
  const Program loop = LoadTestProgram("double_until");
  AllAtOnce([&](int thread) {
    const Tensor x = Upload(device, nullptr, Floats(64 * 64, thread), {64, 64});
    EXPECT_TRUE(Download(sums.Run({x})[0], nullptr) ==
                Floats(64 * 64, -127 * thread));
    const Tensor one = Upload(device, nullptr, Floats{1}, {});
    const Tensor limit = Upload(device, nullptr, Floats(1, 1 << thread), {});
    EXPECT_THAT(Download(loop.Run({one, limit})[0], nullptr),
                ElementsAre(1 << thread));
  });
}

TEST_P(Threads, LoadAndDestroyProgramsSideBySide) {
  AllAtOnce([&](int) {
    for (int load = 0; load < 5; ++load) {
      const std::vector<Tensor> primes =
          LoadTestProgram("primes").Run({}, {.device = device});
      EXPECT_THAT(Download(primes[1], nullptr), ElementsAre(2, 3, 5, 7));
    }
  });
}

TEST_P(Threads, RegisterAndFindCustomCalls) {
  static std::atomic<int> calls;
  calls = 0;
  AllAtOnce([&](int thread) {
    const std::string name = "count_" + std::to_string(thread % 4);
    const kcall_custom_call call = {sizeof call, name.c_str(),
                                    device.device_type,
                                    [](const kcall_frame*) { ++calls; }};
    Check(kcall_custom_call_register(&call));
    Invoke(name.c_str(), {}, {}, {}, {.device = device});
  });
  EXPECT_EQ(calls, kThreads);
}

INSTANTIATE_TEST_SUITE_P(Each, Threads, testing::Values(kDLCPU, kDLCUDA),
                         DeviceTestName);

}  // namespace
}  // namespace kcall
