// Checks that nodes obey the constraints that later stages rely on. Messages
// are for the user, since a module from outside is checked here.

#ifndef KCALL_COMPILER_IR_VERIFY_H_
#define KCALL_COMPILER_IR_VERIFY_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "compiler/ir/graph.h"

namespace kcall {

inline constexpr int kMaxRank = 32;
// Of any size, and of any coefficient in one, so that sums cannot overflow.
inline constexpr int64_t kMaxSize = int64_t{1} << 48;
// Stands for a `?` in a type that is not yet complete.
inline constexpr int64_t kUnknownDim = -1;

// As TensorType::ToString, with `?` for kUnknownDim.
std::string Spell(const TensorType& type);

// Whether the product of `factors` is within kMaxSize and short enough to work
// with, even if the factors that are 0 are left out.
bool IsManageable(absl::Span<const Expr> factors);

// Checks the rank and the element count.
absl::Status VerifyLimits(const TensorType& type);

// A relation between sizes that a program needs.
struct Requirement {
  enum class Relation : uint8_t { kEqual, kAtMost };

  Expr left;
  Relation relation = Relation::kEqual;
  Expr right;
  std::string source;  // What needs it.

  // Whether it holds, if that is the same for all values of the symbols.
  std::optional<bool> Decide() const;
  std::string ToString() const;
};

// Checks `node`, but not the nodes in its regions, and fills in each
// kUnknownDim of its types. Adds to `undecided` whatever depends on the values
// of symbols; the node is valid only where those hold.
absl::Status VerifyAndComplete(Node& node, std::vector<Requirement>& undecided);

// Checks the graph's structure and every node, in regions too. What depends on
// the values of symbols is taken to be asserted.
absl::Status Verify(const Graph& graph);

}  // namespace kcall

#endif  // KCALL_COMPILER_IR_VERIFY_H_
