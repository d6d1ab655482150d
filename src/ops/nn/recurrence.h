/* The time loop of one recurrent layer in one direction. */
#ifndef WK_OPS_RECURRENCE_H
#define WK_OPS_RECURRENCE_H

#include "ops/operator.h"

/* The kernels test for these by number. */
typedef enum wk_cell { WK_LSTM_CELL = 0, WK_GRU_CELL = 1, WK_TANH_CELL = 2, WK_RELU_CELL = 3 } wk_cell;

static inline int64_t wk_gate_count(wk_cell cell) { return cell == WK_LSTM_CELL ? 4 : cell == WK_GRU_CELL ? 3 : 1; }

/* The operator `recurrence` takes (projected, h, c, w_hh, b_hh, w_hr, cell, reverse), already checked, in float32 or
   float64. Projected is the input's share of the gates, [steps, batch, gates * hidden], with at least one step. Only
   an LSTM has c, and may have w_hr. It gives these, of which the last two are for its own derivative: */
enum {
  WK_RECURRENCE_OUTPUT, /* h after each step */
  WK_RECURRENCE_LAST_C,
  WK_RECURRENCE_GATES, /* after their activations */
  WK_RECURRENCE_INNER, /* an LSTM's c after each step; the part of a GRU's new gate that its reset gate scales */
};

#endif
