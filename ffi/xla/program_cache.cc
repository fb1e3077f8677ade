#include "ffi/xla/program_cache.h"

#include <algorithm>
#include <cstdint>
#include <map>
#include <mutex>
#include <string>

namespace kcall::xla {
namespace {

// Nothing says when XLA drops an executable, so the least recently used program
// makes room. A later call carries its bytes again.
constexpr size_t kCapacity = 2048;

class ProgramCache {
 public:
  using Program = std::shared_ptr<const kcall_program>;

  Program Find(std::string_view key) {
    const std::lock_guard lock(mutex_);
    const auto found = entries_.find(key);
    if (found == entries_.end()) return nullptr;
    found->second.last_use = ++clock_;
    return found->second.program;
  }

  void Add(std::string_view key, const Program& program) {
    Program evicted;  // Unloading may wait for a GPU, so it follows the unlock.
    const std::lock_guard lock(mutex_);
    entries_.emplace(key, Entry{program, ++clock_});
    if (entries_.size() <= kCapacity) return;
    const auto oldest = std::ranges::min_element(
        entries_, {}, [](const auto& entry) { return entry.second.last_use; });
    evicted = std::move(oldest->second.program);
    entries_.erase(oldest);
  }

 private:
  struct Entry {
    Program program;
    uint64_t last_use;
  };

  std::mutex mutex_;
  std::map<std::string, Entry, std::less<>> entries_;
  uint64_t clock_ = 0;
};

}  // namespace

kcall_error* FindOrLoad(std::string_view key, std::string_view artifact,
                        std::shared_ptr<const kcall_program>& program) {
  // Never destroyed: XLA's threads may outlive main.
  static auto& cache = *new ProgramCache;
  program = cache.Find(key);
  if (program != nullptr) return nullptr;
  kcall_program* loaded = nullptr;
  if (kcall_error* error =
          kcall_program_load(artifact.data(), artifact.size(), 0, &loaded)) {
    return error;
  }
  program.reset(loaded, kcall_program_destroy);
  cache.Add(key, program);
  return nullptr;
}

}  // namespace kcall::xla
