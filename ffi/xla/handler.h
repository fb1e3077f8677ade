// The XLA FFI handler behind every kcall op in JAX.
//
// A call has two string attributes: "artifact", a compiled file's bytes, and
// "key", a digest of them. Its operands and results are the program's, and one
// more result, if there is one, is scratch memory.

#ifndef KCALL_FFI_XLA_HANDLER_H_
#define KCALL_FFI_XLA_HANDLER_H_

#include "xla/ffi/api/c_api.h"

namespace kcall::xla {

// One handler, entered by two doors because a frame does not name its platform.
XLA_FFI_Error* HandleOnCpu(XLA_FFI_CallFrame* frame);
XLA_FFI_Error* HandleOnCuda(XLA_FFI_CallFrame* frame);

}  // namespace kcall::xla

#endif  // KCALL_FFI_XLA_HANDLER_H_
