// A handler of a custom call on the CPU.

#ifndef KCALL_DOCS_EXAMPLES_SCALE_H_
#define KCALL_DOCS_EXAMPLES_SCALE_H_

#include <cstdint>
#include <stdexcept>

#include "kcall/kcall.hpp"

inline void Scale(kcall::In<float> x, kcall::Out<float> y, kcall::Frame frame) {
  if (x.size() != y.size()) throw std::invalid_argument("the sizes differ");
  const float factor = frame.Scalar<float>("factor");
  for (int64_t i = 0; i < x.size(); ++i) y[i] = factor * x[i];
}

#endif  // KCALL_DOCS_EXAMPLES_SCALE_H_
