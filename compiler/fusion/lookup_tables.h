// A costly function of one element of 8 or 16 bits, such as a bf16 activation,
// has few possible operands. On a CPU, a large tensor is then faster to look up
// in a table of the results. Each run fills the table with the same ops, so no
// bit changes, and the file does not grow.

#ifndef KCALL_COMPILER_FUSION_LOOKUP_TABLES_H_
#define KCALL_COMPILER_FUSION_LOOKUP_TABLES_H_

#include "compiler/ir/graph.h"
#include "compiler/target.h"
#include "compiler/tuning.h"

namespace kcall {

Graph UseLookupTables(Graph graph, const Target& target, const Tuning& tuning);

}  // namespace kcall

#endif  // KCALL_COMPILER_FUSION_LOOKUP_TABLES_H_
