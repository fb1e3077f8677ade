// kcompile: StableHLO in, one self-describing file out.

#include <getopt.h>
#include <unistd.h>

#include <cstdio>
#include <filesystem>
#include <mutex>
#include <new>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "compiler/compile.h"
#include "compiler/package.h"
#include "kcall/kcall.h"
#include "runtime/artifact/targets.h"
#include "support/file.h"
#include "support/status.h"

namespace kcall {
namespace {

constexpr char kUsage[] = "usage: kcompile INPUT -o OUTPUT [options]\n";
constexpr char kHelp[] = R"(
Compiles a StableHLO module, as text or bytecode, to fused kernels.
An INPUT of - is standard input.

OUTPUT's extension picks the kind of file, and the default targets:
  .kx      any targets      the GPU, and every CPU level of this architecture
  .cubin   one sm_NN        the GPU
  .ptx     one sm_NN        the GPU
  .spv     spirv            spirv
  .ll      one target       the GPU; this is LLVM IR, to read and not to run
The GPU is this machine's first, or sm_90 if there is none.

options:
  -o, --output FILE  where to write; an error leaves an existing file untouched
  --target NAME      sm_NN, spirv, x86-64-v2, x86-64-v3, x86-64-v4, aarch64, or
                     cpu for the best level that this machine runs; repeatable
  --entry NAME       the function to compile (default: main, or the only public
                     one)
  --fast-math        allow FMA, and approximate division and exponentials
  --dump FOLDER      write each stage of the compiler there
  --version          print the version
  -h, --help         print this help

environment:
  CUDA_HOME          the toolkit with ptxas and libdevice, if it is not on PATH
  KCALL_CACHE        the compile cache's folder, or off

The exit status is 1 for bad input and 2 for bad usage.
)";

struct Command {
  std::string reply;  // If set, there is nothing to do but print it.
  std::string input;
  std::string output;
  std::optional<FileKind> kind;  // None for LLVM IR.
  std::string dump_folder;
  CompileOptions options;
};

std::string LocalGpu() {
  const char* name;
  if (kcall_error* error = kcall_device_target({kDLCUDA, 0}, &name)) {
    kcall_error_destroy(error);
    return "sm_90";
  }
  return name;
}

std::vector<std::string> DefaultTargets(std::optional<FileKind> kind) {
  if (kind == FileKind::kSpv) return {"spirv"};
  std::vector<std::string> names = {LocalGpu()};
  if (kind == FileKind::kKx) {
    names.insert(names.end(), HostArchitectureTargets().begin(),
                 HostArchitectureTargets().end());
  }
  return names;
}

absl::Status ChooseTargets(std::vector<std::string> names, Command& command) {
  command.kind = FileKindOf(command.output);
  if (!command.kind && !absl::EndsWith(command.output, ".ll")) {
    return InvalidArgument("the output '", command.output,
                           "' must end in .kx, .cubin, .ptx, .spv or .ll");
  }
  if (names.empty()) names = DefaultTargets(command.kind);
  std::vector<Target>& targets = command.options.targets;
  KCALL_ASSIGN_OR_RETURN(targets, ParseTargets(names));
  if (command.kind == FileKind::kKx) return absl::OkStatus();
  if (targets.size() > 1) {
    return InvalidArgument(command.output,
                           " can hold one target; a .kx file holds several");
  }
  if (command.kind && !CanHold(*command.kind, targets[0].name)) {
    return InvalidArgument(command.output, " cannot hold code for ",
                           targets[0].name, "; a .kx file holds any target");
  }
  return absl::OkStatus();
}

absl::StatusOr<Command> Parse(int argc, char** argv) {
  constexpr option kOptions[] = {{"output", required_argument, nullptr, 'o'},
                                 {"target", required_argument, nullptr, 't'},
                                 {"entry", required_argument, nullptr, 'e'},
                                 {"fast-math", no_argument, nullptr, 'f'},
                                 {"dump", required_argument, nullptr, 'd'},
                                 {"version", no_argument, nullptr, 'v'},
                                 {"help", no_argument, nullptr, 'h'},
                                 {}};
  Command command;
  std::vector<std::string> targets;
  for (int c; (c = getopt_long(argc, argv, ":o:h", kOptions, nullptr)) != -1;) {
    switch (c) {
      case 'o':
        command.output = optarg;
        break;
      case 't':
        targets.emplace_back(optarg);
        break;
      case 'e':
        command.options.import.entry = optarg;
        break;
      case 'f':
        command.options.schedule.fast_math = true;
        break;
      case 'd':
        command.dump_folder = optarg;
        break;
      case 'v':
        return Command{absl::StrCat("kcompile ", kcall_version(), "\n")};
      case 'h':
        return Command{absl::StrCat(kUsage, kHelp)};
      case ':':
        return InvalidArgument(argv[optind - 1], " needs a value");
      default:
        return InvalidArgument("unknown option ", argv[optind - 1]);
    }
  }
  if (argc - optind != 1) {
    return InvalidArgument("expected one input, but got ", argc - optind);
  }
  if (command.output.empty()) return InvalidArgument("-o OUTPUT is missing");
  command.input = argv[optind];
  command.options.import.file_name =
      command.input == "-" ? "<stdin>" : command.input;
  KCALL_RETURN_IF_ERROR(ChooseTargets(std::move(targets), command));
  return command;
}

// Takes the compiler's dumps, for --dump and for a .ll file.
class Stages {
 public:
  explicit Stages(const Command& command) : command_(command) {}

  void Add(absl::string_view name, absl::string_view text) {
    const std::lock_guard lock(mutex_);
    if (name == command_.options.targets[0].name + ".ll")
      llvm_ir_ = std::string(text);
    if (command_.dump_folder.empty()) return;
    std::error_code reported_by_the_write;
    std::filesystem::create_directories(command_.dump_folder,
                                        reported_by_the_write);
    status_.Update(
        WriteFile(absl::StrCat(command_.dump_folder, "/", name), text));
  }

  const std::string& llvm_ir() const { return llvm_ir_; }
  const absl::Status& status() const { return status_; }

 private:
  const Command& command_;
  std::mutex mutex_;
  std::string llvm_ir_ = "; This program launches no kernel.\n";
  absl::Status status_;
};

absl::Status Run(Command& command) try {
  KCALL_ASSIGN_OR_RETURN(const std::string source,
                         command.input == "-"
                             ? ReadDescriptor(STDIN_FILENO, "standard input")
                             : ReadFile(command.input));
  Stages stages(command);
  if (!command.kind || !command.dump_folder.empty()) {
    command.options.dump.sink = std::bind_front(&Stages::Add, &stages);
  }
  std::string file;
  if (command.kind) {
    KCALL_ASSIGN_OR_RETURN(
        file, CompileToFile(source, command.options, *command.kind));
  } else {
    KCALL_RETURN_IF_ERROR(Compile(source, command.options).status());
    file = stages.llvm_ir();
  }
  KCALL_RETURN_IF_ERROR(stages.status());
  return WriteFile(command.output, file);
} catch (const std::bad_alloc&) {
  return absl::ResourceExhaustedError("out of memory");
}

// The compiler's own messages start with their place in the source.
void Report(const absl::Status& status) {
  const std::string message(status.message());
  const bool is_located =
      absl::StrContains(message.substr(0, message.find('\n')), ": error: ");
  std::fprintf(stderr, "%s%s\n",
               is_located ? "" : "kcompile: error: ", message.c_str());
}

}  // namespace
}  // namespace kcall

int main(int argc, char** argv) {
  absl::StatusOr<kcall::Command> command = kcall::Parse(argc, argv);
  if (!command.ok()) {
    kcall::Report(command.status());
    std::fprintf(stderr, "%sTry kcompile --help.\n", kcall::kUsage);
    return 2;
  }
  if (!command->reply.empty()) {
    std::fputs(command->reply.c_str(), stdout);
    return 0;
  }
  const absl::Status status = kcall::Run(*command);
  if (!status.ok()) kcall::Report(status);
  return status.ok() ? 0 : 1;
}
