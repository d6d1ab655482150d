#include "core/storage.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdalign.h>
#include <string.h>

#include "core/os.h"
#include "core/tracer.h"

/* Up to this size, cpu data follows its storage in one allocation. */
enum { INLINE_BYTES = 768, UNPOSTED_BYTES = 32 << 10 };

typedef struct inline_storage {
  wk_storage storage;
  alignas(max_align_t) char data[];
} inline_storage;

static wk_memory_account *account_of(wk_device device) {
  static wk_memory_account accounts[WK_DEVICE_TYPE_COUNT][WK_MAX_DEVICES];
  return &accounts[device.type][device.index < 0 ? 0 : device.index];
}

static void post(wk_memory_account *account, int64_t bytes, int64_t allocations) {
  int64_t total = atomic_fetch_add_explicit(&account->allocated_bytes, bytes, memory_order_relaxed) + bytes;
  int64_t peak = atomic_load_explicit(&account->peak_bytes, memory_order_relaxed);
  while (total > peak && !atomic_compare_exchange_weak(&account->peak_bytes, &peak, total)) {
  }
  if (allocations) atomic_fetch_add_explicit(&account->allocations, allocations, memory_order_relaxed);
}

wk_memory_account *wk_memory_account_of(wk_device device) {
  wk_thread *thread = &wk_this_thread;
  if (thread->unposted_bytes || thread->unposted_allocations)
    post(account_of(WK_CPU_DEVICE), thread->unposted_bytes, thread->unposted_allocations);
  thread->unposted_bytes = thread->unposted_allocations = 0;
  return account_of(device);
}

/* Atomic counters would cost a tiny tensor as much as its arithmetic. So each thread adds those up by itself, and
   posts the sum when it passes UNPOSTED_BYTES, when the thread looks at an account, and when it ends. */
static void count(const wk_storage *storage, int64_t bytes) {
  wk_thread *thread = &wk_this_thread;
  thread->net_bytes += bytes;
  if (storage->release || !thread->locker) {
    post(wk_memory_account_of(storage->device), bytes, bytes > 0);
    return;
  }
  thread->unposted_allocations += bytes > 0;
  thread->unposted_bytes += bytes;
  if (thread->unposted_bytes > UNPOSTED_BYTES || thread->unposted_bytes < -UNPOSTED_BYTES)
    wk_memory_account_of(storage->device);
}

static void give_back(wk_storage *storage) {
  if (storage->capacity) count(storage, -storage->bytes);
  if (storage->release) storage->release(storage);
}

static void destroy(void *object) {
  wk_storage *storage = object;
  if (storage->witness) *storage->witness = NULL;
  wk_object *derived = atomic_load_explicit(&storage->derived, memory_order_acquire);
  if (derived) wk_release(derived);
  give_back(storage);
}

static wk_storage *blank(wk_device device, int64_t bytes, size_t inline_bytes) {
  wk_storage *storage = wk_object_new(sizeof(inline_storage) + inline_bytes, destroy);
  if (!storage) return NULL;
  memset(&storage->data, 0, sizeof *storage - offsetof(wk_storage, data));
  storage->device = device;
  storage->bytes = bytes;
  if (wk_tracing()) storage->trace = wk_tracing()->id;
  return storage;
}

static bool allocate_inline(wk_storage *storage) {
  storage->data = ((inline_storage *)storage)->data;
  storage->capacity = storage->bytes;
  return true;
}

static inline bool allocate_within_limit(wk_storage *storage, bool (*allocate)(wk_storage *)) {
  const wk_memory_account *account = account_of(storage->device);
  int64_t limit = atomic_load_explicit(&account->limit, memory_order_relaxed);
  if (limit && storage->bytes > limit - wk_memory_account_of(storage->device)->allocated_bytes)
    return wk_fail(WK_OUT_OF_MEMORY_ERROR,
                   "Cannot allocate %" PRId64 " bytes on %s, where %" PRId64 " of a limit of %" PRId64
                   " are in use" WK_HINT "let go of some tensors, or raise the limit with wick.set_memory_limit",
                   storage->bytes, wk_device_text(storage->device), (int64_t)account->allocated_bytes, limit);
  return allocate(storage);
}

static inline __attribute__((always_inline)) wk_storage *allocated(wk_storage *storage,
                                                                   bool (*allocate)(wk_storage *)) {
  if (!storage) return NULL;
  if (!allocate_within_limit(storage, allocate)) {
    if (wk_last_error()->kind != WK_OUT_OF_MEMORY_ERROR) return NULL;
    wk_host *host = wk_this_thread.host;
    if (host && host->collect) host->collect(host);
    wk_backends[storage->device.type]->trim(storage->device);
    if (!allocate_within_limit(storage, allocate)) return NULL;
  }
  if (storage->capacity) count(storage, storage->bytes);
  return storage;
}

wk_storage *wk_storage_new(wk_device device, int64_t bytes) {
  if (device.type == WK_META) return blank(device, bytes, 0);
  if (device.type == WK_CPU && bytes <= INLINE_BYTES)
    return allocated(blank(device, bytes, (size_t)bytes), allocate_inline);
  return allocated(blank(device, bytes, 0), wk_backends[device.type]->allocate);
}

wk_storage *wk_storage_new_pinned(int64_t bytes) {
  wk_device device = {WK_CUDA, -1};
  if (!wk_device_resolve(&device)) return NULL;
  wk_storage *storage = allocated(blank(WK_CPU_DEVICE, bytes, 0), wk_backends[WK_CUDA]->allocate_pinned);
  if (storage) storage->pinned = true;
  return storage;
}

wk_storage *wk_storage_wrap(wk_device device, void *data, int64_t bytes, void (*release)(wk_storage *), void *owner) {
  wk_storage *storage = blank(device, bytes, 0);
  if (!storage) return NULL;
  storage->data = data;
  storage->release = release;
  storage->owner = owner;
  storage->exposed = true;
  return storage;
}

/* Storages that share memory each borrow it from a third, the lender, which no tensor views. */
static void end_loan(wk_storage *storage) { wk_release(storage->owner); }

/* To lend is only to read, which several threads may do to one storage at once. So loans change under a lock. */
static pthread_mutex_t loans = PTHREAD_MUTEX_INITIALIZER;

static void lock_loans_now(void) { pthread_mutex_lock(&loans); }
static void unlock_loans(void) { pthread_mutex_unlock(&loans); }
static void watch_for_forks(void) { wk_os_at_fork(lock_loans_now, unlock_loans, unlock_loans); }

static void lock_loans(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, watch_for_forks);
  lock_loans_now();
}

static void borrow(wk_storage *storage, wk_storage *lender) {
  if (storage->data != lender->data) storage->data = lender->data;
  storage->capacity = 0;
  storage->release = end_loan;
  storage->owner = wk_retain(lender);
}

bool wk_storage_can_share(const wk_storage *storage) {
  return storage->device.type == WK_CPU && storage->bytes > INLINE_BYTES && !storage->exposed && !storage->pinned &&
         !storage->settle && !wk_tracing();
}

bool wk_storage_share(wk_storage *to, wk_storage *from) {
  wk_storage *lender = blank(from->device, from->bytes, 0);
  if (!lender) return false;
  give_back(to);
  lock_loans();
  if (from->release != end_loan) {
    lender->data = from->data;
    lender->capacity = from->capacity;
    lender->release = from->release;
    lender->owner = from->owner;
    borrow(from, lender);
  }
  borrow(to, from->owner);
  unlock_loans();
  to->version++;
  return true;
}

wk_storage *wk_storage_new_sharing(wk_storage *from) {
  wk_storage *storage = blank(from->device, from->bytes, 0);
  return storage && wk_storage_share(storage, from) ? storage : NULL;
}

static bool is_shared(const wk_storage *storage) {
  return storage->release == end_loan && atomic_load(&((wk_object *)storage->owner)->references) > 1;
}

bool wk_storage_stop_sharing(wk_storage *storage) {
  if (storage->release != end_loan) return true;
  lock_loans();
  wk_storage *lender = is_shared(storage) ? wk_retain(storage->owner) : NULL;
  unlock_loans();
  if (!lender) return true;
  wk_scope scope = wk_scope_open();
  wk_storage *own = wk_storage_new(storage->device, storage->bytes);
  if (own) memcpy(own->data, lender->data, (size_t)storage->bytes);
  lock_loans();
  bool moves = own && storage->owner == lender;
  if (moves) borrow(storage, own);
  unlock_loans();
  if (moves) wk_release(lender);
  wk_release(lender);
  wk_scope_close(scope, NULL);
  return own;
}

bool wk_storage_expose(wk_storage *storage) {
  if (storage->exposed) return true;
  if (!wk_storage_stop_sharing(storage)) return false;
  storage->exposed = true;
  storage->awaits_write = false;
  wk_release(atomic_exchange(&storage->derived, NULL));
  return true;
}

bool wk_storage_begin_write(wk_storage *storage) {
  if (storage->release == end_loan && !wk_storage_stop_sharing(storage)) return false;
  storage->version++;
  return true;
}
