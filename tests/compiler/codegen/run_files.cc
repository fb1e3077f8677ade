// Runs op.kx, whose shapes are static, on the raw files in0, in1... and writes
// out0, out1... Unlike krun it needs no zlib, so it is easy to cross-compile.

#include <fstream>
#include <string>
#include <vector>

#include "kcall/kcall.hpp"

namespace {

size_t Bytes(const DLTensor& tensor) {
  size_t bytes = tensor.dtype.bits / 8;
  for (int i = 0; i < tensor.ndim; ++i) bytes *= tensor.shape[i];
  return bytes;
}

}  // namespace

int main() {
  const auto program = kcall::Program::Load("op.kx");
  std::vector<kcall::Tensor> owners;
  std::vector<DLTensor> operands;
  for (size_t i = 0; i < program.signature().num_operands; ++i) {
    const kcall_tensor_spec& spec = *program.signature().operands[i];
    owners.push_back(kcall::Tensor::Allocate(
        spec.dtype, {spec.shape, static_cast<size_t>(spec.ndim)}, kcall::kCpu));
    const DLTensor& operand = operands.emplace_back(owners.back());
    std::ifstream("in" + std::to_string(i))
        .read(static_cast<char*>(operand.data), Bytes(operand));
  }
  int i = 0;
  for (const DLTensor& result : program.Run(operands)) {
    std::ofstream("out" + std::to_string(i++))
        .write(static_cast<char*>(result.data), Bytes(result));
  }
}
