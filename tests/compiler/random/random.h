// Seeded choices that come out alike with every standard library.

#ifndef KCALL_TESTS_COMPILER_RANDOM_RANDOM_H_
#define KCALL_TESTS_COMPILER_RANDOM_RANDOM_H_

#include <cstdint>
#include <initializer_list>
#include <random>
#include <vector>

#include "compiler/ir/attributes.h"
#include "tests/compiler/reference/tensor.h"

namespace kcall::testing {

class Random {
 public:
  explicit Random(uint64_t seed) : engine_(seed) {}

  int Below(size_t limit) { return static_cast<int>(engine_() % limit); }
  int Between(int low, int high) { return low + Below(high - low + 1); }
  bool OneIn(int count) { return Below(count) == 0; }

  template <typename T>
  T Pick(std::initializer_list<T> choices) {
    return choices.begin()[Below(choices.size())];
  }
  template <typename T>
  T Pick(const std::vector<T>& choices) {
    return choices[Below(choices.size())];
  }

  Axes Permutation(int rank);
  // Sorted, and possibly empty.
  Axes SomeAxes(int rank);

  // Mostly small multiples of a half, whose sums are exact in any order. Some
  // tensors also hold their type's special values, or use all of its bits.
  reference::Tensor Data(DType dtype, const reference::Ints& dims);

 private:
  reference::Real Plain(DType dtype);
  reference::Real Special(DType dtype);
  reference::Real Dense(DType dtype);

  std::mt19937_64 engine_;
};

}  // namespace kcall::testing

#endif  // KCALL_TESTS_COMPILER_RANDOM_RANDOM_H_
