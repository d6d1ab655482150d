/* Copying values from one tensor to another, on any devices. */
#include "ops/pointwise.h"

/* A cpu scalar reaches another device as a kernel's argument, with no transfer. */
WK_MAP(identity, REAL, x)
WK_MAP(complex_identity, COMPLEX, x)

static wk_tensor *copy_on_device(wk_tensor *to, wk_tensor *from) {
  return WK_RUN(.routine = WK_COPY, .outputs = WK_TENSORS(to), .inputs = WK_TENSORS(from));
}

static bool same_layout(const wk_tensor *a, const wk_tensor *b) {
  if (a->dtype != b->dtype || !wk_ints_equal(wk_shape(a), wk_shape(b)) || !wk_is_dense(a)) return false;
  for (int d = 0; d < a->ndim; d++)
    if (a->sizes[d] > 1 && a->strides[d] != b->strides[d]) return false;
  return true;
}

/* The bytes travel in the destination's dtype and layout. Either end converts to that if it must. */
static wk_tensor *transfer(wk_tensor *to, wk_tensor *from, bool non_blocking) {
  wk_tensor *arrival = wk_is_dense(to) ? to : wk_tensor_new_like(to, to->dtype, WK_PRESERVE_FORMAT);
  if (!arrival) return NULL;
  if (!same_layout(from, arrival))
    from = copy_on_device(wk_tensor_new_strided(wk_shape(to), wk_strides(arrival), to->dtype, from->device), from);
  if (!WK_RUN(.routine = WK_TRANSFER, .outputs = WK_TENSORS(arrival), .inputs = WK_TENSORS(from),
              .ints = WK_INTS(non_blocking && arrival == to)))
    return NULL;
  return arrival == to ? to : copy_on_device(to, arrival);
}

static bool fills_storage(const wk_tensor *tensor) {
  return tensor->numel * wk_element_size(tensor) == tensor->storage->bytes && wk_storage_can_share(tensor->storage);
}

/* Loading a checkpoint after to_empty would otherwise hold the model twice. */
static bool is_first_load(const wk_tensor *to, const wk_tensor *from) {
  return to->storage->awaits_write && to->storage->version == 0 && to->storage != from->storage && fills_storage(to) &&
         fills_storage(from) && same_layout(from, to);
}

wk_tensor *wk_assign_with(wk_tensor *to, wk_tensor *from, bool non_blocking) {
  if (!to || !from) return NULL;
  if (!wk_broadcasts_to(wk_shape(from), wk_shape(to)))
    return wk_fail_tensor(from, WK_SHAPE_ERROR, "Cannot copy shape %s into shape %s", wk_shape_text(from),
                          wk_shape_text(to));
  if (!to->storage || !from->storage) return copy_on_device(to, from);
  if (to->device.type == WK_META) return wk_storage_begin_write(to->storage) ? to : NULL;
  if (from->device.type == WK_META) return wk_fail_no_data();
  if (is_first_load(to, from)) return wk_storage_share(to->storage, from->storage) ? to : NULL;
  if (wk_same_device(to->device, from->device)) {
    if (wk_may_overlap(to, from) && !wk_same_view(to, from))
      from = copy_on_device(wk_tensor_new_like(from, from->dtype, WK_PRESERVE_FORMAT), from);
    return copy_on_device(to, from);
  }
  if (from->ndim || from->device.type != WK_CPU) return transfer(to, from, non_blocking);
  const wk_kernel *kernel = wk_is_complex(from->dtype) ? &complex_identity_kernel : &identity_kernel;
  return WK_RUN(.routine = WK_MAP_ELEMENTS, .kernel = kernel, .dtype = wk_dtypes[from->dtype].compute,
                .outputs = WK_TENSORS(to), .inputs = WK_TENSORS(wk_tensor_alias(from)));
}

wk_tensor *wk_assign(wk_tensor *to, wk_tensor *from) { return wk_assign_with(to, from, false); }
