// The fixture of tests that hold only on the simulator.

#ifndef KCALL_TESTS_SIM_TESTS_SIMULATOR_TEST_H_
#define KCALL_TESTS_SIM_TESTS_SIMULATOR_TEST_H_

#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "tests/sim/control.h"
#include "tests/sim/tests/harness.h"

namespace kcall::sim {

// A result, and what the simulator wrote to stderr on the way.
struct Outcome {
  CUresult code;
  std::string message;
};

template <typename F>
Outcome Observe(F action) {
  testing::internal::CaptureStderr();
  const CUresult code = action();
  return {code, testing::internal::GetCapturedStderr()};
}

class SimulatorTest : public testing::Test {
 protected:
  // Devices are fixed by the first test's cuInit, so all ask for the same.
  SimulatorTest() { Set("DEVICES", "90,80"); }
  ~SimulatorTest() override {
    for (const char* name : changed_) cuSimSet(name, nullptr);
  }

  // Until the end of the test.
  void Set(const char* name, const std::string& value) {
    ASSERT_TRUE(cuSimSet(name, value.c_str()));
    changed_.push_back(name);
  }

 private:
  std::vector<const char*> changed_;
};

}  // namespace kcall::sim

#endif  // KCALL_TESTS_SIM_TESTS_SIMULATOR_TEST_H_
