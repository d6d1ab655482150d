/* A thread's bulkier belongings. They are on the heap because the loader gives a library fast thread-local storage
   only while it has very little. */
#ifndef WK_CORE_LOCKER_H
#define WK_CORE_LOCKER_H

#include "core/error.h"
#include "core/thread.h"

enum { WK_TEXT_COUNT = 8, WK_TEXT_SIZE = 352, WK_SPARE_STEP = 64, WK_SPARE_CLASSES = 17 };

/* AddressSanitizer must see each object's true size and lifetime. */
#ifdef __SANITIZE_ADDRESS__
enum { WK_KEEPS_SPARES = false };
#else
enum { WK_KEEPS_SPARES = true };
#endif

typedef struct wk_locker {
  /* Small objects' memory, kept for reuse: a list for each multiple of WK_SPARE_STEP bytes. */
  wk_object *spare[WK_SPARE_CLASSES];
  int spare_room; /* in bytes */
  unsigned texts_used;
  char texts[WK_TEXT_COUNT][WK_TEXT_SIZE];
  wk_error error;
  wk_host host; /* of the calls that come from no Lua state */
} wk_locker;

static inline void wk_prefetch(const void *memory, size_t bytes) {
  for (size_t at = 0; at < bytes + WK_SPARE_STEP - 1; at += WK_SPARE_STEP)
    __builtin_prefetch((const char *)memory + at, 1);
}

/* Never NULL: threads that cannot have one of their own share one, which keeps no spares. */
wk_locker *wk_locker_open(void);

static inline wk_locker *wk_this_locker(void) {
  return wk_this_thread.locker ? wk_this_thread.locker : wk_locker_open();
}

#endif
