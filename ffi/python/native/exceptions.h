// Which of Python's exceptions stands for each of the C APIs' error codes.

#ifndef KCALL_FFI_PYTHON_NATIVE_EXCEPTIONS_H_
#define KCALL_FFI_PYTHON_NATIVE_EXCEPTIONS_H_

#include <Python.h>

#include "kcall/kcall.h"

namespace kcall::python {

inline void SetException(int code, const char* message) {
  PyObject* type = code == KCALL_INVALID_ARGUMENT ? PyExc_ValueError
                   : code == KCALL_NOT_FOUND      ? PyExc_LookupError
                   : code == KCALL_OUT_OF_MEMORY  ? PyExc_MemoryError
                   : code == KCALL_UNIMPLEMENTED  ? PyExc_NotImplementedError
                                                  : PyExc_RuntimeError;
  // Unlike PyErr_SetString, this survives a message that is not UTF-8.
  PyErr_Format(type, "%s", message);
}

}  // namespace kcall::python

#endif  // KCALL_FFI_PYTHON_NATIVE_EXCEPTIONS_H_
