#include "core/scalar/fold.h"
#include "ops/nn/normalization.h"

WK_FAMILY(group_norm, "Normalising groups of channels")

/* In both kernels an item is one group of one sample, tensors are packed, ints are {groups, channels in a group,
   elements in a channel} and reals are {eps}. */

/* outputs {out}, inputs {in, weight, bias} */
WK_KERNEL(group_norm, VECTOR, {
  const int64_t channels = k->ints[1], plane = k->ints[2], n = channels * plane, first = item % k->ints[0] * channels;
  const T *x = (const T *)k->in[0].data + item * n, *weight = (const T *)k->in[1].data,
          *bias = (const T *)k->in[2].data;
  T *out = (T *)k->out[0].data + item * n, mean = 0, rstd = 0;
  WK_ROW_MOMENTS(mean, rstd, x, n, true, k->reals[0]);
  for (int64_t c = first; c < first + channels; c++, x += plane, out += plane) {
    const T scale = weight ? weight[c] * rstd : rstd, shift = bias ? bias[c] : 0;
    WK_EACH_VECTOR_LANE (i, plane) out[i] = (x[i] - mean) * scale + shift;
  }
})

/* outputs {input's gradient, weight's, bias's}, inputs {in, weight, grad}. The parameters have a row for each sample.
 */
WK_KERNEL(group_norm_gradient, VECTOR, {
  const int64_t channels = k->ints[1], plane = k->ints[2], n = channels * plane, first = item % k->ints[0] * channels;
  const T *x = (const T *)k->in[0].data + item * n, *weight = (const T *)k->in[1].data;
  const T *grad = (const T *)k->in[2].data + item * n;
  T *out = (T *)k->out[0].data + item * n, mean = 0, rstd = 0, offset = 0, slope = 0;
  WK_ROW_MOMENTS(mean, rstd, x, n, true, k->reals[0]);
  for (int64_t c = 0; c < channels; c++) {
    T gain = weight ? weight[first + c] : 1, sum = 0, product = 0;
    WK_SUM_OVER(sum, i, plane, grad[c * plane + i]);
    WK_SUM_OVER(product, i, plane, grad[c * plane + i] * (x[c * plane + i] - mean));
    offset += gain * sum;
    slope += gain * product;
    WK_EACH_LANE (lane, 1) {
      ((T *)k->out[1].data)[item * channels + c] = product * rstd;
      ((T *)k->out[2].data)[item * channels + c] = sum;
    }
  }
  offset /= (T)n;
  slope *= rstd * rstd / (T)n;
  for (int64_t c = first; c < first + channels; c++, x += plane, grad += plane, out += plane) {
    const T gain = weight ? weight[c] : 1;
    WK_EACH_VECTOR_LANE (i, plane) out[i] = (grad[i] * gain - offset - (x[i] - mean) * slope) * rstd;
  }
})

enum { INPUT, GROUPS, WEIGHT, BIAS, EPS };

static wk_dtype precision(const wk_value *arg) { return wk_dtypes[arg[INPUT].tensor->dtype].compute; }

static wk_tensor *run_groups(const wk_kernel *kernel, const wk_value *arg, wk_tensors outputs, wk_tensor *third) {
  wk_tensor *input = arg[INPUT].tensor, *inputs[] = {input, arg[WEIGHT].tensor, third};
  int64_t groups = arg[GROUPS].integer, channels = input->sizes[1] / groups;
  int64_t plane = wk_product(wk_shape(input), 2, input->ndim);
  for (int i = 0; i < 3; i++) inputs[i] = wk_packed(wk_cast(inputs[i], precision(arg)));
  return wk_run_items((wk_launch){.kernel = kernel,
                                  .dtype = precision(arg),
                                  .outputs = outputs,
                                  .inputs = {inputs, 3},
                                  .ints = WK_INTS(groups, channels, plane),
                                  .reals = WK_REALS(arg[EPS].real),
                                  .items = input->sizes[0] * groups,
                                  .lanes = wk_summing_lanes(plane),
                                  .cost = channels * plane});
}

static wk_tensor *group_norm(wk_call *call) {
  const wk_value *arg = call->arg;
  wk_tensor *input = arg[INPUT].tensor;
  if (!wk_check_channels(input) || !wk_check_at_least("num_groups", arg[GROUPS].integer, 1)) return NULL;
  wk_ints channels = WK_INTS(input->sizes[1]);
  if (channels.at[0] % arg[GROUPS].integer)
    return wk_fail_tensor(input, WK_SHAPE_ERROR,
                          "Expected channels that divide into %" PRId64 " groups but got shape %s", arg[GROUPS].integer,
                          wk_shape_text(input));
  if (!wk_check_affine(arg[WEIGHT].tensor, channels, input) || !wk_check_affine(arg[BIAS].tensor, channels, input))
    return NULL;
  wk_tensor *out = wk_tensor_new(wk_shape(input), precision(arg), input->device);
  if (input->numel) out = run_groups(&group_norm_kernel, arg, WK_TENSORS(out), arg[BIAS].tensor);
  return wk_cast(out, input->dtype);
}

static wk_tensor *composed_gradient(const wk_backward *b, int argument) {
  wk_tensor *input = b->arg[INPUT].tensor, *weight = b->arg[WEIGHT].tensor, *grad = wk_widened(b->grad[0]);
  wk_ints groups = WK_INTS(input->sizes[0], b->arg[GROUPS].integer, -1);
  wk_ints planes = WK_INTS(input->sizes[0], input->sizes[1], -1);
  if (argument == BIAS) return wk_sum(wk_reshape(grad, planes), WK_INTS(2));
  wk_ints last = WK_INTS(2);
  wk_standard standard = wk_standardize(wk_reshape(input, groups), last, true, b->arg[EPS].real);
  if (argument == WEIGHT) return wk_sum(wk_mul(wk_reshape(grad, planes), wk_reshape(standard.normal, planes)), last);
  if (weight != WK_NONE) grad = wk_mul(grad, wk_along_channels(weight, input));
  return wk_reshape(wk_standardize_gradient(&standard, wk_reshape(grad, groups)), wk_shape(input));
}

/* The engine sums the parameters' gradients over the samples. */
static wk_tensor *group_norm_derivative(wk_backward *b, int argument) {
  wk_tensor *input = b->arg[INPUT].tensor;
  if (input->numel == 0) return wk_zeros_shaped(b->arg[argument].tensor);
  if (wk_grad_enabled()) return composed_gradient(b, argument);
  if (!b->memo[INPUT]) {
    for (int i = WEIGHT; i <= BIAS; i++)
      b->memo[i] = wk_tensor_new((wk_ints){input->sizes, 2}, precision(b->arg), input->device);
    wk_tensor *out = wk_tensor_new(wk_shape(input), precision(b->arg), input->device);
    b->memo[INPUT] =
        run_groups(&group_norm_gradient_kernel, b->arg, WK_TENSORS(out, b->memo[WEIGHT], b->memo[BIAS]), b->grad[0]);
  }
  return b->memo[INPUT] ? b->memo[argument] : NULL;
}

WK_OPERATOR(group_norm, "Tensor input, int num_groups, Tensor weight=None, Tensor bias=None, float eps=1e-5",
            .names = "group_norm nn.functional.group_norm", .run = group_norm, .derivative = group_norm_derivative,
            .saves = "input weight", .autocast = WK_FULL_ON_CUDA,
            .doc = "Normalises each group of channels of each sample, then scales and shifts each channel.")
