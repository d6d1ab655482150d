/* A block of a device's memory, shared by the tensors that view it, and the accounts of all such blocks. */
#ifndef WK_CORE_STORAGE_H
#define WK_CORE_STORAGE_H

#include "core/device.h"
#include "core/object.h"

typedef struct wk_storage wk_storage;
struct wk_storage {
  wk_object object;
  char *data;           /* NULL on meta */
  int64_t bytes;        /* what tensors may address */
  int64_t capacity;     /* what the allocator set aside; 0 for memory that is not wick's */
  uint64_t version;     /* counts writes, through any view */
  uint32_t changes;     /* counts the times that one of its tensors became something else; see core/tracer.h */
  uint32_t trace;       /* the tracer that saw it made, or 0 */
  wk_storage **witness; /* if set, cleared when the storage is destroyed */
  wk_device device;
  bool pinned;
  bool exposed;                         /* the host can write to it unseen, so nothing derived from it may be cached */
  bool awaits_write;                    /* from to_empty: its values mean nothing while the version is 0 */
  void (*release)(wk_storage *storage); /* returns data to where it came from; may be NULL */
  void *owner;                          /* for release's own use */
  /* Set while a device still copies into or out of this cpu memory. Call wk_storage_settle before touching data. */
  bool (*settle)(wk_storage *storage);
  _Atomic(wk_object *) derived; /* something computed from the data, such as packed weights; released with it */
};

/* Uninitialised memory, owned by the scope. The device must be resolved. */
wk_storage *wk_storage_new(wk_device device, int64_t bytes);
wk_storage *wk_storage_new_pinned(int64_t bytes);
/* Memory that belongs to someone else. `release` is called with the last reference, but not if this fails. */
wk_storage *wk_storage_wrap(wk_device device, void *data, int64_t bytes, void (*release)(wk_storage *), void *owner);

/* Gives `to` the values of `from`, which is as large, by letting them share memory until either is written. Both are
   plain cpu storages: see wk_storage_can_share. */
bool wk_storage_share(wk_storage *to, wk_storage *from);
bool wk_storage_can_share(const wk_storage *storage);
bool wk_storage_stop_sharing(wk_storage *storage);
/* A new storage that shares the memory of `from` in the same way. */
wk_storage *wk_storage_new_sharing(wk_storage *from);
/* Call before handing the host a pointer that it may write through. The data never moves after this. */
bool wk_storage_expose(wk_storage *storage);
/* Call before each write: ends any sharing, which may move data, and counts the write. */
bool wk_storage_begin_write(wk_storage *storage);

static inline bool wk_storage_settle(wk_storage *storage) { return !storage->settle || storage->settle(storage); }

typedef struct wk_memory_account {
  _Atomic int64_t allocated_bytes; /* held by live storages */
  _Atomic int64_t peak_bytes;
  _Atomic int64_t cached_bytes; /* kept for reuse; the device's allocator maintains this */
  _Atomic int64_t allocations;
  _Atomic int64_t limit; /* on allocated_bytes; 0 for none */
} wk_memory_account;

wk_memory_account *wk_memory_account_of(wk_device device);

#endif
