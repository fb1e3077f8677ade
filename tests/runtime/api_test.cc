// What the API promises on any device, shown on the CPU.

#include <string>

#include "tests/runtime/testing.h"

namespace kcall {
namespace {

using ::testing::ElementsAre;

class Api : public testing::Test {
 protected:
  const Program negate = LoadTestProgram("negate");
  const Program square_add = LoadTestProgram("square_add");
  float in[8] = {1, 2, 3, 4}, out[8] = {};
  const View x{in, {4}}, y{out, {4}};
};

#define EXPECT_REFUSED(...) EXPECT_ERROR(KCALL_INVALID_ARGUMENT, __VA_ARGS__)

TEST_F(Api, GivesTheSignatureAndShapes) {
  const kcall_signature& signature = square_add.signature();
  EXPECT_STREQ(signature.name, "square_add");
  ASSERT_EQ(signature.num_operands, 2);
  EXPECT_STREQ(kcall_dtype_name(signature.operands[1]->dtype), "f32");
  EXPECT_THAT(Span(signature.results[0]->shape, 2), ElementsAre(-1, -1));
  EXPECT_EQ(negate.signature().operands[0]->shape[0], 4);
  const View no_data(nullptr, kDataType<float>, {7, 9}, Cuda(5));
  EXPECT_THAT(square_add.ResultShapes({no_data, no_data}),
              ElementsAre(ElementsAre(7, 9)));
  EXPECT_THAT(negate.Describe(), testing::HasSubstr("\"type\": \"f32[4]\""));
}

TEST_F(Api, SaysWhichTensorIsWrongAndWhatWasExpected) {
  EXPECT_REFUSED("negate takes 1 operand (f32[4]), but got 2",
                 negate.Run({x, x}));
  EXPECT_REFUSED("negate gives 1 result (f32[4]), but got 2",
                 negate.RunInto({x}, {y, y}));
  EXPECT_REFUSED("negate: operand 0: expected f32[4], but got i32[4]",
                 negate.Run({View(in, kDataType<int32_t>, {4})}));
  EXPECT_REFUSED("negate: operand 0: expected f32[4], but got f32[2,2]",
                 negate.Run({View(in, {2, 2})}));
  EXPECT_REFUSED("negate: result 0: expected f32[4], but got f32[5]",
                 negate.RunInto({x}, {View(out, {5})}));
  EXPECT_REFUSED(" = f32[2,3], but got f32[2,4]",
                 square_add.Run({View(in, {2, 3}), View(in, {2, 4})}));
  EXPECT_REFUSED("negate: result 0 is on cuda:1, but operand 0 is on cpu",
                 negate.RunInto({x}, {View(out, {4}, Cuda(1))}));
  EXPECT_REFUSED("operand 0 is on cpu, but the requested device is cuda:0",
                 negate.Run({x}, {.device = Cuda()}));
  EXPECT_ERROR(KCALL_UNAVAILABLE, "does not run on DLPack device type 8",
               negate.Run({View(in, {4}, {kDLMetal, 0})}));
}

TEST_F(Api, RefusesMalformedTensors) {
  const auto run = [&](const DLTensor& t) { square_add.Run({t, t}); };
  EXPECT_REFUSED("operand 0 has null data",
                 run(View(nullptr, kDataType<float>, {1, 1})));
  EXPECT_REFUSED("but got f32[-1,2]", run(View(in, {-1, 2})));
  EXPECT_REFUSED("overflows", run(View(in, {int64_t{1} << 62, 4})));
  EXPECT_REFUSED("outside the address space",
                 run(Strided{x, {2, 2}, {INT64_MAX, 1}}));
  EXPECT_REFUSED("with no shape", run({in, kCpu, 2, kDataType<float>}));
  EXPECT_NO_THROW(run(View(nullptr, kDataType<float>, {0, 1})));
}

TEST_F(Api, RefusesNullPointersAndUnsizedStructs) {
  const DLTensor operand = x, result = y;
  const kcall_run_options unsized = {};
  EXPECT_REFUSED("`program` is null",
                 Check(kcall_program_prepare(nullptr, kCpu)));
  EXPECT_REFUSED("`operands` is null",
                 Check(kcall_program_run_into(negate.get(), nullptr, 1, &result,
                                              1, nullptr)));
  EXPECT_REFUSED("`struct_size` is not set",
                 Check(kcall_program_run_into(negate.get(), &operand, 1,
                                              &result, 1, &unsized)));
  // An older caller's struct ends before the device.
  const kcall_run_options older = {offsetof(kcall_run_options, device), nullptr,
                                   Cuda()};
  Check(kcall_program_run_into(negate.get(), &operand, 1, &result, 1, &older));
  EXPECT_EQ(out[3], -4);
}

TEST_F(Api, NamesAFileThatItCannotLoad) {
  EXPECT_ERROR(KCALL_NOT_FOUND, "missing.kx: No such file",
               Program::Load("missing.kx"));
  EXPECT_REFUSED("/dev/null: not a kcall artifact", Program::Load("/dev/null"));
}

TEST_F(Api, RefusesCodeForAnotherProcessor) {
  EXPECT_ERROR(
      KCALL_FAILED_PRECONDITION,
      std::string("which cpu cannot run; compile it for ") + DeviceTarget(kCpu),
      LoadTestProgram("foreign").Run({x}));
}

TEST_F(Api, TensorsDeleteWhatTheyAdoptExactlyOnce) {
  int deleted = 0;
  const auto count = [](auto* self) {
    ++*static_cast<int*>(self->manager_ctx);
  };
  DLManagedTensor legacy = {x, &deleted, count};
  EXPECT_EQ(Tensor(&legacy).data<float>(), in);
  EXPECT_EQ(deleted, 1);

  DLManagedTensorVersioned managed = {
      {1, 0}, &deleted, count, DLPACK_FLAG_BITMASK_READ_ONLY, y};
  EXPECT_REFUSED("read-only", negate.RunInto({x}, {Tensor(&managed)}));
  EXPECT_EQ(deleted, 2);

  managed.version.major = 2;
  EXPECT_ERROR(KCALL_UNIMPLEMENTED, "DLPack version 2", Tensor{&managed});
  EXPECT_EQ(deleted, 3);
}

}  // namespace
}  // namespace kcall
