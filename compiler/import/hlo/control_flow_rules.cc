// The rules for calls, loops, branches and tuples.

#include <utility>

#include "compiler/import/hlo/context.h"
#include "compiler/import/hlo/shapes.h"

namespace kcall::hlo {
namespace {

// A copy changes at most a layout, and a token has no tensors.
Result Forward(Context& context) { return context.Inputs(); }

Result GetTupleElement(Context& context) {
  const int64_t index = context.Integer("index");
  if (context.operands.size() != 1) {
    return InvalidArgument("get-tuple-element takes one tuple");
  }
  const auto& [shape, tensors] = *context.operands[0];
  const auto part = shape->type->PartAt({index});
  if (!part) {
    return InvalidArgument("a tuple of ", shape->elements.size(),
                           " has no element ", index);
  }
  const auto first = tensors.begin() + part->position;
  return Tensors(first, first + shape->elements[index].type->tensor_count);
}

// kcall does its own fusion, so one of XLA's is only a call.
Result Call(Context& context) {
  KCALL_ASSIGN_OR_RETURN(
      const Function* function,
      context.Callee(context.opcode == "call" ? "to_apply" : "calls"));
  return context.writer.Call(*function, context.Inputs());
}

Result While(Context& context) {
  KCALL_ASSIGN_OR_RETURN(const Function* more, context.Callee("condition"));
  KCALL_ASSIGN_OR_RETURN(const Function* body, context.Callee("body"));
  Writer& writer = context.writer;
  return writer.Write("stablehlo.while", context.Inputs(),
                      context.ResultTypes(), {},
                      {writer.Region(*more), writer.Region(*body)});
}

// The first operand chooses, and each of the others is one branch's argument.
// With a bool, the branch for true comes first.
Result Conditional(Context& context) {
  std::vector<absl::string_view> names;
  const auto add = [&](Cursor& cursor) { names.push_back(cursor.Name()); };
  if (!context.Read("branch_computations", [&](Cursor& cursor) {
        cursor.List("{}", [&] { add(cursor); });
      })) {
    context.Require("true_computation", add);
    context.Require("false_computation", add);
  }
  KCALL_RETURN_IF_ERROR(context.status());
  if (context.operands.size() != names.size() + 1 ||
      !context.operands[0]->shape->type->tensor) {
    return InvalidArgument(
        "conditional takes a scalar, and an operand for each branch");
  }
  std::vector<syntax::Block> branches;
  for (size_t i = 0; i < names.size(); ++i) {
    KCALL_ASSIGN_OR_RETURN(const Function* function,
                           context.find_function(names[i]));
    branches.push_back(
        context.writer.Branch(*function, context.operands[i + 1]->tensors));
  }
  const Tensor& index = context.operands[0]->tensors[0];
  return context.writer.Write(
      index.dtype() == DType::kBool ? "stablehlo.if" : "stablehlo.case",
      {index}, context.ResultTypes(), {}, std::move(branches));
}

constexpr Rule kRules[] = {
    {"add-dependency", Forward},
    {"after-all", Forward},
    {"async", Call},
    {"call", Call},
    {"conditional", Conditional},
    {"copy", Forward},
    {"fusion", Call},
    {"get-tuple-element", GetTupleElement},
    {"opt-barrier", Forward},
    {"tuple", Forward},
    {"while", While},
};

}  // namespace

absl::Span<const Rule> ControlFlowRules() { return kRules; }

}  // namespace kcall::hlo
