// A program written against release 0.1, which runs a file that it saved:
//
//   run FILE cpu|cuda|opencl
//
// Any file must load. The exit status is 77 if this machine then cannot run it.

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "kcall/kcall.h"

#define EXPECT(condition) Expect(condition, #condition, __LINE__)

enum { kSkipped = 77, kColumns = 8, kMostRows = 300 };

static const DLDevice kHost = {kDLCPU, 0};
static const DLDataType kF32 = {kDLFloat, 32, 1};
static const DLDataType kF64 = {kDLFloat, 64, 1};
static const DLDataType kI32 = {kDLInt, 32, 1};

static void Expect(int holds, const char* what, int line) {
  if (holds) return;
  fprintf(stderr, "run.c:%d: %s\n", line, what);
  exit(1);
}

static void Check(kcall_error* error) {
  if (!error) return;
  fprintf(stderr, "%s\n", kcall_error_message(error));
  exit(1);
}

static DLManagedTensorVersioned* Upload(DLDevice device, DLDataType dtype,
                                        int ndim, int64_t* shape, void* data) {
  DLManagedTensorVersioned* tensor;
  Check(kcall_tensor_allocate(device, dtype, ndim, shape, NULL, &tensor));
  const DLTensor host = {data, kHost, ndim, dtype, shape, NULL, 0};
  Check(kcall_tensor_copy(&host, &tensor->dl_tensor, NULL));
  return tensor;
}

static void DownloadAndDelete(DLManagedTensorVersioned* tensor, void* data) {
  const DLTensor* from = &tensor->dl_tensor;
  const DLTensor host = {data, kHost, from->ndim, from->dtype, from->shape};
  Check(kcall_tensor_copy(from, &host, NULL));
  tensor->deleter(tensor);
}

static void Echo(const kcall_frame* frame) {
  EXPECT(frame->num_attributes == 3);
  const kcall_attribute* axes = &frame->attributes[0];
  EXPECT(!strcmp(axes->name, "axes") && axes->kind == KCALL_ATTRIBUTE_ARRAY);
  EXPECT(axes->count == 2 && ((const int64_t*)axes->data)[1] == 3);
  const kcall_attribute* by = &frame->attributes[1];
  EXPECT(!strcmp(by->name, "inner.by") && by->kind == KCALL_ATTRIBUTE_SCALAR);
  EXPECT(by->dtype.code == kDLFloat && *(const float*)by->data == 0.5f);
  const kcall_attribute* label = &frame->attributes[2];
  EXPECT(label->kind == KCALL_ATTRIBUTE_STRING);
  EXPECT(label->count == 4 && !memcmp(label->data, "kept", 4));
  Check(kcall_tensor_copy(frame->operands, frame->results, frame->stream));
}

// The data are small integers, so every sum is exact in any order.
static void RunSample(const kcall_program* program, DLDevice device,
                      int64_t rows, int32_t index) {
  float x[kMostRows][kColumns], scales[kMostRows], start = 3;
  float row_sums[kMostRows] = {0}, column_sums[kColumns] = {0};
  for (int i = 0; i < rows; ++i) {
    scales[i] = (float)(i % 5 - 2);
    for (int j = 0; j < kColumns; ++j) {
      x[i][j] = (float)((i * 7 + j * j) % 23);
      row_sums[i] += x[i][j];
      column_sums[j] += x[i][j];
    }
  }

  int64_t shape[] = {rows, kColumns};
  DLManagedTensorVersioned* owners[] = {Upload(device, kF32, 2, shape, x),
                                        Upload(device, kF32, 1, shape, scales),
                                        Upload(device, kI32, 0, NULL, &index),
                                        Upload(device, kF32, 0, NULL, &start)};
  DLTensor operands[4];
  for (int i = 0; i < 4; ++i) operands[i] = owners[i]->dl_tensor;
  DLManagedTensorVersioned* results[4];
  Check(kcall_program_run(program, operands, 4, results, 4, NULL));

  float shifted[kMostRows][kColumns], weighted[kColumns], chosen;
  float copied[kMostRows];
  DownloadAndDelete(results[0], shifted);
  DownloadAndDelete(results[1], weighted);
  DownloadAndDelete(results[2], &chosen);
  DownloadAndDelete(results[3], copied);
  const float primes[] = {2, 3, 5, 7, 11, 13, 17, 19};
  for (int j = 0; j < kColumns; ++j) {
    EXPECT(weighted[j] == column_sums[j] * primes[j]);
    for (int i = 0; i < rows; ++i) {
      EXPECT(shifted[i][j] == x[i][j] + row_sums[i] * scales[i]);
      EXPECT(copied[i] == scales[i]);
    }
  }
  EXPECT(chosen == (index == 0 ? -3 : 192));

  int64_t too_few = rows - 1;
  operands[1].shape = &too_few;
  kcall_error* error =
      kcall_program_run(program, operands, 4, results, 4, NULL);
  EXPECT(error && kcall_error_code(error) == KCALL_INVALID_ARGUMENT);
  kcall_error_destroy(error);
  for (int i = 0; i < 4; ++i) owners[i]->deleter(owners[i]);
}

static void RunSine(const kcall_program* program) {
  double x[] = {0.5, -3, 1e22}, y[3];
  int64_t count = 3;
  const DLTensor operand = {x, kHost, 1, kF64, &count, NULL, 0};
  const DLTensor result = {y, kHost, 1, kF64, &count, NULL, 0};
  Check(kcall_program_run_into(program, &operand, 1, &result, 1, NULL));
  for (int i = 0; i < count; ++i) EXPECT(fabs(y[i] - sin(x[i])) < 1e-15);
}

// Judged apart from kcall, so that a fault in it cannot pass for a skip.
static int ProcessorRuns(const char* target) {
#if defined(__x86_64__)
  if (!strcmp(target, "x86-64-v4")) return __builtin_cpu_supports("avx512vl");
  if (!strcmp(target, "x86-64-v3")) return __builtin_cpu_supports("avx2");
  return !strcmp(target, "x86-64-v2");
#else
  return !strcmp(target, "aarch64");
#endif
}

// OpenCL is optional, unless KCALL_TEST_REQUIRE_ALL is set.
static int LacksOpenCl(void) {
  int count;
  kcall_error_destroy(kcall_device_count(kDLOpenCL, &count));
  return count == 0 && !getenv("KCALL_TEST_REQUIRE_ALL");
}

int main(int argc, char** argv) {
  EXPECT(argc == 3);
  const DLDevice device = {!strcmp(argv[2], "cpu")    ? kDLCPU
                           : !strcmp(argv[2], "cuda") ? kDLCUDA
                                                      : kDLOpenCL,
                           0};
  const kcall_custom_call echo = {sizeof echo, "echo", device.device_type, Echo,
                                  NULL};
  Check(kcall_custom_call_register(&echo));
  kcall_program* program;
  Check(kcall_program_load_file(argv[1], 0, &program));
  const kcall_signature* signature = kcall_program_signature(program);

  int status = 0;
  if (!strcmp(signature->name, "sine")) {
    RunSine(program);
  } else if (device.device_type == kDLCPU
                 ? !ProcessorRuns(signature->targets[0])
                 : device.device_type == kDLOpenCL && LacksOpenCl()) {
    status = kSkipped;
  } else {
    EXPECT(signature->num_operands == 4 && signature->num_results == 4);
    EXPECT(signature->operands[0]->shape[0] == -1);
    EXPECT(signature->operands[0]->shape[1] == kColumns);
    RunSample(program, device, 1, 0);
    RunSample(program, device, kMostRows, 1);
  }
  kcall_program_destroy(program);
  return status;
}
