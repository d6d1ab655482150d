/* An image's patches as the columns of a matrix, and back. */
#include "cpu/kernel.h"
#include "ops/functions.h"
#include "ops/images/window.h"
#include "ops/support.h"

WK_FAMILY(patches, "Patches")

/* An item is one tap of one channel, at every place of one depth. */
WK_KERNEL(to_patches, REAL, {
  const wk_axis *z = (const wk_axis *)k->ints, *y = z + 1, x = z[2];
  const int64_t tap = item / z->count, taps_z = tap / (y->kernel * x.kernel), channel = taps_z / z->kernel;
  const int64_t depth = item % z->count * z->stride + taps_z % z->kernel * z->dilation - z->padding;
  const int64_t top = tap / x.kernel % y->kernel * y->dilation - y->padding;
  const int64_t left = tap % x.kernel * x.dilation - x.padding;
  const wk_span inside = wk_span_inside(left, x.stride, x.count, x.size);
  T *out = (T *)k->out[0].data + item * y->count * x.count;
  for (int64_t place = 0; place < y->count; place++, out += x.count) {
    const int64_t row = top + place * y->stride;
    const int64_t count = depth >= 0 && depth < z->size && row >= 0 && row < y->size ? inside.count : 0;
    const int64_t start = ((channel * z->size + depth) * y->size + row) * x.size + left + inside.first * x.stride;
    const T *in = (const T *)k->in[0].data + (count ? start : 0);
    WK_EACH_LANE (j, x.count - count) out[j < inside.first ? j : j + count] = 0;
    if (x.stride == 1) {
      WK_EACH_VECTOR_LANE (j, count) out[inside.first + j] = in[j];
    } else {
      WK_EACH_LANE (j, count) out[inside.first + j] = in[j * x.stride];
    }
  }
})

/* An item is one channel of the image, so that nothing else adds to it. */
WK_KERNEL(from_patches, REAL, {
  const wk_axis *z = (const wk_axis *)k->ints, *y = z + 1, x = z[2];
  const int64_t taps = z->kernel * y->kernel * x.kernel, volume = z->size * y->size * x.size;
  T *out = (T *)k->out[0].data + item * volume;
  WK_EACH_VECTOR_LANE (i, volume) out[i] = 0;
  for (int64_t tap = 0; tap < taps; tap++) {
    const int64_t front = tap / (y->kernel * x.kernel) * z->dilation - z->padding;
    const int64_t top = tap / x.kernel % y->kernel * y->dilation - y->padding;
    const int64_t left = tap % x.kernel * x.dilation - x.padding;
    const wk_span depths = wk_span_inside(front, z->stride, z->count, z->size);
    const wk_span rows = wk_span_inside(top, y->stride, y->count, y->size);
    const wk_span columns = wk_span_inside(left, x.stride, x.count, x.size);
    for (int64_t d = depths.first; d < depths.first + depths.count; d++) {
      for (int64_t r = rows.first; r < rows.first + rows.count; r++) {
        const T *in = (const T *)k->in[0].data + (((item * taps + tap) * z->count + d) * y->count + r) * x.count;
        T *row = out + ((front + d * z->stride) * y->size + top + r * y->stride) * x.size;
        const int64_t first = columns.first, count = columns.count;
        if (x.stride == 1) {
          WK_EACH_VECTOR_LANE (j, count) row[left + first + j] += in[first + j];
        } else {
          for (int64_t j = first; j < first + count; j++) row[left + j * x.stride] += in[j];
        }
      }
    }
  }
})

wk_tensor *wk_to_patches(wk_tensor *image, const wk_window *window) {
  return WK_CALL(to_patches, image, wk_window_ints(window));
}

wk_tensor *wk_from_patches(wk_tensor *patches, const wk_window *window, int dims) {
  return WK_CALL(from_patches, patches, wk_window_ints(window), dims);
}

static wk_tensor *to_patches(wk_call *call) {
  wk_tensor *image = call->arg[0].tensor;
  wk_window window = wk_window_of(call->arg[1].ints);
  const wk_axis *z = window.axis, *y = z + 1, *x = z + 2;
  wk_tensor *out = wk_tensor_new(
      WK_INTS(image->sizes[0], image->sizes[1], z->kernel, y->kernel, x->kernel, z->count, y->count, x->count),
      image->dtype, image->device);
  if (!out) return NULL;
  wk_ints shape = wk_shape(out);
  if (!WK_RUN_ITEMS(to_patches, .dtype = image->dtype, .outputs = WK_TENSORS(out),
                    .inputs = WK_TENSORS(wk_packed(image)), .ints = call->arg[1].ints, .items = wk_product(shape, 0, 6),
                    .lanes = x->count, .cost = y->count * x->count))
    return NULL;
  return wk_view(out, WK_INTS(shape.at[0], wk_product(shape, 1, 5), wk_product(shape, 5, 8)));
}

static wk_tensor *to_patches_derivative(wk_backward *b, WK_UNUSED int argument) {
  return WK_CALL(from_patches, b->grad[0], b->arg[1], b->arg[0].tensor->ndim - 2);
}
WK_OPERATOR(to_patches, "Tensor image, ints window", .names = "", .run = to_patches,
            .derivative = to_patches_derivative, .doc = "The patches of a real image, as columns.")

static wk_tensor *from_patches(wk_call *call) {
  wk_tensor *patches = call->arg[0].tensor;
  wk_window window = wk_window_of(call->arg[1].ints);
  int dims = (int)call->arg[2].integer;
  int64_t taps = window.axis[0].kernel * window.axis[1].kernel * window.axis[2].kernel;
  wk_dims shape = {{patches->sizes[0], patches->sizes[1] / taps}, 2 + dims};
  for (int d = 0; d < dims; d++) shape.at[2 + d] = wk_first_axis(&window, dims)[d].size;
  return WK_RUN_ITEMS(from_patches, .dtype = patches->dtype,
                      .outputs = WK_TENSORS(wk_tensor_new(wk_list(&shape), patches->dtype, patches->device)),
                      .inputs = WK_TENSORS(wk_packed(patches)), .ints = call->arg[1].ints,
                      .items = shape.at[0] * shape.at[1], .cost = taps * patches->sizes[2]);
}

static wk_tensor *from_patches_derivative(wk_backward *b, WK_UNUSED int argument) {
  return WK_CALL(to_patches, b->grad[0], b->arg[1]);
}
WK_OPERATOR(from_patches, "Tensor patches, ints window, int dims", .names = "", .run = from_patches,
            .derivative = from_patches_derivative, .doc = "Sums real patches into the image that they cover.")

/* `given` points at the arguments of PATCH. */
#define PATCH "ints kernel_size, ints dilation=1, ints padding=0, ints stride=1"
static bool fit_patch(wk_window *window, const wk_value *given, wk_ints sizes, const wk_tensor *culprit) {
  return wk_window_read(window, (wk_window_arguments){2, given[0].ints, given[3].ints, given[2].ints, given[1].ints}) &&
         wk_window_fit(window, sizes, false, culprit);
}

/* Calls one of the two operators above on an input that may be complex or have no batch. */
static wk_tensor *rearranged(wk_tensor *input, const wk_window *window, bool folds) {
  if (!input) return NULL;
  if (input->ndim == (folds ? 2 : 3)) return wk_select(rearranged(wk_unsqueeze(input, 0), window, folds), 0, 0);
  if (wk_is_complex(input->dtype))
    return WK_CALL(complex, rearranged(WK_CALL(real, input), window, folds),
                   rearranged(WK_CALL(imag, input), window, folds));
  return folds ? wk_from_patches(input, window, 2) : wk_to_patches(input, window);
}

static wk_tensor *unfold_image(wk_call *call) {
  wk_tensor *input = call->arg[0].tensor;
  wk_window window;
  if (!wk_check_image(input, 2) || !fit_patch(&window, call->arg + 1, wk_last_sizes(input, 2), input)) return NULL;
  return rearranged(input, &window, false);
}
WK_OPERATOR(unfold_image, "Tensor input, " PATCH, .names = "nn.functional.unfold", .run = unfold_image,
            .doc = "Lays each patch of an image out as a column, giving {batch, channels * taps, places}.")

static wk_tensor *fold(wk_call *call) {
  wk_tensor *input = call->arg[0].tensor;
  wk_window window;
  int64_t sizes[2];
  if (!wk_check_ndim(input, 2, 3) || !wk_read_spatial("output_size", call->arg[1].ints, 2, 0, sizes) ||
      !fit_patch(&window, call->arg + 2, (wk_ints){sizes, 2}, NULL))
    return NULL;
  const wk_axis *y = window.axis + 1, *x = y + 1;
  int64_t taps = y->kernel * x->kernel;
  if (!wk_size(input, -2) || wk_size(input, -2) % taps || wk_size(input, -1) % y->count ||
      wk_size(input, -1) / y->count != x->count)
    return wk_fail_tensor(input, WK_SHAPE_ERROR,
                          "Expected a multiple of %" PRId64 " rows and a column for each of %" PRId64 " by %" PRId64
                          " places, but got the shape %s",
                          taps, y->count, x->count, wk_shape_text(input));
  return rearranged(input, &window, true);
}
WK_OPERATOR(fold, "Tensor input, ints output_size, " PATCH, .names = "nn.functional.fold", .run = fold,
            .doc = "Sums columns of patches into an image: the adjoint of unfold.")
