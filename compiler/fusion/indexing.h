// Which element of an operand each element of a result comes from.

#ifndef KCALL_COMPILER_FUSION_INDEXING_H_
#define KCALL_COMPILER_FUSION_INDEXING_H_

#include <optional>
#include <vector>

#include "compiler/ir/graph.h"

namespace kcall {

struct IndexMap {
  Index index;
  // The operand is read only where none of these is negative.
  std::vector<Expr> margins;
};

// Whether the op only rearranges or repeats the elements of one operand.
bool IsView(Op op);

// For an elementwise op, a view, a pad or a concatenate. Other ops have no map:
// what they read depends on data, or on a loop of their own.
std::optional<IndexMap> MapToOperand(const Node& node, int operand,
                                     const Index& index);

// Adds an axis whose `size` elements lie `dilation` apart, starting at 0.
void MapDilatedAxis(const Expr& position, const Expr& dilation,
                    const Expr& size, IndexMap& map);

// The value whose buffer also holds `value`: reshapes move no bytes.
Value Storage(Value value);

}  // namespace kcall

#endif  // KCALL_COMPILER_FUSION_INDEXING_H_
