// What the generated code looks like, for every target, without running it.

#include <gmock/gmock.h>

#include <thread>

#include "absl/strings/str_split.h"
#include "compiler/codegen/codegen.h"
#include "compiler/codegen/cuda_toolkit.h"
#include "compiler/codegen/ptxas.h"
#include "runtime/artifact/elf_file.h"
#include "tests/compiler/codegen/fixture.h"

namespace kcall::kernel {
namespace {

using enum DType;
using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

using Body = absl::FunctionRef<void(Builder&)>;

std::string CodeFor(absl::string_view name, Body body, bool fast_math = false) {
  const Target target = ParseTarget(name).value();
  Builder b("test", target, fast_math);
  b.kernel().threads = target.is_gpu() ? 128 : 1;
  body(b);
  const Kernel kernel = std::move(b).Finish();
  const absl::StatusOr<Blob> blob =
      GenerateCode({&kernel, 1}, target, fast_math, {});
  EXPECT_TRUE(blob.ok()) << blob.status();
  return blob.value_or(Blob{}).bytes;
}

int Count(absl::string_view text, absl::string_view part) {
  return std::vector<absl::string_view>(absl::StrSplit(text, part)).size() - 1;
}

// Maps 16 aligned bytes for each thread.
void Map(Builder& b, DType dtype, bool masked, absl::FunctionRef<Reg(Reg)> f) {
  const int lanes = 16 / ByteWidth(dtype);
  const Reg i = b.target().is_gpu() ? Convert(b.ThreadId(), kI64) : b.BlockId();
  const Reg mask = masked ? i < b.Size(0) : Reg();
  const Reg y = f(b.Load({Input(b, dtype), i * lanes, lanes, mask, 16}));
  b.Store({Output(b, y.dtype()), i * lanes, lanes, mask, 16}, y);
}

void MultiplyAddDivide(Builder& b) {
  Map(b, kF32, false,
      [](Reg x) { return Apply(Opcode::kSqrt, {(x * x + 3.0) / x}); });
}

TEST(PtxTest, AlignedVectorsOfEveryTypeMoveInOneAccess) {
  for (DType dtype : {kBool, kU8, kF8E5M2, kBF16, kF32, kF64}) {
    for (bool masked : {false, true}) {
      const std::string ptx = CodeFor("sm_90", [&](Builder& b) {
        Map(b, dtype, masked, [](Reg x) { return x; });
      });
      SCOPED_TRACE(ptx);
      EXPECT_THAT(ptx, ContainsRegex("ld.global.nc.(v4.b32|v2.b64)"));
      EXPECT_THAT(ptx, ContainsRegex("st.global.(v4.b32|v2.b64)"));
      EXPECT_EQ(Count(ptx, "ld.global") + Count(ptx, "st.global"), 2);
      EXPECT_THAT(ptx, Not(ContainsRegex("bra|local")));
    }
  }
}

TEST(PtxTest, LoadsKeepTheirOrderWhereAResultCouldOverwriteThem) {
  const std::string ptx = CodeFor("sm_90", [](Builder& b) {
    for (int i = 0; i < 2; ++i) Map(b, kF32, i == 0, [](Reg x) { return x; });
  });
  EXPECT_EQ(Count(ptx, "ld.global"), 2);
  EXPECT_THAT(ptx, Not(HasSubstr(".nc")));
}

TEST(PtxTest, ArithmeticIsRoundedUnlessFast) {
  for (const char* target : {"sm_80", "sm_120"}) {
    const std::string exact = CodeFor(target, MultiplyAddDivide);
    for (const char* op : {"mul", "add", "div", "sqrt"}) {
      EXPECT_EQ(Count(exact, op + std::string(".rn.f32")), 4) << op << exact;
    }
    EXPECT_THAT(exact, Not(ContainsRegex("fma|approx|ftz|f32x2")));
  }
  const std::string fast = CodeFor("sm_90", MultiplyAddDivide, true);
  EXPECT_EQ(Count(fast, "fma.rn.f32"), 4);
  EXPECT_EQ(Count(fast, "div.approx.f32"), 4);
}

TEST(PtxTest, NarrowFloatsArePacked) {
  for (DType dtype : {kF16, kBF16}) {
    const std::string pair = std::string(Name(dtype)) + "x2";
    const std::string ptx = CodeFor("sm_90", [&](Builder& b) {
      Map(b, dtype, true, [&](Reg x) {
        return Convert(Apply(Opcode::kSqrt, {Convert(x * x, kF32)}), dtype) + x;
      });
    });
    SCOPED_TRACE(ptx);
    EXPECT_EQ(Count(ptx, "mul.rn." + pair), 4);
    EXPECT_EQ(Count(ptx, "add.rn." + pair), 4);
    EXPECT_EQ(Count(ptx, "cvt.rn." + pair + ".f32"), 4);
  }
}

TEST(PtxTest, AssemblesForEveryGeneration) {
  for (const char* target : {"sm_80", "sm_90", "sm_100", "sm_120"}) {
    const std::string ptx = CodeFor(target, [](Builder& b) {
      Memory* tile =
          b.AddMemory({"t", Memory::Space::kShared, kF32, 512, true});
      Map(b, kBF16, true, [&](Reg x) {
        const Reg y = Call(Op::kErf, {Convert(x, kF32)});
        b.Store({tile, b.ThreadId() * 2}, Lanes(y, 0));
        b.Barrier();
        return Convert(y + b.Load({tile, b.ThreadId()}), kBF16);
      });
    });
    EXPECT_THAT(ptx, HasSubstr(".maxntid 128"));
    EXPECT_THAT(ptx, Not(ContainsRegex("call|\\.func")));
    const absl::StatusOr<Assembled> assembled = RunPtxas(ptx, target);
    ASSERT_TRUE(assembled.ok()) << assembled.status();
    EXPECT_GT(assembled->kernels.at("test").registers, 8);
    EXPECT_EQ(assembled->kernels.at("test").static_shared_bytes, 2048);
    EXPECT_EQ(RunPtxas(ptx, target)->cubin, assembled->cubin);
  }
}

TEST(ObjectTest, NeedsOnlyCodeConstantsAndLibm) {
  for (const char* target :
       {"x86-64-v2", "x86-64-v3", "x86-64-v4", "aarch64"}) {
    const std::string object = CodeFor(target, [](Builder& b) {
      Map(b, kF64, true,
          [](Reg x) { return Call(Op::kPower, {x.Like(10.0), x}); });
      Map(b, kU64, false,
          [](Reg x) { return Convert(x / (x + 3), kF32) * 0.3; });
      if (!b.target().has_f16_conversion) return;
      Map(b, kF64, false,
          [](Reg x) { return Convert(Convert(x, kF32), kF16); });
    });
    const absl::StatusOr<ElfFile> elf = ElfFile::Parse(object);
    ASSERT_TRUE(elf.ok()) << elf.status();
    EXPECT_EQ(elf->header.e_machine, *target == 'x' ? EM_X86_64 : EM_AARCH64);
    std::vector<std::string> undefined;
    for (const ElfFile::Symbol& symbol : elf->symbols) {
      if (symbol.header.st_shndx == SHN_UNDEF && !symbol.name.empty()) {
        undefined.emplace_back(symbol.name);
      }
    }
    EXPECT_THAT(undefined, testing::ElementsAre("pow")) << target;
    for (const ElfFile::Section& section : elf->sections) {
      EXPECT_FALSE(section.header.sh_flags & SHF_WRITE) << section.name;
      EXPECT_NE(section.name, ".eh_frame");
    }
  }
}

TEST(ObjectTest, MaskedAccessesDoNotGrowWithTheLanes) {
  auto size = [](int lanes) {
    return CodeFor("x86-64-v2",
                   [&](Builder& b) {
                     const Reg i = b.BlockId();
                     const Reg mask = b.Load({Input(b, kBool), i, lanes});
                     const Reg x = b.Load({Input(b, kU8), i, lanes, mask});
                     b.Store({Output(b, kU8), i, lanes, mask}, x);
                   })
        .size();
  };
  EXPECT_LT(size(64), size(16) + 500);
}

TEST(ObjectTest, NoKernelTakesMoreStackThanItIsPromised) {
  const auto generate = [](int64_t bytes) {
    const Target target = ParseTarget("x86-64-v3").value();
    Builder b("test", target, /*fast_math=*/false);
    Memory* array = b.AddMemory({"a", Memory::Space::kLocal, kU8, bytes, true});
    b.Store({array, b.BlockId()}, b.Int(kU8, 1));
    b.Store({Output(b, kU8), b.BlockId()}, b.Load({array, b.Size(0)}));
    const Kernel kernel = std::move(b).Finish();
    return GenerateCode({&kernel, 1}, target, /*fast_math=*/false, {}).status();
  };
  EXPECT_EQ(generate(100 << 10), absl::OkStatus());
  EXPECT_THAT(generate(128 << 10).ToString(), HasSubstr("stack frame size"));
}

TEST(CodeTest, IsTheSameFromAnyThread) {
  for (const char* target : {"x86-64-v3", "sm_90"}) {
    std::vector<std::string> codes(4);
    std::vector<std::jthread> threads;
    for (std::string& code : codes) {
      threads.emplace_back([&] { code = CodeFor(target, MultiplyAddDivide); });
    }
    threads.clear();
    EXPECT_THAT(codes, testing::Each(CodeFor(target, MultiplyAddDivide)));
  }
}

TEST(ToolkitTest, SaysWhereItLooked) {
  EXPECT_THAT(
      std::string(FindPtxas({"/no/cuda", "/no/site*"}).status().message()),
      HasSubstr("Looked for:\n  /no/cuda/bin/ptxas\n  /no/site*/bin/"));
  EXPECT_THAT(std::string(FindLibdevice({"/no/cuda"}).status().message()),
              HasSubstr("/no/cuda/nvvm/libdevice/libdevice.10.bc"));
}

TEST(ToolkitTest, PassesOnWhatPtxasSays) {
  EXPECT_THAT(std::string(RunPtxas("nonsense", "sm_90").status().message()),
              HasSubstr(".version"));
}

}  // namespace
}  // namespace kcall::kernel
