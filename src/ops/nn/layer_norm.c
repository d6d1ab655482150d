#include "core/routines.h"
#include "core/scalar/fold.h"
#include "ops/nn/normalization.h"

WK_FAMILY(layer_norm, "Normalising each sample")

/* The variant of each operator. */
enum { RMS, CENTRED };

typedef struct row_norm {
  wk_tensor *input, *weight, *bias;
  wk_ints shape; /* of a row */
  int64_t rows, n;
  bool centre;
  double eps;
} row_norm;

static row_norm row_norm_of(const wk_value *arg, bool centre) {
  wk_tensor *input = arg[0].tensor;
  wk_value eps = arg[centre ? 4 : 3];
  wk_ints shape = arg[1].ints;
  return (row_norm){input,
                    arg[2].tensor,
                    centre ? arg[3].tensor : WK_NONE,
                    shape,
                    wk_product(wk_shape(input), 0, input->ndim - shape.count),
                    wk_product(shape, 0, shape.count),
                    centre,
                    wk_given(eps) ? eps.real : wk_dtypes[wk_dtypes[input->dtype].compute].epsilon};
}

static bool check_normalized_shape(const wk_tensor *input, wk_ints shape) {
  if (shape.count == 0) return wk_fail_parameter("normalized_shape", WK_VALUE_ERROR, "Expected at least one size");
  if (shape.count <= input->ndim &&
      wk_ints_equal(shape, (wk_ints){input->sizes + input->ndim - shape.count, shape.count}))
    return true;
  return wk_fail_tensor(input, WK_SHAPE_ERROR, "Expected a shape that ends with %s but got %s", wk_ints_text(shape),
                        wk_shape_text(input));
}

static wk_tensor *parameter_as(wk_tensor *parameter, wk_dtype dtype, int64_t n) {
  return wk_packed_as(wk_cast(parameter, dtype), WK_INTS(n));
}

static wk_tensor *normalize_rows(wk_call *call) {
  if (!wk_check_floating(call->arg[0].tensor) || !check_normalized_shape(call->arg[0].tensor, call->arg[1].ints))
    return NULL;
  row_norm norm = row_norm_of(call->arg, call->op->variant);
  if (!wk_check_affine(norm.weight, norm.shape, norm.input) || !wk_check_affine(norm.bias, norm.shape, norm.input))
    return NULL;
  wk_dtype dtype = norm.input->dtype;
  if (norm.weight != WK_NONE) dtype = wk_promote_types(dtype, norm.weight->dtype);
  if (norm.bias != WK_NONE) dtype = wk_promote_types(dtype, norm.bias->dtype);
  wk_tensor *out = wk_new_result(call, wk_shape(norm.input), dtype, norm.input->device);
  wk_ints rows = WK_INTS(norm.rows, norm.n);
  return WK_RUN(.routine = WK_NORMALIZE_ROWS, .dtype = dtype, .outputs = WK_TENSORS(wk_packed_as(out, rows)),
                .inputs = WK_TENSORS(wk_packed_as(wk_cast(norm.input, dtype), rows),
                                     parameter_as(norm.weight, dtype, norm.n), parameter_as(norm.bias, dtype, norm.n)),
                .ints = WK_INTS(norm.centre), .reals = WK_REALS(norm.eps))
             ? wk_cast(out, norm.input->dtype)
             : NULL;
}

/* outputs {input's gradient, weight's, bias's}, inputs {grad, input, weight}, ints {rows, n, rows in an item, centre},
   reals {eps}, all packed. Each item has its own row of the parameters' gradients. The moments are found again, as a
   row is in the cache anyway. */
WK_KERNEL(row_norm_gradient, VECTOR, {
  const int64_t n = k->ints[1], first = item * k->ints[2], centre = k->ints[3];
  const T *weight = (const T *)k->in[2].data;
  T *of_weight = (T *)k->out[1].data + item * n, *of_bias = (T *)k->out[2].data + item * n;
  WK_EACH_VECTOR_LANE (i, n) of_weight[i] = of_bias[i] = 0;
  for (int64_t row = first; row < first + k->ints[2] && row < k->ints[0]; row++) {
    const T *grad = (const T *)k->in[0].data + row * n, *x = (const T *)k->in[1].data + row * n;
    T *out = (T *)k->out[0].data + row * n, mean = 0, rstd = 0, offset = 0, slope = 0;
    WK_ROW_MOMENTS(mean, rstd, x, n, centre, k->reals[0]);
    if (centre) WK_SUM_OVER(offset, i, n, grad[i] * weight[i]);
    WK_SUM_OVER(slope, i, n, grad[i] * weight[i] * (x[i] - mean));
    offset /= (T)n;
    slope *= rstd / (T)n;
    WK_EACH_VECTOR_LANE (i, n) {
      T normal = (x[i] - mean) * rstd;
      out[i] = (grad[i] * weight[i] - offset - normal * slope) * rstd;
      of_weight[i] += grad[i] * normal;
      of_bias[i] += grad[i];
    }
  }
})

enum { FEWEST_ROWS = 16, ITEM_ELEMENTS = 16384 };

/* Leaves the gradients in the memo, each at its argument's place. The engine sums the parameters' over the items. */
static bool fused_gradients(wk_backward *b, const row_norm *norm) {
  wk_dtype dtype = wk_dtypes[norm->input->dtype].compute;
  wk_device device = norm->input->device;
  int64_t share = FEWEST_ROWS + ITEM_ELEMENTS / norm->n, items = (norm->rows + share - 1) / share;
  wk_dims shape = {{items}, items > 1};
  for (int d = 0; d < norm->shape.count; d++) shape.at[shape.count++] = norm->shape.at[d];
  wk_tensor *weight = norm->weight == WK_NONE ? wk_assign(wk_tensor_new(norm->shape, dtype, device), wk_number(1))
                                              : wk_packed(wk_cast(norm->weight, dtype));
  b->memo[2] = wk_tensor_new(wk_list(&shape), dtype, device);
  b->memo[3] = wk_tensor_new(wk_list(&shape), dtype, device);
  b->memo[0] = WK_RUN_ITEMS(
      row_norm_gradient, .dtype = dtype,
      .outputs = WK_TENSORS(wk_tensor_new(wk_shape(norm->input), dtype, device), b->memo[2], b->memo[3]),
      .inputs = WK_TENSORS(wk_packed(wk_cast(b->grad[0], dtype)), wk_packed(wk_cast(norm->input, dtype)), weight),
      .ints = WK_INTS(norm->rows, norm->n, share, norm->centre), .reals = WK_REALS(norm->eps), .items = items,
      .lanes = wk_summing_lanes(norm->n), .cost = 2 * share * norm->n);
  return b->memo[0];
}

static wk_tensor *row_norm_derivative(wk_backward *b, int argument) {
  row_norm norm = row_norm_of(b->arg, b->op->variant);
  if (norm.input->numel && !wk_grad_enabled())
    return b->memo[0] || fused_gradients(b, &norm) ? b->memo[argument] : NULL;
  wk_tensor *grad = wk_widened(b->grad[0]);
  if (argument == 3) return grad;
  wk_dims dims = {.count = norm.shape.count};
  for (int d = 0; d < dims.count; d++) dims.at[d] = -1 - d;
  wk_standard standard = wk_standardize(norm.input, wk_list(&dims), norm.centre, norm.eps);
  if (argument == 2) return wk_mul(grad, standard.normal);
  return wk_standardize_gradient(&standard, norm.weight == WK_NONE ? grad : wk_mul(grad, norm.weight));
}

WK_OPERATOR(layer_norm, "Tensor input, ints normalized_shape, Tensor weight=None, Tensor bias=None, float eps=1e-5",
            .names = "layer_norm nn.functional.layer_norm", .run = normalize_rows, .variant = CENTRED,
            .derivative = row_norm_derivative, .saves = "input weight", .autocast = WK_FULL_ON_CUDA,
            .doc = "Gives the last dimensions mean 0 and variance 1, then scales and shifts each element.")
WK_OPERATOR(rms_norm, "Tensor input, ints normalized_shape, Tensor weight=None, float eps=None",
            .names = "rms_norm nn.functional.rms_norm", .run = normalize_rows, .variant = RMS,
            .derivative = row_norm_derivative, .saves = "input weight", .autocast = WK_FULL_ON_CUDA,
            .doc = "Divides by the root mean square of the last dimensions, then scales each element.")
