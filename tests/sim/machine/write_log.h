// Remembers who last wrote each byte of global memory during a launch.

#ifndef KCALL_TESTS_SIM_MACHINE_WRITE_LOG_H_
#define KCALL_TESTS_SIM_MACHINE_WRITE_LOG_H_

#include <cstdint>
#include <span>
#include <unordered_map>
#include <vector>

namespace kcall::sim {

// One thread's access.
struct Touch {
  uint32_t time = 0;    // Zero if there was none.
  uint32_t thread = 0;  // In its cluster.
  uint32_t line = 0;
};

// An access is aligned to its size, which is a power of two.
class WriteLog {
 public:
  // The cells that overlap the access; none if nothing near it was written.
  std::span<const Touch> Find(uint64_t address, uint32_t size);

  // Cells of one size that cover exactly the access.
  std::span<Touch> Cover(uint64_t address, uint32_t size);

 private:
  // Its cells are as large as the smallest write to it so far.
  using Page = std::vector<Touch>;

  Page& PageOf(uint64_t address);
  static std::span<Touch> CellsIn(Page& page, uint64_t address, uint32_t size);

  std::unordered_map<uint64_t, Page> pages_;
  Page* last_page_ = nullptr;  // Neighbouring lanes mostly share one.
  uint64_t last_number_ = 0;
};

}  // namespace kcall::sim

#endif  // KCALL_TESTS_SIM_MACHINE_WRITE_LOG_H_
