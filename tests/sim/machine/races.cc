#include "tests/sim/machine/races.h"

#include <algorithm>
#include <cinttypes>

#include "tests/sim/machine/machine.h"

namespace kcall::sim {

RaceDetector::RaceDetector(const Machine& machine)
    : machine_(machine),
      cells_(machine.blocks.size()),
      warps_(machine.warps.size()),
      barriers_(machine.blocks.size()) {
  for (const Access& access : machine.kernel.accesses) {
    if (access.space == Space::kGeneric ||
        WindowOf(access.space) == kSharedWindow) {
      cell_size_ = std::min(cell_size_, access.size());
    }
  }
  const size_t bytes = machine.kernel.dynamic_shared_address +
                       machine.launch.dynamic_shared_bytes;
  for (std::vector<Cell>& cells : cells_) cells.resize(bytes / cell_size_ + 1);
}

// Time never goes back, so what earlier clusters left needs no clearing.
void RaceDetector::StartCluster() {
  ++now_;
  for (WarpState& warp : warps_) warp.known.assign(warps_.size(), now_);
}

void RaceDetector::Join(Clock& clock, const Clock& other) {
  clock.resize(std::max(clock.size(), other.size()));
  for (size_t i = 0; i < other.size(); ++i) {
    clock[i] = std::max(clock[i], other[i]);
  }
}

void RaceDetector::Publish(int warp, Clock& clock) {
  Join(clock, warps_[warp].known);
  clock[warp] = ++now_;
}

void RaceDetector::Arrive(int warp, int block, uint32_t barrier) {
  Publish(warp, barriers_[block][barrier]);
}

void RaceDetector::Depart(int warp, int block, uint32_t barrier) {
  Join(warps_[warp].known, barriers_[block][barrier]);
}

void RaceDetector::ArriveInCluster(int warp, uint32_t phase, bool relaxed) {
  Clock& clock = cluster_barrier_[phase % 2];
  if (relaxed) return Join(clock, warps_[warp].fenced);
  Publish(warp, clock);
}

void RaceDetector::DepartInCluster(int warp, uint32_t phase) {
  Join(warps_[warp].known, cluster_barrier_[phase % 2]);
}

void RaceDetector::SyncLanes(int warp, LaneMask lanes, bool whole_warp) {
  WarpState& state = warps_[warp];
  ++now_;
  if (whole_warp) {
    state.known[warp] = now_;
    return;
  }
  PerLane<uint32_t> known = {};
  for (int lane : LanesOf(lanes)) {
    for (int other = 0; other < kLanes; ++other) {
      known[other] = std::max(known[other], state.lanes_known[lane][other]);
    }
    known[lane] = now_;
  }
  for (int lane : LanesOf(lanes)) state.lanes_known[lane] = known;
}

void RaceDetector::Fence(int warp) { Publish(warp, warps_[warp].fenced); }

void RaceDetector::Signal(int warp) {
  Join(signalled_, warps_[warp].fenced);
  Join(warps_[warp].known, signalled_);
}

bool RaceDetector::Races(const Touch& earlier, uint32_t thread) const {
  const WarpState& state = warps_[thread / kLanes];
  const uint32_t other_warp = earlier.thread / kLanes;
  if (earlier.time < state.known[other_warp] || earlier.thread == thread) {
    return false;
  }
  return other_warp != thread / kLanes ||
         earlier.time >=
             state.lanes_known[thread % kLanes][earlier.thread % kLanes];
}

[[gnu::flatten]] void RaceDetector::Observe(const Site& site,
                                            const Block& block,
                                            const PerLane<uint64_t>& offsets) {
  const uint32_t size = machine_.kernel.accesses[site.step.index].size();
  const int shift = std::countr_zero(cell_size_);
  if (site.step.op == Op::kStore) ++now_;  // Tells requests apart.
  Cell* const cells = cells_[block.rank].data();
  for (int lane : LanesOf(site.lanes)) {
    const Touch touch = {now_, uint32_t(site.warp.index * kLanes + lane),
                         site.step.line};
    for (uint32_t byte = 0; byte < size; byte += cell_size_) {
      const uint64_t offset = offsets[lane] + byte;
      if (site.step.op == Op::kLoad) {
        Read(site, cells[offset >> shift], touch, offset);
      } else {
        Write(site, cells[offset >> shift], touch, block, offset, byte);
      }
    }
  }
}

void RaceDetector::Read(const Site& site, Cell& cell, Touch touch,
                        uint64_t offset) const {
  if (Races(cell.write, touch.thread)) {
    Report(site, touch, offset, "wrote", cell.write);
  }
  // Prefer to remember a reader from another warp than this one.
  const bool same_warp = cell.read.thread / kLanes == touch.thread / kLanes;
  if (Races(cell.read, touch.thread) &&
      !(same_warp && Races(cell.earlier_read, touch.thread))) {
    cell.earlier_read = cell.read;
  }
  cell.read = touch;
}

void RaceDetector::Write(const Site& site, Cell& cell, Touch touch,
                         const Block& block, uint64_t offset,
                         uint32_t byte) const {
  for (const Touch& read : {cell.read, cell.earlier_read}) {
    if (Races(read, touch.thread)) Report(site, touch, offset, "read", read);
  }
  if (Races(cell.write, touch.thread) &&
      !WritesSameValue(site, cell.write, touch, &block.shared[offset], byte)) {
    Report(site, touch, offset, "wrote", cell.write);
  }
  cell.write = touch;
}

// A lane of this very request has not stored yet, so its value is still in its
// register.
[[gnu::noinline]] bool RaceDetector::WritesSameValue(const Site& site,
                                                     Touch earlier, Touch touch,
                                                     const uint8_t* memory,
                                                     uint32_t byte) const {
  const Access& access = machine_.kernel.accesses[site.step.index];
  const auto stored = [&](uint32_t thread, uint32_t at) {
    const uint64_t element =
        site.warp.Get(access.data[at / access.element_size], thread % kLanes);
    return static_cast<uint8_t>(element >> at % access.element_size * 8);
  };
  for (uint32_t i = 0; i < cell_size_; ++i) {
    const uint8_t other = earlier.time == touch.time
                              ? stored(earlier.thread, byte + i)
                              : memory[i];
    if (other != stored(touch.thread, byte + i)) return false;
  }
  return true;
}

[[gnu::noinline]] void RaceDetector::Report(const Site& site, Touch touch,
                                            uint64_t offset, const char* action,
                                            Touch earlier) const {
  const std::string other =
      DescribeThread(machine_, machine_.warps[earlier.thread / kLanes],
                     earlier.thread % kLanes);
  Fault(machine_, {site.warp, site.step, LaneBit(touch.thread % kLanes)},
        CUDA_ERROR_LAUNCH_FAILED,
        Format("race: it %s shared address 0x%" PRIx64
               ", which %s %s at line %u with no barrier between",
               site.step.op == Op::kLoad ? "reads" : "writes", offset,
               other.c_str(), action, earlier.line));
}

}  // namespace kcall::sim
