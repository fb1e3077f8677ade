// What a node holds besides its operands and types. Where StableHLO has the
// same operation, the meaning is the specification's.

#ifndef KCALL_COMPILER_IR_ATTRIBUTES_H_
#define KCALL_COMPILER_IR_ATTRIBUTES_H_

#include <cstdint>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "compiler/ir/expr.h"
#include "compiler/ir/op.h"
#include "runtime/artifact/plan.h"

namespace kcall {

using Axes = std::vector<int>;

struct ParameterAttrs {
  int number = 0;
  bool operator==(const ParameterAttrs&) const = default;
};

// Holds every element, laid out as in a buffer. A splat is represented as a
// broadcast of a scalar constant instead.
struct ConstantAttrs {
  std::shared_ptr<const std::string> bytes;
  bool operator==(const ConstantAttrs& other) const {
    return *bytes == *other.bytes;
  }
};

// An integer scalar that follows from the operands' shapes.
struct SizeAttrs {
  Expr value;
  bool operator==(const SizeAttrs&) const = default;
};

struct CompareAttrs {
  Comparison comparison = Comparison::kEq;
  bool total_order = false;
  bool operator==(const CompareAttrs&) const = default;
};

struct ReducePrecisionAttrs {
  int exponent_bits = 0;
  int mantissa_bits = 0;
  bool operator==(const ReducePrecisionAttrs&) const = default;
};

// For iota, concatenate and scan.
//
// A scan takes n inputs and n scalar inits, like a reduce. Element i along the
// axis is the inits combined, in order, with elements 0 to i.
struct AxisAttrs {
  int axis = 0;
  bool operator==(const AxisAttrs&) const = default;
};

// For broadcast (where each operand axis goes), transpose and reverse.
struct AxesAttrs {
  Axes axes;
  bool operator==(const AxesAttrs&) const = default;
};

// The result's shape gives the sizes, as it does for dynamic_slice and iota.
struct SliceAttrs {
  Index starts;
  std::vector<Expr> strides;
  bool operator==(const SliceAttrs&) const = default;
};

// Sliding windows, as a view. A step along axis i of the result moves
// strides[i] elements along axis axes[i] of the operand, so two axes of the
// result can be a window's position and the place within it.
struct UnfoldAttrs {
  Axes axes;
  std::vector<Expr> strides;
  bool operator==(const UnfoldAttrs&) const = default;
};

// The high padding is whatever the result's shape leaves.
struct PadAttrs {
  Index low;
  std::vector<Expr> interior;
  bool operator==(const PadAttrs&) const = default;
};

// For gather and scatter, which pair an operand's elements with those of a
// windowed tensor: gather's result or scatter's updates. That tensor's shape
// gives the window's.
struct WindowIndexAttrs {
  Axes window_axes;     // offset_dims, update_window_dims
  Axes collapsed_axes;  // collapsed_slice_dims, inserted_window_dims
  Axes operand_batch_axes;
  Axes indices_batch_axes;
  Axes indexed_axes;  // start_index_map, scatter_dims_to_operand_dims
  int index_vector_axis = 0;
  bool unique_indices = false;
  bool sorted_indices = false;
  bool operator==(const WindowIndexAttrs&) const = default;
};

// Operands are n inputs and n scalar inits. The region takes n accumulators
// and then n elements, all scalars of the inputs' types, which are also the
// results'. The regions of scan, reduce_window and scatter are alike.
struct ReduceAttrs {
  Axes axes;  // Sorted.
  // Whether elements may be combined in any order, and the inits any number of
  // times. If not, the reduction is a left fold in row-major order.
  bool reorderable = false;
  // Whether it is the sum in a dot, or a later step of that sum.
  bool from_dot = false;
  // Whether it and the reduce that gives its inputs were written as one, over
  // axes that are not adjacent.
  bool continues = false;
  bool operator==(const ReduceAttrs&) const = default;
};

// A reorderable reduce over adjacent axes that does only part of the reduction.
// The axes become one axis of the result, with an element for each run of
// `chunk` input elements in row-major order.
struct PartialReduceAttrs {
  Axes axes;
  Expr chunk;
  bool from_dot = false;
  bool operator==(const PartialReduceAttrs&) const = default;
};

struct ReduceWindowAttrs {
  Shape window;
  std::vector<Expr> strides;
  std::vector<Expr> base_dilations;
  std::vector<Expr> window_dilations;
  Index padding_low;
  bool operator==(const ReduceWindowAttrs&) const = default;
};

// A stable sort of n operands of one shape. The region takes two elements of
// each operand in turn, and says whether the first comes before the second.
// The results may be shorter than the operands along the axis: they are then
// the start of the sorted line, which is how a top-k is written.
struct SortAttrs {
  int axis = 0;
  // Unless 0, the region is known to order this many leading operands, which
  // are unsigned, from low to high: by the first, then by the second, and so
  // on.
  int keys = 0;
  bool operator==(const SortAttrs&) const = default;
};

// For the ops that only the splitting of a long sort or a scatter makes, and
// that work on chunks of their rows. fusion/radix_sort.h describes tally,
// merge_sort.h merge, and split_scatters.h sorted_scatter.
struct ChunkAttrs {
  Expr chunk;
  bool operator==(const ChunkAttrs&) const = default;
};

// The two operands have one type, and the result has that type or the one that
// it is summed in; see dot.h. A third operand, if there is one, has the
// result's type, and the sums start from it instead of from zero.
struct DotAttrs {
  Axes lhs_batch;
  Axes rhs_batch;
  Axes lhs_contracting;
  Axes rhs_contracting;
  // Unless empty, the result is transposed by this permutation.
  Axes order;
  // Whether the sums of some runs of terms are given apart, along a new first
  // axis. Adding them all up in order gives the whole dot's bits. The third
  // operand is then a scalar: the number of the first of those runs.
  bool by_runs = false;
  bool operator==(const DotAttrs&) const = default;
};

// A while loop that runs inside one kernel; see fusion/kernel_loop.h. Its
// graphs are not regions of the node, so that no later pass rewrites them.
struct KernelLoop;
struct KernelLoopAttrs {
  std::shared_ptr<const KernelLoop> loop;
  bool operator==(const KernelLoopAttrs&) const = default;
};

struct CustomCallAttrs {
  std::string target;
  std::vector<Attribute> attributes;
  std::vector<Alias> aliases;
  bool has_side_effect = false;
  // The types that the handler sees, operands first. The graph's differ once
  // complex numbers have become pairs along a last axis.
  std::vector<DType> declared_dtypes;
  // The shapes of the 4-bit ones, once the graph has them as packed bytes.
  std::vector<Shape> packed_shapes;
  bool operator==(const CustomCallAttrs&) const = default;
};

using Attributes =
    std::variant<std::monostate, ParameterAttrs, ConstantAttrs, SizeAttrs,
                 CompareAttrs, ReducePrecisionAttrs, AxisAttrs, AxesAttrs,
                 SliceAttrs, UnfoldAttrs, PadAttrs, WindowIndexAttrs,
                 ReduceAttrs, PartialReduceAttrs, ReduceWindowAttrs, SortAttrs,
                 ChunkAttrs, DotAttrs, KernelLoopAttrs, CustomCallAttrs>;

}  // namespace kcall

#endif  // KCALL_COMPILER_IR_ATTRIBUTES_H_
