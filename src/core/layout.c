/* Shapes and strides: broadcasting, memory formats and overlap. */
#include <stdio.h>

#include "core/iterate.h"
#include "core/tensor.h"

const char *const wk_memory_format_names[WK_MEMORY_FORMAT_COUNT] = {
    [WK_PRESERVE_FORMAT] = "preserve_format",
    [WK_CONTIGUOUS_FORMAT] = "contiguous_format",
    [WK_CHANNELS_LAST] = "channels_last",
    [WK_CHANNELS_LAST_3D] = "channels_last_3d",
};

wk_dims wk_dims_of(wk_ints list) {
  wk_dims dims;
  dims.count = list.count;
  dims.at[0] = 1;
  for (int i = 0; i < list.count; i++) dims.at[i] = list.at[i];
  return dims;
}

int64_t wk_product(wk_ints list, int64_t first, int64_t end) {
  int64_t product = 1;
  for (int64_t i = first; i < end; i++) product *= list.at[i];
  return product;
}

const char *wk_ints_text(wk_ints list) {
  char text[WK_MAX_DIMS * sizeof ", -9223372036854775808"] = "";
  int length = 0;
  for (int i = 0; i < list.count && i < WK_MAX_DIMS; i++)
    length += snprintf(text + length, sizeof text - (size_t)length, "%s%" PRId64, i ? ", " : "", list.at[i]);
  return wk_text("{%s%s}", text, list.count > WK_MAX_DIMS ? ", ..." : "");
}

/* The size `back` dimensions from the end, where a missing one is 1. */
static int64_t size_from_end(wk_ints shape, int back) { return back <= shape.count ? shape.at[shape.count - back] : 1; }

bool wk_broadcast_into(wk_dims *shape, wk_ints other, const wk_tensor *culprit) {
  wk_dims wide = {.count = shape->count > other.count ? shape->count : other.count};
  if (wide.count > WK_MAX_DIMS) return wk_fail(WK_VALUE_ERROR, "A tensor has at most %d dimensions", WK_MAX_DIMS);
  for (int back = 1; back <= wide.count; back++) {
    int64_t ours = size_from_end(wk_list(shape), back), theirs = size_from_end(other, back);
    if (ours != theirs && ours != 1 && theirs != 1)
      return wk_fail_tensor(culprit, WK_SHAPE_ERROR,
                            "Shapes %s and %s do not broadcast (%" PRId64 " against %" PRId64
                            " at dimension %d)" WK_HINT
                            "sizes are matched from the last, and must be equal or 1; unsqueeze adds a size of 1",
                            wk_ints_text(wk_list(shape)), wk_ints_text(other), ours, theirs, -back);
    wide.at[wide.count - back] = ours == 1 ? theirs : ours;
  }
  *shape = wide;
  return true;
}

bool wk_broadcasts_to(wk_ints from, wk_ints to) {
  for (int back = 1; back <= from.count; back++) {
    int64_t size = size_from_end(from, back);
    if (size != 1 && size != size_from_end(to, back)) return false;
  }
  return from.count <= to.count;
}

/* `order` lists the dimensions from the innermost. */
static wk_dims strides_in_order(wk_ints shape, const int *order) {
  wk_dims strides = {.count = shape.count};
  int64_t packed = 1;
  for (int i = 0; i < shape.count; i++) {
    strides.at[order[i]] = packed;
    if (shape.at[order[i]] > 1) packed *= shape.at[order[i]];
  }
  return strides;
}

/* Sorts by stride. A dimension that is broadcast says nothing of the order, so it keeps its place. */
static void order_in_memory(const wk_tensor *tensor, int *order) {
  const int64_t *strides = tensor->strides;
  for (int i = 0; i < tensor->ndim; i++) {
    order[i] = tensor->ndim - 1 - i;
    for (int at = i, j = i - 1; j >= 0 && strides[order[at]] != 0; j--) {
      int inner = order[j], outer = order[at];
      if (strides[inner] == 0) continue;
      if (strides[inner] < strides[outer]) break;
      if (strides[inner] == strides[outer] && tensor->sizes[inner] <= tensor->sizes[outer]) break;
      order[j] = outer;
      order[at] = inner;
      at = j;
    }
  }
}

wk_dims wk_packed_strides_like(const wk_tensor *tensor) {
  int order[WK_MAX_DIMS];
  order_in_memory(tensor, order);
  return strides_in_order(wk_shape(tensor), order);
}

static int format_ndim(wk_memory_format format) {
  return format == WK_CHANNELS_LAST ? 4 : format == WK_CHANNELS_LAST_3D ? 5 : 0;
}

bool wk_format_strides(wk_ints shape, wk_memory_format format, wk_dims *strides) {
  int order[WK_MAX_DIMS], ndim = format_ndim(format);
  if (shape.count > WK_MAX_DIMS) return wk_fail(WK_VALUE_ERROR, "A tensor has at most %d dimensions", WK_MAX_DIMS);
  if (ndim && shape.count != ndim)
    return wk_fail_parameter("memory_format", WK_SHAPE_ERROR, "%s needs a %d-D tensor but got shape %s",
                             wk_memory_format_names[format], ndim, wk_ints_text(shape));
  for (int i = 0; i < shape.count; i++)
    order[i] = !ndim ? shape.count - 1 - i : i == 0 ? 1 : i == ndim - 1 ? 0 : ndim - i;
  *strides = strides_in_order(shape, order);
  return true;
}

static bool has_strides(const wk_tensor *tensor, const int64_t *strides) {
  for (int d = 0; d < tensor->ndim; d++)
    if (tensor->sizes[d] > 1 && tensor->strides[d] != strides[d]) return false;
  return true;
}

bool wk_has_format(const wk_tensor *tensor, wk_memory_format format) {
  if (!format_ndim(format)) return tensor->contiguous || format == WK_PRESERVE_FORMAT;
  wk_dims strides;
  return tensor->ndim == format_ndim(format) && wk_format_strides(wk_shape(tensor), format, &strides) &&
         has_strides(tensor, strides.at);
}

bool wk_is_dense(const wk_tensor *tensor) {
  if (tensor->contiguous) return true;
  wk_dims strides = wk_packed_strides_like(tensor);
  return has_strides(tensor, strides.at);
}

bool wk_overlaps_itself(const wk_tensor *tensor) {
  if (tensor->contiguous) return false;
  for (int d = 0; d < tensor->ndim; d++)
    if (tensor->sizes[d] > 1 && tensor->strides[d] == 0) return true;
  return false;
}

int64_t wk_extent(const wk_tensor *tensor) {
  if (tensor->numel == 0) return 0;
  int64_t count = 1;
  for (int d = 0; d < tensor->ndim; d++) count += (tensor->sizes[d] - 1) * tensor->strides[d];
  return count;
}

typedef struct span {
  uintptr_t first, end;
} span;

static span span_of(const wk_tensor *tensor) {
  uintptr_t first = (uintptr_t)tensor->storage->data + (uintptr_t)(tensor->offset * wk_element_size(tensor));
  return (span){first, first + (uintptr_t)(wk_extent(tensor) * wk_element_size(tensor))};
}

/* The host can hand over one block of memory twice, so exposed storages are told apart by their addresses. */
bool wk_may_overlap(const wk_tensor *a, const wk_tensor *b) {
  if (!a->storage || !b->storage || a->numel == 0 || b->numel == 0) return false;
  if (a->storage != b->storage && !(a->storage->exposed || b->storage->exposed)) return false;
  if (a->storage != b->storage && !(a->storage->data && b->storage->data)) return false;
  span ours = span_of(a), theirs = span_of(b);
  return ours.first < theirs.end && theirs.first < ours.end;
}

bool wk_same_view(const wk_tensor *a, const wk_tensor *b) {
  return a == b || (a->storage == b->storage && a->offset == b->offset && a->dtype == b->dtype &&
                    wk_ints_equal(wk_shape(a), wk_shape(b)) && has_strides(a, b->strides));
}

static int64_t broadcast_stride(const wk_tensor *tensor, int back) {
  int d = tensor->ndim - back;
  return d >= 0 && tensor->sizes[d] != 1 ? tensor->strides[d] : 0;
}

void wk_loop_over(wk_loop *loop, const wk_tensor *leader, wk_tensors others) {
  int order[WK_MAX_DIMS], ndim = 0;
  order_in_memory(leader, order);
  for (int i = 0; i < leader->ndim; i++) {
    int d = order[i];
    if (leader->sizes[d] == 1) continue;
    bool merges = ndim > 0;
    for (int k = 0; k <= others.count; k++) {
      int64_t *strides = loop->strides[k];
      strides[ndim] = broadcast_stride(k ? others.at[k - 1] : leader, leader->ndim - d);
      merges = merges && strides[ndim] == strides[ndim - 1] * loop->sizes[ndim - 1];
    }
    if (merges)
      loop->sizes[ndim - 1] *= leader->sizes[d];
    else
      loop->sizes[ndim++] = leader->sizes[d];
  }
  loop->ndim = ndim ? ndim : 1;
  if (ndim) return;
  loop->sizes[0] = 1;
  for (int k = 0; k <= others.count; k++) loop->strides[k][0] = 1;
}
