#include "tests/compiler/programs/random_configs.h"

#include <algorithm>
#include <stdexcept>

#include "compiler/schedule/check.h"
#include "compiler/schedule/layout.h"
#include "compiler/schedule/product_scratch.h"

namespace kcall::testing {
namespace {

// Such a config is legal, but would take long to compile, or too much shared
// memory.
bool IsHuge(const Fusion& fusion, const Config& config, const Target& target) {
  if (const auto* product = std::get_if<GpuProductConfig>(&config.schedule)) {
    const GpuProductScratch scratch({fusion, product->swap}, *product, target);
    const auto& [rows, columns] = product->sides;
    return scratch.bytes() > target.max_shared_bytes ||
           rows.tile * columns.tile > 32 * scratch.slice_threads ||
           (rows.tile / rows.lanes + columns.tile / columns.lanes) *
                   product->depth >
               32 * scratch.slice_threads;
  }
  if (const auto* tuples = std::get_if<CpuTuplesConfig>(&config.schedule)) {
    return tuples->size > 1 &&
           tuples->size * tuples->lanes * fusion.cost() > 16384;
  }
  if (const auto* rows = std::get_if<SortedRowsConfig>(&config.schedule)) {
    const int64_t bytes = rows->rows * SortScratchBytes(fusion, *rows);
    // Its teams exchange totals through shared memory too.
    return (rows->rows > 1 && bytes > 24576) ||
           (target.is_gpu() && bytes > target.max_shared_bytes - 8192);
  }
  const auto* lines = std::get_if<GpuLinesConfig>(&config.schedule);
  if (lines == nullptr) return false;
  if (lines->threads() * lines->lanes > 2048) return true;
  if (lines->realign) {
    int64_t bytes = InputBytes(fusion);
    for (Value output : fusion.outputs) bytes += ByteWidth(output.dtype());
    const int vectors =
        lines->threads() * std::ranges::max(lines->unroll) + 2 * lines->teams;
    if (bytes * vectors * lines->lanes > 12288) return true;
  }
  if (lines->residence == Residence::kGlobal) return false;
  const int64_t elements = StepsOf(fusion, *lines).constant() * lines->lanes;
  return lines->residence == Residence::kRegisters
             ? elements > 64
             : elements * lines->threads() * InputBytes(fusion) > 32768;
}

}  // namespace

Overrides RandomConfigs::AddTo(Overrides overrides) {
  overrides.choose = [this](const Fusion& fusion, const Target& target,
                            const Tuning&) {
    keeps_bits_ &= HasFixedOrder(fusion);
    std::vector<Config> configs;
    for (const bool is_fallback : {false, true}) {
      const std::string text = ToString(DrawLegal(fusion, target, is_fallback));
      log_ += text + "\n";
      configs.push_back(ParseConfig(text).value());
    }
    return configs;
  };
  return overrides;
}

Config RandomConfigs::DrawLegal(const Fusion& fusion, const Target& target,
                                bool is_fallback) {
  for (int tries = 0; tries < 1000000; ++tries) {
    const Config config{Draw(fusion, target), is_fallback};
    if (Check(fusion, config, target).ok() && !IsHuge(fusion, config, target))
      return config;
  }
  throw std::runtime_error("no legal config for " + ToString(fusion));
}

// This knows nothing of what is legal, so that Check alone is the judge.
Schedule RandomConfigs::Draw(const Fusion& fusion, const Target& target) {
  const auto up_to = [&](int exponent) {
    return 1 << random_.Below(exponent + 1);
  };
  const auto lanes = [&] { return up_to(target.is_gpu() ? 4 : 6); };
  const auto threads = [&] { return target.is_gpu() ? up_to(8) : 1; };
  const auto or_zero = [&](int value) { return random_.OneIn(2) ? value : 0; };
  const auto for_each_sweep = [&](auto draw) {
    std::vector<int> list(fusion.sweeps());
    std::ranges::generate(list, draw);
    return list;
  };
  const auto full_unroll = [&] {
    return for_each_sweep([&] { return random_.Below(4); });
  };
  const auto transposed = [&] {
    return TransposedAxis{random_.Below(2), random_.Below(4),
                          random_.Between(1, 3)};
  };
  const auto tile = [&] {
    return CpuTile{random_.OneIn(2),
                   or_zero(random_.Between(1, 40)),
                   up_to(4),
                   random_.Between(1, 7),
                   random_.Between(1, 4),
                   random_.Between(1, 5),
                   lanes(),
                   random_.OneIn(2)};
  };
  const auto side = [&] {
    return GpuProductConfig::Side{up_to(6), up_to(5), lanes(),
                                  or_zero(or_zero(random_.Between(1, 40)))};
  };
  // Few fusions have a transposed input, so those schedules get more turns.
  switch (random_.Below(23)) {
    case 0:
      return GpuLoopConfig{threads(), lanes(), random_.Between(1, 3),
                           random_.OneIn(2) ? 1 : random_.Between(2, 7)};
    case 1:
      return GpuLinesConfig{
          lanes(),
          up_to(9),
          up_to(5),
          random_.OneIn(2) ? 1 : random_.Between(2, 8),
          static_cast<Residence>(random_.Below(3)),
          or_zero(random_.Between(1, 300)),
          for_each_sweep([&] { return up_to(2); }),
          full_unroll(),
          random_.OneIn(2),
          fusion.domain.has_rows_and_columns() && random_.OneIn(2)};
    case 2:
      return CpuRowsConfig{for_each_sweep(lanes),
                           full_unroll(),
                           random_.Between(1, 500),
                           or_zero(64 * random_.Between(1, 3)),
                           random_.OneIn(2),
                           or_zero(random_.Between(1, 300)),
                           lanes(),
                           random_.Between(-1, 2),
                           or_zero(256),
                           or_zero(random_.Between(1, 1000)),
                           1 + or_zero(random_.Below(3)),
                           random_.OneIn(2)};
    case 3:
      return StripsConfig{threads(), random_.Between(1, 4), lanes(),
                          full_unroll()};
    case 4:
      return UpdateConfig{up_to(8), lanes(), up_to(2)};
    case 5:
      return RunsConfig{up_to(8), lanes(), or_zero(3)};
    case 6:
      return SortedRowsConfig{lanes(), up_to(4), target.is_gpu() ? up_to(7) : 1,
                              up_to(7), or_zero(up_to(15))};
    case 7:
      return TallyConfig{target.is_gpu() ? up_to(5) : 1, up_to(4)};
    case 8:
      return MergeConfig{up_to(8)};
    case 9:
      return WhileConfig{threads(), random_.OneIn(2),
                         target.is_gpu() ? 1 : lanes(), random_.Below(4),
                         random_.Between(1, 3)};
    case 10:
      return CpuProductConfig{tile(),
                              random_.Between(1, 3),
                              random_.Between(1, 4),
                              random_.OneIn(2),
                              up_to(2),
                              random_.OneIn(2)};
    case 11:
      return CpuStreamsConfig{tile(), random_.Between(1, 3)};
    case 12:
      return GpuProductConfig{
          random_.OneIn(2), {side(), side()}, up_to(7), up_to(2), lanes()};
    case 13:
    case 14:
      return CpuTuplesConfig{
          random_.OneIn(2) ? random_.Between(1, 4) : random_.Between(1, 32),
          lanes(), random_.Between(1, 9)};
    default:
      if (target.is_gpu()) {
        return GpuTransposeConfig{transposed(),
                                  up_to(5),
                                  threads(),
                                  {lanes(), random_.OneIn(2)},
                                  {lanes(), random_.OneIn(2)}};
      }
      return CpuTransposeConfig{transposed(),
                                up_to(7),
                                up_to(3),
                                random_.Below(4),
                                lanes(),
                                or_zero(2),
                                or_zero(random_.Between(1, 1000))};
  }
}

}  // namespace kcall::testing
