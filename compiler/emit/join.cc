#include "compiler/emit/join.h"

#include <algorithm>
#include <map>
#include <memory>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace kcall {
namespace {

// Adds `item` to the list unless it is there.
template <typename T>
int PositionOf(const T& item, std::vector<T>& list) {
  const size_t position = std::ranges::find(list, item) - list.begin();
  if (position == list.size()) list.push_back(item);
  return static_cast<int>(position);
}

// Such as "shared 3 x gpu_loop threads=128; 1 x gpu_lines team=32 teams=4".
std::string Summary(const std::map<std::string, int>& schedules) {
  const auto append = [](std::string* text, const auto& entry) {
    absl::StrAppend(text, entry.second, " x ", entry.first);
  };
  return "shared " + absl::StrJoin(schedules, "; ", append);
}

class Joiner {
 public:
  explicit Joiner(absl::Span<const EmittedLaunch> parts) : parts_(parts) {
    for (const EmittedLaunch& part : parts) {
      kernel::Part& arguments = arguments_.emplace_back();
      for (Value buffer : part.buffers) {
        arguments.buffers.push_back(PositionOf(buffer, launch_.buffers));
      }
      for (const Expr& size : part.sizes) {
        arguments.sizes.push_back(PositionOf(size, launch_.sizes));
      }
    }
  }

  JoinedLaunch Run(const std::string& name) && {
    size_t most_variants = 0;
    for (const EmittedLaunch& part : parts_) {
      most_variants = std::max(most_variants, part.variants.size());
    }
    AddVariant(name, Tier::kFirst);
    if (most_variants > 2) AddVariant(name + "_1", Tier::kLastFast);
    if (most_variants > 1) AddVariant(name + "_any", Tier::kFallback);
    for (kernel::Kernel& kernel : kernels_) {
      kernel.size_count = static_cast<int>(launch_.sizes.size());
    }
    return {std::move(launch_), std::move(kernels_)};
  }

 private:
  void AddVariant(const std::string& name, Tier tier) {
    kernel::Kernel kernel{.name = name, .is_fallback = tier == Tier::kFallback};
    for (Value buffer : launch_.buffers) {
      // Only the parts know whether they write it.
      kernel.memories.push_back(std::make_unique<kernel::Memory>(
          kernel::Memory{absl::StrCat("buffer", kernel.memories.size()),
                         kernel::Memory::Space::kGlobal, buffer.dtype()}));
    }
    EmittedVariant joined{.blocks = 0};
    std::map<std::string, int> schedules;
    absl::flat_hash_set<int> distinct;
    for (size_t i = 0; i < parts_.size(); ++i) {
      const EmittedVariant& own = VariantAt(tier, parts_[i]);
      kernel::Part& part = kernel.parts.emplace_back(arguments_[i]);
      part.kernel = own.kernel;
      if (joined.blocks.is_constant()) {
        part.start = joined.blocks.constant();
      } else {
        part.start_size = PositionOf(joined.blocks, launch_.sizes);
      }
      joined.blocks = joined.blocks + Max(own.blocks, 0);
      joined.threads = std::max(joined.threads, own.threads);
      joined.cluster_blocks = own.cluster_blocks;
      if (distinct.insert(own.kernel).second) {
        joined.instructions += own.instructions;
        joined.shared_bytes += own.shared_bytes;
      }
      AddGuards(own, part, joined);
      ++schedules[own.schedule];
    }
    joined.schedule = Summary(schedules);
    kernel.threads = joined.threads;
    kernel.cluster_blocks = joined.cluster_blocks;
    launch_.variants.push_back(std::move(joined));
    kernels_.push_back(std::move(kernel));
  }

  void AddGuards(const EmittedVariant& own, const kernel::Part& part,
                 EmittedVariant& joined) const {
    for (const Expr& guard : own.guards) PositionOf(guard, joined.guards);
    for (size_t i = 0; i < own.alignments.size(); ++i) {
      joined.alignments.resize(launch_.buffers.size(), 1);
      uint32_t& alignment = joined.alignments[part.buffers[i]];
      alignment = std::max(alignment, own.alignments[i]);
    }
  }

  const absl::Span<const EmittedLaunch> parts_;
  std::vector<kernel::Part> arguments_;  // Each part's, in every variant.
  EmittedLaunch launch_;
  std::vector<kernel::Kernel> kernels_;
};

}  // namespace

const EmittedVariant& VariantAt(Tier tier, const EmittedLaunch& part) {
  const size_t count = part.variants.size();
  if (tier == Tier::kFirst || count == 1) return part.variants[0];
  return part.variants[count - (tier == Tier::kLastFast ? 2 : 1)];
}

JoinedLaunch JoinLaunches(absl::Span<const EmittedLaunch> parts,
                          const std::string& name) {
  return Joiner(parts).Run(name);
}

}  // namespace kcall
