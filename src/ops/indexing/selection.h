/* Reading and writing the elements that tensors of positions select: the work behind every kind of indexing. */
#ifndef WK_OPS_SELECTION_H
#define WK_OPS_SELECTION_H

#include "ops/shape/shape.h"

/* The positions are int64 tensors on the indexed tensor's device, for its dimensions from `dim` on. They broadcast
   together, and their shape takes the place of those dimensions. */
typedef struct wk_selection {
  int64_t dim;
  wk_tensors positions;
  bool from_end;    /* negative positions are allowed */
  bool per_element; /* as in gather: one tensor of positions, whose shape is the whole of the selection's */
} wk_selection;

/* Neither is recorded. `values` have self's dtype and must broadcast to the selection's shape. */
wk_tensor *wk_read_selected(const wk_call *call, wk_tensor *self, wk_selection selection);
wk_tensor *wk_write_selected(const wk_call *call, wk_tensor *self, wk_selection selection, wk_tensor *values,
                             bool adds);

/* The same as operators, with gradients, for a selection that is not per element:
     take_at(self, dim, positions, from_end)
     put_at(self, dim, positions, from_end, values, adds) */
#define wk_take_at(...) WK_CALL(take_at, __VA_ARGS__)
#define wk_put_at_(...) WK_CALL_INPLACE(put_at, __VA_ARGS__)

/* Hands a composite's work to another operator on the same first argument, in place if the call is. */
#define WK_FORWARD(call, name, ...)                                                                                    \
  ((call)->destination == (call)->arg[0].tensor ? wk_invoke_inplace : wk_invoke)(                                      \
      WK_OP(name), WK_VALUES((call)->arg[0].tensor, __VA_ARGS__))

/* A number or a 0-dim tensor as a value to store in `self`. Any other tensor must already have its dtype. */
wk_tensor *wk_storable(wk_tensor *values, const wk_tensor *self);

/* The positions of the elements that are not zero, counting through the tensor in row-major order. */
wk_tensor *wk_nonzero_positions(wk_tensor *tensor);
/* The elements of a vector whose flags, of which there are as many, are set. This is not recorded. */
wk_tensor *wk_flagged(wk_tensor *vector, wk_tensor *flags);

#endif
