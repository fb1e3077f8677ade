#include "tests/compiler/codegen/kernel_runner.h"

#include <memory>
#include <string>
#include <utility>

#include "compiler/codegen/codegen.h"
#include "kcall/kcall.h"
#include "runtime/artifact/files.h"
#include "runtime/artifact/targets.h"
#include "support/status.h"

namespace kcall::kernel {
namespace {

constexpr DLDataType kByte = {kDLUInt, 8, 1};

absl::Status ToStatus(kcall_error* error) {
  if (!error) return absl::OkStatus();
  absl::Status status(static_cast<absl::StatusCode>(kcall_error_code(error)),
                      kcall_error_message(error));
  kcall_error_destroy(error);
  return status;
}

DLDevice DeviceOf(Target::Family family) {
  return {family == Target::Family::kCpu    ? kDLCPU
          : family == Target::Family::kCuda ? kDLCUDA
                                            : kDLOpenCL,
          0};
}

// A host buffer and its copy on a device.
class Mirror {
 public:
  explicit Mirror(HostBuffer host)
      : data_(host.data), bytes_(static_cast<int64_t>(host.bytes)) {}

  absl::Status Upload(DLDevice device) {
    DLManagedTensorVersioned* tensor;
    KCALL_RETURN_IF_ERROR(ToStatus(
        kcall_tensor_allocate(device, kByte, 1, &bytes_, nullptr, &tensor)));
    copy_.reset(tensor, tensor->deleter);
    return Copy(host(), copy());
  }
  absl::Status Download() { return Copy(copy(), host()); }
  const DLTensor& copy() const { return copy_->dl_tensor; }

 private:
  DLTensor host() { return {data_, {kDLCPU, 0}, 1, kByte, &bytes_}; }
  static absl::Status Copy(const DLTensor& from, const DLTensor& to) {
    return ToStatus(kcall_tensor_copy(&from, &to, nullptr));
  }

  void* data_;
  int64_t bytes_;
  std::shared_ptr<DLManagedTensorVersioned> copy_;
};

}  // namespace

std::vector<Target> RunnableTargets() {
  std::vector<std::string> names(HostCpuTargets().begin(),
                                 HostCpuTargets().end());
  for (DLDeviceType type : {kDLCUDA, kDLOpenCL}) {
    const char* name;
    if (ToStatus(kcall_device_target({type, 0}, &name)).ok()) {
      names.emplace_back(name);
    }
  }
  return ParseTargets(names).value();
}

absl::StatusOr<KernelRunner> KernelRunner::Compile(const Kernel& kernel,
                                                   const Target& target,
                                                   bool fast_math) {
  KernelRunner runner;
  runner.family_ = target.family;
  runner.executable_.target = target.name;
  KCALL_ASSIGN_OR_RETURN(runner.executable_.blobs.emplace_back(),
                         GenerateCode({&kernel, 1}, target, fast_math, {}));
  runner.variant_.entry = kernel.name;
  runner.variant_.threads = kernel.threads;
  runner.variant_.cluster_blocks = kernel.cluster_blocks;
  if (SharedBytes(kernel) > kMaxStaticSharedBytes) {
    runner.variant_.dynamic_shared_bytes = SharedBytes(kernel);
  }
  for (const auto& memory : kernel.memories) {
    if (memory->space != Memory::Space::kGlobal) continue;
    runner.written_.push_back(memory->written);
  }
  return runner;
}

Artifact KernelRunner::ArtifactFor(int64_t blocks,
                                   const std::vector<HostBuffer>& buffers,
                                   const std::vector<int64_t>& sizes) const {
  Artifact artifact{.name = variant_.entry, .executables = {executable_}};
  auto constant = [&](int64_t value) -> SizeId {
    artifact.sizes.push_back({SizeOp::Kind::kConstant, value});
    return artifact.sizes.size() - 1;
  };
  Plan& plan = artifact.executables[0].plan;
  Launch launch{.variants = {variant_}};
  launch.variants[0].blocks = constant(blocks);
  launch.bytes_moved = launch.work = plan.workspace_bytes = constant(0);
  for (int64_t size : sizes) launch.sizes.push_back(constant(size));
  for (size_t i = 0; i < buffers.size(); ++i) {
    const SizeId bytes = constant(buffers[i].bytes);
    std::vector<TensorSpec>& specs =
        written_[i] ? artifact.signature.results : artifact.signature.operands;
    plan.buffers.push_back(
        {written_[i] ? Buffer::Kind::kResult : Buffer::Kind::kOperand,
         static_cast<uint32_t>(specs.size()), bytes});
    specs.push_back({.dtype = DType::kU8,
                     .dims = {{bytes, std::to_string(buffers[i].bytes)}}});
    launch.buffers.push_back(i);
  }
  plan.steps.push_back({std::move(launch)});
  return artifact;
}

absl::Status KernelRunner::Run(int64_t blocks,
                               const std::vector<HostBuffer>& buffers,
                               const std::vector<int64_t>& sizes) const {
  if (buffers.size() != written_.size()) {
    return InvalidArgument("the kernel takes ", written_.size(), " buffers");
  }
  const std::string file = WriteKxFile(ArtifactFor(blocks, buffers, sizes));
  kcall_program* loaded;
  KCALL_RETURN_IF_ERROR(
      ToStatus(kcall_program_load(file.data(), file.size(), 0, &loaded)));
  const std::shared_ptr<kcall_program> program(loaded, kcall_program_destroy);

  std::vector<Mirror> mirrors(buffers.begin(), buffers.end());
  std::vector<DLTensor> operands, results;
  for (size_t i = 0; i < mirrors.size(); ++i) {
    KCALL_RETURN_IF_ERROR(mirrors[i].Upload(DeviceOf(family_)));
    (written_[i] ? results : operands).push_back(mirrors[i].copy());
  }
  KCALL_RETURN_IF_ERROR(ToStatus(
      kcall_program_run_into(loaded, operands.data(), operands.size(),
                             results.data(), results.size(), nullptr)));
  for (size_t i = 0; i < mirrors.size(); ++i) {
    if (written_[i]) KCALL_RETURN_IF_ERROR(mirrors[i].Download());
  }
  return absl::OkStatus();
}

}  // namespace kcall::kernel
