#include <gtest/gtest.h>
#include <sched.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <vector>

#include "runtime/cpu/cpu_count.h"
#include "runtime/cpu/host_memory.h"

namespace kcall {
namespace {

TEST(CpuCount, TakesTheTightestQuotaOfEitherCgroupVersion) {
  const std::filesystem::path root =
      testing::TempDir() + "kcall_cgroup_" + std::to_string(getpid());
  const auto write = [&](const char* name, const char* text) {
    create_directories((root / name).parent_path());
    std::ofstream(root / name) << text << "\n";
  };
  write("a/cpu.max", "250000 100000");
  write("a/b/cpu.max", "max 100000");
  write("a/c/cpu.max", "50000 100000");
  write("cpu/cpu.cfs_quota_us", "-1");
  write("cpu/cpu.cfs_period_us", "100000");
  write("cpu/d/cpu.cfs_quota_us", "400000");
  write("cpu/d/cpu.cfs_period_us", "100000");
  EXPECT_EQ(CgroupCpuQuota("0::/a/b\n", root), 3);
  EXPECT_EQ(CgroupCpuQuota("0::/a/c\n", root), 1);
  EXPECT_EQ(CgroupCpuQuota("0::/\n", root), std::nullopt);
  EXPECT_EQ(CgroupCpuQuota("2:cpu,cpuacct:/d\n", root), 4);
  EXPECT_EQ(CgroupCpuQuota("3:cpuset:/d\n2:cpu:/\n", root), std::nullopt);
  remove_all(root);
}

TEST(CpuCount, RespectsTheAffinityMask) {
  const auto count_when_pinned = [] {
    unsetenv("KCALL_NUM_THREADS");
    cpu_set_t mask = {};
    CPU_SET(sched_getcpu(), &mask);
    sched_setaffinity(0, sizeof mask, &mask);
    return UsableThreads();
  };
  EXPECT_EXIT(_exit(count_when_pinned()), testing::ExitedWithCode(1), "");
}

TEST(HostMemory, ReusesLargeBlocksOfAboutTheRightSize) {
  HostMemory memory;
  const HostBlock block = memory.Allocate(4 << 20);
  memory.Free(block);
  for (size_t bytes : {1 << 20, 5 << 20}) {
    const HostBlock other = memory.Allocate(bytes);
    EXPECT_NE(other.data, block.data);
    memory.Free(other);
  }
  const size_t kept = memory.kept_bytes();
  const HostBlock again = memory.Allocate(3 << 20);
  EXPECT_EQ(again.data, block.data);
  EXPECT_EQ(memory.kept_bytes(), kept - block.bytes);
  memory.Free(again);
}

TEST(HostMemory, KeepsABoundedAmount) {
  HostMemory memory;
  const auto cycle = [&](size_t count, size_t bytes) {
    std::vector<HostBlock> blocks;
    while (blocks.size() < count) blocks.push_back(memory.Allocate(bytes));
    for (HostBlock block : blocks) memory.Free(block);
    return memory.kept_bytes();
  };
  EXPECT_EQ(cycle(100, HostMemory::kSmallestKept),
            HostMemory::kMostBlocksKept * HostMemory::kSmallestKept);
  EXPECT_EQ(cycle(3, HostMemory::kMostBytesKept / 2),
            HostMemory::kMostBytesKept);
}

}  // namespace
}  // namespace kcall
