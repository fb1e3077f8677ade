// A flat fusion with transposed inputs, on a CPU. A block is a tile that fits
// in the cache, made of small squares that are transposed in registers.

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "compiler/schedule/emit/sweep.h"
#include "compiler/schedule/schedules.h"
#include "compiler/schedule/tiles.h"

namespace kcall {
namespace {

constexpr int kTileSide = 128;
constexpr int kMaxSquareSide = 8;
// A square's code has the whole fusion once for each of its rows.
constexpr int kMaxSquareCost = 512;

// Swaps the blocks off the diagonal, for each size of block.
Regs TransposeSquare(Regs rows) {
  const int side = static_cast<int>(rows.size());
  for (int block = 1; block < side; block *= 2) {
    std::vector<int> upper(side);
    std::vector<int> lower(side);
    for (int lane = 0; lane < side; ++lane) {
      upper[lane] = (lane & block) == 0 ? lane : side + lane - block;
      lower[lane] = upper[lane] + block;
    }
    for (int row = 0; row < side; ++row) {
      if ((row & block) != 0) continue;
      const Regs pair = {rows[row], rows[row + block]};
      rows[row] = kernel::Permute(pair, upper);
      rows[row + block] = kernel::Permute(pair, lower);
    }
  }
  return rows;
}

void EmitSquare(KernelEmitter& emitter, const Transposition& transposition,
                const Tiles& tiles, const Expr& row, const Expr& column,
                int side) {
  const Expr lane = emitter.indices().Lane(side);
  std::vector<Site> sites;
  for (int i = 0; i < side; ++i) {
    sites.push_back(tiles.SiteAt(row + i, column + lane, side));
  }
  for (const Read& read : transposition.reads) {
    const Expr position = AtPosition(*read.position, tiles.position());
    Regs columns;
    for (int i = 0; i < side; ++i) {
      Site site = tiles.SiteAt(row + lane, column + i, side);
      columns.push_back(Splat(site.Load(read.source, position), side));
    }
    const Regs rows = TransposeSquare(std::move(columns));
    for (int i = 0; i < side; ++i)
      sites[i].Provide(read.source, position, rows[i]);
  }
  for (Site& site : sites) ComputeAndStore(site, tiles.position());
}

}  // namespace

Grid ScheduleCpuTranspose(KernelEmitter& emitter, const Transposition& tile) {
  IndexEmitter& indices = emitter.indices();
  int side = std::min(kMaxSquareSide, emitter.target().vector_bytes /
                                          StreamedWidth(emitter.fusion()));
  while (side > 2 && side * emitter.fusion().cost() > kMaxSquareCost) side /= 2;
  const Tiles tiles(emitter, tile, kTileSide);
  const Expr rows = Min(tiles.rows_left(), kTileSide);
  const Expr columns = Min(tiles.columns_left(), kTileSide);

  indices.For(FloorDiv(rows, side), kTileSide / side, [&](const Expr& i) {
    indices.For(FloorDiv(columns, side), kTileSide / side, [&](const Expr& j) {
      EmitSquare(emitter, tile, tiles, i * side, j * side, side);
    });
  });

  // What the squares leave at the tensor's edges goes one element at a time.
  if (!IsMultipleOf(tile.dims[tile.axis], side) ||
      !IsMultipleOf(tile.dims.back(), side)) {
    indices.For(rows, kTileSide, [&](const Expr& row) {
      const Reg beside_squares =
          indices.Emit(row) < indices.Emit(FloorDiv(rows, side) * side);
      const Expr first = indices.Bind(
          Select(beside_squares, indices.Emit(FloorDiv(columns, side) * side),
                 indices.Emit(0)),
          kTileSide + 1);
      indices.For(columns - first, kTileSide, [&](const Expr& column) {
        Site site = tiles.SiteAt(row, first + column, 1);
        ComputeAndStore(site, tiles.position());
      });
    });
  }
  return {tiles.blocks(), absl::StrCat("transpose: tiles of ", kTileSide,
                                       ", squares of ", side)};
}

}  // namespace kcall
