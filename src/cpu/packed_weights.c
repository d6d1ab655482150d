/* Packed copies of the weights that a program multiplies by again and again. They live as long as their storage. */
#include <string.h>

#include "cpu/products.h"

enum {
  VIEWS = 4,               /* of one storage: its transpose, or the thirds of an attention layer's projection */
  MOST_HELD = 128 << 20,   /* in all copies together */
  SMALL_MODEL = 256 << 20, /* with more than this in tensors, memory is worth more than the time saved */
  ALIGNMENT = 64,
};

typedef struct packing {
  struct wk_packing_key key;
  char *memory; /* NULL while the view has been seen only once */
  int64_t bytes;
} packing;

typedef struct wk_packings {
  wk_object object;
  uint64_t version;
  int count;
  packing views[VIEWS];
} wk_packings;

static _Atomic int64_t held_bytes;

static void forget(void *object) {
  wk_packings *packings = object;
  for (; packings->count > 0; packings->count--) {
    packing *view = &packings->views[packings->count - 1];
    if (!view->memory) continue;
    wk_free(view->memory);
    held_bytes -= view->bytes;
  }
}

static bool reserve(int64_t bytes) {
  const wk_memory_account *account = wk_memory_account_of(WK_CPU_DEVICE);
  int64_t in_tensors = account->allocated_bytes, limit = account->limit;
  if (in_tensors > SMALL_MODEL) return false;
  int64_t held = atomic_fetch_add(&held_bytes, bytes) + bytes;
  if (held <= MOST_HELD && (limit == 0 || in_tensors + held <= limit)) return true;
  held_bytes -= bytes;
  return false;
}

static char *aligned(char *memory) { return memory + (-(uintptr_t)memory & (ALIGNMENT - 1)); }

static void pack(packing *view, const wk_packing_order *order) {
  if (!reserve(view->bytes)) return;
  view->memory = wk_malloc((size_t)view->bytes + ALIGNMENT);
  if (view->memory)
    order->pack(order->context, aligned(view->memory));
  else
    held_bytes -= view->bytes;
}

/* Taking them off the storage needs no lock: another thread that comes meanwhile finds none, and starts its own. */
static wk_packings *take(wk_storage *storage) {
  wk_object *derived = atomic_exchange(&storage->derived, NULL);
  if (derived && derived->destroy == forget) return (wk_packings *)derived;
  wk_release(derived);
  wk_packings *packings = wk_retain(wk_object_new(sizeof *packings, forget));
  if (packings) {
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
  if (packings->count < VIEWS) packings->views[packings->count++] = (packing){order->key, NULL, order->bytes};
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
  if (packings) wk_release(atomic_exchange(&storage->derived, &packings->object));
}
