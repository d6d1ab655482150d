/* Diagonals and triangles of matrices. */
#include "cpu/kernel.h"
#include "ops/shape/shape.h"

WK_FAMILY(triangles, "Diagonals and triangles")

/* An item is a row, whose elements are packed. Out may be the input. ints {diagonal, upper} */
WK_KERNEL(keep_triangle, BITS, {
  const wk_array *in = &k->in[0];
  const int64_t last = in->ndim - 1, columns = in->sizes[last];
  const int64_t edge = item % in->sizes[last - 1] + k->ints[0] + 1 - k->ints[1];
  const int64_t left = edge < 0 ? 0 : edge > columns ? columns : edge;
  const int64_t first = k->ints[1] ? left : 0, kept = k->ints[1] ? columns - left : left, cleared = columns - kept;
  const T *from = (const T *)in->data + wk_offset(in, last, item) + first;
  T *to = (T *)k->out[0].data + item * columns + first, *zeros = k->ints[1] ? to - first : to + kept;
  T zero;
  memset(&zero, 0, sizeof zero);
  WK_EACH_VECTOR_LANE (i, cleared) zeros[i] = zero;
  WK_EACH_VECTOR_LANE (i, kept) to[i] = from[i];
})

/* The variant says whether it is the upper one. */
static wk_tensor *triangle(wk_call *call) {
  wk_tensor *self = call->arg[0].tensor;
  if (!wk_check_ndim(self, 2, WK_MAX_DIMS)) return NULL;
  int64_t diagonal = wk_clamped(call->arg[1].integer, -wk_size(self, -2), wk_size(self, -1));
  wk_tensor *out = wk_new_result(call, wk_shape(self), self->dtype, self->device);
  wk_tensor *in = self->strides[self->ndim - 1] == 1 ? self : wk_assign(out, self);
  return WK_RUN_ITEMS(keep_triangle, .dtype = self->dtype, .inputs = WK_TENSORS(in), .outputs = WK_TENSORS(out),
                      .ints = WK_INTS(diagonal, call->op->variant),
                      .items = wk_product(wk_shape(self), 0, self->ndim - 1), .lanes = wk_size(self, -1));
}
static wk_tensor *triangle_back(wk_backward *b, int argument) { return wk_invoke_again(b, b->grad[argument]); }
WK_OPERATOR(tril, "Tensor self, int diagonal=0", .run = triangle, .derivative = triangle_back, .flags = WK_INPLACE,
            .doc = "Zeroes what lies above a diagonal of each matrix.")
WK_OPERATOR(triu, "Tensor self, int diagonal=0", .run = triangle, .variant = true, .derivative = triangle_back,
            .flags = WK_INPLACE, .doc = "Zeroes what lies below a diagonal of each matrix.")

/* The elements in rows of length 1, 2, ... up to `rows`, where none is longer than `columns`. */
static int64_t staircase(int64_t rows, int64_t columns) {
  int64_t rising = wk_clamped(rows, 0, columns);
  return rising * (rising + 1) / 2 + (rows > columns ? (rows - columns) * columns : 0);
}

/* An item is a row of the matrix, and in[0] the running total of their lengths. ints {columns, upper} */
WK_KERNEL(list_triangle, INTEGER, {
  const int64_t *totals = (const int64_t *)k->in[0].data, start = item > 0 ? totals[item - 1] : 0;
  const int64_t length = totals[item] - start, first = k->ints[1] ? k->ints[0] - length + 1 : 1;
  T *rows = (T *)k->out[0].data + start, *columns = rows + k->out[0].sizes[1];
  WK_EACH_VECTOR_LANE (i, length) {
    rows[i] = item + 1;
    columns[i] = first + i;
  }
})

static wk_tensor *triangle_indices(wk_call *call) {
  int64_t rows = call->arg[0].integer, columns = call->arg[1].integer;
  bool upper = call->op->variant;
  if (!wk_check_at_least("row", rows, 0) || !wk_check_at_least("col", columns, 0)) return NULL;
  if (rows > 1 << 30 || columns > 1 << 30) return wk_fail(WK_VALUE_ERROR, "Expected at most 2^30 rows and columns");
  wk_options options = wk_merge_options(wk_default_options(WK_INT64), &call->arg[3]);
  /* The first row has this many elements on the lower side. */
  int64_t edge = wk_clamped(call->arg[2].integer, -rows, columns) + 1 - upper;
  int64_t lower = staircase(edge - 1 + rows, columns) - staircase(edge - 1, columns);
  int64_t count = upper ? rows * columns - lower : lower;

  wk_tensor *left = wk_clamp(wk_counting(edge, 1, rows, options.device), 0, columns);
  wk_tensor *positions = WK_RUN_ITEMS(list_triangle, .dtype = WK_INT64,
                                      .outputs = WK_TENSORS(wk_tensor_new(WK_INTS(2, count), WK_INT64, options.device)),
                                      .inputs = WK_TENSORS(wk_cumsum(upper ? wk_sub(columns, left) : left, 0)),
                                      .ints = WK_INTS(columns, upper), .items = rows, .lanes = count / (rows + 1) + 1);
  return wk_cast(positions, options.dtype);
}
#define TRIANGLE_INDICES "int row, int col, int offset=0, *, " WK_OPTIONS " -> Positions positions"
WK_OPERATOR(tril_indices, TRIANGLE_INDICES, .run = triangle_indices, .flags = WK_CONSTANT,
            .doc = "The rows, and under them the columns, of the elements that tril keeps.")
WK_OPERATOR(triu_indices, TRIANGLE_INDICES, .run = triangle_indices, .variant = true, .flags = WK_CONSTANT,
            .doc = "The rows, and under them the columns, of the elements that triu keeps.")

static wk_tensor *diag_embed(wk_call *call) {
  wk_tensor *self = call->arg[0].tensor;
  int64_t offset = call->arg[1].integer, rows = call->arg[2].integer, columns = call->arg[3].integer, side;
  if (!wk_check_ndim(self, 1, WK_MAX_DIMS - 1)) return NULL;
  if (rows == columns) return wk_fail_parameter("dim2", WK_VALUE_ERROR, "Expected a dimension other than dim1");
  if (offset < 0 ? __builtin_sub_overflow(wk_size(self, -1), offset, &side)
                 : __builtin_add_overflow(wk_size(self, -1), offset, &side))
    return wk_fail_parameter("offset", WK_VALUE_ERROR, "The size of the matrix overflows");
  wk_dims shape = {.count = self->ndim + 1};
  for (int d = 0, own = 0; d < shape.count; d++) shape.at[d] = d == rows || d == columns ? side : self->sizes[own++];
  wk_tensor *result = wk_new_zeroed(wk_list(&shape), self->dtype, self->device);
  return wk_assign(wk_diagonal(result, offset, rows, columns), self) ? result : NULL;
}
static wk_tensor *diag_embed_back(wk_backward *b, int argument) {
  return wk_diagonal(b->grad[argument], b->arg[1], b->arg[2], b->arg[3]);
}
WK_OPERATOR(diag_embed, "Tensor self, int offset=0, newdim dim1=-2, newdim dim2=-1", .run = diag_embed,
            .derivative = diag_embed_back, .doc = "Matrices of zeros with the last dimension along a diagonal.")

static wk_tensor *diag(wk_call *call) {
  wk_tensor *self = call->arg[0].tensor;
  if (!wk_check_ndim(self, 1, 2)) return NULL;
  return self->ndim == 1 ? WK_CALL(diag_embed, self, call->arg[1]) : wk_clone(wk_diagonal(self, call->arg[1]));
}
WK_OPERATOR(diag, "Tensor self, int diagonal=0", .run = diag,
            .doc = "A matrix with a vector along a diagonal, or a copy of that diagonal of a matrix.")

static wk_tensor *diagflat(wk_call *call) { return WK_CALL(diag_embed, wk_flatten(call->arg[0].tensor), call->arg[1]); }
WK_OPERATOR(diagflat, "Tensor self, int offset=0", .run = diagflat,
            .doc = "A matrix with all the elements along a diagonal.")

static wk_tensor *fill_diagonal(wk_call *call) {
  wk_tensor *self = call->arg[0].tensor, *view = self, *value = call->arg[1].tensor;
  if (!wk_check_ndim(self, 2, WK_MAX_DIMS)) return NULL;
  for (int d = 1; d < self->ndim; d++) {
    if (self->ndim > 2 && self->sizes[d] != self->sizes[0])
      return wk_fail_tensor(self, WK_SHAPE_ERROR, "Expected a matrix, or equal sizes, but got %s", wk_shape_text(self));
    view = wk_diagonal(view);
  }
  if (!call->arg[2].integer || self->ndim > 2) return wk_fill_(view, value) ? self : NULL;
  int64_t period = self->sizes[1] + 1, rounds = self->sizes[0] / period;
  wk_tensor *blocks = WK_CALL(unflatten, wk_narrow(self, 0, 0, rounds * period), 0, WK_INTS(rounds, period));
  return wk_fill_(wk_diagonal(blocks, 0, 1, 2), value) && wk_fill_(wk_diagonal(self, -rounds * period), value) ? self
                                                                                                               : NULL;
}
WK_OPERATOR(fill_diagonal, "Tensor self, Operand fill_value, bool wrap=false", .names = "Tensor.fill_diagonal",
            .run = fill_diagonal, .flags = WK_INPLACE_ONLY,
            .doc = "Fills the main diagonal. With wrap, it starts again after a blank row of a tall matrix.")

static wk_tensor *block_diag(wk_call *call) {
  wk_tensors blocks = call->arg[0].tensors;
  if (blocks.count == 0) return wk_zeros(WK_INTS(1, 0));
  int64_t width = 0, left = 0;
  wk_dtype dtype = blocks.at[0]->dtype;
  for (int i = 0; i < blocks.count; i++) {
    if (!wk_check_ndim(blocks.at[i], 0, 2)) return NULL;
    width += wk_size(blocks.at[i], -1);
    dtype = wk_promote_types(dtype, blocks.at[i]->dtype);
  }
  wk_tensor **bands = wk_scratch(blocks.count, sizeof(wk_tensor *));
  if (!bands) return NULL;
  for (int i = 0; i < blocks.count; i++) {
    int64_t right = left + wk_size(blocks.at[i], -1);
    bands[i] =
        WK_CALL(constant_pad_nd, wk_cast(WK_CALL(atleast_2d, blocks.at[i]), dtype), WK_INTS(left, width - right));
    if (!bands[i]) return NULL;
    left = right;
  }
  return wk_cat(((wk_tensors){bands, blocks.count}));
}
WK_OPERATOR(block_diag, "Tensors... tensors", .run = block_diag,
            .doc = "A matrix of zeros with the given ones along its diagonal.")
