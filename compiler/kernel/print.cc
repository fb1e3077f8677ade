// Kernels as text, for dumps, errors and tests. Nothing reads it back.

#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "compiler/kernel/kernel.h"

namespace kcall::kernel {
namespace {

absl::string_view Name(Opcode opcode) {
  switch (opcode) {
      // clang-format off
    case Opcode::kConstant:          return "constant";
    case Opcode::kSize:              return "size";
    case Opcode::kBlockId:           return "block_id";
    case Opcode::kThreadId:          return "thread_id";
    case Opcode::kLaneIndex:         return "lane_index";
    case Opcode::kAdd:               return "add";
    case Opcode::kSub:               return "sub";
    case Opcode::kMul:               return "mul";
    case Opcode::kDiv:               return "div";
    case Opcode::kRem:               return "rem";
    case Opcode::kMin:               return "min";
    case Opcode::kMax:               return "max";
    case Opcode::kAnd:               return "and";
    case Opcode::kOr:                return "or";
    case Opcode::kXor:               return "xor";
    case Opcode::kShl:               return "shl";
    case Opcode::kShr:               return "shr";
    case Opcode::kPopcount:          return "popcount";
    case Opcode::kCountLeadingZeros: return "count_leading_zeros";
    case Opcode::kNeg:               return "neg";
    case Opcode::kAbs:               return "abs";
    case Opcode::kCopySign:          return "copy_sign";
    case Opcode::kFma:               return "fma";
    case Opcode::kSqrt:              return "sqrt";
    case Opcode::kFloor:             return "floor";
    case Opcode::kCeil:              return "ceil";
    case Opcode::kTrunc:             return "trunc";
    case Opcode::kRoundEven:         return "round_even";
    case Opcode::kScale:             return "scale";
    case Opcode::kCall:              return "call";
    case Opcode::kCompare:           return "compare";
    case Opcode::kSelect:            return "select";
    case Opcode::kAnyLane:           return "any_lane";
    case Opcode::kConvert:           return "convert";
    case Opcode::kBitcast:           return "bitcast";
    case Opcode::kSplat:             return "splat";
    case Opcode::kPermute:           return "permute";
    case Opcode::kLoad:              return "load";
    case Opcode::kStore:             return "store";
    case Opcode::kNontemporalStore:  return "nontemporal_store";
    case Opcode::kPrefetch:          return "prefetch";
    case Opcode::kVariable:          return "variable";
    case Opcode::kRead:              return "read";
    case Opcode::kWrite:             return "write";
    case Opcode::kFor:               return "for";
    case Opcode::kRepeat:            return "repeat";
    case Opcode::kIf:                return "if";
    case Opcode::kTrap:              return "trap";
    case Opcode::kPairDot:           return "pair_dot";
    case Opcode::kIssueLoads:        return "issue_loads";
    case Opcode::kBarrier:           return "barrier";
    case Opcode::kClusterBarrier:    return "cluster_barrier";
    case Opcode::kClusterArrive:     return "cluster_arrive";
    case Opcode::kClusterWait:       return "cluster_wait";
    case Opcode::kShuffle:           return "shuffle";
    case Opcode::kClusterLoad:       return "cluster_load";
    case Opcode::kMatrixLoad:        return "matrix_load";
    case Opcode::kMatrixMultiply:    return "matrix_multiply";
      // clang-format on
  }
  return "";
}

bool HasValue(Opcode opcode) {
  return opcode != Opcode::kStore && opcode != Opcode::kWrite &&
         opcode != Opcode::kRepeat && opcode != Opcode::kIf &&
         opcode != Opcode::kBarrier && opcode != Opcode::kClusterBarrier &&
         opcode != Opcode::kClusterArrive && opcode != Opcode::kClusterWait &&
         opcode != Opcode::kPrefetch && opcode != Opcode::kNontemporalStore &&
         opcode != Opcode::kTrap && opcode != Opcode::kIssueLoads;
}

// What the opcode alone does not say, such as the memory or the comparison.
std::string Detail(const Instruction& x) {
  if (x.memory) {
    return absl::StrCat(" ", x.memory->name, "@", x.alignment,
                        x.number == 1 ? " transposed" : "");
  }
  switch (x.opcode) {
    case Opcode::kConstant:
      return " " + x.constant.ToString();
    case Opcode::kSize:
      return absl::StrCat(" ", x.number);
    case Opcode::kCall:
      return absl::StrCat(" ", Name(x.function));
    case Opcode::kCompare:
      return absl::StrCat(" ", Name(x.comparison));
    case Opcode::kPermute:
      return absl::StrCat(" [", absl::StrJoin(x.permutation, ","), "]");
    default:
      return x.no_wrap ? " no_wrap" : "";
  }
}

void PrintBlock(const Block& block, int depth, std::string& text) {
  const std::string indent(2 * depth, ' ');
  for (const auto& x : block) {
    if (x->opcode == Opcode::kConstant) continue;  // Shown where it is used.
    absl::StrAppend(&text, indent, ToString(*x), "\n");
    PrintBlock(x->body, depth + 1, text);
    if (!x->otherwise.empty()) absl::StrAppend(&text, indent, "else\n");
    PrintBlock(x->otherwise, depth + 1, text);
  }
}

std::string Declaration(const Memory& memory) {
  if (memory.space == Memory::Space::kGlobal) {
    return absl::StrCat(memory.written ? "output " : "input ", memory.name,
                        ": ", Name(memory.dtype), "[]");
  }
  return absl::StrCat(
      memory.space == Memory::Space::kShared ? "shared " : "local ",
      memory.name, ": ", Name(memory.dtype), "[", memory.elements, "]");
}

}  // namespace

std::string ToString(const Instruction& x) {
  std::string text;
  if (HasValue(x.opcode)) {
    absl::StrAppend(&text, "%", x.id, ": ", Name(x.type.dtype));
    if (x.type.lanes > 1) absl::StrAppend(&text, "x", x.type.lanes);
    text += " = ";
  }
  absl::StrAppend(&text, Name(x.opcode), Detail(x));
  const char* separator = " ";
  for (const Instruction* operand : x.operands) {
    absl::StrAppend(&text, separator,
                    operand->opcode == Opcode::kConstant
                        ? operand->constant.ToString()
                        : absl::StrCat("%", operand->id));
    separator = ", ";
  }
  return text;
}

std::string ToString(const Kernel& kernel) {
  std::string text = "kernel " + kernel.name;
  if (kernel.threads > 1) absl::StrAppend(&text, " threads=", kernel.threads);
  if (kernel.cluster_blocks > 1) {
    absl::StrAppend(&text, " cluster=", kernel.cluster_blocks);
  }
  text += kernel.is_fallback ? " fallback\n" : "\n";
  for (const auto& memory : kernel.memories) {
    absl::StrAppend(&text, "  ", Declaration(*memory), "\n");
  }
  for (const Part& part : kernel.parts) {
    absl::StrAppend(&text, "  from ", part.start_size < 0 ? "block " : "size ",
                    part.start_size < 0 ? part.start : part.start_size,
                    ": kernel #", part.kernel, " on buffers (",
                    absl::StrJoin(part.buffers, ", "), ") and sizes (",
                    absl::StrJoin(part.sizes, ", "), ")\n");
  }
  PrintBlock(kernel.body, 1, text);
  return text;
}

}  // namespace kcall::kernel
