#include "tests/sim/machine/memory.h"

#include <cstring>
#include <iterator>

#include "tests/sim/ptx/kernel.h"

namespace kcall::sim {

uint8_t* Allocation::data() {
  if (on_host()) return reinterpret_cast<uint8_t*>(address);
  if (!storage_) {
    storage_.reset(new uint8_t[2 * size]);
    std::memset(storage_.get(), kGarbage, size);
    std::memset(storage_.get() + size, kUnwritten, size);
  }
  return storage_.get();
}

uint8_t* Allocation::shadow() { return on_host() ? nullptr : data() + size; }

std::shared_ptr<Allocation> AddressSpace::Add(Allocation::Kind kind,
                                              uint64_t size,
                                              uint32_t alignment) {
  constexpr uint64_t kGap = 1 << 20;
  const uint64_t address = next_address_ + alignment;
  next_address_ = RoundUp(address + size + kGap, kGap);
  return allocations_[address] =
             std::make_shared<Allocation>(kind, address, size);
}

std::shared_ptr<Allocation> AddressSpace::AddHost(Allocation::Kind kind,
                                                  void* memory, uint64_t size) {
  const auto address = reinterpret_cast<uint64_t>(memory);
  return allocations_[address] =
             std::make_shared<Allocation>(kind, address, size);
}

void AddressSpace::Remove(Allocation& allocation) {
  allocation.live = false;
  allocation.freed = true;
  allocation.DropStorage();
  allocations_.erase(uint64_t{allocation.address});
}

std::shared_ptr<Allocation> AddressSpace::Find(uint64_t address) const {
  const auto next = allocations_.upper_bound(address);
  if (next == allocations_.begin()) return nullptr;
  const std::shared_ptr<Allocation>& found = std::prev(next)->second;
  return found->Holds(address, 1) ? found : nullptr;
}

const Allocation* AddressSpace::Preceding(uint64_t address) const {
  const auto next = allocations_.upper_bound(address);
  return next == allocations_.begin() ? nullptr : std::prev(next)->second.get();
}

}  // namespace kcall::sim
