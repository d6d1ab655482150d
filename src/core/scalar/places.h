/* The walk that the kernels of ops/selection.c share, over three arrays of one shape: out[0] to write, in[0] to read
   and in[1] of positions. An item is a stretch of one row.

   ints {stretch, stretches in a row, size, from_end, out's stride per position, in's stride per position} */
#ifndef WK_CORE_SCALAR_PLACES_H
#define WK_CORE_SCALAR_PLACES_H

#ifndef __CUDACC_RTC__
#include "core/scalar/frame.h"
#endif

typedef struct wk_stretch {
  int64_t count;
  int64_t to, to_step, to_jump;
  int64_t from, from_step, from_jump;
  const int64_t *positions;
  int64_t position_step, size;
} wk_stretch;

WK_INLINE wk_stretch wk_stretch_of(const wk_frame *k, int64_t item) {
  const wk_array *to = &k->out[0], *from = &k->in[0], *positions = &k->in[1];
  const int64_t last = to->ndim - 1;
  int64_t row = item, start = 0;
  if (k->ints[1] > 1) {
    row = item / k->ints[1];
    start = item % k->ints[1] * k->ints[0];
  }
  wk_stretch s;
  s.count = to->sizes[last] - start < k->ints[0] ? to->sizes[last] - start : k->ints[0];
  s.size = k->ints[2];
  s.to_jump = k->ints[4];
  s.from_jump = k->ints[5];
  s.to_step = to->strides[last];
  s.from_step = from->strides[last];
  s.position_step = positions->strides[last];
  s.to = start * s.to_step;
  s.from = start * s.from_step;
  s.positions = (const int64_t *)positions->data + start * s.position_step;
  for (int64_t d = last - 1; d >= 0; d--) {
    int64_t at = row;
    if (d > 0) {
      at = row % to->sizes[d];
      row /= to->sizes[d];
    }
    s.to += at * to->strides[d];
    s.from += at * from->strides[d];
    s.positions += at * positions->strides[d];
  }
  return s;
}

/* As wk_position, for a lane of the stretch. */
WK_INLINE int64_t wk_stretch_position(const wk_frame *k, const wk_stretch *s, int64_t lane) {
  const int64_t position = s->positions[lane * s->position_step];
  if ((uint64_t)position - 1 < (uint64_t)s->size) return position - 1;
  return wk_position(k, position, s->size, k->ints[3] != 0);
}

#endif
