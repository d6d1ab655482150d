/* Pooling in one to three dimensions. An operator's variant is that number. */
#include "core/scalar/math.h"
#include "cpu/kernel.h"
#include "ops/functions.h"
#include "ops/images/resample.h"
#include "ops/random/generator.h"
#include "ops/support.h"

WK_FAMILY(pooling, "Pooling")

#define WK_ITEMS_VECTOR_OR_INTEGER(...) WK_ITEMS_VECTOR(__VA_ARGS__) WK_ITEMS_INTEGER(__VA_ARGS__)

/* outputs {values, positions}, inputs {in, starts}, ints {window}, reals {the maximum of nothing}. The first three are
   [images, planes, space]. An item is a row of places in a bundle of planes. Starts is absent, or [images, 3, most
   places] for windows that have been placed at random. */
WK_KERNEL(find_maxima, VECTOR_OR_INTEGER, {
  const wk_axis *z = (const wk_axis *)k->ints, *y = z + 1, x = z[2];
  const int64_t layer = item / y->count, bundle = layer / z->count, bundles = wk_bundles(k->in[0].sizes[1]);
  const int64_t image = bundle / bundles, most = k->in[1].sizes[2], *from = k->in[0].strides, *to = k->out[0].strides;
  const wk_bundle planes = wk_bundle_at(bundle - image * bundles, k->in[0].sizes[1]);
  const int64_t *starts = k->in[1].data ? (const int64_t *)k->in[1].data + image * WK_AXES * most : 0;
  const wk_span depths = wk_pooled_span(z, layer - bundle * z->count, starts, 0);
  const wk_span rows = wk_pooled_span(y, item - layer * y->count, starts, most);
  const T *first = (const T *)k->in[0].data + image * from[0] + planes.first * from[1], nothing = (T)k->reals[0];
  const int64_t row = image * to[0] + planes.first * to[1] + (item - bundle * z->count * y->count) * x.count * to[2];
  const int64_t in_step = planes.step * from[1], out_step = planes.step * to[1], spacing = from[2], out_spacing = to[2];
  T *values = (T *)k->out[0].data + row;
  int64_t *positions = (int64_t *)k->out[1].data + row;
  WK_EACH_LANE (place, x.count) {
    const wk_span columns = wk_pooled_span(&x, place, starts, 2 * most);
    const int64_t corner = (depths.first * y->size + rows.first) * x.size + columns.first;
    T best[WK_BUNDLE];
    int at[WK_BUNDLE];
    WK_EACH_MEMBER (m) {
      best[m] = nothing;
      at[m] = (int)corner;
    }
    for (int64_t d = 0; d < depths.count; d++) {
      for (int64_t r = 0; r < rows.count; r++) {
        int64_t i = corner + (d * z->dilation * y->size + r * y->dilation) * x.size;
        for (int64_t c = 0; c < columns.count; c++, i += x.dilation) {
          const T *in = first + i * spacing;
          const int here = (int)i;
          WK_EACH_MEMBER (m) {
            const T value = in[m * in_step];
            at[m] = WK_BEATS(value, best[m]) ? here : at[m];
            best[m] = WK_LARGER(best[m], value);
          }
        }
      }
    }
    WK_EACH_MEMBER (m) {
      values[place * out_spacing + m * out_step] = best[m];
      positions[place * out_spacing + m * out_step] = (int64_t)at[m] + 1;
    }
  }
})

/* An alias of `values`, which were found in self at `positions`, that remembers only those. */
static wk_tensor *pooled(wk_call *call) { return wk_tensor_alias(call->arg[2].tensor); }

static wk_tensor *pooled_derivative(wk_backward *b, WK_UNUSED int argument) {
  wk_tensor *self = b->arg[0].tensor;
  int64_t dim = self->ndim - b->arg[3].integer;
  wk_tensor *zeros = wk_flatten(wk_new_zeroed(wk_shape(self), self->dtype, self->device), dim);
  wk_tensor *positions = wk_flatten(b->arg[1].tensor, dim);
  return wk_view(WK_CALL_INPLACE(scatter_add, zeros, dim, positions, wk_flatten(b->grad[0], dim)), wk_shape(self));
}
WK_OPERATOR(pooled, "Tensor self, Tensor positions, Tensor values, int dims", .names = "", .run = pooled,
            .derivative = pooled_derivative, .saves = "positions", .doc = "Gives maxima their gradient.")

static wk_dims pooled_shape(const wk_tensor *input, wk_window *window, int dims) {
  wk_dims shape = wk_dims_of(wk_shape(input));
  for (int d = 0; d < dims; d++) shape.at[input->ndim - dims + d] = wk_first_axis(window, dims)[d].count;
  return shape;
}

/* As find_maxima takes it. Planes that are `apart` are each an image, and planes that are packed are all one. */
static wk_tensor *as_planes(wk_tensor *tensor, int dims, wk_memory_format format, bool apart) {
  if (!tensor) return NULL;
  int64_t planes = wk_product(wk_shape(tensor), 0, tensor->ndim - dims), space = planes ? tensor->numel / planes : 0;
  if (format != WK_CONTIGUOUS_FORMAT) return wk_flatten(tensor, 2);
  return wk_view(tensor, WK_INTS(apart ? planes : 1, apart ? 1 : planes, space));
}

static wk_tensor *maxima(wk_call *call, wk_window window, wk_tensor *starts, bool returns_positions) {
  wk_tensor *input = call->arg[0].tensor;
  int dims = call->op->variant;
  bool apart = starts != WK_NONE;
  if (input->dtype == WK_BOOL) return wk_fail_tensor(input, WK_TYPE_ERROR, "Cannot pool a bool tensor");
  if (!starts || !wk_check_real(input)) return NULL;
  if (!returns_positions && !call->records && !apart && wk_is_floating(input->dtype))
    return wk_resample(input, &(wk_resampling){window, dims, .rule = WK_TAPS_MAXIMUM});
  int64_t space = wk_product(wk_shape(input), input->ndim - dims, input->ndim);
  if (space > INT32_MAX)
    return wk_fail_tensor(input, WK_VALUE_ERROR, "Cannot find maxima in channels of 2^31 elements or more");
  wk_memory_format format = input->ndim == dims + 2 && !apart ? wk_image_format(input) : WK_CONTIGUOUS_FORMAT;
  wk_dims shape = pooled_shape(input, &window, dims);
  wk_tensor *values = wk_new_image(wk_list(&shape), input->dtype, input->device, format);
  wk_tensor *positions = wk_new_image(wk_list(&shape), WK_INT64, input->device, format);
  wk_tensor *planes = as_planes(wk_contiguous(wk_detach(input), format), dims, format, apart);
  if (!planes) return NULL;
  int64_t rows = window.axis[0].count * window.axis[1].count;
  if (!WK_RUN_ITEMS(find_maxima, .dtype = input->dtype,
                    .outputs =
                        WK_TENSORS(as_planes(values, dims, format, apart), as_planes(positions, dims, format, apart)),
                    .inputs = WK_TENSORS(planes, starts), .ints = wk_window_ints(&window),
                    .reals = WK_REALS(wk_is_floating(input->dtype) ? -INFINITY : wk_dtypes[input->dtype].lowest),
                    .items = planes->sizes[0] * wk_bundles(planes->sizes[1]) * rows, .lanes = window.axis[2].count,
                    .cost = (space / (rows + 1) + window.axis[2].count) * 2 * WK_BUNDLE))
    return NULL;
  if (call->records) values = WK_CALL(pooled, input, positions, values, dims);
  return returns_positions ? wk_return(call, values, positions) : values;
}

/* `given` points at the kernel's size and the stride. */
static bool slide(wk_window *window, const wk_call *call, const wk_value *given, wk_ints padding, wk_ints dilation,
                  bool ceil_mode) {
  wk_tensor *input = call->arg[0].tensor;
  int dims = call->op->variant;
  if (!wk_window_read(window, (wk_window_arguments){dims, given[0].ints, given[1].ints, padding, dilation}))
    return false;
  for (const wk_axis *axis = window->axis; axis < window->axis + WK_AXES; axis++)
    if (axis->padding > axis->kernel / 2)
      return wk_fail_parameter("padding", WK_VALUE_ERROR,
                               "Expected at most half the kernel's size of %" PRId64 " but got %" PRId64, axis->kernel,
                               axis->padding);
  return wk_check_image(input, dims) && wk_window_fit(window, wk_last_sizes(input, dims), ceil_mode, input);
}

/* In a list, false keeps a dimension's size. */
static bool read_output_size(wk_value given, wk_ints sizes, int64_t *counts) {
  if (given.type != WK_LIST_VALUE) return wk_read_spatial("output_size", given.ints, sizes.count, 0, counts);
  if (given.list.count != sizes.count)
    return wk_fail_parameter("output_size", WK_VALUE_ERROR, "Expected %d sizes but got %d", sizes.count,
                             given.list.count);
  for (int d = 0; d < sizes.count; d++) {
    wk_value item = given.list.at[d];
    if (item.type != WK_INT_VALUE && (item.type != WK_BOOL_VALUE || item.integer))
      return wk_fail_parameter("output_size", WK_TYPE_ERROR, "Expected whole numbers, or false to keep a size");
    counts[d] = item.type == WK_INT_VALUE ? item.integer : sizes.at[d];
  }
  return wk_read_spatial("output_size", (wk_ints){counts, sizes.count}, sizes.count, 0, counts);
}

static bool adapt(wk_window *window, const wk_call *call) {
  wk_tensor *input = call->arg[0].tensor;
  int dims = call->op->variant;
  int64_t counts[WK_AXES];
  if (!wk_check_image(input, dims) || !wk_check_floating(input) ||
      !read_output_size(call->arg[1], wk_last_sizes(input, dims), counts))
    return false;
  for (int a = 0, d = dims - WK_AXES; a < WK_AXES; a++, d++)
    window->axis[a] =
        (wk_axis){d < 0 ? 1 : wk_size(input, d - dims), d < 0 ? 1 : counts[d], .kernel = 1, .dilation = 1};
  return true;
}

static wk_tensor *max_pool(wk_call *call) {
  wk_window window;
  if (!slide(&window, call, call->arg + 1, call->arg[3].ints, call->arg[4].ints, call->arg[5].integer)) return NULL;
  return maxima(call, window, WK_NONE, call->arg[6].integer);
}

static wk_tensor *adaptive_max_pool(wk_call *call) {
  wk_window window;
  return adapt(&window, call) ? maxima(call, window, WK_NONE, call->arg[2].integer) : NULL;
}

static wk_tensor *window_sums(wk_tensor *input, wk_resampling how) {
  how.rule = WK_TAPS_SUM;
  return wk_resample(input, &how);
}

/* Integers are summed exactly, and the quotient is truncated. */
static wk_tensor *integer_averages(wk_tensor *input, const wk_resampling *how, int64_t given_divisor) {
  wk_tensor *ones = wk_ones(wk_last_sizes(input, how->dims), WK_FLOAT64, input->device);
  wk_tensor *divisors = given_divisor ? wk_integer(given_divisor)
                                      : WK_CALL(round, wk_div(window_sums(ones, *how), wk_resample(ones, how)));
  return wk_cast(wk_div(window_sums(wk_cast(input, WK_FLOAT64), *how), divisors), input->dtype);
}

static wk_tensor *avg_pool(wk_call *call) {
  wk_tensor *input = call->arg[0].tensor;
  wk_resampling how = {.dims = call->op->variant, .rule = call->arg[5].integer ? WK_TAPS_PADDED_MEAN : WK_TAPS_MEAN};
  int64_t divisor = call->arg[6].integer;
  if (!slide(&how.window, call, call->arg + 1, call->arg[3].ints, WK_INTS(1), call->arg[4].integer)) return NULL;
  if (wk_given(call->arg[6]) && !divisor)
    return wk_fail_parameter("divisor_override", WK_VALUE_ERROR, "Cannot divide by 0");
  if (input->dtype == WK_INT64) return integer_averages(input, &how, divisor);
  if (!wk_check_floating(input)) return NULL;
  return divisor ? wk_cast(wk_div(window_sums(wk_widened(input), how), divisor), input->dtype)
                 : wk_resample(input, &how);
}

static wk_tensor *adaptive_avg_pool(wk_call *call) {
  static const int64_t last[WK_AXES] = {-1, -2, -3};
  wk_resampling how = {.dims = call->op->variant, .rule = WK_TAPS_MEAN};
  if (!adapt(&how.window, call)) return NULL;
  const wk_axis *axis = how.window.axis;
  if (axis[0].count == 1 && axis[1].count == 1 && axis[2].count == 1)
    return wk_mean(call->arg[0].tensor, ((wk_ints){last, how.dims}), true);
  return wk_resample(call->arg[0].tensor, &how);
}

/* As in PyTorch, a window that overhangs is scaled up as if it were whole, and a sum of 0 passes no gradient. */
static wk_tensor *lp_pool(wk_call *call) {
  wk_tensor *input = call->arg[0].tensor;
  double power = call->arg[1].real;
  wk_resampling how = {.dims = call->op->variant, .rule = WK_TAPS_MEAN};
  if (!slide(&how.window, call, call->arg + 2, WK_INTS(0), WK_INTS(1), call->arg[4].integer) ||
      !wk_check_floating(input))
    return NULL;
  if (power == 0 || !isfinite(power))
    return wk_fail_parameter("norm_type", WK_VALUE_ERROR,
                             "Expected a finite power other than 0" WK_HINT "max pooling is the limit at infinity");
  const wk_axis *axis = how.window.axis;
  double taps = (double)axis[0].kernel * (double)axis[1].kernel * (double)axis[2].kernel;
  wk_tensor *sums = wk_mul(wk_resample(wk_pow(wk_widened(input), power), &how), taps);
  return wk_cast(wk_pow(wk_masked_fill(sums, wk_eq(sums, 0), 0), 1 / power), input->dtype);
}

static bool unpooled_sizes(const wk_call *call, wk_dims *shape) {
  const wk_value *arg = call->arg;
  int dims = call->op->variant;
  wk_window window;
  wk_ints wanted = arg[5].ints;
  if (!wk_window_read(&window, (wk_window_arguments){dims, arg[2].ints, arg[3].ints, arg[4].ints, WK_INTS(1)}))
    return false;
  if (wk_given(arg[5]) && (wanted.count < dims || wanted.count > dims + 2))
    return wk_fail_parameter("output_size", WK_VALUE_ERROR, "Expected %d sizes or a whole shape but got %s", dims,
                             wk_ints_text(wanted));
  for (int d = 0; d < dims; d++) {
    const wk_axis *axis = wk_first_axis(&window, dims) + d;
    int64_t *size = &shape->at[shape->count - dims + d];
    int64_t usual = (*size - 1) * axis->stride + axis->kernel - 2 * axis->padding;
    *size = wanted.count ? wanted.at[wanted.count - dims + d] : usual;
    if (*size < 1 || *size <= usual - axis->stride || *size >= usual + axis->stride)
      return wk_fail_parameter("output_size", WK_VALUE_ERROR,
                               "Expected a size above 0 and within a stride of %" PRId64 " but got %" PRId64, usual,
                               *size);
  }
  return true;
}

static wk_tensor *max_unpool(wk_call *call) {
  wk_tensor *input = call->arg[0].tensor, *positions = call->arg[1].tensor;
  wk_dims shape = wk_dims_of(wk_shape(input));
  int dim = input->ndim - call->op->variant;
  if (!wk_check_image(input, call->op->variant) || !wk_check_shape(positions, wk_shape(input)) ||
      !unpooled_sizes(call, &shape))
    return NULL;
  wk_tensor *zeros = wk_flatten(wk_new_zeroed(wk_list(&shape), input->dtype, input->device), dim);
  return wk_view(WK_CALL_INPLACE(scatter, zeros, dim, wk_flatten(positions, dim), wk_flatten(input, dim)),
                 wk_list(&shape));
}

/* Graham's pseudo-random sequence. inputs {samples[planes, dims]}, which PyTorch orders width first in two dimensions.
 */
WK_KERNEL(place_windows, FLOAT, {
  const int64_t dims = k->in[0].sizes[k->in[0].ndim - 1], most = k->out[0].sizes[2], a = item % WK_AXES;
  const wk_axis *axis = (const wk_axis *)k->ints + a;
  const T sample = a < WK_AXES - dims ? 0 : ((const T *)k->in[0].data)[item / WK_AXES * dims + (dims == 2 ? 2 - a : a)];
  const int64_t last = axis->size - axis->kernel;
  const T step = axis->count > 1 ? (T)last / (T)(axis->count - 1) : 0;
  WK_EACH_LANE (j, axis->count) {
    const int64_t start = wk_to_int64(((T)j + sample) * step) - wk_to_int64(sample * step);
    ((int64_t *)k->out[0].data)[item * most + j] = j == axis->count - 1 ? last : wk_clamp_index(start, last);
  }
})

static bool fit_fractions(wk_window *window, const wk_call *call) {
  const wk_value *arg = call->arg;
  int dims = call->op->variant;
  wk_reals ratios = arg[3].reals;
  int64_t counts[WK_AXES];
  if (!wk_window_read(window, (wk_window_arguments){dims, arg[1].ints, WK_INTS(1), WK_INTS(0), WK_INTS(1)}))
    return false;
  if (wk_given(arg[2]) && !wk_read_spatial("output_size", arg[2].ints, dims, 1, counts)) return false;
  if (!wk_given(arg[2]) && ratios.count != 1 && ratios.count != dims)
    return wk_fail(WK_VALUE_ERROR, "Expected an output_size, or an output_ratio of one number or %d", dims);
  for (int d = 0; d < dims; d++) {
    wk_axis *axis = wk_first_axis(window, dims) + d;
    axis->size = wk_size(arg[0].tensor, d - dims);
    axis->count = wk_given(arg[2]) ? counts[d] : wk_to_int64((double)axis->size * ratios.at[ratios.count > 1 ? d : 0]);
    if (axis->count < 1 || axis->count > axis->size - axis->kernel + 1)
      return wk_fail_tensor(arg[0].tensor, WK_SHAPE_ERROR,
                            "Cannot place %" PRId64 " windows of %" PRId64 " in a size of %" PRId64, axis->count,
                            axis->kernel, axis->size);
  }
  return true;
}

static wk_tensor *fractional_max_pool(wk_call *call) {
  wk_tensor *input = call->arg[0].tensor, *samples = call->arg[5].tensor;
  int dims = call->op->variant;
  wk_window window;
  if (!wk_check_image(input, dims) || !wk_check_floating(input) || !fit_fractions(&window, call)) return NULL;
  wk_ints shape = WK_INTS(input->ndim == dims + 2 ? input->sizes[0] : 1, wk_size(input, -dims - 1), dims);
  if (!wk_check_shape(samples, shape) || !wk_check_floating(samples)) return NULL;
  if (samples == WK_NONE) samples = wk_draw_uniform(NULL, wk_tensor_new(shape, WK_FLOAT32, input->device), 0, 1);
  if (!samples) return NULL;
  int64_t planes = shape.at[0] * shape.at[1], most = 1;
  for (int a = 0; a < WK_AXES; a++) most = window.axis[a].count > most ? window.axis[a].count : most;
  wk_tensor *starts = wk_tensor_new(WK_INTS(planes, WK_AXES, most), WK_INT64, input->device);
  starts = WK_RUN_ITEMS(place_windows, .dtype = samples->dtype, .outputs = WK_TENSORS(starts),
                        .inputs = WK_TENSORS(wk_packed(wk_detach(samples))), .ints = wk_window_ints(&window),
                        .items = planes * WK_AXES, .lanes = most);
  return maxima(call, window, starts, call->arg[4].integer);
}

#define POOL(name, n, signature, text) ALIASED_POOL(name, n, "", signature, text)
#define ALIASED_POOL(name, n, alias, signature, text)                                                                  \
  WK_OPERATOR(name##n##d, "Tensor input, " signature, .names = "nn.functional." #name #n "d" alias, .run = (name),     \
              .variant = (n), .doc = (text))
#define SLIDING "ints kernel_size, ints stride=None, "
#define MAXIMA "bool return_indices=false -> Tensor output, Positions indices"

#define POOLS(n, space)                                                                                                \
  ALIASED_POOL(max_pool, n, " max_pool" #n "d",                                                                        \
               SLIDING "ints padding=0, ints dilation=1, bool ceil_mode=false, " MAXIMA,                               \
               "The largest element under a window that slides over " space "; if asked, with its flat position.")     \
  ALIASED_POOL(avg_pool, n, " avg_pool" #n "d",                                                                        \
               SLIDING "ints padding=0, bool ceil_mode=false, bool count_include_pad=true, int divisor_override=None", \
               "The mean under a window that slides over " space ".")                                                  \
  POOL(lp_pool, n, "float norm_type, " SLIDING "bool ceil_mode=false",                                                 \
       "The root of the sum of powers under a window that slides over " space ".")                                     \
  POOL(adaptive_max_pool, n, "ints output_size, " MAXIMA, "Shrinks " space " to a given size by taking maxima.")       \
  POOL(adaptive_avg_pool, n, "ints output_size", "Shrinks " space " to a given size by taking means.")                 \
  POOL(max_unpool, n, "Positions indices, " SLIDING "ints padding=0, ints output_size=None",                           \
       "Puts the maxima of " space " back in their positions, among zeros.")

POOLS(1, "the last dimension")
POOLS(2, "the last two dimensions")
POOLS(3, "the last three dimensions")

#define KEEPING(name, n, rest)                                                                                         \
  WK_OPERATOR(name##n##d_keeping, "Tensor input, List output_size" rest, .names = "nn.functional." #name #n "d",       \
              .run = (name), .variant = (n), .doc = "The same, where a size that is false stays as it is.")

KEEPING(adaptive_max_pool, 2, ", " MAXIMA)
KEEPING(adaptive_max_pool, 3, ", " MAXIMA)
KEEPING(adaptive_avg_pool, 2, "")
KEEPING(adaptive_avg_pool, 3, "")

#define FRACTIONAL                                                                                                     \
  "ints kernel_size, ints output_size=None, floats output_ratio=None, bool return_indices=false, "                     \
  "Tensor _random_samples=None -> Tensor output, Positions indices"

POOL(fractional_max_pool, 2, FRACTIONAL, "Maxima over the last two dimensions, under windows placed at random.")
POOL(fractional_max_pool, 3, FRACTIONAL, "Maxima over the last three dimensions, under windows placed at random.")
