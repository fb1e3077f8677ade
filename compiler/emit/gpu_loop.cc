// A flat fusion on a GPU: each thread takes a few whole vectors, a multiple
// of a block's width apart, whatever the tensors' shapes.

#include <vector>

#include "compiler/emit/parts/sweep.h"
#include "compiler/emit/schedules.h"

namespace kcall {

void EmitSchedule(KernelEmitter& emitter, const GpuLoopConfig& config) {
  const Fusion& fusion = emitter.fusion();
  IndexEmitter& indices = emitter.indices();
  kernel::Builder& builder = emitter.builder();
  const int threads = config.threads;
  const int lanes = config.lanes;
  const int unroll = config.unroll;

  const Expr elements = emitter.guards().Specialize(fusion.domain.elements);
  const Expr vectors = FloorDiv(elements, lanes);
  // The vectors of a group of `stride` neighbouring blocks alternate.
  const int64_t stride = config.stride;
  const Expr groups = CeilDiv(elements, stride * lanes * unroll * threads);
  const Expr block = emitter.Block(groups * stride);
  // As variables of their own, these two show what a thread's vectors share.
  Expr group = block;
  Expr place = 0;
  if (stride > 1) {
    group = indices.Bind(indices.Emit(FloorDiv(block, stride)), groups);
    place = indices.Bind(indices.Emit(Mod(block, stride)), stride);
  }
  const Expr thread = emitter.Thread(threads);
  const Expr position = indices.NewVariable(fusion.domain.elements);

  // All the loads come first, so that they are in flight together.
  std::vector<Site> sites;
  for (int i = 0; i < unroll; ++i) {
    const Expr vector =
        ((group * unroll + i) * stride + place) * threads + thread;
    Site& site = sites.emplace_back(emitter, lanes);
    site.Bind(position, vector * lanes + indices.Lane(lanes));
    site.Restrict(vectors - 1 - vector);
    for (Value input : fusion.ElementwiseInputs()) site.Load(input, position);
  }
  for (Site& site : sites) ComputeAndStore(site, position);

  // The first block also takes the elements after the last whole vector.
  if (const Expr rest = Mod(elements, lanes); rest != 0) {
    builder.If(indices.Holds(rest - 1 - block * threads - thread), [&] {
      Site site(emitter, 1);
      site.Bind(position, vectors * lanes + thread);
      ComputeAndStore(site, position);
    });
  }
}

}  // namespace kcall
