// Branches, barriers, and the instructions in which a warp's lanes cooperate.

#include <bit>
#include <cstdint>

#include "tests/sim/ptx/decode.h"

namespace kcall::sim {
namespace {

void DecodeBranch(Instruction& in, Builder& b) {
  in.ExpectOperands(1);
  in.Take("uni");
  b.Branch(b.FindLabel(in[0].name));
}

void DecodeIndexedBranch(Instruction& in, Builder& b) {
  in.ExpectOperands(2);
  in.RequireOneOf({"idx"});
  in.Take("uni");
  b.BranchOnGuard();
  const Reg index = b.Read(in[0], kB32);
  uint32_t position = 0;
  for (const std::string_view target : b.FindTable(in[1].name)) {
    const Reg chosen =
        b.Apply(Lanewise([](uint32_t x, uint32_t y) { return x == y; }), index,
                b.Constant(position++));
    Step& branch = b.Emit(Op::kBranch);
    branch.index = b.FindLabel(target);
    branch.operands[0] = chosen;
  }
  b.Emit(Op::kTrap);
}

void DecodeStop(Instruction& in, Builder& b) {
  in.ExpectOperands(0);
  b.Emit(in.opcode() == "exit" ? Op::kExit : Op::kTrap);
}

// fence and membar.
void DecodeFence(Instruction& in, Builder& b) {
  in.ExpectOperands(0);
  in.TakeOneOf({"sc", "acq_rel", "acquire", "release"});
  in.RequireOneOf({"cta", "cluster", "gl", "gpu", "sys"});
  b.Emit(Op::kFence);
}

void DecodeSleep(Instruction& in, Builder& b) {
  in.ExpectOperands(1);
  b.Read(in[0], in.TakeType());
  b.Emit(Op::kNothing);
}

// Launches never overlap here, so there is nothing to wait for or to release.
void DecodeGridDependency(Instruction& in, Builder& b) {
  in.ExpectOperands(0);
  in.RequireOneOf({"wait", "launch_dependents"});
  b.Emit(Op::kNothing);
}

// No profiler counts the events here.
void DecodePerformanceEvent(Instruction& in, Builder& b) {
  in.ExpectOperands(1);
  in.Take("mask");
  b.Read(in[0], kB32);
  b.Emit(Op::kNothing);
}

void DecodeActiveMask(Instruction& in, Builder& b) {
  in.ExpectOperands(1);
  in.RequireOneOf({"b32"});
  b.Emit(Op::kActiveMask).result = b.Destination(in[0], kB32);
}

// Starts an instruction whose last operand names the lanes that take part.
Reg TakeMembers(Instruction& in, Builder& b, size_t operands) {
  in.ExpectOperands(operands);
  in.RequireOneOf({"sync"});
  b.BranchOnGuard();
  return b.Read(in[operands - 1], kB32);
}

Reg Exchange(Builder& b, Op op, Reg members, Reg value, Reg lane = {},
             Combiner combine = nullptr) {
  Step& step = b.Emit(op);
  step.operands = {members, value, lane};
  step.combine = combine;
  step.result = b.Temporary(false);
  return step.result;
}

// Writes `value`, and the predicate that follows it in `d|p`, if any.
template <typename F>
void WritePair(Instruction& in, Builder& b, Reg value, F predicate) {
  if (in[0].kind != Operand::kList) return b.Write(in[0], kB32, value);
  in.Require(in[0].items.size() == 2);
  b.Write(in[0].items[1], kPred, predicate());
  b.Write(in[0].items[0], kB32, value);
}

enum ShuffleMode { kUp, kDown, kButterfly, kIndexed };

// The lane to read, or -1 if it is out of range.
template <ShuffleMode kMode>
int32_t ShuffleSource(int32_t lane, int32_t operand, int32_t bounds) {
  const int32_t segment = bounds >> 8 & 31;
  const int32_t limit = (lane & segment) | (bounds & 31 & ~segment);
  operand &= 31;
  if (kMode == kUp) return lane - operand >= limit ? lane - operand : -1;
  int32_t source = (lane & segment) | (operand & ~segment);
  if (kMode == kDown) source = lane + operand;
  if (kMode == kButterfly) source = lane ^ operand;
  return source <= limit ? source : -1;
}

void DecodeShuffle(Instruction& in, Builder& b) {
  const Reg members = TakeMembers(in, b, 5);
  in.RequireOneOf({"b32"});
  const Operation sources[] = {Lanewise<ShuffleSource<kUp>>(),
                               Lanewise<ShuffleSource<kDown>>(),
                               Lanewise<ShuffleSource<kButterfly>>(),
                               Lanewise<ShuffleSource<kIndexed>>()};
  const Reg source =
      b.Apply(sources[in.RequireOneOf({"up", "down", "bfly", "idx"})],
              b.SpecialValue(Special::kLaneId), b.Read(in[2], kB32),
              b.Read(in[3], kB32));
  const Reg value =
      Exchange(b, Op::kShuffle, members, b.Read(in[1], kB32), source);
  WritePair(in, b, value, [&] {
    return b.Apply(Lanewise([](int32_t lane) { return lane >= 0; }), source);
  });
}

uint64_t Union(uint64_t x, uint64_t y, uint64_t) { return x | y; }

// The lanes of `members` in which `predicate` holds.
Reg Ballot(Builder& b, Reg members, Reg predicate) {
  const Reg bit =
      b.Select(predicate, b.SpecialValue(Special::kLanesEqual), b.Constant(0));
  return Exchange(b, Op::kReduce, members, bit, {}, Union);
}

void DecodeVote(Instruction& in, Builder& b) {
  const Reg members = TakeMembers(in, b, 3);
  const Reg predicate = b.Read(in[1], kPred);
  if (in.Take("ballot")) {
    in.RequireOneOf({"b32"});
    return b.Write(in[0], kB32, Ballot(b, members, predicate));
  }
  in.RequireOneOf({"pred"});
  enum Seen : uint32_t { kFalse = 1, kTrue = 2 };
  const Reg vote = b.Select(predicate, b.Constant(kTrue), b.Constant(kFalse));
  const Reg seen = Exchange(b, Op::kReduce, members, vote, {}, Union);
  const Operation verdicts[] = {
      Lanewise([](uint32_t seen) { return seen == kTrue; }),
      Lanewise([](uint32_t seen) { return seen != kFalse; }),
      Lanewise([](uint32_t seen) { return seen != (kFalse | kTrue); })};
  b.Write(in[0], kPred,
          b.Apply(verdicts[in.RequireOneOf({"all", "any", "uni"})], seen));
}

void DecodeReduce(Instruction& in, Builder& b) {
  const Reg members = TakeMembers(in, b, 3);
  const Type type = in.TakeType();
  in.Require(type.is_integer() && type.bits == 32);
  b.Write(in[0], type,
          Exchange(b, Op::kReduce, members, b.Read(in[1], type), {},
                   TakeCombiner(in, type)));
}

void DecodeMatch(Instruction& in, Builder& b) {
  const Reg members = TakeMembers(in, b, 3);
  const Type type = in.RequireOneOf({"b32", "b64"}) == 0 ? kB32 : kB64;
  const Reg value = b.Read(in[1], type);
  Reg equal = Exchange(b, Op::kMatch, members, ExtractPart(b, value, 32, 0));
  if (type.wide()) {
    equal =
        b.Apply(Lanewise([](uint32_t x, uint32_t y) { return x & y; }), equal,
                Exchange(b, Op::kMatch, members, ExtractPart(b, value, 32, 1)));
  }
  if (in.RequireOneOf({"any", "all"}) == 0) return b.Write(in[0], kB32, equal);
  const Reg all =
      b.Apply(Lanewise([](uint32_t x, uint32_t y) { return x == y; }), equal,
              Ballot(b, members, b.Constant(1)));
  WritePair(in, b, b.Select(all, equal, b.Constant(0)), [&] { return all; });
}

void DecodeElect(Instruction& in, Builder& b) {
  const Reg present = Ballot(b, TakeMembers(in, b, 2), b.Constant(1));
  const Reg leader =
      b.Apply(Lanewise([](uint32_t lanes) { return std::countr_zero(lanes); }),
              present);
  WritePair(in, b, leader, [&] {
    return b.Apply(Lanewise([](uint32_t x, uint32_t y) { return x == y; }),
                   leader, b.SpecialValue(Special::kLaneId));
  });
}

void DecodeClusterBarrier(Instruction& in, Builder& b) {
  in.ExpectOperands(0);
  const bool arrives = in.RequireOneOf({"arrive", "wait"}) == 0;
  Step& step = b.Emit(arrives ? Op::kClusterArrive : Op::kClusterWait);
  step.aligned = in.Take("aligned");
  step.relaxed = arrives && in.Take("relaxed");
  in.Take(arrives ? "release" : "acquire");
}

// A barrier with a predicate counts the threads in which it holds.
void DecodeBlockBarrier(Instruction& in, Builder& b) {
  enum { kSync, kArrive, kReduce };
  enum { kCount, kAll, kAny };
  in.Take("cta");
  const int action = in.RequireOneOf({"sync", "arrive", "red"});
  const bool reduces = action == kReduce;
  const size_t least_operands = reduces ? 3 : 1;
  const bool has_count = in.operand_count() > least_operands;
  in.ExpectOperands(least_operands + (has_count || action == kArrive));
  const int reduction = reduces ? in.RequireOneOf({"popc", "and", "or"}) : -1;

  const Reg barrier = b.Read(in[reduces], kB32);
  const Reg count = has_count ? b.Read(in[reduces + 1], kB32) : Reg{};
  Reg predicate = reduces ? b.Read(in[in.operand_count() - 1], kPred) : Reg{};
  if (reduction == kAll) predicate = b.Not(predicate);
  Step& step = b.Emit(action == kArrive ? Op::kBarrierArrive : Op::kBarrier);
  step.aligned = in.opcode() == "bar" || in.Take("aligned");
  step.operands = {barrier, count, predicate};
  if (!reduces) return;

  Reg result = step.result = b.Temporary(false);
  if (reduction != kCount) {
    result = b.Apply(Lanewise([](uint32_t x) { return x != 0; }), result);
  }
  b.Write(in[0], in.TakeType(), reduction == kAll ? b.Not(result) : result);
}

// bar and barrier.
void DecodeBarrier(Instruction& in, Builder& b) {
  if (in.Take("warp")) {
    Exchange(b, Op::kWarpSync, TakeMembers(in, b, 1), {});
    return;
  }
  b.BranchOnGuard();
  if (in.Take("cluster")) return DecodeClusterBarrier(in, b);
  DecodeBlockBarrier(in, b);
}

constexpr Opcode kOpcodes[] = {
    {"bra", DecodeBranch},
    {"brx", DecodeIndexedBranch},
    {"exit", DecodeStop},
    {"trap", DecodeStop},
    {"fence", DecodeFence},
    {"membar", DecodeFence},
    {"nanosleep", DecodeSleep},
    {"activemask", DecodeActiveMask},
    {"shfl", DecodeShuffle},
    {"vote", DecodeVote},
    {"redux", DecodeReduce},
    {"match", DecodeMatch},
    {"elect", DecodeElect},
    {"bar", DecodeBarrier},
    {"barrier", DecodeBarrier},
    {"griddepcontrol", DecodeGridDependency},
    {"pmevent", DecodePerformanceEvent},
};

}  // namespace

std::span<const Opcode> SyncOpcodes() { return kOpcodes; }

}  // namespace kcall::sim
