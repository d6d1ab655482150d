/* Memory that wick and its host both see. */
#ifndef WK_OPS_EXCHANGE_H
#define WK_OPS_EXCHANGE_H

#include "ops/operator.h"

typedef struct wk_foreign_memory {
  void *data;
  wk_device device;
  int64_t bytes;                /* how many there are, or 0 if that is not known */
  void (*release)(void *owner); /* may be NULL; not called after a failure */
  void *owner;
} wk_foreign_memory;

/* Packed where strides.at is NULL. */
wk_tensor *wk_view_foreign(wk_foreign_memory memory, wk_dtype dtype, wk_ints shape, wk_ints strides);

/* The first element, ready for the host to read, or to write at any later time. It fails while tracing, like any other
   read, and is NULL only on failure. */
void *wk_address_for_host(wk_tensor *tensor, bool writable);

struct DLManagedTensor;
struct DLManagedTensor *wk_to_dlpack(wk_tensor *tensor);
/* Takes ownership unless it fails. */
wk_tensor *wk_from_dlpack(struct DLManagedTensor *managed);
void wk_delete_dlpack(void *managed);

#endif
