/* Reference-counted objects, and the scopes that own temporaries.

   A new object belongs to the thread's innermost scope, so code that makes temporaries never frees them, and can
   return at any failure. Whatever must outlive the scope is retained. */
#ifndef WK_CORE_OBJECT_H
#define WK_CORE_OBJECT_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

typedef struct wk_object wk_object;
struct wk_object {
  atomic_int references;
  int size;                      /* in bytes, up to INT_MAX */
  wk_object *next;               /* in its scope; after its last release, among those waiting to be destroyed */
  void (*destroy)(void *object); /* lets go of what the object holds, but not of its own memory; may be NULL */
};

/* Memory for bookkeeping. wk_malloc sets OutOfMemoryError when it returns NULL. */
void *wk_malloc(size_t bytes);
void wk_free(void *memory);
/* As wk_malloc, but it sets no error. */
void *wk_try_malloc(size_t bytes);

/* Where all of wick's cpu memory comes from, if the host has a say. */
typedef struct wk_heap {
  void *(*allocate)(size_t bytes, void *context);
  void (*free)(void *memory, void *context);
  void *context;
} wk_heap;

/* Fails, with no error, once anything has been allocated. */
bool wk_use_heap(wk_heap heap);
bool wk_uses_host_heap(void);

/* An uninitialised struct of `bytes` that starts with a wk_object, owned by the scope. */
void *wk_object_new(size_t bytes, void (*destroy)(void *object));
/* Both accept NULL. Destruction is iterative, so a long chain of objects needs no stack. */
static inline void *wk_retain(void *object) {
  if (object) atomic_fetch_add_explicit(&((wk_object *)object)->references, 1, memory_order_relaxed);
  return object;
}
void wk_release(void *object);
/* Makes *slot hold a reference to object in place of what it held. */
#define WK_HOLD(slot, object)                                                                                          \
  do {                                                                                                                 \
    void *previous_ = (slot);                                                                                          \
    (slot) = wk_retain(object);                                                                                        \
    wk_release(previous_);                                                                                             \
  } while (0)

/* A zeroed array that is freed with the scope, or NULL. */
void *wk_scratch(size_t count, size_t size);

typedef struct wk_scope {
  wk_object *below;
} wk_scope;

wk_scope wk_scope_open(void);
/* Releases what was made since the scope opened, but hands `keep` (which may be NULL) on to the enclosing scope, and
   returns it. */
void *wk_scope_close(wk_scope scope, void *keep);
void wk_scope_close_keeping(wk_scope scope, void *const *keep, int count);

#endif
