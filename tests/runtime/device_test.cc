// What every device must do, through the public API alone.

#include <algorithm>
#include <cstring>
#include <numeric>
#include <optional>
#include <random>
#include <thread>

#include "tests/runtime/testing.h"

namespace kcall {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using Bytes = std::vector<uint8_t>;

class Devices : public OnEachDevice {
 protected:
  bool data_is_address() const { return device.device_type != kDLOpenCL; }

  const Program square_add = LoadTestProgram("square_add");
};
INSTANTIATE_TEST_SUITE_P(, Devices, testing::ValuesIn(DevicesToTest()),
                         DeviceTestName);

Floats Iota(size_t count) {
  Floats values(count);
  std::iota(values.begin(), values.end(), 0);
  return values;
}

TEST_P(Devices, RunsEveryShapeOfOneProgram) {
  for (auto [rows, columns] : {std::pair(1, 1), {3, 5}, {64, 64}, {0, 3}}) {
    const Tensor x = Put(Iota(rows * columns), {rows, columns});
    const std::vector<Tensor> results = square_add.Run({x, x}, options());
    Floats expected;
    for (float v : Iota(rows * columns)) expected.push_back(v * v + v);
    EXPECT_THAT(results[0].shape(), ElementsAre(rows, columns));
    EXPECT_EQ(Get(results[0]), expected);
  }
}

TEST_P(Devices, AllocatesCompactAlignedTensors) {
  for (int64_t rows : {0, 2}) {
    const Tensor owner = Empty({rows, 3});
    const DLTensor& tensor = owner;
    EXPECT_NE(tensor.data, nullptr);
    if (data_is_address()) {
      EXPECT_EQ(reinterpret_cast<uintptr_t>(tensor.data) % 256, 0);
    }
    EXPECT_EQ(tensor.byte_offset, 0);
    EXPECT_THAT(Span(tensor.strides, 2), ElementsAre(3, 1));
  }
}

TEST_P(Devices, RunsWithNoOperands) {
  const std::vector<Tensor> results =
      LoadTestProgram("primes").Run({}, options());
  for (const Tensor& result : results) {
    EXPECT_EQ(result.device().device_type, device.device_type);
    EXPECT_THAT(Get(result), ElementsAre(2, 3, 5, 7));
  }
  EXPECT_NE(results[0].data(), results[1].data());
}

TEST_P(Devices, RunsLoops) {
  const Program program = LoadTestProgram("double_until");
  const Tensor limit = Put({100}, {});
  EXPECT_EQ(Get(program.Run({Put({3}, {}), limit}, options())[0])[0], 192);
  EXPECT_EQ(Get(program.Run({Put({500}, {}), limit}, options())[0])[0], 500);
}

TEST_P(Devices, RunsBranches) {
  const Program program = LoadTestProgram("choose");
  const Tensor x = Put({3}, {});
  for (auto [index, expected] :
       {std::pair(0, -3), {1, 3}, {2, 12}, {3, 12}, {-1, 12}}) {
    const Tensor choice = Put<int32_t>({index}, {});
    EXPECT_EQ(Get(program.Run({choice, x}, options())[0])[0], expected);
  }
}

TEST_P(Devices, UsesTheCallersWorkspaceOrItsOwn) {
  const Program program = LoadTestProgram("subtract_sums");
  const Tensor x = Put(Floats(64 * 64, 1), {64, 64});
  EXPECT_THAT(Get(program.Run({x}, options())[0]), Each(1 - 2 * 64));

  const size_t bytes = program.WorkspaceSize(device.device_type, {x});
  const Workspace workspace(bytes + 1, device, stream);
  const Tensor y = Empty({64, 64});
  const auto run = [&](std::byte* data, size_t size) {
    program.RunInto({x}, {y}, {stream, Span(data, size)});
  };
  run(workspace.data(), bytes);
  EXPECT_THAT(Get(y), Each(1 - 2 * 64));
  EXPECT_ERROR(KCALL_INVALID_ARGUMENT, "needs a workspace of",
               run(workspace.data(), 1));
  if (data_is_address()) {
    EXPECT_ERROR(KCALL_INVALID_ARGUMENT, "not aligned to 64 bytes",
                 run(workspace.data() + 1, bytes));
  }
  EXPECT_ERROR(KCALL_INVALID_ARGUMENT, "result 0 overlaps the workspace",
               run(static_cast<std::byte*>(y.data()), bytes));
}

TEST_P(Devices, ReadsAnyStrides) {
  const Tensor base = Put(Iota(12), {12});
  const Tensor zeros = Put(Floats(6), {2, 3});
  const auto squares = [&](std::vector<int64_t> strides, int first) {
    const Strided x = {base, {2, 3}, strides, first * sizeof(float)};
    return Get(square_add.Run({x, zeros}, options())[0]);
  };
  EXPECT_THAT(squares({3, 1}, 1), ElementsAre(1, 4, 9, 16, 25, 36));
  EXPECT_THAT(squares({1, 2}, 0), ElementsAre(0, 4, 16, 1, 9, 25));
  EXPECT_THAT(squares({6, 2}, 0), ElementsAre(0, 4, 16, 36, 64, 100));
  EXPECT_THAT(squares({-3, -1}, 5), ElementsAre(25, 16, 9, 4, 1, 0));
  EXPECT_THAT(squares({0, 1}, 1), ElementsAre(1, 4, 9, 1, 4, 9));
}

TEST_P(Devices, WritesAnyStridesAndNothingElse) {
  const Tensor x = Put({1, 2, 3, 4}, {2, 2});
  const Tensor base = Put(Floats(8, -1), {8});
  square_add.RunInto({x, x}, {Strided{base, {2, 2}, {-1, 4}, 8}}, options());
  EXPECT_THAT(Get(base), ElementsAre(-1, 12, 2, -1, -1, 20, 6, -1));
}

TEST_P(Devices, TakesAnyAlignment) {
  constexpr int kCount = 64, kBytes = kCount * sizeof(float);
  for (uint64_t offset : {1, 2, 4, 8}) {
    Bytes bytes(2 * kBytes + offset);
    std::memcpy(&bytes[offset], Floats(kCount, 3).data(), kBytes);
    const Tensor memory = Put(bytes, {static_cast<int64_t>(bytes.size())});
    DLTensor base = memory;
    base.dtype = kDataType<float>;
    const Strided x = {base, {1, kCount}, {}, offset};
    const Strided y = {base, {1, kCount}, {}, offset + kBytes};
    square_add.RunInto({x, x}, {y}, options());
    EXPECT_THAT(Get(y), Each(12)) << offset;
  }
}

TEST_P(Devices, RunsInPlaceOnlyWhereThatIsSafe) {
  const Tensor x = Put({1, 2, 3, 4}, {2, 2});
  ASSERT_TRUE(square_add.RunsInPlace(device.device_type, 0, 0));
  square_add.RunInto({x, x}, {x}, options());
  EXPECT_THAT(Get(x), ElementsAre(2, 6, 12, 20));

  const Program transpose = LoadTestProgram("transpose");
  EXPECT_FALSE(transpose.RunsInPlace(device.device_type, 0, 0));
  EXPECT_ERROR(KCALL_INVALID_ARGUMENT,
               "transpose: result 0 overlaps operand 0, and cannot be computed",
               transpose.RunInto({x}, {x}, options()));
  // This view is read into a copy first, so the overlap does no harm.
  square_add.RunInto({Strided{x, {2, 2}, {1, 2}}, x}, {x}, options());
  EXPECT_THAT(Get(x), ElementsAre(6, 150, 48, 420));
}

TEST_P(Devices, RefusesOtherOverlaps) {
  const Tensor base = Put(Iota(8), {8});
  const Strided x = {base, {4}, {1}}, shifted = {base, {4}, {1}, 4};
  const Program negate = LoadTestProgram("negate");
  EXPECT_ERROR(KCALL_INVALID_ARGUMENT, "result 0 overlaps operand 0 in part",
               negate.RunInto({x}, {shifted}, options()));
  EXPECT_ERROR(KCALL_INVALID_ARGUMENT, "strides that overlap its elements",
               negate.RunInto({x}, {Strided{base, {4}, {0}, 16}}, options()));
  EXPECT_ERROR(KCALL_INVALID_ARGUMENT, "result 1 overlaps result 0",
               LoadTestProgram("primes").RunInto({}, {x, x}, options()));
  EXPECT_EQ(Get(base), Iota(8));
}

// A view of bytes with shuffled, gapped and reversed axes.
Strided RandomView(const std::vector<int64_t>& shape, int width,
                   std::mt19937& random) {
  Strided view = {{}, shape, shape, random() % 2 ? 16 : random() % 16};
  std::vector<int> axes(shape.size());
  std::iota(axes.rbegin(), axes.rend(), 0);
  if (random() % 2) std::shuffle(axes.begin(), axes.end(), random);
  int64_t stride = 1;
  for (int axis : axes) {
    stride += random() % 4 == 0;
    const bool reversed = random() % 4 == 0;
    view.strides[axis] = reversed ? -stride : stride;
    if (reversed) view.byte_offset += (shape[axis] - 1) * stride * width;
    stride *= shape[axis];
  }
  return view;
}

int64_t ByteOffset(const Strided& view, int64_t index, int width) {
  int64_t offset = view.byte_offset;
  for (size_t axis = view.shape.size(); axis-- > 0; index /= view.shape[axis]) {
    offset += index % view.shape[axis] * view.strides[axis] * width;
  }
  return offset;
}

TEST_P(Devices, CopiesBetweenRandomLayouts) {
  constexpr int kBytes = 8192;
  std::mt19937 random(1);
  Bytes source(kBytes);
  for (uint8_t& byte : source) byte = random();
  for (int trial = 0; trial < 150; ++trial) {
    const int width = 1 << random() % 5;
    std::vector<int64_t> shape(random() % 5);
    int64_t count = 1;
    for (int64_t& dim : shape) count *= dim = 1 + random() % 3;
    Strided from = RandomView(shape, width, random);
    Strided to = RandomView(shape, width, random);
    Bytes expected(kBytes);
    for (int64_t i = 0; i < count; ++i) {
      std::copy_n(&source.at(ByteOffset(from, i, width)), width,
                  &expected.at(ByteOffset(to, i, width)));
    }
    const Tensor in =
        Upload(trial % 3 == 1 ? kCpu : device, stream, source, {kBytes});
    const Tensor out =
        Upload(trial % 3 == 2 ? kCpu : device, stream, Bytes(kBytes), {kBytes});
    from.base = in;
    to.base = out;
    from.base.dtype = to.base.dtype = {kDLUInt, uint8_t(8 * width), 1};
    Copy(from, to, stream);
    ASSERT_EQ(Get<uint8_t>(out), expected) << trial;
  }
}

TEST_P(Devices, CopiesLargeAndOverlappingViews) {
  constexpr int kSide = 70;
  const Tensor x = Put(Iota(kSide * kSide), {kSide, kSide});
  Copy(Strided{x, {kSide, kSide}, {1, kSide}}, x, stream);
  const Floats values = Get(x);
  for (int i = 0; i < kSide * kSide; ++i) {
    ASSERT_EQ(values[i], i % kSide * kSide + i / kSide);
  }
  EXPECT_ERROR(KCALL_INVALID_ARGUMENT, "cannot copy f32[70,70] to f32[3]",
               Copy(x, Empty({3}), stream));
}

TEST_P(Devices, ThreadsShareAProgram) {
  std::vector<std::jthread> threads;
  for (int i = 1; i <= 4; ++i) {
    threads.emplace_back([this, v = 1.0f * i] {
      const Stream own(device);
      for (int run = 0; run < 20; ++run) {
        const Tensor x = Upload(device, own, Floats(6, v), {2, 3});
        ASSERT_THAT(Download(square_add.Run({x, x}, {own})[0], own),
                    Each(v * v + v));
      }
    });
  }
}

TEST_P(Devices, WorkOutlivesItsProgramAndItsStream) {
  const Tensor x = Put({1, 2, 3, 4}, {4});
  std::optional<Stream> own(device);
  const std::vector<Tensor> y = LoadTestProgram("negate").Run({x}, {*own});
  const Event done(device, *own);
  own.reset();
  done.MakeWait(device, stream);
  EXPECT_THAT(Get(y[0]), ElementsAre(-1, -2, -3, -4));
}

TEST_P(Devices, ReleasesExactlyOnce) {
  int count = 0;
  kcall_stream_release_after(
      device, stream, [](void* count) { ++*static_cast<int*>(count); }, &count);
  stream.Synchronize();
  EXPECT_EQ(count, 1);
  stream.Synchronize();
  EXPECT_EQ(count, 1);
}

TEST_P(Devices, RunningOutOfMemoryIsAnError) {
  EXPECT_ERROR(KCALL_OUT_OF_MEMORY, "cannot allocate 4503599627370496 bytes",
               Empty({int64_t{1} << 50}));
  EXPECT_ERROR(KCALL_INVALID_ARGUMENT, "too large", Empty({int64_t{1} << 62}));
  EXPECT_THAT(Get(Put({1}, {})), ElementsAre(1));
}

}  // namespace
}  // namespace kcall
