/* The convolutions that users call: their arguments and checks. ops/images/convolve.c computes them. */
#include "ops/functions.h"
#include "ops/images/convolve.h"
#include "ops/products/quantized.h"
#include "ops/support.h"

WK_FAMILY(convolution, "Convolution")

typedef struct request {
  wk_tensor *input, *weight, *bias;
  wk_tensor *blocks; /* of a quantised weight, which then gives only its shape; else NULL */
  wk_window_arguments window;
  wk_ints output_padding;
  int64_t groups;
  bool transposed;
  bool same; /* pads so that the output has the input's size */
} request;

static const char *channels_hint(const wk_tensor *input, const wk_tensor *weight, int64_t expected) {
  if (expected == 1 && input->ndim < weight->ndim)
    return WK_HINT "if that is a batch, give it a channel with unsqueeze(2)";
  if (wk_size(input, -1) != expected) return "";
  return WK_HINT "channels come before the spatial dimensions: move them there with movedim";
}

static bool check_channels(const request *r) {
  const wk_tensor *weight = r->weight;
  int64_t groups = r->groups, channels = wk_size(r->input, -r->window.dims - 1), grouped;
  if (!wk_check_at_least("groups", groups, 1)) return false;
  if (weight->sizes[0] < groups || weight->sizes[0] % groups ||
      __builtin_mul_overflow(weight->sizes[1], groups, &grouped))
    return wk_fail_tensor(weight, WK_SHAPE_ERROR,
                          "Cannot split the first dimension of a weight of shape %s into %" PRId64 " groups",
                          wk_shape_text(weight), groups);
  int64_t expected = r->transposed ? weight->sizes[0] : grouped;
  if (channels != expected)
    return wk_fail_tensor(r->input, WK_SHAPE_ERROR,
                          "Expected %" PRId64 " channels for a weight of shape %s%s but got %" PRId64
                          " in the shape %s%s",
                          expected, wk_shape_text(weight), groups > 1 ? wk_text(" in %" PRId64 " groups", groups) : "",
                          channels, wk_shape_text(r->input), channels_hint(r->input, weight, expected));
  return wk_check_shape(r->bias, WK_INTS(r->transposed ? grouped : weight->sizes[0]));
}

static bool check_operands(const request *r) {
  wk_tensor *input = r->input, *weight = r->weight;
  int dims = r->window.dims;
  if (!wk_check_ndim(weight, dims + 2, dims + 2)) return false;
  bool has_no_channels = input->ndim == dims + 2 && !input->sizes[1];
  if (!has_no_channels && !wk_check_image(input, dims)) return false;
  if (!wk_product(wk_shape(weight), 2, weight->ndim))
    return wk_fail_tensor(weight, WK_SHAPE_ERROR,
                          "Expected a kernel with at least one tap but got a weight of shape %s",
                          wk_shape_text(weight));
  if (input->dtype == WK_BOOL)
    return wk_fail_tensor(input, WK_TYPE_ERROR, "Cannot convolve a bool tensor" WK_HINT "convert it with x:float()");
  return check_channels(r) && wk_check_dtype(input, weight->dtype) && wk_check_dtype(r->bias, weight->dtype);
}

/* With an even reach, the odd element of padding goes after. */
static bool fit_same(const request *r, wk_axis *axis) {
  for (int d = 0; d < r->window.dims; d++, axis++) {
    if (axis->stride != 1)
      return wk_fail_parameter("padding", WK_VALUE_ERROR,
                               "Padding \"same\" needs a stride of 1" WK_HINT "give the padding as a number");
    axis->size = axis->count = wk_size(r->input, d - r->window.dims);
    axis->padding = axis->dilation * (axis->kernel - 1) / 2;
  }
  return true;
}

static bool fit_transposed(const request *r, wk_axis *axis) {
  int64_t extra[WK_AXES];
  if (!wk_read_spatial("output_padding", r->output_padding, r->window.dims, 0, extra)) return false;
  for (int d = 0; d < r->window.dims; d++, axis++) {
    if (extra[d] >= axis->stride && extra[d] >= axis->dilation)
      return wk_fail_parameter("output_padding", WK_VALUE_ERROR,
                               "Expected less than the stride or the dilation but got %" PRId64, extra[d]);
    axis->count = wk_size(r->input, d - r->window.dims);
    if (axis->count > INT64_MAX / 4 / axis->stride) return wk_fail(WK_VALUE_ERROR, "The output's size overflows");
    axis->size =
        (axis->count - 1) * axis->stride + axis->dilation * (axis->kernel - 1) + 1 + extra[d] - 2 * axis->padding;
    if (axis->size < 1)
      return wk_fail_parameter("padding", WK_SHAPE_ERROR, "A padding of %" PRId64 " leaves nothing of the output",
                               axis->padding);
  }
  return true;
}

static wk_tensor *part(wk_tensor *tensor, bool imaginary) {
  if (tensor == WK_NONE) return tensor;
  return imaginary ? WK_CALL(imag, tensor) : WK_CALL(real, tensor);
}

static wk_tensor *convolve_batch(const request *r, wk_tensor *input, const wk_convolution *plan) {
  if (r->blocks) return wk_convolve_quantized(input, r->blocks, wk_shape(r->weight), r->bias, plan);
  __auto_type convolve = r->transposed ? wk_convolve_transposed : wk_convolve;
  if (!wk_is_complex(r->weight->dtype)) return convolve(input, r->weight, r->bias, plan);
  wk_tensor *x = part(input, false), *y = part(input, true), *u = part(r->weight, false), *v = part(r->weight, true);
  return WK_CALL(complex, wk_sub(convolve(x, u, part(r->bias, false), plan), convolve(y, v, WK_NONE, plan)),
                 wk_add(convolve(x, v, part(r->bias, true), plan), convolve(y, u, WK_NONE, plan)));
}

static wk_tensor *serve(request r) {
  int dims = r.window.dims;
  wk_convolution plan = {.groups = r.groups};
  if (!check_operands(&r)) return NULL;
  r.window.kernel = wk_last_sizes(r.weight, dims);
  if (!r.window.stride.count) return wk_fail_parameter("stride", WK_VALUE_ERROR, "Expected a stride but got {}");
  if (!wk_window_read(&plan.window, r.window)) return NULL;
  wk_axis *axis = wk_first_axis(&plan.window, dims);
  bool fits = r.transposed ? fit_transposed(&r, axis)
              : r.same     ? fit_same(&r, axis)
                           : wk_window_fit(&plan.window, wk_last_sizes(r.input, dims), false, r.input);
  if (!fits) return NULL;
  if (r.input->ndim == dims + 2) return convolve_batch(&r, r.input, &plan);
  return wk_select(convolve_batch(&r, wk_unsqueeze(r.input, 0), &plan), 0, 0);
}

/* Every signature starts with the input, the weight, the bias, the stride and the padding. */
static request request_of(const wk_call *call, wk_value dilation, wk_value groups) {
  const wk_value *arg = call->arg;
  return (request){.input = arg[0].tensor,
                   .weight = arg[1].tensor,
                   .bias = arg[2].tensor,
                   .window = {call->op->variant, .stride = arg[3].ints, arg[4].ints, dilation.ints},
                   .groups = groups.integer};
}

static wk_tensor *conv(wk_call *call) { return serve(request_of(call, call->arg[5], call->arg[6])); }

static wk_tensor *conv_named_padding(wk_call *call) {
  request r = request_of(call, call->arg[5], call->arg[6]);
  r.window.padding = WK_INTS(0);
  r.same = call->arg[4].integer == 1;
  return serve(r);
}

static wk_tensor *conv_transpose(wk_call *call) {
  request r = request_of(call, call->arg[7], call->arg[6]);
  r.output_padding = call->arg[5].ints;
  r.transposed = true;
  return serve(r);
}

#define OPERANDS "Tensor input, Tensor weight, Tensor bias=None, ints stride=1, "
#define CONVOLUTIONS(n, space, taps)                                                                                   \
  WK_OPERATOR(conv##n##d, OPERANDS "ints padding=0, ints dilation=1, int groups=1",                                    \
              .names = "conv" #n "d nn.functional.conv" #n "d", .run = conv, .variant = (n), .autocast = WK_LOWERED,   \
              .doc = "Cross-correlates {batch, in, " space "} with a weight {out, in / groups, " taps "}.")            \
  WK_OPERATOR(conv##n##d_named_padding, OPERANDS "{valid|same} padding, ints dilation=1, int groups=1",                \
              .names = "conv" #n "d nn.functional.conv" #n "d", .run = conv_named_padding, .variant = (n),             \
              .autocast = WK_LOWERED, .doc = "The same with no padding, or with enough to keep the input's size.")     \
  WK_OPERATOR(conv_transpose##n##d, OPERANDS "ints padding=0, ints output_padding=0, int groups=1, ints dilation=1",   \
              .names = "conv_transpose" #n "d nn.functional.conv_transpose" #n "d", .run = conv_transpose,             \
              .variant = (n), .autocast = WK_LOWERED,                                                                  \
              .doc = "The adjoint of conv" #n "d, with a weight {in, out / groups, " taps "}.")

CONVOLUTIONS(1, "length", "taps")
CONVOLUTIONS(2, "height, width", "rows, columns")
CONVOLUTIONS(3, "depth, height, width", "layers, rows, columns")

static wk_tensor *convolution(wk_call *call) {
  request r = request_of(call, call->arg[5], call->arg[8]);
  if (!wk_check_ndim(r.weight, 3, 2 + WK_AXES)) return NULL;
  r.window.dims = r.weight->ndim - 2;
  r.transposed = call->arg[6].integer;
  r.output_padding = call->arg[7].ints;
  return serve(r);
}
WK_OPERATOR(convolution,
            OPERANDS "ints padding=0, ints dilation=1, bool transposed=false, ints output_padding=0, int groups=1",
            .run = convolution, .autocast = WK_LOWERED,
            .doc = "Any of the convolutions, in as many dimensions as the weight has.")

static wk_tensor *quantized_conv(wk_call *call) {
  const wk_value *arg = call->arg;
  wk_tensor *input = arg[0].tensor;
  bool named = call->op->variant;
  if (!wk_check_blocks(arg[1].tensor, arg[2].ints) || !wk_check_floating(input)) return NULL;
  if (arg[7].integer != 1) return wk_fail_parameter("groups", WK_VALUE_ERROR, "A quantised weight has only one group");
  wk_tensor *weight = wk_tensor_new(arg[2].ints, input->dtype, (wk_device){.type = WK_META});
  wk_tensor *bias = wk_check_floating(arg[3].tensor) ? wk_cast(arg[3].tensor, input->dtype) : NULL;
  if (!weight || !bias || !wk_check_ndim(weight, 3, 2 + WK_AXES)) return NULL;
  return serve(
      (request){.input = input,
                .weight = weight,
                .bias = bias,
                .blocks = arg[1].tensor,
                .window = {weight->ndim - 2, .stride = arg[4].ints, named ? WK_INTS(0) : arg[5].ints, arg[6].ints},
                .groups = 1,
                .same = named && arg[5].integer == 1});
}

#define QUANTIZED_NAMES "quantized.conv1d quantized.conv2d quantized.conv3d"
#define QUANTIZED_OPERANDS "Tensor input, Tensor blocks, ints shape, Tensor bias=None, ints stride=1, "
WK_OPERATOR(quantized_conv, QUANTIZED_OPERANDS "ints padding=0, ints dilation=1, int groups=1",
            .names = QUANTIZED_NAMES, .run = quantized_conv,
            .doc = "conv1d, conv2d or conv3d, by the weight that the blocks stand for.")
WK_OPERATOR(quantized_conv_named_padding, QUANTIZED_OPERANDS "{valid|same} padding, ints dilation=1, int groups=1",
            .names = QUANTIZED_NAMES, .run = quantized_conv, .variant = 1,
            .doc = "The same with no padding, or with enough to keep the input's size.")
