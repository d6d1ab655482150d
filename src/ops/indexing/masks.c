/* Finding the elements that are not zero, and selecting by mask. */
#include "cpu/kernel.h"
#include "ops/indexing/selection.h"

WK_FAMILY(masks, "Masks")

/* How many of each stretch of the flags are set. ints {stretch} */
WK_KERNEL(count_flags, INTEGER, {
  const uint8_t *flags = (const uint8_t *)k->in[0].data + item * k->ints[0];
  const int64_t left = k->in[0].sizes[0] - item * k->ints[0], count = left < k->ints[0] ? left : k->ints[0];
  int64_t total = 0, i = 0;
  for (; i + 64 <= count; i += 64) {
    uint8_t some = 0;
    for (int j = 0; j < 64; j++) some += flags[i + j] != 0;
    total += some;
  }
  for (; i < count; i++) total += flags[i] != 0;
  ((T *)k->out[0].data)[item] = total;
})

/* Lists the flags that are set, as far as there is room; in[1] is the running count after each stretch. Every position
   is stored and only the set ones kept, as a branch here could not be predicted. ints {stretch} */
WK_KERNEL(list_flags, INTEGER, {
  const uint8_t *flags = (const uint8_t *)k->in[0].data;
  const int64_t *totals = (const int64_t *)k->in[1].data;
  const int64_t stop = totals[item] < k->out[0].sizes[0] ? totals[item] : k->out[0].sizes[0], end = k->in[0].sizes[0];
  T *out = (T *)k->out[0].data;
  for (int64_t i = item * k->ints[0], found = item > 0 ? totals[item - 1] : 0; found < stop && i < end; i++) {
    out[found] = i + 1;
    found += flags[i] != 0;
  }
})

/* The same for the values in[2] that have those flags. */
WK_KERNEL(list_flagged, BITS, {
  const uint8_t *flags = (const uint8_t *)k->in[0].data;
  const int64_t *totals = (const int64_t *)k->in[1].data, stop = totals[item];
  const T *in = (const T *)k->in[2].data;
  T *out = (T *)k->out[0].data;
  for (int64_t i = item * k->ints[0], found = item > 0 ? totals[item - 1] : 0; found < stop; i++) {
    out[found] = in[i];
    found += flags[i] != 0;
  }
})

/* Each position in a whole shape, as one in every dimension. One that is in the row of the one before needs no
   division. ints {elements, allows 0, what 0 gives, positions in an item, sizes...} */
WK_KERNEL(unravel, INTEGER, {
  const int64_t ndim = k->out[0].sizes[1], *sizes = k->ints + 4, width = sizes[ndim - 1], first = item * k->ints[3];
  const int64_t end = first + k->ints[3] < k->out[0].sizes[0] ? first + k->ints[3] : k->out[0].sizes[0];
  const int64_t *positions = (const int64_t *)k->in[0].data;
  T *out = (T *)k->out[0].data + first * ndim;
  for (int64_t i = first; i < end;) {
    int64_t rest = positions[i] == 0 && k->ints[1] ? -1 : wk_position(k, positions[i], k->ints[0], true);
    const bool blank = rest < 0;
    const int64_t row_start = blank ? 0 : rest - rest % width;
    for (int64_t d = ndim - 1; d > 0; d--) {
      out[d] = blank ? k->ints[2] : rest % sizes[d] + 1;
      rest /= blank ? 1 : sizes[d];
    }
    out[0] = blank ? k->ints[2] : rest + 1;
    const T *row = out;
    for (i++, out += ndim; !blank && i < end && (uint64_t)(positions[i] - 1 - row_start) < (uint64_t)width;
         i++, out += ndim) {
      for (int64_t d = 0; d < ndim - 1; d++) out[d] = row[d];
      out[ndim - 1] = positions[i] - row_start;
    }
  }
})

typedef struct census {
  wk_tensor *flags, *totals;
} census;

static census count_nonzero(wk_tensor *tensor) {
  int64_t stretches = wk_pieces(tensor->numel, WK_STRETCH);
  wk_tensor *flags = WK_CALL(ravel, wk_cast(tensor, WK_BOOL));
  wk_tensor *counts = WK_RUN_ITEMS(count_flags, .dtype = WK_INT64, .inputs = WK_TENSORS(flags),
                                   .outputs = WK_TENSORS(wk_tensor_new(WK_INTS(stretches), WK_INT64, tensor->device)),
                                   .ints = WK_INTS(WK_STRETCH), .items = stretches, .cost = WK_STRETCH / 8);
  return (census){flags, stretches > 1 ? wk_cumsum(counts, 0) : counts};
}

static wk_tensor *list_nonzero(census counted, wk_tensor *positions) {
  if (!counted.totals) return NULL;
  return WK_RUN_ITEMS(list_flags, .dtype = WK_INT64, .outputs = WK_TENSORS(positions),
                      .inputs = WK_TENSORS(counted.flags, counted.totals), .ints = WK_INTS(WK_STRETCH),
                      .items = counted.totals->numel, .cost = WK_STRETCH);
}

/* An uninitialised vector with a place for each flag that is set. */
static wk_tensor *room_for(census counted, wk_dtype dtype) {
  wk_tensor *totals = wk_to_host(counted.totals, WK_INT64);
  if (!totals) return NULL;
  int64_t found = totals->numel > 0 ? ((int64_t *)wk_data(totals))[totals->numel - 1] : 0;
  return wk_tensor_new(WK_INTS(found), dtype, counted.totals->device);
}

wk_tensor *wk_nonzero_positions(wk_tensor *tensor) {
  if (!tensor) return NULL;
  census counted = count_nonzero(tensor);
  return list_nonzero(counted, room_for(counted, WK_INT64));
}

wk_tensor *wk_flagged(wk_tensor *vector, wk_tensor *flags) {
  if (!vector || !flags) return NULL;
  census counted = count_nonzero(flags);
  wk_tensor *out = room_for(counted, vector->dtype);
  if (!out) return NULL;
  return WK_RUN_ITEMS(list_flagged, .dtype = vector->dtype, .outputs = WK_TENSORS(out),
                      .inputs = WK_TENSORS(counted.flags, counted.totals, wk_packed(vector)),
                      .ints = WK_INTS(WK_STRETCH), .items = counted.totals->numel, .cost = WK_STRETCH);
}

/* A row for each of the packed positions. With `blank`, a position of 0 gives a row of that. */
static wk_tensor *coordinates(wk_tensor *positions, wk_ints shape, wk_value blank) {
  if (!positions) return NULL;
  int64_t each = wk_rows_per_item(WK_STRETCH, 1, positions->device);
  int64_t ints[4 + WK_MAX_DIMS] = {wk_product(shape, 0, shape.count), wk_given(blank), blank.integer, each};
  for (int d = 0; d < shape.count; d++) ints[4 + d] = shape.at[d];
  wk_tensor *rows = wk_tensor_new(WK_INTS(positions->numel, shape.count), WK_INT64, positions->device);
  return WK_RUN_ITEMS(unravel, .dtype = WK_INT64, .outputs = WK_TENSORS(rows), .inputs = WK_TENSORS(positions),
                      .ints = {ints, 4 + shape.count}, .items = wk_pieces(positions->numel, each),
                      .cost = each * shape.count);
}

static wk_tensor *return_columns(wk_call *call, wk_tensor *rows) {
  wk_results columns = WK_CALL_ALL(unbind, rows, -1);
  return columns.ok ? wk_return(call, columns.at[0]) : NULL;
}

static wk_tensor *argwhere(wk_call *call) {
  wk_tensor *self = call->arg[0].tensor, *positions = wk_nonzero_positions(self);
  return self->ndim == 1 ? wk_unsqueeze(positions, 1) : coordinates(positions, wk_shape(self), WK_DEFAULT);
}
WK_OPERATOR(argwhere, "Tensor self -> Positions positions", .run = argwhere, .flags = WK_CONSTANT,
            .doc = "A row of positions for each element that is not zero.")

static wk_tensor *where_nonzero(wk_call *call) {
  return return_columns(call, WK_CALL(argwhere, WK_CALL(atleast_1d, call->arg[0].tensor)));
}
WK_OPERATOR(where_nonzero, "Tensor condition -> Tensors positions", .names = "where", .run = where_nonzero,
            .flags = WK_CONSTANT, .doc = "The positions of the true elements, as a tensor for each dimension.")

static wk_tensor *nonzero(wk_call *call) { return call->arg[1].integer ? where_nonzero(call) : argwhere(call); }
WK_OPERATOR(nonzero, "Tensor self, *, bool as_tuple=false", .run = nonzero, .flags = WK_CONSTANT,
            .doc = "A row of positions for each element that is not zero; or, as_tuple, a list of the columns.")

static wk_tensor *nonzero_static(wk_call *call) {
  wk_tensor *self = call->arg[0].tensor;
  int64_t size = call->arg[1].integer;
  if (!wk_check_at_least("size", size, 0)) return NULL;
  wk_tensor *positions = list_nonzero(count_nonzero(self), wk_new_zeroed(WK_INTS(size), WK_INT64, self->device));
  return coordinates(positions, wk_shape(self), call->arg[2]);
}
WK_OPERATOR(nonzero_static, "Tensor self, *, int size, int fill_value=-1 -> Positions positions", .run = nonzero_static,
            .flags = WK_CONSTANT, .doc = "As nonzero, cut or padded to a fixed number of rows.")

static wk_tensor *unravel_index(wk_call *call) {
  wk_tensor *indices = call->arg[0].tensor;
  wk_ints shape = call->arg[1].ints;
  wk_dims result = wk_dims_of(wk_shape(indices));
  if (!wk_tensor_new(shape, WK_BOOL, WK_META_DEVICE) || !wk_splice(&result, result.count, 0, WK_INTS(shape.count)))
    return NULL;
  return return_columns(call, wk_view(coordinates(wk_packed(indices), shape, WK_DEFAULT), wk_list(&result)));
}
WK_OPERATOR(unravel_index, "Positions indices, ints shape -> Tensors positions", .run = unravel_index,
            .flags = WK_CONSTANT, .doc = "Turns positions in row-major order into positions in each dimension.")

/* The shape that self and the mask, the call's first two arguments, broadcast to; and the mask on self's device. */
static wk_tensor *line_up(const wk_call *call, wk_dims *shape) {
  wk_tensor *self = call->arg[0].tensor, *mask = call->arg[1].tensor;
  *shape = wk_dims_of(wk_shape(self));
  if (!wk_check_dtype(mask, WK_BOOL) || !wk_broadcast_into(shape, wk_shape(mask), mask)) return NULL;
  return wk_on_device(mask, self->device);
}

static wk_tensor *flattened(wk_tensor *tensor, const wk_dims *shape) {
  return wk_flatten(wk_ints_equal(wk_shape(tensor), wk_list(shape)) ? tensor : wk_expand(tensor, wk_list(shape)));
}

static wk_tensor *masked_select(wk_call *call) {
  wk_dims shape;
  wk_tensor *mask = line_up(call, &shape);
  if (!mask) return NULL;
  wk_tensor *self = flattened(call->arg[0].tensor, &shape), *flags = flattened(mask, &shape);
  return call->records ? wk_index_select(self, 0, wk_nonzero_positions(flags)) : wk_flagged(self, flags);
}
WK_OPERATOR(masked_select, "Tensor self, Tensor mask", .run = masked_select,
            .doc = "A vector of the elements where the mask is true.")

static wk_tensor *masked_scatter(wk_call *call) {
  wk_dims shape;
  wk_tensor *self = call->arg[0].tensor, *mask = line_up(call, &shape), *source = call->arg[2].tensor;
  if (!mask || !wk_check_dtype(source, self->dtype)) return NULL;
  wk_tensor *taken = wk_cumsum(flattened(mask, &shape), 0);
  if (!taken ||
      (source->numel < taken->numel && !wk_require_all(wk_le(wk_slice(taken, 0, -1), source->numel), WK_SHAPE_ERROR,
                                                       "The source has fewer elements than the mask has true ones")))
    return NULL;
  wk_tensor *values = source->numel > 0
                          ? WK_CALL(take, source, wk_clamp(wk_view(taken, wk_list(&shape)), 1, source->numel))
                          : wk_sum(source, WK_DEFAULT, false, source->dtype);
  return wk_packed(wk_where(mask, values, self));
}
WK_OPERATOR(masked_scatter, "Tensor self, Tensor mask, Tensor source", .run = masked_scatter, .flags = WK_INPLACE,
            .doc = "Replaces the elements where the mask is true by those of source, in order.")
