kcall_library(kcall_passes
  SOURCES
    argmax.cc
    canonicalize.cc
    control_flow.cc
    decompose.cc
    fold_elementwise.cc
    fold_movement.cc
    fold_scalars.cc
    reducers.cc
    reorder_reductions.cc
    scans.cc
    simplify.cc
    split_reductions.cc
  DEPS kcall_ir)
