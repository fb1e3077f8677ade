// Configs for cpu_rows, cpu_tuples, cpu_transpose and strips on a CPU. Its
// vectors take any address and its indices have 64 bits, so a launch needs a
// second variant only if the first bounds a row's length.

#include <algorithm>
#include <optional>

#include "compiler/schedule/choosers.h"
#include "compiler/schedule/rounding.h"
#include "compiler/schedule/tuples.h"

namespace kcall {
namespace {

// Narrow types are computed in 32-bit lanes.
int LanesInRegister(const Target& target, int element_bytes) {
  return target.vector_bytes / std::max(element_bytes, 4);
}

bool MayMoveMoreThan(const Fusion& fusion, int64_t bytes) {
  return !IsNonNegative(bytes - fusion.bytes());
}

bool WantsPrefetch(const Problem& problem) {
  const Tuning& tuning = problem.tuning;
  return MayMoveMoreThan(problem.fusion,
                         tuning.Threshold(tuning.cpu.prefetch_from_bytes));
}

bool HasGaps(const Fusion& fusion) {
  return std::ranges::any_of(fusion.caller_buffers, [](const auto& buffer) {
    return buffer.strides.has_gaps();
  });
}

int64_t ChooseNontemporalFrom(const Problem& problem) {
  const int64_t bytes =
      problem.tuning.Threshold(problem.tuning.cpu.nontemporal_from_bytes);
  return problem.target.has_nontemporal_stores &&
                 MayMoveMoreThan(problem.fusion, bytes - 1)
             ? bytes
             : 0;
}

int64_t ChoosePiece(const Problem& problem) {
  const Domain& domain = problem.fusion.domain;
  if (!domain.is_flat() && domain.lines().has_rows()) return 0;
  const CpuTuning& tuning = problem.tuning.cpu;
  const int64_t most = problem.tuning.Threshold(
      domain.is_flat() ? tuning.block_elements : tuning.block_columns);
  return RoundUp(most, kMaxCpuLanes);
}

// While the costliest sweep computes, the memory is free to fetch what the next
// row's first sweep will read.
void ChoosePrefetch(const Problem& problem,
                    const std::vector<SweepStages>& sweeps,
                    CpuRowsConfig& config) {
  const CpuTuning& tuning = problem.tuning.cpu;
  const SweepStages& costliest =
      *std::ranges::max_element(sweeps, {}, &SweepStages::cost);
  const bool revisits = RevisitsLine(sweeps);
  const bool pays = config.height == 1 &&
                    (revisits || costliest.cost > tuning.cheap_loop_cost);
  // The processor's own prefetching loses its way at each gap.
  if (WantsPrefetch(problem) && (pays || HasGaps(problem.fusion))) {
    config.prefetch_sweep = costliest.number;
    config.prefetch_bytes =
        revisits ? 0 : tuning.prefetch_distance_bytes * config.height;
  }
}

// The order of each column's sum is the same for any height.
int ChooseHeight(const Problem& problem, const Expr& length) {
  const Fusion& fusion = problem.fusion;
  const CpuTuning& tuning = problem.tuning.cpu;
  const Domain& domain = fusion.domain;
  if (domain.space || !domain.chunking || domain.lines().has_rows() ||
      fusion.cost() * tuning.vector_registers * tuning.rows_at_once >
          tuning.max_unrolled_cost) {
    return 1;
  }
  const bool pays =
      !MayMoveMoreThan(fusion, tuning.cached_bytes) ||
      IsNonNegative(length * problem.element_bytes() - tuning.long_row_bytes);
  return pays ? tuning.rows_at_once : 1;
}

// Pairs save work on each bf16 that is loaded or stored, and cost a permute for
// any other element.
bool WantsPairs(const Problem& problem, const CpuRowsConfig& config) {
  const Fusion& fusion = problem.fusion;
  if (std::ranges::min(config.lanes) < PairedLanes(problem.target)) {
    return false;
  }
  int paired = 0;
  int permuted = 0;
  const auto count = [&](Value value) {
    ++(value.dtype() == DType::kBF16 ? paired : permuted);
  };
  std::ranges::for_each(fusion.ElementwiseInputs(), count);
  for (const Stage& stage : fusion.stages) {
    const Node& node = *stage.node;
    // A reducer of several values takes one register at a time.
    if (node.types.size() > 1) return false;
    if (stage.kind == Stage::Kind::kPartialReduce) {
      permuted += !SpaceOf(node).has_rows() && config.height == 1 ? 2 : 0;
    } else if (!stage.has_line_results() && fusion.IsOutput(node.result())) {
      count(node.result());
    }
  }
  // A row that is swept again is loaded again.
  return paired > 0 && paired * std::max(fusion.sweeps() - 1, 1) >= permuted;
}

// Whether rows of `length` tuples keep most lanes busy.
bool FillsVectors(const Problem& problem, int size, const Expr& length,
                  int lanes) {
  const int64_t tuples = problem.Guess(length);
  if (2 * tuples <= lanes) return false;
  const bool could_be_one_tuple =
      length.is_constant() && tuples * size <= kLargestTuple &&
      length * size != problem.fusion.domain.elements;
  if (!could_be_one_tuple) return true;
  // Each piece is computed for the whole vector. Without mask registers a
  // partial vector takes several moves, so there should be a whole one too.
  return 2 * tuples > lanes * PiecesInRow(problem.fusion, size, length) &&
         (problem.target.has_mask_registers || tuples >= lanes);
}

}  // namespace

int ChooseCpuLanes(const Problem& problem, int cost, const Expr& length) {
  const CpuTuning& tuning = problem.tuning.cpu;
  const std::optional<int> scan_width = problem.fusion.domain.scan_width;
  const int width = scan_width.value_or(problem.element_bytes());
  int registers = tuning.vector_registers;
  if (problem.fusion.Has(Stage::Kind::kScan)) {
    registers = tuning.scan_registers;
  } else if (width == 2 && cost >= tuning.long_narrow_chain) {
    registers = tuning.long_chain_registers;
  }
  while (!scan_width && registers > 1 &&
         registers * cost > tuning.max_unrolled_cost) {
    registers /= 2;
  }

  const int in_register = LanesInRegister(problem.target, width);
  const int64_t elements = std::max<int64_t>(problem.Guess(length), 1);
  int lanes = std::min(
      {registers * in_register, kMaxCpuLanes, PowerOfTwoAtLeast(elements)});
  const auto idle_lanes = [&] { return -elements & (lanes - 1); };
  while (lanes > in_register &&
         tuning.idle_lane_share * idle_lanes() > elements) {
    lanes /= 2;
  }
  return lanes;
}

std::vector<Config> ChooseCpuRows(const Problem& problem) {
  const Fusion& fusion = problem.fusion;
  const Expr length = RowsOf(fusion).length;
  // The lanes fix the order of a scan, so all variants must have the same ones.
  // They are therefore chosen from what each sweep costs when values are kept
  // between sweeps, even for a variant that computes those values again.
  const std::vector<SweepStages> sweeps = FindSweeps(fusion, /*keep=*/true);
  CpuRowsConfig config{.full_unroll = ChooseFullUnroll(problem, sweeps),
                       .block_elements = problem.tuning.cpu.block_elements,
                       .piece = ChoosePiece(problem),
                       .nontemporal_from = ChooseNontemporalFrom(problem)};
  for (const SweepStages& sweep : sweeps) {
    config.lanes.push_back(ChooseCpuLanes(problem, sweep.cost, length));
  }
  if (fusion.domain.chunking && !fusion.domain.chunking->space.has_rows()) {
    config.fill_lanes = ChooseCpuLanes(problem, 0, length);
  }
  config.height = ChooseHeight(problem, length);
  config.pairs = WantsPairs(problem, config);
  ChoosePrefetch(problem, sweeps, config);

  const int64_t kept_bytes = KeptBytes(sweeps);
  if (kept_bytes == 0) return {{config}};
  const int64_t longest =
      problem.tuning.Threshold(kMaxCpuScratchBytes / kept_bytes - kMaxCpuLanes);
  if (IsNonNegative(length - longest - 1)) return {{config}};
  CpuRowsConfig keeping = config;
  keeping.keep = true;
  if (length.is_constant()) return {{keeping}};
  keeping.max_length = longest;
  return {{keeping}, {config}};
}

std::optional<CpuTuplesConfig> ChooseCpuTuples(const Problem& problem) {
  const Fusion& fusion = problem.fusion;
  const CpuTuning& tuning = problem.tuning.cpu;
  const int lanes = LanesInRegister(problem.target, problem.element_bytes());
  const auto fills_vectors = [&](int size, const std::optional<Expr>& length) {
    return length && FillsVectors(problem, size, *length, lanes);
  };
  if (fusion.domain.is_flat() &&
      (fills_vectors(1, FindPlainRowLength(fusion)) ||
       fills_vectors(1, PlainTupleRow(fusion, 1, lanes)))) {
    return std::nullopt;
  }
  for (int size = 2;
       size <= kLargestTuple && size * fusion.cost() <= tuning.max_tuple_cost;
       ++size) {
    if (IsMadeOfTuples(fusion, size) &&
        fills_vectors(size, PlainTupleRow(fusion, size, lanes))) {
      const int64_t vectors = tuning.block_elements / (size * lanes);
      return CpuTuplesConfig{size, lanes,
                             static_cast<int>(std::max<int64_t>(vectors, 1))};
    }
  }
  return std::nullopt;
}

CpuTransposeConfig ChooseCpuTranspose(const Problem& problem,
                                      const TransposedAxis& transposed) {
  const CpuTuning& tuning = problem.tuning.cpu;
  const Transposition found = *FindTransposition(problem.fusion, transposed);
  int side = tuning.transpose_side;
  while (found.bytes() * side * (side + tuning.transpose_padding) >
         kMaxCpuScratchBytes) {
    side /= 2;
  }
  return {.transposed = transposed,
          .side = side,
          .square = tuning.transpose_square,
          .padding = tuning.transpose_padding,
          .lanes = std::min(
              ChooseCpuLanes(problem, problem.fusion.cost(), found.dims.back()),
              side),
          .prefetch_rows =
              WantsPrefetch(problem) ? tuning.transpose_prefetch_rows : 0,
          .nontemporal_from = ChooseNontemporalFrom(problem)};
}

StripsConfig ChooseCpuStrips(const Problem& problem) {
  const Fusion& fusion = problem.fusion;
  StripsConfig config{.height = ChooseTileHeight(problem),
                      .lanes = ChooseCpuLanes(problem, fusion.cost(),
                                              fusion.domain.lines().inner),
                      .full_unroll = ChooseFullUnroll(
                          problem, FindSweeps(fusion, /*keep=*/false))};
  if (config.height > 1) {
    config.lanes =
        std::min(config.lanes,
                 problem.tuning.cpu.tile_registers *
                     LanesInRegister(problem.target, problem.element_bytes()));
  }
  return config;
}

}  // namespace kcall
