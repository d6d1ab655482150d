#include "core/scalar/channels.h"
#include "core/tracer.h"
#include "ops/nn/normalization.h"
#include "ops/pointwise.h"

WK_FAMILY(batch_norm, "Normalising channels")

/* Both kernels have the ints of core/scalar/channels.h, then a flag, then whether this launch only stores the slabs'
   sums, as its one output. Their first input is those sums, once they are stored. */

/* outputs {out, moments} or, with the flag, {out, moments, running mean, running variance}, inputs {sums, in, weight,
   bias, mean, variance}, reals {eps, momentum}. Moments is [2, channels]: the mean and 1 / sqrt(variance + eps). They
   are measured unless the last two inputs give them. Each block is measured about its own mean, and the blocks are
   joined in double precision about the channel's first element, so a large offset does not cancel. */
WK_KERNEL(channel_norm, VECTOR, {
  const wk_channels group = wk_channels_of(k, item);
  const T *x = (const T *)k->in[1].data, *weight = (const T *)k->in[2].data, *bias = (const T *)k->in[3].data;
  const T *origin = x + group.first * group.inner;
  const int64_t first = group.first, measures = !k->in[4].data;
  T mean[WK_MOST_CHANNELS] = {0}, scale[WK_MOST_CHANNELS] = {0}, shift[WK_MOST_CHANNELS] = {0};
  T part[WK_MOST_CHANNELS] = {0}, rstd[WK_MOST_CHANNELS];
  double variance[WK_MOST_CHANNELS];
  wk_channel_sums sums;
  wk_load_slab_sums(&sums, group, (const double *)k->in[0].data);
  for (int64_t row = group.row; measures && !k->in[0].data && row < group.end;) {
    const wk_channels block = wk_channel_block(group, row);
    const T count = (T)((block.end - row) * group.inner);
    WK_CHANNEL_SUMS(part, block, x[base + i] - origin[c]);
    for (int64_t c = 0; c < group.count; c++) mean[c] = origin[c] + part[c] / count;
    WK_CHANNEL_SUMS(part, block, (x[base + i] - mean[c]) * (x[base + i] - mean[c]));
    for (int64_t c = 0; c < group.count; c++) {
      double gap = (double)mean[c] - origin[c];
      sums.first[c] += count * gap;
      sums.second[c] += part[c] + count * gap * gap;
    }
    row = block.end;
  }
  if (k->ints[6]) {
    wk_store_slab_sums(&sums, group, (double *)k->out[0].data);
    return;
  }
  for (int64_t c = 0; c < group.count; c++) {
    double gap = sums.first[c] / group.n;
    mean[c] = measures ? (T)(origin[c] + gap) : ((const T *)k->in[4].data)[first + c];
    variance[c] = measures ? fabs(sums.second[c] / group.n - gap * gap) : ((const T *)k->in[5].data)[first + c];
    T spread = (T)(variance[c] + k->reals[0]);
    rstd[c] = spread == 0 ? 0 : 1 / sqrt(spread);
    scale[c] = weight ? weight[first + c] * rstd[c] : rstd[c];
    shift[c] = bias ? bias[first + c] : 0;
  }
  T *out = (T *)k->out[0].data;
  WK_CHANNEL_FILL(out, group, (x[base + i] - mean[c]) * scale[c] + shift[c]);
  WK_EACH_LANE (c, group.slab ? 0 : group.count) {
    ((T *)k->out[1].data)[first + c] = mean[c];
    ((T *)k->out[1].data)[group.all + first + c] = rstd[c];
    if (!k->ints[5]) continue;
    T *running_mean = (T *)k->out[2].data + first + c, *running_variance = (T *)k->out[3].data + first + c;
    double momentum = k->reals[1];
    *running_mean = (T)((1 - momentum) * *running_mean + momentum * mean[c]);
    *running_variance = (T)((1 - momentum) * *running_variance + momentum * variance[c] * group.n / (group.n - 1));
  }
})

/* outputs {input's gradient, weight's, bias's}, inputs {sums, in, grad, weight, moments}. The flag is for training. */
WK_KERNEL(channel_norm_gradient, VECTOR, {
  const wk_channels group = wk_channels_of(k, item);
  const T *x = (const T *)k->in[1].data, *grad = (const T *)k->in[2].data, *weight = (const T *)k->in[3].data;
  const T *mean = (const T *)k->in[4].data + group.first, *rstd = mean + group.all;
  T offset[WK_MOST_CHANNELS] = {0}, slope[WK_MOST_CHANNELS] = {0}, scale[WK_MOST_CHANNELS] = {0};
  wk_channel_sums sums;
  wk_load_slab_sums(&sums, group, (const double *)k->in[0].data);
  for (int64_t row = group.row; !k->in[0].data && row < group.end;) {
    const wk_channels block = wk_channel_block(group, row);
    WK_CHANNEL_SUMS(offset, block, grad[base + i]);
    WK_CHANNEL_SUMS(slope, block, grad[base + i] * (x[base + i] - mean[c]));
    for (int64_t c = 0; c < group.count; c++) {
      sums.first[c] += offset[c];
      sums.second[c] += slope[c];
    }
    row = block.end;
  }
  if (k->ints[6]) {
    wk_store_slab_sums(&sums, group, (double *)k->out[0].data);
    return;
  }
  for (int64_t c = 0; c < group.count; c++) {
    offset[c] = (T)(sums.first[c] / group.n);
    slope[c] = (T)(sums.second[c] / group.n * rstd[c] * rstd[c]);
    scale[c] = weight ? weight[group.first + c] * rstd[c] : rstd[c];
  }
  T *out = (T *)k->out[0].data;
  if (k->ints[5])
    WK_CHANNEL_FILL(out, group, (grad[base + i] - offset[c] - (x[base + i] - mean[c]) * slope[c]) * scale[c]);
  else
    WK_CHANNEL_FILL(out, group, grad[base + i] * scale[c]);
  WK_EACH_LANE (c, group.slab ? 0 : group.count) {
    ((T *)k->out[1].data)[group.first + c] = (T)(sums.second[c] * rstd[c]);
    ((T *)k->out[2].data)[group.first + c] = (T)sums.first[c];
  }
})

enum { INPUT, RUNNING_MEAN, RUNNING_VAR, WEIGHT, BIAS, TRAINING, MOMENTUM, EPS };

/* How the kernels see an input. */
typedef struct layout {
  wk_memory_format format;
  wk_dtype dtype;
  int64_t outer, channels, inner, width, slabs;
} layout;

enum { SLAB_ELEMENTS = 32768, CPU_SLABS = 16, GPU_SLABS = 256, GPU_SLAB_ELEMENTS = 256 };

static layout layout_of(const wk_tensor *input) {
  wk_memory_format last = input->ndim == 4 ? WK_CHANNELS_LAST : WK_CHANNELS_LAST_3D;
  layout l = {WK_CONTIGUOUS_FORMAT,
              wk_dtypes[input->dtype].compute,
              input->sizes[0],
              input->sizes[1],
              wk_product(wk_shape(input), 2, input->ndim),
              1,
              1};
  if (!input->contiguous && (input->ndim == 4 || input->ndim == 5) && wk_has_format(input, last)) {
    l.format = last;
    l.outer *= l.inner;
    l.inner = 1;
  }
  if (l.inner == 1) l.width = wk_side_by_side(input, l.channels, WK_MOST_CHANNELS);
  /* The cpu has work enough for its threads in whole channels, unless they lie side by side. */
  if (input->device.type != WK_CPU)
    l.slabs = wk_clamped(wk_clamped(l.outer * l.inner / GPU_SLAB_ELEMENTS, 1, l.outer), 1, GPU_SLABS);
  else if (l.inner == 1)
    l.slabs = wk_clamped(l.outer * l.width / SLAB_ELEMENTS, 1, CPU_SLABS);
  return l;
}

static wk_tensor *laid_out(wk_tensor *tensor, const layout *l) {
  tensor = wk_cast(tensor, l->dtype);
  return l->format == WK_CONTIGUOUS_FORMAT ? wk_packed(tensor) : wk_contiguous(tensor, l->format);
}

static wk_tensor *per_channel(wk_tensor *tensor, const layout *l) { return wk_packed(wk_cast(tensor, l->dtype)); }

/* `launch` has the kernel, the reals and the tensors, with room for the slabs' sums at inputs[0]. */
static wk_tensor *run_channels(wk_launch launch, wk_tensor **inputs, const layout *l, bool flag, bool needs_sums) {
  int64_t ints[] = {l->outer, l->channels, l->inner, l->width, l->slabs, flag, false};
  launch.dtype = l->dtype;
  launch.ints = (wk_ints){ints, 7};
  launch.items = wk_pieces(l->channels, l->width) * l->slabs;
  launch.lanes = wk_summing_lanes(l->inner);
  launch.cost = l->outer / l->slabs * l->inner * l->width;
  if (needs_sums && l->slabs > 1 && inputs[1]) {
    wk_launch summing = launch;
    summing.outputs = WK_TENSORS(wk_tensor_new(WK_INTS(l->slabs, l->channels, 2), WK_FLOAT64, inputs[1]->device));
    ints[6] = true;
    inputs[0] = wk_run_items(summing);
    ints[6] = false;
  }
  return wk_run_items(launch);
}

static bool store_back(wk_tensor *to, wk_tensor *from) { return to == from || wk_assign(to, from); }

static wk_tensor *measured_batch_norm(wk_call *call) {
  const wk_value *arg = call->arg;
  wk_tensor *input = arg[INPUT].tensor;
  layout l = layout_of(input);
  bool training = arg[TRAINING].integer, updates = training && wk_given(arg[RUNNING_MEAN]);
  wk_tensor *mean = per_channel(arg[RUNNING_MEAN].tensor, &l), *variance = per_channel(arg[RUNNING_VAR].tensor, &l);
  wk_tensor *outputs[] = {wk_tensor_new_like(input, l.dtype, l.format),
                          wk_tensor_new(WK_INTS(2, l.channels), l.dtype, input->device), mean, variance};
  wk_tensor *inputs[] = {WK_NONE,
                         laid_out(input, &l),
                         per_channel(arg[WEIGHT].tensor, &l),
                         per_channel(arg[BIAS].tensor, &l),
                         training ? WK_NONE : mean,
                         training ? WK_NONE : variance};
  wk_launch launch = {.kernel = &channel_norm_kernel,
                      .outputs = {outputs, updates ? 4 : 2},
                      .inputs = {inputs, 6},
                      .reals = WK_REALS(arg[EPS].real, arg[MOMENTUM].real)};
  if (!run_channels(launch, inputs, &l, updates, training)) return NULL;
  if (updates && !(store_back(arg[RUNNING_MEAN].tensor, mean) && store_back(arg[RUNNING_VAR].tensor, variance)))
    return NULL;
  return wk_return(call, wk_cast(outputs[0], input->dtype), outputs[1]);
}

static wk_tensor *composed_gradient(const wk_backward *b, int argument) {
  wk_tensor *input = b->arg[INPUT].tensor, *weight = b->arg[WEIGHT].tensor, *grad = wk_widened(b->grad[0]);
  wk_dims dims = {{0}, 1};
  for (int d = 2; d < input->ndim; d++) dims.at[dims.count++] = d;
  if (argument == BIAS) return wk_sum(grad, wk_list(&dims));
  bool training = b->arg[TRAINING].integer;
  wk_standard standard;
  if (training) {
    standard = wk_standardize(input, wk_list(&dims), true, b->arg[EPS].real);
  } else {
    wk_tensor *moments = wk_tensor_alias(b->result[1]);
    standard.rstd = wk_along_channels(wk_select(moments, 0, 1), input);
    standard.normal = wk_mul(wk_sub(input, wk_along_channels(wk_select(moments, 0, 0), input)), standard.rstd);
  }
  if (argument == WEIGHT) return wk_sum(wk_mul(grad, standard.normal), wk_list(&dims));
  if (weight != WK_NONE) grad = wk_mul(grad, wk_along_channels(weight, input));
  return training ? wk_standardize_gradient(&standard, grad) : wk_mul(grad, standard.rstd);
}

static wk_tensor *batch_norm_derivative(wk_backward *b, int argument) {
  if (argument == RUNNING_MEAN || argument == RUNNING_VAR) return WK_NONE;
  if (wk_grad_enabled()) return composed_gradient(b, argument);
  if (!b->memo[0]) {
    wk_tensor *input = b->arg[INPUT].tensor;
    layout l = layout_of(input);
    b->memo[0] = wk_tensor_new_like(input, l.dtype, l.format);
    b->memo[1] = wk_tensor_new(WK_INTS(l.channels), l.dtype, input->device);
    b->memo[2] = wk_tensor_new(WK_INTS(l.channels), l.dtype, input->device);
    wk_tensor *inputs[] = {WK_NONE, laid_out(input, &l), laid_out(b->grad[0], &l),
                           per_channel(b->arg[WEIGHT].tensor, &l), b->result[1]};
    wk_launch launch = {.kernel = &channel_norm_gradient_kernel, .outputs = {b->memo, 3}, .inputs = {inputs, 5}};
    if (!run_channels(launch, inputs, &l, b->arg[TRAINING].integer, true)) return NULL;
  }
  return b->memo[argument == INPUT ? 0 : argument == WEIGHT ? 1 : 2];
}

#define STATISTICS                                                                                                     \
  "Tensor input, Tensor running_mean=None, Tensor running_var=None, Tensor weight=None, Tensor bias=None, "

WK_OPERATOR(measured_batch_norm,
            STATISTICS "bool training=false, float momentum=0.1, float eps=1e-5 -> Tensor out, Tensor moments",
            .names = "", .run = measured_batch_norm, .derivative = batch_norm_derivative,
            .saves = "input weight extras",
            .doc = "Batch norm of an input that has been checked, and the moments that it used.")

/* `count` is how many values each statistic is measured from. */
static bool check_statistics(const wk_value *arg, int64_t count) {
  const wk_tensor *input = arg[INPUT].tensor;
  for (int i = RUNNING_MEAN; i <= BIAS; i++) {
    const wk_tensor *vector = arg[i].tensor;
    if (vector != WK_NONE && vector->ndim == 1 && vector->numel != input->sizes[1])
      return wk_fail_tensor(vector, WK_SHAPE_ERROR,
                            "An input of shape %s has %" PRId64 " channels, but got %" PRId64 " values" WK_HINT
                            "channels are the second dimension, and num_features must be their number",
                            wk_shape_text(input), input->sizes[1], vector->numel);
    if (!wk_check_affine(vector, WK_INTS(input->sizes[1]), input)) return false;
  }
  bool has_mean = wk_given(arg[RUNNING_MEAN]);
  if (has_mean != wk_given(arg[RUNNING_VAR]) || (!has_mean && !arg[TRAINING].integer))
    return wk_fail_parameter(has_mean ? "running_var" : "running_mean", WK_VALUE_ERROR,
                             "Expected both running statistics" WK_HINT
                             "only when the input's own statistics are used may the two be left out");
  if (arg[TRAINING].integer && count == 1)
    return wk_fail_tensor(input, WK_VALUE_ERROR,
                          "Expected more than 1 value per channel when training, got input of shape %s" WK_HINT
                          "use a larger batch, or call the module's eval() first",
                          wk_shape_text(input));
  return arg[EPS].real >= 0 || wk_fail_parameter("eps", WK_VALUE_ERROR, "Expected a number that is not negative");
}

/* Nothing is computed, but the parameters still get their gradients of zero. */
static wk_tensor *of_no_elements(const wk_value *arg) {
  wk_tensor *out = wk_clone(arg[INPUT]);
  for (int i = WEIGHT; i <= BIAS; i++)
    if (wk_given(arg[i])) out = wk_add(out, wk_sum(arg[i]));
  return out;
}

WK_DERIVATIVE(affine, argument == 2 ? grad : wk_mul(grad, argument == 0 ? other : self))
WK_POINTWISE(affine, "Tensor self, Tensor scale, Tensor shift", FLOAT, (x * y + z), .derivative = affine_derivative,
             .saves = "self: scale; scale: self", .names = "", .doc = "self * scale + shift.")

/* In this form a compiler computes the scale and the shift once, and folds them into the layer before. */
static wk_tensor *as_affine(const wk_value *arg) {
  wk_tensor *input = arg[INPUT].tensor,
            *scale = wk_rsqrt(wk_add(wk_widened(wk_detach(arg[RUNNING_VAR].tensor)), arg[EPS].real));
  scale = wk_masked_fill(scale, WK_CALL(isinf, scale), 0);
  if (wk_given(arg[WEIGHT])) scale = wk_mul(scale, arg[WEIGHT]);
  /* The product saves the mean, which a call in training may update before backward. */
  wk_tensor *mean = wk_clone(wk_detach(arg[RUNNING_MEAN].tensor));
  wk_tensor *shift = wk_sub(wk_given(arg[BIAS]) ? arg[BIAS].tensor : wk_integer(0), wk_mul(mean, scale));
  return wk_cast(WK_CALL(affine, input, wk_along_channels(scale, input), wk_along_channels(shift, input)),
                 input->dtype);
}

static wk_tensor *batch_norm(wk_call *call) {
  const wk_value *arg = call->arg;
  wk_tensor *input = arg[INPUT].tensor;
  if (input->ndim == 1 && input->numel == 0) return wk_clone(input);
  if (!wk_check_channels(input) ||
      !check_statistics(arg, input->sizes[0] * wk_product(wk_shape(input), 2, input->ndim)))
    return NULL;
  if (input->numel == 0) return of_no_elements(arg);
  if (wk_tracing() && !arg[TRAINING].integer) return as_affine(arg);
  return wk_invoke_all(&wk_op_measured_batch_norm, (wk_values){arg, EPS + 1}).at[0].tensor;
}

WK_OPERATOR(
    batch_norm, STATISTICS "bool training=false, float momentum=0.1, float eps=1e-5",
    .names = "nn.functional.batch_norm", .run = batch_norm,
    .doc = "Normalises each channel by the running statistics, or in training by the batch's, which updates them.")

/* A copy of a vector of channels for each sample, end to end. */
static wk_tensor *for_each_sample(wk_tensor *vector, int64_t samples) {
  return vector == WK_NONE ? vector : wk_reshape(wk_clone(wk_expand(vector, WK_INTS(samples, -1))), WK_INTS(-1));
}

static bool store_average(wk_tensor *running, wk_tensor *of_samples) {
  return wk_assign(running, wk_mean(wk_view(of_samples, WK_INTS(-1, running->numel)), WK_INTS(0)));
}

/* Each plane becomes a channel of a batch of one. */
static wk_tensor *instance_norm(wk_call *call) {
  const wk_value *arg = call->arg;
  wk_tensor *input = arg[INPUT].tensor, *repeated[BIAS + 1];
  if (!wk_check_channels(input)) return NULL;
  if (!arg[TRAINING].integer || input->numel == 0) return batch_norm(call);
  int64_t plane = wk_product(wk_shape(input), 2, input->ndim);
  if (!check_statistics(arg, plane)) return NULL;
  if (!wk_given(arg[RUNNING_MEAN]))
    return WK_CALL(group_norm, input, input->sizes[1], arg[WEIGHT], arg[BIAS], arg[EPS]);
  for (int i = RUNNING_MEAN; i <= BIAS; i++) repeated[i] = for_each_sample(arg[i].tensor, input->sizes[0]);
  wk_tensor *out = WK_CALL(batch_norm, wk_reshape(input, WK_INTS(1, -1, plane)), repeated[RUNNING_MEAN],
                           repeated[RUNNING_VAR], repeated[WEIGHT], repeated[BIAS], true, arg[MOMENTUM], arg[EPS]);
  if (!out || !store_average(arg[RUNNING_MEAN].tensor, repeated[RUNNING_MEAN]) ||
      !store_average(arg[RUNNING_VAR].tensor, repeated[RUNNING_VAR]))
    return NULL;
  return wk_view(out, wk_shape(input));
}

WK_OPERATOR(instance_norm, STATISTICS "bool use_input_stats=true, float momentum=0.1, float eps=1e-5",
            .names = "nn.functional.instance_norm", .run = instance_norm,
            .doc = "Normalises each channel of each sample by its own statistics, or by the running ones.")

static wk_tensor *local_response_norm(wk_call *call) {
  wk_tensor *input = call->arg[0].tensor, *x = wk_widened(input);
  int64_t size = call->arg[1].integer;
  if (!x || !wk_check_floating(input) || !wk_check_ndim(input, 3, WK_MAX_DIMS) || !wk_check_at_least("size", size, 1))
    return NULL;
  if (input->numel == 0) return wk_clone(input);
  int64_t channels = input->sizes[1];
  int64_t before = size / 2 < channels ? size / 2 : channels,
          after = (size - 1) / 2 < channels ? (size - 1) / 2 : channels;
  wk_tensor *zeros = wk_expand(wk_new_zeroed(WK_NO_INTS, x->dtype, x->device), wk_shape(x));
  wk_tensor *padded =
      wk_cat(WK_TENSORS(wk_narrow(zeros, 1, 0, before), wk_square(x), wk_narrow(zeros, 1, 0, after)), 1);
  wk_tensor *energy = wk_sum(WK_CALL(unfold, padded, 1, before + after + 1, 1), WK_INTS(-1));
  wk_tensor *base = wk_add(wk_mul(energy, call->arg[2].real / (double)size), call->arg[4].real);
  return wk_cast(wk_div(x, wk_pow(base, call->arg[3].real)), input->dtype);
}

WK_OPERATOR(local_response_norm, "Tensor input, int size, float alpha=1e-4, float beta=0.75, float k=1",
            .names = "nn.functional.local_response_norm", .run = local_response_norm,
            .doc = "Divides by (k + alpha * the mean square of `size` neighbouring channels) ^ beta.")
