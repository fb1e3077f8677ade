#include "compiler/codegen/ptxas.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "compiler/codegen/cuda_toolkit.h"
#include "runtime/artifact/elf_file.h"
#include "support/file.h"
#include "support/status.h"

namespace kcall {
namespace {

struct Exit {
  int status;          // As waitpid gives it.
  std::string output;  // stdout and stderr.
};

absl::StatusOr<Exit> Run(std::vector<std::string> command) {
  std::vector<char*> argv;
  for (std::string& word : command) argv.push_back(word.data());
  argv.push_back(nullptr);
  auto cannot_run = [&](int error) {
    return FailedPrecondition("cannot run ", command[0], ": ",
                              std::strerror(error));
  };

  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) return cannot_run(errno);
  const absl::Cleanup close_reading_end = [&] { close(ends[0]); };
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDERR_FILENO);
  pid_t child;
  const int error =
      posix_spawn(&child, argv[0], &actions, nullptr, argv.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  if (error != 0) return cannot_run(error);

  std::string output = ReadDescriptor(ends[0], command[0]).value_or("");
  // If the host ignores SIGCHLD there is no status, and the output must tell.
  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  return Exit{status, std::move(output)};
}

// The number before `unit` in `line`, or 0.
uint32_t NumberBefore(absl::string_view unit, absl::string_view line) {
  if (!absl::StrContains(line, unit)) return 0;
  line = line.substr(0, line.find(unit));
  uint32_t number;
  return absl::SimpleAtoi(line.substr(line.rfind(' ') + 1), &number) ? number
                                                                     : 0;
}

std::map<std::string, Assembled::Usage> ParseUsage(absl::string_view log) {
  std::map<std::string, Assembled::Usage> kernels;
  std::string entry;
  for (absl::string_view line : absl::StrSplit(log, '\n')) {
    const std::vector<std::string> quoted = absl::StrSplit(line, '\'');
    if (quoted.size() > 1 && absl::EndsWith(quoted[0], "entry function ")) {
      entry = quoted[1];
    } else if (absl::StrContains(line, ": Used ")) {
      kernels[entry] = {NumberBefore(" registers", line),
                        NumberBefore(" bytes smem", line)};
    }
  }
  return kernels;
}

}  // namespace

absl::StatusOr<Assembled> RunPtxas(absl::string_view ptx,
                                   const std::string& target) {
  KCALL_ASSIGN_OR_RETURN(const std::string ptxas, FindPtxas());
  const char* parent = std::getenv("TMPDIR");
  std::string folder =
      absl::StrCat(parent && *parent ? parent : "/tmp", "/kcall-XXXXXX");
  if (!mkdtemp(folder.data())) {
    return FailedPrecondition("cannot make the temporary folder ", folder, ": ",
                              std::strerror(errno));
  }
  const absl::Cleanup remove_folder = [&] {
    std::error_code ignored;
    std::filesystem::remove_all(folder, ignored);
  };

  const std::string input = folder + "/op.ptx", output = folder + "/op.cubin";
  KCALL_RETURN_IF_ERROR(WriteFile(input, ptx));
  KCALL_ASSIGN_OR_RETURN(const Exit exit, Run({ptxas, "--verbose", "--gpu-name",
                                               target, input, "-o", output}));
  if (WIFSIGNALED(exit.status)) {
    return FailedPrecondition(ptxas, " failed for ", target,
                              ": it was killed by signal ",
                              WTERMSIG(exit.status));
  }
  absl::StatusOr<std::string> cubin = ReadFile(output);
  if (exit.status != 0 || !cubin.ok()) {
    return FailedPrecondition(ptxas, " failed for ", target, ":\n",
                              absl::StripAsciiWhitespace(exit.output));
  }
  if (!ElfFile::Parse(*cubin).ok()) {
    return FailedPrecondition(ptxas, " failed for ", target,
                              ": what it wrote to ", output,
                              " is not a whole cubin; is the disk full?");
  }
  return Assembled{*std::move(cubin), ParseUsage(exit.output)};
}

}  // namespace kcall
