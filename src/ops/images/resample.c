#include "ops/images/resample.h"

#include "core/scalar/math.h"
#include "cpu/kernel.h"
#include "ops/functions.h"
#include "ops/support.h"

WK_FAMILY(resample, "Resampling along a dimension")

/* outputs {spans[places, 2], weights[places, width]}, ints {axis, rule, align_corners}, reals {scale}. The nearest
   element is found in single precision, as PyTorch does, or other elements would be picked. */
WK_KERNEL(plan_taps, FLOAT, {
  const wk_axis *axis = (const wk_axis *)k->ints;
  const int64_t rule = k->ints[6], width = k->out[1].sizes[1], last = axis->size - 1;
  const T scale = (T)k->reals[0];
  const T centre = k->ints[7] ? scale * (T)item : scale * ((T)item + (T)0.5) - (T)0.5;
  T *weights = (T *)k->out[1].data + item * width;
  wk_span span = {0, 1};
  if (rule < WK_TAPS_NEAREST) {
    span = wk_span_at(axis, item);
    const int64_t room = axis->size + 2 * axis->padding - item * axis->stride;
    const int64_t padded = room < axis->kernel ? room : axis->kernel;
    weights[0] = 1 / (T)(rule == WK_TAPS_MEAN ? span.count : rule == WK_TAPS_PADDED_MEAN ? padded : 1);
  } else if (rule < WK_TAPS_LINEAR) {
    span.first = wk_clamp_index((int64_t)(float)(scale * ((T)item + (T)(rule == WK_TAPS_NEAREST ? 0 : 0.5))), last);
    weights[0] = 1;
  } else if (rule < WK_TAPS_SMOOTH_LINEAR) {
    const int64_t taps = rule == WK_TAPS_LINEAR ? 2 : 4, start = (int64_t)floor(centre) + 1 - taps / 2;
    span.first = wk_clamp_index(start, last);
    span.count = wk_clamp_index(start + taps - 1, last) - span.first + 1;
    for (int64_t t = 0; t < width; t++) weights[t] = 0;
    for (int64_t t = 0; t < taps; t++)
      weights[wk_clamp_index(start + t, last) - span.first] += (T)wk_tap_weight(taps, t, centre - floor(centre), 0);
  } else {
    const double middle = scale * ((T)item + (T)0.5), support = wk_smooth_support(rule, scale);
    span.first = wk_clamp_index((int64_t)(middle - support + 0.5), last);
    span.count = wk_clamp_index(wk_clamp_index((int64_t)(middle + support + 0.5), last + 1) - span.first, width);
    T total = 0;
    for (int64_t t = 0; t < span.count; t++) {
      const double offset = ((double)(span.first + t) + 0.5 - middle) / (scale > 1 ? scale : 1);
      total += weights[t] = (T)wk_smooth_filter(rule == WK_TAPS_SMOOTH_CUBIC, offset);
    }
    for (int64_t t = 0; t < span.count && total != 0; t++) weights[t] /= total;
  }
  ((wk_span *)k->out[0].data)[item] = span;
})

/* The kernels below take inputs {in, spans, weights} and ints {axis, rule, inner, outer}, over packed
   [outer, size, inner] and [outer, places, inner]. In this one an item is a place, and its lanes are `inner`. */
WK_KERNEL(resample_rows, VECTOR, {
  const wk_axis *axis = (const wk_axis *)k->ints;
  const int64_t inner = k->ints[7], width = k->in[2].sizes[1], outer = item / axis->count;
  const int64_t place = item - outer * axis->count;
  const wk_span span = ((const wk_span *)k->in[1].data)[place];
  const T *weights = (const T *)k->in[2].data + place * width;
  const T *in = (const T *)k->in[0].data + (outer * axis->size + span.first) * inner;
  T *out = (T *)k->out[0].data + item * inner;
  const T first = span.count ? weights[0] : 0, nothing = k->ints[6] == WK_TAPS_MAXIMUM ? -WK_INFINITY : 0;
  WK_EACH_VECTOR_LANE (i, inner) out[i] = span.count ? first * in[i] : nothing;
  for (int64_t t = 1; t < span.count; t++) {
    const T weight = weights[width > 1 ? t : 0], *row = in + t * axis->dilation * inner;
    if (k->ints[6] == WK_TAPS_MAXIMUM) {
      WK_EACH_VECTOR_LANE (i, inner) out[i] = WK_LARGER(out[i], row[i]);
    } else {
      WK_EACH_VECTOR_LANE (i, inner) out[i] += weight * row[i];
    }
  }
})

/* For an `inner` of 1: an item is a bundle of rows, and its lanes are the places. */
WK_KERNEL(resample_elements, VECTOR, {
  const wk_axis axis = *(const wk_axis *)k->ints;
  const wk_bundle rows = wk_bundle_at(item, k->ints[8]);
  const int64_t width = k->in[2].sizes[1], step = width > 1;
  const int64_t in_step = rows.step * axis.size, out_step = rows.step * axis.count;
  const bool largest = k->ints[6] == WK_TAPS_MAXIMUM;
  const wk_span *spans = (const wk_span *)k->in[1].data;
  const T *row = (const T *)k->in[0].data + rows.first * axis.size, *table = (const T *)k->in[2].data;
  T *out = (T *)k->out[0].data + rows.first * axis.count;
  WK_EACH_LANE (place, axis.count) {
    const T *in = row + spans[place].first, *weights = table + place * width;
    T values[WK_BUNDLE];
    WK_EACH_MEMBER (m) values[m] = largest ? -WK_INFINITY : 0;
    for (int64_t t = 0; t < spans[place].count; t++, in += axis.dilation) {
      const T weight = weights[t * step];
      if (largest) {
        WK_EACH_MEMBER (m) values[m] = WK_LARGER(values[m], in[m * in_step]);
      } else {
        WK_EACH_MEMBER (m) values[m] += weight * in[m * in_step];
      }
    }
    WK_EACH_MEMBER (m) out[m * out_step + place] = values[m];
  }
})

/* For pooling long rows at a stride of 1 or 2, on the cpu. An item is a row, which takes a tap at a time. */
WK_KERNEL(pool_elements, VECTOR, {
  const wk_axis axis = *(const wk_axis *)k->ints;
  const bool largest = k->ints[6] == WK_TAPS_MAXIMUM;
  T *row = (T *)k->out[0].data + item * axis.count;
  const int64_t places = axis.count;
  WK_EACH_VECTOR_LANE (i, places) row[i] = largest ? -WK_INFINITY : 0;
  for (int64_t t = 0, start = -axis.padding; t < axis.kernel; t++, start += axis.dilation) {
    const wk_span inside = wk_span_inside(start, axis.stride, axis.count, axis.size);
    if (!inside.count) continue;
    const int64_t count = inside.count;
    const T *in = (const T *)k->in[0].data + (item * axis.size + start + inside.first * axis.stride);
    const T *weights = (const T *)k->in[2].data + inside.first;
    T *out = row + inside.first;
    if (largest && axis.stride == 1) {
      WK_EACH_VECTOR_LANE (i, count) out[i] = WK_LARGER(out[i], in[i]);
    } else if (largest) {
      WK_EACH_VECTOR_LANE (i, count) out[i] = WK_LARGER(out[i], in[2 * i]);
    } else if (axis.stride == 1) {
      WK_EACH_VECTOR_LANE (i, count) out[i] += weights[i] * in[i];
    } else {
      WK_EACH_VECTOR_LANE (i, count) out[i] += weights[i] * in[2 * i];
    }
  }
})

/* The adjoint. An item is one of `outer`, and each lane has a column of it to itself. */
WK_KERNEL(resample_rows_back, VECTOR, {
  const wk_axis axis = *(const wk_axis *)k->ints;
  const int64_t inner = k->ints[7], width = k->in[2].sizes[1], step = width > 1;
  T *out = (T *)k->out[0].data + item * axis.size * inner;
  for (int64_t place = 0; place < axis.count; place++) {
    const wk_span span = ((const wk_span *)k->in[1].data)[place];
    const T *in = (const T *)k->in[0].data + (item * axis.count + place) * inner;
    const T *weights = (const T *)k->in[2].data + place * width;
    for (int64_t t = 0; t < span.count; t++) {
      T weight = weights[t * step], *row = out + (span.first + t) * inner;
      WK_EACH_VECTOR_LANE (i, inner) row[i] += weight * in[i];
    }
  }
})

/* For an `inner` of 1: an item is a bundle of rows, and each lane has one to itself. A long mean is spread in runs. */
WK_KERNEL(resample_elements_back, FLOAT, {
  const wk_axis axis = *(const wk_axis *)k->ints;
  const wk_bundle bundle = wk_bundle_at(item, k->ints[8]);
  const int64_t width = k->in[2].sizes[1], step = width > 1, rows = bundle.step ? WK_BUNDLE : 1;
  for (int64_t place = 0; place < axis.count; place++) {
    const wk_span span = ((const wk_span *)k->in[1].data)[place];
    const T *in = (const T *)k->in[0].data + bundle.first * axis.count + place;
    const T *weights = (const T *)k->in[2].data + place * width;
    T *out = (T *)k->out[0].data + bundle.first * axis.size + span.first;
    const int64_t in_runs = step ? 0 : span.count / WK_BUNDLE * WK_BUNDLE;
    WK_EACH_LANE (row, in_runs ? rows : 0) {
      T share = *weights * in[row * axis.count], *to = out + row * axis.size;
      for (int64_t t = 0; t < in_runs; t += WK_BUNDLE)
        WK_EACH_MEMBER (m) to[t + m] += share;
    }
    for (int64_t t = in_runs; t < span.count; t++) {
      const T weight = weights[t * step];
      WK_EACH_LANE (row, rows) out[row * axis.size + t] += weight * in[row * axis.count];
    }
  }
})

/* Pillow's arithmetic on bytes, with int32 weights that have 22 bits of fraction. An item is a row of the result. */
WK_KERNEL(resample_bytes, DOUBLE, {
  const wk_axis axis = *(const wk_axis *)k->ints;
  const int64_t inner = k->ints[7], width = k->in[2].sizes[1], length = inner > 1 ? inner : axis.count;
  const uint8_t *in = (const uint8_t *)k->in[0].data + (inner > 1 ? item / axis.count : item) * axis.size * inner;
  const int64_t row = item % axis.count;
  uint8_t *out = (uint8_t *)k->out[0].data + item * length;
  WK_EACH_LANE (lane, length) {
    const int64_t place = inner > 1 ? row : lane;
    const wk_span span = ((const wk_span *)k->in[1].data)[place];
    const int32_t *weights = (const int32_t *)k->in[2].data + place * width;
    const uint8_t *taps = in + span.first * inner + (inner > 1 ? lane : 0);
    int32_t sum = 1 << 21;
    for (int64_t t = 0; t < span.count; t++) sum += weights[t] * taps[t * inner];
    out[lane] = (uint8_t)wk_clamp_index(sum >> 22, 255);
  }
})

/* A pass along one dimension, as the ints that the kernels read. */
typedef struct pass {
  wk_axis axis;
  int64_t rule;
  int64_t inner; /* plan_taps has align_corners here */
  int64_t outer;
} pass;

static wk_ints pass_ints(const pass *p) { return (wk_ints){(const int64_t *)p, sizeof *p / sizeof(int64_t)}; }

static bool pools_long_rows(const pass *p) {
  return p->inner == 1 && p->rule < WK_TAPS_NEAREST && (p->axis.stride == 1 || p->axis.stride == 2) &&
         p->axis.count >= 64 && p->axis.kernel <= p->axis.size;
}

static wk_tensor *resample_along(wk_call *call) {
  wk_tensor *in = wk_packed(call->arg[0].tensor), *spans = call->arg[1].tensor, *weights = call->arg[2].tensor;
  if (!in) return NULL;
  int64_t dim = call->arg[4].integer;
  bool adjoint = call->arg[5].integer;
  pass p;
  memcpy(&p, call->arg[3].ints.at, sizeof p);
  wk_dims shape = wk_dims_of(wk_shape(in));
  shape.at[dim] = adjoint ? p.axis.size : p.axis.count;
  int64_t outer = wk_product(wk_shape(in), 0, dim), taps = p.axis.size / (p.axis.count + 1) + p.axis.kernel + 1;
  p.outer = outer;
  p.inner = wk_product(wk_shape(in), dim + 1, in->ndim);
  wk_tensor *out = (adjoint ? wk_new_zeroed : wk_tensor_new)(wk_list(&shape), in->dtype, in->device);
  wk_launch launch = {.kernel = &resample_rows_kernel,
                      .dtype = in->dtype,
                      .outputs = WK_TENSORS(out),
                      .inputs = WK_TENSORS(in, spans, weights),
                      .ints = pass_ints(&p),
                      .items = outer * p.axis.count,
                      .lanes = p.inner,
                      .cost = p.inner * taps / 2};
  if (in->dtype == WK_UINT8) {
    launch.kernel = &resample_bytes_kernel;
    launch.dtype = WK_FLOAT64;
    launch.items = p.inner > 1 ? launch.items : outer;
    launch.lanes = p.inner > 1 ? p.inner : p.axis.count;
    launch.cost = launch.lanes * taps * 2;
  } else if (!adjoint && pools_long_rows(&p) && in->device.type == WK_CPU) {
    launch.kernel = &pool_elements_kernel;
    launch.items = outer;
    launch.cost = p.axis.count * taps / 2;
  } else if (p.inner == 1) {
    launch.kernel = adjoint ? &resample_elements_back_kernel : &resample_elements_kernel;
    launch.items = wk_bundles(outer);
    launch.lanes = adjoint ? WK_BUNDLE : p.axis.count;
    launch.cost = p.axis.count * WK_BUNDLE * taps;
  } else if (adjoint) {
    launch.kernel = &resample_rows_back_kernel;
    launch.items = outer;
    launch.cost = p.axis.count * p.inner * taps;
  }
  return wk_run_items(launch);
}

static wk_tensor *resample_along_derivative(wk_backward *b, WK_UNUSED int argument) {
  return WK_CALL(resample_along, b->grad[0], b->arg[1], b->arg[2], b->arg[3], b->arg[4], !b->arg[5].integer);
}
WK_OPERATOR(resample_along, "Tensor self, Tensor spans, Tensor weights, ints pass, dim dim, bool adjoint=false",
            .names = "", .run = resample_along, .derivative = resample_along_derivative, .saves = "spans weights",
            .doc = "Applies a banded matrix, or its transpose, along one dimension.")

static wk_tensor *along(wk_tensor *in, int dim, const wk_resampling *how, int a) {
  if (!in) return NULL;
  pass p = {how->window.axis[a], how->rule, how->align_corners, 0};
  double scale = how->scales[a], width = how->rule < WK_TAPS_LINEAR ? 1 : how->rule == WK_TAPS_LINEAR ? 2 : 4;
  /* A power of two, unlike other factors, leaves rounding no say in which element is the nearest. */
  int64_t factor = p.axis.size ? p.axis.count / p.axis.size : 0;
  if ((how->rule == WK_TAPS_NEAREST || how->rule == WK_TAPS_NEAREST_EXACT) && factor * p.axis.size == p.axis.count &&
      (factor & (factor - 1)) == 0 && scale * (double)factor == 1)
    return WK_CALL(repeat_interleave, in, factor, dim);
  if (how->rule >= WK_TAPS_SMOOTH_LINEAR)
    width = fmin(2 * ceil(wk_smooth_support(how->rule, scale)), (double)p.axis.size) + 1;
  wk_tensor *spans = wk_tensor_new(WK_INTS(p.axis.count, 2), WK_INT64, in->device);
  wk_dtype dtype = in->dtype == WK_UINT8 ? WK_FLOAT64 : in->dtype;
  wk_tensor *weights = wk_tensor_new(WK_INTS(p.axis.count, (int64_t)width), dtype, in->device);
  if (!WK_RUN_ITEMS(plan_taps, .dtype = dtype, .outputs = WK_TENSORS(spans, weights), .ints = pass_ints(&p),
                    .reals = WK_REALS(scale), .items = p.axis.count, .cost = (int64_t)width))
    return NULL;
  if (in->dtype == WK_UINT8) weights = wk_cast(WK_CALL(round, wk_mul(weights, 1 << 22)), WK_INT32);
  return WK_CALL(resample_along, in, spans, weights, pass_ints(&p), dim);
}

static bool changes_nothing(const wk_resampling *how, int a) {
  const wk_axis *axis = &how->window.axis[a];
  if (axis->size != axis->count) return false;
  if (how->rule < WK_TAPS_NEAREST) return axis->kernel == 1 && !axis->padding;
  return how->scales[a] == 1 || how->rule == WK_TAPS_LINEAR || how->rule >= WK_TAPS_SMOOTH_LINEAR;
}

/* Published models were trained on Pillow's results, which are rounded to bytes after the rows and the columns. */
static wk_tensor *in_bytes(wk_tensor *image, int first_dim, const wk_resampling *how) {
  for (int a = WK_AXES - 1; a >= WK_AXES - how->dims; a--)
    if (!changes_nothing(how, a)) image = along(image, first_dim + a, how, a);
  return image;
}

static wk_tensor *in_floats(wk_tensor *image, int first_dim, const wk_resampling *how) {
  wk_tensor *out = wk_cast(image, image->dtype == WK_FLOAT64 ? WK_FLOAT64 : WK_FLOAT32);
  /* A pass along the last dimension is not vectorised, so it is taken when the data is at its smallest. */
  for (int a = WK_AXES - how->dims; a < WK_AXES; a++)
    if (how->window.axis[a].count <= how->window.axis[a].size && !changes_nothing(how, a))
      out = along(out, first_dim + a, how, a);
  for (int a = WK_AXES - 1; a >= WK_AXES - how->dims; a--)
    if (how->window.axis[a].count > how->window.axis[a].size) out = along(out, first_dim + a, how, a);
  if (image->dtype == WK_UINT8 && how->rule >= WK_TAPS_LINEAR) out = wk_clamp(wk_add(out, 0.5), 0, 255);
  return wk_cast(out, image->dtype);
}

wk_tensor *wk_resample(wk_tensor *image, const wk_resampling *how) {
  if (!image) return NULL;
  /* Sequences have no such format, and so their results are packed again. */
  bool is_sequence = image->ndim == 3 && how->dims == 1 && image->strides[1] == 1 && image->strides[2] > 1;
  bool channels_last = is_sequence || (image->ndim == how->dims + 2 && wk_image_format(image) != WK_CONTIGUOUS_FORMAT);
  wk_tensor *start = channels_last ? wk_movedim(image, 1, -1) : image;
  if (!start) return NULL;
  bool as_pillow = image->dtype == WK_UINT8 && how->rule >= WK_TAPS_SMOOTH_LINEAR;
  wk_tensor *out = (as_pillow ? in_bytes : in_floats)(start, image->ndim - WK_AXES - channels_last, how);
  if (out == start) out = wk_clone(out);
  if (channels_last) out = wk_movedim(out, -1, 1);
  return is_sequence ? wk_packed(out) : out;
}
