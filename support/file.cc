#include "support/file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <memory>

#include "support/status.h"

namespace kcall {
namespace {

absl::Status Failure(const char* action, const std::string& path) {
  const int error = errno;
  return {
      error == ENOENT ? absl::StatusCode::kNotFound
                      : absl::StatusCode::kInvalidArgument,
      absl::StrCat("cannot ", action, " ", path, ": ", std::strerror(error))};
}

// Closes the file, and on failure leaves the cause in errno.
bool WriteAndClose(int file, absl::string_view contents) {
  if (file < 0) return false;
  while (!contents.empty()) {
    const ssize_t written = write(file, contents.data(), contents.size());
    if (written < 0 && errno != EINTR) break;
    if (written > 0) contents.remove_prefix(written);
  }
  return close(file) == 0 && contents.empty();
}

}  // namespace

absl::StatusOr<std::string> ReadFile(const std::string& path) {
  const std::unique_ptr<FILE, int (*)(FILE*)> file(
      std::fopen(path.c_str(), "rbe"), std::fclose);
  if (!file) return Failure("read", path);
  std::string contents;
  struct stat info;
  if (fstat(fileno(file.get()), &info) == 0 && S_ISREG(info.st_mode)) {
    contents.reserve(info.st_size);
  }
  char buffer[16 << 10];
  while (size_t size = std::fread(buffer, 1, sizeof buffer, file.get())) {
    contents.append(buffer, size);
  }
  if (std::ferror(file.get())) return Failure("read", path);
  return contents;
}

absl::Status WriteFileAtomically(const std::string& path,
                                 absl::string_view contents) {
  constexpr int kWrite = O_WRONLY | O_CLOEXEC;
  struct stat info;
  if (stat(path.c_str(), &info) == 0 && !S_ISREG(info.st_mode)) {
    return WriteAndClose(open(path.c_str(), kWrite), contents)
               ? absl::OkStatus()
               : Failure("write", path);
  }
  char resolved[PATH_MAX];
  const std::string target = realpath(path.c_str(), resolved) ? resolved : path;
  static std::atomic<unsigned> count;
  const std::string temporary =
      absl::StrCat(target, ".", getpid(), ".", count++, ".tmp");
  const int file = open(temporary.c_str(), kWrite | O_CREAT | O_EXCL, 0666);
  if (WriteAndClose(file, contents) &&
      std::rename(temporary.c_str(), target.c_str()) == 0) {
    return absl::OkStatus();
  }
  const absl::Status failure = Failure("write", path);
  if (file >= 0) unlink(temporary.c_str());
  return failure;
}

}  // namespace kcall
