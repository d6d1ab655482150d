/* For routines that hand a library one problem of a batch at a time. */
#ifndef WK_CORE_BATCH_H
#define WK_CORE_BATCH_H

#include "core/tensor.h"

/* Where part `index` starts, of a packed tensor that has `count` equal parts. NULL for WK_NONE. */
static inline void *wk_part(const wk_tensor *tensor, int64_t count, int64_t index) {
  return tensor == WK_NONE ? NULL : (char *)wk_data(tensor) + tensor->numel / count * index * wk_element_size(tensor);
}

#endif
