/* Sampling an image at arbitrary points. Each point becomes a few weighted taps, which then serve every channel. */
#include "core/scalar/grid.h"
#include "cpu/kernel.h"
#include "ops/functions.h"
#include "ops/images/window.h"
#include "ops/support.h"

WK_FAMILY(grid, "Sampling on a grid")

/* The ints of find_taps. Sizes and orders are the width's first, as a grid's coordinates are. */
enum { DIMS, TAPS, PADDING, ALIGN_CORNERS, SIZES, ORDERS = SIZES + WK_AXES, SAMPLER_INTS = ORDERS + WK_AXES };

/* outputs {weights, offsets}, both [batch, points, taps], inputs {grid}. An offset is -1 outside the image. */
WK_KERNEL(find_taps, VECTOR, {
  const int64_t dims = k->ints[0], taps = k->ints[1], *sizes = k->ints + 4, *orders = sizes + WK_AXES;
  const bool align_corners = k->ints[3];
  T *weights = (T *)k->out[0].data + item * k->out[0].sizes[2];
  int64_t *offsets = (int64_t *)k->out[1].data + item * k->out[0].sizes[2];
  weights[0] = 1;
  offsets[0] = 0;
  for (int64_t d = 0, count = 1, stride = 1; d < dims; count *= taps, stride *= sizes[d++]) {
    const T half = (T)(sizes[d] - align_corners) / 2, from_edge = ((const T *)k->in[0].data)[item * dims + d] + 1;
    const wk_coordinate place = {from_edge * half - (T)(align_corners ? 0 : 0.5), half};
    wk_neighbours near;
    /* Constants make the usual case straight-line code. */
    if (taps == 2 && !orders[d])
      wk_find_neighbours(&near, place, sizes[d], 2, k->ints[2], align_corners, 0);
    else
      wk_find_neighbours(&near, place, sizes[d], taps, k->ints[2], align_corners, orders[d]);
    for (int64_t i = 0; i < count; i++) {
      const T weight = weights[i];
      const int64_t offset = offsets[i];
      for (int64_t t = 0; t < taps; t++) {
        weights[t * count + i] = weight * (T)near.weight[t];
        offsets[t * count + i] = (offset + near.at[t] * stride) | (near.at[t] | offset) >> 63;
      }
    }
  }
})

static wk_tensor *grid_taps(wk_call *call) {
  wk_tensor *grid = call->arg[0].tensor;
  const int64_t *sampler = call->arg[1].ints.at;
  int64_t taps = sampler[TAPS] * sampler[TAPS] * (sampler[DIMS] == 3 ? sampler[TAPS] : 1);
  wk_ints shape = WK_INTS(grid->sizes[0], wk_product(wk_shape(grid), 1, grid->ndim - 1), taps);
  wk_tensor *weights = wk_tensor_new(shape, grid->dtype, grid->device);
  wk_tensor *offsets = wk_tensor_new(shape, WK_INT64, grid->device);
  return wk_return(call,
                   WK_RUN_ITEMS(find_taps, .dtype = grid->dtype, .outputs = WK_TENSORS(weights, offsets),
                                .inputs = WK_TENSORS(wk_packed(grid)), .ints = call->arg[1].ints,
                                .items = shape.at[0] * shape.at[1], .cost = 16 * taps),
                   offsets);
}

static wk_tensor *grid_taps_derivative(wk_backward *b, WK_UNUSED int argument) {
  wk_tensor *grid = b->arg[0].tensor, *parts[WK_AXES];
  int dims = (int)wk_size(grid, -1);
  for (int d = 0; d < dims; d++) {
    wk_dims sampler = wk_dims_of(b->arg[1].ints);
    sampler.at[ORDERS + d]++;
    parts[d] = wk_sum(wk_mul(b->grad[0], WK_CALL_ALL(grid_taps, grid, wk_list(&sampler)).at[0].tensor), -1);
  }
  return wk_reshape(wk_stack(((wk_tensors){parts, dims}), -1), wk_shape(grid));
}
WK_OPERATOR(grid_taps, "Tensor grid, ints sampler -> Tensor weights, Tensor offsets", .names = "", .run = grid_taps,
            .derivative = grid_taps_derivative, .saves = "grid", .doc = "The weighted elements around each point.")

/* The form sum(samples[n, c, p] * weights[n, p, t] * image[n, c, offsets[n, p, t]]) is linear in each of three
   operands. These kernels give its gradient in one from the others, with inputs {samples, weights, image, offsets}. */
enum { SAMPLES, WEIGHTS, IMAGE, OFFSETS, SIZE };

/* An item is a bundle of channels. Here alone the image has its channels last, so that a tap is one load for all. */
WK_KERNEL(gather_samples, VECTOR, {
  const int64_t points = k->in[3].sizes[1], taps = k->in[3].sizes[2], count = k->ints[0], n = item / wk_bundles(count);
  const wk_bundle channels = wk_bundle_at(item % wk_bundles(count), count);
  const T *image = (const T *)k->in[2].data + n * count * k->ints[1] + channels.first;
  const T *weights = (const T *)k->in[1].data + n * points * taps;
  const int64_t *offsets = (const int64_t *)k->in[3].data + n * points * taps;
  T *samples = (T *)k->out[0].data + (n * count + channels.first) * points;
  WK_EACH_LANE (p, channels.step ? points : 0) {
    T sums[WK_BUNDLE] = {0};
    for (int64_t t = p * taps; t < (p + 1) * taps; t++) {
      if (offsets[t] < 0) continue;
      const T weight = weights[t], *in = image + offsets[t] * count;
      WK_EACH_MEMBER (m) sums[m] += weight * in[m];
    }
    WK_EACH_MEMBER (m) samples[m * points + p] = sums[m];
  }
  WK_EACH_LANE (p, channels.step ? 0 : points) {
    T sum = 0;
    for (int64_t t = p * taps; t < (p + 1) * taps; t++)
      if (offsets[t] >= 0) sum += weights[t] * image[offsets[t] * count];
    samples[p] = sum;
  }
})

/* An item is a channel, and its lanes collide only on a GPU, where the addition is atomic. */
WK_KERNEL(spread_samples, FLOAT, {
  const int64_t points = k->in[3].sizes[1], taps = k->in[3].sizes[2], first = item / k->ints[0] * points * taps;
  const T *samples = (const T *)k->in[0].data + item * points, *weights = (const T *)k->in[1].data + first;
  const int64_t *offsets = (const int64_t *)k->in[3].data + first;
  T *image = (T *)k->out[0].data + item * k->ints[1];
  WK_EACH_LANE (p, points) {
    for (int64_t t = p * taps; t < (p + 1) * taps; t++)
      if (offsets[t] >= 0) wk_atomic_add(image + offsets[t], weights[t] * samples[p]);
  }
})

/* An item is a tap of a point. */
WK_KERNEL(weigh_samples, FLOAT, {
  const int64_t points = k->in[3].sizes[1], point = item / k->in[3].sizes[2], n = point / points;
  const int64_t channels = k->ints[0], size = k->ints[1], offset = ((const int64_t *)k->in[3].data)[item];
  const T *samples = (const T *)k->in[0].data + n * (channels - 1) * points + point;
  const T *image = (const T *)k->in[2].data + n * channels * size;
  T sum = 0;
  for (int64_t c = 0; c < channels && offset >= 0; c++) sum += samples[c * points] * image[c * size + offset];
  ((T *)k->out[0].data)[item] = sum;
})

/* Gives whichever of the three operands is absent. */
static wk_tensor *blend(wk_call *call) {
  const wk_value *arg = call->arg;
  wk_tensor *offsets = arg[OFFSETS].tensor, *planes = arg[wk_given(arg[IMAGE]) ? IMAGE : SAMPLES].tensor;
  int64_t batch = planes->sizes[0], channels = planes->sizes[1], points = offsets->sizes[1], size = arg[SIZE].integer;
  wk_tensor *out, *image = wk_given(arg[SAMPLES]) ? arg[IMAGE].tensor : wk_transpose(arg[IMAGE], 1, 2);
  wk_launch launch = {
      .dtype = planes->dtype,
      .inputs = WK_TENSORS(wk_packed(arg[SAMPLES].tensor), wk_packed(arg[WEIGHTS].tensor), wk_packed(image), offsets),
      .ints = WK_INTS(channels, size),
      .items = batch * channels,
      .lanes = points,
      .cost = 2 * points * offsets->sizes[2]};
  if (!wk_given(arg[SAMPLES])) {
    launch.kernel = &gather_samples_kernel;
    launch.items = batch * wk_bundles(channels);
    launch.cost *= 4;
    out = wk_tensor_new(WK_INTS(batch, channels, points), planes->dtype, planes->device);
  } else if (!wk_given(arg[IMAGE])) {
    launch.kernel = &spread_samples_kernel;
    out = wk_new_zeroed(WK_INTS(batch, channels, size), planes->dtype, planes->device);
  } else {
    launch.kernel = &weigh_samples_kernel;
    launch.items = offsets->numel;
    launch.lanes = 0;
    launch.cost = 2 * channels;
    out = wk_tensor_new(wk_shape(offsets), planes->dtype, planes->device);
  }
  launch.outputs = WK_TENSORS(out);
  return wk_run_items(launch);
}

/* The result's gradient takes the absent operand's place, and the operand asked about leaves its own. */
static wk_tensor *blend_derivative(wk_backward *b, int argument) {
  wk_tensor *operands[OFFSETS];
  for (int i = 0; i < OFFSETS; i++)
    operands[i] = i == argument ? WK_NONE : wk_given(b->arg[i]) ? b->arg[i].tensor : b->grad[0];
  return WK_CALL(blend, operands[SAMPLES], operands[WEIGHTS], operands[IMAGE], b->arg[OFFSETS], b->arg[SIZE]);
}
WK_OPERATOR(blend, "Tensor samples=None, Tensor weights=None, Tensor image=None, Tensor offsets, int size", .names = "",
            .run = blend, .derivative = blend_derivative,
            .saves = "samples: weights image offsets; weights: samples image offsets; image: samples weights offsets",
            .doc = "Samples an image with weighted taps, or gives one of that map's adjoints.")

static bool check_grid(const wk_tensor *input, const wk_tensor *grid) {
  int dims = input->ndim - 2;
  if (!wk_check_ndim(input, 4, 5) || !wk_check_image(input, dims) || !wk_check_floating(input) ||
      !wk_check_dtype(grid, input->dtype))
    return false;
  if (grid->ndim == input->ndim && grid->sizes[0] == input->sizes[0] && wk_size(grid, -1) == dims) return true;
  return wk_fail_tensor(grid, WK_SHAPE_ERROR, "Expected a grid of shape {%" PRId64 ", %sheight, width, %d} but got %s",
                        input->sizes[0], dims == 3 ? "depth, " : "", dims, wk_shape_text(grid));
}

static wk_tensor *grid_sample(wk_call *call) {
  static const int64_t taps_of_mode[] = {2, 1, 4};
  wk_tensor *input = call->arg[0].tensor, *grid = call->arg[1].tensor;
  if (!check_grid(input, grid)) return NULL;
  int dims = input->ndim - 2;
  int64_t sampler[SAMPLER_INTS] = {dims, taps_of_mode[call->arg[2].integer], call->arg[3].integer,
                                   call->arg[4].integer};
  wk_dims shape = wk_dims_of(wk_shape(input));
  for (int d = 0; d < dims; d++) {
    sampler[SIZES + d] = wk_size(input, -1 - d);
    shape.at[2 + d] = grid->sizes[1 + d];
  }
  wk_results taps = WK_CALL_ALL(grid_taps, wk_widened(grid), ((wk_ints){sampler, SAMPLER_INTS}));
  if (!taps.ok) return NULL;
  /* If flattening has to copy, it may as well put the channels last. */
  wk_tensor *image = wk_widened(input);
  image = input->contiguous ? wk_flatten(image, 2) : wk_transpose(wk_flatten(wk_movedim(image, 1, -1), 1, -2), 1, 2);
  wk_tensor *samples =
      WK_CALL(blend, WK_NONE, taps.at[0], image, taps.at[1], wk_product(wk_shape(input), 2, input->ndim));
  return wk_cast(wk_view(samples, wk_list(&shape)), input->dtype);
}
WK_OPERATOR(grid_sample,
            "Tensor input, Tensor grid, {bilinear|nearest|bicubic} mode=bilinear, "
            "{zeros|border|reflection} padding_mode=zeros, bool align_corners=false",
            .names = "nn.functional.grid_sample", .run = grid_sample, .autocast = WK_FULL,
            .doc = "Samples an image at a grid's points, whose x, y and z run from -1 to 1 across it.")

/* outputs {points[space..., dims + 1]}, ints {align_corners}: each element's centre as x, y, z and then 1. */
WK_KERNEL(centre_points, FLOAT, {
  const int64_t dims = k->out[0].ndim - 1;
  T *point = (T *)k->out[0].data + item * (dims + 1);
  for (int64_t d = 0, rest = item; d < dims; rest /= k->out[0].sizes[dims - ++d]) {
    const int64_t size = k->out[0].sizes[dims - 1 - d];
    point[d] = size > 1 ? (T)(2 * (rest % size) + 1 - size) / (T)(size - k->ints[0]) : 0;
  }
  point[dims] = 1;
})

static wk_tensor *affine_grid(wk_call *call) {
  wk_tensor *theta = call->arg[0].tensor;
  wk_ints size = call->arg[1].ints;
  int dims = size.count - 2;
  if (dims != 2 && dims != 3)
    return wk_fail_parameter("size", WK_VALUE_ERROR, "Expected the 4 or 5 sizes of a batch of images but got %s",
                             wk_ints_text(size));
  wk_dims shape = {.count = size.count};
  if (!wk_read_spatial("size", size, size.count, 1, shape.at) || !wk_check_floating(theta) ||
      !wk_check_shape(theta, WK_INTS(size.at[0], dims, dims + 1)))
    return NULL;
  for (int d = 1; d <= dims; d++) shape.at[d] = size.at[d + 1];
  shape.at[dims + 1] = dims + 1;
  wk_tensor *points = wk_tensor_new((wk_ints){shape.at + 1, dims + 1}, theta->dtype, theta->device);
  if (!points || !WK_RUN_ITEMS(centre_points, .dtype = theta->dtype, .outputs = WK_TENSORS(points),
                               .ints = WK_INTS(call->arg[2].integer), .items = points->numel / (dims + 1), .cost = 16))
    return NULL;
  shape.at[dims + 1] = dims;
  return wk_reshape(wk_matmul(wk_flatten(points, 0, -2), wk_transpose(theta, 1, 2)), wk_list(&shape));
}
WK_OPERATOR(affine_grid, "Tensor theta, ints size, bool align_corners=false", .names = "nn.functional.affine_grid",
            .run = affine_grid, .doc = "The grid with which grid_sample applies a batch of affine transforms.")
