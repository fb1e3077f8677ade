// Loads, stores and control flow.

#include <random>

#include "tests/compiler/codegen/fixture.h"

namespace kcall::kernel {
namespace {

using enum DType;

enum class Mask { kNone, kScalar, kLanes };

struct Form {
  Mask mask;
  bool scattered;
  bool aligned;
};

class MemoryTest : public OnEachTarget {
 protected:
  static constexpr int kBlocks = 8;

  // Each form copies `in` to two outputs: to one by a load of that form, and to
  // the other by a store.
  void Check(DType dtype, int lanes, const std::vector<Form>& forms) {
    const int count = kBlocks * lanes;
    std::mt19937 random(lanes);
    Array in(dtype, count + 1), flags(kBool, count), filled(dtype, count + 1);
    for (int i = 0; i <= count; ++i) {
      in.Set(i, Scalar::FromBits(dtype, random() % 3 * random()));
      filled.Set(i, Scalar::FromBits(dtype, 77));
    }
    // The first block's lanes are all active, and none of the second's.
    for (int i = 0; i < count; ++i) {
      flags.Set(i, {kBool, i < lanes || (i >= 2 * lanes && random() % 2)});
    }
    std::vector<Array> arrays = {in, flags};
    arrays.resize(2 + 2 * forms.size(), filled);

    Builder b = NewKernel();
    Memory* source = Input(b, dtype);
    const Reg first = Convert(b.BlockId(), kI32) * lanes;
    const Reg active = b.Load({Input(b, kBool), first, lanes});
    for (const Form& form : forms) {
      Access access = AccessIn(form, first, active, dtype);
      access.memory = source;
      b.Store({Output(b, dtype), first, lanes}, b.Load(access));
      access.memory = Output(b, dtype);
      b.Store(access, b.Load({source, first, lanes}));
    }
    ASSERT_NO_FATAL_FAILURE(Run(b, kBlocks, {arrays.begin(), arrays.end()}));

    for (size_t f = 0; f < forms.size(); ++f) {
      const auto [mask, scattered, aligned] = forms[f];
      for (int i = 0; i < count; ++i) {
        const bool on = mask == Mask::kNone ||
                        flags[mask == Mask::kLanes ? i : i - i % lanes].bits;
        const int at = (scattered ? count - 1 - i : i) + !aligned;
        ASSERT_EQ(arrays[2 + 2 * f][i].bits, on ? in[at].bits : 0)
            << "load of form " << f << ", element " << i;
        ASSERT_EQ(arrays[3 + 2 * f][at].bits, (on ? in[i] : filled[i]).bits)
            << "store of form " << f << ", element " << i;
      }
    }
  }

  static Access AccessIn(Form form, Reg first, Reg active, DType dtype) {
    const int lanes = active.lanes();
    Access access{.index = first, .lanes = lanes};
    if (form.scattered) {
      access.index = kBlocks * lanes - 1 - first -
                     first.builder().LaneIndex({kI32, lanes});
    }
    if (form.mask != Mask::kNone) {
      access.mask = form.mask == Mask::kLanes ? active : Lanes(active, 0);
      // What is masked off points far outside the buffer.
      access.index = Select(form.scattered ? access.mask : AnyLane(access.mask),
                            access.index, first.Like(1 << 30));
    }
    if (!form.aligned) {
      access.index = first.builder().Append(
          {.opcode = Opcode::kAdd,
           .type = access.index.type(),
           .operands =
               {access.index.instruction(),
                Splat(first.Like(1), access.index.lanes()).instruction()},
           .no_wrap = true});
    } else if (!form.scattered) {
      access.alignment = lanes * ByteWidth(dtype);
    }
    return access;
  }
};

TEST_P(MemoryTest, EveryFormOfAccess) {
  std::vector<Form> forms;
  for (Mask mask : {Mask::kNone, Mask::kScalar, Mask::kLanes}) {
    forms.insert(
        forms.end(),
        {{mask, false, true}, {mask, false, false}, {mask, true, false}});
  }
  for (DType dtype : {kBool, kU8, kBF16, kF32, kI64}) {
    for (int lanes : {1, 2, 16}) {
      SCOPED_TRACE(std::string(Name(dtype)) + "x" + std::to_string(lanes));
      Check(dtype, lanes, forms);
    }
  }
}

TEST_P(MemoryTest, AnyByteButZeroIsTrue) {
  Builder b = NewKernel();
  const Reg x = b.Load({Input(b, kBool), b.BlockId(), 4, {}, 4});
  b.Store({Output(b, kBool), b.BlockId(), 4, {}, 4}, x);
  std::vector<uint8_t> in = {0, 1, 2, 128}, out(4);
  Run(b, 1, {in, out});
  EXPECT_EQ(out, (std::vector<uint8_t>{0, 1, 1, 1}));
}

TEST_P(MemoryTest, UnsignedIndicesAreNotSignExtended) {
  Builder b = NewKernel();
  const Reg index = Convert(b.Size(0), kU8);
  const Reg x = b.Load({Input(b, kI32), index});
  b.Store({Output(b, kI32), b.BlockId()}, x);
  std::vector<int32_t> in(256), out(1);
  in[200] = 5;
  Run(b, 1, {in, out}, {200});
  EXPECT_EQ(out[0], 5);
}

TEST_P(MemoryTest, LoopsBranchesVariablesAndLocalMemory) {
  Builder b = NewKernel();
  Memory* squares =
      b.AddMemory({"squares", Memory::Space::kLocal, kI64, 10, true});
  b.For(b.Int(kI64, 0), b.Int(kI64, 10),
        [&](Reg i) { b.Store({squares, i}, i * i); });
  const Variable sum(b.Int(kI64, 0)), flips(b.Constant({kBool, 0}, 2));
  b.For(b.Size(1), b.BlockId(), [&](Reg i) {
    b.If(
        i >= 0, [&] { sum.Set(sum.Get() + b.Load({squares, i})); },
        [&] { sum.Set(sum.Get() + b.Size(0)); });
    flips.Set(~flips.Get());
  });
  b.Store({Output(b, kI64), b.BlockId()},
          sum.Get() * 10 + Convert(Lanes(flips.Get(), 1), kI64));
  Kernel kernel = std::move(b).Finish();
  const auto runner = KernelRunner::Compile(kernel, target());
  ASSERT_TRUE(runner.ok()) << runner.status();

  std::vector<int64_t> out(5);
  ASSERT_TRUE(runner->Run(5, {out}, {100, 2}).ok());
  EXPECT_EQ(out, (std::vector<int64_t>{0, 0, 0, 41, 130}));
  ASSERT_TRUE(runner->Run(5, {out}, {100, -1}).ok());
  EXPECT_EQ(out, (std::vector<int64_t>{1001, 1000, 1011, 1050, 1141}));
}

INSTANTIATE_TEST_SUITE_P(, MemoryTest, testing::ValuesIn(RunnableTargets()),
                         TargetName);

}  // namespace
}  // namespace kcall::kernel
