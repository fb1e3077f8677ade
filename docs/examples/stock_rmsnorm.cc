// Runs the stock RMSNorm on the CPU. It links only libkcall.
//
//   stock_rmsnorm FOLDER_OF_STOCK_KERNELS

#include <cmath>
#include <iostream>
#include <string>
#include <vector>

#include "kcall/kcall.hpp"

int main(int argc, char** argv) try {
  const std::string folder = argc > 1 ? argv[1] : ".";
  const auto rmsnorm = kcall::Program::Load(folder + "/rmsnorm_f32.kx");

  // The rows' root mean squares are 5 and 10.
  const std::vector<float> x = {1, 7, -14, 2}, gamma = {10, 20};
  const float epsilon = 1e-6F;
  std::vector<float> y(x.size());
  rmsnorm.RunInto({kcall::View(x.data(), {2, 2}),
                   kcall::View(gamma.data(), {2}), kcall::View(&epsilon, {})},
                  {kcall::View(y.data(), {2, 2})});

  const std::vector<float> expected = {2, 28, -14, 4};
  for (size_t i = 0; i < y.size(); ++i) {
    std::cout << y[i] << "\n";
    if (!(std::abs(y[i] - expected[i]) < 1e-4)) return 1;
  }
} catch (const kcall::Error& error) {
  std::cerr << "error: " << error.what() << "\n";
  return 1;
}
