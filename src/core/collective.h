/* A step that every rank of a job takes together, in place on one buffer each. */
#ifndef WK_CORE_COLLECTIVE_H
#define WK_CORE_COLLECTIVE_H

#include "core/tensor.h"

typedef enum wk_collective_kind {
  WK_ALL_SUM,
  WK_ALL_PRODUCT,
  WK_ALL_MAX,
  WK_ALL_MIN,
  WK_BROADCAST,
  WK_ALL_GATHER, /* the buffer has an equal part for each rank, which has filled its own */
  WK_BARRIER
} wk_collective_kind;

typedef struct wk_collective {
  wk_collective_kind kind;
  int root; /* of a broadcast */
  /* Packed, and touched by nothing else until the step ends; NULL for a barrier. The four reductions take int32, int64,
     float32 and float64. */
  wk_tensor *buffer;
} wk_collective;

typedef struct wk_world {
  int rank, size;
  int local_rank; /* among those on this machine */
} wk_world;

static inline size_t wk_collective_bytes(const wk_collective *collective) {
  return (size_t)(collective->buffer->numel * wk_element_size(collective->buffer));
}

#endif
