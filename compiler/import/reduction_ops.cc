// The rules for ops whose region combines scalars.

#include <algorithm>
#include <utility>

#include "compiler/import/site.h"
#include "support/status.h"

namespace kcall {
namespace {

using Result = absl::StatusOr<Values>;

absl::Status CheckCombiner(const Graph& region) {
  for (const auto& node : region.nodes) {
    const bool is_leaf = node->op == Op::kParameter ||
                         node->op == Op::kConstant || node->op == Op::kSize;
    if (!(is_leaf || IsElementwise(node->op)) || node->type().rank() > 0) {
      return Unimplemented(
          "a region that combines elements may hold only elementwise ops on "
          "scalars, but this one has a ",
          Name(node->op),
          node->types.empty() ? "" : " of " + Spell(node->type()));
    }
  }
  return absl::OkStatus();
}

// Converts the op's own region, or `function` if there is one. StableHLO lets
// it be wider than the data, so this also converts the `inputs` operands that
// start at 0 and those that start at `second`.
absl::StatusOr<Region> Combiner(OpSite& site, size_t inputs, size_t second,
                                const syntax::Op* function = nullptr) {
  const std::vector<syntax::Block>& regions =
      function != nullptr ? function->regions : site.op.regions;
  if (regions.size() != 1 || inputs == 0 ||
      site.operands.size() < second + inputs) {
    return InvalidArgument(site.op.name, " lacks an operand or its region");
  }
  std::vector<TensorType> types;
  for (const syntax::Definition& argument : regions[0].arguments) {
    KCALL_RETURN_IF_ERROR(site.converter.AppendTensors(*argument.type, types));
  }
  for (size_t i = 0; i < std::min(inputs, types.size()); ++i) {
    for (Value* operand : {&site.operands[i], &site.operands[second + i]}) {
      const DTypeInfo& from = Info(operand->dtype());
      const DTypeInfo& to = Info(types[i].dtype);
      const bool same_kind =
          from.kind == to.kind ||
          (IsInteger(operand->dtype()) && IsInteger(types[i].dtype));
      if (same_kind && from.bytes <= to.bytes) {
        *operand = site.builder().Convert(*operand, types[i].dtype);
      }
    }
  }

  Captures captures;
  Scope scope(site.scope, captures);
  Values arguments;
  for (const TensorType& type : types) {
    arguments.push_back(scope.builder().Parameter({type.dtype, {}}));
  }
  KCALL_ASSIGN_OR_RETURN(
      Values results,
      function != nullptr
          ? site.converter.Call(*function, arguments, scope)
          : site.converter.RunBlock(regions[0], arguments, site.frame, scope));
  if (!captures.values.empty()) {
    return Unimplemented("the region of ", site.op.name,
                         " may use only constants from outside it");
  }
  Region region = scope.FinishRegion(std::move(results));
  KCALL_RETURN_IF_ERROR(CheckCombiner(*region));
  return region;
}

Result Reduce(OpSite& site) {
  const size_t inputs = site.types.size();
  KCALL_ASSIGN_OR_RETURN(Region region, Combiner(site, inputs, inputs));
  ReduceAttrs attrs{site.AxisList("dimensions")};
  std::ranges::sort(attrs.axes);
  return site.Emit(Op::kReduce, site.operands, std::move(attrs), {region});
}

Result Scatter(OpSite& site) {
  const size_t inputs = site.types.size();
  KCALL_ASSIGN_OR_RETURN(Region region, Combiner(site, inputs, inputs + 1));
  const WindowIndexAttrs attrs{site.AxisList("update_window_dims"),
                               site.AxisList("inserted_window_dims"),
                               site.AxisList("input_batching_dims"),
                               site.AxisList("scatter_indices_batching_dims"),
                               site.AxisList("scatter_dims_to_operand_dims"),
                               site.Axis("index_vector_dim", 0),
                               site.Integer("unique_indices", 0) != 0};
  return site.Emit(Op::kScatter, site.operands, attrs, {region});
}

// `padding` has the low and the high side of each axis in turn.
Result EmitReduceWindow(OpSite& site, Region region, ReduceWindowAttrs attrs,
                        const Index& padding) {
  Shape dims = site.operands[0].dims();
  for (size_t i = 0; i < dims.size(); ++i) {
    const Expr dilated =
        Max(site.Multiply(dims[i] - 1, attrs.base_dilations[i]) + 1, 0);
    const Expr padded = padding[2 * i] + dilated + padding[2 * i + 1];
    const Expr window =
        site.Multiply(attrs.window[i] - 1, attrs.window_dilations[i]) + 1;
    dims[i] = Max(FloorDiv(padded - window, Max(attrs.strides[i], 1)) + 1, 0);
    attrs.padding_low.push_back(padding[2 * i]);
  }
  site.SetShape(dims);
  return site.Emit(Op::kReduceWindow, site.operands, std::move(attrs),
                   {region});
}

Result ReduceWindow(OpSite& site) {
  const size_t inputs = site.types.size();
  KCALL_ASSIGN_OR_RETURN(Region region, Combiner(site, inputs, inputs));
  const int rank = site.rank();
  return EmitReduceWindow(site, std::move(region),
                          {site.List("window_dimensions", rank),
                           site.List("window_strides", rank, 1),
                           site.List("base_dilations", rank, 1),
                           site.List("window_dilations", rank, 1)},
                          site.List("padding", 2 * rank, 0));
}

constexpr Rule kRules[] = {
    {"stablehlo.reduce", Rule::kAny, Reduce},
    {"stablehlo.reduce_window", Rule::kAny, ReduceWindow},
    {"stablehlo.scatter", Rule::kAny, Scatter},
};

}  // namespace

Result ConvertDynamicReduceWindow(OpSite& site) {
  const int inputs = static_cast<int>(site.types.size());
  const int first = 2 * inputs;
  const syntax::Attr* called = site.op.attributes.Find("called_computations");
  if (site.operands.size() != first + 5 || called == nullptr ||
      called->items.size() != 1) {
    return InvalidArgument(
        "dynamic_reduce_window takes inputs, inits, five lists of sizes and "
        "one function");
  }
  KCALL_ASSIGN_OR_RETURN(const syntax::Op* function,
                         site.converter.FindFunction(called->items[0]->bytes));
  KCALL_ASSIGN_OR_RETURN(Region region,
                         Combiner(site, inputs, inputs, function));
  const int rank = site.rank();
  ReduceWindowAttrs attrs{site.Sizes(first, rank), site.Sizes(first + 1, rank),
                          site.Sizes(first + 2, rank),
                          site.Sizes(first + 3, rank)};
  const Index padding = site.Sizes(first + 4, 2 * rank);
  site.operands.resize(first);
  return EmitReduceWindow(site, std::move(region), std::move(attrs), padding);
}

absl::Span<const Rule> ReductionRules() { return kRules; }

}  // namespace kcall
