// Makes one GPU launch of several, by dividing its blocks between their
// kernels.

#ifndef KCALL_COMPILER_EMIT_JOIN_H_
#define KCALL_COMPILER_EMIT_JOIN_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/types/span.h"
#include "compiler/emit/variants.h"

namespace kcall {

// A joined launch has a variant for each of these, in which all its parts take
// their first variant, their last fast one, or their fallback.
enum class Tier : uint8_t { kFirst, kLastFast, kFallback };
inline constexpr Tier kTiers[] = {Tier::kFirst, Tier::kLastFast,
                                  Tier::kFallback};

const EmittedVariant& VariantAt(Tier tier, const EmittedLaunch& part);

struct JoinedLaunch {
  EmittedLaunch launch;  // Its variants do not yet name their kernels.
  std::vector<kernel::Kernel> kernels;  // One for each variant.
};

// See KernelSet::Join.
JoinedLaunch JoinLaunches(absl::Span<const EmittedLaunch> parts,
                          const std::string& name);

}  // namespace kcall

#endif  // KCALL_COMPILER_EMIT_JOIN_H_
