// Preloaded into kbench, this gives every contender what kcall's own allocator
// gives kcall: results with no page faults, on huge pages, in the block that
// was freed last and so is the likeliest to be in the caches.
//
// glibc can be told to keep freed memory, but an aligned request does not fit
// in the block that the same request just freed. A loop of calls then cycles
// through up to seven blocks.
//
// It is C because the first libstdc++ that a process loads wins, and PyTorch
// may need its own.

#include <errno.h>
#include <malloc.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

void* GlibcMemalign(size_t alignment, size_t bytes) __asm__("__libc_memalign");
void GlibcFree(void* data) __asm__("__libc_free");

enum { kCacheLine = 64, kSmallestKept = 64 << 10, kMostKept = 32 };
static const size_t kMostBytesKept = (size_t)4 << 30;

// A thread that finds these in use goes to glibc, and never waits.
static atomic_flag in_use = ATOMIC_FLAG_INIT;
static void* kept[kMostKept];  // The oldest is first.
static int num_kept;
static size_t bytes_kept;

static void* Take(int index) {
  void* data = kept[index];
  bytes_kept -= malloc_usable_size(data);
  --num_kept;
  for (int i = index; i < num_kept; ++i) kept[i] = kept[i + 1];
  return data;
}

static void* Allocate(size_t alignment, size_t bytes) {
  void* data = NULL;
  if (bytes >= kSmallestKept && !atomic_flag_test_and_set(&in_use)) {
    for (int i = num_kept - 1; i >= 0 && !data; --i) {
      const size_t size = malloc_usable_size(kept[i]);
      if (size >= bytes && size - bytes <= bytes / 8 &&
          ((uintptr_t)kept[i] & (alignment - 1)) == 0) {
        data = Take(i);
      }
    }
    atomic_flag_clear(&in_use);
  }
  return data ? data : GlibcMemalign(alignment, bytes);
}

__attribute__((constructor)) static void KeepTheHeap(void) {
  mallopt(M_TRIM_THRESHOLD, -1);
  mallopt(M_MMAP_MAX, 0);
  mallopt(M_ARENA_MAX, 1);
  // The heap never shrinks now, so later blocks are cut from this one. Its
  // pages cost nothing until they are used.
  const size_t page = sysconf(_SC_PAGESIZE);
  const size_t bytes = sysconf(_SC_PHYS_PAGES) / 2 * page;
  void* block = GlibcMemalign(page, bytes);
  if (block) madvise(block, bytes, MADV_HUGEPAGE);
  GlibcFree(block);
}

#pragma GCC visibility push(default)

// By this, kbench knows that the library is in place.
const int kcall_bench_allocator = 1;

void* aligned_alloc(size_t alignment, size_t size) {
  return Allocate(alignment, size);
}

int posix_memalign(void** memptr, size_t alignment, size_t size) {
  if (alignment < sizeof(void*) || (alignment & (alignment - 1))) return EINVAL;
  void* data = Allocate(alignment, size);
  if (!data) return ENOMEM;
  *memptr = data;
  return 0;
}

void free(void* ptr) {
  const size_t size =
      (uintptr_t)ptr % kCacheLine == 0 ? malloc_usable_size(ptr) : 0;
  if (size < kSmallestKept || size > kMostBytesKept ||
      atomic_flag_test_and_set(&in_use)) {
    GlibcFree(ptr);
    return;
  }
  while (num_kept == kMostKept || bytes_kept + size > kMostBytesKept) {
    GlibcFree(Take(0));
  }
  kept[num_kept++] = ptr;
  bytes_kept += size;
  atomic_flag_clear(&in_use);
}

#pragma GCC visibility pop
