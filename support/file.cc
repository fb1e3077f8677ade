#include "support/file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <optional>

#include "support/blocked_signals.h"
#include "support/descriptor.h"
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

bool WriteAll(int descriptor, absl::string_view contents) {
  while (!contents.empty()) {
    const ssize_t count = write(descriptor, contents.data(), contents.size());
    if (count < 0 && errno != EINTR) return false;
    if (count > 0) contents.remove_prefix(count);
  }
  return true;
}

// Some file systems report a failed write only when the file is closed.
bool WriteAndClose(Descriptor& file, absl::string_view contents) {
  return WriteAll(file.number(), contents) && close(file.Release()) == 0;
}

// Empty, or ends in a slash.
std::string FolderOf(const std::string& path) {
  return path.substr(0, path.rfind('/') + 1);
}

// Unlike realpath, this also follows a link to a file that does not exist yet.
// The links must not form a loop.
std::string FollowLinks(std::string path) {
  char target[PATH_MAX];
  for (ssize_t size; (size = readlink(path.c_str(), target, PATH_MAX)) > 0;) {
    path = (target[0] == '/' ? "" : FolderOf(path)).append(target, size);
  }
  return path;
}

// Writes a regular file in one step, as other processes see it. Each method
// that fails leaves its cause in errno.
class AtomicWriter {
 public:
  // `old_mode` is that of the file to be replaced, if there is one.
  AtomicWriter(const std::string& path, std::optional<mode_t> old_mode)
      : path_(path), folder_(FolderOf(path)), old_mode_(old_mode) {}

  // The file has no name until it is whole, so a process that is killed while
  // writing leaves nothing.
  bool Write(absl::string_view contents) const {
    const Descriptor file = Create(folder_ + ".", O_TMPFILE);
    if (file.is_open()) {
      if (!WriteAll(file.number(), contents)) return false;
      if (Link(file, path_)) return true;
      // Only a rename can replace a file, and that needs a name to start from.
      const BlockedSignals blocked;
      const std::string spare = SpareName();
      if (Link(file, spare)) return RenameOrRemove(spare);
    }
    return WriteUnderSpareName(contents);
  }

 private:
  // For file systems, such as NFS, that have no unnamed files.
  bool WriteUnderSpareName(absl::string_view contents) const {
    const BlockedSignals blocked;
    for (;;) {
      const std::string spare = SpareName();
      Descriptor file = Create(spare, O_CREAT | O_EXCL);
      if (!file.is_open() && errno == EEXIST) continue;
      if (!file.is_open()) return false;
      if (WriteAndClose(file, contents)) return RenameOrRemove(spare);
      Remove(spare);
      return false;
    }
  }

  Descriptor Create(const std::string& path, int flags) const {
    Descriptor file(open(path.c_str(), flags | O_WRONLY | O_CLOEXEC,
                         old_mode_.value_or(0666)));
    // The umask is for new files, not for one that is replaced.
    if (file.is_open() && old_mode_) fchmod(file.number(), *old_mode_);
    return file;
  }

  std::string SpareName() const {
    static std::atomic<int> count;
    return absl::StrCat(folder_, ".kcall-", getpid(), "-", count++);
  }

  static bool Link(const Descriptor& file, const std::string& name) {
    return linkat(AT_FDCWD, file.Path().c_str(), AT_FDCWD, name.c_str(),
                  AT_SYMLINK_FOLLOW) == 0;
  }

  bool RenameOrRemove(const std::string& spare) const {
    if (std::rename(spare.c_str(), path_.c_str()) == 0) return true;
    Remove(spare);
    return false;
  }

  static void Remove(const std::string& name) {
    const int cause = errno;
    unlink(name.c_str());
    errno = cause;
  }

  const std::string path_;
  const std::string folder_;
  const std::optional<mode_t> old_mode_;
};

}  // namespace

absl::StatusOr<Descriptor> OpenToRead(const std::string& path) {
  Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file.is_open()) return LastError("read", path);
  return file;
}

std::optional<uint64_t> RegularFileSize(int descriptor) {
  struct stat file;
  if (fstat(descriptor, &file) != 0 || !S_ISREG(file.st_mode)) {
    return std::nullopt;
  }
  return file.st_size;
}

absl::Status ReadUpTo(int descriptor, absl::string_view name, size_t size,
                      std::string& contents) {
  char chunk[1 << 14];
  while (contents.size() < size) {
    const ssize_t count =
        read(descriptor, chunk, std::min(sizeof chunk, size - contents.size()));
    if (count == 0) break;
    if (count < 0 && errno != EINTR) return LastError("read", name);
    if (count > 0) contents.append(chunk, count);
  }
  return absl::OkStatus();
}

absl::StatusOr<bool> ReadToEnd(int descriptor, absl::string_view name,
                               size_t size, std::string& contents) {
  KCALL_RETURN_IF_ERROR(ReadUpTo(descriptor, name, size, contents));
  if (contents.size() != size) return contents.size() < size;
  std::string excess;
  KCALL_RETURN_IF_ERROR(ReadUpTo(descriptor, name, 1, excess));
  return excess.empty();
}

absl::StatusOr<std::string> ReadDescriptor(int descriptor,
                                           absl::string_view name,
                                           size_t max_bytes) {
  std::string contents;
  if (const std::optional<uint64_t> size = RegularFileSize(descriptor)) {
    if (*size > max_bytes) return TooLarge(name, max_bytes);
    contents.reserve(*size);
  }
  KCALL_ASSIGN_OR_RETURN(const bool is_whole,
                         ReadToEnd(descriptor, name, max_bytes, contents));
  if (!is_whole) return TooLarge(name, max_bytes);
  return contents;
}

absl::StatusOr<std::string> ReadFile(const std::string& path,
                                     size_t max_bytes) {
  KCALL_ASSIGN_OR_RETURN(const Descriptor file, OpenToRead(path));
  return ReadDescriptor(file.number(), path, max_bytes);
}

absl::Status WriteDescriptor(int descriptor, absl::string_view name,
                             absl::string_view contents) {
  return WriteAll(descriptor, contents) ? absl::OkStatus()
                                        : LastError("write", name);
}

absl::Status WriteFile(const std::string& path, absl::string_view contents) {
  struct stat old;
  const bool exists = stat(path.c_str(), &old) == 0;
  if (!exists && errno != ENOENT) return LastError("write", path);
  if (exists && !S_ISREG(old.st_mode)) {
    Descriptor file(open(path.c_str(), O_WRONLY | O_CLOEXEC));
    return file.is_open() && WriteAndClose(file, contents)
               ? absl::OkStatus()
               : LastError("write", path);
  }

  // A symbolic link stays, and the file that it names is replaced.
  const AtomicWriter writer(
      FollowLinks(path),
      exists ? std::optional(old.st_mode & 0777) : std::nullopt);
  return writer.Write(contents) ? absl::OkStatus() : LastError("write", path);
}

}  // namespace kcall
