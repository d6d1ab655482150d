#include "core/scalar/complex.h"
#include "cpu/fold.h"
#include "ops/reductions/reduction.h"

WK_FAMILY(sums, "Sums and products")

WK_FOLD(sum, REAL, x + y)
WK_FOLD(complex_sum, COMPLEX, wk_complex_add(x, y))
WK_FOLD(product, REAL, (x) * (y))
WK_FOLD(complex_product, COMPLEX, wk_complex_mul(x, y))
WK_MAP(per_count, FLOAT, x / a)

#define REDUCES "Tensor self, dims dim=None, bool keepdim=false, *, dtype dtype=None"

static wk_tensor *filled(const wk_tensor *self, const wk_reduction *r, wk_dtype dtype, double value) {
  return self ? wk_finish_reduction(wk_assign(wk_tensor_new(wk_list(&r->kept), dtype, self->device), wk_number(value)),
                                    r)
              : NULL;
}

static wk_tensor *sum_in(wk_tensor *self, const wk_reduction *r, wk_dtype precision, wk_dtype dtype) {
  if (r->count == 0) return filled(self, r, dtype, 0);
  return wk_fold(wk_is_complex(dtype) ? &complex_sum_kernel : &sum_kernel, self, r, precision, dtype);
}

wk_tensor *wk_total(wk_tensor *self, const wk_reduction *r, wk_dtype dtype) { return sum_in(self, r, dtype, dtype); }

wk_tensor *wk_average(wk_tensor *self, const wk_reduction *r, wk_dtype precision, wk_dtype dtype) {
  wk_dtype wide = wk_dtypes[precision].compute;
  wk_tensor *total = wk_total(self, r, wide);
  if (wk_is_complex(dtype)) return wk_cast(wk_div(total, (double)r->count), dtype);
  return wk_map(&per_count_kernel, wide, dtype, WK_TENSORS(total), WK_REALS((double)r->count),
                wide == dtype ? total : NULL);
}

WK_MAP(square_term, FLOAT, WK_TERM(WK_SQUARES, x - y))
WK_MAP(size_term, FLOAT, WK_TERM(WK_SIZES, x - y))
WK_MAP(number_term, FLOAT, WK_TERM(WK_NUMBERS, x - y))
static const wk_kernel *const term_kernels[] = {
    [WK_SQUARES] = &square_term_kernel, [WK_SIZES] = &size_term_kernel, [WK_NUMBERS] = &number_term_kernel};

enum { ROW_PIECE = 8192, COLUMN_PIECE = 64, FEWEST_COLUMNS = 16, MOST_COLUMNS = 1024 };

/* These two take outputs {sums[outer, pieces, inner]}, inputs {in[outer, n, inner], centres[outer, inner]} and ints {n,
   pieces, size of a piece, terms, whether `in` is bfloat16, inner, columns in an item}. For this one, inner is 1. */
WK_KERNEL(terms_of_piece, VECTOR, {
  const int64_t row = k->ints[1] > 1 ? item / k->ints[1] : item, first = (item - row * k->ints[1]) * k->ints[2];
  const int64_t n = k->ints[0] - first < k->ints[2] ? k->ints[0] - first : k->ints[2], at = row * k->ints[0] + first;
  const uint16_t *halves = (const uint16_t *)k->in[0].data;
  const T *x = (const T *)k->in[0].data;
  T centre = k->in[1].data ? ((const T *)k->in[1].data)[row] : 0, sum = 0;
  if (sizeof(T) == sizeof(float) && k->ints[4]) {
    WK_WITH_TERMS(terms, k->ints[3], WK_SUM_OVER(sum, i, n, WK_TERM(terms, wk_from_bfloat16(halves[at + i]) - centre)))
  } else {
    WK_WITH_TERMS(terms, k->ints[3], WK_SUM_OVER(sum, i, n, WK_TERM(terms, x[at + i] - centre)))
  }
  WK_EACH_LANE (lane, 1) ((T *)k->out[0].data)[item] = sum;
})

WK_KERNEL(terms_of_columns, VECTOR, {
  const int64_t n = k->ints[0], inner = k->ints[5], groups = (inner + k->ints[6] - 1) / k->ints[6];
  const int64_t piece = item / groups, outer = piece / k->ints[1], first = piece % k->ints[1] * k->ints[2];
  const int64_t column = item % groups * k->ints[6], width = inner - column < k->ints[6] ? inner - column : k->ints[6];
  const T *centres = (const T *)k->in[1].data + outer * inner + column;
  T *sums = (T *)k->out[0].data + piece * inner + column;
  WK_EACH_VECTOR_LANE (j, width) sums[j] = 0;
  for (int64_t i = first; i < first + k->ints[2] && i < n; i++) {
    const T *row = (const T *)k->in[0].data + (outer * n + i) * inner + column;
    WK_WITH_TERMS(terms, k->ints[3], {
      WK_EACH_VECTOR_LANE (j, width) sums[j] += WK_TERM(terms, row[j] - centres[j]);
    })
  }
})

/* If the tensor lies in memory as [outer, reduced elements, inner], with the rest in their order, inner; else 0. */
static int64_t inner_size(const wk_tensor *self, const wk_reduction *r) {
  int64_t inner = self->numel, reach = 0, kept_stride = INT64_MAX;
  if (self->numel == 0 || !wk_is_dense(self)) return 0;
  for (int d = 0; d < self->ndim; d++) {
    if (self->sizes[d] == 1) continue;
    if (r->mask >> d & 1) {
      inner = wk_least(inner, self->strides[d]);
      reach = wk_most(reach, self->strides[d] * self->sizes[d]);
    } else if (self->strides[d] < kept_stride) {
      kept_stride = self->strides[d];
    } else {
      return 0;
    }
  }
  return reach == inner * r->count ? inner : 0;
}

static wk_tensor *sum_as_read(wk_terms terms, wk_tensor *self, wk_tensor *centre, const wk_reduction *r,
                              int64_t inner) {
  wk_dtype wide = wk_dtypes[self->dtype].compute;
  int64_t outer = self->numel / r->count / inner, piece = wk_least(r->count, inner > 1 ? COLUMN_PIECE : ROW_PIECE);
  int64_t pieces = wk_pieces(r->count, piece), columns = wk_least(inner, MOST_COLUMNS);
  if (inner > 1 && centre == WK_NONE) centre = wk_new_zeroed(wk_list(&r->kept), wide, self->device);
  wk_tensor *sums = wk_tensor_new(pieces > 1 ? WK_INTS(outer, pieces, inner) : wk_list(&r->kept), wide, self->device);
  sums = wk_run_items((wk_launch){.kernel = inner > 1 ? &terms_of_columns_kernel : &terms_of_piece_kernel,
                                  .dtype = wide,
                                  .outputs = WK_TENSORS(sums),
                                  .inputs = WK_TENSORS(self, wk_packed(centre)),
                                  .ints = WK_INTS(r->count, pieces, piece, terms, self->dtype != wide, inner, columns),
                                  .items = outer * pieces * wk_pieces(inner, columns),
                                  .lanes = inner > 1 ? columns : wk_summing_lanes(r->count),
                                  .cost = piece * columns / 2});
  if (sums && pieces > 1) {
    wk_reduction over_pieces = wk_reduction_over(sums, WK_INTS(1), true);
    sums = wk_packed_as(wk_total(sums, &over_pieces, wide), wk_list(&r->kept));
  }
  return wk_finish_reduction(sums, r);
}

/* Rows and wide columns are summed as they are read. Other layouts store their terms first. */
wk_tensor *wk_sum_terms(wk_terms terms, wk_tensor *self, wk_tensor *centre, const wk_reduction *r) {
  if (self && wk_is_complex(self->dtype)) {
    self = wk_abs(centre == WK_NONE ? self : wk_sub(self, centre));
    centre = WK_NONE;
  }
  if (!self) return NULL;
  wk_dtype wide = wk_dtypes[self->dtype].compute;
  int64_t inner = inner_size(self, r);
  if (self->dtype == wide ? inner == 1 || inner >= FEWEST_COLUMNS : inner == 1 && self->dtype == WK_BFLOAT16)
    return sum_as_read(terms, self, centre, r, inner);
  wk_tensors operands = WK_TENSORS(self, centre == WK_NONE ? wk_number(0) : centre);
  return wk_total(wk_map(term_kernels[terms], wide, wide, operands, WK_NO_CONSTANTS, NULL), r, wide);
}

/* Elements count as converted to the result's dtype. The routine does that as it reads, unless it would round. */
static wk_tensor *terms_for(wk_tensor *self, wk_dtype dtype) {
  return wk_promote_types(self->dtype, dtype) == dtype ? self : wk_cast(self, dtype);
}

static wk_tensor *sum(wk_call *call) {
  wk_reduction r = wk_reduction_of(call->arg);
  wk_dtype dtype = wk_total_dtype(call->arg[0].tensor, call->arg[3]);
  return wk_total(terms_for(call->arg[0].tensor, dtype), &r, dtype);
}

static wk_tensor *sum_derivative(wk_backward *b, WK_UNUSED int argument) {
  wk_reduction r = wk_reduction_of(b->arg);
  return wk_expand(wk_unreduced(b->grad[0], &r), wk_shape(b->arg[0].tensor));
}

WK_OPERATOR(sum, REDUCES, .run = sum, .derivative = sum_derivative, .autocast = WK_FULL_ON_CUDA,
            .doc = "Sum over the given dimensions, or over all. Integers and booleans give int64.")

static bool check_mean_dtype(const wk_tensor *self, wk_dtype dtype) {
  return wk_is_inexact(dtype) || wk_fail_tensor(self, WK_TYPE_ERROR,
                                                "Expected a floating or complex dtype for a mean but got %s" WK_HINT
                                                "pass {dtype = wick.float32}",
                                                wk_dtypes[dtype].title);
}

static wk_tensor *mean(wk_call *call) {
  wk_tensor *self = call->arg[0].tensor;
  wk_dtype dtype = wk_given(call->arg[3]) ? call->arg[3].dtype : self->dtype;
  if (!check_mean_dtype(self, dtype)) return NULL;
  wk_reduction r = wk_reduction_of(call->arg);
  return wk_average(terms_for(self, dtype), &r, dtype, dtype);
}

static wk_tensor *mean_derivative(wk_backward *b, WK_UNUSED int argument) {
  wk_reduction r = wk_reduction_of(b->arg);
  return wk_expand(wk_unreduced(wk_div(b->grad[0], (double)r.count), &r), wk_shape(b->arg[0].tensor));
}

WK_OPERATOR(mean, REDUCES, .run = mean, .derivative = mean_derivative,
            .doc = "Mean over the given dimensions, or over all.")

static wk_tensor *nansum(wk_call *call) {
  wk_tensor *self = call->arg[0].tensor;
  if (wk_is_floating(self->dtype) && !call->records && !wk_given(call->arg[3])) {
    wk_reduction r = wk_reduction_of(call->arg);
    return wk_cast(wk_sum_terms(WK_NUMBERS, self, WK_NONE, &r), self->dtype);
  }
  if (wk_is_inexact(self->dtype)) self = wk_where(wk_isnan(self), 0, self);
  return wk_sum(self, call->arg[1], call->arg[2], call->arg[3]);
}

WK_OPERATOR(nansum, REDUCES, .run = nansum, .doc = "Sum that counts NaN as zero.")

static wk_tensor *nanmean(wk_call *call) {
  wk_tensor *self = call->arg[0].tensor;
  wk_dtype dtype = wk_given(call->arg[3]) ? call->arg[3].dtype : self->dtype;
  if (!check_mean_dtype(self, dtype)) return NULL;
  wk_tensor *total = WK_CALL(nansum, wk_widened(wk_cast(self, dtype)), call->arg[1], call->arg[2]);
  return wk_cast(wk_div(total, wk_sum(wk_eq(self, self), call->arg[1], call->arg[2])), dtype);
}

WK_OPERATOR(nanmean, REDUCES, .run = nanmean, .doc = "Mean of the elements that are not NaN.")

static wk_tensor *count_nonzero(wk_call *call) { return wk_sum(wk_cast(call->arg[0].tensor, WK_BOOL), call->arg[1]); }

WK_OPERATOR(count_nonzero, "Tensor self, dims dim=None", .run = count_nonzero, .flags = WK_CONSTANT,
            .doc = "How many elements are not zero, over the given dimensions or over all.")

static wk_tensor *prod(wk_call *call) {
  wk_reduction r = wk_reduction_of(call->arg);
  wk_dtype dtype = wk_total_dtype(call->arg[0].tensor, call->arg[3]);
  wk_tensor *self = terms_for(call->arg[0].tensor, dtype);
  if (r.count == 0) return filled(self, &r, dtype, 1);
  return wk_fold(wk_is_complex(dtype) ? &complex_product_kernel : &product_kernel, self, &r, dtype, dtype);
}

/* Multiplies each element of out[0] by all the others in its column of in[0], working from both ends at once. */
WK_KERNEL(times_the_others, VECTOR, {
  typedef struct {
    double before, after;
  } products;
  const products none = {1, 1};
  const T *x = (const T *)k->in[0].data;
  T *out = (T *)k->out[0].data;
  WK_WALK(products, none, {
    const int64_t back = at + (n - 1 - 2 * place) * inner;
    out[at] = (T)(out[at] * state->before);
    out[back] = (T)(out[back] * state->after);
    state->before *= x[at];
    state->after *= x[back];
  })
})

static wk_tensor *products_before(wk_tensor *x, int64_t dim, int64_t n) {
  wk_tensor *one = wk_ones_like(wk_narrow(x, dim, 0, 1));
  return WK_CALL(cumprod, wk_cat(WK_TENSORS(one, wk_narrow(x, dim, 0, n - 1)), dim), dim);
}

/* Each element's gradient is the product of those before it and those after, which stays right among zeros. */
static wk_tensor *prod_derivative(wk_backward *b, WK_UNUSED int argument) {
  wk_tensor *self = b->arg[0].tensor;
  if (self->numel == 0) return WK_NONE;
  wk_reduction r = wk_reduction_of(b->arg);
  int64_t dim = b->arg[1].integer;
  wk_tensor *x = wk_widened(wk_given(b->arg[1]) && self->ndim ? self : wk_reshape(self, WK_INTS(-1)));
  wk_tensor *grad = wk_unreduced(b->grad[0], &r);
  if (!x || !grad) return NULL;
  if (!wk_grad_enabled() && wk_is_floating(grad->dtype) && wk_is_floating(x->dtype)) {
    wk_tensor *out =
        wk_assign(wk_tensor_new(wk_shape(self), wk_promote_types(x->dtype, grad->dtype), self->device), grad);
    return wk_walk(&times_the_others_kernel, wk_packed_as(out, wk_shape(x)), WK_TENSORS(x), dim) ? out : NULL;
  }
  wk_tensor *after = wk_flip(products_before(wk_flip(x, WK_INTS(dim)), dim, r.count), WK_INTS(dim));
  return wk_mul(grad, wk_conj(wk_reshape(wk_mul(products_before(x, dim, r.count), after), wk_shape(self))));
}

WK_OPERATOR(prod, "Tensor self, dim dim=None, bool keepdim=false, *, dtype dtype=None", .run = prod,
            .derivative = prod_derivative, .saves = "self", .autocast = WK_FULL,
            .doc = "Product along a dimension, or of all elements. Integers and booleans give int64.")

/* Unlike other reductions, these take an empty list of dimensions to mean none. */
static wk_tensor *any_or_all(wk_call *call) {
  wk_tensor *self = call->arg[0].tensor;
  bool all = call->op->variant;
  wk_dtype dtype = self->dtype == WK_UINT8 ? WK_UINT8 : WK_BOOL;
  wk_reduction r = wk_reduction_of(call->arg);
  if (wk_given(call->arg[1]) && call->arg[1].ints.count == 0)
    r = (wk_reduction){0, true, 1, wk_dims_of(wk_shape(self))};
  if (r.count == 0) return filled(self, &r, dtype, all);
  return wk_cast(wk_fold(all ? &lowest_kernel : &highest_kernel, wk_cast(self, WK_BOOL), &r, WK_BOOL, WK_BOOL), dtype);
}

WK_OPERATOR(any, "Tensor self, dims dim=None, bool keepdim=false", .run = any_or_all, .flags = WK_CONSTANT,
            .doc = "Whether any element is nonzero, over the given dimensions or over all.")
WK_OPERATOR(all, "Tensor self, dims dim=None, bool keepdim=false", .run = any_or_all, .variant = true,
            .flags = WK_CONSTANT, .doc = "Whether every element is nonzero, over the given dimensions or over all.")

static wk_tensor *trace(wk_call *call) {
  return wk_check_ndim(call->arg[0].tensor, 2, 2) ? wk_sum(wk_diagonal(call->arg[0].tensor)) : NULL;
}

WK_OPERATOR(trace, "Tensor self", .run = trace, .autocast = WK_FULL_ON_CPU, .doc = "Sum of a matrix's diagonal.")
