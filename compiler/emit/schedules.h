// Each of these writes a whole kernel, and has a file of its own.

#ifndef KCALL_COMPILER_EMIT_SCHEDULES_H_
#define KCALL_COMPILER_EMIT_SCHEDULES_H_

#include "compiler/emit/parts/kernel_emitter.h"
#include "compiler/schedule/config.h"

namespace kcall {

void EmitSchedule(KernelEmitter& emitter, const GpuLoopConfig& config);
void EmitSchedule(KernelEmitter& emitter, const GpuTransposeConfig& config);
void EmitSchedule(KernelEmitter& emitter, const GpuLinesConfig& config);
void EmitSchedule(KernelEmitter& emitter, const CpuRowsConfig& config);
void EmitSchedule(KernelEmitter& emitter, const CpuTuplesConfig& config);
void EmitSchedule(KernelEmitter& emitter, const CpuTransposeConfig& config);
void EmitSchedule(KernelEmitter& emitter, const StripsConfig& config);
void EmitSchedule(KernelEmitter& emitter, const UpdateConfig& config);
void EmitSchedule(KernelEmitter& emitter, const RunsConfig& config);
void EmitSchedule(KernelEmitter& emitter, const SortedRowsConfig& config);
void EmitSchedule(KernelEmitter& emitter, const TallyConfig& config);
void EmitSchedule(KernelEmitter& emitter, const MergeConfig& config);
void EmitSchedule(KernelEmitter& emitter, const WhileConfig& config);
void EmitSchedule(KernelEmitter& emitter, const CpuProductConfig& config);
void EmitSchedule(KernelEmitter& emitter, const CpuStreamsConfig& config);
void EmitSchedule(KernelEmitter& emitter, const GpuProductConfig& config);

}  // namespace kcall

#endif  // KCALL_COMPILER_EMIT_SCHEDULES_H_
