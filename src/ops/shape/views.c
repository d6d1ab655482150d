/* The views that edit a tensor's geometry. Every other view is composed from these. */
#include "ops/graph.h"
#include "ops/shape/shape.h"

WK_FAMILY(views, "Views")

static wk_tensor *without_dim(wk_tensor *view, int64_t dim) {
  view->ndim--;
  for (int64_t d = dim; d < view->ndim; d++) {
    view->sizes[d] = view->sizes[d + 1];
    view->strides[d] = view->strides[d + 1];
  }
  return view;
}

static wk_tensor *with_dim(wk_tensor *view, int64_t dim, int64_t size, int64_t stride) {
  if (!view || !wk_check_rank(view->ndim + 1)) return NULL;
  for (int64_t d = view->ndim++; d > dim; d--) {
    view->sizes[d] = view->sizes[d - 1];
    view->strides[d] = view->strides[d - 1];
  }
  view->sizes[dim] = size;
  view->strides[dim] = stride;
  return wk_tensor_refresh(view);
}

static wk_tensor *reshape_back(wk_backward *b, int argument) {
  return wk_reshape(b->grad[0], wk_shape(b->arg[argument].tensor));
}

static wk_tensor *view(wk_call *call) {
  wk_tensor *self = call->arg[0].tensor;
  wk_dims shape, strides;
  if (!wk_infer_shape("size", call->arg[1].ints, self->numel, &shape)) return NULL;
  if (!wk_view_strides(self, wk_list(&shape), &strides))
    return wk_fail_parameter("size", WK_SHAPE_ERROR,
                             "A tensor of shape %s and strides %s has no view of shape %s" WK_HINT
                             "use reshape, which copies where it must",
                             wk_shape_text(self), wk_ints_text(wk_strides(self)), wk_ints_text(wk_list(&shape)));
  return wk_restrided(self, wk_list(&shape), wk_list(&strides), 0);
}
WK_OPERATOR(view, "Tensor self, ints... size", .names = "Tensor.view", .run = view, .derivative = reshape_back,
            .flags = WK_VIEW, .doc = "The same memory in another shape. One size may be -1.")

static wk_tensor *view_dtype(wk_call *call) {
  wk_tensor *self = call->arg[0].tensor, *view = wk_tensor_alias(self);
  if (!view) return NULL;
  view->dtype = call->arg[1].dtype;
  int64_t from = wk_element_size(self), to = wk_element_size(view);
  if (from == to) return view;
  int last = self->ndim - 1;
  bool divides = last >= 0 && self->strides[last] == 1 && self->offset * from % to == 0;
  for (int d = 0; d <= last; d++) {
    int64_t *scaled = d == last ? &view->sizes[d] : &view->strides[d];
    divides = divides && !__builtin_mul_overflow(*scaled, from, scaled) && *scaled % to == 0;
    *scaled /= to;
  }
  if (!divides)
    return wk_fail_tensor(self, WK_SHAPE_ERROR,
                          "A %s tensor of shape %s and strides %s does not divide into elements of %s" WK_HINT
                          "its last dimension must be packed, and each row start and end on a whole element",
                          wk_dtypes[self->dtype].name, wk_shape_text(self), wk_ints_text(wk_strides(self)),
                          wk_dtypes[view->dtype].name);
  view->offset = self->offset * from / to;
  return wk_tensor_refresh(view);
}
WK_OPERATOR(view_dtype, "Tensor self, dtype dtype", .names = "Tensor.view", .run = view_dtype,
            .flags = WK_VIEW | WK_CONSTANT, .doc = "The same bytes, read as another dtype.")

static wk_tensor *permute(wk_call *call) {
  wk_tensor *self = call->arg[0].tensor;
  wk_ints dims = call->arg[1].ints;
  if (dims.count != self->ndim)
    return wk_fail_parameter("dims", WK_SHAPE_ERROR, "Expected an order for all %d dimensions but got one for %d",
                             self->ndim, dims.count);
  wk_tensor *view = wk_tensor_alias(self);
  for (int d = 0; view && d < dims.count; d++) {
    view->sizes[d] = self->sizes[dims.at[d]];
    view->strides[d] = self->strides[dims.at[d]];
  }
  return wk_tensor_refresh(view);
}
static wk_tensor *permute_back(wk_backward *b, int argument) {
  wk_dims inverse = {.count = b->arg[argument].tensor->ndim};
  for (int d = 0; d < inverse.count; d++) inverse.at[b->arg[1].ints.at[d]] = d;
  return wk_permute(b->grad[0], wk_list(&inverse));
}
WK_OPERATOR(permute, "Tensor self, dims... dims", .run = permute, .derivative = permute_back, .flags = WK_VIEW,
            .doc = "A view with the dimensions in another order.")

static wk_tensor *swapped(const wk_tensor *self, int64_t first, int64_t second) {
  wk_tensor *view = wk_tensor_alias(self);
  if (!view) return NULL;
  view->sizes[first] = self->sizes[second];
  view->sizes[second] = self->sizes[first];
  view->strides[first] = self->strides[second];
  view->strides[second] = self->strides[first];
  return wk_tensor_refresh(view);
}
static wk_tensor *transpose(wk_call *call) {
  return swapped(call->arg[0].tensor, call->arg[1].integer, call->arg[2].integer);
}
static wk_tensor *t(wk_call *call) {
  wk_tensor *self = call->arg[0].tensor;
  return wk_check_ndim(self, 0, 2) ? swapped(self, 0, self->ndim == 2) : NULL;
}
static wk_tensor *swap_back(wk_backward *b, int argument) { return wk_invoke_again(b, b->grad[argument]); }

WK_OPERATOR(transpose, "Tensor self, dim dim0, dim dim1", .names = "transpose swapdims", .run = transpose,
            .derivative = swap_back, .flags = WK_VIEW | WK_INPLACE, .doc = "A view with two dimensions swapped.")
WK_OPERATOR(swapaxes, "Tensor self, dim axis0, dim axis1", .run = transpose, .derivative = swap_back,
            .flags = WK_VIEW | WK_INPLACE, .doc = "NumPy's name for transpose.")
WK_OPERATOR(t, "Tensor self", .run = t, .derivative = swap_back, .flags = WK_VIEW | WK_INPLACE,
            .doc = "The transpose of a matrix, as a view.")

static bool check_has_dims(const wk_tensor *self) {
  return self->ndim > 0 ||
         wk_fail_tensor(self, WK_INDEX_ERROR, "A 0-dim tensor has no positions" WK_HINT "read its value with x:item()");
}

static wk_tensor *select_position(wk_call *call) {
  wk_tensor *self = call->arg[0].tensor;
  int64_t dim = call->arg[1].integer, index = call->arg[2].integer;
  if (!check_has_dims(self) || !wk_wrap_position("index", &index, self->sizes[dim])) return NULL;
  wk_tensor *view = wk_tensor_alias(self);
  if (!view) return NULL;
  view->offset += index * self->strides[dim];
  return wk_tensor_refresh(without_dim(view, dim));
}
WK_OPERATOR(select, "Tensor self, dim dim, position index", .run = select_position, .derivative = wk_place_in_zeros,
            .flags = WK_VIEW, .doc = "A view of one position of a dimension, without that dimension.")

static wk_tensor *narrow(wk_call *call) {
  wk_tensor *self = call->arg[0].tensor;
  int64_t dim = call->arg[1].integer, start = call->arg[2].integer, length = call->arg[3].integer;
  int64_t size = self->sizes[dim];
  if (!check_has_dims(self) || !wk_check_at_least("length", length, 0)) return NULL;
  if (start != size && !wk_wrap_position("start", &start, size)) return NULL;
  if (length > size - start)
    return wk_fail_parameter("length", WK_INDEX_ERROR,
                             "%" PRId64 " elements from position %" PRId64 " go past the dimension's size of %" PRId64,
                             length, start + 1, size);
  return wk_window(self, dim, start, length);
}
WK_OPERATOR(narrow, "Tensor self, dim dim, position start, int length", .run = narrow, .derivative = wk_place_in_zeros,
            .flags = WK_VIEW, .doc = "A view of `length` positions of a dimension.")

static wk_tensor *slice(wk_call *call) {
  wk_tensor *self = call->arg[0].tensor;
  int64_t dim = call->arg[1].integer, first = call->arg[2].integer, last = call->arg[3].integer;
  int64_t step = call->arg[4].integer, size = self->sizes[dim];
  if (!check_has_dims(self)) return NULL;
  if (step < 1)
    return wk_fail_parameter("step", WK_VALUE_ERROR,
                             "Expected a step of at least 1 but got %" PRId64 WK_HINT "reverse a dimension with flip",
                             step);
  first = wk_clamped(first < 0 ? first + size : first, 0, size);
  last = wk_clamped(last < 0 ? last + size : last, first - 1, size - 1);
  wk_tensor *view = wk_window(self, dim, first, wk_pieces(last - first + 1, step));
  if (!view || step == 1 || view->sizes[dim] < 2) return view;
  view->strides[dim] *= step;
  return wk_tensor_refresh(view);
}
WK_OPERATOR(slice, "Tensor self, dim dim=1, position start=1, position end_=-1, int step=1", .run = slice,
            .derivative = wk_place_in_zeros, .flags = WK_VIEW,
            .doc = "A view of a range of a dimension. The range includes its end, and is clamped.")

static wk_tensor *expand(wk_call *call) {
  wk_tensor *self = call->arg[0].tensor;
  wk_ints size = call->arg[1].ints;
  if (!wk_check_rank(size.count)) return NULL;
  wk_dims shape = wk_dims_of(size), strides = {.count = size.count};
  bool fits = size.count >= self->ndim;
  for (int own = 0, d = size.count - self->ndim; fits && own < self->ndim; own++, d++) {
    if (shape.at[d] == -1) shape.at[d] = self->sizes[own];
    if (shape.at[d] == self->sizes[own]) strides.at[d] = self->strides[own];
    fits = shape.at[d] == self->sizes[own] || self->sizes[own] == 1;
  }
  if (!fits)
    return wk_fail_parameter("size", WK_SHAPE_ERROR,
                             "Shape %s does not expand to %s" WK_HINT
                             "only a size of 1 can grow, and new dimensions go in front",
                             wk_shape_text(self), wk_ints_text(size));
  return wk_restrided(self, wk_list(&shape), wk_list(&strides), 0);
}
static wk_tensor *sum_back(wk_backward *b, int argument) { return b->grad[argument]; }
WK_OPERATOR(expand, "Tensor self, ints... size", .names = "Tensor.expand broadcast_to", .run = expand,
            .derivative = sum_back, .flags = WK_VIEW,
            .doc = "A view that repeats dimensions of size 1. A size of -1 leaves one as it is.")

static wk_tensor *squeeze(wk_call *call) {
  wk_tensor *view = wk_tensor_alias(call->arg[0].tensor);
  if (!view) return NULL;
  unsigned chosen = wk_given(call->arg[1]) ? 0 : ~0U;
  for (int i = 0; i < call->arg[1].ints.count; i++) chosen |= 1U << call->arg[1].ints.at[i];
  for (int d = view->ndim - 1; d >= 0; d--)
    if (chosen >> d & 1 && view->sizes[d] == 1) without_dim(view, d);
  return wk_tensor_refresh(view);
}
WK_OPERATOR(squeeze, "Tensor self, dims... dim=None", .run = squeeze, .derivative = reshape_back,
            .flags = WK_VIEW | WK_INPLACE, .doc = "A view without the dimensions of size 1, or those among `dim`.")

static wk_tensor *unsqueeze(wk_call *call) {
  wk_tensor *self = call->arg[0].tensor;
  int64_t dim = call->arg[1].integer;
  return with_dim(wk_tensor_alias(self), dim, 1, dim < self->ndim ? self->sizes[dim] * self->strides[dim] : 1);
}
WK_OPERATOR(unsqueeze, "Tensor self, newdim dim", .run = unsqueeze, .derivative = reshape_back,
            .flags = WK_VIEW | WK_INPLACE, .doc = "A view with a new dimension of size 1.")

static wk_tensor *diagonal(wk_call *call) {
  wk_tensor *self = call->arg[0].tensor;
  int64_t rows = call->arg[2].integer, columns = call->arg[3].integer;
  if (rows == columns) return wk_fail_parameter("dim2", WK_VALUE_ERROR, "Expected a dimension other than dim1");
  int64_t offset = wk_clamped(call->arg[1].integer, -self->sizes[rows], self->sizes[columns]);
  int64_t row = offset < 0 ? -offset : 0, column = offset > 0 ? offset : 0;
  int64_t length = wk_clamped(self->sizes[rows] - row, 0, self->sizes[columns] - column);
  wk_tensor *view = wk_tensor_alias(self);
  if (!view) return NULL;
  if (length > 0) view->offset += row * self->strides[rows] + column * self->strides[columns];
  without_dim(without_dim(view, rows), columns - (rows < columns));
  return with_dim(view, view->ndim, length, self->strides[rows] + self->strides[columns]);
}
WK_OPERATOR(diagonal, "Tensor self, int offset=0, dim dim1=1, dim dim2=2", .run = diagonal,
            .derivative = wk_place_in_zeros, .flags = WK_VIEW,
            .doc = "A view of a diagonal of two dimensions, which becomes the last.")

static wk_tensor *unfold(wk_call *call) {
  wk_tensor *self = call->arg[0].tensor;
  int64_t dim = call->arg[1].integer, size = call->arg[2].integer, step = call->arg[3].integer;
  if (!wk_check_at_least("size", size, 0) || !wk_check_at_least("step", step, 1)) return NULL;
  if (size > self->sizes[dim])
    return wk_fail_parameter("size", WK_SHAPE_ERROR, "A window of %" PRId64 " is longer than the dimension's %" PRId64,
                             size, self->sizes[dim]);
  wk_tensor *view = wk_tensor_alias(self);
  if (!view) return NULL;
  view->sizes[dim] = (self->sizes[dim] - size) / step + 1;
  view->strides[dim] *= wk_clamped(step, 1, self->sizes[dim]);
  return with_dim(view, self->ndim, size, self->strides[dim]);
}
static wk_tensor *unfold_back(wk_backward *b, int argument) {
  wk_tensor *self = b->arg[argument].tensor;
  int64_t dim = b->arg[1].integer;
  if (b->arg[3].integer >= b->arg[2].integer || self->ndim == 0) return wk_place_in_zeros(b, argument);
  wk_tensor *positions = WK_CALL(unfold, wk_counting(1, 1, self->sizes[dim], self->device), 0, b->arg[2], b->arg[3]);
  wk_tensor *windows = wk_flatten(wk_movedim(b->grad[0], -1, dim + 1), dim, dim + 1);
  return WK_CALL_INPLACE(index_add, wk_zeros_shaped(self), dim, wk_flatten(positions), windows);
}
WK_OPERATOR(unfold, "Tensor self, dim dimension, int size, int step", .names = "Tensor.unfold", .run = unfold,
            .derivative = unfold_back, .flags = WK_VIEW,
            .doc = "A view of the windows that slide along a dimension. Their elements form a new last dimension.")

static wk_tensor *as_strided(wk_call *call) {
  wk_tensor *self = call->arg[0].tensor;
  if (wk_given(call->arg[3])) wk_note_offset(self);
  int64_t offset = wk_given(call->arg[3]) ? call->arg[3].integer : self->offset;
  return wk_tensor_over(self->storage, self->dtype, call->arg[1].ints, call->arg[2].ints, offset);
}

/* One past the last element of storage that a view with elements reaches. */
static int64_t end_of(const wk_tensor *view) { return view->offset + wk_extent(view); }

/* False if each stride steps over all that the smaller ones reach. */
static bool may_repeat_elements(const wk_tensor *view) {
  for (int d = 0; d < view->ndim; d++) {
    int64_t reach = 0;
    for (int other = 0; other < view->ndim; other++)
      if (other != d && view->strides[other] <= view->strides[d])
        reach += (view->sizes[other] - 1) * view->strides[other];
    if (view->sizes[d] > 1 && view->strides[d] <= reach) return true;
  }
  return false;
}

/* Views `flat`, which stands for the storage from `origin` on, as `model` views the storage. */
static wk_tensor *laid_over(wk_tensor *flat, const wk_tensor *model, int64_t origin) {
  return wk_as_strided(flat, wk_shape(model), wk_strides(model), model->offset - origin);
}

/* For each element of the storage, the sum of the values at the places where `model` shows it. */
static wk_tensor *storage_sums(wk_tensor *values, const wk_tensor *model, int64_t origin, int64_t length) {
  wk_tensor *sums = wk_new_zeroed(WK_INTS(length), model->dtype, model->device);
  if (!may_repeat_elements(model)) return wk_copy_(laid_over(sums, model, origin), values) ? sums : NULL;
  wk_tensor *positions = laid_over(wk_counting(1, 1, length, model->device), model, origin);
  return WK_CALL_INPLACE(index_add, sums, 0, wk_flatten(positions), wk_flatten(values));
}

static wk_tensor *as_strided_back(wk_backward *b, int argument) {
  wk_tensor *self = b->arg[argument].tensor, *view = b->result[0];
  if (self->numel == 0 || view->numel == 0) return wk_zeros_shaped(self);
  int64_t origin = self->offset < view->offset ? self->offset : view->offset;
  int64_t length = (end_of(self) > end_of(view) ? end_of(self) : end_of(view)) - origin;
  wk_tensor *grad = laid_over(storage_sums(b->grad[0], view, origin, length), self, origin);
  if (!may_repeat_elements(self)) return grad;
  /* Elements of self that share an address share its gradient. */
  return wk_div(grad, laid_over(storage_sums(wk_ones_like(grad), self, origin, length), self, origin));
}
WK_OPERATOR(as_strided, "Tensor self, ints size, ints stride, int storage_offset=None", .run = as_strided,
            .derivative = as_strided_back, .flags = WK_VIEW | WK_INPLACE, .doc = "Any view of the tensor's storage.")

static wk_tensor *view_as_real(wk_call *call) {
  wk_tensor *self = call->arg[0].tensor;
  if (!wk_is_complex(self->dtype))
    return wk_fail_tensor(self, WK_TYPE_ERROR, "Expected a complex tensor but got %s", wk_dtypes[self->dtype].name);
  wk_tensor *view = wk_tensor_alias(self);
  if (!view) return NULL;
  view->dtype = wk_real_dtype(self->dtype);
  view->offset *= 2;
  for (int d = 0; d < view->ndim; d++) view->strides[d] *= 2;
  return with_dim(view, view->ndim, 2, 1);
}
/* A copy, as a packed gradient may still start at an odd offset. */
static wk_tensor *view_as_real_back(wk_backward *b, int argument) {
  return WK_CALL(view_as_complex, wk_clone(b->grad[argument], WK_CONTIGUOUS_FORMAT));
}
WK_OPERATOR(view_as_real, "Tensor self", .run = view_as_real, .derivative = view_as_real_back, .flags = WK_VIEW,
            .doc = "A view of complex numbers as pairs of real ones, in a new last dimension.")

static wk_tensor *view_as_complex(wk_call *call) {
  wk_tensor *self = call->arg[0].tensor;
  if (self->dtype != WK_FLOAT32 && self->dtype != WK_FLOAT64)
    return wk_fail_tensor(self, WK_TYPE_ERROR, "Expected float32 or float64 but got %s", wk_dtypes[self->dtype].name);
  if (wk_size(self, -1) != 2)
    return wk_fail_tensor(self, WK_SHAPE_ERROR, "Expected a last dimension of size 2 but got shape %s",
                          wk_shape_text(self));
  wk_tensor *view = wk_tensor_alias(self);
  if (!view) return NULL;
  bool paired = view->strides[--view->ndim] == 1 && view->offset % 2 == 0;
  for (int d = 0; d < view->ndim; d++) {
    paired = paired && (view->strides[d] % 2 == 0 || view->sizes[d] == 1);
    view->strides[d] /= 2;
  }
  if (!paired && self->numel > 0)
    return wk_fail_tensor(self, WK_VALUE_ERROR,
                          "Expected each pair to be adjacent in memory, at an even offset" WK_HINT
                          "copy it with x:clone({memory_format = wick.contiguous_format})");
  view->dtype = wk_complex_dtype(self->dtype);
  view->offset /= 2;
  return wk_tensor_refresh(view);
}
static wk_tensor *view_as_complex_back(wk_backward *b, int argument) {
  return WK_CALL(view_as_real, b->grad[argument]);
}
WK_OPERATOR(view_as_complex, "Tensor self", .run = view_as_complex, .derivative = view_as_complex_back,
            .flags = WK_VIEW, .autocast = WK_FULL_ON_CPU,
            .doc = "A view of the pairs in the last dimension as complex numbers.")
