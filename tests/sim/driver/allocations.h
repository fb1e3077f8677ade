// Allocation, as contexts, modules and pools need it.

#ifndef KCALL_TESTS_SIM_DRIVER_ALLOCATIONS_H_
#define KCALL_TESTS_SIM_DRIVER_ALLOCATIONS_H_

#include <cstdint>
#include <memory>

#include "tests/sim/driver/driver.h"

namespace kcall::sim {

std::shared_ptr<Allocation> Allocate(Allocation::Kind kind, uint64_t size,
                                     int device, uint64_t context_id,
                                     uint32_t alignment = 256);

// The allocation, of either kind, that starts at `address`.
std::shared_ptr<Allocation> GetAllocation(uint64_t address,
                                          Allocation::Kind kind,
                                          Allocation::Kind other_kind);

// The device's memory is accounted for when the host asks, not in stream order.
void StopAccounting(Allocation& allocation);

// Releases it at once, whatever is queued. Harmless if that has been done.
void Free(Allocation& allocation);

void FreeAllocationsOf(const Context& context);

}  // namespace kcall::sim

#endif  // KCALL_TESTS_SIM_DRIVER_ALLOCATIONS_H_
