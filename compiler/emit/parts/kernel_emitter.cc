#include "compiler/emit/parts/kernel_emitter.h"

#include <algorithm>

#include "absl/strings/str_cat.h"

namespace kcall {

KernelEmitter::KernelEmitter(const Fusion& fusion, const Config& config,
                             const Target& target, const EmitOptions& options,
                             std::string name, std::vector<Expr>& sizes)
    : fusion_(fusion),
      options_(options),
      is_fallback_(config.is_fallback),
      guards_(is_fallback_),
      builder_(std::move(name), target, options.fast_math),
      indices_(builder_, {AssumeNarrowIndices(), options.checked_index_bits},
               guards_, sizes) {
  AddGuards(fusion, config, target, guards_);
  for (const Expr& margin : fusion.stride_guards) guards_.Assume(margin);
  builder_.kernel().is_fallback = is_fallback_;
  for (const Values* values : {&fusion.inputs, &fusion.outputs}) {
    const bool written = values == &fusion.outputs;
    for (int i = 0; i < values->size(); ++i) {
      const Value value = (*values)[i];
      buffers_[value] = builder_.AddMemory(
          {absl::StrCat(written ? "out" : "in", i),
           kernel::Memory::Space::kGlobal, value.dtype(), 0, written});
    }
  }
  for (const CallerBuffer& buffer : fusion.caller_buffers) {
    caller_buffers_[buffers_.at(buffer.value)] = buffer;
  }
}

bool KernelEmitter::AssumeNarrowIndices() {
  if (!target().is_gpu() || is_fallback_) return false;
  // Half of the range is left for the positions of lanes that are masked off.
  const int64_t most = LargestNarrowIndex(options_.checked_index_bits) / 2 + 1;
  for (const Stage& stage : fusion_.stages) {
    for (const Expr& extent : stage.extents) {
      if (!guards_.Assume(most - extent)) return false;
    }
  }
  return guards_.Assume(most - fusion_.domain.elements);
}

Expr KernelEmitter::Block(const Expr& blocks) {
  blocks_ = blocks;
  return indices_.Bind(builder_.BlockId(), blocks);
}

Expr KernelEmitter::Thread(int threads) {
  builder_.kernel().threads = threads;
  return indices_.Bind(builder_.ThreadId(), threads);
}

const kernel::Memory* KernelEmitter::Buffer(Value value) const {
  const auto it = buffers_.find(value);
  return it == buffers_.end() ? nullptr : it->second;
}

const CallerBuffer* KernelEmitter::AsCallerBuffer(
    const kernel::Memory& memory) const {
  const auto it = caller_buffers_.find(&memory);
  return it == caller_buffers_.end() ? nullptr : &it->second;
}

void KernelEmitter::AssumeLongerRows(
    const kernel::Memory& memory,
    absl::FunctionRef<bool(const Strides&)> suffices) {
  Strides& strides = caller_buffers_.at(&memory).strides;
  while (!is_fallback_ && strides.has_gaps() && !suffices(strides)) {
    guards_.Assume(strides.JoinRows());
  }
}

void KernelEmitter::AssumeAlignedRows(const kernel::Memory& memory, int lanes) {
  if (!target().is_gpu()) return;
  const Strides& strides = caller_buffers_.at(&memory).strides;
  lanes = std::clamp(target().vector_bytes / ByteWidth(memory.dtype), 1, lanes);
  while (!IsMultipleOf(guards_.Specialize(strides.row()), lanes)) lanes /= 2;
  for (const Expr& stride : strides.outer()) {
    guards_.AssumeMultiple(stride, lanes);
  }
}

void KernelEmitter::IssueLoads(const Values& inputs) {
  if (target().family != Target::Family::kCuda) return;
  for (Value input : inputs) buffers_.at(input)->loads_early = true;
  builder_.Append({kernel::Opcode::kIssueLoads});
}

const kernel::Memory* KernelEmitter::AddScratch(kernel::Memory::Space space,
                                                DType dtype, int64_t elements) {
  const size_t number = builder_.kernel().memories.size() - buffers_.size();
  return builder_.AddMemory(
      {absl::StrCat("scratch", number), space, dtype, elements, true});
}

std::vector<const kernel::Memory*> KernelEmitter::AddExchangeBuffers(
    absl::Span<const std::pair<DType, int64_t>> wanted) {
  const int64_t plenty = std::min<int64_t>(target().max_shared_bytes,
                                           kernel::kMaxStaticSharedBytes) /
                         2;
  std::vector<const kernel::Memory*> spare;
  if (kernel::SharedBytes(builder_.kernel()) > plenty)
    spare = exchange_buffers_;
  if (!spare.empty()) builder_.Barrier();

  std::vector<const kernel::Memory*> chosen;
  for (const auto& size : wanted) {
    const auto it = std::ranges::find(spare, size, [](const auto* memory) {
      return std::pair(memory->dtype, memory->elements);
    });
    if (it == spare.end()) {
      chosen.push_back(exchange_buffers_.emplace_back(
          AddScratch(kernel::Memory::Space::kShared, size.first, size.second)));
    } else {
      chosen.push_back(*it);
      spare.erase(it);
      has_reused_ = true;
    }
  }
  return chosen;
}

Reg KernelEmitter::IsNontemporal(Value output) const {
  const auto it = nontemporal_.find(output);
  return it == nontemporal_.end() ? Reg() : it->second;
}

void KernelEmitter::Prefetch(const kernel::Access& access) {
  const int line = kCacheLineBytes / ByteWidth(access.memory->dtype);
  for (int i = 0; i < access.lanes; i += line) {
    // What follows a partial vector may be another row, which is not needed.
    const bool may_be_off = i > 0 && access.mask && access.mask.lanes() > 1;
    builder_.If(may_be_off ? Lanes(access.mask, i, 1) : Reg(),
                [&] { builder_.Prefetch(*access.memory, access.index + i); });
  }
}

void KernelEmitter::CheckBounds(const kernel::Access& access) {
  if (options_.checked_index_bits == 0) return;
  Expr elements = access.memory->elements;
  for (const auto& [value, memory] : buffers_) {
    if (memory == access.memory) elements = value.type().elements();
  }
  if (const CallerBuffer* buffer = AsCallerBuffer(*access.memory)) {
    elements = buffer->strides.Span();
  }
  Reg index = Convert(access.index, DType::kI64);
  if (index.lanes() == 1) {
    index = index + builder_.LaneIndex({DType::kI64, access.lanes});
  }
  const Reg end = indices_.Emit(elements, DType::kI64);
  const Reg negative = index < 0;
  builder_.If(AnyLane(Both(access.mask, negative | (index >= end))),
              [&] { builder_.Append({kernel::Opcode::kTrap}); });
}

int KernelEmitter::AssumeAligned(const kernel::Memory& memory,
                                 const Expr& position, int lanes) {
  const int width = ByteWidth(memory.dtype);
  const bool global = memory.space == kernel::Memory::Space::kGlobal;
  // A CPU's vector accesses take any address.
  if (global && (!target().is_gpu() || is_fallback_)) return width;
  lanes = std::clamp(target().vector_bytes / width, 1, lanes);
  while (!IsMultipleOf(position, lanes)) lanes /= 2;
  if (global && lanes > 1) {
    const auto& memories = builder_.kernel().memories;
    const auto it = std::ranges::find(memories, &memory,
                                      [](const auto& m) { return m.get(); });
    alignments_.resize(buffers_.size(), 1);
    uint32_t& alignment = alignments_[it - memories.begin()];
    alignment = std::max<uint32_t>(alignment, lanes * width);
  }
  return lanes * width;
}

EmittedKernel KernelEmitter::Finish() && {
  builder_.kernel().has_multiprocessor =
      target().is_gpu() &&
      (IsNonNegative(target().multiprocessors - blocks_) ||
       2 * kernel::SharedBytes(builder_.kernel()) > target().max_shared_bytes);
  return {std::move(builder_).Finish(), blocks_, guards_.margins(),
          alignments_};
}

}  // namespace kcall
