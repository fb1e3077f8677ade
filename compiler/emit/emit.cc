#include "compiler/emit/emit.h"

#include <utility>
#include <variant>

#include "compiler/emit/schedules.h"
#include "compiler/kernel/pair_lanes.h"
#include "compiler/schedule/layout.h"

namespace kcall {

EmittedKernel Emit(const Fusion& fusion, const Config& config,
                   const Target& target, const EmitOptions& options,
                   std::string name, std::vector<Expr>& sizes) {
  KernelEmitter emitter(fusion, config, target, options, std::move(name),
                        sizes);
  std::visit([&](const auto& schedule) { EmitSchedule(emitter, schedule); },
             config.schedule);
  EmittedKernel emitted = std::move(emitter).Finish();
  const auto* rows = std::get_if<CpuRowsConfig>(&config.schedule);
  if (rows != nullptr && rows->pairs) {
    kernel::PairLanes(emitted.kernel, PairedLanes(target));
  }
  return emitted;
}

}  // namespace kcall
