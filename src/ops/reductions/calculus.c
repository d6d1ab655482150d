#include "ops/reductions/reduction.h"

WK_FAMILY(calculus, "Differences and integrals")

/* The elements from `skip` on, less the last `drop`. */
static wk_tensor *trimmed(wk_tensor *x, int64_t dim, int64_t skip, int64_t drop) {
  if (!x) return NULL;
  int64_t left = wk_size(x, dim) - skip - drop;
  return left > 0 ? wk_narrow(x, dim, skip, left) : wk_narrow(x, dim, 0, 0);
}

static wk_tensor *differences(wk_tensor *x, int64_t dim) {
  wk_tensor *later = trimmed(x, dim, 1, 0), *earlier = trimmed(x, dim, 0, 1);
  return x && x->dtype == WK_BOOL ? wk_ne(later, earlier) : wk_sub(later, earlier);
}

static wk_tensor *diff(wk_call *call) {
  wk_tensor *x = call->arg[0].tensor, *before = call->arg[3].tensor, *after = call->arg[4].tensor;
  int64_t order = call->arg[1].integer, dim = call->arg[2].integer;
  if (!wk_check_ndim(x, 1, WK_MAX_DIMS) || !wk_check_at_least("n", order, 0)) return NULL;
  if (order == 0) return wk_clone(x);
  wk_tensor *parts[] = {before, x, after};
  wk_tensors given = {parts + (before == WK_NONE), 1 + (before != WK_NONE) + (after != WK_NONE)};
  if (given.count > 1) {
    wk_dtype dtype = wk_result_type(given);
    for (int i = 0; i < 3; i++) parts[i] = wk_cast(parts[i], dtype);
    x = wk_cat(given, dim);
  }
  if (x && (order >= x->sizes[dim] || x->numel == 0)) return wk_clone(trimmed(x, dim, order, 0));
  for (; x && order > 0; order--) {
    wk_scope scope = wk_scope_open();
    x = wk_scope_close(scope, differences(x, dim));
  }
  return x;
}

WK_OPERATOR(diff, "Tensor self, int n=1, dim dim=-1, Tensor prepend=None, Tensor append=None", .run = diff,
            .doc = "Differences between neighbours along a dimension, taken n times.")

static bool check_samples(const wk_value *arg) {
  wk_tensor *y = arg[0].tensor, *x = arg[1].tensor;
  if (!wk_check_ndim(y, 1, WK_MAX_DIMS)) return false;
  if (y->dtype == WK_BOOL || (x != WK_NONE && x->dtype == WK_BOOL))
    return wk_fail_tensor(y->dtype == WK_BOOL ? y : x, WK_TYPE_ERROR, "Expected numbers but got scalar type Bool");
  return x == WK_NONE || !wk_given(arg[2]) ||
         wk_fail_parameter("dx", WK_TYPE_ERROR, "Expected either x or dx, not both");
}

/* The area of each interval. */
static wk_tensor *trapezoids(wk_tensor *y, wk_tensor *x, double step, int64_t dim) {
  wk_tensor *heights = wk_add(trimmed(y, dim, 0, 1), trimmed(y, dim, 1, 0));
  if (x == WK_NONE) return wk_mul(heights, step / 2);
  if (x->ndim == 1) {
    if (!wk_check_shape(x, WK_INTS(wk_size(y, dim)))) return NULL;
    x = wk_laid_along(x, dim);
  }
  while (x && x->ndim < y->ndim) x = wk_unsqueeze(x, 0);
  return wk_div(wk_mul(heights, differences(x, dim)), 2.0);
}

/* Evenly spaced samples all count in full, but for the two at the ends. */
static wk_tensor *even_integral(wk_tensor *y, double step, int64_t dim) {
  wk_dtype dtype = wk_inexact_dtype(y->dtype);
  wk_tensor *inside = wk_sum(trimmed(y, dim, 1, 1), WK_INTS(dim), false, wk_dtypes[dtype].compute);
  wk_tensor *total = wk_add(wk_add(inside, wk_select(y, dim, 0), 0.5), wk_select(y, dim, -1), 0.5);
  return wk_cast(wk_mul(total, step), dtype);
}

static wk_tensor *trapezoid(wk_call *call) {
  wk_tensor *y = call->arg[0].tensor, *x = call->arg[1].tensor;
  if (!check_samples(call->arg)) return NULL;
  int64_t dim = call->arg[3].integer - y->ndim;
  double step = wk_given(call->arg[2]) ? call->arg[2].real : 1;
  if (x == WK_NONE && !call->op->variant && wk_size(y, dim) > 2) return even_integral(y, step, dim);
  wk_tensor *areas = trapezoids(y, x, step, dim);
  return call->op->variant ? wk_cumsum(areas, dim) : wk_sum(areas, WK_INTS(dim));
}

#define INTEGRATES "Tensor y, Tensor x=None, *, float dx=None, dim dim=-1"

WK_OPERATOR(trapezoid, INTEGRATES, .names = "trapezoid trapz", .run = trapezoid,
            .doc = "Integral along a dimension by the trapezoid rule, from samples at x, or dx apart.")
WK_OPERATOR(cumulative_trapezoid, INTEGRATES, .run = trapezoid, .variant = true,
            .doc = "Running integral along a dimension by the trapezoid rule.")

static wk_tensor *one_at(wk_tensor *x, int64_t dim, int64_t position) { return wk_narrow(x, dim, position, 1); }

/* `gaps` are the distances between neighbours. A parabola through three points has the slope of each chord at the
   chord's middle, and its slope changes by `bend` for each half gap from there. */
static wk_tensor *slope_along(wk_tensor *y, wk_tensor *gaps, int64_t dim, int64_t edge_order) {
  wk_tensor *chords = wk_div(differences(y, dim), gaps), *before = trimmed(gaps, dim, 0, 1);
  wk_tensor *first = one_at(chords, dim, 0), *last = one_at(chords, dim, -1);
  wk_tensor *bend = wk_div(differences(chords, dim), wk_add(before, trimmed(gaps, dim, 1, 0)));
  if (edge_order == 2) {
    first = wk_sub(first, wk_mul(one_at(bend, dim, 0), one_at(gaps, dim, 0)));
    last = wk_add(last, wk_mul(one_at(bend, dim, -1), one_at(gaps, dim, -1)));
  }
  return wk_cat(WK_TENSORS(first, wk_add(trimmed(chords, dim, 0, 1), wk_mul(bend, before)), last), dim);
}

/* With even spacing the slope inside is a central difference, which a NaN or an infinity at the centre leaves alone. */
static wk_tensor *even_slope_along(wk_tensor *y, wk_tensor *step, int64_t dim, int64_t edge_order) {
  wk_tensor *inside = wk_div(wk_sub(trimmed(y, dim, 2, 0), trimmed(y, dim, 0, 2)),
                             step->is_number ? wk_number(2 * wk_number_value(step)) : wk_mul(step, 2));
  wk_tensor *first = wk_div(wk_sub(one_at(y, dim, 1), one_at(y, dim, 0)), step);
  wk_tensor *last = wk_div(wk_sub(one_at(y, dim, -1), one_at(y, dim, -2)), step);
  if (edge_order == 2) {
    first = wk_sub(wk_mul(first, 2), one_at(inside, dim, 0));
    last = wk_sub(wk_mul(last, 2), one_at(inside, dim, -1));
  }
  return wk_cat(WK_TENSORS(first, inside, last), dim);
}

static wk_tensor *slope_for(wk_tensor *self, wk_value spacing, int which, int64_t dim, int64_t edge_order) {
  int64_t n = wk_size(self, dim);
  if (n <= edge_order)
    return wk_fail_tensor(self, WK_SHAPE_ERROR,
                          "Expected at least %" PRId64 " samples along dimension %" PRId64 " but got shape %s",
                          edge_order + 1, self->ndim + dim + 1, wk_shape_text(self));
  wk_dtype dtype = wk_inexact_dtype(self->dtype);
  wk_tensor *y = wk_widened(wk_cast(self, dtype));
  wk_tensor *x = spacing.type == WK_TENSORS_VALUE ? spacing.tensors.at[which]
                 : spacing.type == WK_REALS_VALUE ? wk_number(spacing.reals.at[which])
                                                  : wk_number(spacing.real);
  if (!x) return NULL;
  if (x->ndim == 0) return wk_cast(even_slope_along(y, x, dim, edge_order), dtype);
  if (!wk_check_shape(x, WK_INTS(n))) return NULL;
  return wk_cast(slope_along(y, wk_laid_along(differences(wk_widened(x), 0), dim), dim, edge_order),
                 wk_promote_types(dtype, x->dtype));
}

static wk_tensor *gradient(wk_call *call) {
  wk_tensor *self = call->arg[0].tensor;
  wk_value spacing = call->arg[1];
  int64_t edge_order = call->arg[3].integer;
  int count = wk_given(call->arg[2]) ? call->arg[2].ints.count : self->ndim;
  int spacings = spacing.type == WK_TENSORS_VALUE ? spacing.tensors.count
                 : spacing.type == WK_REALS_VALUE ? spacing.reals.count
                                                  : count;
  if (self->dtype == WK_UINT8 || self->dtype == WK_BOOL)
    return wk_fail_tensor(self, WK_TYPE_ERROR, "Expected signed numbers but got scalar type %s",
                          wk_dtypes[self->dtype].title);
  if (edge_order != 1 && edge_order != 2)
    return wk_fail_parameter("edge_order", WK_VALUE_ERROR, "Expected 1 or 2 but got %" PRId64, edge_order);
  if (spacings != count)
    return wk_fail_parameter("spacing", WK_VALUE_ERROR, "Expected one for each of %d dimensions but got %d", count,
                             spacings);
  wk_tensor **slopes = wk_scratch((size_t)count + 1, sizeof(wk_tensor *));
  if (!slopes) return NULL;
  for (int i = 0; i < count; i++) {
    int64_t dim = wk_given(call->arg[2]) ? call->arg[2].ints.at[i] : i;
    slopes[i] = slope_for(self, spacing, i, dim - self->ndim, edge_order);
    if (!slopes[i]) return NULL;
  }
  return wk_return(call, ((wk_tensors){slopes, count}));
}

#define GRADIENT(spacing) "Tensor self, *, " spacing ", dims dim=None, int edge_order=1 -> Tensors slopes"

WK_OPERATOR(gradient, GRADIENT("float spacing=1"), .run = gradient,
            .doc = "Estimates the slope along each dimension from evenly spaced samples.")
WK_OPERATOR(gradient_at, GRADIENT("Tensors spacing"), .names = "gradient", .run = gradient,
            .doc = "Estimates the slope along each dimension from samples at the given coordinates.")
WK_OPERATOR(gradient_spaced, GRADIENT("floats spacing"), .names = "gradient", .run = gradient,
            .doc = "Estimates the slope along each dimension, with a spacing for each.")
