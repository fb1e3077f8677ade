// Correct kernels, for control flow, every state space and cooperation.

#include <cooperative_groups.h>

namespace cg = cooperative_groups;

constexpr unsigned kAll = 0xffffffff;

__device__ int GlobalId() { return blockIdx.x * blockDim.x + threadIdx.x; }

struct Mixed {
  char tag;  // Followed by padding.
  double scale;
  short table[6];
};

__device__ __noinline__ Mixed Rotated(Mixed value, int by) {
  Mixed result = value;
  for (int i = 0; i < 6; ++i) result.table[(i + by) % 6] = value.table[i];
  return result;
}

__device__ __noinline__ int LoadAnywhere(const int* pointer) {
  return *pointer + 1000 * __isShared(pointer) + 2000 * __isLocal(pointer);
}

extern "C" {

__constant__ int kPrimes[] = {2, 3, 5, 7, 11, 13, 17, 19};
__device__ int counters[4] = {10, 20};
__device__ int* second_counter = &counters[1];

__global__ void add_one(const int* in, int* out, int count) {
  if (GlobalId() < count) out[GlobalId()] = in[GlobalId()] + 1;
}

__global__ void positions(uint3* threads, uint3* blocks) {
  const auto i = cg::this_grid().thread_rank();
  threads[i] = threadIdx;
  blocks[i] = blockIdx;
}

__global__ void collatz(int* steps) {
  int count = 0;
  for (int n = GlobalId() + 1; n != 1; ++count) n = n % 2 ? 3 * n + 1 : n / 2;
  steps[GlobalId()] = count;
}

__global__ void call_with_struct(Mixed value, double* out) {
  const Mixed rotated = Rotated(Rotated(value, threadIdx.x), 1);
  out[threadIdx.x] = rotated.tag + rotated.scale * rotated.table[0];
}

__global__ void generic_pointers(const int* global, int* out) {
  __shared__ int shared[32];
  int local[2] = {7, 8};
  shared[threadIdx.x] = threadIdx.x;
  const int* pointers[] = {global, &shared[threadIdx.x],
                           &local[threadIdx.x / 4 % 2], &kPrimes[2]};
  out[threadIdx.x] = LoadAnywhere(pointers[threadIdx.x % 4]);
}

__global__ void use_variables() {
  atomicAdd(second_counter, kPrimes[threadIdx.x]);
}

// The tile's edges are never written, but are read and then not used.
__global__ void transpose(const float* in, float* out, int rows, int columns) {
  __shared__ float tile[32][33];
  const int x = threadIdx.x, row = blockIdx.y * 32, column = blockIdx.x * 32;
  for (int y = threadIdx.y; y < 32; y += blockDim.y) {
    if (row + y < rows && column + x < columns) {
      tile[y][x] = in[(row + y) * columns + column + x];
    }
  }
  __syncthreads();
  for (int y = threadIdx.y; y < 32; y += blockDim.y) {
    float value = tile[x][y];
    asm volatile("mul.f32 %0, %0, 0f3F800000;" : "+f"(value));
    if (column + y < columns && row + x < rows) {
      out[(column + y) * rows + row + x] = value;
    }
  }
}

// Threads that have returned are not waited for.
__global__ void reverse(const int* in, int* out, int count) {
  extern __shared__ int values[];
  if (threadIdx.x >= count) return;
  for (int i = threadIdx.x; i < count; i += blockDim.x) values[i] = in[i];
  __syncthreads();
  for (int i = threadIdx.x; i < count; i += blockDim.x)
    out[i] = values[count - 1 - i];
}

__global__ void histogram(const int* in, int* bins) {
  __shared__ int local_bins[16];
  if (threadIdx.x < 16) local_bins[threadIdx.x] = 0;
  __syncthreads();
  atomicAdd(&local_bins[in[GlobalId()] & 15], 1);
  __syncthreads();
  if (threadIdx.x < 16) atomicAdd(&bins[threadIdx.x], local_bins[threadIdx.x]);
}

__global__ void atomics(int* ints, float* sum) {
  const int i = GlobalId();
  atomicMin(&ints[0], 50 - i);
  atomicMax(reinterpret_cast<unsigned*>(&ints[1]), i);
  atomicOr(&ints[2], 1 << i % 20);
  atomicInc(reinterpret_cast<unsigned*>(&ints[3]), 9);
  atomicDec(reinterpret_cast<unsigned*>(&ints[4]), 9);
  atomicAdd(sum, 0.5f);
}

// Lanes of one warp contend too, so they must be scheduled independently.
__global__ void spin_lock(int* lock, volatile int* counter) {
  while (atomicCAS(lock, 0, 1) != 0) continue;
  __threadfence();
  *counter = *counter + 1;
  __threadfence();
  atomicExch(lock, 0);
}

// The last block to finish sums what all have written.
__global__ void sum_in_last_block(int* finished, int* partials, int* total) {
  partials[blockIdx.x] = blockIdx.x;
  __threadfence();
  if (atomicAdd(finished, 1) != gridDim.x - 1) return;
  __threadfence();
  for (int i = 0; i < gridDim.x; ++i) *total += __ldcg(&partials[i]);
}

// The first warp waits for a flag that the second sets.
__global__ void wait_for_flag(int* out) {
  __shared__ int message;
  __shared__ volatile int ready;
  if (threadIdx.x == 0) ready = 0;
  __syncthreads();
  if (threadIdx.x == 32) {
    message = 42;
    __threadfence_block();
    ready = 1;
  } else if (threadIdx.x == 0) {
    while (!ready) continue;
    __threadfence_block();
    *out = message;
  }
}

// Warp 0 produces and warp 1 consumes, through named barriers.
__global__ void pipeline(int* out, int rounds) {
  __shared__ int slot[32];
  const int lane = threadIdx.x % 32;
  for (int round = 0; round < rounds; ++round) {
    if (threadIdx.x < 32) {
      slot[lane] = round * lane;
      asm volatile("bar.arrive 1, 64;" ::: "memory");
      asm volatile("bar.sync 2, 64;" ::: "memory");
    } else {
      asm volatile("bar.sync 1, 64;" ::: "memory");
      out[lane] += slot[31 - lane];
      asm volatile("bar.arrive 2, 64;" ::: "memory");
    }
  }
}

__global__ void block_votes(int* out) {
  const int i = threadIdx.x;
  const int votes[] = {__syncthreads_count(i % 3 == 0),
                       __syncthreads_and(i < 70), __syncthreads_and(i < 69),
                       __syncthreads_or(i == 69), __syncthreads_or(i == 70)};
  if (i == 0) memcpy(out, votes, sizeof(votes));
}

// Writes one row of 32 results for each operation.
__global__ void warp_operations(unsigned* out) {
  const unsigned lane = threadIdx.x;
  const unsigned results[] = {
      __shfl_sync(kAll, lane, 11, 8),
      __shfl_up_sync(kAll, lane, 3, 16),
      __shfl_down_sync(kAll, lane, 5),
      __shfl_xor_sync(kAll, lane, 6),
      __ballot_sync(kAll, lane % 3 == 0),
      __all_sync(kAll, lane < 31) + 2u * __any_sync(kAll, lane == 9) +
          4u * __uni_sync(kAll, lane > 40),
      __match_any_sync(kAll, lane / 4),
      __reduce_add_sync(0xffu << lane / 8 * 8, lane),
      static_cast<unsigned>(
          __reduce_min_sync(kAll, 5 - static_cast<int>(lane))),
  };
  for (const unsigned result : results) {
    out[lane] = result;
    out += 32;
  }
}

// The two halves of the warp meet at different instructions.
__global__ void diverged_exchange(int* out) {
  __shared__ int values[32];
  int value = threadIdx.x;
  if (threadIdx.x < 16) {
    asm volatile("shfl.sync.bfly.b32 %0, %0, 16, 31, -1; // low" : "+r"(value));
  } else {
    value *= 10;
    asm volatile("shfl.sync.bfly.b32 %0, %0, 16, 31, -1; // high"
                 : "+r"(value));
  }
  values[threadIdx.x] = value;
  __syncwarp(threadIdx.x < 16 ? 0xffff : 0xffff0000);
  out[threadIdx.x] = values[threadIdx.x ^ 1];
}

// Every block of a cluster gets the sum of the cluster's inputs.
__global__ void cluster_sum(const int* in, int* out) {
  __shared__ int partial;
  const cg::cluster_group cluster = cg::this_cluster();
  if (threadIdx.x == 0) partial = 0;
  __syncthreads();
  atomicAdd(&partial, in[GlobalId()]);
  cluster.sync();
  int total = 0;
  for (int rank = 0; rank < cluster.num_blocks(); ++rank) {
    total += *cluster.map_shared_rank(&partial, rank);
  }
  cluster.sync();
  if (threadIdx.x == 0) out[blockIdx.x] = total;
}

// Each block sends its number to the next in its cluster.
__global__ void __cluster_dims__(4) cluster_ring(int* out) {
  __shared__ int inbox;
  const cg::cluster_group cluster = cg::this_cluster();
  unsigned address = __cvta_generic_to_shared(&inbox);
  asm("mapa.shared::cluster.u32 %0, %0, %1;"
      : "+r"(address)
      : "r"((cluster.block_rank() + 1) % 4));
  cluster.sync();
  asm volatile("st.shared::cluster.u32 [%0], %1;" ::"r"(address),
               "r"(blockIdx.x)
               : "memory");
  cluster.sync();
  out[blockIdx.x] = inbox;
}

__global__ void scale(const float* in, float* out, float factor) {
  out[GlobalId()] = in[GlobalId()] * factor;
}

// One block for each row, with four elements to a thread.
__global__ void softmax(const float4* in, float4* out) {
  __shared__ float partials[32];
  const float4 x = in[GlobalId()];
  const float4 e = {expf(x.x), expf(x.y), expf(x.z), expf(x.w)};
  float sum = (e.x + e.y) + (e.z + e.w);
  for (int step = 16; step > 0; step /= 2)
    sum += __shfl_xor_sync(kAll, sum, step);
  if (threadIdx.x % 32 == 0) partials[threadIdx.x / 32] = sum;
  __syncthreads();
  sum = 0;
  for (int warp = 0; warp < blockDim.x / 32; ++warp) sum += partials[warp];
  out[GlobalId()] = {e.x / sum, e.y / sum, e.z / sum, e.w / sum};
}

}  // extern "C"
