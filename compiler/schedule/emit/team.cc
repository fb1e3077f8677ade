#include "compiler/schedule/emit/team.h"

#include <algorithm>

namespace kcall {

using kernel::Memory;

class Team::Exchange {
 public:
  // `writer` is the member of each run whose values count.
  Exchange(const Team& team, const Regs& values, int span, int writer)
      : team_(team), emitter_(team.emitter_), span_(span) {
    kernel::Builder& builder = emitter_.builder();
    const int slots = builder.kernel().threads / span;
    std::vector<std::pair<DType, int64_t>> sizes;
    for (Reg value : values)
      sizes.emplace_back(value.dtype(), slots * value.lanes());
    for (const Memory* memory : emitter_.AddMailboxes(sizes)) {
      const int all_lanes = static_cast<int>(memory->elements / slots);
      // Wider than one access, neighbouring threads would share banks.
      const int lanes = std::min(
          all_lanes, emitter_.target().vector_bytes / ByteWidth(memory->dtype));
      planes_.push_back({memory, lanes, all_lanes / lanes});
    }
    const Expr place = Mod(team.member(), span) - writer;
    builder.If(emitter_.indices().Holds(writer == 0 ? -place : place), [&] {
      for (int i = 0; i < values.size(); ++i) {
        const Planes& planes = planes_[i];
        for (int plane = 0; plane < planes.count; ++plane) {
          builder.Store(Locate(planes, plane, FloorDiv(team.member(), span)),
                        Lanes(values[i], plane * planes.lanes, planes.lanes));
        }
      }
    });
    builder.Barrier();
  }

  Regs Read(const Expr& run) const {
    Regs values;
    for (const Planes& planes : planes_) {
      Regs parts;
      for (int plane = 0; plane < planes.count; ++plane) {
        parts.push_back(emitter_.builder().Load(Locate(planes, plane, run)));
      }
      values.push_back(kernel::Concatenate(std::move(parts)));
    }
    return values;
  }

  // Keeps the next iteration's writes from overtaking this one's reads.
  void Release() const {
    if (team_.repeats_) emitter_.builder().Barrier();
  }

 private:
  struct Planes {
    const Memory* memory;
    int lanes;
    int count;
  };

  kernel::Access Locate(const Planes& planes, int plane,
                        const Expr& run) const {
    const auto [size, stride, blocks] = team_.layout_;
    const Expr group = FloorDiv(team_.thread_, size * stride);
    const Expr slot =
        (group * (size / span_) + run) * stride + Mod(team_.thread_, stride);
    const Expr position =
        plane * (planes.memory->elements / planes.count) + slot * planes.lanes;
    return {planes.memory, emitter_.indices().Emit(position, DType::kI32),
            planes.lanes, Reg(),
            emitter_.AssumeAligned(*planes.memory, position, planes.lanes)};
  }

  const Team& team_;
  KernelEmitter& emitter_;
  int span_;
  std::vector<Planes> planes_;
};

Team::Team(KernelEmitter& emitter, Layout layout, Expr thread, bool repeats)
    : emitter_(emitter),
      layout_(layout),
      thread_(std::move(thread)),
      repeats_(repeats) {}

Expr Team::member() const {
  return Mod(FloorDiv(thread_, layout_.stride), layout_.size);
}

int Team::members_in_warp() const {
  return std::clamp(emitter_.target().warp_size / layout_.stride, 1,
                    layout_.size);
}

Reg Team::lane() const {
  return emitter_.indices().Emit(Mod(thread_, emitter_.target().warp_size),
                                 DType::kI32);
}

Regs Team::ShuffleFrom(const Regs& values, Reg lane) const {
  return Map(values, [&](Reg value) { return Shuffle(value, lane); });
}

Regs Team::Reduce(const Reducer& reducer, Regs values) const {
  int span = 1;
  for (; span < members_in_warp(); span *= 2) {
    values = reducer.Combine(
        values, ShuffleFrom(values, lane() ^ (span * layout_.stride)));
  }
  while (span < layout_.size) {
    const int radix = std::min(kRadix, layout_.size / span);
    const Exchange exchange(*this, values, span, 0);
    const Expr first = FloorDiv(member(), span * radix) * radix;
    values = exchange.Read(first);
    for (int run = 1; run < radix; ++run) {
      values = reducer.Combine(values, exchange.Read(first + run));
    }
    exchange.Release();
    span *= radix;
  }
  return layout_.blocks > 1 ? ReduceCluster(reducer, values) : values;
}

Regs Team::ReduceCluster(const Reducer& reducer, const Regs& values) const {
  kernel::Builder& builder = emitter_.builder();
  const Reg zero = builder.Int(DType::kI32, 0);
  std::vector<const Memory*> slots;
  for (Reg value : values) {
    slots.push_back(
        emitter_.AddScratch(Memory::Space::kShared, value.dtype(), 1));
  }
  builder.If(emitter_.indices().Holds(-thread_), [&] {
    for (int i = 0; i < values.size(); ++i) {
      builder.Store({slots[i], zero}, values[i]);
    }
  });
  builder.ClusterBarrier();
  const Reg block = lane() & (layout_.blocks - 1);
  Regs totals;
  for (const Memory* slot : slots) {
    totals.push_back(
        builder.Append({.opcode = kernel::Opcode::kClusterLoad,
                        .type = {slot->dtype},
                        .operands = {zero.instruction(), block.instruction()},
                        .memory = slot,
                        .alignment = ByteWidth(slot->dtype)}));
  }
  if (repeats_) builder.ClusterBarrier();
  return Team(emitter_, {layout_.blocks}, thread_, false)
      .Reduce(reducer, totals);
}

Regs Team::Scan(const Accumulator& carry, const Regs& values) const {
  const Reducer& reducer = carry.reducer();
  IndexEmitter& indices = emitter_.indices();
  const int span = members_in_warp();
  const Expr place = Mod(member(), span);
  const auto from_before = [&](const Regs& regs, int distance) {
    return ShuffleFrom(regs,
                       (lane() - distance) & (emitter_.target().warp_size - 1));
  };

  Regs in_warp = values;
  for (int distance = 1; distance < span; distance *= 2) {
    in_warp = Select(indices.Holds(place - distance),
                     reducer.Combine(from_before(in_warp, distance), in_warp),
                     in_warp);
  }
  Regs before = carry.Get();
  if (span == layout_.size) {
    carry.Add(span == 1 ? in_warp : ShuffleFrom(in_warp, lane() | (span - 1)));
  } else {
    const Exchange exchange(*this, in_warp, span, span - 1);
    for (int warp = 0; warp < layout_.size / span; ++warp) {
      before =
          Select(indices.Holds(member() - warp * span), carry.Get(), before);
      carry.Add(exchange.Read(warp));
    }
    // A scan's steps may be a loop even where the team's reductions are not.
    emitter_.builder().Barrier();
  }
  if (span == 1) return before;
  return Select(indices.Holds(place - 1),
                reducer.Combine(before, from_before(in_warp, 1)), before);
}

}  // namespace kcall
