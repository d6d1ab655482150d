#include "core/locker.h"

#include <pthread.h>
#include <string.h>

#include "core/storage.h"

/* A collector frees a few thousand tensors at a time. */
enum { SPARE_BYTES = WK_KEEPS_SPARES ? 4 << 20 : 0 };

static pthread_key_t key;
static bool has_key;

static void close_locker(void *closing) {
  wk_locker *locker = closing;
  wk_release(locker->host.generators);
  wk_memory_account_of(WK_CPU_DEVICE); /* to post what the thread has counted */
  for (int i = 0; i < WK_SPARE_CLASSES; i++)
    for (wk_object *spare = locker->spare[i], *next; spare; spare = next) {
      next = spare->next;
      wk_free(spare);
    }
  wk_free(locker);
  wk_this_thread.locker = NULL;
}

static void make_key(void) { has_key = pthread_key_create(&key, close_locker) == 0; }

wk_locker *wk_locker_open(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  static wk_locker shared;
  pthread_once(&once, make_key);
  wk_locker *locker = has_key ? wk_try_malloc(sizeof *locker) : NULL;
  if (!locker || pthread_setspecific(key, locker) != 0) {
    wk_free(locker);
    return &shared;
  }
  memset(locker, 0, sizeof *locker);
  locker->spare_room = SPARE_BYTES;
  return wk_this_thread.locker = locker;
}
