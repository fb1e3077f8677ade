// The constraints of each op.

#include <algorithm>
#include <initializer_list>
#include <utility>

#include "absl/strings/str_join.h"
#include "compiler/ir/verify.h"
#include "support/status.h"

// Later checks may index by what earlier ones have checked.
#define CHECK_THAT(condition, ...) \
  if (!(condition)) return InvalidArgument(__VA_ARGS__)

namespace kcall {
namespace {

using absl::OkStatus;
using absl::Status;
using Relation = Requirement::Relation;
using Types = std::vector<TensorType>;

Types TypesOf(absl::Span<const Value> values) {
  Types types;
  for (Value value : values) types.push_back(value.type());
  return types;
}

std::string SpellAll(const Types& types) {
  const auto append = [](std::string* out, const TensorType& type) {
    *out += Spell(type);
  };
  return absl::StrJoin(types, ", ", append);
}

Axes Joined(Axes a, const Axes& b) {
  a.insert(a.end(), b.begin(), b.end());
  return a;
}

Axes OtherAxes(const Axes& axes, int rank) {
  Axes others;
  for (int axis = 0; axis < rank; ++axis) {
    if (std::ranges::count(axes, axis) == 0) others.push_back(axis);
  }
  return others;
}

Shape Pick(const Shape& dims, const Axes& axes) {
  Shape picked;
  for (int axis : axes) picked.push_back(dims[axis]);
  return picked;
}

Status CheckAxes(const Axes& axes, int rank, absl::string_view what) {
  std::vector<bool> seen(rank);
  for (int axis : axes) {
    CHECK_THAT(axis >= 0 && axis < rank, what, " names dimension ", axis,
               " of a tensor of rank ", rank);
    CHECK_THAT(!seen[axis], what, " names dimension ", axis, " twice");
    seen[axis] = true;
  }
  return OkStatus();
}

class NodeChecker {
 public:
  NodeChecker(Node& node, std::vector<Requirement>& undecided)
      : node_(node), undecided_(undecided) {}

  Status Run() {
    KCALL_RETURN_IF_ERROR(CheckOp());
    for (const TensorType& type : node_.types) {
      KCALL_RETURN_IF_ERROR(VerifyLimits(type));
      for (const Expr& dim : type.dims) {
        CHECK_THAT(dim != kUnknownDim, "a dimension is unknown or negative");
        KCALL_RETURN_IF_ERROR(AtMost(0, dim, "a dimension"));
      }
    }
    return OkStatus();
  }

 private:
  template <typename Attrs>
  using Check = Status (NodeChecker::*)(const Attrs&);

  // Runs `check` on a node with one result and this many operands, or with any
  // number of both if `operands` is kVariadic.
  static constexpr int kVariadic = -1;
  template <typename Attrs>
  Status With(int operands, Check<Attrs> check) {
    const Attrs* attrs = std::get_if<Attrs>(&node_.attributes);
    CHECK_THAT(attrs != nullptr, "it has the attributes of another op");
    CHECK_THAT(operands == kVariadic || count() == operands, "it takes ",
               operands, operands == 1 ? " operand" : " operands");
    CHECK_THAT(operands == kVariadic || node_.types.size() == 1,
               "it has one result");
    return (this->*check)(*attrs);
  }

  Status CheckOp() {
    using C = NodeChecker;
    switch (node_.op) {
      case Op::kParameter:
        return With(0, &C::Parameter);
      case Op::kConstant:
        return With(0, &C::Constant);
      case Op::kSize:
        return With(0, &C::Size);
      case Op::kIota:
        return With(0, &C::Iota);
      case Op::kBroadcast:
        return With(1, &C::Broadcast);
      case Op::kReshape:
        return With(1, &C::Reshape);
      case Op::kTranspose:
        return With(1, &C::Transpose);
      case Op::kSlice:
        return With(1, &C::Slice);
      case Op::kReverse:
        return With(1, &C::Reverse);
      case Op::kConcatenate:
        return With(std::max(count(), 1), &C::Concatenate);
      case Op::kPad:
        return With(2, &C::Pad);
      case Op::kDynamicSlice:
        return With(count() > 0 ? 1 + in(0).rank() : 1, &C::DynamicSlice);
      case Op::kDynamicUpdateSlice:
        return With(count() > 0 ? 2 + in(0).rank() : 2, &C::DynamicUpdateSlice);
      case Op::kGather:
        return With(2, &C::Gather);
      case Op::kScatter:
        return With(kVariadic, &C::Scatter);
      case Op::kReduce:
        return With(kVariadic, &C::Reduce);
      case Op::kPartialReduce:
        return With(kVariadic, &C::PartialReduce);
      case Op::kReduceWindow:
        return With(kVariadic, &C::ReduceWindow);
      case Op::kScan:
        return With(kVariadic, &C::Scan);
      case Op::kDot:
        return With(2, &C::Dot);
      case Op::kWhile:
        return With(kVariadic, &C::While);
      case Op::kCase:
        return With(kVariadic, &C::Case);
      case Op::kCustomCall:
        return With(kVariadic, &C::CustomCall);
      case Op::kBitcast:
        return With(1, &C::Bitcast);
      case Op::kCompare:
        return With(2, &C::Elementwise<CompareAttrs>);
      case Op::kReducePrecision:
        return With(1, &C::ReducePrecision);
      default:
        return With(Info(node_.op).arity, &C::Elementwise<None>);
    }
  }

  using None = std::monostate;
  int count() const { return static_cast<int>(node_.operands.size()); }
  const TensorType& in(int i) const { return node_.operands[i].type(); }
  const TensorType& out() const { return node_.type(); }

  Status Require(const Expr& left, Relation relation, const Expr& right,
                 absl::string_view what) {
    if (left == right) return OkStatus();
    Requirement requirement{left, relation, right, std::string(what)};
    const std::optional<bool> holds = requirement.Decide();
    CHECK_THAT(holds != false, requirement.ToString());
    if (holds) return OkStatus();
    absl::StrAppend(&requirement.source, " of ", Name(node_.op));
    undecided_.push_back(std::move(requirement));
    return OkStatus();
  }
  Status AtMost(const Expr& left, const Expr& right, absl::string_view what) {
    return Require(left, Relation::kAtMost, right, what);
  }

  // Requires that `what`, which has the type `actual`, has the type `wanted`.
  Status Match(const TensorType& actual, const TensorType& wanted,
               absl::string_view what) {
    bool same = actual.dtype == wanted.dtype && actual.rank() == wanted.rank();
    for (int i = 0; same && i < actual.rank(); ++i) {
      same =
          Require(actual.dims[i], Relation::kEqual, wanted.dims[i], what).ok();
    }
    CHECK_THAT(same, what, " must be ", Spell(wanted), ", not ", Spell(actual));
    return OkStatus();
  }

  Status MatchAll(const Types& actual, const Types& wanted,
                  absl::string_view what) {
    CHECK_THAT(actual.size() == wanted.size(), "(", SpellAll(actual),
               ") must be (", SpellAll(wanted), "), for each is ", what);
    for (int i = 0; i < actual.size(); ++i) {
      KCALL_RETURN_IF_ERROR(Match(actual[i], wanted[i], what));
    }
    return OkStatus();
  }

  Status Results(const Types& wanted) {
    for (int i = 0; i < std::min(wanted.size(), node_.types.size()); ++i) {
      KCALL_RETURN_IF_ERROR(VerifyLimits(wanted[i]));
      Shape& dims = node_.types[i].dims;
      for (int d = 0; d < std::min(dims.size(), wanted[i].dims.size()); ++d) {
        if (dims[d] == kUnknownDim) dims[d] = wanted[i].dims[d];
      }
    }
    return MatchAll(node_.types, wanted, "a result");
  }
  Status Result(DType dtype, Shape dims) {
    return Results({{dtype, std::move(dims)}});
  }

  // For ops whose result's shape is one of their arguments.
  Status GivenShape(int rank) {
    CHECK_THAT(out().rank() == rank, "the result must have rank ", rank);
    CHECK_THAT(std::ranges::count(out().dims, Expr(kUnknownDim)) == 0,
               "a dimension is unknown or negative");
    return Result(in(0).dtype, out().dims);
  }

  Status OneForEachAxis(std::initializer_list<const std::vector<Expr>*> lists) {
    for (const std::vector<Expr>* list : lists) {
      CHECK_THAT(list->size() == in(0).rank(),
                 "it needs one entry for each dimension");
    }
    return OkStatus();
  }

  // A distance between elements, of which there are `elements`.
  Status CheckStep(const Expr& step, int least, const Expr& elements,
                   absl::string_view what) {
    CHECK_THAT(IsManageable({step, elements}), what, " is too large");
    return AtMost(least, step, what);
  }

  Status Parameter(const ParameterAttrs&) { return OkStatus(); }

  Status Constant(const ConstantAttrs& attrs) {
    CHECK_THAT(out().bytes() == static_cast<int64_t>(attrs.bytes->size()),
               "it holds ", attrs.bytes->size(), " bytes");
    return OkStatus();
  }

  Status Size(const SizeAttrs& attrs) {
    CHECK_THAT(IsInteger(out().dtype) && !attrs.value.has_variables(),
               "it must be an integer that is fixed for a run");
    return Result(out().dtype, {});
  }

  Status Iota(const AxisAttrs& attrs) {
    CHECK_THAT(out().dtype != DType::kBool, "it cannot count in bool");
    return CheckAxes({attrs.axis}, out().rank(), "it");
  }

  template <typename Attrs>
  Status Elementwise(const Attrs&) {
    const OpInfo& info = Info(node_.op);
    const TensorType& last = in(count() - 1);
    CHECK_THAT(info.Accepts(last.dtype) &&
                   (node_.op != Op::kComplex || !IsNarrowFloat(last.dtype)),
               "it is not defined for ", Name(last.dtype));
    for (int i = 0; i < count() - 1; ++i) {
      const bool is_predicate = node_.op == Op::kSelect && i == 0;
      KCALL_RETURN_IF_ERROR(
          Match(in(i), {is_predicate ? DType::kBool : last.dtype, last.dims},
                "an operand"));
    }
    return Result(
        node_.op == Op::kConvert ? out().dtype : info.ResultType(last.dtype),
        last.dims);
  }

  Status ReducePrecision(const ReducePrecisionAttrs& attrs) {
    CHECK_THAT(attrs.exponent_bits >= 1 && attrs.mantissa_bits >= 0,
               "it needs at least 1 exponent bit and 0 mantissa bits");
    return Elementwise(attrs);
  }

  Status Bitcast(const None&) {
    const DType from = in(0).dtype;
    const DType to = out().dtype;
    CHECK_THAT(IsComplex(from) == IsComplex(to) &&
                   (from == DType::kBool) == (to == DType::kBool),
               Name(from), " cannot be read as ", Name(to));
    Shape dims = in(0).dims;
    if (ByteWidth(from) > ByteWidth(to)) {
      dims.emplace_back(ByteWidth(from) / ByteWidth(to));
    } else if (ByteWidth(from) < ByteWidth(to)) {
      const int parts = ByteWidth(to) / ByteWidth(from);
      CHECK_THAT(!dims.empty() && dims.back() == parts,
                 "the operand's last dimension must be ", parts);
      dims.pop_back();
    }
    return Result(to, std::move(dims));
  }

  Status Broadcast(const AxesAttrs& attrs) {
    CHECK_THAT(attrs.axes.size() == in(0).rank(),
               "it must place each dimension of the operand");
    KCALL_RETURN_IF_ERROR(CheckAxes(attrs.axes, out().rank(), "it"));
    KCALL_RETURN_IF_ERROR(GivenShape(out().rank()));
    for (int i = 0; i < in(0).rank(); ++i) {
      if (in(0).dims[i] == 1) continue;
      KCALL_RETURN_IF_ERROR(Require(in(0).dims[i], Relation::kEqual,
                                    out().dims[attrs.axes[i]], "a dimension"));
    }
    return OkStatus();
  }

  Status Reshape(const None&) {
    KCALL_RETURN_IF_ERROR(GivenShape(out().rank()));
    return Require(in(0).elements(), Relation::kEqual, out().elements(),
                   "the element count");
  }

  Status Transpose(const AxesAttrs& attrs) {
    CHECK_THAT(attrs.axes.size() == in(0).rank(),
               "the permutation must name each dimension");
    KCALL_RETURN_IF_ERROR(
        CheckAxes(attrs.axes, in(0).rank(), "the permutation"));
    return Result(in(0).dtype, Pick(in(0).dims, attrs.axes));
  }

  Status Slice(const SliceAttrs& attrs) {
    KCALL_RETURN_IF_ERROR(OneForEachAxis({&attrs.starts, &attrs.strides}));
    KCALL_RETURN_IF_ERROR(GivenShape(in(0).rank()));
    for (int i = 0; i < in(0).rank(); ++i) {
      const Expr& size = out().dims[i];
      KCALL_RETURN_IF_ERROR(CheckStep(attrs.strides[i], 1, size, "a stride"));
      KCALL_RETURN_IF_ERROR(CheckStep(attrs.starts[i], 0, 1, "a start"));
      const Expr end = attrs.starts[i] + (size - 1) * attrs.strides[i] + 1;
      KCALL_RETURN_IF_ERROR(AtMost(end, in(0).dims[i], "the end"));
    }
    return OkStatus();
  }

  Status Reverse(const AxesAttrs& attrs) {
    KCALL_RETURN_IF_ERROR(CheckAxes(attrs.axes, in(0).rank(), "it"));
    return Results({in(0)});
  }

  Status Concatenate(const AxisAttrs& attrs) {
    KCALL_RETURN_IF_ERROR(CheckAxes({attrs.axis}, in(0).rank(), "it"));
    TensorType part = in(0);
    Expr total = 0;
    for (Value operand : node_.operands) {
      CHECK_THAT(operand.rank() == part.rank(), "the operands' ranks differ");
      part.dims[attrs.axis] = operand.dims()[attrs.axis];
      KCALL_RETURN_IF_ERROR(Match(operand.type(), part, "an operand"));
      total = total + part.dims[attrs.axis];
      CHECK_THAT(IsManageable({total}), "the result is too large");
    }
    part.dims[attrs.axis] = total;
    return Results({part});
  }

  Status Pad(const PadAttrs& attrs) {
    KCALL_RETURN_IF_ERROR(OneForEachAxis({&attrs.low, &attrs.interior}));
    KCALL_RETURN_IF_ERROR(Match(in(1), {in(0).dtype, {}}, "the padding value"));
    for (int i = 0; i < in(0).rank(); ++i) {
      CHECK_THAT(IsManageable({attrs.low[i]}), "the padding is too large");
      KCALL_RETURN_IF_ERROR(
          CheckStep(attrs.interior[i], 0, in(0).dims[i], "interior padding"));
    }
    return GivenShape(in(0).rank());
  }

  // The operands from `first_start` on place `window` in the first operand.
  Status CheckPlacement(const TensorType& window, int first_start) {
    CHECK_THAT(window.rank() == in(0).rank() && window.dtype == in(0).dtype,
               Spell(window), " is no part of ", Spell(in(0)));
    for (int i = 0; i < window.rank(); ++i) {
      const TensorType& start = in(first_start + i);
      CHECK_THAT(start.rank() == 0 && IsInteger(start.dtype),
                 "each start must be an integer scalar");
      KCALL_RETURN_IF_ERROR(AtMost(window.dims[i], in(0).dims[i], "the size"));
    }
    return OkStatus();
  }

  Status DynamicSlice(const None&) {
    KCALL_RETURN_IF_ERROR(GivenShape(in(0).rank()));
    return CheckPlacement(out(), 1);
  }

  Status DynamicUpdateSlice(const None&) {
    KCALL_RETURN_IF_ERROR(CheckPlacement(in(1), 2));
    return Results({in(0)});
  }

  Status CheckWindowAxes(const WindowIndexAttrs& a, const TensorType& indices,
                         int windowed_rank) {
    const int rank = in(0).rank();
    CHECK_THAT(IsInteger(indices.dtype), "the indices must be integers");
    KCALL_RETURN_IF_ERROR(CheckAxes({a.index_vector_axis}, indices.rank() + 1,
                                    "index_vector_dim"));
    KCALL_RETURN_IF_ERROR(
        CheckAxes(a.window_axes, windowed_rank, "the window"));
    CHECK_THAT(std::ranges::is_sorted(a.window_axes),
               "the window's dimensions must be in order");
    const Axes dropped = Joined(a.collapsed_axes, a.operand_batch_axes);
    KCALL_RETURN_IF_ERROR(CheckAxes(dropped, rank, "it"));
    CHECK_THAT(dropped.size() + a.window_axes.size() == rank,
               "each dimension of the operand must be in the window, "
               "collapsed or batched");
    KCALL_RETURN_IF_ERROR(CheckAxes(
        Joined(a.indexed_axes, a.operand_batch_axes), rank, "the index map"));
    KCALL_RETURN_IF_ERROR(
        CheckAxes(a.indices_batch_axes, indices.rank(), "the batch"));
    CHECK_THAT(
        a.indices_batch_axes.size() == a.operand_batch_axes.size() &&
            std::ranges::count(a.indices_batch_axes, a.index_vector_axis) == 0,
        "the batch dimensions do not pair up");
    return OkStatus();
  }

  // The shape that gather's result or scatter's updates must have, given the
  // window's sizes in `windowed`.
  absl::StatusOr<Shape> WindowedShape(const WindowIndexAttrs& a,
                                      const TensorType& indices,
                                      Shape windowed) {
    const int rank = static_cast<int>(windowed.size());
    KCALL_RETURN_IF_ERROR(CheckWindowAxes(a, indices, rank));
    const bool implicit = a.index_vector_axis == indices.rank();
    KCALL_RETURN_IF_ERROR(Require(
        implicit ? 1 : indices.dims[a.index_vector_axis], Relation::kEqual,
        static_cast<int64_t>(a.indexed_axes.size()), "the index's length"));
    KCALL_RETURN_IF_ERROR(Match(
        {indices.dtype, Pick(indices.dims, a.indices_batch_axes)},
        {indices.dtype, Pick(in(0).dims, a.operand_batch_axes)}, "the batch"));
    const Shape room = Pick(
        in(0).dims, OtherAxes(Joined(a.collapsed_axes, a.operand_batch_axes),
                              in(0).rank()));
    for (int i = 0; i < room.size(); ++i) {
      KCALL_RETURN_IF_ERROR(
          AtMost(windowed[a.window_axes[i]], room[i], "the window"));
    }
    const Shape batch =
        Pick(indices.dims, OtherAxes({a.index_vector_axis}, indices.rank()));
    const Axes places = OtherAxes(a.window_axes, rank);
    CHECK_THAT(places.size() == batch.size(),
               "the indices and the window make ", batch.size() + room.size(),
               " dimensions, not ", rank);
    for (int i = 0; i < batch.size(); ++i) windowed[places[i]] = batch[i];
    return windowed;
  }

  Status Gather(const WindowIndexAttrs& attrs) {
    KCALL_ASSIGN_OR_RETURN(Shape dims, WindowedShape(attrs, in(1), out().dims));
    KCALL_RETURN_IF_ERROR(Result(in(0).dtype, std::move(dims)));
    for (int axis : attrs.collapsed_axes) {
      KCALL_RETURN_IF_ERROR(AtMost(Min(out().elements(), 1), in(0).dims[axis],
                                   "a collapsed dimension"));
    }
    return OkStatus();
  }

  // Requires n inputs of one shape, with n other operands and `extra` more,
  // and a region that combines scalars of the inputs' types.
  Status CheckCombiner(int extra) {
    const int n = static_cast<int>(node_.types.size());
    CHECK_THAT(n > 0 && count() == 2 * n + extra && node_.regions.size() == 1,
               "it takes one region, and ", 2 * n + extra, " operands for ", n,
               " results");
    const Graph& region = *node_.regions[0];
    Types scalars;
    for (int i = 0; i < n; ++i) {
      KCALL_RETURN_IF_ERROR(
          Match(in(i), {in(i).dtype, in(0).dims}, "an input"));
      scalars.push_back({in(i).dtype, {}});
    }
    KCALL_RETURN_IF_ERROR(
        MatchAll(TypesOf(region.results), scalars, "a result of the region"));
    for (int i = 0; i < n; ++i) scalars.push_back({in(i).dtype, {}});
    KCALL_RETURN_IF_ERROR(MatchAll(TypesOf(region.parameters), scalars,
                                   "an argument of the region"));
    CHECK_THAT(!region.has_side_effect, "its region has a side effect");
    return OkStatus();
  }

  Status CheckReduction() {
    KCALL_RETURN_IF_ERROR(CheckCombiner(0));
    for (int i = 0; i < count() / 2; ++i) {
      KCALL_RETURN_IF_ERROR(
          Match(in(count() / 2 + i), {in(i).dtype, {}}, "an init"));
    }
    return OkStatus();
  }

  // Each result has `dims` and the element type of its input.
  Status CombinedResults(const Shape& dims) {
    Types types;
    for (int i = 0; i < count() / 2; ++i) types.push_back({in(i).dtype, dims});
    return Results(types);
  }

  Status Scatter(const WindowIndexAttrs& attrs) {
    KCALL_RETURN_IF_ERROR(CheckCombiner(1));
    const int n = count() / 2;
    KCALL_ASSIGN_OR_RETURN(const Shape dims,
                           WindowedShape(attrs, in(n), in(n + 1).dims));
    for (int i = 0; i < n; ++i) {
      KCALL_RETURN_IF_ERROR(
          Match(in(n + 1 + i), {in(i).dtype, dims}, "an update"));
    }
    return CombinedResults(in(0).dims);
  }

  Status Reduce(const ReduceAttrs& attrs) {
    KCALL_RETURN_IF_ERROR(CheckReduction());
    KCALL_RETURN_IF_ERROR(CheckAxes(attrs.axes, in(0).rank(), "it"));
    CHECK_THAT(std::ranges::is_sorted(attrs.axes), "its axes are not sorted");
    return CombinedResults(
        Pick(in(0).dims, OtherAxes(attrs.axes, in(0).rank())));
  }

  Status PartialReduce(const PartialReduceAttrs& attrs) {
    const Axes& axes = attrs.axes;
    KCALL_RETURN_IF_ERROR(CheckReduction());
    KCALL_RETURN_IF_ERROR(CheckAxes(axes, in(0).rank(), "it"));
    CHECK_THAT(!axes.empty() && std::ranges::is_sorted(axes) &&
                   axes.back() - axes.front() + 1 == axes.size(),
               "its axes are not adjacent");
    KCALL_RETURN_IF_ERROR(AtMost(1, attrs.chunk, "the chunk"));
    Shape dims = Pick(in(0).dims, OtherAxes(axes, in(0).rank()));
    dims.insert(dims.begin() + axes.front(),
                CeilDiv(Product(Pick(in(0).dims, axes)), attrs.chunk));
    return CombinedResults(dims);
  }

  Status ReduceWindow(const ReduceWindowAttrs& a) {
    KCALL_RETURN_IF_ERROR(CheckReduction());
    KCALL_RETURN_IF_ERROR(
        OneForEachAxis({&a.window, &a.strides, &a.base_dilations,
                        &a.window_dilations, &a.padding_low}));
    KCALL_RETURN_IF_ERROR(VerifyLimits({in(0).dtype, a.window}));
    CHECK_THAT(out().rank() == in(0).rank(), "it must keep the rank");
    for (int i = 0; i < in(0).rank(); ++i) {
      CHECK_THAT(IsManageable({a.padding_low[i]}), "the padding is too large");
      KCALL_RETURN_IF_ERROR(AtMost(1, a.window[i], "the window"));
      KCALL_RETURN_IF_ERROR(
          CheckStep(a.strides[i], 1, out().dims[i], "a stride"));
      KCALL_RETURN_IF_ERROR(
          CheckStep(a.base_dilations[i], 1, in(0).dims[i], "a dilation"));
      KCALL_RETURN_IF_ERROR(
          CheckStep(a.window_dilations[i], 1, a.window[i], "a dilation"));
    }
    return CombinedResults(out().dims);
  }

  Status Scan(const AxisAttrs& attrs) {
    KCALL_RETURN_IF_ERROR(CheckReduction());
    KCALL_RETURN_IF_ERROR(CheckAxes({attrs.axis}, in(0).rank(), "it"));
    return CombinedResults(in(0).dims);
  }

  Status Dot(const DotAttrs& a) {
    const Axes lhs = Joined(a.lhs_batch, a.lhs_contracting);
    const Axes rhs = Joined(a.rhs_batch, a.rhs_contracting);
    KCALL_RETURN_IF_ERROR(CheckAxes(lhs, in(0).rank(), "the left side"));
    KCALL_RETURN_IF_ERROR(CheckAxes(rhs, in(1).rank(), "the right side"));
    CHECK_THAT(a.lhs_batch.size() == a.rhs_batch.size(),
               "the batch dimensions do not pair up");
    KCALL_RETURN_IF_ERROR(Match({in(1).dtype, Pick(in(1).dims, rhs)},
                                {in(0).dtype, Pick(in(0).dims, lhs)},
                                "the paired part of the right side"));
    Shape dims =
        Pick(in(0).dims, Joined(a.lhs_batch, OtherAxes(lhs, in(0).rank())));
    for (int axis : OtherAxes(rhs, in(1).rank())) {
      dims.push_back(in(1).dims[axis]);
    }
    // A dot is decomposed into a reduction over the products.
    TensorType products{in(0).dtype, dims};
    for (int axis : a.lhs_contracting)
      products.dims.push_back(in(0).dims[axis]);
    KCALL_RETURN_IF_ERROR(VerifyLimits(products));
    return Result(in(0).dtype, std::move(dims));
  }

  Status CheckRegion(const Graph& region, const Types& arguments,
                     const Types& results) {
    KCALL_RETURN_IF_ERROR(MatchAll(TypesOf(region.parameters), arguments,
                                   "an argument of a region"));
    return MatchAll(TypesOf(region.results), results, "a result of a region");
  }

  Status While(const None&) {
    CHECK_THAT(node_.regions.size() == 2 && node_.types.size() <= count(),
               "it needs a condition, a body and an operand for each result");
    const Types operands = TypesOf(node_.operands);
    const Types state(operands.begin(), operands.begin() + node_.types.size());
    KCALL_RETURN_IF_ERROR(
        CheckRegion(*node_.regions[0], operands, {{DType::kBool, {}}}));
    KCALL_RETURN_IF_ERROR(CheckRegion(*node_.regions[1], operands, state));
    return Results(state);
  }

  Status Case(const None&) {
    CHECK_THAT(count() > 0 && !node_.regions.empty(),
               "it needs an index and a branch");
    KCALL_RETURN_IF_ERROR(Match(in(0), {DType::kI32, {}}, "the index"));
    const Types arguments = TypesOf(absl::MakeSpan(node_.operands).subspan(1));
    const Types results = TypesOf(node_.regions[0]->results);
    for (const Region& branch : node_.regions) {
      KCALL_RETURN_IF_ERROR(CheckRegion(*branch, arguments, results));
    }
    return Results(results);
  }

  Status CustomCall(const CustomCallAttrs& attrs) {
    CHECK_THAT(!attrs.target.empty(), "it has no target");
    CHECK_THAT(attrs.declared_dtypes.size() == count() + node_.types.size(),
               "it must declare each operand's and result's type");
    Types results = node_.types;
    std::vector<bool> aliased(count() + results.size());
    for (const Alias& alias : attrs.aliases) {
      CHECK_THAT(alias.operand < count() && alias.result < results.size(),
                 "an alias names an operand or result that does not exist");
      CHECK_THAT(!aliased[alias.operand] && !aliased[count() + alias.result],
                 "an operand or result is in two aliases");
      aliased[alias.operand] = aliased[count() + alias.result] = true;
      results[alias.result] = node_.operands[alias.operand].type();
    }
    return Results(results);
  }

  Node& node_;
  std::vector<Requirement>& undecided_;
};

}  // namespace

Status VerifyAndComplete(Node& node, std::vector<Requirement>& undecided) {
  const Status status = NodeChecker(node, undecided).Run();
  if (status.ok()) return status;
  return InvalidArgument(Name(node.op), "(", SpellAll(TypesOf(node.operands)),
                         ") -> ", SpellAll(node.types), ": ", status.message());
}

}  // namespace kcall
