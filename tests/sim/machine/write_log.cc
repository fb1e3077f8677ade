#include "tests/sim/machine/write_log.h"

#include <algorithm>
#include <utility>

namespace kcall::sim {
namespace {

constexpr size_t kPageSize = 4096;

}  // namespace

std::span<const Touch> WriteLog::Find(uint64_t address, uint32_t size) {
  Page& page = PageOf(address);
  if (page.empty()) return {};
  return CellsIn(page, address, size);
}

std::span<Touch> WriteLog::Cover(uint64_t address, uint32_t size) {
  Page& page = PageOf(address);
  if (page.size() * size < kPageSize) {
    Page finer(kPageSize / size);
    for (size_t i = 0; !page.empty() && i < finer.size(); ++i) {
      finer[i] = page[i * page.size() / finer.size()];
    }
    page = std::move(finer);
  }
  return CellsIn(page, address, size);
}

WriteLog::Page& WriteLog::PageOf(uint64_t address) {
  const uint64_t number = address / kPageSize;
  if (!last_page_ || number != last_number_) {
    last_page_ = &pages_[number];
    last_number_ = number;
  }
  return *last_page_;
}

std::span<Touch> WriteLog::CellsIn(Page& page, uint64_t address,
                                   uint32_t size) {
  return {&page[address % kPageSize * page.size() / kPageSize],
          std::max<size_t>(size * page.size() / kPageSize, 1)};
}

}  // namespace kcall::sim
