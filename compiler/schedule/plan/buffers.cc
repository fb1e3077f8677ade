#include "compiler/schedule/plan/buffers.h"

#include <algorithm>

namespace kcall {
namespace {

// Only the slots freed last are looked at: they are also the warmest.
constexpr int kMaxSlotsSearched = 32;

}  // namespace

Buffers::Buffers(Tables& tables, Plan& plan) : tables_(tables), plan_(plan) {
  plan_.workspace_bytes = tables_.Size(0);
}

BufferId Buffers::Add(Buffer::Kind kind, uint32_t position, const Expr& bytes) {
  plan_.buffers.push_back({kind, position, tables_.Size(bytes)});
  return static_cast<BufferId>(plan_.buffers.size() - 1);
}

BufferId Buffers::Port(Buffer::Kind kind, int number, const Expr& bytes) {
  return Add(kind, number, bytes);
}

BufferId Buffers::Constant(const std::string& bytes) {
  return Add(Buffer::Kind::kConstant, tables_.Size(tables_.Constant(bytes)),
             static_cast<int64_t>(bytes.size()));
}

BufferId Buffers::Allocate(const Expr& bytes) {
  const Expr padded = CeilDiv(bytes, kBufferAlignment) * kBufferAlignment;
  auto best = free_.end();
  const auto searched = std::min<ptrdiff_t>(free_.size(), kMaxSlotsSearched);
  for (auto it = free_.end() - searched; it != free_.end(); ++it) {
    if (IsNonNegative(it->bytes - padded) &&
        (best == free_.end() || IsNonNegative(best->bytes - it->bytes))) {
      best = it;
    }
  }
  Slot slot{workspace_bytes_, padded};
  if (best != free_.end()) {
    slot = *best;
    free_.erase(best);
  } else {
    workspace_bytes_ = workspace_bytes_ + padded;
    plan_.workspace_bytes = tables_.Size(workspace_bytes_);
  }
  const BufferId id =
      Add(Buffer::Kind::kWorkspace, tables_.Size(slot.offset), bytes);
  taken_[id] = slot;
  return id;
}

void Buffers::Release(BufferId id) {
  free_.push_back(std::move(taken_.extract(id).mapped()));
}

}  // namespace kcall
