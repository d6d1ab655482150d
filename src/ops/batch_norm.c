#include "core/scalar/channels.h"
#include "ops/reduction.h"

WK_FAMILY(batch_norm, "Normalising channels")

/* outputs {out, moments} or {out, moments, running mean, running variance}, inputs {in, weight, bias, mean, variance},
   ints {the four of core/scalar/channels.h, whether to update}, reals {eps, momentum}. Moments is [2, channels]: the
   mean and 1 / sqrt(variance + eps). They are measured unless the last two inputs give them. */
WK_KERNEL(channel_norm, VECTOR, {
  const wk_channels group = wk_channels_of(k, item);
  const T *x = (const T *)k->in[0].data, *weight = (const T *)k->in[1].data, *bias = (const T *)k->in[2].data;
  const int64_t first = group.first;
  double means[WK_MOST_CHANNELS], variances[WK_MOST_CHANNELS];
  T mean[WK_MOST_CHANNELS], rstd[WK_MOST_CHANNELS], scale[WK_MOST_CHANNELS], shift[WK_MOST_CHANNELS];
  if (k->in[3].data) {
    for (int64_t c = 0; c < group.count; c++) {
      mean[c] = ((const T *)k->in[3].data)[first + c];
      variances[c] = ((const T *)k->in[4].data)[first + c];
    }
  } else {
    const T *origin = x + first * group.inner;
    WK_CHANNEL_MEANS(means, group, x[base + i] - origin[c]);
    for (int64_t c = 0; c < group.count; c++) mean[c] = (T)(origin[c] + means[c]);
    WK_CHANNEL_MEANS(variances, group, (x[base + i] - mean[c]) * (x[base + i] - mean[c]));
  }
  for (int64_t c = 0; c < group.count; c++) {
    T spread = (T)(variances[c] + k->reals[0]);
    rstd[c] = spread == 0 ? 0 : 1 / sqrt(spread);
    scale[c] = weight ? weight[first + c] * rstd[c] : rstd[c];
    shift[c] = bias ? bias[first + c] : 0;
  }
  WK_CHANNEL_FILL((T *)k->out[0].data, group, (x[base + i] - mean[c]) * scale[c] + shift[c]);
  WK_EACH_LANE (c, group.count) {
    ((T *)k->out[1].data)[first + c] = mean[c];
    ((T *)k->out[1].data)[group.all + first + c] = rstd[c];
    if (!k->ints[4]) continue;
    T *running_mean = (T *)k->out[2].data + first + c, *running_variance = (T *)k->out[3].data + first + c;
    double momentum = k->reals[1], n = (double)(group.outer * group.inner);
    *running_mean = (T)((1 - momentum) * *running_mean + momentum * mean[c]);
    *running_variance = (T)((1 - momentum) * *running_variance + momentum * variances[c] * n / (n - 1));
  }
})

/* outputs {input's gradient, weight's, bias's}, inputs {in, grad, weight, moments}, ints {the four, training}. */
WK_KERNEL(channel_norm_gradient, VECTOR, {
  const wk_channels group = wk_channels_of(k, item);
  const T *x = (const T *)k->in[0].data, *grad = (const T *)k->in[1].data, *weight = (const T *)k->in[2].data;
  const T *mean = (const T *)k->in[3].data + group.first, *rstd = mean + group.all;
  double offsets[WK_MOST_CHANNELS], slopes[WK_MOST_CHANNELS], n = (double)(group.outer * group.inner);
  T offset[WK_MOST_CHANNELS], slope[WK_MOST_CHANNELS], scale[WK_MOST_CHANNELS];
  WK_CHANNEL_MEANS(offsets, group, grad[base + i]);
  WK_CHANNEL_MEANS(slopes, group, grad[base + i] * (x[base + i] - mean[c]));
  for (int64_t c = 0; c < group.count; c++) {
    offset[c] = (T)offsets[c];
    slope[c] = (T)(slopes[c] * rstd[c] * rstd[c]);
    scale[c] = weight ? weight[group.first + c] * rstd[c] : rstd[c];
  }
  T *out = (T *)k->out[0].data;
  if (k->ints[4])
    WK_CHANNEL_FILL(out, group, (grad[base + i] - offset[c] - (x[base + i] - mean[c]) * slope[c]) * scale[c]);
  else
    WK_CHANNEL_FILL(out, group, grad[base + i] * scale[c]);
  WK_EACH_LANE (c, group.count) {
    ((T *)k->out[1].data)[group.first + c] = (T)(slopes[c] * rstd[c] * n);
    ((T *)k->out[2].data)[group.first + c] = (T)(offsets[c] * n);
  }
})

enum { INPUT, RUNNING_MEAN, RUNNING_VAR, WEIGHT, BIAS, TRAINING, MOMENTUM, EPS };

/* How the kernels see an input. */
typedef struct layout {
  wk_memory_format format;
  wk_dtype dtype;
  int64_t outer, channels, inner, width;
} layout;

static layout layout_of(const wk_tensor *input) {
  wk_memory_format last = input->ndim == 4 ? WK_CHANNELS_LAST : WK_CHANNELS_LAST_3D;
  layout l = {WK_CONTIGUOUS_FORMAT,
              wk_dtypes[input->dtype].compute,
              input->sizes[0],
              input->sizes[1],
              wk_product(wk_shape(input), 2, input->ndim),
              1};
  if (!input->contiguous && (input->ndim == 4 || input->ndim == 5) && wk_has_format(input, last)) {
    l.format = last;
    l.outer *= l.inner;
    l.inner = 1;
  }
  if (l.inner == 1 && input->device.type == WK_CPU)
    l.width = l.channels > 64 ? WK_MOST_CHANNELS : l.channels > 32 ? 32 : 16;
  return l;
}

static wk_tensor *laid_out(wk_tensor *tensor, const layout *l) {
  tensor = wk_cast(tensor, l->dtype);
  return l->format == WK_CONTIGUOUS_FORMAT ? wk_packed(tensor) : wk_contiguous(tensor, l->format);
}

static wk_tensor *per_channel(wk_tensor *tensor, const layout *l) { return wk_packed(wk_cast(tensor, l->dtype)); }

static wk_tensor *run_channels(const wk_kernel *kernel, const layout *l, wk_tensors outputs, wk_tensors inputs,
                               bool flag, wk_reals reals) {
  return wk_run_items((wk_launch){.kernel = kernel,
                                  .dtype = l->dtype,
                                  .outputs = outputs,
                                  .inputs = inputs,
                                  .ints = WK_INTS(l->outer, l->channels, l->inner, l->width, flag),
                                  .reals = reals,
                                  .items = (l->channels + l->width - 1) / l->width,
                                  .lanes = l->inner > 1 ? l->inner : 0,
                                  .cost = l->outer * l->inner * l->width});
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
  wk_tensor *inputs[] = {laid_out(input, &l), per_channel(arg[WEIGHT].tensor, &l), per_channel(arg[BIAS].tensor, &l),
                         training ? WK_NONE : mean, training ? WK_NONE : variance};
  if (!run_channels(&channel_norm_kernel, &l, (wk_tensors){outputs, updates ? 4 : 2}, (wk_tensors){inputs, 5}, updates,
                    WK_REALS(arg[EPS].real, arg[MOMENTUM].real)))
    return NULL;
  if (updates && !(store_back(arg[RUNNING_MEAN].tensor, mean) && store_back(arg[RUNNING_VAR].tensor, variance)))
    return NULL;
  return wk_return(call, wk_cast(outputs[0], input->dtype), outputs[1]);
}

/* A vector of channels, in a shape that broadcasts against the input. */
static wk_tensor *along_channels(wk_tensor *vector, const wk_tensor *input) {
  wk_dims shape = {{input->sizes[1]}, input->ndim - 1};
  for (int d = 1; d < shape.count; d++) shape.at[d] = 1;
  return wk_reshape(vector, wk_list(&shape));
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
    standard.rstd = along_channels(wk_select(moments, 0, 1), input);
    standard.normal = wk_mul(wk_sub(input, along_channels(wk_select(moments, 0, 0), input)), standard.rstd);
  }
  if (argument == WEIGHT) return wk_sum(wk_mul(grad, standard.normal), wk_list(&dims));
  if (weight != WK_NONE) grad = wk_mul(grad, along_channels(weight, input));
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
    wk_tensors inputs =
        WK_TENSORS(laid_out(input, &l), laid_out(b->grad[0], &l), per_channel(b->arg[WEIGHT].tensor, &l), b->result[1]);
    if (!run_channels(&channel_norm_gradient_kernel, &l, (wk_tensors){b->memo, 3}, inputs, b->arg[TRAINING].integer,
                      WK_NO_CONSTANTS))
      return NULL;
  }
  return b->memo[argument == INPUT ? 0 : argument == WEIGHT ? 1 : 2];
}

#define STATISTICS                                                                                                     \
  "Tensor input, Tensor running_mean=None, Tensor running_var=None, Tensor weight=None, Tensor bias=None, "

WK_OPERATOR(measured_batch_norm,
            STATISTICS "bool training=false, float momentum=0.1, float eps=1e-5 -> Tensor out, Tensor moments",
            .names = "", .run = measured_batch_norm, .derivative = batch_norm_derivative,
            .saves = "input weight result",
            .doc = "Batch norm of an input that has been checked, and the moments that it used.")

/* Halves may have float32 parameters. */
static bool check_per_channel(const wk_tensor *vector, const wk_tensor *input) {
  return wk_check_shape(vector, WK_INTS(input->sizes[1])) &&
         (vector->dtype == wk_dtypes[input->dtype].compute || wk_check_dtype(vector, input->dtype));
}

/* `count` is how many values each statistic is measured from. */
static bool check_statistics(const wk_value *arg, int64_t count) {
  const wk_tensor *input = arg[INPUT].tensor;
  for (int i = RUNNING_MEAN; i <= BIAS; i++)
    if (!check_per_channel(arg[i].tensor, input)) return false;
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

static bool check_channels(const wk_tensor *input) {
  return wk_check_floating(input) && wk_check_ndim(input, 2, WK_MAX_DIMS);
}

static wk_tensor *with_affine(wk_tensor *x, wk_tensor *weight, wk_tensor *bias) {
  if (!x) return NULL;
  if (weight != WK_NONE && bias != WK_NONE)
    return wk_cast(WK_CALL(addcmul, along_channels(bias, x), x, along_channels(weight, x)), x->dtype);
  if (weight != WK_NONE) return wk_cast(wk_mul(x, along_channels(weight, x)), x->dtype);
  return bias == WK_NONE ? x : wk_cast(wk_add(x, along_channels(bias, x)), x->dtype);
}

static wk_tensor *batch_norm(wk_call *call) {
  const wk_value *arg = call->arg;
  wk_tensor *input = arg[INPUT].tensor;
  if (!check_channels(input) || !check_statistics(arg, input->sizes[0] * wk_product(wk_shape(input), 2, input->ndim)))
    return NULL;
  if (input->numel == 0) return with_affine(wk_clone(input), arg[WEIGHT].tensor, arg[BIAS].tensor);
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
  return running == WK_NONE ||
         wk_assign(running, wk_mean(wk_view(of_samples, WK_INTS(-1, running->numel)), WK_INTS(0)));
}

/* Each plane becomes a channel of a batch of one. */
static wk_tensor *instance_norm(wk_call *call) {
  const wk_value *arg = call->arg;
  wk_tensor *input = arg[INPUT].tensor, *repeated[BIAS + 1];
  if (!check_channels(input)) return NULL;
  if (!arg[TRAINING].integer || input->numel == 0) return batch_norm(call);
  int64_t plane = wk_product(wk_shape(input), 2, input->ndim);
  if (!check_statistics(arg, plane)) return NULL;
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

static wk_tensor *group_norm(wk_call *call) {
  wk_tensor *input = call->arg[0].tensor, *weight = call->arg[2].tensor, *bias = call->arg[3].tensor;
  int64_t groups = call->arg[1].integer;
  if (!check_channels(input) || !wk_check_at_least("num_groups", groups, 1)) return NULL;
  if (input->sizes[1] % groups)
    return wk_fail_tensor(input, WK_SHAPE_ERROR,
                          "Expected channels that divide into %" PRId64 " groups but got shape %s", groups,
                          wk_shape_text(input));
  if (!check_per_channel(weight, input) || !check_per_channel(bias, input)) return NULL;
  int64_t n = wk_product(wk_shape(input), 1, input->ndim) / groups;
  wk_tensor *rows = wk_reshape(wk_widened(input), WK_INTS(input->sizes[0], groups, n));
  wk_tensor *normal = WK_CALL(layer_norm, rows, WK_INTS(n), WK_NONE, WK_NONE, call->arg[4]);
  return wk_cast(with_affine(wk_view(normal, wk_shape(input)), weight, bias), input->dtype);
}

WK_OPERATOR(group_norm, "Tensor input, int num_groups, Tensor weight=None, Tensor bias=None, float eps=1e-5",
            .names = "group_norm nn.functional.group_norm", .run = group_norm,
            .doc = "Normalises each group of channels of each sample, then scales and shifts each channel.")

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
