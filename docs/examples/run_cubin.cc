// Loads a cubin and runs it on a stream. It links only libkcall.
//
//   kcompile rmsnorm.mlir -o rmsnorm.cubin
//   run_cubin

#include <algorithm>
#include <cmath>
#include <iostream>
#include <vector>

#include "kcall/kcall.hpp"

int main() try {
  const auto op = kcall::Program::Load("rmsnorm.cubin");
  const DLDevice gpu = kcall::Cuda(0);
  const kcall::Stream stream(gpu);

  // The batch may have any size.
  constexpr int64_t kRows = 5, kColumns = 768;
  std::vector<float> values(kRows * kColumns, -3), weights(kColumns, 2);
  const kcall::View host(values.data(), {kRows, kColumns});
  const auto x = kcall::Tensor::Copy(host, gpu, stream);
  const auto gamma =
      kcall::Tensor::Copy(kcall::View(weights.data(), {kColumns}), gpu, stream);

  // Run allocates the results.
  auto results = op.Run({x, gamma}, {.stream = stream});

  // RunInto takes yours, and then only launches.
  const auto y = kcall::Tensor::Allocate(x.dtype(), x.shape(), gpu, stream);
  const kcall::Workspace w(op.WorkspaceSize(kDLCUDA, {x, gamma}), gpu, stream);
  op.Prepare(gpu);
  op.RunInto({x, gamma}, {y}, {.stream = stream, .workspace = w});

  for (const DLTensor result : std::initializer_list<DLTensor>{results[0], y}) {
    kcall::Copy(result, host, stream);
    const auto is_right = [](float v) { return std::abs(v + 2) < 1e-5; };
    if (!std::ranges::all_of(values, is_right)) {
      std::cerr << "expected -2 in every element\n";
      return 1;
    }
  }
  std::cout << op.signature().name << " gave " << values[0] << "\n";
} catch (const kcall::Error& error) {
  std::cerr << "error: " << error.what() << "\n";
  return 1;
}
