#include "runtime/cpu/cpu_count.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <utility>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "support/file.h"

namespace kcall {
namespace {

constexpr int kMostThreads = 1024;

std::string ReadOrEmpty(const std::string& path) {
  return ReadFile(path).value_or("");
}

// No limit is spelled "max" or -1.
std::optional<int> Ratio(absl::string_view quota_text,
                         absl::string_view period_text) {
  int64_t quota, period;
  if (!absl::SimpleAtoi(quota_text, &quota) || quota <= 0 ||
      !absl::SimpleAtoi(period_text, &period) || period <= 0) {
    return std::nullopt;
  }
  return std::min<int64_t>((quota - 1) / period + 1, kMostThreads);
}

std::optional<int> QuotaOf(const std::string& folder, bool unified) {
  if (!unified) {
    return Ratio(ReadOrEmpty(folder + "/cpu.cfs_quota_us"),
                 ReadOrEmpty(folder + "/cpu.cfs_period_us"));
  }
  const std::pair<std::string, std::string> words =
      absl::StrSplit(ReadOrEmpty(folder + "/cpu.max"), ' ');
  return Ratio(words.first, words.second);
}

int ProcessorsInAffinityMask() {
  cpu_set_t mask;
  // The process's mask, since the calling thread may be pinned.
  if (sched_getaffinity(getpid(), sizeof mask, &mask) == 0) {
    return CPU_COUNT(&mask);
  }
  return std::max<int>(sysconf(_SC_NPROCESSORS_ONLN), 1);
}

}  // namespace

std::optional<int> CgroupCpuQuota(absl::string_view memberships,
                                  const std::string& root) {
  std::optional<int> tightest;
  for (absl::string_view line : absl::StrSplit(memberships, '\n')) {
    const std::vector<absl::string_view> fields =
        absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() != 3) continue;
    const bool unified = fields[1].empty();
    const std::vector<absl::string_view> controllers =
        absl::StrSplit(fields[1], ',');
    if (!unified && std::ranges::count(controllers, "cpu") == 0) continue;
    // The path starts with a slash, so the mount itself comes first.
    std::string folder = unified ? root : root + "/cpu";
    for (absl::string_view name : absl::StrSplit(fields[2], '/')) {
      absl::StrAppend(&folder, "/", name);
      if (const std::optional<int> quota = QuotaOf(folder, unified)) {
        tightest = std::min(*quota, tightest.value_or(*quota));
      }
    }
  }
  return tightest;
}

int UsableThreads() {
  int threads;
  const char* setting = std::getenv("KCALL_NUM_THREADS");
  if (setting && absl::SimpleAtoi(setting, &threads) && threads > 0) {
    return std::min(threads, kMostThreads);
  }
  const std::optional<int> quota =
      CgroupCpuQuota(ReadOrEmpty("/proc/self/cgroup"), "/sys/fs/cgroup");
  return std::min(ProcessorsInAffinityMask(), quota.value_or(kMostThreads));
}

}  // namespace kcall
