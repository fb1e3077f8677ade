// What the plugin does for a caller that asks more, or worse, than JAX does.

#include <dlfcn.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <pjrt_c_api.h>

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <string>
#include <string_view>
#include <vector>

namespace kcall::pjrt {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

constexpr int64_t kShape[] = {2, 3};
constexpr float kValues[] = {0, 1, 2, 3, 4, 5};
constexpr std::string_view kDonatingNegate = R"(
  func.func @main(%x: tensor<2x3xf32> {tf.aliasing_output = 0 : i32}) -> tensor<2x3xf32> {
    %y = stablehlo.negate %x : tensor<2x3xf32>
    return %y : tensor<2x3xf32>
  })";

const PJRT_Api& Api() {
  static const PJRT_Api* const api = reinterpret_cast<const PJRT_Api* (*)()>(
      dlsym(dlopen(KCALL_PJRT_PLUGIN, RTLD_NOW), "GetPjrtApi"))();
  return *api;
}

// The error's message, or nothing.
template <typename Args>
std::string Call(PJRT_Error* (*entry)(Args*), Args& args) {
  args.struct_size = sizeof(args);
  PJRT_Error_Destroy_Args destroy{.error = entry(&args)};
  if (!destroy.error) return "";
  PJRT_Error_Message_Args read{.error = destroy.error};
  Api().PJRT_Error_Message(&read);
  std::string message(read.message, read.message_size);
  Api().PJRT_Error_Destroy(&destroy);
  return message;
}

template <typename Args>
Args Must(PJRT_Error* (*entry)(Args*), Args args) {
  EXPECT_EQ(Call(entry, args), "");
  return args;
}

std::string Await(PJRT_Event* event) {
  PJRT_Event_Await_Args args{.event = event};
  std::string error = Call(Api().PJRT_Event_Await, args);
  Must(Api().PJRT_Event_Destroy, {.event = event});
  return error;
}

PJRT_Buffer_MemoryLayout Ordered(const std::vector<int64_t>& minor_to_major) {
  return {.tiled = {.minor_to_major = minor_to_major.data(),
                    .minor_to_major_size = minor_to_major.size()},
          .type = PJRT_Buffer_MemoryLayout_Type_Tiled};
}

PJRT_Buffer_MemoryLayout Strided(const std::vector<int64_t>& byte_strides) {
  return {.strides = {.byte_strides = byte_strides.data(),
                      .num_byte_strides = byte_strides.size()},
          .type = PJRT_Buffer_MemoryLayout_Type_Strides};
}

class PjrtTest : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    setenv("KCALL_CACHE", "off", 1);
    const PJRT_NamedValue option{.name = "device",
                                 .name_size = 6,
                                 .type = PJRT_NamedValue_kString,
                                 .string_value = GetParam().data(),
                                 .value_size = GetParam().size()};
    client_ = Must(Api().PJRT_Client_Create,
                   {.create_options = &option, .num_options = 1})
                  .client;
    ASSERT_NE(client_, nullptr);
    const auto upload = Must(
        Api().PJRT_Client_BufferFromHostBuffer,
        {.client = client_,
         .data = kValues,
         .type = PJRT_Buffer_Type_F32,
         .dims = kShape,
         .num_dims = 2,
         .device =
             Must(Api().PJRT_Client_LookupDevice, {.client = client_}).device});
    EXPECT_EQ(Await(upload.done_with_host_buffer), "");
    buffer_ = upload.buffer;
  }

  void TearDown() override {
    Must(Api().PJRT_LoadedExecutable_Destroy, {.executable = executable_});
    Must(Api().PJRT_Buffer_Destroy, {.buffer = buffer_});
    Must(Api().PJRT_Buffer_Destroy, {.buffer = result_});
    Must(Api().PJRT_Client_Destroy, {.client = client_});
  }

  // Into `host_`, which has `count` floats that start as -1.
  std::string Download(PJRT_Buffer* buffer, PJRT_Buffer_MemoryLayout layout,
                       size_t count) {
    host_.assign(count, -1);
    PJRT_Buffer_ToHostBuffer_Args args{.src = buffer,
                                       .host_layout = &layout,
                                       .dst = host_.data(),
                                       .dst_size = count * sizeof(float)};
    const std::string error = Call(Api().PJRT_Buffer_ToHostBuffer, args);
    return error.empty() ? Await(args.event) : error;
  }

  std::string Compile(std::string_view module, std::string_view options = "",
                      std::string_view format = "mlir") {
    const PJRT_Program program{.code = const_cast<char*>(module.data()),
                               .code_size = module.size(),
                               .format = format.data(),
                               .format_size = format.size()};
    PJRT_Client_Compile_Args args{.client = client_,
                                  .program = &program,
                                  .compile_options = options.data(),
                                  .compile_options_size = options.size()};
    std::string error = Call(Api().PJRT_Client_Compile, args);
    executable_ = args.executable;
    return error;
  }

  std::string Execute(const std::vector<PJRT_Buffer*>& arguments,
                      const std::vector<int64_t>& kept = {}) {
    PJRT_ExecuteOptions options{.non_donatable_input_indices = kept.data(),
                                .num_non_donatable_input_indices = kept.size()};
    PJRT_Buffer* const* operands = arguments.data();
    PJRT_Buffer** results = &result_;
    PJRT_LoadedExecutable_Execute_Args args{.executable = executable_,
                                            .options = &options,
                                            .argument_lists = &operands,
                                            .num_devices = 1,
                                            .num_args = arguments.size(),
                                            .output_lists = &results};
    return Call(Api().PJRT_LoadedExecutable_Execute, args);
  }

  PJRT_Client* client_ = nullptr;
  PJRT_LoadedExecutable* executable_ = nullptr;
  PJRT_Buffer* buffer_ = nullptr;
  PJRT_Buffer* result_ = nullptr;
  std::vector<float> host_;
};

TEST_P(PjrtTest, DownloadsInAnyLayout) {
  EXPECT_EQ(Download(buffer_, Ordered({0, 1}), 6), "");
  EXPECT_THAT(host_, ElementsAre(0, 3, 1, 4, 2, 5));
  EXPECT_EQ(Download(buffer_, Strided({16, 4}), 7), "");
  EXPECT_THAT(host_, ElementsAre(0, 1, 2, -1, 3, 4, 5));
  EXPECT_EQ(Must(Api().PJRT_Buffer_ToHostBuffer, {.src = buffer_}).dst_size,
            sizeof(kValues));
}

TEST_P(PjrtTest, RefusesBadLayouts) {
  EXPECT_THAT(Download(buffer_, Strided({16, 4}), 6), HasSubstr("too small"));
  EXPECT_THAT(Download(buffer_, Strided({4}), 6), HasSubstr("one stride"));
  EXPECT_THAT(Download(buffer_, Strided({-12, 4}), 6), HasSubstr("negative"));
  EXPECT_THAT(Download(buffer_, Ordered({0, 2}), 6), HasSubstr("axis once"));
}

TEST_P(PjrtTest, ReportsADeletedBufferThroughItsEvent) {
  Must(Api().PJRT_Buffer_Delete, {.buffer = buffer_});
  EXPECT_THAT(
      Await(Must(Api().PJRT_Buffer_ReadyEvent, {.buffer = buffer_}).event),
      HasSubstr("deleted"));
  EXPECT_THAT(Download(buffer_, Ordered({1, 0}), 6), HasSubstr("deleted"));
}

TEST_P(PjrtTest, KeepsAnOperandThatTheCallerWillNotDonate) {
  ASSERT_EQ(Compile(kDonatingNegate), "");
  ASSERT_EQ(Execute({buffer_}, {0}), "");
  EXPECT_EQ(Download(result_, Ordered({1, 0}), 6), "");
  EXPECT_THAT(host_, ElementsAre(0, -1, -2, -3, -4, -5));
  EXPECT_EQ(Download(buffer_, Ordered({1, 0}), 6), "");
  EXPECT_THAT(host_, ElementsAre(0, 1, 2, 3, 4, 5));
}

TEST_P(PjrtTest, RefusesBadCalls) {
  ASSERT_EQ(Compile(kDonatingNegate), "");
  EXPECT_THAT(Execute({}), HasSubstr("takes 1 arrays, but got 0"));
  Must(Api().PJRT_LoadedExecutable_Delete, {.executable = executable_});
  EXPECT_THAT(Execute({buffer_}), HasSubstr("executable has been deleted"));
}

TEST_P(PjrtTest, RefusesBadPrograms) {
  EXPECT_THAT(Compile(kDonatingNegate, "", "hlo"), HasSubstr("not HLO"));
  EXPECT_THAT(Compile("nonsense"), HasSubstr("<module>:1:1: error"));
  EXPECT_THAT(Compile(R"(func.func @main(%x: tensor<?xf32>) -> tensor<?xf32> {
                           return %x : tensor<?xf32> })"),
              HasSubstr("static shapes"));
}

TEST_P(PjrtTest, RefusesBadOptions) {
  EXPECT_THAT(Compile(kDonatingNegate, "\x1a\x7f"), HasSubstr("damaged"));
  EXPECT_THAT(Compile(kDonatingNegate, "\x1a\x02\x20\x03"),
              HasSubstr("sharded over 3 devices"));
  EXPECT_THAT(Compile(kDonatingNegate, "\x1a\x07\x4a\x05\x1a\x03\x0a\x01\x63"),
              HasSubstr("no kcall device 99"));
}

TEST_P(PjrtTest, WritesNoStatisticsPastAnOlderCallersStruct) {
  ASSERT_EQ(Compile(kDonatingNegate), "");
  PJRT_Executable* executable = Must(Api().PJRT_LoadedExecutable_GetExecutable,
                                     {.loaded_executable = executable_})
                                    .executable;
  PJRT_Executable_GetCompiledMemoryStats_Args args{
      .struct_size = offsetof(decltype(args), peak_memory_in_bytes),
      .executable = executable,
      .peak_memory_in_bytes = -1};
  PJRT_Error_Destroy_Args refusal{
      .error = Api().PJRT_Executable_GetCompiledMemoryStats(&args)};
  EXPECT_NE(refusal.error, nullptr);
  EXPECT_EQ(args.peak_memory_in_bytes, -1);
  Api().PJRT_Error_Destroy(&refusal);
  Must(Api().PJRT_Executable_Destroy, {.executable = executable});
}

TEST_P(PjrtTest, AnswersEntryPointsThatItLeavesOut) {
  PJRT_Client_DmaMap_Args args{.client = client_};
  EXPECT_THAT(Call(Api().PJRT_Client_DmaMap, args),
              HasSubstr("does not implement"));
}

INSTANTIATE_TEST_SUITE_P(, PjrtTest, testing::Values("cpu", "cuda"),
                         [](const auto& info) { return info.param; });

}  // namespace
}  // namespace kcall::pjrt
