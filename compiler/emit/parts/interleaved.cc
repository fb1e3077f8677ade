#include "compiler/emit/parts/interleaved.h"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <optional>
#include <utility>

#include "compiler/schedule/tuples.h"

namespace kcall {
namespace {

using kernel::Concatenate;

// Takes the vectors as one array, and gives element `source(i)` as element i.
Regs Rearrange(const Regs& vectors, absl::FunctionRef<int(int)> source) {
  const int lanes = vectors[0].lanes();
  Regs results;
  for (int i = 0; i < vectors.size(); ++i) {
    std::vector<int> sources(lanes);
    for (int lane = 0; lane < lanes; ++lane) {
      sources[lane] = source(i * lanes + lane);
    }
    results.push_back(kernel::Permute(vectors, std::move(sources)));
  }
  return results;
}

// Takes the vectors as a matrix with this many rows, and transposes it.
Regs Transpose(const Regs& vectors, int rows) {
  const int columns =
      static_cast<int>(vectors.size()) * vectors[0].lanes() / rows;
  return Rearrange(vectors,
                   [&](int i) { return i % rows * columns + i / rows; });
}

// Transposing n vectors at once takes n - 1 permutes of two registers for each.
// It can also be done in log2(lanes) rounds that each take one, since it
// multiplies positions by `lanes`, modulo the last, and a round doubles them.
int RoundsToTranspose(const Regs& vectors) {
  const int rounds = std::countr_zero<unsigned>(vectors[0].lanes());
  return vectors.size() - 1 > rounds ? rounds : 0;
}

// A bf16 is computed in the upper half of a word, so shifts and masks that part
// or join a pair also do the work of widening and narrowing it.
bool IsBF16Pair(const Regs& vectors) {
  return vectors.size() == 2 && vectors[0].dtype() == DType::kBF16;
}

// If elements are only moved, a vector of the result comes from a few vectors
// of the operand. It is then taken straight from those, and not by way of the
// members.
Reg Shortcut(Reg vector) {
  constexpr int kMostSources = 3;
  const int lanes = vector.lanes();
  Regs sources;
  std::vector<int> permutation;
  for (int i = 0; i < lanes; ++i) {
    const kernel::Instruction* source = vector.instruction();
    int lane = i;
    while (source->opcode == kernel::Opcode::kPermute &&
           source->operands[0]->type.lanes == lanes) {
      const int from = source->permutation[lane];
      source = source->operands[from / lanes];
      lane = from % lanes;
    }
    const int number =
        std::ranges::find(sources, source, &Reg::instruction) - sources.begin();
    if (number == kMostSources) return vector;
    if (number == sources.size())
      sources.emplace_back(&vector.builder(), source);
    permutation.push_back(number * lanes + lane);
  }
  return kernel::Permute(std::move(sources), std::move(permutation));
}

// LLVM keeps bools in masks, which it would widen and narrow for each permute.
Regs AsBytes(Regs (*rearrange)(Regs), Regs bools) {
  for (Reg& reg : bools) reg = Convert(reg, DType::kU8);
  Regs results = rearrange(std::move(bools));
  for (Reg& reg : results) reg = reg != 0;
  return results;
}

// From a block of memory to a vector for each member.
Regs Part(Regs block) {
  if (block[0].dtype() == DType::kBool) return AsBytes(Part, block);
  if (IsBF16Pair(block)) {
    const Reg words = Bitcast(Concatenate(block), DType::kU32);
    return {Bitcast(Convert(words, DType::kU16), DType::kBF16),
            Bitcast(Convert(words >> 16, DType::kU16), DType::kBF16)};
  }
  const int rounds = RoundsToTranspose(block);
  if (rounds == 0) return Transpose(block, block[0].lanes());
  for (int i = 0; i < rounds; ++i) block = Transpose(block, 2);
  return block;
}

Regs Join(Regs members) {
  if (members[0].dtype() == DType::kBool) return AsBytes(Join, members);
  const int size = static_cast<int>(members.size());
  const int lanes = members[0].lanes();
  if (IsBF16Pair(members)) {
    const Reg low = Convert(Bitcast(members[0], DType::kU16), DType::kU32);
    const Reg high = Convert(Bitcast(members[1], DType::kU16), DType::kU32);
    const Reg block = Bitcast(low | (high << 16), DType::kBF16);
    return {Lanes(block, 0, lanes), Lanes(block, lanes, lanes)};
  }
  const int rounds = RoundsToTranspose(members);
  if (rounds == 0) return Transpose(members, size);
  for (int i = 0; i < rounds; ++i)
    members = Transpose(members, size * lanes / 2);
  return members;
}

// Lane i is at first + i * stride.
struct Tuples {
  Expr first;
  int stride;

  int size() const { return std::abs(stride); }
};

std::optional<Tuples> FindTuples(const Site& site, const Expr& position) {
  IndexEmitter& indices = site.emitter().indices();
  const Expr address = site.Resolve(position);
  const int64_t stride = indices.LaneStride(address, site.lanes());
  if (std::abs(stride) < 2 || std::abs(stride) > kLargestTuple) {
    return std::nullopt;
  }
  return Tuples{address - indices.Lane(site.lanes()) * stride,
                static_cast<int>(stride)};
}

// The addresses of one of the vectors of the block that starts at `first`.
Expr Vector(const Site& site, const Expr& first, int number) {
  return first + number * site.lanes() +
         site.emitter().indices().Lane(site.lanes());
}

// The mask of that vector, where `mask` has a lane for each tuple.
Mask VectorMask(const Mask& mask, int size, int number) {
  if (!mask.lanes) return mask;
  const int lanes = mask.lanes.lanes();
  std::vector<int> tuples(lanes);
  for (int i = 0; i < lanes; ++i) tuples[i] = (number * lanes + i) / size;
  return {mask.uniform, kernel::Permute({mask.lanes}, std::move(tuples)),
          /*first_is_on=*/false};
}

Regs ReadMembers(const Site& site, const kernel::Memory& memory,
                 const Tuples& tuples, Mask mask) {
  const bool backwards = tuples.stride < 0;
  const Expr lowest =
      tuples.first + (backwards ? tuples.stride * (site.lanes() - 1) : 0);
  if (backwards && mask.lanes) mask.lanes = Reversed(mask.lanes);
  Regs block;
  for (int i = 0; i < tuples.size(); ++i) {
    block.push_back(site.Read(memory, Vector(site, lowest, i),
                              VectorMask(mask, tuples.size(), i)));
  }
  Regs members = Part(std::move(block));
  if (backwards) {
    for (Reg& member : members) member = Reversed(member);
  }
  return members;
}

}  // namespace

Reg ReadInterleaved(const Site& site, const kernel::Memory& memory,
                    const Expr& elements, const Expr& position,
                    const Mask& mask, PartedBlocks* parted) {
  std::optional<Tuples> tuples = FindTuples(site, position);
  // If the memory is whole tuples, the block lies inside it.
  if (!tuples || !IsMultipleOf(elements, tuples->size())) return {};
  const Expr member = Mod(tuples->first, tuples->size());
  if (!member.is_constant()) return {};
  tuples->first = tuples->first - member;
  Regs unshared;
  Regs& members =
      parted ? (*parted)[{&memory, tuples->first, tuples->stride,
                          mask.uniform.instruction(), mask.lanes.instruction()}]
             : unshared;
  if (members.empty()) members = ReadMembers(site, memory, *tuples, mask);
  return members[member.constant()];
}

void WriteInterleaved(const Site& site, const kernel::Memory& memory,
                      const std::vector<Expr>& positions, const Regs& values,
                      const Mask& mask) {
  for (size_t done = 0; done < values.size();) {
    const std::optional<Tuples> tuples = FindTuples(site, positions[done]);
    Regs members;
    while (tuples && std::ssize(members) < tuples->stride &&
           done + members.size() < values.size() &&
           positions[done + members.size()] - positions[done] ==
               std::ssize(members)) {
      members.push_back(Splat(values[done + members.size()], site.lanes()));
    }
    if (!tuples || std::ssize(members) != tuples->stride) {
      site.Write(memory, positions[done], values[done], mask);
      ++done;
      continue;
    }
    const Regs block = Join(members);
    for (int i = 0; i < block.size(); ++i) {
      site.Write(memory, Vector(site, tuples->first, i), Shortcut(block[i]),
                 VectorMask(mask, tuples->size(), i));
    }
    done += block.size();
  }
}

}  // namespace kcall
