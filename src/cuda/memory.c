/* The caching allocators for device memory and pinned memory.

   The driver's own calls are slow, and freeing waits for the device. So a freed block is kept for the stream that it
   was made on, whose later work cannot overtake what still uses it. Work on other streams is covered by a fence. */
#include "core/os.h"
#include "cuda/gpu.h"

enum { SMALLEST = 512, PAGE = 2 << 20, CLASSES_PER_DOUBLING = 8, CLASSES = 64 * CLASSES_PER_DOUBLING };
/* A cache may grow to this, or to the most that has been in use at once. */
enum { FREE_CACHE_BYTES = 256 << 20 };

typedef struct wk_cuda_block {
  void *data;
  int64_t bytes;
  struct pool *pool;
  int size_class;
  wk_cuda_stream stream;   /* pinned blocks name only a device, and are anyone's */
  _Atomic uint32_t guests; /* a bit for each other stream that has used it */
  wk_cuda_event fence;     /* it is not reused before this */
  struct wk_cuda_block *next;
} block;

typedef struct pool {
  block *idle[CLASSES];
  int64_t idle_bytes, used_bytes, peak_bytes;
} pool;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pool device_pools[WK_MAX_DEVICES], pinned_pool;

/* A forked child cannot use CUDA, but its collector still frees the tensors that it inherits. */
static void take_lock(void) { pthread_mutex_lock(&lock); }
static void drop_lock(void) { pthread_mutex_unlock(&lock); }
static void guard_forks(void) { wk_os_at_fork(take_lock, drop_lock, drop_lock); }

/* Rounds *bytes up to what will be set aside. The driver deals in pages, so past those, rounding only wastes. */
static int classify(int64_t *bytes) {
  uint64_t last = (uint64_t)(*bytes < SMALLEST ? SMALLEST : *bytes) - 1;
  int top = 63 - __builtin_clzll(last), shift = top - __builtin_ctz(CLASSES_PER_DOUBLING);
  uint64_t unit = (uint64_t)1 << shift, rounded = (last | ((unit < PAGE ? unit : PAGE) - 1)) + 1;
  *bytes = rounded > INT64_MAX ? INT64_MAX : (int64_t)rounded;
  return top * CLASSES_PER_DOUBLING + (int)(last >> shift) % CLASSES_PER_DOUBLING;
}

/* Under the lock. */
static void count(const block *changed, int64_t idle_bytes, int64_t used_bytes) {
  pool *from = changed->pool;
  from->idle_bytes += idle_bytes;
  from->used_bytes += used_bytes;
  if (from->used_bytes > from->peak_bytes) from->peak_bytes = from->used_bytes;
  if (from != &pinned_pool)
    atomic_store_explicit(&wk_memory_account_of(changed->stream.device)->cached_bytes, from->idle_bytes,
                          memory_order_relaxed);
}

static void destroy(block *old) {
  wk_gpu *gpu = &wk_gpus[old->stream.device.index];
  if (wk_cuda_event_wait(&old->fence) && wk_gpu_enter(gpu)) {
    if (old->pool == &pinned_pool)
      wk_nv.cuMemFreeHost(old->data);
    else if (wk_nv.cuStreamSynchronize(gpu->streams[old->stream.number]) == 0)
      wk_nv.cuMemFree_v2((uint64_t)old->data);
    wk_gpu_leave(true);
  }
  wk_cuda_event_clear(&old->fence);
  wk_free(old);
}

static void empty(pool *from) {
  for (int size_class = 0; size_class < CLASSES; size_class++) {
    pthread_mutex_lock(&lock);
    block *list = from->idle[size_class];
    from->idle[size_class] = NULL;
    for (const block *idle = list; idle; idle = idle->next) count(idle, -idle->bytes, 0);
    pthread_mutex_unlock(&lock);
    while (list) {
      block *old = list;
      list = list->next;
      destroy(old);
    }
  }
}

static bool suits(block *idle, const block *wanted) {
  bool reached = false;
  if (idle->bytes < wanted->bytes || idle->stream.number != wanted->stream.number) return false;
  if (wk_cuda_event_query(&idle->fence, &reached) && reached) wk_cuda_event_clear(&idle->fence);
  return reached;
}

static block *reuse(const block *wanted, bool *overgrown) {
  pool *from = wanted->pool;
  pthread_mutex_lock(&lock);
  block **link = &from->idle[wanted->size_class];
  while (*link && !suits(*link, wanted)) link = &(*link)->next;
  block *found = *link;
  if (found) {
    *link = found->next;
    count(found, -found->bytes, found->bytes);
  }
  *overgrown = from->idle_bytes > FREE_CACHE_BYTES && from->idle_bytes > from->peak_bytes;
  pthread_mutex_unlock(&lock);
  return found;
}

static int ask_driver(block *fresh) {
  if (fresh->pool == &pinned_pool) return wk_nv.cuMemHostAlloc(&fresh->data, fresh->bytes, CU_MEMHOSTALLOC_PORTABLE);
  uint64_t address = 0;
  int status = wk_nv.cuMemAlloc_v2(&address, fresh->bytes);
  fresh->data = (void *)address; // NOLINT(performance-no-int-to-ptr)
  return status;
}

static bool fail_to_allocate(const block *fresh, int status) {
  size_t available = 0, total = 0;
  if (status != CUDA_ERROR_OUT_OF_MEMORY || fresh->pool == &pinned_pool || wk_nv.cuMemGetInfo_v2(&available, &total))
    return wk_cuda_fail(WK_DRIVER, status, wk_text("allocate %" PRId64 " bytes", fresh->bytes));
  return wk_fail(WK_OUT_OF_MEMORY_ERROR,
                 "Cannot allocate %" PRId64 " bytes on %s, where %zu of %zu are free and tensors hold %" PRId64 WK_HINT
                 "use a smaller batch or dtype, or run inference inside wick.no_grad",
                 fresh->bytes, wk_device_text(fresh->stream.device), available, total,
                 (int64_t)wk_memory_account_of(fresh->stream.device)->allocated_bytes);
}

static block *create(const wk_gpu *gpu, const block *wanted) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, guard_forks);
  block *fresh = wk_malloc(sizeof *fresh);
  if (!fresh || !wk_gpu_enter(gpu)) {
    wk_free(fresh);
    return NULL;
  }
  *fresh = (block){.bytes = wanted->bytes, .pool = wanted->pool, .size_class = wanted->size_class, wanted->stream};
  int status = ask_driver(fresh);
  if (status == CUDA_ERROR_OUT_OF_MEMORY) {
    empty(fresh->pool);
    status = ask_driver(fresh);
  }
  if (!wk_gpu_leave(status == 0 || fail_to_allocate(fresh, status))) {
    wk_free(fresh);
    return NULL;
  }
  pthread_mutex_lock(&lock);
  count(fresh, 0, fresh->bytes);
  pthread_mutex_unlock(&lock);
  return fresh;
}

/* One fence serves for all the guests, as each waits for the one before. A device that fails here runs nothing more. */
static void fence_off_guests(block *freed) {
  for (uint32_t guests = atomic_exchange(&freed->guests, 0); guests; guests &= guests - 1) {
    wk_cuda_stream guest = {freed->stream.device, __builtin_ctz(guests)};
    if (wk_cuda_stream_wait(guest, &freed->fence)) wk_cuda_event_record(&freed->fence, guest);
  }
}

static void make_idle(block *freed) {
  if (freed->guests) fence_off_guests(freed);
  pthread_mutex_lock(&lock);
  freed->next = freed->pool->idle[freed->size_class];
  freed->pool->idle[freed->size_class] = freed;
  count(freed, freed->bytes, -freed->bytes);
  pthread_mutex_unlock(&lock);
}

static void release(wk_storage *storage) {
  block *freed = storage->owner;
  wk_cuda_capture *capture = wk_cuda_current.capture;
  if (!capture) {
    make_idle(freed);
    return;
  }
  freed->next = capture->scratch;
  capture->scratch = freed;
}

void wk_cuda_give_back(block *scratch) {
  for (block *next; scratch; scratch = next) {
    next = scratch->next;
    make_idle(scratch);
  }
}

/* A graph's launches follow one another, so they can share their scratch. */
static block *reuse_scratch(wk_cuda_capture *capture, const block *wanted) {
  block **link = &capture->scratch;
  while (*link && ((*link)->pool != wanted->pool || (*link)->stream.number != wanted->stream.number ||
                   (*link)->guests || (*link)->bytes < wanted->bytes))
    link = &(*link)->next;
  block *found = *link;
  if (found) *link = found->next;
  return found;
}

static bool allocate(wk_storage *storage, const wk_gpu *gpu, pool *from, wk_cuda_stream stream) {
  block wanted = {.bytes = storage->bytes, .pool = from, .stream = stream};
  wanted.size_class = classify(&wanted.bytes);
  bool overgrown = false;
  block *given = wk_cuda_current.capture ? reuse_scratch(wk_cuda_current.capture, &wanted) : NULL;
  if (!given) given = reuse(&wanted, &overgrown);
  if (!given && overgrown) empty(from);
  if (!given) given = create(gpu, &wanted);
  if (!given) return false;
  storage->data = given->data;
  storage->capacity = given->bytes;
  storage->release = release;
  storage->owner = given;
  return true;
}

bool wk_cuda_allocate(wk_storage *storage) {
  const wk_gpu *gpu = wk_gpu_of(storage->device);
  return gpu && allocate(storage, gpu, &device_pools[gpu->device.index], wk_gpu_stream(gpu));
}

bool wk_cuda_allocate_pinned(wk_storage *storage) {
  const wk_gpu *gpu = wk_gpu_of((wk_device){WK_CUDA, -1});
  return gpu && allocate(storage, gpu, &pinned_pool, (wk_cuda_stream){gpu->device, 0});
}

void wk_cuda_trim(wk_device device) { empty(&device_pools[device.index < 0 ? wk_cuda_current.device : device.index]); }

void wk_cuda_empty_cache(void) {
  for (int index = 0; index < WK_MAX_DEVICES; index++)
    if (wk_gpus[index].started) empty(&device_pools[index]);
  empty(&pinned_pool);
}

void wk_cuda_note_use(wk_storage *storage, wk_cuda_stream stream) {
  if (storage->release != release || !wk_same_device(storage->device, stream.device)) return;
  block *used = storage->owner;
  if (used->stream.number != stream.number) used->guests |= 1U << stream.number;
}

wk_cuda_event *wk_cuda_fence_of(wk_storage *storage) {
  return storage->release == release && storage->pinned ? &((block *)storage->owner)->fence : NULL;
}
