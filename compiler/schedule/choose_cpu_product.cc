// Configs for a product on a CPU.

#include <algorithm>
#include <numeric>

#include "compiler/fusion/sum_order.h"
#include "compiler/ir/axes.h"
#include "compiler/schedule/choosers.h"
#include "compiler/schedule/product_scratch.h"
#include "compiler/schedule/rounding.h"

namespace kcall {
namespace {

// No choice here differs between this size and a larger one.
constexpr int64_t kLarge = 1 << 15;

int Guess(const Problem& problem, const Expr& size) {
  return static_cast<int>(std::clamp<int64_t>(problem.Guess(size), 1, kLarge));
}

int Parts(int64_t size, int64_t part) {
  return static_cast<int>(DivideUp(size, part));
}

// The smallest part, up to `most`, that needs no more parts than `most` does.
int Balanced(int64_t size, int most) { return Parts(size, Parts(size, most)); }

class Chooser {
 public:
  Chooser(const Problem& problem, bool swap)
      : problem_(problem),
        tuning_(problem.tuning.product),
        layout_(problem.fusion, swap),
        swap_(swap),
        registers_(problem.target.vector_registers),
        width_(ByteWidth(layout_.sum_type())),
        lanes_(problem.target.vector_bytes / width_),
        strands_(StrandsInPass(layout_, problem.target)),
        matrices_(Guess(problem, layout_.matrices())),
        columns_(Guess(problem, layout_.size(kColumns))) {}

  Expr rows() const { return layout_.size(kRows); }
  Expr columns() const { return layout_.size(kColumns); }

  // Streams do not stop at the ends of segments, and would gather instead.
  bool CanStream() const { return layout_.contiguous(kColumns).Suits(lanes_); }
  // A few neighbouring columns are cheap to pack, and their sums then stay in
  // registers.
  bool ShouldStream(int64_t rows) const {
    return CanStream() &&
           (layout_.along_terms(kColumns) || rows <= registers_ / 8 ||
            columns_ * width_ > tuning_.packed_column_bytes);
  }

  CpuStreamsConfig Streams(int64_t rows) const {
    CpuStreamsConfig config{Tile(std::max(lanes_, kCpuDotStrands))};
    CpuTile& tile = config.tile;
    // Half of the registers hold sums, and the rest what has been loaded.
    tile.rows = Balanced(rows, registers_ / 4);
    tile.vectors =
        PowerOfTwoAtMost(registers_ / 2 * lanes_ / tile.lanes / tile.rows);
    layout_.along_terms(kColumns) ? StreamTerms(config) : StreamColumns(config);
    return config;
  }

  CpuProductConfig Packed() const {
    CpuProductConfig config{.tile = Tile(lanes_), .prefetch = true};
    CpuTile& tile = config.tile;
    config.packs_rows = !layout_.is_plain(kRows) ||
                        !layout_.along_terms(kRows) ||
                        layout_.contiguous(kRows).first_plain > 0 ||
                        layout_.operand_type() != layout_.sum_type();
    ChooseColumns(tile);
    if (!config.packs_rows) WidenToOnePanel(tile);
    const int64_t rows = Guess(problem_, this->rows());
    // Besides the sums, the registers must hold one term of each vector of
    // columns, one broadcast factor and one product.
    const int tallest =
        std::min((registers_ - tile.vectors - 2) / (tile.vectors * strands_),
                 tuning_.tallest_cpu_tile);
    const int packed = tuning_.packed_row_bytes / width_;
    if (layout_.along_terms(kRows) || rows < packed) {
      tile.rows = Balanced(rows, tallest);
    } else {
      for (tile.rows = tallest; packed % tile.rows != 0;) --tile.rows;
    }
    if (!layout_.along_terms(kRows)) {
      config.packed_tiles = Parts(std::min<int64_t>(rows, packed), tile.rows);
    }
    config.unroll = strands_ > 1 || tile.pairs ? 2 : 4;

    const int in_pack = config.packed_tiles * tile.rows;
    const int64_t other_blocks =
        matrices_ *
        Parts(columns_, int64_t{tile.panels} * tile.vectors * tile.lanes);
    const int block_rows =
        std::clamp(Parts(rows, Parts(tuning_.wanted_cpu_blocks, other_blocks)),
                   tuning_.least_block_rows, tuning_.most_block_rows);
    config.packs = Parts(problem_.tuning.Threshold(block_rows), in_pack);
    // Each block of rows packs the columns again. Where that is slow, a block
    // gives up columns before it gives up rows.
    if (PacksColumnsInPieces() && !Fits(CpuProductScratch(layout_, config))) {
      tile.panels = Parts(tile.panels, 2);
      tile.result_lanes = ResultLanes(tile);
    }
    while (!Fits(CpuProductScratch(layout_, config))) {
      --(config.packs > 1 ? config.packs : tile.panels);
    }
    if (this->rows().is_constant()) {
      config.packs = Balanced(Parts(rows, in_pack), config.packs);
    }
    return config;
  }

 private:
  template <typename Scratch>
  static bool Fits(const Scratch& scratch) {
    return scratch.bytes() <= kMaxCpuScratchBytes;
  }

  // Whether the columns are contiguous for less than a vector at a time, as in
  // an image with its three channels last.
  bool PacksColumnsInPieces() const {
    return !CanStream() &&
           IsNonNegative(lanes_ - 1 - layout_.contiguous(kColumns).segment());
  }

  CpuTile Tile(int lanes) const {
    return {.swap = swap_,
            .lanes = lanes,
            .pairs = CanTakePairs(layout_, problem_.target, lanes)};
  }

  // These two narrow the tile to suit the way that the columns lie, and choose
  // the rest of the config.
  void StreamTerms(CpuStreamsConfig& config) const {
    CpuTile& tile = config.tile;
    const int in_vector = tile.lanes / kCpuDotStrands;
    tile.vectors = std::min(tile.vectors, tuning_.streams / in_vector);
    const int panels = Parts(columns_, tile.vectors * in_vector);
    const bool is_wide = matrices_ * panels >=
                         tuning_.wanted_cpu_blocks * tuning_.streamed_panels;
    tile.panels = std::min(panels, tuning_.streamed_panels / (is_wide ? 1 : 2));
    // A vector of these results must be gathered, which only costly stages
    // repay.
    const int epilogue = problem_.fusion.cost() - layout_.stage().cost;
    if (epilogue > problem_.tuning.cpu.cheap_loop_cost) {
      tile.result_lanes = std::min(lanes_, PowerOfTwoAtLeast(tile.panels));
    }
    config.slab = Parts(Guess(problem_, layout_.most_terms()), kDotRun);
    while (!Fits(CpuStreamsScratch(layout_, config))) config.slab /= 2;
  }

  void StreamColumns(CpuStreamsConfig& config) const {
    CpuTile& tile = config.tile;
    const int vectors = Parts(columns_, tile.lanes);
    tile.vectors = std::min(tile.vectors,
                            std::gcd(vectors, columns().is_constant() ? 4 : 2));
    const int panels = Parts(vectors, tile.vectors);
    const int most =
        tuning_.streamed_bytes / (tile.vectors * tile.lanes * width_);
    const int share = Parts(matrices_ * panels, tuning_.wanted_cpu_blocks);
    tile.panels = Balanced(panels, std::clamp(share, most / 4, most));
    while (!Fits(CpuStreamsScratch(layout_, config))) {
      tile.panels = Balanced(panels, tile.panels - 1);
    }
    tile.result_lanes = ResultLanes(tile);
  }

  int ResultLanes(const CpuTile& tile) const {
    const int columns = tile.panels * tile.vectors * tile.lanes;
    return std::min(columns & -columns,
                    ChooseCpuLanes(problem_, problem_.fusion.cost(),
                                   layout_.result_columns().segment()));
  }

  void ChooseColumns(CpuTile& tile) const {
    const int vectors = Parts(columns_, lanes_);
    // With few columns, a narrow tile that they fill is better than two wide
    // ones, of which the second is partly empty.
    tile.vectors = std::max(registers_ / 8 / strands_, 2);
    while (tile.vectors > 1 && vectors % tile.vectors != 0 &&
           vectors < 2 * tile.vectors) {
      --tile.vectors;
    }
    // With fewer terms, more columns fit in the same space.
    const int64_t terms =
        layout_.most_terms().is_constant()
            ? std::clamp<int64_t>(layout_.most_terms().constant(), kDotRun / 4,
                                  kDotRun)
            : kDotRun;
    const int64_t bytes =
        tuning_.packed_column_bytes * (kDotRun / terms) * TermsInLane(tile);
    tile.panels = Balanced(Parts(vectors, tile.vectors),
                           Parts(bytes, tile.vectors * lanes_ * width_));
    tile.result_lanes = ResultLanes(tile);
  }

  // With AVX-512, two panels of two vectors overflow L1. One of three vectors
  // does not, its tile takes fewer loads, and there are more blocks to share
  // between threads. It is worth up to 1/32 more padding.
  void WidenToOnePanel(CpuTile& tile) const {
    const int bytes = tile.panels * tile.vectors * lanes_ * width_;
    if (tile.vectors != 2 || tile.panels != 2 ||
        bytes != tuning_.packed_column_bytes) {
      return;
    }
    const auto padded = [&](int vectors) {
      return Parts(columns_, int64_t{vectors} * lanes_) * vectors;
    };
    if (strands_ == 1 || 32 * padded(3) > 33 * padded(2)) return;
    tile.vectors = 3;
    tile.panels = 1;
    tile.result_lanes = ResultLanes(tile);
  }

  const Problem& problem_;
  const ProductTuning& tuning_;
  const ProductLayout layout_;
  const bool swap_;
  const int registers_;
  const int width_;
  const int lanes_;
  const int strands_;
  const int64_t matrices_;
  const int64_t columns_;
};

// Whether the result's neighbours in memory come from the left operand.
bool LeftIsInnermost(const Fusion& fusion) {
  const ProductLayout layout(fusion, /*swap=*/false);
  const Axes axes = NonUnitAxes(layout.stage().dims);
  return !axes.empty() && Contains(layout.form().ResultAxes(0), axes.back());
}

}  // namespace

std::vector<Config> ChooseCpuProduct(const Problem& problem) {
  const bool swap = LeftIsInnermost(problem.fusion);
  const Chooser usual(problem, swap);
  const Chooser turned(problem, !swap);
  const int64_t few =
      problem.tuning.Threshold(problem.tuning.product.most_streamed_rows);
  const int64_t one_tile = problem.target.vector_registers / 4;

  // With fewer columns than a tile has rows, most lanes would be idle.
  if (IsNonNegative(one_tile - usual.columns()) && turned.CanStream() &&
      Guess(problem, usual.rows()) > Guess(problem, usual.columns())) {
    return {{turned.Streams(Guess(problem, turned.rows()))}};
  }
  if (IsNonNegative(few - usual.rows()) &&
      usual.ShouldStream(Guess(problem, usual.rows()))) {
    return {{usual.Streams(Guess(problem, usual.rows()))}};
  }
  std::vector<Config> configs;
  const Chooser& varying = usual.rows().is_constant() ? turned : usual;
  for (const int64_t bound : {int64_t{1}, one_tile / 2, few}) {
    if (!varying.rows().is_constant() && varying.ShouldStream(bound) &&
        !IsNonNegative(varying.rows() - bound - 1)) {
      CpuStreamsConfig config = varying.Streams(bound);
      config.tile.max_rows = bound;
      configs.push_back({config});
    }
  }
  configs.push_back({usual.Packed()});
  return configs;
}

}  // namespace kcall
