/* One description of a loop over broadcast, strided operands, with as few dimensions as will do. */
#ifndef WK_CORE_ITERATE_H
#define WK_CORE_ITERATE_H

#include "core/tensor.h"

enum { WK_LOOP_OPERANDS = 5 };

/* Dimension 0 is the innermost. There is at least one. */
typedef struct wk_loop {
  int ndim;
  int64_t sizes[WK_MAX_DIMS];
  int64_t strides[WK_LOOP_OPERANDS][WK_MAX_DIMS]; /* in elements; 0 where an operand is broadcast */
} wk_loop;

/* Describes a walk over `leader`, which becomes operand 0, in its memory order, with `others` broadcast to it. */
void wk_loop_over(wk_loop *loop, const wk_tensor *leader, wk_tensors others);

#endif
