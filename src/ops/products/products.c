/* Products of vectors and tensors, which are mostly composed from matmul and mul. */
#include <math.h>

#include "cpu/kernel.h"
#include "ops/shape/shape.h"

WK_FAMILY(products, "Vector and tensor products")

static wk_tensor *conjugated(wk_tensor *tensor) { return wk_is_complex(tensor->dtype) ? wk_conj(tensor) : tensor; }

static wk_tensor *vdot(wk_call *call) { return WK_CALL(dot, conjugated(call->arg[0].tensor), call->arg[1]); }

WK_OPERATOR(vdot, "Tensor self, Tensor other", .run = vdot, .autocast = WK_WIDEST,
            .doc = "As dot, with the first vector conjugated.")

static wk_tensor *vecdot(wk_call *call) {
  wk_tensor *x = call->arg[0].tensor, *y = call->arg[1].tensor;
  int64_t dim = call->arg[2].integer;
  if (!wk_check_inexact(x) || !wk_check_dtype(y, x->dtype)) return NULL;
  wk_tensor *products = wk_mul(wk_widened(conjugated(x)), y);
  return products && wk_wrap_dim("dim", &dim, products->ndim) ? wk_cast(wk_sum(products, dim), x->dtype) : NULL;
}

WK_OPERATOR(vecdot, "Tensor x, Tensor y, *, position dim=-1", .names = "linalg.vecdot", .run = vecdot,
            .autocast = WK_LOWERED, .doc = "vdot of the vectors along a dimension; the other dimensions broadcast.")

static wk_tensor *outer_of(wk_tensor *a, wk_tensor *b) {
  return wk_check_ndim(a, 1, 1) && wk_check_ndim(b, 1, 1) ? wk_mul(wk_unsqueeze(a, 1), b) : NULL;
}

static wk_tensor *outer(wk_call *call) { return outer_of(call->arg[0].tensor, call->arg[1].tensor); }

WK_OPERATOR(outer, "Tensor self, Tensor vec2", .names = "outer ger", .run = outer,
            .doc = "The matrix of each element of one vector times each of another.")

static wk_tensor *addr(wk_call *call) {
  wk_tensor *self = call->arg[0].tensor, *a = call->arg[1].tensor, *b = call->arg[2].tensor;
  wk_tensor *beta = call->arg[3].tensor, *alpha = call->arg[4].tensor;
  if (!wk_check_ndim(a, 1, 1) || !wk_check_ndim(b, 1, 1)) return NULL;
  wk_dtype dtype = wk_result_type(WK_TENSORS(self, a, b)), wide = dtype == WK_BOOL ? WK_INT64 : dtype;
  if (!wk_is_inexact(dtype) && (wk_is_inexact(beta->dtype) || wk_is_inexact(alpha->dtype)))
    return wk_fail_tensor(wk_is_inexact(beta->dtype) ? beta : alpha, WK_TYPE_ERROR,
                          "Expected a whole number, as the tensors are of %s,", wk_dtypes[dtype].name);
  if (dtype == WK_BOOL) {
    beta = wk_cast(beta, WK_BOOL);
    alpha = wk_cast(alpha, WK_BOOL);
  }
  return wk_cast(WK_CALL(addmm, wk_cast(self, wide), wk_unsqueeze(wk_cast(a, wide), 1),
                         wk_unsqueeze(wk_cast(b, wide), 0), beta, alpha),
                 dtype);
}

WK_OPERATOR(addr, "Tensor self, Tensor vec1, Tensor vec2, *, Operand beta=1, Operand alpha=1", .run = addr,
            .flags = WK_INPLACE, .autocast = WK_LOWERED, .doc = "beta * self + alpha * outer(vec1, vec2).")

/* The tensor as a matrix whose columns, or rows, run over `summed`. The sizes of the rest are added to `shape`. */
static wk_tensor *as_factor(wk_tensor *tensor, wk_ints summed, bool is_left, wk_dims *shape) {
  unsigned taken = 0;
  for (int i = 0; i < summed.count; i++) taken |= 1U << summed.at[i];
  wk_dims order = {.count = 0};
  int64_t kept = 1, depth = 1;
  for (int d = 0; d < tensor->ndim; d++) {
    if (taken >> d & 1) continue;
    order.at[order.count++] = d;
    kept *= shape->at[shape->count++] = tensor->sizes[d];
  }
  for (int i = 0; i < summed.count; i++) depth *= tensor->sizes[order.at[order.count++] = summed.at[i]];
  wk_tensor *matrix = wk_reshape(wk_permute(tensor, wk_list(&order)), WK_INTS(kept, depth));
  return is_left ? matrix : wk_transpose(matrix, 0, 1);
}

/* Sums over each pair of dimensions, of which one may have size 1. */
static wk_tensor *contract(wk_tensor *a, wk_tensor *b, wk_ints a_dims, wk_ints b_dims) {
  if (!wk_check_dtype(b, a->dtype) || !wk_check_rank(a->ndim + b->ndim - 2 * a_dims.count)) return NULL;
  const wk_tensor *culprit = b;
  for (int i = 0; i < a_dims.count; i++) {
    int64_t a_size = a->sizes[a_dims.at[i]], b_size = b->sizes[b_dims.at[i]];
    if (a_size == b_size) continue;
    if (a_size != 1 && b_size != 1)
      return wk_fail_tensor(culprit, WK_SHAPE_ERROR,
                            "Expected size %" PRId64 " but got %" PRId64 " in dimension %" PRId64, a_size, b_size,
                            b_dims.at[i] + 1);
    if (b_size == 1)
      a = wk_sum(a, a_dims.at[i], true, a->dtype);
    else
      b = wk_sum(b, b_dims.at[i], true, b->dtype);
    if (!a || !b) return NULL;
  }
  wk_dims shape = {.count = 0};
  wk_tensor *left = as_factor(a, a_dims, true, &shape);
  wk_tensor *right = as_factor(b, b_dims, false, &shape);
  return wk_reshape(wk_mm(left, right), wk_list(&shape));
}

static wk_tensor *tensordot(wk_call *call) {
  wk_tensor *a = call->arg[0].tensor, *b = call->arg[1].tensor;
  int64_t count = call->arg[2].integer;
  if (count < 0 || count > a->ndim || count > b->ndim)
    return wk_fail_parameter("dims", WK_VALUE_ERROR, "Cannot sum over %" PRId64 " dimensions of shapes %s and %s",
                             count, wk_shape_text(a), wk_shape_text(b));
  wk_dims a_dims = {.count = (int)count}, b_dims = a_dims;
  for (int i = 0; i < count; i++) {
    a_dims.at[i] = a->ndim - count + i;
    b_dims.at[i] = i;
  }
  return contract(a, b, wk_list(&a_dims), wk_list(&b_dims));
}

/* A List is left as the user wrote it, with positions from 1. */
static bool read_dims(wk_value list, const wk_tensor *tensor, wk_dims *dims) {
  wk_values items = list.type == WK_LIST_VALUE ? list.list : (wk_values){&list, 1};
  int count = list.type == WK_INTS_VALUE ? list.ints.count : items.count;
  unsigned seen = 0;
  for (dims->count = 0; dims->count < count; dims->count++) {
    wk_value item = list.type == WK_INTS_VALUE ? wk_box_integer(list.ints.at[dims->count]) : items.at[dims->count];
    if (item.type != WK_INT_VALUE) return wk_fail_parameter("dims", WK_TYPE_ERROR, "Expected lists of whole numbers");
    int64_t dim = item.integer > 0 ? item.integer - 1 : item.integer + tensor->ndim;
    if (dim < 0 || dim >= tensor->ndim)
      return wk_fail_parameter("dims", WK_INDEX_ERROR, "Dimension %" PRId64 " is out of range for shape %s%s",
                               item.integer, wk_shape_text(tensor), item.integer ? "" : WK_HINT "positions start at 1");
    if (seen >> dim & 1)
      return wk_fail_parameter("dims", WK_VALUE_ERROR, "Dimension %" PRId64 " is listed twice", dim + 1);
    seen |= 1U << dim;
    dims->at[dims->count] = dim;
  }
  return true;
}

static wk_tensor *tensordot_lists(wk_call *call) {
  wk_tensor *a = call->arg[0].tensor, *b = call->arg[1].tensor;
  wk_values lists = call->arg[2].list;
  wk_dims a_dims, b_dims;
  if (lists.count != 2) return wk_fail_parameter("dims", WK_VALUE_ERROR, "Expected two lists but got %d", lists.count);
  if (!read_dims(lists.at[0], a, &a_dims) || !read_dims(lists.at[1], b, &b_dims)) return NULL;
  if (a_dims.count != b_dims.count)
    return wk_fail_parameter("dims", WK_VALUE_ERROR, "Expected lists of one length but got %d and %d", a_dims.count,
                             b_dims.count);
  return contract(a, b, wk_list(&a_dims), wk_list(&b_dims));
}

WK_OPERATOR(tensordot, "Tensor a, Tensor b, int dims=2", .run = tensordot, .autocast = WK_LOWERED,
            .doc = "Multiplies and sums over the last `dims` dimensions of a and the first of b.")
WK_OPERATOR(tensordot_lists, "Tensor a, Tensor b, List dims", .names = "tensordot", .run = tensordot_lists,
            .autocast = WK_LOWERED,
            .doc = "Multiplies and sums over the dimensions of a in one list and those of b in another.")

static wk_tensor *inner(wk_call *call) {
  wk_tensor *a = call->arg[0].tensor, *b = call->arg[1].tensor;
  if (a->ndim == 0 || b->ndim == 0) return wk_mul(a, b);
  if (wk_size(a, -1) != wk_size(b, -1))
    return wk_fail_tensor(b, WK_SHAPE_ERROR, "Expected a last size of %" PRId64 " but got shape %s", wk_size(a, -1),
                          wk_shape_text(b));
  return b->ndim == 1 ? wk_matmul(a, b) : contract(a, b, WK_INTS(a->ndim - 1), WK_INTS(b->ndim - 1));
}

WK_OPERATOR(inner, "Tensor self, Tensor other", .run = inner,
            .doc = "Multiplies and sums over the last dimension of each tensor.")

/* Dimensions of size 1 are left out of the interleaved shapes, which so stay within the limit for longer. */
static wk_tensor *kron(wk_call *call) {
  wk_tensor *factors[] = {call->arg[0].tensor, call->arg[1].tensor};
  wk_dims spread[2] = {{.count = 0}, {.count = 0}};
  wk_dims shape = {.count = factors[0]->ndim > factors[1]->ndim ? factors[0]->ndim : factors[1]->ndim};
  for (int d = 0; d < shape.count; d++) {
    shape.at[d] = 1;
    for (int i = 0; i < 2; i++) {
      int64_t size = shape.count - d <= factors[i]->ndim ? wk_size(factors[i], d - shape.count) : 1;
      if (size == 1) continue;
      if (!wk_check_rank(spread[0].count + 1)) return NULL;
      spread[i].at[spread[i].count++] = size;
      spread[1 - i].at[spread[1 - i].count++] = 1;
      if (__builtin_mul_overflow(shape.at[d], size, &shape.at[d]))
        return wk_fail(WK_VALUE_ERROR, "The product's size overflows");
    }
  }
  wk_dtype dtype = wk_promote_types(factors[0]->dtype, factors[1]->dtype);
  for (int i = 0; i < 2; i++) factors[i] = wk_reshape(wk_cast(wk_packed(factors[i]), dtype), wk_list(&spread[i]));
  return wk_reshape(wk_mul(factors[0], factors[1]), wk_list(&shape));
}

WK_OPERATOR(kron, "Tensor self, Tensor other", .run = kron,
            .doc = "Kronecker product: a block of other for each element of self, times that element.")

/* An item is a stretch of the vectors in packed [outer, 3, inner]. ints {vectors, inner, vectors in an item} */
WK_KERNEL(cross, REAL, {
  const int64_t inner = k->ints[1], first = item * k->ints[2], left = k->ints[0] - first;
  int64_t place = first % inner, at = (first - place) * 3 + place;
  for (int64_t i = 0; i < k->ints[2] && i < left; i++, at++) {
    const T *x = (const T *)k->in[0].data + at, *y = (const T *)k->in[1].data + at;
    const T x0 = x[0], x1 = x[inner], x2 = x[2 * inner], y0 = y[0], y1 = y[inner], y2 = y[2 * inner];
    T *out = (T *)k->out[0].data + at;
    out[0] = x1 * y2 - x2 * y1;
    out[inner] = x2 * y0 - x0 * y2;
    out[2 * inner] = x0 * y1 - x1 * y0;
    if (++place < inner) continue;
    place = 0;
    at += 2 * inner;
  }
})

static wk_tensor *crossed(wk_tensor *a, wk_tensor *b, wk_ints shape, int64_t dim) {
  if (!a || !b) return NULL;
  if (wk_is_complex(a->dtype)) {
    wk_tensor *a_re = WK_CALL(real, a), *a_im = WK_CALL(imag, a), *b_re = WK_CALL(real, b), *b_im = WK_CALL(imag, b);
    return WK_CALL(complex, wk_sub(crossed(a_re, b_re, shape, dim), crossed(a_im, b_im, shape, dim)),
                   wk_add(crossed(a_re, b_im, shape, dim), crossed(a_im, b_re, shape, dim)));
  }
  int64_t vectors = wk_product(shape, 0, shape.count) / 3, each = wk_rows_per_item(WK_STRETCH, 3, a->device);
  return WK_RUN_ITEMS(cross, .dtype = a->dtype, .outputs = WK_TENSORS(wk_tensor_new(shape, a->dtype, a->device)),
                      .inputs = WK_TENSORS(wk_packed(wk_expand(a, shape)), wk_packed(wk_expand(b, shape))),
                      .ints = WK_INTS(vectors, wk_product(shape, dim + 1, shape.count), each),
                      .items = wk_pieces(vectors, each), .cost = 6 * each);
}

static int64_t cross_dim(const wk_value *arg) {
  int64_t dim = arg[2].integer;
  while (!wk_given(arg[2]) && dim + 1 < arg[0].tensor->ndim && arg[0].tensor->sizes[dim] != 3) dim++;
  return dim;
}

static wk_tensor *cross(wk_call *call) {
  wk_tensor *a = call->arg[0].tensor, *b = call->arg[1].tensor;
  int64_t dim = cross_dim(call->arg);
  if (!wk_check_ndim(b, a->ndim, a->ndim) || !wk_check_dtype(b, a->dtype)) return NULL;
  const wk_tensor *odd = a->sizes[dim] != 3 ? a : b;
  if (odd->sizes[dim] != 3)
    return wk_fail_tensor(odd, WK_SHAPE_ERROR, "Expected size 3 in dimension %" PRId64 " but got shape %s", dim + 1,
                          wk_shape_text(odd));
  wk_dims shape = wk_dims_of(wk_shape(a));
  if (!wk_broadcast_into(&shape, wk_shape(b), b)) return NULL;
  if (a->dtype == WK_BOOL) return wk_fail_tensor(a, WK_TYPE_ERROR, "Expected numbers but got scalar type Bool");
  return crossed(a, b, wk_list(&shape), dim);
}

static wk_tensor *cross_derivative(wk_backward *b, int argument) {
  wk_tensor *other = conjugated(b->arg[1 - argument].tensor);
  return WK_CALL(cross, argument ? b->grad[0] : other, argument ? other : b->grad[0], cross_dim(b->arg));
}

#define CROSS .run = cross, .derivative = cross_derivative, .saves = "self: other; other: self", .autocast = WK_WIDEST

WK_OPERATOR(cross, "Tensor self, Tensor other, dim dim=None", CROSS,
            .doc = "Cross product of the 3-vectors along a dimension, by default the first of size 3.")
WK_OPERATOR(linalg_cross, "Tensor self, Tensor other, *, dim dim=-1", .names = "linalg.cross", CROSS,
            .doc = "Cross product of the 3-vectors along a dimension.")

enum { LONGEST_PLANNED_CHAIN = 256 };

typedef struct chain {
  wk_tensor *const *matrices;
  int count;
  int *splits; /* [first * count + last] is the last matrix of the left half of the cheapest product of those */
} chain;

/* A vector is a row at the start of a chain, and a column at its end. */
static double chain_size(const chain *c, int edge) {
  if (edge == c->count) return c->matrices[edge - 1]->ndim == 1 ? 1 : (double)c->matrices[edge - 1]->sizes[1];
  return edge == 0 && c->matrices[0]->ndim == 1 ? 1 : (double)c->matrices[edge]->sizes[0];
}

static bool plan_chain(chain *c) {
  int n = c->count;
  double *costs = wk_scratch((size_t)n * (size_t)n, sizeof *costs);
  c->splits = wk_scratch((size_t)n * (size_t)n, sizeof *c->splits);
  if (!costs || !c->splits) return false;
  for (int first = n - 2; first >= 0; first--)
    for (int last = first + 1; last < n; last++) {
      costs[first * n + last] = INFINITY;
      for (int split = first; split < last; split++) {
        double cost = costs[first * n + split] + costs[(split + 1) * n + last] +
                      chain_size(c, first) * chain_size(c, split + 1) * chain_size(c, last + 1);
        if (cost > costs[first * n + last]) continue;
        costs[first * n + last] = cost;
        c->splits[first * n + last] = split;
      }
    }
  return true;
}

static wk_tensor *multiply_chain(const chain *c, int first, int last) {
  if (first == last) return c->matrices[first];
  int split = c->splits[first * c->count + last];
  wk_scope scope = wk_scope_open();
  return wk_scope_close(scope, wk_matmul(multiply_chain(c, first, split), multiply_chain(c, split + 1, last)));
}

/* Planning takes cubic time, so a very long chain is planned, and multiplied, a stretch at a time. */
static wk_tensor *multi_dot(wk_call *call) {
  wk_tensors all = call->arg[0].tensors;
  if (all.count < 2)
    return wk_fail_parameter("tensors", WK_VALUE_ERROR, "Expected at least 2 tensors but got %d", all.count);
  for (int i = 0; i < all.count; i++)
    if (!wk_check_ndim(all.at[i], i == 0 || i == all.count - 1 ? 1 : 2, 2)) return NULL;
  wk_tensor *result = WK_NONE;
  for (int first = 0; result && first < all.count; first += LONGEST_PLANNED_CHAIN) {
    chain c = {all.at + first, all.count - first < LONGEST_PLANNED_CHAIN ? all.count - first : LONGEST_PLANNED_CHAIN,
               NULL};
    wk_tensor *stretch = plan_chain(&c) ? multiply_chain(&c, 0, c.count - 1) : NULL;
    result = result == WK_NONE ? stretch : wk_matmul(result, stretch);
  }
  return result;
}

WK_OPERATOR(multi_dot, "Tensors tensors", .names = "linalg.multi_dot", .run = multi_dot, .autocast = WK_LOWERED,
            .doc = "Product of a chain of matrices, in the cheapest order. The first and the last may be vectors.")

static wk_tensor *bilinear(wk_call *call) {
  wk_tensor *x = call->arg[0].tensor, *y = call->arg[1].tensor, *weight = call->arg[2].tensor,
            *bias = call->arg[3].tensor;
  if (!wk_check_ndim(weight, 3, 3) || !wk_check_ndim(x, 1, WK_MAX_DIMS)) return NULL;
  int64_t outputs = weight->sizes[0], rows = wk_product(wk_shape(x), 0, x->ndim - 1);
  wk_dims shape = wk_dims_of(wk_shape(x));
  for (int i = 0; i < 2; i++) {
    shape.at[shape.count - 1] = weight->sizes[i + 1];
    if (!wk_check_shape(call->arg[i].tensor, wk_list(&shape)) || !wk_check_dtype(call->arg[i].tensor, weight->dtype))
      return NULL;
  }
  if (!wk_check_shape(bias, WK_INTS(outputs)) || !wk_check_dtype(bias, weight->dtype)) return NULL;
  wk_tensor *half_done = WK_CALL(linear, wk_widened(y), wk_flatten(wk_widened(weight), 0, 1));
  wk_tensor *result = wk_bmm(wk_reshape(wk_widened(x), WK_INTS(rows, 1, weight->sizes[1])),
                             wk_transpose(wk_reshape(half_done, WK_INTS(rows, outputs, weight->sizes[1])), 1, 2));
  shape.at[shape.count - 1] = outputs;
  result = wk_reshape(result, wk_list(&shape));
  return wk_cast(bias == WK_NONE ? result : wk_add(result, bias), weight->dtype);
}

WK_OPERATOR(bilinear, "Tensor input1, Tensor input2, Tensor weight, Tensor bias=None",
            .names = "nn.functional.bilinear bilinear", .run = bilinear, .autocast = WK_WIDEST,
            .doc = "For each matrix W of the weight, input1 W input2, plus its bias.")
