// A shared library of custom calls. It needs kcall's headers, but links
// nothing.
//
//   krun scale.mlir x.npy -o y.npy --library libscale_library.so

#include "kcall/kcall.hpp"

namespace {

void Scale(kcall::In<float> x, kcall::Out<float> y, kcall::Frame frame) {
  if (x.size() != y.size()) throw std::invalid_argument("the sizes differ");
  const float factor = frame.Scalar<float>("factor");
  for (int64_t i = 0; i < x.size(); ++i) y[i] = factor * x[i];
}

}  // namespace

KCALL_LIBRARY(library) { library.Register("scale", kDLCPU, Scale); }
