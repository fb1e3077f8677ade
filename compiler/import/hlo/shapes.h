// HLO's shapes, such as f32[8,4]{0,1} and (s32[], token[]).

#ifndef KCALL_COMPILER_IMPORT_HLO_SHAPES_H_
#define KCALL_COMPILER_IMPORT_HLO_SHAPES_H_

#include <cstdint>
#include <vector>

#include "compiler/import/cursor.h"
#include "compiler/import/hlo/module.h"

namespace kcall::hlo {

bool IsShapeNext(Cursor cursor);
// A type that kcall lacks is no failure, but is recorded in the shape's type.
Shape ReadShape(Cursor& cursor);

// `type` must be a tensor.
Integers Dims(const syntax::Type& type);

// The arrays in `shape`, in order.
std::vector<const Shape*> Arrays(const Shape& shape);

// A result that shares an operand's memory. Both are counted in arrays, as if
// all tuples were flattened.
struct Alias {
  int64_t result;
  int64_t operand;
};
// Reads { {result path}: (operand, {path}, may-alias), ... }, in which the kind
// is optional. Tokens have no memory, so their aliases are left out.
std::vector<Alias> ReadAliases(Cursor& cursor, const Shape& result,
                               const std::vector<const Shape*>& operands);

}  // namespace kcall::hlo

#endif  // KCALL_COMPILER_IMPORT_HLO_SHAPES_H_
