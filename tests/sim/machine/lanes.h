// Small operations on sets of lanes and on registers' contents.

#ifndef KCALL_TESTS_SIM_MACHINE_LANES_H_
#define KCALL_TESTS_SIM_MACHINE_LANES_H_

#include <array>
#include <bit>
#include <cstdint>

#include "tests/sim/ptx/kernel.h"

namespace kcall::sim {

template <typename T>
using PerLane = std::array<T, kLanes>;

inline LaneMask LaneBit(int lane) { return LaneMask{1} << lane; }
inline int FirstLane(LaneMask lanes) { return std::countr_zero(lanes); }

// for (int lane : LanesOf(mask))
class LanesOf {
 public:
  explicit LanesOf(LaneMask lanes) : lanes_(lanes) {}
  LanesOf begin() const { return *this; }
  LanesOf end() const { return LanesOf(0); }
  int operator*() const { return FirstLane(lanes_); }
  void operator++() { lanes_ &= lanes_ - 1; }
  bool operator==(const LanesOf&) const = default;

 private:
  LaneMask lanes_;
};

// The lanes for which `holds`. It is asked about all 32.
template <typename F>
LaneMask LanesWhere(F holds) {
  LaneMask lanes = 0;
#pragma omp simd reduction(| : lanes)
  for (int lane = 0; lane < kLanes; ++lane) {
    lanes |= static_cast<LaneMask>(holds(lane)) << lane;
  }
  return lanes;
}

template <typename T>
void CopyLanes(T* to, const T* from, LaneMask lanes) {
#pragma omp simd
  for (int lane = 0; lane < kLanes; ++lane) {
    const T chosen = -static_cast<T>(lanes >> lane & 1);
    to[lane] = (from[lane] & chosen) | (to[lane] & ~chosen);
  }
}

}  // namespace kcall::sim

#endif  // KCALL_TESTS_SIM_MACHINE_LANES_H_
