/* Padding. Amounts come in pairs, before and after, from the last dimension backwards. A negative one crops. */
#include "ops/pointwise.h"
#include "ops/selection.h"

WK_FAMILY(padding, "Padding")

static int64_t added(int64_t amount) { return amount > 0 ? amount : 0; }
static int64_t removed(int64_t amount) { return amount < 0 ? -amount : 0; }

static bool padded_shape(const wk_tensor *self, wk_ints pad, wk_dims *shape) {
  if (pad.count % 2 != 0 || pad.count > 2 * self->ndim)
    return wk_fail_parameter("pad", WK_VALUE_ERROR,
                             "Expected a pair of amounts for each of up to %d dimensions but got %s", self->ndim,
                             wk_ints_text(pad));
  *shape = wk_dims_of(wk_shape(self));
  for (int i = 0; i < pad.count; i++) {
    int64_t *size = &shape->at[self->ndim - 1 - i / 2];
    if (pad.at[i] < INT64_MIN / 4 || pad.at[i] > INT64_MAX / 4 || *size > INT64_MAX / 2)
      return wk_fail_parameter("pad", WK_VALUE_ERROR, "The padded size overflows");
    *size += pad.at[i];
    if (i % 2 == 1 && *size < 0)
      return wk_fail_parameter("pad", WK_SHAPE_ERROR, "Padding of %s crops more than there is of shape %s",
                               wk_ints_text(pad), wk_shape_text(self));
  }
  return true;
}

static wk_tensor *constant_pad(wk_call *call) {
  wk_tensor *self = call->arg[0].tensor, *value = call->arg[2].tensor;
  wk_ints pad = call->arg[1].ints;
  wk_dims shape;
  if (!padded_shape(self, pad, &shape) || !wk_check_fill_value(value, self->dtype)) return NULL;
  wk_tensor *result = wk_new_result(call, wk_list(&shape), self->dtype, self->device), *inner = result;
  for (int d = self->ndim - pad.count / 2; inner && self && d < self->ndim; d++) {
    const int64_t *pair = pad.at + 2 * (int64_t)(self->ndim - 1 - d);
    int64_t kept = self->sizes[d] - removed(pair[0]) - removed(pair[1]);
    if (kept <= 0) return wk_assign(result, value);
    if (pair[0] > 0 && !wk_assign(wk_window(inner, d, 0, pair[0]), value)) return NULL;
    if (pair[1] > 0 && !wk_assign(wk_window(inner, d, shape.at[d] - pair[1], pair[1]), value)) return NULL;
    inner = wk_window(inner, d, added(pair[0]), kept);
    self = wk_window(self, d, removed(pair[0]), kept);
  }
  return wk_assign(inner, self) ? result : NULL;
}
static wk_tensor *constant_pad_back(wk_backward *b, int argument) {
  if (argument > 0) return WK_NONE;
  wk_ints pad = b->arg[1].ints;
  int64_t opposite[2 * WK_MAX_DIMS];
  for (int i = 0; i < pad.count; i++) opposite[i] = -pad.at[i];
  return WK_CALL(constant_pad_nd, b->grad[0], ((wk_ints){opposite, pad.count}));
}
WK_OPERATOR(constant_pad_nd, "Tensor input, ints pad, Operand value=0", .run = constant_pad,
            .derivative = constant_pad_back, .doc = "Pads with one value; see nn.functional.pad.")

enum { CONSTANT, REFLECT, REPLICATE, CIRCULAR };

/* The position that stands in for x, which may lie outside the positions from a to b. c is 1 to reflect, 2 to
   replicate and 3 to go round. */
WK_MAP(fold_position, INTEGER,
       x<a ? (c == 1   ? 2 * a - x
              : c == 2 ? a
                       : x + (b - a + 1))
           : x>
               b
           ? (c == 1   ? 2 * b - x
              : c == 2 ? b
                       : x - (b - a + 1))
           : x)

/* The positions of dimension d that its padded form reads. */
static wk_tensor *sources(const wk_tensor *self, int d, const int64_t pair[2], int64_t mode) {
  int64_t size = self->sizes[d], first = 1, last = size;
  if (mode == CIRCULAR) {
    first += removed(pair[0]);
    last -= removed(pair[1]);
  }
  int64_t most = mode == REPLICATE ? INT64_MAX : last - first + (mode == CIRCULAR);
  if (size == 0)
    return wk_fail_tensor(self, WK_SHAPE_ERROR, "Dimension %d of shape %s has nothing to pad with", d + 1,
                          wk_shape_text(self));
  if (pair[0] > most || pair[1] > most)
    return wk_fail_parameter("pad", WK_SHAPE_ERROR, "This mode can pad dimension %d of shape %s by at most %" PRId64,
                             d + 1, wk_shape_text(self), added(most));
  wk_tensor *wanted = wk_counting(1 - pair[0], 1, size + pair[0] + pair[1], self->device);
  return wk_map(&fold_position_kernel, WK_INT64, WK_INT64, WK_TENSORS(wanted),
                WK_REALS((double)first, (double)last, (double)mode), wanted);
}

static wk_tensor *pad(wk_call *call) {
  wk_tensor *self = call->arg[0].tensor;
  wk_ints amounts = call->arg[1].ints;
  int64_t mode = call->arg[2].integer;
  if (mode == CONSTANT) return WK_CALL(constant_pad_nd, self, amounts, call->arg[3]);
  wk_dims shape;
  if (!padded_shape(self, amounts, &shape)) return NULL;
  wk_tensor *value = wk_given(call->arg[3]) ? wk_to_host(call->arg[3].tensor, WK_BOOL) : WK_NONE;
  if (!value) return NULL;
  if (value != WK_NONE && (value->numel != 1 || *(uint8_t *)wk_data(value)))
    return wk_fail_parameter("value", WK_VALUE_ERROR, "Only the constant mode takes a value");
  int count = amounts.count / 2, first = self->ndim - count;
  if (count == 0) return wk_clone(self);
  wk_tensor *positions[WK_MAX_DIMS];
  for (int i = 0; i < count; i++) {
    positions[i] = sources(self, first + i, amounts.at + 2 * (int64_t)(count - 1 - i), mode);
    for (int later = i + 1; later < count; later++) positions[i] = wk_unsqueeze(positions[i], -1);
    if (!positions[i]) return NULL;
  }
  return wk_take_at(self, first, ((wk_tensors){positions, count}), false);
}
WK_OPERATOR(pad, "Tensor input, ints pad, {constant|reflect|replicate|circular} mode=constant, Operand value=None",
            .names = "nn.functional.pad", .run = pad,
            .doc = "Pads by pairs of amounts, before and after, from the last dimension backwards. Negative ones crop.")
