// Compiles standard input to a .kx, with the given configs in place of those
// that are chosen. It is how the kit's tuning step tries candidates.
//
//   compile_with_configs TARGET OUTPUT [CONFIG]...
//
// The configs are for the fusions in order, and an empty one keeps the choice.
// For each fusion it prints the number of its sweeps, whether every config must
// give the same bits, and the config. The exit status is 3 if one is not legal
// or does not fit.

#include <algorithm>
#include <cstddef>
#include <iostream>
#include <iterator>
#include <span>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "absl/strings/match.h"
#include "compiler/driver/compile.h"
#include "compiler/driver/package.h"
#include "compiler/schedule/check.h"
#include "compiler/schedule/choose.h"
#include "support/file.h"
#include "support/status.h"

namespace kcall {
namespace {

// A shared launch lists its parts, as in "shared 3 x CONFIG; 1 x CONFIG".
bool HasConfig(const Variant& variant, const std::string& config) {
  return variant.schedule == config ||
         absl::StrContains(variant.schedule + ";", " x " + config + ";");
}

class ForcedConfigs {
 public:
  explicit ForcedConfigs(std::span<char*> texts) : texts_(texts) {}

  std::vector<Config> For(const Fusion& fusion, const Target& target,
                          const Tuning& tuning) {
    std::vector<Config> configs = Choose(fusion, target, tuning);
    const size_t index = fusions_++;
    if (index < texts_.size() && *texts_[index] != '\0') {
      const absl::StatusOr<Config> forced = ParseConfig(texts_[index]);
      parse_status_.Update(forced.status());
      if (!forced.ok()) return configs;
      // The pipeline checks it too, and gives the reason.
      is_refused_ |= !Check(fusion, *forced, target).ok();
      forced_.push_back(ToString(*forced));
      configs = {*forced, configs.back()};  // The last needs no guard.
    }
    std::cout << fusion.sweeps() << " " << HasFixedOrder(fusion) << " "
              << ToString(configs.front()) << "\n";
    return configs;
  }

  // A variant that needs too much shared memory is dropped without a word.
  absl::Status CheckKept(const Plan& plan) {
    for (const std::string& text : forced_) {
      const auto has_it = [&](const Step& step) {
        const auto* launch = std::get_if<Launch>(&step.action);
        return launch && HasConfig(launch->variants.front(), text);
      };
      if (std::ranges::any_of(plan.steps, has_it)) continue;
      is_refused_ = true;
      return InvalidArgument("no launch has kept '", text, "'");
    }
    return absl::OkStatus();
  }

  const absl::Status& parse_status() const { return parse_status_; }
  bool is_refused() const { return is_refused_; }

 private:
  std::span<char*> texts_;
  size_t fusions_ = 0;
  std::vector<std::string> forced_;
  absl::Status parse_status_;
  bool is_refused_ = false;
};

absl::Status Run(const std::string& target_name, const std::string& output,
                 ForcedConfigs& configs) {
  KCALL_ASSIGN_OR_RETURN(const Target target, ParseTarget(target_name));
  const std::string source(std::istreambuf_iterator<char>(std::cin), {});
  const auto choose = [&](const auto&... arguments) {
    return configs.For(arguments...);
  };
  KCALL_ASSIGN_OR_RETURN(
      Artifact artifact,
      Compile(source, {.targets = {target}}, {.choose = choose}));
  KCALL_RETURN_IF_ERROR(configs.parse_status());
  KCALL_RETURN_IF_ERROR(configs.CheckKept(artifact.executables.front().plan));
  KCALL_ASSIGN_OR_RETURN(const std::string file,
                         Package(std::move(artifact), FileKind::kKx));
  return WriteFile(output, file);
}

}  // namespace
}  // namespace kcall

int main(int argc, char** argv) {
  if (argc < 3) {
    std::cerr << "usage: compile_with_configs TARGET OUTPUT [CONFIG]...\n";
    return 2;
  }
  kcall::ForcedConfigs configs(std::span(argv, argc).subspan(3));
  const absl::Status status = kcall::Run(argv[1], argv[2], configs);
  if (!status.ok()) std::cerr << status.message() << "\n";
  return status.ok() ? 0 : configs.is_refused() ? 3 : 1;
}
