// kbench's limit on the CPU: a loop that brings in a kernel's operands and
// writes its results, and computes next to nothing. No one way of doing that is
// the fastest at every size, so the caller tries many. The loop runs on the
// runtime's own kind of thread pool, and holds no code from the compiler.

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

#include "runtime/cpu/cpu_count.h"
#include "runtime/cpu/parallel.h"

#if defined(__x86_64__)
#include <emmintrin.h>
#endif

namespace kcall {
namespace {

// A cache line.
using Line = uint64_t __attribute__((vector_size(64), may_alias));

constexpr size_t kMostCursors = 128;
// Threads share the work in this many equal blocks.
constexpr int64_t kBlocks = 1024;

// limit.py repeats the next three types.
enum class Stores : int32_t { kPlain, kNonTemporal, kMemset };

struct Buffer {
  std::byte* data;  // Aligned to a line.
  size_t bytes;
};

struct Traffic {
  const Buffer* buffers;  // The operands, and then the results.
  int32_t operands;
  int32_t results;
  Stores stores;
  int32_t prefetch_lines;  // How far ahead, or 0.
  // The buffers take turns, in which the longest moves this many lines and the
  // others move in proportion. With 0, they go one after another.
  int32_t lines_a_turn;
  int32_t parts;  // Each buffer is walked at this many places at once.
  int32_t threaded;
};

struct Cursor {
  Line* start;
  size_t lines;
};

// One word is enough to bring a line to the nearest cache, and leaves the
// processor the most room to run ahead. Being volatile rules out a gather.
[[gnu::always_inline]] inline uint64_t FirstWord(const Line* line) {
  return *reinterpret_cast<const volatile uint64_t*>(line);
}

[[gnu::always_inline]] inline uint64_t Read(const Line* lines, size_t count,
                                            int prefetch_lines) {
  uint64_t sum = 0;
  if (prefetch_lines == 0) {
#pragma GCC unroll 4
    for (size_t i = 0; i < count; ++i) sum ^= FirstWord(lines + i);
    return sum;
  }
  for (size_t i = 0; i < count; ++i) {
    __builtin_prefetch(lines + i + prefetch_lines);
    sum ^= FirstWord(lines + i);
  }
  return sum;
}

// Not zeros, for which some processors have a shortcut.
constexpr int kFillByte = 0x5A;
constexpr uint64_t kFillWord = 0x0101010101010101 * kFillByte;

[[gnu::always_inline]] inline void Write(Line* lines, size_t count,
                                         Stores stores, int prefetch_lines) {
  if (stores == Stores::kMemset) {
    std::memset(lines, kFillByte, count * sizeof(Line));
    return;
  }
#if defined(__x86_64__)
  if (stores == Stores::kNonTemporal) {
    for (size_t i = 0; i < count; ++i) {
      auto* quarters = reinterpret_cast<__m128i*>(lines + i);
      for (int j = 0; j < 4; ++j) {
        _mm_stream_si128(quarters + j, _mm_set1_epi8(kFillByte));
      }
    }
    return;
  }
#endif
  for (size_t i = 0; i < count; ++i) {
    if (prefetch_lines != 0) __builtin_prefetch(lines + i + prefetch_lines, 1);
    // Being volatile keeps the compiler from calling memset.
    *static_cast<volatile Line*>(lines + i) = Line{} + kFillWord;
  }
}

// The longest buffers move kLines a turn. That being a constant keeps the loop
// from being bound by its own instructions.
template <size_t kLines>
[[gnu::always_inline]] inline uint64_t TakeTurns(const Traffic& traffic,
                                                 std::span<const Cursor> reads,
                                                 std::span<const Cursor> writes,
                                                 size_t turns) {
  const int ahead = traffic.prefetch_lines;
  uint64_t sum = 0;
  for (size_t turn = 0; turn < turns; ++turn) {
    for (const auto& [start, lines] : reads) {
      sum ^= lines == kLines ? Read(start + turn * kLines, kLines, ahead)
                             : Read(start + turn * lines, lines, ahead);
    }
    for (const auto& [start, lines] : writes) {
      if (lines == kLines) {
        Write(start + turn * kLines, kLines, traffic.stores, ahead);
      } else {
        Write(start + turn * lines, lines, traffic.stores, ahead);
      }
    }
  }
  return sum;
}

// Moves the whole lines of blocks [begin, end) of every buffer.
[[gnu::always_inline]] inline uint64_t MoveBlocks(const Traffic& shared,
                                                  int64_t begin, int64_t end) {
  const Traffic traffic = shared;  // A copy, which no store can alias.
  const auto share_of = [&](int index) {
    const Buffer& buffer = traffic.buffers[index];
    const size_t lines = buffer.bytes / sizeof(Line);
    Line* first = reinterpret_cast<Line*>(buffer.data);
    return Cursor{first + lines * begin / kBlocks,
                  lines * end / kBlocks - lines * begin / kBlocks};
  };
  const int buffers = traffic.operands + traffic.results;
  size_t turns = 0;
  for (int i = 0; i < buffers && traffic.lines_a_turn != 0; ++i) {
    turns = std::max(turns,
                     share_of(i).lines / traffic.parts / traffic.lines_a_turn);
  }

  uint64_t sum = 0;
  std::array<Cursor, kMostCursors> cursors;
  size_t count = 0;
  size_t num_reads = 0;
  for (int i = 0; i < buffers; ++i) {
    auto [start, left] = share_of(i);
    const size_t lines = turns == 0 ? 0 : left / traffic.parts / turns;
    for (int part = 0; part < traffic.parts && lines != 0; ++part) {
      cursors[count++] = {start, lines};
      start += turns * lines;
      left -= turns * lines;
    }
    // What the turns leave over is moved at once.
    if (i < traffic.operands) {
      num_reads = count;
      sum ^= Read(start, left, traffic.prefetch_lines);
    } else {
      Write(start, left, traffic.stores, traffic.prefetch_lines);
    }
  }
  const std::span reads(cursors.data(), num_reads);
  const std::span writes(cursors.data() + num_reads, count - num_reads);
  switch (traffic.lines_a_turn) {
    case 1:
      return sum ^ TakeTurns<1>(traffic, reads, writes, turns);
    case 4:
      return sum ^ TakeTurns<4>(traffic, reads, writes, turns);
    default:
      return sum ^ TakeTurns<16>(traffic, reads, writes, turns);
  }
}

#if defined(__x86_64__)
[[gnu::target("avx512f")]] uint64_t MoveBlocksWithAvx512(const Traffic& traffic,
                                                         int64_t begin,
                                                         int64_t end) {
  return MoveBlocks(traffic, begin, end);
}

[[gnu::target("avx2")]] uint64_t MoveBlocksWithAvx2(const Traffic& traffic,
                                                    int64_t begin,
                                                    int64_t end) {
  return MoveBlocks(traffic, begin, end);
}
#endif

uint64_t MoveBlocksOnThisCpu(const Traffic& traffic, int64_t begin,
                             int64_t end) {
#if defined(__x86_64__)
  if (__builtin_cpu_supports("avx512f"))
    return MoveBlocksWithAvx512(traffic, begin, end);
  if (__builtin_cpu_supports("avx2"))
    return MoveBlocksWithAvx2(traffic, begin, end);
#endif
  return MoveBlocks(traffic, begin, end);
}

// Moves what is left of each buffer after its last whole line.
uint64_t MoveTails(const Traffic& traffic) {
  uint64_t sum = 0;
  for (int i = 0; i < traffic.operands + traffic.results; ++i) {
    const Buffer& buffer = traffic.buffers[i];
    const std::span tail =
        std::span(buffer.data, buffer.bytes).last(buffer.bytes % sizeof(Line));
    if (i >= traffic.operands) {
      std::ranges::fill(tail, std::byte{kFillByte});
    } else if (!tail.empty()) {
      uint64_t word = 0;
      std::memcpy(&word, tail.data(), std::min(tail.size(), sizeof word));
      sum ^= word;
    }
  }
  return sum;
}

struct Call {
  const Traffic& traffic;
  std::atomic<uint64_t> checksum;
};

}  // namespace

#pragma GCC visibility push(default)

extern "C" int kcall_bench_threads() { return UsableThreads(); }

// The most that the buffers times the parts may be.
extern "C" int kcall_bench_most_cursors() { return kMostCursors; }

// Returns the XOR of the first word of every line of the operands, which proves
// that each line was read.
extern "C" uint64_t kcall_bench_stream(const Traffic* traffic) {
  Call call{*traffic, MoveTails(*traffic)};
  const auto kernel = [](const uint64_t* address, int64_t begin, int64_t end) {
    Call& call = *reinterpret_cast<Call*>(*address);
    // Being locked, this also drains the non-temporal stores.
    call.checksum ^= MoveBlocksOnThisCpu(call.traffic, begin, end);
  };
  const auto address = reinterpret_cast<uint64_t>(&call);
  int64_t bytes = 0;
  for (int i = 0; i < traffic->operands + traffic->results; ++i) {
    bytes += traffic->buffers[i].bytes;
  }
  const int64_t work = std::max(bytes / 4, 2 * kWorkPerThread);
  RunBlocks({kernel, &address, kBlocks, traffic->threaded ? work : 0}, nullptr);
  return call.checksum;
}

#pragma GCC visibility pop

}  // namespace kcall
