// Teaches MLIR's parser the custom syntax of StableHLO, CHLO and Shardy, so
// that kcall needs none of their libraries. Their ops stay unregistered.

#ifndef KCALL_COMPILER_IMPORT_MLIR_DIALECTS_H_
#define KCALL_COMPILER_IMPORT_MLIR_DIALECTS_H_

namespace mlir {
class MLIRContext;
}

namespace kcall {

// A pretty op parses as its generic form would. An enumerator becomes a string,
// a struct a dictionary, and an attribute that kcall has no use for a unit.
void LoadDialects(mlir::MLIRContext& context);

}  // namespace kcall

#endif  // KCALL_COMPILER_IMPORT_MLIR_DIALECTS_H_
