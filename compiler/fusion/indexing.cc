#include "compiler/fusion/indexing.h"

namespace kcall {
namespace {

Index MapView(const Node& node, const Index& index) {
  const Shape& dims = node.operands[0].dims();
  if (node.op == Op::kReshape) {
    return Delinearize(Linearize(index, node.type().dims), dims);
  }
  Index mapped(dims.size());
  if (node.op == Op::kSlice) {
    const auto& slice = node.get<SliceAttrs>();
    for (int axis = 0; axis < dims.size(); ++axis) {
      mapped[axis] = slice.starts[axis] + index[axis] * slice.strides[axis];
    }
    return mapped;
  }
  const Axes& axes = node.get<AxesAttrs>().axes;
  if (node.op == Op::kReverse) mapped = index;
  for (int i = 0; i < axes.size(); ++i) {
    if (node.op == Op::kBroadcast) {
      mapped[i] = dims[i] == 1 ? 0 : index[axes[i]];
    } else if (node.op == Op::kTranspose) {
      mapped[axes[i]] = index[i];
    } else {
      mapped[axes[i]] = dims[axes[i]] - 1 - index[axes[i]];
    }
  }
  return mapped;
}

IndexMap MapConcatenate(const Node& node, int operand, const Index& index) {
  const int axis = node.get<AxisAttrs>().axis;
  IndexMap map{index};
  Expr& at = map.index[axis];
  for (int i = 0; i < operand; ++i) at = at - node.operands[i].dims()[axis];
  map.margins = {at, node.operands[operand].dims()[axis] - 1 - at};
  return map;
}

IndexMap MapPad(const Node& node, const Index& index) {
  const auto& pad = node.get<PadAttrs>();
  IndexMap map;
  for (int axis = 0; axis < index.size(); ++axis) {
    MapDilatedAxis(index[axis] - pad.low[axis], pad.interior[axis] + 1,
                   node.operands[0].dims()[axis], map);
  }
  return map;
}

}  // namespace

bool IsView(Op op) {
  return op == Op::kBroadcast || op == Op::kReshape || op == Op::kTranspose ||
         op == Op::kSlice || op == Op::kReverse;
}

void MapDilatedAxis(const Expr& position, const Expr& dilation,
                    const Expr& size, IndexMap& map) {
  const Expr& at = map.index.emplace_back(FloorDiv(position, dilation));
  map.margins.insert(map.margins.end(),
                     {position, size - 1 - at, -Mod(position, dilation)});
}

std::optional<IndexMap> MapToOperand(const Node& node, int operand,
                                     const Index& index) {
  if (IsElementwise(node.op)) return IndexMap{index};
  if (IsView(node.op)) return IndexMap{MapView(node, index)};
  if (node.op == Op::kConcatenate) return MapConcatenate(node, operand, index);
  if (node.op == Op::kPad) {
    return operand == 0 ? MapPad(node, index) : IndexMap{};
  }
  return std::nullopt;
}

Value Storage(Value value) {
  while (value->op == Op::kReshape) value = value->operands[0];
  return value;
}

}  // namespace kcall
