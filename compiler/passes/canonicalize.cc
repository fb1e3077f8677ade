#include "compiler/passes/canonicalize.h"

#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "compiler/ir/print.h"
#include "compiler/passes/argmax.h"
#include "compiler/passes/control_flow.h"
#include "compiler/passes/decompose.h"
#include "compiler/passes/expand_complex.h"
#include "compiler/passes/expand_special_functions.h"
#include "compiler/passes/limits.h"
#include "compiler/passes/reducers.h"
#include "compiler/passes/reorder_reductions.h"
#include "compiler/passes/scans.h"
#include "compiler/passes/simplify.h"
#include "compiler/passes/split_reductions.h"
#include "support/status.h"

namespace kcall {
namespace {

absl::Status CheckNode(const Node& node) {
  for (const TensorType& type : node.types) {
    if (IsComplex(type.dtype)) {
      return Unimplemented(Name(node.op), " is not supported for ",
                           type.ToString());
    }
  }
  if (IsElementwise(node.op) && Info(node.op).cost == 0) {
    return Unimplemented(Info(node.op).name, " is not supported");
  }
  if ((IsReduction(node.op) || node.op == Op::kScatter) &&
      !IsScalarRegion(*node.regions[0])) {
    return Unimplemented("the region of a ", Name(node.op),
                         " may only apply elementwise ops to scalars");
  }
  return absl::OkStatus();
}

absl::Status CheckCanonical(const Graph& graph) {
  for (const auto& node : graph.nodes) {
    KCALL_RETURN_IF_ERROR(AtLocation(node->location.get(), CheckNode(*node)));
    for (const Region& region : node->regions) {
      KCALL_RETURN_IF_ERROR(CheckCanonical(*region));
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status Canonicalize(Module& module, const Dumper& dump) {
  KCALL_RETURN_IF_ERROR(CheckLimits(module.graph));
  int step = 0;
  std::string dumped = dump.sink ? ToString(module) : "";
  const auto run = [&](absl::string_view name, Graph (*pass)(const Graph&)) {
    module.graph = pass(module.graph);
    ++step;
    if (!dump.sink) return;
    std::string text = ToString(module);
    if (text == dumped) return;
    dumped = std::move(text);
    dump.sink(absl::StrCat("pass_", absl::Dec(step, absl::kZeroPad2), "_", name,
                           ".txt"),
              dumped);
  };

  run("dots", DecomposeDots);
  run("complex", ExpandComplex);
  run("special_functions", ExpandSpecialFunctions);
  run("decompose", DecomposeElementwise);
  run("simplify", Simplify);
  run("control_flow", SimplifyControlFlow);
  // Reducers and inits are recognised in their simplest form.
  run("simplify", Simplify);
  run("split_reductions", SplitReductions);
  run("scans", RecognizeScans);
  run("argmax", RecognizeArgmax);
  run("commutative", MarkCommutativeReductions);
  run("adjacent_axes", MakeReducedAxesAdjacent);
  run("simplify", Simplify);
  return CheckCanonical(module.graph);
}

}  // namespace kcall
