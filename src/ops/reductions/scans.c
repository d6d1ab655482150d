#include "core/scalar/complex.h"
#include "core/scalar/fold.h"
#include "ops/reductions/reduction.h"

WK_FAMILY(scans, "Running totals")

/* The variants of the running totals, and of the running extremes. */
enum { SUM, PRODUCT, LOG_SUM_EXP };
enum { SMALLEST, LARGEST };

WK_KERNEL(running_sum, FLOAT, {WK_SCAN(double, 0, total + x)})
WK_KERNEL(running_product, FLOAT, {WK_SCAN(double, 1, total *x)})
WK_KERNEL(running_log_sum, FLOAT,
          {WK_SCAN(double, -WK_INFINITY,
                   x == total ? x + WK_LN2 : (x > total ? x : total) + log1p(exp(-fabs(x - total))))})
WK_KERNEL(running_integer_sum, INTEGER, {WK_SCAN(T, 0, total + x)})
WK_KERNEL(running_integer_product, INTEGER, {WK_SCAN(T, 1, total *x)})
WK_KERNEL(running_complex_sum, COMPLEX, {WK_SCAN(T, wk_complex_of(0, 0), wk_complex_add(total, x))})
WK_KERNEL(running_complex_product, COMPLEX, {WK_SCAN(T, wk_complex_of(1, 0), wk_complex_mul(total, x))})
WK_KERNEL(running_complex_log_sum, COMPLEX,
          {WK_SCAN(T, wk_complex_of(-WK_INFINITY, 0), wk_complex_logaddexp(total, x))})

static const wk_kernel *const kernels[][WK_COMPLEX + 1] = {
    [SUM] = {&running_integer_sum_kernel, &running_integer_sum_kernel, &running_sum_kernel,
             &running_complex_sum_kernel},
    [PRODUCT] = {&running_integer_product_kernel, &running_integer_product_kernel, &running_product_kernel,
                 &running_complex_product_kernel},
    [LOG_SUM_EXP] = {NULL, NULL, &running_log_sum_kernel, &running_complex_log_sum_kernel}};

wk_tensor *wk_walk(const wk_kernel *kernel, wk_tensor *out, wk_tensors inputs, int64_t dim) {
  if (!out) return NULL;
  wk_dims around = wk_around(out, dim);
  int64_t n = around.at[1], inner = around.at[2], width = wk_side_by_side(out, inner, WK_MOST_SCAN_COLUMNS);
  wk_tensor *packed[WK_FRAME_INPUTS];
  for (int i = 0; i < inputs.count; i++) packed[i] = wk_packed(wk_cast(inputs.at[i], out->dtype));
  return wk_run_items((wk_launch){.kernel = kernel,
                                  .dtype = out->dtype,
                                  .outputs = WK_TENSORS(out),
                                  .inputs = {packed, inputs.count},
                                  .ints = WK_INTS(n, inner, width),
                                  .items = around.at[0] * wk_pieces(inner, width),
                                  .cost = 2 * n * width});
}

static wk_tensor *scan(wk_call *call, wk_dtype dtype) {
  wk_tensor *self = call->arg[0].tensor, *out = wk_new_result(call, wk_shape(self), dtype, self->device);
  /* A scan reads each element before it writes it, so a converted input needs no memory of its own. */
  bool converts_in_place = self->dtype != dtype && dtype == WK_INT64;
  if (converts_in_place && !(self = wk_assign(out, self))) return NULL;
  return wk_walk(kernels[call->op->variant][wk_dtypes[dtype].category], out, WK_TENSORS(self), call->arg[1].integer);
}

enum { BLOCK = 128, FEW_COLUMNS = 16384 };

/* A thread for each column leaves a GPU idle if they are few. So each is summed in blocks, whose totals are then summed
   and added to the blocks that follow. */
static wk_tensor *sum_in_blocks(wk_tensor *self, const wk_dims *around, wk_dtype dtype) {
  int64_t outer = around->at[0], n = around->at[1], inner = around->at[2], blocks = wk_pieces(n, BLOCK);
  wk_dtype wide = wk_dtypes[dtype].compute;
  wk_tensor *padded = wk_new_zeroed(WK_INTS(outer, blocks * BLOCK, inner), wide, self->device);
  if (!wk_assign(wk_narrow(padded, 1, 0, n), wk_reshape(wk_cast(self, dtype), wk_list(around)))) return NULL;
  wk_tensor *sums = wk_cumsum(wk_view(padded, WK_INTS(outer, blocks, BLOCK, inner)), 2);
  wk_tensor *totals = wk_narrow(wk_narrow(sums, 2, BLOCK - 1, 1), 1, 0, blocks - 1);
  if (!wk_add_(wk_narrow(sums, 1, 1, blocks - 1), wk_cumsum(totals, 1))) return NULL;
  wk_tensor *out = wk_tensor_new(wk_shape(self), dtype, self->device);
  wk_tensor *unpadded = wk_narrow(wk_flatten(sums, 1, 2), 1, 0, n);
  return wk_assign(wk_packed_as(out, wk_list(around)), unpadded) ? out : NULL;
}

static wk_tensor *running_total(wk_call *call) {
  wk_tensor *self = call->arg[0].tensor;
  wk_dtype dtype = wk_total_dtype(self, call->arg[2]);
  wk_dims around = wk_around(self, call->arg[1].integer);
  bool few_long_columns = around.at[1] > BLOCK && self->numel && self->numel / around.at[1] < FEW_COLUMNS;
  if (call->op->variant == SUM && self->device.type == WK_CUDA && few_long_columns)
    return sum_in_blocks(self, &around, dtype);
  return scan(call, dtype);
}

static wk_tensor *cumsum_derivative(wk_backward *b, WK_UNUSED int argument) {
  wk_ints dim = WK_INTS(b->arg[1].integer);
  return wk_flip(wk_cumsum(wk_flip(b->grad[0], dim), dim.at[0]), dim);
}

WK_OPERATOR(cumsum, "Tensor self, dim dim, *, dtype dtype=None", .run = running_total, .variant = SUM,
            .flags = WK_INPLACE, .derivative = cumsum_derivative, .autocast = WK_FULL_ON_CUDA,
            .doc = "Running sum along a dimension. Integers and booleans give int64.")

/* The gradient of element i is the product before it times r[i] = grad[i] + x[i + 1] r[i + 1], which needs no division
   and so stays right among zeros. inputs {grad, self, result} */
WK_KERNEL(running_product_gradient, FLOAT, {
  const T *grad = (const T *)k->in[0].data, *x = (const T *)k->in[1].data, *result = (const T *)k->in[2].data;
  T *out = (T *)k->out[0].data;
  WK_WALK(double, 0, {
    const int64_t back = at + (n - 1 - 2 * place) * inner;
    const double r = grad[back] + *state;
    out[back] = (T)(place < n - 1 ? r * result[back - inner] : r);
    *state = r * x[back];
  })
})

/* Where it must be made of operators, the same recurrence is solved by doubling the reach. */
static wk_tensor *cumprod_derivative(wk_backward *b, WK_UNUSED int argument) {
  wk_tensor *self = b->arg[0].tensor, *r = wk_widened(b->grad[0]);
  int64_t dim = b->arg[1].integer, n = self->sizes[dim];
  if (n <= 1 || !r) return r;
  if (!wk_grad_enabled() && wk_is_floating(r->dtype) && wk_is_floating(self->dtype))
    return wk_walk(&running_product_gradient_kernel, wk_tensor_new(wk_shape(self), r->dtype, self->device),
                   WK_TENSORS(r, self, b->result[0]), dim);
  wk_tensor *links = wk_conj(wk_widened(wk_narrow(self, dim, 1, n - 1)));
  for (int64_t reach = 1; reach < n; reach *= 2) {
    int64_t rest = n - reach;
    wk_scope scope = wk_scope_open();
    wk_tensor *head = wk_add(wk_narrow(r, dim, 0, rest), wk_mul(links, wk_narrow(r, dim, reach, rest)));
    r = wk_cat(WK_TENSORS(head, wk_narrow(r, dim, rest, reach)), dim);
    if (rest > reach)
      links = wk_mul(wk_narrow(links, dim, 0, rest - reach), wk_narrow(links, dim, reach, rest - reach));
    wk_scope_close_keeping(scope, (void *[]){r, links}, rest > reach ? 2 : 1);
  }
  wk_tensor *before = wk_conj(wk_narrow(b->result[0], dim, 0, n - 1));
  return wk_cat(WK_TENSORS(wk_narrow(r, dim, 0, 1), wk_mul(wk_narrow(r, dim, 1, n - 1), before)), dim);
}

WK_OPERATOR(cumprod, "Tensor self, dim dim, *, dtype dtype=None", .run = running_total, .variant = PRODUCT,
            .flags = WK_INPLACE, .derivative = cumprod_derivative, .saves = "self result", .autocast = WK_FULL_ON_CUDA,
            .doc = "Running product along a dimension. Integers and booleans give int64.")

static wk_tensor *logcumsumexp(wk_call *call) {
  return wk_check_inexact(call->arg[0].tensor) ? scan(call, call->arg[0].tensor->dtype) : NULL;
}

/* The sum over j >= i of exp(logarithm[j] + self[i] - result[j]). */
static wk_tensor *later_weights(const wk_backward *b, wk_tensor *logarithm) {
  wk_ints dim = WK_INTS(b->arg[1].integer);
  wk_tensor *reversed = wk_flip(wk_sub(logarithm, b->result[0]), dim);
  return wk_exp(wk_add(wk_flip(WK_CALL(logcumsumexp, reversed, dim.at[0]), dim), b->arg[0].tensor));
}

/* A real gradient has a logarithm only once it is split by sign. */
static wk_tensor *logcumsumexp_derivative(wk_backward *b, WK_UNUSED int argument) {
  wk_tensor *grad = wk_widened(b->grad[0]);
  if (!grad) return NULL;
  if (wk_is_complex(grad->dtype)) return wk_conj(later_weights(b, wk_log(wk_conj(grad))));
  double nothing = wk_dtypes[grad->dtype].lowest;
  wk_tensor *logarithm = wk_log(wk_where(wk_eq(grad, 0), 1, wk_abs(grad)));
  return wk_sub(later_weights(b, wk_where(wk_le(grad, 0), nothing, logarithm)),
                later_weights(b, wk_where(wk_ge(grad, 0), nothing, logarithm)));
}

WK_OPERATOR(logcumsumexp, "Tensor self, dim dim", .run = logcumsumexp, .variant = LOG_SUM_EXP,
            .derivative = logcumsumexp_derivative, .saves = "self result",
            .doc = "Logarithm of the running sum of exponentials along a dimension.")

/* outputs {values, positions}, inputs {in}, ints {n, inner, largest}, all packed: an item is a column. */
WK_KERNEL(running_extreme, REAL, {
  const int64_t n = k->ints[0], inner = k->ints[1], largest = k->ints[2];
  int64_t at = item / inner * n * inner + item % inner, position = 1;
  const T *in = (const T *)k->in[0].data;
  T best = in[at];
  for (int64_t i = 1; i <= n; i++, at += inner) {
    T x = in[at];
    if (x != x || (largest ? x >= best : x <= best)) {
      best = x;
      position = i;
    }
    ((T *)k->out[0].data)[at] = best;
    ((int64_t *)k->out[1].data)[at] = position;
  }
})

static wk_tensor *running_extreme(wk_call *call) {
  wk_tensor *self = call->arg[0].tensor;
  if (!wk_check_real(self)) return NULL;
  wk_dims around = wk_around(self, call->arg[1].integer);
  wk_tensor *values = wk_tensor_new(wk_shape(self), self->dtype, self->device);
  wk_tensor *positions = wk_tensor_new(wk_shape(self), WK_INT64, self->device);
  values = WK_RUN_ITEMS(running_extreme, .dtype = self->dtype, .outputs = WK_TENSORS(values, positions),
                        .inputs = WK_TENSORS(wk_packed(self)),
                        .ints = WK_INTS(around.at[1], around.at[2], call->op->variant),
                        .items = around.at[0] * around.at[2], .cost = 2 * around.at[1]);
  return wk_return(call, values, positions);
}

static wk_tensor *running_extreme_derivative(wk_backward *b, WK_UNUSED int argument) {
  return wk_picked_gradient(b, b->arg[1].integer, true);
}

WK_OPERATOR(cummax, "Tensor self, dim dim -> Tensor values, Positions indices", .run = running_extreme,
            .variant = LARGEST, .derivative = running_extreme_derivative, .saves = "extras",
            .doc = "Largest value so far along a dimension, and its latest position.")
WK_OPERATOR(cummin, "Tensor self, dim dim -> Tensor values, Positions indices", .run = running_extreme,
            .variant = SMALLEST, .derivative = running_extreme_derivative, .saves = "extras",
            .doc = "Smallest value so far along a dimension, and its latest position.")
