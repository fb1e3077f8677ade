// However often programs are loaded and run, the process holds no more than it
// did after the first few times.

#include <malloc.h>

#include <filesystem>
#include <fstream>
#include <map>
#include <string>

#include "tests/runtime/cuda/testing.h"

namespace kcall {
namespace {

int64_t CountEntries(const char* folder) {
  return std::distance(std::filesystem::directory_iterator(folder), {});
}

// In bytes, since the system joins mappings that are side by side. malloc's
// own are left to HeapBytes.
int64_t MappedBytes() {
  std::ifstream maps("/proc/self/maps");
  int64_t bytes = 0;
  for (std::string line; std::getline(maps, line);) {
    if (line.ends_with("[heap]") || line.ends_with("[stack]")) continue;
    size_t dash;
    const uint64_t begin = std::stoull(line, &dash, 16);
    bytes += std::stoull(line.substr(dash + 1), nullptr, 16) - begin;
  }
  return bytes - mallinfo2().hblkhd;
}

int64_t HeapBytes() {
  const struct mallinfo2 heap = mallinfo2();
  return heap.uordblks + heap.hblkhd;
}

class Leaks : public OnEachDevice {
 protected:
  void SetUp() override {
    if (on_cpu()) return;
    REQUIRE_SIMULATOR();
  }

  bool on_cpu() const { return device.device_type == kDLCPU; }

  template <typename Body>
  void ExpectNoGrowth(int times, Body body) {
    // malloc counts the few freed blocks that it keeps at hand as in use. The
    // smallest block that could leak has 32 bytes, which is 32,000 in all.
    constexpr int64_t kHeapSlack = 8 << 10;
    ASSERT_GE(times, 1000);
    const auto repeat = [&](int count) {
      for (int i = 0; i < count; ++i) body();
      stream.Synchronize();
    };
    Holdings();
    repeat(50);
    const std::map<std::string, int64_t> before = Holdings();
    const int64_t heap_before = HeapBytes();
    repeat(times);
    EXPECT_LE(HeapBytes() - heap_before, kHeapSlack);
    EXPECT_EQ(Holdings(), before);
  }

 private:
  std::map<std::string, int64_t> Holdings() const {
    std::map<std::string, int64_t> held = {
        {"mapped bytes", MappedBytes()},
        {"descriptors", CountEntries("/proc/self/fd")},
        {"threads", CountEntries("/proc/self/task")}};
    if (on_cpu()) return held;
    for (const char* kind :
         {"allocations", "bytes", "modules", "streams", "events"}) {
      held[kind] = Live(kind);
    }
    return held;
  }
};

TEST_P(Leaks, NoneInAMillionRuns) {
  const Program negate = LoadTestProgram("negate");
  const Tensor x = Put({1, 2, 3, 4}, {4});
  ExpectNoGrowth(on_cpu() ? 1'000'000 : 20'000, [&] {
    negate.Run({x}, options());
    stream.Synchronize();
  });
}

TEST_P(Leaks, NoneInRunsThatTakeMoreOrFail) {
  const Program square_add = LoadTestProgram("square_add");
  const Program sums = LoadTestProgram("subtract_sums");
  const Program loop = LoadTestProgram("double_until");
  const int64_t n = on_cpu() ? 512 : 2;  // Enough for the CPU's threads.
  const Tensor square = Put(Floats(n * n), {n, n});
  const Tensor x = Put(Floats(64 * 64), {64, 64});
  const Tensor one = Put({1}, {}), two = Put({2}, {});
  ExpectNoGrowth(1000, [&] {
    const Stream own(device);
    const Strided transposed = {x, {2, 2}, {1, 2}};
    square_add.Run({square, square}, {own});
    square_add.Run({transposed, transposed}, {own});
    std::move(sums.Run({x}, {own})[0]).DeleteAfter(device, own);
    loop.Run({one, two}, {own});
    EXPECT_THROW(sums.Run({one}, {own}), Error);
    Event(device, own).Synchronize();
  });
}

TEST_P(Leaks, NoneInAThousandLoads) {
  const Tensor x = Put({1, 2, 3, 4}, {4});
  ExpectNoGrowth(1000, [&] {
    const Program negate = LoadTestProgram("negate");
    negate.Run({x}, options());
    negate.Describe();
    LoadTestProgram("primes").Run({}, options());
    EXPECT_THROW(LoadTestProgram("calls_unknown"), Error);
    EXPECT_THROW(LoadTestProgram("foreign").Prepare(device), Error);
    stream.Synchronize();
  });
}

INSTANTIATE_TEST_SUITE_P(Each, Leaks, testing::Values(kDLCPU, kDLCUDA),
                         DeviceTestName);

}  // namespace
}  // namespace kcall
