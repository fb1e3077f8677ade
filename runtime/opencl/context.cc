#include "runtime/opencl/context.h"

#include "runtime/opencl/addresses.h"
#include "support/status.h"

namespace kcall::opencl {

absl::StatusOr<Context> Context::Create(cl_device_id device) {
  const cl_context_properties properties[] = {
      CL_CONTEXT_PLATFORM,
      reinterpret_cast<cl_context_properties>(Query<cl_platform_id>(
          Cl().clGetDeviceInfo, device, CL_DEVICE_PLATFORM)),
      0};
  Context context{device};
  KCALL_ASSIGN_OR_RETURN(
      context.handle, KCALL_CL_CREATE(clCreateContext, properties, 1, &device,
                                      nullptr, nullptr));
  KCALL_ASSIGN_OR_RETURN(context.default_queue, context.CreateQueue());
  return context;
}

absl::StatusOr<Owned<cl_command_queue>> Context::CreateQueue() const {
  return KCALL_CL_CREATE(clCreateCommandQueueWithProperties, handle.get(),
                         device, nullptr);
}

absl::StatusOr<Owned<cl_mem>> Context::CreateBuffer(
    size_t bytes, const void* contents) const {
  return KCALL_CL_CREATE(
      clCreateBuffer, handle.get(),
      contents ? CL_MEM_READ_ONLY | CL_MEM_COPY_HOST_PTR : CL_MEM_READ_WRITE,
      bytes, const_cast<void*>(contents));
}

absl::Status Context::Build(cl_program program, const char* options) const {
  const cl_int code =
      Cl().clBuildProgram(program, 1, &device, options, nullptr, nullptr);
  if (code != CL_BUILD_PROGRAM_FAILURE) return Check(code, "clBuildProgram");
  return FailedPrecondition(
      "the OpenCL driver cannot build the kernels: ",
      Query<std::string>(Cl().clGetProgramBuildInfo, program, device,
                         CL_PROGRAM_BUILD_LOG));
}

absl::StatusOr<std::unique_ptr<Kernel>> Kernel::Create(
    cl_program program, const std::string& name) {
  KCALL_ASSIGN_OR_RETURN(
      Owned<cl_kernel> handle,
      KCALL_CL_CREATE(clCreateKernel, program, name.c_str()));
  return std::make_unique<Kernel>(std::move(handle));
}

bool Kernel::Fits(const Context& context, size_t threads) const {
  const auto query = Cl().clGetKernelWorkGroupInfo;
  return threads <= Query<size_t>(query, handle_.get(), context.device,
                                  CL_KERNEL_WORK_GROUP_SIZE) &&
         Query<cl_ulong>(query, handle_.get(), context.device,
                         CL_KERNEL_LOCAL_MEM_SIZE) <=
             context.Property<cl_ulong>(CL_DEVICE_LOCAL_MEM_SIZE);
}

absl::Status Kernel::Launch(cl_command_queue queue, size_t items,
                            size_t threads,
                            absl::Span<const uint64_t> arguments,
                            size_t num_buffers) {
  const std::lock_guard lock(mutex_);
  auto set = [&](size_t position, auto value) {
    return KCALL_CL(clSetKernelArg, handle_.get(), position, sizeof value,
                    &value);
  };
  for (size_t i = 0; i < num_buffers; ++i) {
    const auto [buffer, offset] = Locate(reinterpret_cast<void*>(arguments[i]));
    KCALL_RETURN_IF_ERROR(set(i, buffer));
    KCALL_RETURN_IF_ERROR(set(arguments.size() + i, offset));
  }
  for (size_t i = num_buffers; i < arguments.size(); ++i) {
    KCALL_RETURN_IF_ERROR(set(i, arguments[i]));
  }
  KCALL_RETURN_IF_ERROR(
      KCALL_CL(clEnqueueNDRangeKernel, queue, handle_.get(), 1, nullptr, &items,
               threads ? &threads : nullptr, 0, nullptr, nullptr));
  return KCALL_CL(clFlush, queue);
}

}  // namespace kcall::opencl
