// A shared library of custom calls. It needs kcall's headers, but links
// nothing.
//
//   krun scale.mlir x.npy -o y.npy --library libscale_library.so

#include "kcall/kcall.hpp"
#include "scale.h"

KCALL_LIBRARY(library) { library.Register("scale", kDLCPU, Scale); }
