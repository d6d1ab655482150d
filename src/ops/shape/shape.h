/* What the operators that make, view, join and index tensors share. */
#ifndef WK_OPS_SHAPE_H
#define WK_OPS_SHAPE_H

#include "cpu/counts.h"
#include "ops/functions.h"
#include "ops/support.h"

/* How many elements of a long row make one item of a kernel. */
enum { WK_STRETCH = 8192 };

/* How many rows, which are not empty, make one item: on the cpu, enough to spread the cost of finding them. */
static inline int64_t wk_rows_per_item(int64_t rows, int64_t length, wk_device device) {
  return device.type == WK_CPU ? wk_clamped(WK_STRETCH / length, 1, rows) : 1;
}

/* Replaces `removed` of the dimensions, from `at` on, by `inserted`. Fails if that makes too many. */
bool wk_splice(wk_dims *dims, int64_t at, int64_t removed, wk_ints inserted);

/* A view with no history and no checks, for kernels to read or write. `offset` is added to the tensor's own. */
wk_tensor *wk_restrided(const wk_tensor *tensor, wk_ints shape, wk_ints strides, int64_t offset);
/* The same for `length` elements of one dimension. */
wk_tensor *wk_window(const wk_tensor *tensor, int64_t dim, int64_t start, int64_t length);

/* Whether the tensor can take a shape, of as many elements, without a copy; and the strides if so. Sets no error. */
bool wk_view_strides(const wk_tensor *tensor, wk_ints shape, wk_dims *strides);
/* Gives the shape of `numel` elements that `sizes` asks for, working out a size of -1. */
bool wk_infer_shape(const char *parameter, wk_ints sizes, int64_t numel, wk_dims *shape);

/* Zeros of a tensor's shape, dtype and device. It need have no data. */
static inline wk_tensor *wk_zeros_shaped(const wk_tensor *like) {
  return wk_new_zeroed(wk_shape(like), like->dtype, like->device);
}

/* `count` int64 values: first, first + step, and so on. */
wk_tensor *wk_counting(int64_t first, int64_t step, int64_t count, wk_device device);

/* That an operand is one value and, if a plain number, within the range of `dtype`. */
bool wk_check_fill_value(const wk_tensor *value, wk_dtype dtype);

#endif
