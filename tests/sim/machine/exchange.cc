#include "tests/sim/machine/exchange.h"

#include "tests/sim/machine/taint.h"

namespace kcall::sim {
namespace {

// The lanes that have reached one kind of exchange, with their operands.
class Meeting {
 public:
  Meeting(Machine& machine, Warp& warp, const Step& kind)
      : machine_(machine), warp_(warp), kind_(kind) {}

  bool Admits(const Step& step) const {
    return step.op == kind_.op && step.combine == kind_.combine;
  }

  void Add(const Site& site) {
    const auto& [members, value, source, unused] = site.step.operands;
    RequireDefined(machine_, site, members, "a member mask");
    CopyLanes(members_.data(), warp_.Narrow(members), site.lanes);
    CopyLanes(values_.data(), warp_.Narrow(value), site.lanes);
    CopyLanes(sources_.data(), warp_.Narrow(source), site.lanes);
    arrived_ |= site.lanes;
    const Taint taint = TaintOf(warp_, value);
    taint_.lanes |= taint.lanes & site.lanes;
    taint_.derived |= taint.derived & site.lanes;
    if (taint.lanes & site.lanes) taint_.line = taint.line;

    const LaneMask unnamed = site.lanes & LanesWhere([&](int lane) {
                               return !(members_[lane] >> lane & 1);
                             });
    if (unnamed) {
      Fault(machine_, {warp_, site.step, unnamed},
            CUDA_ERROR_ILLEGAL_INSTRUCTION,
            Format("bad member mask: 0x%08x leaves out the thread itself",
                   members_[FirstLane(unnamed)]));
    }
  }

  // The lanes all of whose members have come, with the same mask.
  LaneMask Complete() const {
    LaneMask complete = 0;
    for (LaneMask rest = arrived_; rest;) {
      const LaneMask mask = members_[FirstLane(rest)];
      const LaneMask group =
          rest & LanesWhere([&](int lane) { return members_[lane] == mask; });
      if (group == (mask & warp_.live)) complete |= group;
      rest &= ~group;
    }
    return complete;
  }

  void Compute(LaneMask complete) {
    while (complete) {
      const LaneMask group = members_[FirstLane(complete)] & warp_.live;
      if (kind_.op == Op::kShuffle) Shuffle(group);
      if (kind_.op == Op::kReduce) Reduce(group);
      if (kind_.op == Op::kMatch) Match(group);
      if (kind_.op == Op::kWarpSync && machine_.races) {
        machine_.races->SyncLanes(warp_.index, group, group == warp_.live);
      }
      complete &= ~group;
    }
  }

  void Deliver(const Step& step, LaneMask lanes) {
    CopyLanes(warp_.Narrow(step.result), results_.data(), lanes);
    if (result_taint_.lanes) StartTracking(machine_, warp_);
    SetTaint(warp_, step.result, lanes, result_taint_);
  }

 private:
  // What a lane outside the group gives is undefined, but need not be used.
  void Shuffle(LaneMask group) {
    LaneMask absent = 0;
    for (int lane : LanesOf(group)) {
      const uint32_t source = sources_[lane] < kLanes ? sources_[lane] : lane;
      const bool present = group >> source & 1;
      results_[lane] = present ? values_[source] : kGarbage * 0x0101'0101u;
      absent |= LaneMask{!present} << lane;
      if (!taint_.lanes) continue;
      result_taint_.lanes |= (taint_.lanes >> source & 1) << lane;
      result_taint_.derived |= (taint_.derived >> source & 1) << lane;
      result_taint_.line = taint_.line;
    }
    if (absent && machine_.options.check_uninitialised)
      Spoil(absent, kind_.line);
  }

  void Reduce(LaneMask group) {
    uint32_t total = values_[FirstLane(group)];
    for (int lane : LanesOf(group & (group - 1))) {
      total = kind_.combine(total, values_[lane], 0);
    }
    for (int lane : LanesOf(group)) results_[lane] = total;
    if (taint_.lanes & group) Spoil(group, taint_.line);
  }

  void Match(LaneMask group) {
    for (int lane : LanesOf(group)) {
      results_[lane] = group & LanesWhere([&](int other) {
                         return values_[other] == values_[lane];
                       });
    }
    if (taint_.lanes & group) Spoil(group, taint_.line);
  }

  void Spoil(LaneMask lanes, uint32_t line) {
    result_taint_ = {result_taint_.lanes | lanes, result_taint_.derived | lanes,
                     line};
  }

  Machine& machine_;
  Warp& warp_;
  const Step& kind_;
  LaneMask arrived_ = 0;
  PerLane<uint32_t> members_ = {};
  PerLane<uint32_t> values_ = {};
  PerLane<uint32_t> sources_ = {};
  PerLane<uint32_t> results_ = {};
  Taint taint_;
  Taint result_taint_;
};

bool Resolve(Machine& machine, Warp& warp, const Step& kind) {
  Meeting meeting(machine, warp, kind);
  const auto attends = [&](const Fragment& fragment) {
    return fragment.state == Fragment::kWaiting &&
           meeting.Admits(*fragment.step);
  };
  for (const Fragment& fragment : warp.fragments) {
    if (attends(fragment)) meeting.Add({warp, *fragment.step, fragment.lanes});
  }
  const LaneMask complete = meeting.Complete();
  meeting.Compute(complete);
  for (size_t i = warp.fragments.size(); i-- > 0;) {
    const Fragment fragment = warp.fragments[i];
    const LaneMask served = fragment.lanes & complete;
    if (!served) continue;
    meeting.Deliver(*fragment.step, served);
    warp.fragments[i] = {fragment.step + 1, served};
    if (served == fragment.lanes) continue;
    warp.fragments.push_back(
        {fragment.step, fragment.lanes & ~served, Fragment::kWaiting});
  }
  return complete != 0;
}

}  // namespace

bool TryExchange(Machine& machine, const Site& site) {
  Meeting meeting(machine, site.warp, site.step);
  meeting.Add(site);
  if (meeting.Complete() != site.lanes) return false;
  meeting.Compute(site.lanes);
  meeting.Deliver(site.step, site.lanes);
  return true;
}

bool ResolveExchanges(Machine& machine, Warp& warp) {
  for (const Fragment& fragment : warp.fragments) {
    if (fragment.state == Fragment::kWaiting && IsExchange(fragment.step->op) &&
        Resolve(machine, warp, *fragment.step)) {
      return true;
    }
  }
  return false;
}

}  // namespace kcall::sim
