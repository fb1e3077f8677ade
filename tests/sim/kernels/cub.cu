// CUB's warp and block primitives. Blocks have 128 threads.

#include <cub/block/block_load.cuh>
#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>
#include <cub/block/block_store.cuh>
#include <cub/warp/warp_reduce.cuh>

constexpr int kThreads = 128;
constexpr int kItems = 4;

// Each warp sums its first kWidth values, or every group of them if kWidth is a
// power of two. Only other widths go through shared memory.
template <typename T, int kWidth>
__device__ void WarpSum(const T* in, T* out) {
  using Reduce = cub::WarpReduce<T, kWidth>;
  constexpr int kGroup = 32 % kWidth == 0 ? kWidth : 32;
  __shared__ typename Reduce::TempStorage storage[kThreads / kGroup];
  const int i = blockIdx.x * kThreads + threadIdx.x;
  if (i % kGroup >= kWidth) return;
  const T sum = Reduce(storage[threadIdx.x / kGroup]).Sum(in[i]);
  if (i % kGroup == 0) out[i / kGroup] = sum;
}

template <typename T, cub::BlockReduceAlgorithm kAlgorithm>
__device__ void BlockSum(const T* in, T* out, int valid) {
  using Reduce = cub::BlockReduce<T, kThreads, kAlgorithm>;
  __shared__ typename Reduce::TempStorage storage;
  const T sum =
      Reduce(storage).Sum(in[blockIdx.x * kThreads + threadIdx.x], valid);
  if (threadIdx.x == 0) out[blockIdx.x] = sum;
}

extern "C" {

__global__ void warp_sum_int(const int* in, int* out) {
  WarpSum<int, 32>(in, out);
}
__global__ void warp_sum_float_8(const float* in, float* out) {
  WarpSum<float, 8>(in, out);
}
__global__ void warp_sum_double_7(const double* in, double* out) {
  WarpSum<double, 7>(in, out);
}

__global__ void block_sum_shuffles(const float* in, float* out, int valid) {
  BlockSum<float, cub::BLOCK_REDUCE_WARP_REDUCTIONS>(in, out, valid);
}
__global__ void block_sum_raking(const double* in, double* out, int valid) {
  BlockSum<double, cub::BLOCK_REDUCE_RAKING>(in, out, valid);
}
__global__ void block_sum_commutative(const int* in, int* out, int valid) {
  BlockSum<int, cub::BLOCK_REDUCE_RAKING_COMMUTATIVE_ONLY>(in, out, valid);
}

__global__ void block_argmax(const double* in, int* out) {
  using Pair = cub::KeyValuePair<int, double>;  // It has padding.
  using Reduce = cub::BlockReduce<Pair, kThreads>;
  __shared__ Reduce::TempStorage storage;
  const Pair mine(threadIdx.x, in[blockIdx.x * kThreads + threadIdx.x]);
  const Pair best = Reduce(storage).Reduce(mine, cub::ArgMax());
  if (threadIdx.x == 0) out[blockIdx.x] = best.key;
}

__global__ void block_scan(const int* in, int* out) {
  using Load =
      cub::BlockLoad<int, kThreads, kItems, cub::BLOCK_LOAD_WARP_TRANSPOSE>;
  using Scan = cub::BlockScan<int, kThreads>;
  using Store =
      cub::BlockStore<int, kThreads, kItems, cub::BLOCK_STORE_VECTORIZE>;
  __shared__ union {
    Load::TempStorage load;
    Scan::TempStorage scan;
  } storage;
  int items[kItems];
  Load(storage.load).Load(in + blockIdx.x * kThreads * kItems, items);
  __syncthreads();
  Scan(storage.scan).InclusiveSum(items, items);
  Store().Store(out + blockIdx.x * kThreads * kItems, items);
}

__global__ void block_sort(const float* in, float* out) {
  using Sort = cub::BlockRadixSort<float, kThreads, kItems>;
  __shared__ Sort::TempStorage storage;
  float items[kItems];
  const int first = blockIdx.x * kThreads * kItems;
  cub::LoadDirectBlocked(threadIdx.x, in + first, items);
  Sort(storage).Sort(items);
  cub::StoreDirectBlocked(threadIdx.x, out + first, items);
}

}  // extern "C"
