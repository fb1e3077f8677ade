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

#include "support/status.h"

namespace kcall {
namespace {

absl::Status LastError(absl::string_view verb, absl::string_view path) {
  const int error = errno;
  return {error == ENOENT ? absl::StatusCode::kNotFound
                          : absl::StatusCode::kInvalidArgument,
          absl::StrCat("cannot ", verb, " ", path, ": ", std::strerror(error))};
}

absl::Status TooLarge(absl::string_view name, size_t max_bytes) {
  return InvalidArgument("cannot read ", name, ": it is larger than ",
                         max_bytes, " bytes");
}

bool WriteAndClose(int descriptor, absl::string_view contents) {
  while (!contents.empty()) {
    const ssize_t count = write(descriptor, contents.data(), contents.size());
    if (count < 0 && errno != EINTR) break;
    if (count > 0) contents.remove_prefix(count);
  }
  return close(descriptor) == 0 && contents.empty();
}

// Opens a new file in the same folder as `path`.
int CreateBeside(const std::string& path, mode_t mode, std::string& name) {
  static std::atomic<int> count;
  const std::string folder = path.substr(0, path.rfind('/') + 1);
  int descriptor;
  do {
    name = absl::StrCat(folder, ".kcall-", getpid(), "-", count++);
    descriptor =
        open(name.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
  } while (descriptor < 0 && errno == EEXIST);
  return descriptor;
}

}  // namespace

absl::StatusOr<std::string> ReadDescriptor(int descriptor,
                                           absl::string_view name,
                                           size_t max_bytes) {
  std::string contents;
  if (struct stat file;
      fstat(descriptor, &file) == 0 && S_ISREG(file.st_mode)) {
    if (file.st_size > max_bytes) return TooLarge(name, max_bytes);
    contents.reserve(file.st_size);
  }
  char chunk[1 << 14];
  while (const ssize_t count = read(descriptor, chunk, sizeof chunk)) {
    if (count < 0 && errno != EINTR) return LastError("read", name);
    if (count < 0) continue;
    if (count > max_bytes - contents.size()) return TooLarge(name, max_bytes);
    contents.append(chunk, count);
  }
  return contents;
}

absl::StatusOr<std::string> ReadFile(const std::string& path,
                                     size_t max_bytes) {
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return LastError("read", path);
  absl::StatusOr<std::string> contents =
      ReadDescriptor(descriptor, path, max_bytes);
  close(descriptor);
  return contents;
}

absl::Status WriteFile(const std::string& path, absl::string_view contents) {
  struct stat old;
  const bool exists = stat(path.c_str(), &old) == 0;
  if (exists && !S_ISREG(old.st_mode)) {
    const int descriptor = open(path.c_str(), O_WRONLY | O_CLOEXEC);
    return descriptor >= 0 && WriteAndClose(descriptor, contents)
               ? absl::OkStatus()
               : LastError("write", path);
  }

  // A symbolic link stays, and the file that it names is replaced.
  char resolved[PATH_MAX];
  const std::string destination =
      realpath(path.c_str(), resolved) ? resolved : path;
  std::string partial;
  const int descriptor =
      CreateBeside(destination, exists ? old.st_mode & 0777 : 0666, partial);
  if (descriptor < 0) return LastError("write", path);
  // The umask is for new files, not for one that is replaced.
  if (exists) fchmod(descriptor, old.st_mode & 0777);
  if (WriteAndClose(descriptor, contents) &&
      std::rename(partial.c_str(), destination.c_str()) == 0) {
    return absl::OkStatus();
  }
  absl::Status error = LastError("write", path);
  unlink(partial.c_str());
  return error;
}

}  // namespace kcall
