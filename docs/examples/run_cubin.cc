// Loads a cubin from memory and runs it on a stream. It links only libkcall.
//
//   kcompile rmsnorm.mlir -o rmsnorm.cubin
//   run_cubin rmsnorm.cubin

#include <cmath>
#include <fstream>
#include <iostream>
#include <iterator>
#include <vector>

#include "kcall/kcall.hpp"

int main(int argc, char** argv) try {
  std::ifstream file(argc > 1 ? argv[1] : "rmsnorm.cubin", std::ios::binary);
  const std::vector<char> cubin(std::istreambuf_iterator<char>(file), {});
  const auto op = kcall::Program::Load(cubin.data(), cubin.size());

  // The batch may have any size.
  constexpr int64_t kRows = 5, kColumns = 768;
  std::vector<float> values(kRows * kColumns, -3), weights(kColumns, 2);
  const kcall::View host(values.data(), {kRows, kColumns});

  const DLDevice gpu = kcall::Cuda(0);
  const kcall::Stream stream(gpu);
  const auto x = kcall::Tensor::Copy(host, gpu, stream);
  const auto gamma =
      kcall::Tensor::Copy(kcall::View(weights.data(), {kColumns}), gpu, stream);

  // Run allocates the results. RunInto takes yours, and then only launches.
  kcall::RunOptions options;
  options.stream = stream;
  const std::vector<kcall::Tensor> results = op.Run({x, gamma}, options);

  kcall::Copy(results[0], host, stream);
  for (float value : values) {
    if (!(std::abs(value + 2) < 1e-5)) {
      std::cerr << "expected -2, but got " << value << "\n";
      return 1;
    }
  }
  std::cout << op.signature().name << " gave " << values[0] << "\n";
} catch (const kcall::Error& error) {
  std::cerr << "error: " << error.what() << "\n";
  return 1;
}
