// Finds what the build made for a test, wherever the build folder has been
// moved: tools/gpu_kit takes the device tests to another machine.

#ifndef KCALL_TESTS_BUILD_PATH_H_
#define KCALL_TESTS_BUILD_PATH_H_

#include <unistd.h>

#include <climits>
#include <string>

namespace kcall {

// Every program is one level below the build folder.
inline std::string BuildPath(const std::string& relative) {
  char buffer[PATH_MAX] = {};
  if (readlink("/proc/self/exe", buffer, sizeof buffer - 1) < 0)
    return relative;
  const std::string program = buffer;
  return program.substr(0, program.rfind('/')) + "/../" + relative;
}

}  // namespace kcall

#endif  // KCALL_TESTS_BUILD_PATH_H_
