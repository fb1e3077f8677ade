#include "runtime/cpu/host_copy.h"

#include <algorithm>
#include <bit>
#include <cstring>

namespace kcall {
namespace {

using Axis = StridedCopy::Axis;

// Copies the two innermost axes, a tile at a time so that a transpose uses each
// cache line that it loads.
template <int kUnit>
void CopyPlane(const char* from, char* to, Axis x, Axis y) {
  if (x.from_stride == kUnit && x.to_stride == kUnit) {
    for (int64_t j = 0; j < y.count; ++j) {
      std::memcpy(to + j * y.to_stride, from + j * y.from_stride,
                  x.count * kUnit);
    }
    return;
  }
  constexpr int64_t kTile = 32;
  for (int64_t j0 = 0; j0 < y.count; j0 += kTile) {
    for (int64_t i0 = 0; i0 < x.count; i0 += kTile) {
      for (int64_t j = j0; j < std::min(j0 + kTile, y.count); ++j) {
        for (int64_t i = i0; i < std::min(i0 + kTile, x.count); ++i) {
          std::memcpy(to + j * y.to_stride + i * x.to_stride,
                      from + j * y.from_stride + i * x.from_stride, kUnit);
        }
      }
    }
  }
}

void CopyAxes(const StridedCopy& copy, int rank, const char* from, char* to) {
  if (rank <= 2) {
    constexpr decltype(&CopyPlane<1>) kByUnit[] = {
        CopyPlane<1>, CopyPlane<2>, CopyPlane<4>, CopyPlane<8>, CopyPlane<16>};
    kByUnit[std::countr_zero<unsigned>(copy.unit_bytes)](
        from, to, copy.axes[0], rank == 2 ? copy.axes[1] : Axis{1, 0, 0});
    return;
  }
  const Axis& outer = copy.axes[rank - 1];
  for (int64_t i = 0; i < outer.count; ++i) {
    CopyAxes(copy, rank - 1, from + i * outer.from_stride,
             to + i * outer.to_stride);
  }
}

}  // namespace

void CopyOnHost(const StridedCopy& copy) {
  if (copy.is_flat()) {
    std::memcpy(copy.to, copy.from, copy.bytes());
  } else {
    CopyAxes(copy, copy.rank, copy.from, copy.to);
  }
}

}  // namespace kcall
