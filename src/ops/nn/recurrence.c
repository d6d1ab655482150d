/* A recurrent layer's loop over time is one node. Each step, forward or back, is a matrix product and one kernel, and
   the weights' gradients are single products over all the steps. */
#include "ops/nn/recurrence.h"

#include "core/routines.h"
#include "core/scalar/math.h"
#include "cpu/kernel.h"
#include "ops/functions.h"
#include "ops/support.h"

WK_FAMILY(recurrence, "Recurrence")

enum { PROJECTED, FIRST_H, FIRST_C, W_HH, B_HH, W_HR, CELL, REVERSE };
enum {
  OUTPUT = WK_RECURRENCE_OUTPUT,
  LAST_C = WK_RECURRENCE_LAST_C,
  GATES = WK_RECURRENCE_GATES,
  INNER = WK_RECURRENCE_INNER
};

/* out {h, gates, inner}, in {projected, hidden, previous c or h}, ints {cell}: a packed row for each sample. */
WK_KERNEL(cell_step, VECTOR, {
  int64_t n = k->out[0].sizes[1], width = k->in[0].sizes[1];
  const T *x = (const T *)k->in[0].data + item * width, *y = (const T *)k->in[1].data + item * width;
  T *h = (T *)k->out[0].data + item * n;
  if (k->ints[0] >= 2) {
    if (k->ints[0] == 2) {
      WK_EACH_VECTOR_LANE (j, n) h[j] = wk_math_tanh(x[j] + y[j]);
    } else {
      WK_EACH_VECTOR_LANE (j, n) h[j] = x[j] + y[j] < 0 ? 0 : x[j] + y[j];
    }
    return;
  }
  const T *previous = (const T *)k->in[2].data + item * n;
  T *gates = (T *)k->out[1].data + item * width, *inner = (T *)k->out[2].data + item * n;
  if (k->ints[0] == 0) {
    WK_EACH_VECTOR_LANE (j, n) {
      T in = wk_math_sigmoid(x[j] + y[j]), forget = wk_math_sigmoid(x[n + j] + y[n + j]);
      T fresh = wk_math_tanh(x[2 * n + j] + y[2 * n + j]), out = wk_math_sigmoid(x[3 * n + j] + y[3 * n + j]);
      T c = forget * previous[j] + in * fresh;
      gates[j] = in;
      gates[n + j] = forget;
      gates[2 * n + j] = fresh;
      gates[3 * n + j] = out;
      inner[j] = c;
      h[j] = out * wk_math_tanh(c);
    }
  } else {
    WK_EACH_VECTOR_LANE (j, n) {
      T reset = wk_math_sigmoid(x[j] + y[j]), keep = wk_math_sigmoid(x[n + j] + y[n + j]);
      T fresh = wk_math_tanh(x[2 * n + j] + reset * y[2 * n + j]);
      gates[j] = reset;
      gates[n + j] = keep;
      gates[2 * n + j] = fresh;
      inner[j] = y[2 * n + j];
      h[j] = fresh + keep * (previous[j] - fresh);
    }
  }
})

/* out {d_projected, carry, d_hidden of a GRU}, in {dh, gates, inner, previous c or h}, ints {cell}. The carry is what
   reaches the previous step other than through w_hh. A plain cell has its h for gates. */
WK_KERNEL(cell_step_back, VECTOR, {
  int64_t n = k->in[0].sizes[1], width = k->out[0].sizes[1];
  const T *dh = (const T *)k->in[0].data + item * n, *gates = (const T *)k->in[1].data + item * width;
  T *dx = (T *)k->out[0].data + item * width;
  if (k->ints[0] >= 2) {
    bool bounded = k->ints[0] == 2;
    WK_EACH_VECTOR_LANE (j, n) dx[j] = bounded ? dh[j] * (1 - gates[j] * gates[j]) : gates[j] <= 0 ? 0 : dh[j];
    return;
  }
  const T *inner = (const T *)k->in[2].data + item * n, *previous = (const T *)k->in[3].data + item * n;
  T *carry = (T *)k->out[1].data + item * n;
  if (k->ints[0] == 0) {
    WK_EACH_VECTOR_LANE (j, n) {
      T in = gates[j], forget = gates[n + j], fresh = gates[2 * n + j], out = gates[3 * n + j];
      T squashed = wk_math_tanh(inner[j]), dc = carry[j] + dh[j] * out * (1 - squashed * squashed);
      dx[j] = dc * fresh * in * (1 - in);
      dx[n + j] = dc * previous[j] * forget * (1 - forget);
      dx[2 * n + j] = dc * in * (1 - fresh * fresh);
      dx[3 * n + j] = dh[j] * squashed * out * (1 - out);
      carry[j] = dc * forget;
    }
  } else {
    T *dy = (T *)k->out[2].data + item * width;
    WK_EACH_VECTOR_LANE (j, n) {
      T reset = gates[j], keep = gates[n + j], fresh = gates[2 * n + j], total = dh[j] + carry[j];
      T d_fresh = total * (1 - keep) * (1 - fresh * fresh);
      dx[j] = dy[j] = d_fresh * inner[j] * reset * (1 - reset);
      dx[n + j] = dy[n + j] = total * (previous[j] - fresh) * keep * (1 - keep);
      dx[2 * n + j] = d_fresh;
      dy[2 * n + j] = d_fresh * reset;
      carry[j] = total * keep;
    }
  }
})

/* About how many plain elements a cell's element costs. */
enum { CELL_COST = 16 };

typedef struct loop {
  const wk_value *arg;
  wk_cell cell;
  int64_t steps, batch, hidden, width; /* width is that of all the gates */
  wk_dtype dtype;
  wk_device device;
} loop;

static loop loop_of(const wk_value *arg) {
  const wk_tensor *projected = arg[PROJECTED].tensor;
  wk_cell cell = (wk_cell)arg[CELL].integer;
  const int64_t *sizes = projected->sizes;
  return (loop){
      arg, cell, sizes[0], sizes[1], sizes[2] / wk_gate_count(cell), sizes[2], projected->dtype, projected->device};
}

static bool is_gated(const loop *l) { return l->cell == WK_LSTM_CELL || l->cell == WK_GRU_CELL; }

static wk_tensor *new_steps(const loop *l, int64_t steps, int64_t width) {
  return wk_tensor_new(WK_INTS(steps, l->batch, width), l->dtype, l->device);
}

/* A sequence's slice for the loop's nth turn. One with fewer steps is a ring that the turns take in order. */
static wk_tensor *at_turn(const loop *l, wk_tensor *sequence, int64_t turn) {
  if (!sequence || sequence == WK_NONE) return sequence;
  int64_t step = l->arg[REVERSE].integer ? l->steps - 1 - turn : turn;
  return wk_select(sequence, 0, step % sequence->sizes[0]);
}

static wk_tensor *product_into(wk_tensor *out, wk_tensor *a, wk_tensor *b, wk_tensor *addend) {
  if (!out) return NULL;
  return WK_RUN(.routine = WK_MATMUL, .dtype = out->dtype, .outputs = WK_TENSORS(out),
                .inputs = WK_TENSORS(a, b, addend), .ints = WK_INTS(WK_NO_ACTIVATION), .reals = WK_REALS(1, 1));
}

/* What a step's kernel reads of the step before: an LSTM's c, and otherwise h. */
static wk_tensor *state_before(const loop *l, wk_tensor *const *result, int64_t turn) {
  bool is_lstm = l->cell == WK_LSTM_CELL;
  if (turn == 0) return wk_packed(l->arg[is_lstm ? FIRST_C : FIRST_H].tensor);
  return at_turn(l, result[is_lstm ? INNER : OUTPUT], turn - 1);
}

static wk_tensor *recurrence(wk_call *call) {
  loop l = loop_of(call->arg);
  wk_tensor *projected = wk_packed(l.arg[PROJECTED].tensor), *first_h = l.arg[FIRST_H].tensor;
  bool projects = l.arg[W_HR].tensor != WK_NONE;
  wk_tensor *w_hh = wk_transpose(l.arg[W_HH].tensor, 0, 1);
  wk_tensor *w_hr = projects ? wk_transpose(l.arg[W_HR].tensor, 0, 1) : WK_NONE;
  wk_tensor *hidden = wk_tensor_new(WK_INTS(l.batch, l.width), l.dtype, l.device);
  wk_tensor *result[] = {
      [OUTPUT] = new_steps(&l, l.steps, first_h->sizes[1]),
      [GATES] = new_steps(&l, call->records ? l.steps : 1, is_gated(&l) ? l.width : 0),
      [INNER] = new_steps(&l, call->records ? l.steps : 2, is_gated(&l) ? l.hidden : 0),
  };

  for (int64_t turn = 0; turn < l.steps; turn++) {
    wk_scope scope = wk_scope_open();
    wk_tensor *h = at_turn(&l, result[OUTPUT], turn);
    wk_tensor *raw = projects ? wk_tensor_new(WK_INTS(l.batch, l.hidden), l.dtype, l.device) : h;
    wk_tensor *share =
        product_into(hidden, turn ? at_turn(&l, result[OUTPUT], turn - 1) : first_h, w_hh, l.arg[B_HH].tensor);
    raw = WK_RUN_ITEMS(cell_step, .dtype = l.dtype,
                       .outputs = WK_TENSORS(raw, at_turn(&l, result[GATES], turn), at_turn(&l, result[INNER], turn)),
                       .inputs = WK_TENSORS(at_turn(&l, projected, turn), share, state_before(&l, result, turn)),
                       .ints = WK_INTS(l.cell), .items = l.batch, .lanes = l.hidden, .cost = CELL_COST * l.hidden);
    bool ok = projects ? product_into(h, raw, w_hr, WK_NONE) : raw;
    wk_scope_close(scope, NULL);
    if (!ok) return NULL;
  }
  return wk_return(call, result[OUTPUT], wk_clone(at_turn(&l, result[INNER], l.steps - 1)), result[GATES],
                   result[INNER]);
}

/* The derivative's memo: gradients for every step, of the gates' two shares and of h, and the first step's carry. */
enum { D_PROJECTED, D_HIDDEN, D_H, CARRY };

static wk_tensor *gradient_or_zeros(const wk_backward *b, int result) {
  return b->grad[result] == WK_NONE ? wk_zeros_like(b->result[result]) : b->grad[result];
}

static bool go_back_fused(wk_backward *b, const loop *l) {
  wk_tensor *w_hr = l->arg[W_HR].tensor, *grad = gradient_or_zeros(b, OUTPUT);
  wk_tensor *d_projected = new_steps(l, l->steps, l->width);
  wk_tensor *d_hidden = l->cell == WK_GRU_CELL ? new_steps(l, l->steps, l->width) : d_projected;
  wk_tensor *d_h = new_steps(l, w_hr == WK_NONE ? 1 : l->steps, b->result[OUTPUT]->sizes[2]);
  wk_tensor *carry = wk_tensor_new(wk_shape(b->result[LAST_C]), l->dtype, l->device);
  bool ok = wk_assign(carry, gradient_or_zeros(b, LAST_C)) &&
            wk_assign(at_turn(l, d_h, l->steps - 1), at_turn(l, grad, l->steps - 1));

  for (int64_t turn = l->steps - 1; ok && turn >= 0; turn--) {
    wk_scope scope = wk_scope_open();
    wk_tensor *dh = at_turn(l, d_h, turn), *dy = at_turn(l, d_hidden, turn);
    ok =
        WK_RUN_ITEMS(cell_step_back, .dtype = l->dtype, .outputs = WK_TENSORS(at_turn(l, d_projected, turn), carry, dy),
                     .inputs = WK_TENSORS(w_hr == WK_NONE ? dh : wk_mm(dh, w_hr),
                                          at_turn(l, b->result[is_gated(l) ? GATES : OUTPUT], turn),
                                          at_turn(l, b->result[INNER], turn), state_before(l, b->result, turn)),
                     .ints = WK_INTS(l->cell), .items = l->batch, .lanes = l->hidden, .cost = CELL_COST * l->hidden);
    if (ok && turn > 0)
      ok = product_into(at_turn(l, d_h, turn - 1), dy, l->arg[W_HH].tensor, at_turn(l, grad, turn - 1));
    wk_scope_close(scope, NULL);
  }
  b->memo[D_PROJECTED] = d_projected;
  b->memo[D_HIDDEN] = d_hidden;
  b->memo[D_H] = d_h;
  b->memo[CARRY] = carry;
  return ok;
}

/* The same steps in operators, so that they can be differentiated again. That sends gradients to the gates and the
   inner values too, which the fused steps do not take. */

typedef struct step_back {
  wk_tensor *gate[4], *d_gate[4], *inner, *d_inner, *previous, *dh; /* given */
  wk_tensor *carry;                                                 /* updated */
  wk_tensor *dx, *dy;
} step_back;

static wk_tensor *through_tanh(wk_tensor *grad, wk_tensor *result) {
  return wk_mul(grad, wk_sub(1, wk_square(result)));
}

/* The gradient before a gate's activation, from what the step adds to the gradient after it. */
static wk_tensor *through_gate(const step_back *s, int gate, wk_tensor *grad) {
  enum { FRESH = 2 };
  wk_tensor *value = s->gate[gate];
  grad = wk_add(grad, s->d_gate[gate]);
  return gate == FRESH ? through_tanh(grad, value) : wk_mul(grad, wk_mul(value, wk_sub(1, value)));
}

static void lstm_step_back(step_back *s) {
  wk_tensor *squashed = wk_tanh(s->inner);
  wk_tensor *dc = wk_add(wk_add(s->carry, s->d_inner), through_tanh(wk_mul(s->dh, s->gate[3]), squashed));
  s->dx = s->dy =
      wk_cat(WK_TENSORS(through_gate(s, 0, wk_mul(dc, s->gate[2])), through_gate(s, 1, wk_mul(dc, s->previous)),
                        through_gate(s, 2, wk_mul(dc, s->gate[0])), through_gate(s, 3, wk_mul(s->dh, squashed))),
             1);
  s->carry = wk_mul(dc, s->gate[1]);
}

static void gru_step_back(step_back *s) {
  wk_tensor *total = wk_add(s->dh, s->carry);
  wk_tensor *d_fresh = through_gate(s, 2, wk_mul(total, wk_sub(1, s->gate[1])));
  wk_tensor *d_reset = through_gate(s, 0, wk_mul(d_fresh, s->inner));
  wk_tensor *d_keep = through_gate(s, 1, wk_mul(total, wk_sub(s->previous, s->gate[2])));
  s->dx = wk_cat(WK_TENSORS(d_reset, d_keep, d_fresh), 1);
  s->dy = wk_cat(WK_TENSORS(d_reset, d_keep, wk_add(wk_mul(d_fresh, s->gate[0]), s->d_inner)), 1);
  s->carry = wk_mul(total, s->gate[1]);
}

static wk_tensor *gate_of(const loop *l, wk_tensor *gates, int gate) {
  return wk_narrow(gates, -1, gate * l->hidden, l->hidden);
}

static bool go_back_composed(wk_backward *b, const loop *l) {
  if (l->steps > INT32_MAX) return wk_fail(WK_VALUE_ERROR, "Expected fewer than 2^31 steps");
  wk_tensor **lists = wk_scratch((size_t)l->steps * CARRY, sizeof(wk_tensor *));
  if (!lists) return false;
  wk_tensor *w_hr = l->arg[W_HR].tensor, *grad = gradient_or_zeros(b, OUTPUT);
  wk_tensor *d_gates = gradient_or_zeros(b, GATES), *d_inner = gradient_or_zeros(b, INNER);
  step_back s = {.carry = gradient_or_zeros(b, LAST_C)};
  for (int64_t turn = l->steps - 1; turn >= 0; turn--) {
    wk_tensor *dh = at_turn(l, grad, turn), *h = at_turn(l, b->result[OUTPUT], turn);
    if (turn < l->steps - 1) dh = wk_add(dh, wk_mm(s.dy, l->arg[W_HH].tensor));
    if (is_gated(l)) {
      for (int gate = 0; gate < wk_gate_count(l->cell); gate++) {
        s.gate[gate] = gate_of(l, at_turn(l, b->result[GATES], turn), gate);
        s.d_gate[gate] = gate_of(l, at_turn(l, d_gates, turn), gate);
      }
      s.inner = at_turn(l, b->result[INNER], turn);
      s.d_inner = at_turn(l, d_inner, turn);
      s.previous = state_before(l, b->result, turn);
      s.dh = w_hr == WK_NONE ? dh : wk_mm(dh, w_hr);
      (l->cell == WK_LSTM_CELL ? lstm_step_back : gru_step_back)(&s);
    } else {
      s.dx = s.dy = l->cell == WK_TANH_CELL ? through_tanh(dh, h) : wk_masked_fill(dh, wk_le(h, 0), 0);
    }
    int64_t step = l->arg[REVERSE].integer ? l->steps - 1 - turn : turn;
    lists[D_PROJECTED * l->steps + step] = s.dx;
    lists[D_HIDDEN * l->steps + step] = s.dy;
    lists[D_H * l->steps + step] = dh;
  }
  for (int i = 0; i < CARRY; i++) b->memo[i] = wk_stack(((wk_tensors){lists + i * l->steps, (int)l->steps}));
  b->memo[CARRY] = s.carry;
  return b->memo[D_PROJECTED] && b->memo[D_HIDDEN] && b->memo[D_H] && s.carry;
}

static wk_tensor *sum_of_outers(wk_tensor *left, wk_tensor *right) {
  return wk_mm(wk_transpose(wk_flatten(left, 0, 1), 0, 1), wk_flatten(right, 0, 1));
}

/* The h that each step started from. */
static wk_tensor *states_before(const loop *l, wk_tensor *output) {
  wk_tensor *first = wk_unsqueeze(l->arg[FIRST_H].tensor, 0);
  bool reverse = l->arg[REVERSE].integer;
  wk_tensor *rest = wk_narrow(output, 0, reverse ? 1 : 0, l->steps - 1);
  return wk_cat(reverse ? WK_TENSORS(rest, first) : WK_TENSORS(first, rest));
}

static wk_tensor *recurrence_derivative(wk_backward *b, int argument) {
  loop l = loop_of(b->arg);
  bool fuses = !wk_grad_enabled() && b->grad[GATES] == WK_NONE && b->grad[INNER] == WK_NONE;
  if (!b->memo[D_PROJECTED] && !(fuses ? go_back_fused : go_back_composed)(b, &l)) return NULL;
  switch (argument) {
    case PROJECTED: return b->memo[D_PROJECTED];
    case FIRST_C: return b->memo[CARRY];
    case B_HH: return b->memo[D_HIDDEN];
    case W_HH: return sum_of_outers(b->memo[D_HIDDEN], states_before(&l, b->result[OUTPUT]));
    case W_HR: return sum_of_outers(b->memo[D_H], wk_mul(gate_of(&l, b->result[GATES], 3), wk_tanh(b->result[INNER])));
    default: {
      wk_tensor *dh = wk_mm(at_turn(&l, b->memo[D_HIDDEN], 0), l.arg[W_HH].tensor);
      return l.cell == WK_GRU_CELL ? wk_add(dh, b->memo[CARRY]) : dh;
    }
  }
}

WK_OPERATOR(recurrence,
            "Tensor projected, Tensor h, Tensor c=None, Tensor w_hh=None, Tensor b_hh=None, Tensor w_hr=None, "
            "int cell=0, bool reverse=false -> Tensor output, Tensor last_c, Tensor gates, Tensor inner",
            .names = "", .run = recurrence, .derivative = recurrence_derivative, .saves = "h c w_hh w_hr result")
