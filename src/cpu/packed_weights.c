/* Packed copies of the weights that a program multiplies by again and again. They live as long as their storage, or
   until they have lain unused while other weights went without. */
#include <pthread.h>
#include <string.h>

#include "core/os.h"
#include "core/ring.h"
#include "cpu/products.h"

enum {
  VIEWS = 4,               /* of one storage: its transpose, or the thirds of an attention layer's projection */
  MOST_HELD = 128 << 20,   /* in all copies together */
  SMALL_MODEL = 256 << 20, /* with more than this in tensors, memory is worth more than the time saved */
  PATIENCE = 4,            /* refusals before idle copies give way, so that models used in turn do not trade places */
  ALIGNMENT = 64,
};

typedef struct packing {
  struct wk_packing_key key;
  char *memory; /* NULL while the view has been seen only once */
  int64_t bytes;
  int refusals;
  uint64_t refused_at; /* the first of them */
} packing;

typedef struct wk_packings {
  wk_object object;
  wk_link idle; /* among those that are not borrowed */
  uint64_t version, used_at;
  int count;
  packing views[VIEWS];
} wk_packings;

static _Atomic int64_t held_bytes;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static wk_link idle = {&idle, &idle};
static _Atomic uint64_t now; /* counts uses */

static void take_lock(void) { pthread_mutex_lock(&lock); }
static void drop_lock(void) { pthread_mutex_unlock(&lock); }

void wk_packings_start(void) { wk_os_at_fork(take_lock, drop_lock, drop_lock); }

/* Only idle copies are evicted, so this gives them to the caller alone. */
static wk_packings *claim(wk_packings *packings) {
  take_lock();
  wk_unlink(&packings->idle);
  drop_lock();
  return packings;
}

static void forget(wk_packings *packings) {
  for (; packings->count > 0; packings->count--) {
    packing *view = &packings->views[packings->count - 1];
    if (!view->memory) continue;
    wk_free(view->memory);
    held_bytes -= view->bytes;
  }
}

static void destroy(void *packings) { forget(claim(packings)); }

static bool reserve(int64_t bytes) {
  const wk_memory_account *account = wk_memory_account_of(WK_CPU_DEVICE);
  int64_t in_tensors = account->allocated_bytes, limit = account->limit;
  if (in_tensors > SMALL_MODEL) return false;
  int64_t held = atomic_fetch_add(&held_bytes, bytes) + bytes;
  if (held <= MOST_HELD && (limit == 0 || in_tensors + held <= limit)) return true;
  held_bytes -= bytes;
  return false;
}

static bool reserve_by_evicting(packing *view) {
  if (view->refusals++ == 0) view->refused_at = now;
  if (view->refusals < PATIENCE) return false;
  view->refusals = 0;
  bool reserved = false;
  take_lock();
  while (!reserved && !wk_is_alone(&idle)) {
    wk_packings *oldest = WK_MEMBER_AT(idle.previous, wk_packings, idle);
    if (oldest->used_at > view->refused_at) break;
    wk_unlink(&oldest->idle);
    forget(oldest);
    reserved = reserve(view->bytes);
  }
  drop_lock();
  return reserved;
}

static char *aligned(char *memory) { return memory + (-(uintptr_t)memory & (ALIGNMENT - 1)); }

static void pack(packing *view, const wk_packing_order *order) {
  if (!reserve(view->bytes) && !reserve_by_evicting(view)) return;
  view->memory = wk_malloc((size_t)view->bytes + ALIGNMENT);
  if (view->memory)
    order->pack(order->context, aligned(view->memory));
  else
    held_bytes -= view->bytes;
}

/* Taking them off the storage needs no lock: another thread that comes meanwhile finds none, and starts its own. */
static wk_packings *take(wk_storage *storage) {
  wk_object *derived = atomic_exchange(&storage->derived, NULL);
  if (derived && derived->destroy == destroy) return claim((wk_packings *)derived);
  wk_release(derived);
  wk_packings *packings = wk_retain(wk_object_new(sizeof *packings, destroy));
  if (packings) {
    wk_link_alone(&packings->idle);
    packings->count = 0;
    packings->version = storage->version;
  }
  return packings;
}

wk_packings *wk_borrow_packing(wk_storage *storage, wk_packing_order *order) {
  wk_packings *packings = order->bytes && !storage->exposed ? take(storage) : NULL;
  if (!packings) return NULL;
  if (packings->version != storage->version) forget(packings);
  packings->version = storage->version;
  for (packing *view = packings->views; view < packings->views + packings->count; view++) {
    if (memcmp(&view->key, &order->key, sizeof view->key) != 0) continue;
    if (!view->memory) pack(view, order);
    if (view->memory) order->packed = aligned(view->memory);
    return packings;
  }
  if (packings->count < VIEWS) packings->views[packings->count++] = (packing){order->key, .bytes = order->bytes};
  return packings;
}

static void pack_product(void *gemm, void *to) { wk_gemm_pack(gemm, to); }

wk_packings *wk_borrow_packed(wk_storage *storage, wk_gemm *gemm) {
  int64_t bytes = wk_gemm_packed_bytes(gemm);
  if (!bytes) return NULL;
  wk_packing_order order = {.key = {{(intptr_t)gemm->b.data, gemm->b.row_stride, gemm->b.column_stride, gemm->k,
                                     gemm->n, gemm->dtype, gemm->b_half}},
                            .bytes = bytes,
                            .pack = pack_product,
                            .context = gemm};
  wk_packings *packings = wk_borrow_packing(storage, &order);
  gemm->packed = order.packed;
  return packings;
}

void wk_return_packed(wk_storage *storage, wk_packings *packings) {
  if (!packings) return;
  take_lock();
  packings->used_at = ++now;
  wk_link_into(&idle, &packings->idle);
  drop_lock();
  wk_release(atomic_exchange(&storage->derived, &packings->object));
}
