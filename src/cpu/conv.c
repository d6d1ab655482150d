/* The cpu's convolution routines: each becomes one or more forward problems. */
#include "cpu/conv.h"

#include "cpu/cpu.h"
#include "cpu/products.h"
#include "cpu/quantized.h"

static wk_images images_of(const wk_tensor *tensor) {
  if (!tensor->storage) return (wk_images){0};
  wk_images images = {wk_data(tensor), tensor->strides[0], tensor->strides[1], {0}};
  for (int d = 2; d < tensor->ndim; d++) images.strides[WK_AXES - tensor->ndim + d] = tensor->strides[d];
  return images;
}

static int64_t size_along(const wk_tensor *tensor, int axis) {
  int dim = tensor->ndim - WK_AXES + axis;
  return dim < 2 ? 1 : tensor->sizes[dim];
}

static wk_conv problem_of(const wk_launch *launch, const wk_tensor *in, const wk_tensor *weight, const wk_tensor *out) {
  const int64_t *ints = launch->ints.at;
  int64_t groups = ints[WK_CONV_GROUPS], width = weight->sizes[0] / groups;
  wk_conv conv = {.batch = in->sizes[0],
                  .groups = groups,
                  .depth = weight->sizes[1],
                  .width = width,
                  .in = images_of(in),
                  .out = images_of(out),
                  .weight = images_of(weight),
                  .weight_group_stride = width * weight->strides[0]};
  for (int a = 0; a < WK_AXES; a++)
    conv.axis[a] = (wk_axis){size_along(in, a),        size_along(out, a),        size_along(weight, a),
                             ints[WK_CONV_STRIDE + a], ints[WK_CONV_PADDING + a], ints[WK_CONV_DILATION + a]};
  if (launch->inputs.count > 2 && launch->inputs.at[2] != WK_NONE) {
    conv.bias = wk_data(launch->inputs.at[2]);
    conv.bias_stride = launch->inputs.at[2]->strides[0];
  }
  return conv;
}

/* With one tap and packed images a convolution is a matrix product as it stands, and needs no staging. */
static bool is_product(const wk_launch *launch, const wk_conv *conv) {
  for (const wk_axis *axis = conv->axis; axis < conv->axis + WK_AXES; axis++)
    if (axis->kernel != 1 || axis->stride != 1 || axis->padding) return false;
  const wk_tensor *out = launch->outputs.at[0], *addend = launch->inputs.at[3];
  return conv->groups == 1 && launch->inputs.at[0]->contiguous && out->contiguous && out->strides[1] >= WK_GEMM_PANEL &&
         (addend == WK_NONE || (addend->contiguous && !conv->bias));
}

/* The first `kept` dimensions, and the others as one. */
static wk_tensor *flattened(wk_tensor *tensor, int kept) {
  wk_tensor *flat = wk_tensor_alias(tensor);
  if (!flat) return NULL;
  flat->sizes[kept] = wk_product(wk_shape(tensor), kept, tensor->ndim);
  if (kept == 2 || kept == tensor->ndim) flat->strides[kept] = 1;
  flat->ndim = kept + 1;
  return wk_tensor_refresh(flat);
}

static bool multiply(const wk_launch *launch) {
  wk_tensor *const *inputs = launch->inputs.at;
  wk_scope scope = wk_scope_open();
  wk_tensor *out = flattened(launch->outputs.at[0], 2), *in = flattened(inputs[0], 2),
            *weight = flattened(inputs[1], 1);
  wk_tensor *addend = inputs[2] != WK_NONE   ? flattened(inputs[2], 1)
                      : inputs[3] != WK_NONE ? flattened(inputs[3], 2)
                                             : WK_NONE;
  bool done = out && in && weight && addend &&
              wk_cpu_matmul(&(wk_launch){.routine = WK_MATMUL,
                                         .dtype = WK_FLOAT32,
                                         .outputs = WK_TENSORS(out),
                                         .inputs = WK_TENSORS(weight, in, addend),
                                         .ints = WK_INTS(launch->ints.at[WK_CONV_ACTIVATION]),
                                         .reals = WK_REALS(1, 1)});
  wk_scope_close(scope, NULL);
  return done;
}

/* The weight may be of bfloat16, if the input is too, with its channels last. */
static bool convolve_forward(const wk_launch *launch) {
  wk_tensor *const *inputs = launch->inputs.at;
  wk_conv conv = problem_of(launch, inputs[0], inputs[1], launch->outputs.at[0]);
  if (inputs[1]->dtype == WK_BFLOAT16) {
    conv.paired = inputs[1];
    conv.depth /= 2;
    conv.in.batch_stride /= 2;
    for (int a = 0; a < WK_AXES; a++) conv.in.strides[a] /= 2;
  } else if (is_product(launch, &conv)) {
    return multiply(launch);
  }
  conv.addend = images_of(inputs[3]);
  conv.activation = (wk_activation)launch->ints.at[WK_CONV_ACTIVATION];
  return wk_conv_run(&conv, inputs[1]->storage);
}

static wk_tensor *copied(wk_tensor *to, wk_tensor *from) {
  return to && wk_cpu_copy(&(wk_launch){.outputs = WK_TENSORS(to), .inputs = WK_TENSORS(from)}) ? to : NULL;
}

static wk_tensor *widened(wk_tensor *tensor) {
  return tensor == WK_NONE ? tensor : copied(wk_tensor_new_like(tensor, WK_FLOAT32, WK_PRESERVE_FORMAT), tensor);
}

static wk_tensor *with_channels_last(wk_tensor *images) {
  wk_dims strides = {{0, 1}, images->ndim};
  strides.at[0] = images->sizes[1];
  for (int d = images->ndim - 1; d > 1; strides.at[0] *= images->sizes[d--]) strides.at[d] = strides.at[0];
  if (wk_ints_equal(wk_strides(images), wk_list(&strides)) && (uintptr_t)wk_data(images) % 4 == 0) return images;
  return copied(wk_tensor_new_strided(wk_shape(images), wk_list(&strides), images->dtype, images->device), images);
}

static bool convolve_bfloat16(wk_launch launch) {
  wk_tensor *const *given = launch.inputs.at, *out = launch.outputs.at[0];
  bool pairs = given[1]->sizes[1] % 2 == 0 && given[1]->sizes[1] > 2;
  wk_scope scope = wk_scope_open();
  wk_tensor *in = pairs ? with_channels_last(given[0]) : widened(given[0]),
            *weight = pairs ? given[1] : widened(given[1]);
  wk_tensor *bias = widened(given[2]), *addend = widened(given[3]);
  wk_tensor *sums = wk_tensor_new_like(out, WK_FLOAT32, WK_PRESERVE_FORMAT);
  launch.outputs = WK_TENSORS(sums);
  launch.inputs = WK_TENSORS(in, weight, bias, addend);
  bool done = in && weight && bias && addend && sums && convolve_forward(&launch) && copied(out, sums);
  wk_scope_close(scope, NULL);
  return done;
}

bool wk_cpu_convolution(const wk_launch *launch) {
  return launch->dtype == WK_BFLOAT16 ? convolve_bfloat16(*launch) : convolve_forward(launch);
}

bool wk_cpu_quantized_convolution(const wk_launch *launch) {
  wk_tensor *const *inputs = launch->inputs.at;
  const wk_tensor *out = launch->outputs.at[0], *blocks = inputs[1], *gains = inputs[4];
  const int64_t channels = inputs[0]->sizes[1], *taps = launch->ints.at + WK_CONV_INTS;
  const wk_tensor weight = {
      .ndim = 2 + WK_AXES,
      .sizes = {out->sizes[1], wk_pieces(channels, WK_GROUP) * WK_ROUNDED_FLOATS, taps[0], taps[1], taps[2]}};
  wk_conv conv = problem_of(launch, inputs[0], &weight, out);
  conv.addend = images_of(inputs[3]);
  conv.activation = (wk_activation)launch->ints.at[WK_CONV_ACTIVATION];
  conv.quantized = (struct wk_conv_quantized){wk_data(blocks), gains == WK_NONE ? NULL : wk_data(gains), channels,
                                              wk_block_bits(blocks->sizes[2])};
  return wk_conv_run_quantized(&conv);
}

/* The elements that are `phase` past a multiple of the stride are reached by evenly spaced taps. Taken in reverse,
   those make a convolution of the output's gradient with a stride of 1. False if no tap reaches them. */
static bool take_phase(wk_conv *back, int a, wk_axis forward, int64_t phase) {
  int64_t divisor = wk_common_divisor(forward.stride, forward.dilation), spacing = forward.stride / divisor;
  int64_t last = forward.kernel - 1;
  while (last >= 0 && (phase + forward.padding - last * forward.dilation) % forward.stride) last--;
  if (last < 0) return false;
  back->axis[a] = (wk_axis){.size = forward.count,
                            .count = wk_pieces(forward.size - phase, forward.stride),
                            .kernel = last / spacing + 1,
                            .stride = 1,
                            .padding = (last * forward.dilation - phase - forward.padding) / forward.stride,
                            .dilation = forward.dilation / divisor};
  back->weight.data += last * back->weight.strides[a];
  back->weight.strides[a] *= -spacing;
  back->out.data += phase * back->out.strides[a];
  back->out.strides[a] *= forward.stride;
  return true;
}

static bool convolve_phases(const wk_conv *back, const wk_conv *forward, int a, wk_storage *weights) {
  if (a == WK_AXES) return wk_conv_run(back, weights);
  for (int64_t phase = 0; phase < wk_least(forward->axis[a].stride, forward->axis[a].size); phase++) {
    wk_conv part = *back;
    if (take_phase(&part, a, forward->axis[a], phase) && !convolve_phases(&part, forward, a + 1, weights)) return false;
  }
  return true;
}

/* Elements that no tap reaches are left with the bias, or 0. */
static bool fill_gaps(const wk_launch *launch, const wk_conv *forward) {
  bool has_gaps = false;
  for (const wk_axis *axis = forward->axis; axis < forward->axis + WK_AXES; axis++)
    has_gaps |= axis->kernel < axis->stride || wk_common_divisor(axis->stride, axis->dilation) > 1;
  if (!has_gaps) return true;
  wk_tensor *out = launch->outputs.at[0], *bias = launch->inputs.at[2];
  wk_scope scope = wk_scope_open();
  wk_tensor *fill = bias == WK_NONE ? wk_tensor_new(WK_INTS(1), WK_FLOAT32, out->device) : wk_tensor_alias(bias);
  if (fill && bias == WK_NONE) *(float *)wk_data(fill) = 0;
  while (fill && fill->ndim < out->ndim - 1) fill->strides[fill->ndim] = 1, fill->sizes[fill->ndim++] = 1;
  bool done = fill && copied(out, wk_tensor_refresh(fill));
  wk_scope_close(scope, NULL);
  return done;
}

bool wk_cpu_convolution_input_grad(const wk_launch *launch) {
  const wk_tensor *weight = launch->inputs.at[1];
  wk_conv forward = problem_of(launch, launch->outputs.at[0], weight, launch->inputs.at[0]), back = forward;
  back.in = forward.out;
  back.out = forward.in;
  back.depth = forward.width;
  back.width = forward.depth;
  back.weight.batch_stride = forward.weight.channel_stride;
  back.weight.channel_stride = forward.weight.batch_stride;
  return fill_gaps(launch, &forward) && convolve_phases(&back, &forward, 0, weight->storage);
}

bool wk_cpu_convolution_weight_grad(const wk_launch *launch) {
  wk_conv problem = problem_of(launch, launch->inputs.at[0], launch->outputs.at[0], launch->inputs.at[1]);
  return wk_conv_run_weight_grad(&problem);
}
