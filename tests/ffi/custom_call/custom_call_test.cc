#include <cstring>

#include "support/file.h"
#include "tests/runtime/cuda/testing.h"

namespace kcall {
namespace {

using ::testing::ElementsAre;

std::string Example(const std::string& name) {
  return BuildPath("tests/examples/" + name);
}

// What `Record` last saw.
struct Seen {
  int calls = 0;
  std::string label;
  std::vector<int64_t> axes;
  bool on = false;
  Floats values;
  void* stream = nullptr;
} seen;

void Record(In<float> x, Frame frame) {
  const auto axes = frame.Array<int64_t>("axes");
  seen = {seen.calls + 1,
          std::string(frame.String("label")),
          {axes.begin(), axes.end()},
          frame.Scalar<bool>("inner.on"),
          Download(x.tensor(), frame.stream()),
          frame.stream()};
}

void ClearFirst(In<float> x, Out<float> y, Frame frame) {
  if (x.data() != y.data()) throw std::logic_error("they are not aliased");
  const float zero = 0;
  Copy(View(&zero, {}), View(y.data(), {}, frame.device()), frame.stream());
}

class CustomCalls : public OnEachDevice {
 protected:
  CustomCalls() {
    static const std::string ptx = *ReadFile(Example("scale.ptx"));
    LoadLibrary(Example("libscale_library.so"));
    Register("scale", CudaKernel{ptx, "scale"});
    Register("record", device.device_type, Record);
    Register("clear_first", device.device_type, ClearFirst);
  }

  const Tensor x = Put({1, 2, 3, 4}, {4});
  const Tensor y = Put(Floats(4), {4});
  const float half = 0.5;
  const kcall_attribute factor = ScalarAttribute("factor", half);
};
INSTANTIATE_TEST_SUITE_P(, CustomCalls, testing::Values(kDLCPU, kDLCUDA),
                         DeviceTestName);

TEST_P(CustomCalls, RunBetweenCompiledKernels) {
  const Program program = Program::Load(Example("scale.kx"));
  EXPECT_THAT(Get(program.Run({x}, options())[0]), ElementsAre(-2, -4, -6, -8));
}

TEST_P(CustomCalls, AreCalledDirectlyOnAnyStrides) {
  Invoke("scale", {Strided{x, {2}, {2}}}, {Strided{y, {2}, {-1}, 12}}, {factor},
         options());
  EXPECT_THAT(Get(y), ElementsAre(0, 0, 1.5, 0.5));
  Invoke("scale", {Empty({0})}, {Empty({0})}, {factor}, options());
  EXPECT_ERROR(KCALL_INVALID_ARGUMENT, "scale: result 0 overlaps operand 0",
               Invoke("scale", {Strided{x, {2}, {1}}},
                      {Strided{x, {2}, {1}, 4}}, {factor}, options()));
}

TEST_P(CustomCalls, KeepSideEffectsAndAliasesAndGetTypedAttributes) {
  const Program program = LoadTestProgram("calls_effects");
  EXPECT_TRUE(program.signature().has_side_effects);
  seen = {};
  program.RunInto({x}, {y}, options());
  EXPECT_THAT(Get(y), ElementsAre(0, 2, 3, 4));
  EXPECT_THAT(Get(x), ElementsAre(1, 2, 3, 4));
  EXPECT_EQ(seen.calls, 1);
  EXPECT_EQ(seen.label, "seen");
  EXPECT_THAT(seen.axes, ElementsAre(2, 3));
  EXPECT_TRUE(seen.on);
  EXPECT_THAT(seen.values, ElementsAre(1, 2, 3, 4));
  EXPECT_EQ(seen.stream, stream);
}

TEST_P(CustomCalls, StayAliasedWhenTheViewIsStrided) {
  const Strided odd = {x, {2}, {2}, 4};
  Invoke("clear_first", {odd}, {odd}, {}, options());
  EXPECT_THAT(Get(x), ElementsAre(1, 0, 3, 4));
}

TEST_P(CustomCalls, FailWithTheirOwnMessage) {
  EXPECT_ERROR(KCALL_ABORTED,
               "custom call @clear_first failed: they are not aliased",
               Invoke("clear_first", {x}, {y}, {}, options()));
}

TEST_P(CustomCalls, ThatAreUnknownFailAtLoadAndListTheKnownOnes) {
  EXPECT_ERROR(KCALL_NOT_FOUND, "unknown custom call @nobody for cpu or cuda",
               LoadTestProgram("calls_unknown"));
  kcall_program* program;
  Check(kcall_program_load_file(
      BuildPath("tests/runtime/calls_unknown.kx").c_str(),
      KCALL_LOAD_DEFER_CUSTOM_CALLS, &program));
  EXPECT_ERROR(KCALL_NOT_FOUND, "@scale (cpu), @scale (cuda)",
               Check(kcall_program_prepare(program, device)));
  kcall_program_destroy(program);
}

TEST(Handlers, GetAFrameInC) {
  static kcall_frame got;
  static int64_t strides[2];
  const kcall_custom_call call = {
      sizeof call, "plain", kDLCPU,
      [](const kcall_frame* frame) {
        got = *frame;
        std::memcpy(strides, frame->operands[0].strides, sizeof strides);
        EXPECT_EQ(frame->operands[0].byte_offset, 0);
        EXPECT_EQ(*static_cast<float*>(frame->operands[0].data), 7);
      },
      &got};
  Check(kcall_custom_call_register(&call));
  const float values[7] = {0, 7};
  Invoke("plain", {Strided{View(values, {}), {2, 3}, {}, 4}}, {});
  EXPECT_EQ(got.struct_size, sizeof got);
  EXPECT_EQ(got.user_data, &got);
  EXPECT_THAT(strides, ElementsAre(3, 1));
}

TEST(Handlers, ThatAreTypedCheckTheirArguments) {
  int calls = 0;
  Register("typed", kDLCPU, [&](In<int32_t>, Out<void>, const Frame& frame) {
    calls += frame.Scalar<int64_t>("step");
  });
  int32_t integer = 0;
  float real = 0;
  const View i(&integer, {}), f(&real, {});
  const int64_t two = 2;
  Invoke("typed", {i}, {f}, {ScalarAttribute("step", two)});
  EXPECT_ERROR(KCALL_ABORTED, "operand 0: expected i32, but got f32",
               Invoke("typed", {f}, {i}));
  EXPECT_ERROR(KCALL_ABORTED, "result 0 is missing", Invoke("typed", {i}, {}));
  EXPECT_ERROR(KCALL_ABORTED, "expected 1 operands, but got 2",
               Invoke("typed", {i, i}, {f}));
  EXPECT_ERROR(KCALL_ABORTED, "there is no scalar attribute named step",
               Invoke("typed", {i}, {f}, {StringAttribute("step", "2")}));
  EXPECT_ERROR(KCALL_ABORTED, "step: expected i64, but got f32",
               Invoke("typed", {i}, {f}, {ScalarAttribute("step", real)}));
  EXPECT_EQ(calls, 2);
  EXPECT_ERROR(KCALL_INVALID_ARGUMENT, "@typed is already registered for cpu",
               Register("typed", kDLCPU, Record));
}

TEST(Libraries, ThatCannotServeAreRefused) {
  EXPECT_ERROR(KCALL_NOT_FOUND, "missing.so", LoadLibrary("missing.so"));
  EXPECT_ERROR(KCALL_INVALID_ARGUMENT, "does not define kcall_library_init",
               LoadLibrary(BuildPath("lib/libkcall.so.0")));
}

TEST(Kernels, ThatAreDamagedNeverReachTheDriver) {
  const std::string cubin = *ReadFile(Example("scale.cubin"));
  Register("whole", CudaKernel{cubin, "scale"});
  EXPECT_ERROR(KCALL_INVALID_ARGUMENT, "truncated",
               Register("cut", CudaKernel{cubin.substr(0, 1000), "scale"}));
  EXPECT_ERROR(KCALL_INVALID_ARGUMENT, "neither a cubin nor PTX",
               Register("source", CudaKernel{"__global__ void f();", "f"}));
}

TEST(Kernels, GetTheirLaunchSizesAndHaveTheirParametersChecked) {
  const std::string ptx = *ReadFile(Example("scale.ptx"));
  Register("two_threads", CudaKernel{ptx, "scale", {2}, {1}});
  Register("misnamed", CudaKernel{ptx, "other"});
  const Tensor x = Upload(Cuda(), nullptr, {1, 2, 3}, {3});
  Invoke("two_threads", {x}, {x},
         {ScalarAttribute("unused", 1), ScalarAttribute("factor", 5.0f)});
  EXPECT_THAT(Download(x, nullptr), ElementsAre(5, 10, 3));
  EXPECT_ERROR(
      KCALL_INVALID_ARGUMENT,
      "the kernel has 4 parameters, but this call can fill from 2 to 3",
      Invoke("two_threads", {x}, {x}));
  EXPECT_ERROR(
      KCALL_INVALID_ARGUMENT, "parameter 3 has 4 bytes",
      Invoke("two_threads", {x}, {x}, {ScalarAttribute("factor", 5.0)}));
  EXPECT_ERROR(KCALL_INVALID_ARGUMENT, "no kernel named other",
               Invoke("misnamed", {x}, {x}));
}

}  // namespace
}  // namespace kcall
