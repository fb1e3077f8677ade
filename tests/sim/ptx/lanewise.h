// Turns a scalar function into a loop over a warp's lanes, which the host
// compiler vectorises. Inactive lanes are computed too, so the function must be
// safe on any bits.

#ifndef KCALL_TESTS_SIM_PTX_LANEWISE_H_
#define KCALL_TESTS_SIM_PTX_LANEWISE_H_

#include <cstddef>
#include <cstdint>
#include <type_traits>
#include <utility>

#include "tests/sim/ptx/kernel.h"

namespace kcall::sim {

struct Operation {
  LaneFunction function;
  bool wide;  // The result has 64 bits.
  Dependence dependence = Dependence::kAny;
  Rounding rounding = Rounding::kNearest;

  Operation As(Dependence how) const { return {function, wide, how, rounding}; }
  Operation Under(Rounding mode) const {
    return {function, wide, dependence, mode};
  }
};

namespace lanewise_internal {

template <typename T>
using Stored = std::conditional_t<(sizeof(T) < 4), uint32_t, T>;

template <typename T>
T Lane(const void* reg, int lane) {
  const Stored<T> value = static_cast<const Stored<T>*>(reg)[lane];
  if constexpr (std::is_same_v<T, bool>) {
    return value & 1;
  } else {
    return static_cast<T>(value);
  }
}

template <typename F, typename R, typename... Args>
struct Loop {
  // The result is an operand or apart from all of them, so lanes are
  // independent.
  template <size_t... I>
  [[gnu::flatten]] static void Run(void* result, const void* a, const void* b,
                                   const void* c, const void* d) {
    const void* const operands[] = {a, b, c, d};
#pragma omp simd
    for (int lane = 0; lane < kLanes; ++lane) {
      static_cast<Stored<R>*>(result)[lane] =
          static_cast<Stored<R>>(F{}(Lane<Args>(operands[I], lane)...));
    }
  }
};

template <typename F, typename R, typename... Args, size_t... I>
Operation Make(std::index_sequence<I...>) {
  return {&Loop<F, R, Args...>::template Run<I...>, sizeof(R) == 8};
}

template <typename F, typename R, typename... Args>
Operation Deduce(R (F::*)(Args...) const) {
  return Make<F, R, Args...>(std::index_sequence_for<Args...>());
}

template <auto kFunction>
struct Call {
  template <typename... Args>
  auto operator()(Args... arguments) const {
    return kFunction(arguments...);
  }
};

template <auto kFunction, typename R, typename... Args>
Operation Deduce(R (*)(Args...)) {
  return Make<Call<kFunction>, R, Args...>(std::index_sequence_for<Args...>());
}

}  // namespace lanewise_internal

template <typename F>
Operation Lanewise(F) {
  return lanewise_internal::Deduce(&F::operator());
}

template <auto kFunction>
Operation Lanewise() {
  return lanewise_internal::Deduce<kFunction>(kFunction);
}

}  // namespace kcall::sim

#endif  // KCALL_TESTS_SIM_PTX_LANEWISE_H_
