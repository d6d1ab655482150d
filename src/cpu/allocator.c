/* The cpu's caching allocator. Freed blocks wait by size class, so that a loop's temporaries cost no page faults. */
#include <inttypes.h>
#include <pthread.h>

#include "core/os.h"
#include "core/ring.h"
#include "cpu/cpu.h"

/* AddressSanitizer is told which part of a block is a live tensor's. */
#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(start, bytes) ((void)0)
#define ASAN_UNPOISON_MEMORY_REGION(start, bytes) ((void)0)
#endif

enum {
  ALIGNMENT = 64,
  CLASS_BITS = 3, /* eight classes to each doubling */
  CLASS_COUNT = 64 << CLASS_BITS,
  MAPPED_BYTES = 128 << 10, /* from here a block has its own pages, which really go back to the system */
  /* The cache may hold SPARE_BYTES, and as much again as is in use, up to MOST_BYTES. */
  SPARE_BYTES = 64 << 20,
  MOST_BYTES = 1 << 30,
  /* Before the process grows, a cache larger than this gives up as much as is asked for. */
  KEPT_ON_GROWTH_BYTES = 32 << 20,
};

/* Kept apart from the memory, so that pages that were never touched stay that way. */
typedef struct block {
  wk_link by_age, by_class; /* in the ring of all cached blocks, and in its class's */
  char *data;
  int64_t capacity;
} block;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static wk_link all, classes[CLASS_COUNT];

static int class_shift(int64_t bytes) { return 63 - __builtin_clzll((uint64_t)bytes) - CLASS_BITS; }

static wk_link *class_of(int64_t capacity) {
  int shift = class_shift(capacity);
  return &classes[((int64_t)shift << CLASS_BITS) + (capacity >> shift) - (1 << CLASS_BITS)];
}

static int64_t capacity_for(int64_t bytes) {
  int shift = class_shift(bytes);
  return (((bytes - 1) >> shift) + 1) << shift;
}

static bool is_mapped(int64_t capacity) { return capacity >= MAPPED_BYTES && !wk_uses_host_heap(); }

static block *block_new(int64_t capacity) {
  bool mapped = is_mapped(capacity);
  block *fresh = wk_malloc(sizeof *fresh + (mapped ? 0 : (size_t)capacity + ALIGNMENT));
  if (!fresh) return NULL;
  char *after = (char *)(fresh + 1);
  fresh->data = mapped ? wk_os_map((size_t)capacity) : after + -(uintptr_t)after % ALIGNMENT;
  fresh->capacity = capacity;
  if (fresh->data) return fresh;
  wk_free(fresh);
  return NULL;
}

static void block_free(block *old) {
  ASAN_UNPOISON_MEMORY_REGION(old->data, old->capacity);
  if (is_mapped(old->capacity)) wk_os_unmap(old->data, (size_t)old->capacity);
  wk_free(old);
}

static _Atomic int64_t *cached_bytes(void) { return &wk_memory_account_of(WK_CPU_DEVICE)->cached_bytes; }

static block *take(block *cached) {
  wk_unlink(&cached->by_age);
  wk_unlink(&cached->by_class);
  *cached_bytes() -= cached->capacity;
  return cached;
}

static void shrink_to(int64_t bytes) {
  while (*cached_bytes() > bytes) block_free(take(WK_MEMBER_AT(all.previous, block, by_age)));
}

static void release(wk_storage *storage) {
  block *old = storage->owner;
  ASAN_POISON_MEMORY_REGION(old->data, old->capacity);
  int64_t in_use = wk_memory_account_of(WK_CPU_DEVICE)->allocated_bytes;
  int64_t bound = in_use < MOST_BYTES - SPARE_BYTES ? SPARE_BYTES + in_use : MOST_BYTES;
  if (old->capacity > bound) {
    block_free(old);
    return;
  }
  pthread_mutex_lock(&lock);
  wk_link_into(&all, &old->by_age);
  wk_link_into(class_of(old->capacity), &old->by_class);
  *cached_bytes() += old->capacity;
  shrink_to(bound);
  pthread_mutex_unlock(&lock);
}

static block *reuse(int64_t capacity) {
  block *found = NULL;
  pthread_mutex_lock(&lock);
  const wk_link *ring = class_of(capacity);
  if (!wk_is_alone(ring)) {
    found = take(WK_MEMBER_AT(ring->next, block, by_class));
  } else {
    int64_t rest = *cached_bytes() - capacity;
    shrink_to(rest > KEPT_ON_GROWTH_BYTES ? rest : KEPT_ON_GROWTH_BYTES);
  }
  pthread_mutex_unlock(&lock);
  return found;
}

bool wk_cpu_allocate(wk_storage *storage) {
  block *found = NULL;
  if (storage->bytes < INT64_MAX / 2) {
    int64_t capacity = capacity_for(storage->bytes);
    found = reuse(capacity);
    if (!found) found = block_new(capacity);
  }
  if (!found)
    return wk_fail(WK_OUT_OF_MEMORY_ERROR,
                   "Cannot allocate %" PRId64 " bytes on cpu" WK_HINT
                   "use smaller tensors or a narrower dtype; on the meta device, shapes cost no memory",
                   storage->bytes);
  ASAN_UNPOISON_MEMORY_REGION(found->data, storage->bytes);
  ASAN_POISON_MEMORY_REGION(found->data + storage->bytes, found->capacity - storage->bytes);
  storage->data = found->data;
  storage->capacity = found->capacity;
  storage->release = release;
  storage->owner = found;
  return true;
}

void wk_cpu_trim(wk_device device) {
  (void)device;
  pthread_mutex_lock(&lock);
  shrink_to(0);
  pthread_mutex_unlock(&lock);
}

static void take_lock(void) { pthread_mutex_lock(&lock); }
static void drop_lock(void) { pthread_mutex_unlock(&lock); }

void wk_cpu_allocator_start(void) {
  wk_link_alone(&all);
  for (int i = 0; i < CLASS_COUNT; i++) wk_link_alone(&classes[i]);
  wk_os_at_fork(take_lock, drop_lock, drop_lock);
}
