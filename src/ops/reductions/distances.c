#include "core/scalar/fold.h"
#include "ops/reductions/reduction.h"

WK_FAMILY(distances, "Norms and distances")

static wk_tensor *norm_over(wk_tensor *x, double p, const wk_reduction *r) {
  if (!x) return NULL;
  wk_dtype dtype = wk_real_dtype(x->dtype), wide = wk_dtypes[dtype].compute;
  if (p == 2) return wk_sqrt(wk_sum_terms(WK_SQUARES, x, WK_NONE, r));
  if (p == 0) return wk_total(wk_cast(x, WK_BOOL), r, dtype);
  if (p == 1) return wk_sum_terms(WK_SIZES, x, WK_NONE, r);
  if (isinf(p)) return wk_fold(p > 0 ? &highest_kernel : &lowest_kernel, wk_abs(x), r, dtype, dtype);
  return wk_pow(wk_total(wk_pow(wk_cast(wk_abs(x), wide), p), r, wide), 1 / p);
}

static wk_reduction norm_reduction(const wk_value *arg) {
  return wk_reduction_over(arg[0].tensor, arg[2].ints, arg[3].integer);
}

bool wk_check_norm_dtype(const wk_tensor *x, wk_dtype dtype) {
  return (wk_is_complex(dtype) == wk_is_complex(x->dtype) && wk_promote_types(x->dtype, dtype) == dtype) ||
         wk_fail_parameter("dtype", WK_TYPE_ERROR, "Expected a dtype like %s, and at least as wide, but got %s",
                           wk_dtypes[x->dtype].name, wk_dtypes[dtype].name);
}

static wk_tensor *vector_norm(wk_call *call) {
  wk_tensor *x = call->arg[0].tensor;
  double p = call->arg[1].real;
  wk_dtype dtype = wk_given(call->arg[4]) ? call->arg[4].dtype : x->dtype;
  wk_reduction r = norm_reduction(call->arg);
  if (!wk_check_inexact(x) || ((p < 0 || isinf(p)) && !wk_check_not_empty(x, &r))) return NULL;
  if (!wk_check_norm_dtype(x, dtype)) return NULL;
  return wk_cast(norm_over(wk_cast(x, dtype), p, &r), wk_real_dtype(dtype));
}

static wk_tensor *per_length(wk_tensor *grad, wk_tensor *length) {
  return wk_div(wk_widened(grad), wk_masked_fill(length, wk_eq(length, 0), INFINITY));
}

/* Where the norm has no slope, at zeros, the gradient is the smallest subgradient. */
static wk_tensor *norm_gradient(wk_tensor *x, wk_tensor *norm, wk_tensor *grad, double p) {
  if (!norm) return NULL;
  if (p == 0) return wk_zeros_like(x);
  if (p == 2) return wk_mul(x, per_length(grad, norm));
  wk_tensor *direction = wk_mul(WK_CALL(sgn, x), grad);
  if (p == 1) return direction;
  wk_tensor *size = wk_cast(wk_abs(x), norm->dtype);
  if (isinf(p)) {
    wk_tensor *ties = wk_cast(wk_logical_or(wk_eq(size, norm), wk_isnan(size)), wk_dtypes[norm->dtype].compute);
    return wk_mul(direction, wk_div(ties, wk_sum_to_size(ties, wk_shape(norm))));
  }
  wk_tensor *zeros = wk_eq(size, 0);
  return wk_mul(direction, wk_pow(wk_div(wk_where(zeros, 1, wk_widened(size)), wk_where(zeros, 1, norm)), p - 1));
}

static wk_tensor *vector_norm_derivative(wk_backward *b, WK_UNUSED int argument) {
  wk_reduction r = norm_reduction(b->arg);
  return norm_gradient(b->arg[0].tensor, wk_unreduced(b->result[0], &r), wk_unreduced(b->grad[0], &r), b->arg[1].real);
}

WK_OPERATOR(vector_norm, "Tensor x, float ord=2, dims dim=None, bool keepdim=false, *, dtype dtype=None",
            .names = "linalg.vector_norm", .run = vector_norm, .derivative = vector_norm_derivative,
            .saves = "x result", .autocast = WK_FULL_ON_CUDA,
            .doc = "Norm of the vectors that the given dimensions, or all, make. Order 0 counts the nonzero elements.")

#define NORM(p) "Tensor self, " p ", dims dim=None, bool keepdim=false, dtype dtype=None"

WK_OPERATOR(norm, NORM("float p=2"), .run = vector_norm, .derivative = vector_norm_derivative, .saves = "self result",
            .autocast = WK_FULL_ON_CUDA, .doc = "The p-norm over the given dimensions, or over all.")

static wk_tensor *named_norm(wk_call *call) {
  const wk_value *arg = call->arg;
  if (arg[1].integer == 0) return WK_CALL(norm, arg[0], 2, arg[2], arg[3], arg[4]);
  wk_tensor *self = wk_given(arg[4]) ? wk_cast(arg[0].tensor, arg[4].dtype) : arg[0].tensor;
  wk_ints dims = wk_given(arg[2]) ? arg[2].ints : WK_INTS(0, 1);
  if (!wk_check_ndim(self, 2, wk_given(arg[2]) ? WK_MAX_DIMS : 2)) return NULL;
  if (dims.count != 2) return wk_fail_parameter("dim", WK_VALUE_ERROR, "Expected the two dimensions of the matrices");
  wk_tensor *norms = wk_sum(WK_CALL(svdvals, wk_movedim(self, dims, WK_INTS(-2, -1))), WK_INTS(-1));
  wk_reduction r = wk_reduction_over(self, dims, false);
  return arg[3].integer ? wk_reshape(norms, wk_list(&r.kept)) : norms;
}

WK_OPERATOR(norm_named, NORM("{fro|nuc} p"), .names = "norm", .run = named_norm, .autocast = WK_FULL_ON_CUDA,
            .doc = "The Frobenius norm, or the nuclear norm of matrices.")

static wk_tensor *dist(wk_call *call) { return WK_CALL(norm, wk_sub(call->arg[0], call->arg[1]), call->arg[2]); }

WK_OPERATOR(dist, "Tensor self, Tensor other, float p=2", .run = dist, .autocast = WK_FULL_ON_CUDA,
            .doc = "The p-norm of the difference.")

static bool check_not_negative(const char *parameter, double value) {
  return value >= 0 || wk_fail_parameter(parameter, WK_VALUE_ERROR, "Expected a number that is not negative but got %s",
                                         wk_number_text(value));
}

static wk_tensor *renorm(wk_call *call) {
  wk_tensor *self = call->arg[0].tensor;
  double p = call->arg[1].real, limit = call->arg[3].real;
  if (!wk_check_ndim(self, 2, WK_MAX_DIMS) || !check_not_negative("maxnorm", limit)) return NULL;
  if (!(p > 0))
    return wk_fail_parameter("p", WK_VALUE_ERROR, "Expected a positive order but got %s", wk_number_text(p));
  wk_dims others = {.count = 0};
  for (int d = 0; d < self->ndim; d++)
    if (d != call->arg[2].integer) others.at[others.count++] = d;
  wk_tensor *norms = WK_CALL(norm, wk_widened(self), p, wk_list(&others), true);
  wk_tensor *scale = wk_where(wk_gt(norms, limit), wk_div(limit, wk_add(norms, 1e-7)), 1);
  return wk_cast(wk_mul(self, scale), self->dtype);
}

WK_OPERATOR(renorm, "Tensor self, float p, dim dim, float maxnorm", .run = renorm, .flags = WK_INPLACE,
            .autocast = WK_FULL_ON_CUDA,
            .doc = "Scales down each slice along a dimension whose p-norm is over maxnorm.")

static wk_tensor *normalize(wk_call *call) {
  wk_tensor *input = call->arg[0].tensor, *x = wk_widened(input);
  wk_tensor *length = wk_clamp(WK_CALL(norm, x, call->arg[1], call->arg[2], true), call->arg[3]);
  return wk_cast(wk_div(x, length), input->dtype);
}

WK_OPERATOR(normalize, "Tensor input, float p=2, dims dim=2, float eps=1e-12", .names = "nn.functional.normalize",
            .run = normalize, .autocast = WK_FULL_ON_CUDA,
            .doc = "Divides by the p-norm over the given dimensions, or by eps if that is larger.")

static wk_tensor *cosine_similarity(wk_call *call) {
  wk_tensor *pair[] = {call->arg[0].tensor, call->arg[1].tensor};
  wk_dtype dtype = wk_result_type((wk_tensors){pair, 2});
  wk_dims shape = wk_dims_of(wk_shape(pair[0]));
  int64_t dim = call->arg[2].integer;
  if (!wk_check_floating(pair[dtype == pair[1]->dtype]) || !wk_broadcast_into(&shape, wk_shape(pair[1]), pair[1]) ||
      !wk_wrap_dim("dim", &dim, shape.count) || !check_not_negative("eps", call->arg[3].real))
    return NULL;
  /* Only the compared dimension is broadcast first, so that each vector's norm is found once. */
  dim -= shape.count ? shape.count : 1;
  for (int i = 0; i < 2; i++) {
    wk_dims own = wk_dims_of(wk_shape(pair[i]));
    if (-dim > own.count) own = shape;
    if (own.count) own.at[own.count + dim] = shape.at[shape.count + dim];
    pair[i] = wk_expand(wk_cast(pair[i], wk_dtypes[dtype].compute), wk_list(&own));
  }
  wk_tensor *cosine = wk_sum(wk_mul(pair[0], pair[1]), WK_INTS(dim));
  for (int i = 0; i < 2; i++) cosine = wk_div(cosine, wk_clamp(WK_CALL(norm, pair[i], 2, WK_INTS(dim)), call->arg[3]));
  return wk_cast(cosine, dtype);
}

WK_OPERATOR(cosine_similarity, "Tensor x1, Tensor x2, position dim=2, float eps=1e-8",
            .names = "cosine_similarity nn.functional.cosine_similarity", .run = cosine_similarity,
            .autocast = WK_FULL_ON_CUDA, .doc = "Cosine of the angle between vectors along a dimension.")

static wk_tensor *pairwise_distance(wk_call *call) {
  wk_tensor *gap = wk_add(wk_sub(call->arg[0], call->arg[1]), call->arg[3].real);
  return gap ? WK_CALL(norm, wk_cast(gap, wk_inexact_dtype(gap->dtype)), call->arg[2], WK_INTS(-1), call->arg[4])
             : NULL;
}

WK_OPERATOR(pairwise_distance, "Tensor x1, Tensor x2, float p=2, float eps=1e-6, bool keepdim=false",
            .names = "pairwise_distance nn.functional.pairwise_distance", .run = pairwise_distance,
            .doc = "The p-norm of x1 - x2 + eps along the last dimension.")

/* outputs {out[batch, m, n]}, inputs {a[batch, m, size], b[batch, size, n]}, ints {m, n, size, triangle}, reals {p},
   all packed: an item is a row of out. A triangle has only the part of each row that is past the diagonal. */
WK_KERNEL(distances_from_row, VECTOR, {
  const int64_t stride = k->ints[1], size = k->ints[2], skipped = k->ints[3] ? item + 1 : 0, n = stride - skipped;
  const T p = (T)k->reals[0], *a = (const T *)k->in[0].data + item * size;
  const T *b = (const T *)k->in[1].data + item / k->ints[0] * size * stride + skipped;
  T *out = (T *)k->out[0].data + item * stride - item * skipped / 2;
  WK_EACH_VECTOR_LANE (j, n) out[j] = 0;
  int64_t i = 0;
  for (; p == 2 && i + 4 <= size; i += 4, b += 4 * stride) {
    const T a0 = a[i], a1 = a[i + 1], a2 = a[i + 2], a3 = a[i + 3];
    WK_EACH_VECTOR_LANE (j, n) {
      const T d0 = a0 - b[j], d1 = a1 - b[stride + j], d2 = a2 - b[2 * stride + j], d3 = a3 - b[3 * stride + j];
      out[j] += d0 * d0 + d1 * d1 + (d2 * d2 + d3 * d3);
    }
  }
  for (; i < size; i++, b += stride) {
    const T x = a[i];
    if (p == 2) {
      WK_EACH_VECTOR_LANE (j, n) out[j] += (x - b[j]) * (x - b[j]);
    } else if (p == 1) {
      WK_EACH_VECTOR_LANE (j, n) out[j] += fabs(x - b[j]);
    } else if (p == 0) {
      WK_EACH_VECTOR_LANE (j, n) out[j] += (T)(x != b[j]);
    } else if (p == WK_INFINITY) {
      WK_EACH_VECTOR_LANE (j, n) out[j] = WK_EXTREME(fabs(x - b[j]), >, out[j]);
    } else {
      WK_EACH_VECTOR_LANE (j, n) out[j] += wk_math_exp(p * wk_math_log(fabs(x - b[j])));
    }
  }
  if (p == 2) {
    WK_EACH_VECTOR_LANE (j, n) out[j] = sqrt(out[j]);
  } else if (p != 0 && p != 1 && p != WK_INFINITY) {
    WK_EACH_VECTOR_LANE (j, n) out[j] = wk_math_exp(wk_math_log(out[j]) / p);
  }
})

/* In the order of the signature's list. */
enum { MATMUL_IF_LARGE, ALWAYS_MATMUL, NEVER_MATMUL };
enum { FEW_ROWS = 25, GRADIENT_ELEMENTS = 1 << 20 };

static bool uses_matmul(const wk_value *arg) {
  bool large = wk_size(arg[0].tensor, -2) > FEW_ROWS || wk_size(arg[1].tensor, -2) > FEW_ROWS;
  return arg[2].real == 2 && (arg[3].integer == ALWAYS_MATMUL || (arg[3].integer == MATMUL_IF_LARGE && large));
}

WK_MAP(distance_from_product, FLOAT, y + z - 2 * x < 0 ? 0 : sqrt(y + z - 2 * x))

static wk_tensor *distances_by_matmul(wk_tensor *a, wk_tensor *b) {
  wk_tensor *products = wk_matmul(a, wk_transpose(b, -2, -1));
  if (!products) return NULL;
  wk_tensors parts = WK_TENSORS(products, wk_sum(wk_square(a), WK_INTS(-1), true),
                                wk_unsqueeze(wk_sum(wk_square(b), WK_INTS(-1)), -2));
  return wk_map(&distance_from_product_kernel, a->dtype, a->dtype, parts, WK_NO_CONSTANTS, products);
}

static wk_dims matrices(wk_dims batch, int64_t rows, int64_t columns) {
  batch.at[batch.count++] = rows;
  batch.at[batch.count++] = columns;
  return batch;
}

static wk_tensor *cdist(wk_call *call) {
  wk_tensor *a = call->arg[0].tensor, *b = call->arg[1].tensor;
  if (!wk_check_ndim(a, 2, WK_MAX_DIMS) || !wk_check_ndim(b, 2, WK_MAX_DIMS) || !wk_check_floating(a) ||
      !wk_check_dtype(b, a->dtype) || !check_not_negative("p", call->arg[2].real))
    return NULL;
  int64_t m = wk_size(a, -2), n = wk_size(b, -2), size = wk_size(a, -1);
  if (wk_size(b, -1) != size)
    return wk_fail_tensor(b, WK_SHAPE_ERROR, "Expected rows of %" PRId64 " elements but got shape %s", size,
                          wk_shape_text(b));
  wk_dims batch = wk_dims_of((wk_ints){a->sizes, a->ndim - 2});
  if (!wk_broadcast_into(&batch, (wk_ints){b->sizes, b->ndim - 2}, b)) return NULL;
  if (uses_matmul(call->arg)) return wk_cast(distances_by_matmul(wk_widened(a), wk_widened(b)), a->dtype);
  wk_dims rows = matrices(batch, m, size), columns = matrices(batch, size, n), shape = matrices(batch, m, n);
  wk_tensor *out = wk_tensor_new(wk_list(&shape), a->dtype, a->device);
  if (!out || out->numel == 0) return out;
  return WK_RUN_ITEMS(distances_from_row, .dtype = a->dtype, .outputs = WK_TENSORS(out),
                      .inputs = WK_TENSORS(wk_packed(wk_expand(a, wk_list(&rows))),
                                           wk_packed(wk_expand(wk_transpose(b, -2, -1), wk_list(&columns)))),
                      .ints = WK_INTS(m, n, size, false), .reals = WK_REALS(call->arg[2].real), .items = out->numel / n,
                      .lanes = n, .cost = n * size);
}

/* outputs {out[batch, m, size]}, inputs {a[batch, m, size], b[batch, size, n], weights[batch, m, n]}, ints {m, n, size,
   signs}, all packed: an item is a row of out, which sums the differences from each of b, or their signs. */
WK_KERNEL(weighted_gaps, VECTOR, {
  const int64_t n = k->ints[1], size = k->ints[2];
  const T *b = (const T *)k->in[1].data + item / k->ints[0] * size * n, *weights = (const T *)k->in[2].data + item * n;
  for (int64_t at = item * size; at < (item + 1) * size; at++, b += n) {
    T x = ((const T *)k->in[0].data)[at], sum = 0;
    if (k->ints[3])
      WK_SUM_OVER(sum, j, n, weights[j] * ((x > b[j] ? (T)1 : 0) - (x < b[j] ? (T)1 : 0)));
    else
      WK_SUM_OVER(sum, j, n, weights[j] * (x - b[j]));
    WK_EACH_LANE (lane, 1) ((T *)k->out[0].data)[at] = sum;
  }
})

static wk_tensor *gradient_by_kernel(wk_tensor *own, wk_tensor *other, wk_tensor *weights, bool signs) {
  if (!weights) return NULL;
  int64_t m = wk_size(own, -2), n = wk_size(other, -2), size = wk_size(own, -1);
  wk_dims batch = wk_dims_of((wk_ints){weights->sizes, weights->ndim - 2});
  wk_dims rows = matrices(batch, m, size), columns = matrices(batch, size, n);
  return WK_RUN_ITEMS(
      weighted_gaps, .dtype = weights->dtype,
      .outputs = WK_TENSORS(wk_tensor_new(wk_list(&rows), weights->dtype, own->device)),
      .inputs =
          WK_TENSORS(wk_packed(wk_expand(wk_cast(own, weights->dtype), wk_list(&rows))),
                     wk_packed(wk_expand(wk_transpose(wk_cast(other, weights->dtype), -2, -1), wk_list(&columns))),
                     wk_packed(weights)),
      .ints = WK_INTS(m, n, size, signs), .items = weights->numel / n, .lanes = wk_summing_lanes(n), .cost = n * size);
}

/* The usual orders have a kernel. The rest go a few rows at a time, as all the differences at once could be far larger
   than the result. */
static wk_tensor *gradient_by_rows(wk_tensor *own, wk_tensor *other, wk_tensor *distances, wk_tensor *grad, double p) {
  if (!wk_grad_enabled() && (p == 1 || p == 2))
    return gradient_by_kernel(own, other, p == 1 ? wk_widened(grad) : per_length(grad, distances), p == 1);
  int64_t m = wk_size(own, -2), per_row = distances->numel / m * wk_size(own, -1);
  int64_t step = 1 + GRADIENT_ELEMENTS / per_row, count = (m + step - 1) / step;
  wk_tensor **parts = wk_scratch((size_t)count, sizeof(wk_tensor *));
  if (!parts) return NULL;
  for (int64_t i = 0; i < count; i++) {
    int64_t first = i * step, rows = m - first < step ? m - first : step;
    wk_scope scope = wk_scope_open();
    wk_tensor *gaps = wk_sub(wk_unsqueeze(wk_narrow(own, -2, first, rows), -2), wk_unsqueeze(other, -3));
    wk_tensor *each = norm_gradient(gaps, wk_unsqueeze(wk_narrow(distances, -2, first, rows), -1),
                                    wk_unsqueeze(wk_narrow(grad, -2, first, rows), -1), p);
    parts[i] = wk_scope_close(scope, wk_sum(each, WK_INTS(-2)));
    if (!parts[i]) return NULL;
  }
  return wk_cat(((wk_tensors){parts, (int)count}), -2);
}

static wk_tensor *cdist_derivative(wk_backward *b, int argument) {
  wk_tensor *own = b->arg[argument].tensor, *other = b->arg[1 - argument].tensor;
  wk_tensor *distances = argument ? wk_transpose(b->result[0], -2, -1) : b->result[0];
  wk_tensor *grad = argument ? wk_transpose(b->grad[0], -2, -1) : b->grad[0];
  if (!distances) return NULL;
  if (distances->numel == 0 || own->numel == 0) return WK_NONE;
  if (!uses_matmul(b->arg)) return gradient_by_rows(own, other, distances, grad, b->arg[2].real);
  wk_tensor *ratio = per_length(grad, distances);
  return wk_sub(wk_mul(own, wk_sum(ratio, WK_INTS(-1), true)), wk_matmul(ratio, wk_widened(other)));
}

WK_OPERATOR(cdist,
            "Tensor x1, Tensor x2, float p=2, "
            "{use_mm_for_euclid_dist_if_necessary|use_mm_for_euclid_dist|donot_use_mm_for_euclid_dist} "
            "compute_mode=use_mm_for_euclid_dist_if_necessary",
            .run = cdist, .derivative = cdist_derivative, .saves = "x1 x2 result", .autocast = WK_FULL,
            .doc = "The p-norm distance between each row of x1 and each row of x2.")

static wk_tensor *pdist(wk_call *call) {
  wk_tensor *input = call->arg[0].tensor;
  if (!wk_check_ndim(input, 2, 2) || !wk_check_floating(input) || !check_not_negative("p", call->arg[1].real))
    return NULL;
  int64_t n = input->sizes[0], size = input->sizes[1];
  if (n > INT32_MAX) return wk_fail_tensor(input, WK_VALUE_ERROR, "Expected fewer than 2^31 rows but got %" PRId64, n);
  return WK_RUN_ITEMS(distances_from_row, .dtype = input->dtype,
                      .outputs = WK_TENSORS(wk_tensor_new(WK_INTS(n * (n - 1) / 2), input->dtype, input->device)),
                      .inputs = WK_TENSORS(wk_packed(input), wk_packed(wk_transpose(input, 0, 1))),
                      .ints = WK_INTS(n, n, size, true), .reals = WK_REALS(call->arg[1].real), .items = n, .lanes = n,
                      .cost = n * size);
}

static wk_tensor *symmetric(wk_tensor *triangle, wk_tensor *places, int64_t n) {
  wk_tensor *zeros = wk_new_zeroed(WK_INTS(n * n), triangle->dtype, triangle->device);
  wk_tensor *upper = wk_view(wk_scatter(zeros, 0, places, triangle), WK_INTS(n, n));
  return wk_add(upper, wk_transpose(upper, 0, 1));
}

static wk_tensor *pdist_derivative(wk_backward *b, WK_UNUSED int argument) {
  wk_tensor *input = b->arg[0].tensor;
  int64_t n = input->sizes[0];
  if (n < 2 || input->numel == 0) return WK_NONE;
  wk_tensor *pairs = WK_CALL(triu_indices, n, n, 1, WK_INT64, input->device);
  wk_tensor *places = wk_add(wk_select(pairs, 0, 1), wk_sub(wk_select(pairs, 0, 0), 1), n);
  wk_tensor *distances = symmetric(b->result[0], places, n);
  return distances ? gradient_by_rows(input, input, distances, symmetric(b->grad[0], places, n), b->arg[1].real) : NULL;
}

WK_OPERATOR(pdist, "Tensor input, float p=2", .names = "pdist nn.functional.pdist", .run = pdist,
            .derivative = pdist_derivative, .saves = "input result", .autocast = WK_FULL_ON_CUDA,
            .doc = "The p-norm distance between each pair of rows, as the upper triangle of their matrix.")
