#include "core/object.h"

#include <limits.h>
#include <stdalign.h>
#include <stdlib.h>
#include <string.h>

#include "core/locker.h"
#include "core/tensor.h"

_Thread_local wk_thread wk_this_thread;

static wk_heap host_heap;
static atomic_bool has_allocated;

bool wk_use_heap(wk_heap heap) {
  if (has_allocated) return false;
  host_heap = heap;
  return true;
}

bool wk_uses_host_heap(void) { return host_heap.allocate; }

void *wk_try_malloc(size_t bytes) {
  if (!atomic_load_explicit(&has_allocated, memory_order_relaxed)) has_allocated = true;
  if (bytes > PTRDIFF_MAX) return NULL;
  bytes += !bytes;
  return host_heap.allocate ? host_heap.allocate(bytes, host_heap.context) : malloc(bytes);
}

void *wk_malloc(size_t bytes) {
  void *memory = wk_try_malloc(bytes);
  return memory ? memory : wk_fail(WK_OUT_OF_MEMORY_ERROR, "Cannot allocate %zu bytes of working memory", bytes);
}

void wk_free(void *memory) {
  if (!host_heap.free)
    free(memory);
  else if (memory)
    host_heap.free(memory, host_heap.context);
}

static size_t spare_class(size_t bytes) { return (bytes - 1) / WK_SPARE_STEP; }

static wk_object *take_memory(wk_thread *thread, size_t bytes) {
  size_t class = spare_class(bytes);
  wk_locker *locker = thread->locker ? thread->locker : wk_locker_open();
  wk_object *spare = class < WK_SPARE_CLASSES ? locker->spare[class] : NULL;
  if (!spare) return wk_malloc(class < WK_SPARE_CLASSES && WK_KEEPS_SPARES ? (class + 1) * WK_SPARE_STEP : bytes);
  locker->spare[class] = spare->next;
  locker->spare_room += spare->size;
  /* What a collector frees has long left the cache. */
  if (spare->next) wk_prefetch(spare->next, bytes);
  return spare;
}

static void give_memory(const wk_thread *thread, wk_object *object) {
  size_t class = spare_class((size_t)object->size);
  wk_locker *locker = thread->locker;
  if (class >= WK_SPARE_CLASSES || !locker || locker->spare_room < object->size) {
    wk_free(object);
    return;
  }
  locker->spare_room -= object->size;
  object->next = locker->spare[class];
  locker->spare[class] = object;
}

void *wk_object_new(size_t bytes, void (*destroy)(void *object)) {
  wk_thread *thread = &wk_this_thread;
  wk_object *object = take_memory(thread, bytes);
  if (!object) return NULL;
  atomic_init(&object->references, 1);
  object->size = bytes < INT_MAX ? (int)bytes : INT_MAX;
  object->destroy = destroy;
  object->next = thread->owned;
  thread->owned = object;
  thread->net_bytes += object->size;
  return object;
}

static bool is_tensor(const wk_object *object) { return object->destroy == wk_none.object.destroy; }

/* The holder of the only reference has no one to race with, so it skips the atomic write. */
static bool drops_last_reference(wk_object *object) {
  if (atomic_load_explicit(&object->references, memory_order_acquire) == 1) return true;
  if (is_tensor(object)) wk_break_cycles((wk_tensor *)object);
  return atomic_fetch_sub_explicit(&object->references, 1, memory_order_acq_rel) == 1;
}

void wk_release(void *object) {
  wk_object *dead = object;
  if (!dead || !drops_last_reference(dead)) return;
  wk_thread *thread = &wk_this_thread;
  dead->next = thread->dying;
  thread->dying = dead;
  if (thread->destroying) return;
  thread->destroying = true;
  while ((dead = thread->dying)) {
    thread->dying = dead->next;
    if (dead->destroy) dead->destroy(dead);
    thread->net_bytes -= dead->size;
    give_memory(thread, dead);
  }
  thread->destroying = false;
}

typedef struct scratch {
  wk_object object;
  alignas(max_align_t) char data[];
} scratch;

void *wk_scratch(size_t count, size_t size) {
  size_t bytes;
  if (__builtin_mul_overflow(count, size, &bytes) || bytes > PTRDIFF_MAX)
    return wk_fail(WK_OUT_OF_MEMORY_ERROR, "Cannot allocate %zu items of working memory", count);
  scratch *block = wk_object_new(sizeof *block + bytes, NULL);
  return block ? memset(block->data, 0, bytes) : NULL;
}

wk_scope wk_scope_open(void) { return (wk_scope){wk_this_thread.owned}; }

void wk_scope_close_keeping(wk_scope scope, void *const *keep, int count) {
  wk_object **link = &wk_this_thread.owned;
  while (*link != scope.below) {
    wk_object *object = *link;
    bool kept = false;
    for (int i = 0; i < count; i++) kept |= keep[i] == object;
    if (kept) {
      link = &object->next;
    } else {
      *link = object->next;
      wk_release(object);
    }
  }
}

void *wk_scope_close(wk_scope scope, void *keep) {
  wk_scope_close_keeping(scope, &keep, 1);
  return keep;
}
