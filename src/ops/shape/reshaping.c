/* Changes of shape and of the order of dimensions, composed from the views. */
#include "ops/graph.h"
#include "ops/shape/shape.h"

WK_FAMILY(reshaping, "Reshaping")

static wk_tensor *reshaped(wk_tensor *self, wk_ints sizes) {
  wk_dims shape, strides;
  if (!wk_infer_shape("shape", sizes, self->numel, &shape)) return NULL;
  bool is_view = self->contiguous || wk_view_strides(self, wk_list(&shape), &strides);
  return wk_view(is_view ? self : wk_packed(self), wk_list(&shape));
}

static wk_tensor *reshape(wk_call *call) { return reshaped(call->arg[0].tensor, call->arg[1].ints); }
WK_OPERATOR(reshape, "Tensor self, ints... shape", .run = reshape,
            .doc = "The same elements in another shape: a view if there is one, else a copy. One size may be -1.")

static wk_tensor *flatten(wk_call *call) {
  wk_tensor *self = call->arg[0].tensor;
  int64_t first = call->arg[1].integer, last = call->arg[2].integer;
  if (first > last) return wk_fail_parameter("start_dim", WK_VALUE_ERROR, "Expected a dimension no later than end_dim");
  if (self->ndim == 0) return wk_view(self, WK_INTS(1));
  if (first == last) return self;
  wk_dims shape = wk_dims_of(wk_shape(self));
  wk_splice(&shape, first, last - first + 1, WK_INTS(wk_product(wk_shape(self), first, last + 1)));
  return reshaped(self, wk_list(&shape));
}
WK_OPERATOR(flatten, "Tensor self, dim start_dim=1, dim end_dim=-1", .run = flatten,
            .doc = "Merges a range of dimensions into one.")

static wk_tensor *ravel(wk_call *call) { return wk_view(wk_packed(call->arg[0].tensor), WK_INTS(-1)); }
WK_OPERATOR(ravel, "Tensor self", .run = ravel, .doc = "All the elements, packed in one dimension.")

static wk_tensor *unflatten(wk_call *call) {
  wk_tensor *self = call->arg[0].tensor;
  int64_t dim = call->arg[1].integer;
  wk_dims shape = wk_dims_of(wk_shape(self)), parts;
  if (call->arg[2].ints.count == 0) return wk_fail_parameter("sizes", WK_VALUE_ERROR, "Expected at least one size");
  if (!wk_check_ndim(self, 1, WK_MAX_DIMS) || !wk_infer_shape("sizes", call->arg[2].ints, self->sizes[dim], &parts))
    return NULL;
  return wk_splice(&shape, dim, 1, wk_list(&parts)) ? wk_view(self, wk_list(&shape)) : NULL;
}
WK_OPERATOR(unflatten, "Tensor self, dim dim, ints sizes", .run = unflatten,
            .doc = "A view with one dimension split into several. One size may be -1.")

static wk_tensor *view_as(wk_call *call) { return wk_view(call->arg[0].tensor, wk_shape(call->arg[1].tensor)); }
static wk_tensor *reshape_as(wk_call *call) { return reshaped(call->arg[0].tensor, wk_shape(call->arg[1].tensor)); }
static wk_tensor *expand_as(wk_call *call) { return wk_expand(call->arg[0].tensor, wk_shape(call->arg[1].tensor)); }

WK_OPERATOR(view_as, "Tensor self, Tensor other", .names = "Tensor.view_as", .run = view_as, .flags = WK_ANY_DEVICE,
            .doc = "A view in another tensor's shape.")
WK_OPERATOR(reshape_as, "Tensor self, Tensor other", .names = "Tensor.reshape_as", .run = reshape_as,
            .flags = WK_ANY_DEVICE, .doc = "Reshapes to another tensor's shape.")
WK_OPERATOR(expand_as, "Tensor self, Tensor other", .names = "Tensor.expand_as", .run = expand_as,
            .flags = WK_ANY_DEVICE, .doc = "Expands to another tensor's shape.")

static wk_tensor *resize(wk_call *call) {
  wk_tensor *self = call->arg[0].tensor;
  wk_ints shape = call->arg[1].type == WK_TENSOR_VALUE ? wk_shape(call->arg[1].tensor) : call->arg[1].ints;
  wk_memory_format format = call->arg[2].format;
  if (wk_ints_equal(shape, wk_shape(self)) && format == WK_PRESERVE_FORMAT) return self;
  if (wk_requires_grad(self))
    return wk_fail_tensor(self, WK_RUNTIME_ERROR,
                          "Cannot resize a tensor that requires a gradient" WK_HINT "use reshape, narrow or pad");
  wk_tensor *plan = wk_tensor_new_like(wk_tensor_new(shape, self->dtype, WK_META_DEVICE), self->dtype, format);
  if (!plan) return NULL;
  int64_t room = self->storage->bytes / wk_element_size(self) - self->offset;
  wk_tensor *memory = self;
  if (plan->numel > room) {
    memory = wk_tensor_new(WK_INTS(plan->numel), self->dtype, self->device);
    if (room > 0 && !wk_assign(wk_window(memory, 0, 0, room), wk_restrided(self, WK_INTS(room), WK_INTS(1), 0)))
      return NULL;
  }
  wk_tensor *resized = wk_restrided(memory, shape, wk_strides(plan), 0);
  if (resized) wk_tensor_rebind(self, resized);
  return resized ? self : NULL;
}
WK_OPERATOR(resize, "Tensor self, ints... size, *, format memory_format=None", .names = "Tensor.resize", .run = resize,
            .flags = WK_INPLACE_ONLY,
            .doc = "Takes any shape over its storage. Past the end of that it moves to more memory, which is not set.")
WK_OPERATOR(resize_as, "Tensor self, Tensor the_template, *, format memory_format=None", .names = "Tensor.resize_as",
            .run = resize, .flags = WK_INPLACE_ONLY | WK_ANY_DEVICE, .doc = "Resizes to another tensor's shape.")

static wk_tensor *sum_to_size(wk_call *call) {
  wk_tensor *self = call->arg[0].tensor;
  wk_ints size = call->arg[1].ints;
  if (!wk_broadcasts_to(size, wk_shape(self)))
    return wk_fail_parameter("size", WK_SHAPE_ERROR, "Shape %s does not expand to the tensor's %s", wk_ints_text(size),
                             wk_shape_text(self));
  wk_dims summed = {.count = 0};
  int extra = self->ndim - size.count;
  for (int d = 0; d < self->ndim; d++)
    if (d < extra || size.at[d - extra] != self->sizes[d]) summed.at[summed.count++] = d;
  if (summed.count == 0) return self;
  bool keeps_dims = summed.count > extra;
  wk_tensor *sums = wk_sum(self, wk_list(&summed), keeps_dims);
  return keeps_dims && extra > 0 ? wk_reshape(sums, size) : sums;
}
WK_OPERATOR(sum_to_size, "Tensor self, ints... size", .names = "Tensor.sum_to_size", .run = sum_to_size,
            .doc = "Undoes an expansion from `size`, by summing.")

static wk_tensor *movedim(wk_call *call) {
  wk_tensor *self = call->arg[0].tensor;
  wk_ints from = call->arg[1].ints, to = call->arg[2].ints;
  if (from.count != to.count)
    return wk_fail_parameter("destination", WK_VALUE_ERROR, "Expected as many dimensions as source has, %d, but got %d",
                             from.count, to.count);
  wk_dims order = {.count = self->ndim};
  bool moved[WK_MAX_DIMS] = {false}, taken[WK_MAX_DIMS] = {false};
  for (int i = 0; i < from.count; i++) {
    order.at[to.at[i]] = from.at[i];
    moved[from.at[i]] = taken[to.at[i]] = true;
  }
  for (int d = 0, place = 0; d < self->ndim; d++) {
    if (moved[d]) continue;
    while (taken[place]) place++;
    order.at[place++] = d;
  }
  return wk_permute(self, wk_list(&order));
}
WK_OPERATOR(movedim, "Tensor self, dims source, dims destination", .names = "movedim moveaxis", .run = movedim,
            .doc = "A view with some dimensions moved, and the rest in their order.")

/* The variant says whether to conjugate. */
static wk_tensor *conjugated(const wk_call *call, wk_tensor *tensor) {
  return tensor && call->op->variant && wk_is_complex(tensor->dtype) ? wk_conj(tensor) : tensor;
}

static wk_tensor *reverse_dims(wk_call *call) {
  wk_tensor *self = call->arg[0].tensor;
  if (call->op->variant && self->ndim > 0 && !wk_check_ndim(self, 2, 2)) return NULL;
  wk_dims order = {.count = self->ndim};
  for (int d = 0; d < order.count; d++) order.at[d] = order.count - 1 - d;
  return conjugated(call, wk_permute(self, wk_list(&order)));
}

static wk_tensor *transpose_matrices(wk_call *call) {
  wk_tensor *self = call->arg[0].tensor;
  if (self->ndim == 0) return conjugated(call, self);
  return wk_check_ndim(self, 2, WK_MAX_DIMS) ? conjugated(call, wk_transpose(self, -2, -1)) : NULL;
}

WK_OPERATOR(T, "Tensor self", .names = "Tensor.T", .run = reverse_dims, .doc = "A view with the dimensions reversed.")
WK_OPERATOR(H, "Tensor self", .names = "Tensor.H", .run = reverse_dims, .variant = true,
            .doc = "The conjugate transpose of a matrix.")
WK_OPERATOR(mT, "Tensor self", .names = "Tensor.mT", .run = transpose_matrices,
            .doc = "A view with the last two dimensions swapped.")
WK_OPERATOR(mH, "Tensor self", .names = "Tensor.mH", .run = transpose_matrices, .variant = true,
            .doc = "The conjugate transpose of each matrix in the last two dimensions.")
WK_OPERATOR(adjoint, "Tensor self", .run = transpose_matrices, .variant = true,
            .doc = "The conjugate transpose of each matrix in the last two dimensions.")

static wk_tensor *complex_part(wk_call *call) {
  wk_tensor *self = call->arg[0].tensor;
  if (call->op->variant == 0 && !wk_is_complex(self->dtype)) return self;
  return wk_select(WK_CALL(view_as_real, self), -1, call->op->variant);
}
WK_OPERATOR(real, "Tensor self", .run = complex_part, .variant = 0, .doc = "A view of the real parts.")
WK_OPERATOR(imag, "Tensor self", .run = complex_part, .variant = 1, .doc = "A view of the imaginary parts.")

static wk_tensor *broadcast_tensors(wk_call *call) {
  wk_tensors tensors = call->arg[0].tensors;
  wk_dims shape = {.count = 0};
  for (int i = 0; i < tensors.count; i++)
    if (!wk_broadcast_into(&shape, wk_shape(tensors.at[i]), tensors.at[i])) return NULL;
  wk_tensor **views = wk_scratch(tensors.count, sizeof(wk_tensor *));
  if (!views) return NULL;
  for (int i = 0; i < tensors.count; i++) views[i] = wk_expand(tensors.at[i], wk_list(&shape));
  return wk_return(call, ((wk_tensors){views, tensors.count}));
}
WK_OPERATOR(broadcast_tensors, "Tensors... tensors -> Tensors views", .run = broadcast_tensors, .flags = WK_ANY_DEVICE,
            .doc = "Views of the tensors, expanded to one shape.")

static wk_tensor *broadcast_shapes(wk_call *call) {
  wk_dims *shape = wk_scratch(1, sizeof(wk_dims));
  if (!shape) return NULL;
  for (int i = 0; i < call->op->variant; i++) {
    wk_ints sizes = call->arg[i].ints;
    if (!wk_check_rank(sizes.count)) return NULL;
    for (int d = 0; d < sizes.count; d++)
      if (sizes.at[d] < 0) return wk_fail(WK_VALUE_ERROR, "Shape %s has a negative size", wk_ints_text(sizes));
    if (!wk_broadcast_into(shape, sizes, NULL)) return NULL;
  }
  return wk_return(call, wk_list(shape));
}
WK_OPERATOR(broadcast_shapes,
            "ints a=None, ints b=None, ints c=None, ints d=None, ints e=None, ints f=None, ints g=None, ints h=None"
            " -> ints shape",
            .run = broadcast_shapes, .variant = 8, .doc = "The shape that up to eight shapes broadcast to.")
