// A tuple is a few neighbouring elements, such as the coordinates of a point or
// the parts of a complex number. One would fill little of a vector, so instead
// each lane takes a whole tuple, and each of its members has a vector.

#ifndef KCALL_COMPILER_SCHEDULE_TUPLES_H_
#define KCALL_COMPILER_SCHEDULE_TUPLES_H_

#include <optional>

#include "compiler/fusion/fusion.h"

namespace kcall {

inline constexpr int kLargestTuple = 32;

// Whether the fusion is flat with a multiple of `size` elements, or only
// reduces whole rows of that length.
bool IsMadeOfTuples(const Fusion& fusion, int size);

// The longest rows of tuples along which no index needs a division, in tuples.
// For x[b,224,224,3] * mask[224,224,1] and tuples of 3, it is 224 * 224. Where
// the shapes do not show such rows, ones of a single vector are tried.
std::optional<Expr> PlainTupleRow(const Fusion& fusion, int size, int lanes);

// Into how many pieces concatenates and pads cut a row of `length` tuples.
int PiecesInRow(const Fusion& fusion, int size, const Expr& length);

}  // namespace kcall

#endif  // KCALL_COMPILER_SCHEDULE_TUPLES_H_
