// krun: runs a program on arrays from files.

#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "kcall/compiler.h"
#include "kcall/kcall.hpp"
#include "runtime/artifact/file_marks.h"
#include "runtime/artifact/targets.h"
#include "support/file.h"
#include "support/status.h"
#include "tools/commands/command_line.h"
#include "tools/commands/numpy/array_file.h"
#include "tools/commands/numpy/npy.h"
#include "tools/commands/numpy/zip.h"

namespace kcall {
namespace {

constexpr char kHelp[] = R"(
Runs a file from kcompile, or a module in StableHLO or HLO, which it compiles
first. With - as PROGRAM, it reads either from standard input.

Each ARRAY is a .npy file with one operand, or a .npz file with several. If the
arrays in a .npz have the names of the next operands, those decide their order.
NumPy saves bf16, 8-bit floats and 4-bit types as raw bytes; krun reads them as
the type that the program takes, and writes them the same way.

options:
  -o, --output FILE  a .npz for results out0, out1..., or a .npy for just one;
                     an error leaves an existing file untouched
  --device NAME      cpu, cuda, cuda:N or opencl (default: the first GPU that
                     can run the program, else the CPU, else OpenCL)
  --library FILE     a shared library of custom calls; repeatable
  --entry NAME       the function to compile from a module
  --fast-math        compile a module as kcompile --fast-math does
  --version          print the version
  -h, --help         print this help

environment:
  KCALL_NUM_THREADS  the most threads that CPU kernels use
)";

// Limits standard input, so that an endless pipe gives an error. The compiler
// accepts no more than this anyway.
constexpr size_t kMaxProgramBytes = size_t{1} << 30;

struct Command {
  std::string program;
  std::vector<std::string> arrays;
  std::string output;
  std::optional<DLDevice> device;
  std::vector<std::string> libraries;
  std::string entry;
  bool fast_math;
};

absl::StatusOr<DLDevice> ParseDevice(absl::string_view name) {
  if (name == "cpu") return kCpu;
  for (auto [prefix, type] :
       {std::pair("cuda", kDLCUDA), {"opencl", kDLOpenCL}}) {
    absl::string_view rest = name;
    int ordinal = 0;
    if (absl::ConsumePrefix(&rest, prefix) &&
        (rest.empty() || (absl::ConsumePrefix(&rest, ":") &&
                          absl::SimpleAtoi(rest, &ordinal) && ordinal >= 0))) {
      return DLDevice{type, ordinal};
    }
  }
  return InvalidArgument("unknown device '", name,
                         "'; expected cpu, cuda, cuda:N or opencl");
}

absl::Status Parse(const CommandLine& line, Command& command) {
  if (line.arguments.empty()) return InvalidArgument("PROGRAM is missing");
  command = {.program = line.arguments[0],
             .arrays = {line.arguments.begin() + 1, line.arguments.end()},
             .output = line.Value('o'),
             .libraries = line.Values('l'),
             .entry = line.Value('e'),
             .fast_math = line.Has('f')};
  if (command.output.empty()) return InvalidArgument("-o OUTPUT is missing");
  if (!command.output.ends_with(".npz") && !command.output.ends_with(".npy")) {
    return InvalidArgument("the output '", command.output,
                           "' must end in .npz or .npy");
  }
  if (line.Has('d')) {
    KCALL_ASSIGN_OR_RETURN(command.device, ParseDevice(line.Value('d')));
  }
  return absl::OkStatus();
}

std::string ProgramName(const Command& command) {
  return command.program == "-" ? "<stdin>" : command.program;
}

absl::Status About(const std::string& path, absl::string_view message) {
  return InvalidArgument(path, ": error: ", message);
}

// The compiler is large and most runs do without it, so it is opened on demand,
// from beside libkcall.
absl::StatusOr<void*> OpenCompiler() {
  Dl_info runtime;
  std::string path = dladdr(kcall_version(), &runtime) ? runtime.dli_fname : "";
  path = path.substr(0, path.rfind('/') + 1) + "libkcall_compiler.so.0";
  if (void* library = dlopen(path.c_str(), RTLD_NOW)) return library;
  return FailedPrecondition("running a module needs the compiler: ", dlerror());
}

absl::StatusOr<Program> CompileModule(const Command& command,
                                      const std::string& source) {
  std::vector<const char*> targets = {
      DeviceTarget(command.device.value_or(kCpu))};
  // Compile for one GPU only: the first that is not too old will run the
  // program.
  for (int i = 0;
       !command.device && targets.size() == 1 && i < DeviceCount(kDLCUDA);
       ++i) {
    const char* target;
    kcall_error* error = kcall_device_target(Cuda(i), &target);
    if (!error) targets.push_back(target);
    kcall_error_destroy(error);
  }
  const std::string file_name = ProgramName(command);
  const kcall_compile_options options = {
      .struct_size = sizeof options,
      .file_name = file_name.c_str(),
      .entry = command.entry.empty() ? nullptr : command.entry.c_str(),
      .num_targets = targets.size(),
      .targets = targets.data(),
      .fast_math = command.fast_math,
  };
  KCALL_ASSIGN_OR_RETURN(void* library, OpenCompiler());
#define KCALL_FIND(name) \
  reinterpret_cast<decltype(&name)>(dlsym(library, #name))
  const std::unique_ptr<const kcall_output, decltype(&kcall_output_destroy)>
      output(KCALL_FIND(kcall_compile)(source.data(), source.size(), &options),
             KCALL_FIND(kcall_output_destroy));
  if (output->code != 0) return InvalidArgument(output->data);
  return Program::Load(output->data, output->size);
}

absl::StatusOr<Program> LoadProgram(const Command& command) {
  const std::string& path = command.program;
  KCALL_ASSIGN_OR_RETURN(
      const std::string file,
      path == "-"
          ? ReadDescriptor(STDIN_FILENO, "standard input", kMaxProgramBytes)
          : ReadFile(path));
  const bool named_as_compiled = std::ranges::any_of(
      std::array{".kx", ".cubin", ".ptx", ".spv"},
      [&](const char* extension) { return path.ends_with(extension); });
  if (!named_as_compiled && !ResemblesArtifactFile(file)) {
    return CompileModule(command, file);
  }
  try {
    return Program::Load(file.data(), file.size());
  } catch (const Error& error) {
    return About(ProgramName(command), error.what());
  }
}

// If no device can run the program, returns the one whose error best explains
// why.
DLDevice ChooseDevice(const Program& program) {
  const Span targets(program.signature().targets,
                     program.signature().num_targets);
  const bool has_cuda = std::ranges::any_of(
      targets, [](const char* name) { return SmVersion(name).has_value(); });
  for (int i = 0; has_cuda && i < DeviceCount(kDLCUDA); ++i) {
    kcall_error* error = kcall_program_prepare(program.get(), Cuda(i));
    if (!error) return Cuda(i);
    kcall_error_destroy(error);
  }
  if (std::ranges::any_of(targets, IsCpuTarget)) return kCpu;
  const bool has_spirv = std::ranges::any_of(
      targets, [](absl::string_view name) { return name == "spirv"; });
  const bool runs_opencl = has_spirv && DeviceCount(kDLOpenCL) > 0;
  return has_cuda && !runs_opencl ? Cuda() : DLDevice{kDLOpenCL, 0};
}

using Specs = Span<const kcall_tensor_spec* const>;

// If the arrays' names are exactly those of the operands from `first` on, sorts
// the arrays into the operands' order. Otherwise does nothing.
void OrderByName(std::vector<NamedArray>& arrays, Specs specs, size_t first) {
  if (first + arrays.size() > specs.size()) return;
  std::vector<absl::string_view> names;
  for (size_t i = 0; i < arrays.size(); ++i) {
    names.push_back(specs[first + i]->name);
  }
  const auto name = [](const NamedArray& a) -> absl::string_view {
    return a.name;
  };
  if (!std::ranges::is_permutation(arrays, names, {}, name)) return;
  std::ranges::sort(arrays, {}, [&](const NamedArray& array) {
    return std::ranges::find(names, name(array));
  });
}

// NumPy saves the types that it has no name for, such as bf16, as raw bytes.
// This gives such an array the type of operand `i`, if that is one of those
// types and has the same width.
absl::Status NameRawType(NpyArray& array, Specs specs, size_t i) {
  if (array.dtype.code != kDLOpaqueHandle || i >= specs.size()) return {};
  const DLDataType expected = specs[i]->dtype;
  const bool is_nameless = expected.code == kDLBfloat ||
                           expected.code > kDLBool || expected.bits < 8;
  if (!is_nameless || std::max<int>(expected.bits, 8) != array.dtype.bits) {
    return InvalidArgument("operand ", i, ": expected ",
                           kcall_dtype_name(expected), ", but got raw ",
                           array.dtype.bits / 8, "-byte elements");
  }
  NameElements(array, expected);
  return absl::OkStatus();
}

absl::Status AppendArrays(absl::string_view file, Specs specs,
                          std::vector<NpyArray>& arrays) {
  KCALL_ASSIGN_OR_RETURN(std::vector<NamedArray> found, ParseArrayFile(file));
  OrderByName(found, specs, arrays.size());
  for (NamedArray& named : found) {
    KCALL_RETURN_IF_ERROR(NameRawType(named.array, specs, arrays.size()));
    arrays.push_back(std::move(named.array));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<NpyArray>> ReadOperands(const Command& command,
                                                   const Program& program) {
  const Specs specs(program.signature().operands,
                    program.signature().num_operands);
  std::vector<NpyArray> arrays;
  for (const std::string& path : command.arrays) {
    KCALL_ASSIGN_OR_RETURN(const std::string file, ReadFile(path));
    const absl::Status status = AppendArrays(file, specs, arrays);
    if (!status.ok()) return About(path, status.message());
  }
  return arrays;
}

std::vector<ZipMember> RunOn(DLDevice device, const Program& program,
                             std::vector<NpyArray>& arrays) {
  const bool on_cpu = device.device_type == kDLCPU;
  std::vector<DLTensor> operands;
  std::vector<Tensor> uploads;
  for (NpyArray& array : arrays) {
    DLTensor& operand = operands.emplace_back(array.tensor());
    if (!on_cpu) operand = uploads.emplace_back(Tensor::Copy(operand, device));
  }
  std::vector<Tensor> results = program.Run(operands, {.device = device});
  Check(kcall_stream_synchronize(device, nullptr));
  std::vector<ZipMember> files;
  for (Tensor& result : results) {
    if (!on_cpu) result = Tensor::Copy(result, kCpu);
    files.push_back(
        {absl::StrCat("out", files.size(), ".npy"), FormatNpy(result)});
  }
  return files;
}

absl::Status Run(const Command& command) {
  for (const std::string& library : command.libraries) LoadLibrary(library);
  KCALL_ASSIGN_OR_RETURN(const Program program, LoadProgram(command));
  const bool single = command.output.ends_with(".npy");
  if (const size_t count = program.signature().num_results;
      single && count != 1) {
    return InvalidArgument(command.output,
                           " can hold one result, but there are ", count,
                           "; use a .npz file");
  }
  KCALL_ASSIGN_OR_RETURN(std::vector<NpyArray> arrays,
                         ReadOperands(command, program));
  const std::vector<ZipMember> results =
      RunOn(command.device ? *command.device : ChooseDevice(program), program,
            arrays);
  if (single) return WriteFile(command.output, results[0].contents);
  return WriteFile(command.output, FormatZip(results));
}

}  // namespace
}  // namespace kcall

int main(int argc, char** argv) {
  const kcall::Tool tool = {"krun",
                            "PROGRAM [ARRAY...] -o OUTPUT [options]",
                            kcall::kHelp,
                            {{"output", required_argument, nullptr, 'o'},
                             {"device", required_argument, nullptr, 'd'},
                             {"library", required_argument, nullptr, 'l'},
                             {"entry", required_argument, nullptr, 'e'},
                             {"fast-math", no_argument, nullptr, 'f'}},
                            "o:"};
  kcall::Command command;
  return kcall::RunTool(
      tool, argc, argv,
      [&](const auto& line) { return kcall::Parse(line, command); },
      [&] { return kcall::Run(command); });
}
