/* The operators that are one launch of WK_MATMUL. */
#include "core/routines.h"
#include "ops/functions.h"
#include "ops/support.h"

WK_FAMILY(matmul, "Matrix products")

/* alpha * a b + beta * addend, where a and b are vectors, matrices or batches as matmul takes them. */
typedef struct product {
  wk_tensor *a, *b, *addend;
  double alpha, beta;
} product;

/* These three make views for a launch alone, without the cost of an operator, and so record nothing. */
static wk_tensor *transposed(const wk_tensor *tensor) {
  wk_tensor *view = wk_tensor_alias(tensor);
  if (!view) return NULL;
  int last = view->ndim - 1;
  for (int i = 0; i < 2; i++) {
    view->sizes[last - i] = tensor->sizes[last - 1 + i];
    view->strides[last - i] = tensor->strides[last - 1 + i];
  }
  return wk_tensor_refresh(view);
}

/* Gives the last dimension a dimension of size 1 before it. */
static wk_tensor *as_row(const wk_tensor *tensor) {
  wk_tensor *view = wk_tensor_alias(tensor);
  if (!view) return NULL;
  int last = view->ndim ? view->ndim - 1 : 0;
  view->sizes[last + 1] = view->sizes[last];
  view->strides[last + 1] = view->strides[last];
  view->sizes[last] = 1;
  view->ndim = last + 2;
  return wk_tensor_refresh(view);
}

static wk_tensor *as_matrix(wk_tensor *tensor, int64_t rows, int64_t columns) {
  wk_tensor *view = wk_tensor_alias(tensor->contiguous ? tensor : wk_packed(tensor));
  if (!view) return NULL;
  view->ndim = 2;
  view->sizes[0] = rows;
  view->sizes[1] = view->strides[0] = columns;
  view->strides[1] = 1;
  return wk_tensor_refresh(view);
}

static int64_t row_count(const wk_tensor *tensor) { return wk_product(wk_shape(tensor), 0, tensor->ndim - 1); }

static wk_ints batch_shape(const wk_tensor *tensor) {
  return (wk_ints){tensor->sizes, tensor->ndim > 2 ? tensor->ndim - 2 : 0};
}

static bool check_factors(const wk_tensor *a, const wk_tensor *b) {
  if (!wk_check_ndim(a, 1, WK_MAX_DIMS) || !wk_check_ndim(b, 1, WK_MAX_DIMS) || !wk_check_dtype(b, a->dtype))
    return false;
  if (a->dtype != WK_BOOL) return true;
  return wk_fail_tensor(a, WK_TYPE_ERROR, "Cannot multiply bool matrices" WK_HINT "convert them with x:float()");
}

static bool product_shape(const wk_tensor *a, const wk_tensor *b, wk_dims *shape) {
  int64_t depth = wk_size(b, b->ndim > 1 ? -2 : -1);
  if (wk_size(a, -1) != depth)
    return wk_fail_tensor(b, WK_SHAPE_ERROR,
                          "Shapes %s and %s cannot be multiplied: the inner sizes are %" PRId64 " and %" PRId64 "%s",
                          wk_shape_text(a), wk_shape_text(b), wk_size(a, -1), depth,
                          wk_size(a, -1) == wk_size(b, -1) ? WK_HINT "transpose the second with x.mT" : "");
  shape->count = 0;
  if (a->ndim > 2) *shape = wk_dims_of(batch_shape(a));
  if (b->ndim > 2 && !wk_broadcast_into(shape, batch_shape(b), b)) return false;
  if (a->ndim > 1) shape->at[shape->count++] = wk_size(a, -2);
  if (b->ndim > 1) shape->at[shape->count++] = wk_size(b, -1);
  return true;
}

static bool check_addend(const wk_tensor *addend, wk_ints shape, wk_dtype dtype) {
  if (addend == WK_NONE) return true;
  if (wk_broadcasts_to(wk_shape(addend), shape)) return wk_check_dtype(addend, dtype);
  return wk_fail_tensor(addend, WK_SHAPE_ERROR, "Expected a shape that broadcasts to the product's %s but got %s",
                        wk_ints_text(shape), wk_shape_text(addend));
}

/* A batch against one matrix is a single taller product, and a vector is always a row, which the addend then fits. */
static bool launch_product(product p, wk_activation activation, wk_tensor *out) {
  if (p.a->ndim > 2 && p.b->ndim <= 2 && p.addend->ndim < p.b->ndim) {
    int64_t rows = row_count(p.a);
    out = p.b->ndim == 2 ? as_matrix(out, rows, p.b->sizes[1]) : as_matrix(out, 1, rows);
    p.a = as_matrix(p.a, rows, wk_size(p.a, -1));
    if (!out || !p.a) return false;
  } else if (p.a->ndim == 1 || p.b->ndim == 1) {
    out = as_row(out);
    if (p.addend->ndim > 1) p.addend = as_row(p.addend);
  }
  if (p.b->ndim == 1) {
    wk_tensor *matrix = p.a->ndim == 1 ? as_row(p.a) : p.a;
    p.a = as_row(p.b);
    p.b = matrix ? transposed(matrix) : NULL;
  } else if (p.a->ndim == 1) {
    p.a = as_row(p.a);
  }
  return out && WK_RUN(.routine = WK_MATMUL, .dtype = out->dtype, .outputs = WK_TENSORS(out),
                       .inputs = WK_TENSORS(p.a, p.b, p.beta == 0 ? WK_NONE : p.addend), .ints = WK_INTS(activation),
                       .reals = WK_REALS(p.alpha, p.beta));
}

static wk_tensor *multiply_and_activate(const wk_call *call, product p, wk_activation activation) {
  wk_dims shape;
  if (!p.b || !product_shape(p.a, p.b, &shape) || !check_addend(p.addend, wk_list(&shape), p.a->dtype)) return NULL;
  wk_tensor *out = wk_new_result(call, wk_list(&shape), p.a->dtype, p.a->device);
  return out && (out->numel == 0 || launch_product(p, activation, out)) ? out : NULL;
}

static wk_tensor *multiply(const wk_call *call, product p) { return multiply_and_activate(call, p, WK_NO_ACTIVATION); }

/* An operator's variant is the dimensions that its factors must have. */
enum { ANY_FACTORS, VECTORS, MATRIX_AND_VECTOR, MATRICES, BATCHES };

static bool check_variant(const wk_tensor *a, const wk_tensor *b, int variant) {
  static const int ndims[][2] = {[VECTORS] = {1, 1}, [MATRIX_AND_VECTOR] = {2, 1}, {2, 2}, {3, 3}};
  const int *ndim = ndims[variant];
  if (variant != ANY_FACTORS && (!wk_check_ndim(a, ndim[0], ndim[0]) || !wk_check_ndim(b, ndim[1], ndim[1])))
    return false;
  if (variant == BATCHES && a->sizes[0] != b->sizes[0])
    return wk_fail_tensor(b, WK_SHAPE_ERROR,
                          "Expected a batch of %" PRId64 " matrices but got %" PRId64 WK_HINT "matmul broadcasts",
                          a->sizes[0], b->sizes[0]);
  return check_factors(a, b);
}

enum { LONG_VECTOR = 1 << 17, STRETCHES = 16 };

/* A device shares out a product by its results, so one long sum is made a batch of shorter ones. */
static wk_tensor *long_dot(wk_tensor *a, wk_tensor *b) {
  int64_t length = a->numel / STRETCHES, covered = length * STRETCHES, rest = a->numel - covered;
  wk_tensor *sums = wk_bmm(wk_view(wk_narrow(a, 0, 0, covered), WK_INTS(STRETCHES, 1, length)),
                           wk_view(wk_narrow(b, 0, 0, covered), WK_INTS(STRETCHES, length, 1)));
  return wk_add(wk_sum(sums), wk_matmul(wk_narrow(a, 0, covered, rest), wk_narrow(b, 0, covered, rest)));
}

static wk_tensor *matmul(wk_call *call) {
  wk_tensor *a = call->arg[0].tensor, *b = call->arg[1].tensor;
  if (!check_variant(a, b, call->op->variant)) return NULL;
  if (a->ndim == 1 && b->ndim == 1 && a->numel >= LONG_VECTOR && a->numel == b->numel && a->dtype >= WK_FLOAT32)
    return long_dot(a, b);
  return multiply(call, (product){a, b, WK_NONE, 1, 0});
}

static wk_tensor *flat_rows(wk_tensor *tensor) {
  if (!tensor || tensor->ndim == 2) return tensor;
  return wk_reshape(tensor, WK_INTS(row_count(tensor), wk_size(tensor, -1)));
}

/* The sum, over every row of the two, of their outer products. */
static wk_tensor *sum_of_outers(wk_tensor *left, wk_tensor *right) {
  return wk_mm(wk_transpose(flat_rows(left), 0, 1), flat_rows(right));
}

/* Only the other factor's data is read. */
static wk_tensor *factor_gradient(wk_tensor *grad, wk_tensor *a, wk_tensor *b, bool of_a) {
  if (b->ndim == 1) grad = wk_unsqueeze(grad, -1);
  if (of_a) {
    if (a->ndim == 1 && b->ndim > 2) grad = wk_unsqueeze(grad, -2);
    return wk_matmul(grad, b->ndim == 1 ? wk_unsqueeze(b, 0) : wk_transpose(b, -2, -1));
  }
  if (b->ndim == 1) return wk_squeeze(sum_of_outers(grad, a), 0);
  if (b->ndim == 2) return sum_of_outers(a, grad);
  if (a->ndim == 1) return wk_mul(wk_unsqueeze(a, 1), wk_unsqueeze(grad, -2));
  return wk_matmul(wk_transpose(a, -2, -1), grad);
}

static wk_tensor *matmul_derivative(wk_backward *b, int argument) {
  return factor_gradient(b->grad[0], b->arg[0].tensor, b->arg[1].tensor, argument == 0);
}

#define PRODUCT(name, other, ...)                                                                                      \
  WK_OPERATOR(name, "Tensor self, Tensor " other, .run = matmul, .derivative = matmul_derivative,                      \
              .saves = "self: " other "; " other ": self", .flags = WK_HOLOMORPHIC, __VA_ARGS__)

PRODUCT(matmul, "other", .names = "matmul linalg.matmul", .autocast = WK_LOWERED,
        .doc = "Product of vectors or matrices; dimensions before the last two are batches, which broadcast.")
PRODUCT(mm, "mat2", .variant = MATRICES, .autocast = WK_LOWERED, .doc = "Product of two matrices.")
PRODUCT(bmm, "mat2", .variant = BATCHES, .autocast = WK_LOWERED,
        .doc = "Product of each pair of matrices in two batches.")
PRODUCT(mv, "vec", .variant = MATRIX_AND_VECTOR, .autocast = WK_LOWERED, .doc = "Product of a matrix and a vector.")
PRODUCT(dot, "tensor", .variant = VECTORS, .autocast = WK_WIDEST,
        .doc = "Sum of the products of two vectors' elements.")

/* Reads a scale that is a plain number. An integer product drops its fraction. */
static bool read_scale(wk_tensor *scale, wk_dtype dtype, double *value) {
  scale = wk_to_host(scale, WK_FLOAT64);
  if (!scale) return false;
  *value = *(const double *)wk_data(scale);
  return wk_is_inexact(dtype) || (*value > -0x1p63 && *value < 0x1p63) ||
         wk_fail(WK_VALUE_ERROR, "Cannot scale a product of integers by %s", wk_number_text(*value));
}

static bool check_scale(const wk_tensor *scale, wk_dtype dtype) {
  return wk_check_ndim(scale, 0, 0) && (wk_is_complex(dtype) || wk_check_real(scale));
}

static wk_tensor *add_product(wk_call *call) {
  wk_tensor *self = call->arg[0].tensor, *beta = call->arg[3].tensor, *alpha = call->arg[4].tensor;
  product p = {call->arg[1].tensor, call->arg[2].tensor, self, 1, 0};
  wk_dtype dtype = p.a->dtype;
  if (!check_variant(p.a, p.b, call->op->variant) || !check_scale(beta, dtype) || !check_scale(alpha, dtype))
    return NULL;
  if (beta->is_number && !read_scale(beta, dtype, &p.beta)) return NULL;
  if (alpha->is_number && !read_scale(alpha, dtype, &p.alpha)) return NULL;
  if (alpha->is_number && beta->is_number) return multiply(call, p);

  bool ignores_self = beta->is_number && p.beta == 0;
  p.alpha = 1;
  p.beta = 0;
  wk_tensor *scaled = wk_mul(multiply(call, p), wk_cast(alpha, dtype));
  return ignores_self ? scaled : wk_add(scaled, wk_mul(self, wk_cast(beta, dtype)));
}

static wk_tensor *scaled_by(wk_tensor *tensor, wk_tensor *scale) {
  double value = 0;
  if (scale->is_number && !read_scale(scale, WK_FLOAT64, &value)) return NULL;
  return value == 1 ? tensor : wk_mul(tensor, scale);
}

static wk_tensor *add_product_derivative(wk_backward *b, int argument) {
  wk_tensor *grad = b->grad[0], *left = b->arg[1].tensor, *right = b->arg[2].tensor;
  switch (argument) {
    case 0: return scaled_by(grad, b->arg[3].tensor);
    case 3: return wk_mul(grad, b->arg[0].tensor);
    case 4: return wk_mul(grad, wk_matmul(left, right));
    default: return scaled_by(factor_gradient(grad, left, right, argument == 1), b->arg[4].tensor);
  }
}

#define ADD_PRODUCT(name, a, b, ...)                                                                                   \
  WK_OPERATOR(name, "Tensor self, Tensor " a ", Tensor " b ", *, Operand beta=1, Operand alpha=1", .run = add_product, \
              .derivative = add_product_derivative, .flags = WK_HOLOMORPHIC | WK_INPLACE,                              \
              .saves = "self: beta; " a ": " b " alpha; " b ": " a " alpha; beta: self; alpha: " a " " b, __VA_ARGS__)

ADD_PRODUCT(addmm, "mat1", "mat2", .variant = MATRICES, .autocast = WK_LOWERED,
            .doc = "beta * self + alpha * mm(mat1, mat2).")
ADD_PRODUCT(addmv, "mat", "vec", .variant = MATRIX_AND_VECTOR, .autocast = WK_LOWERED,
            .doc = "beta * self + alpha * mv(mat, vec).")
ADD_PRODUCT(baddbmm, "batch1", "batch2", .variant = BATCHES, .autocast = WK_LOWERED,
            .doc = "beta * self + alpha * bmm(batch1, batch2).")

static wk_tensor *addbmm(wk_call *call) {
  wk_tensor *a = call->arg[1].tensor, *b = call->arg[2].tensor;
  wk_dims shape;
  if (!check_variant(a, b, BATCHES) || !product_shape(a, b, &shape)) return NULL;
  return WK_CALL(addmm, call->arg[0], wk_flatten(wk_transpose(a, 0, 1), 1, 2), wk_flatten(b, 0, 1), call->arg[3],
                 call->arg[4]);
}

WK_OPERATOR(addbmm, "Tensor self, Tensor batch1, Tensor batch2, *, Operand beta=1, Operand alpha=1", .run = addbmm,
            .flags = WK_INPLACE, .autocast = WK_LOWERED,
            .doc = "beta * self + alpha * the sum of the matrices of bmm(batch1, batch2).")

static wk_tensor *linear(wk_call *call) {
  wk_tensor *input = call->arg[0].tensor, *weight = call->arg[1].tensor;
  if (!wk_check_ndim(weight, 1, 2) || !check_factors(weight, input)) return NULL;
  if (wk_size(input, -1) != wk_size(weight, -1))
    return wk_fail_tensor(input, WK_SHAPE_ERROR,
                          "Expected %" PRId64 " features in the last dimension, to match a weight of shape %s, "
                          "but got shape %s" WK_HINT "make the layer with in_features = %" PRId64
                          ", or flatten or transpose the input",
                          wk_size(weight, -1), wk_shape_text(weight), wk_shape_text(input), wk_size(input, -1));
  if (call->op->variant != WK_NO_ACTIVATION && !wk_check_floating(input)) return NULL;
  product p = {input, weight->ndim == 2 ? transposed(weight) : weight, call->arg[2].tensor, 1, 1};
  return multiply_and_activate(call, p, (wk_activation)call->op->variant);
}

static wk_tensor *linear_derivative(wk_backward *b, int argument) {
  wk_tensor *grad = b->grad[0], *input = b->arg[0].tensor, *weight = b->arg[1].tensor;
  if (b->op->variant == WK_RELU) {
    if (!b->memo[0]) b->memo[0] = WK_CALL(threshold_backward, grad, b->result[0], 0.0);
    if (!(grad = b->memo[0])) return NULL;
  }
  if (argument == 2) return grad;
  if (weight->ndim == 1) return factor_gradient(grad, input, weight, argument == 0);
  return argument == 0 ? wk_matmul(grad, weight) : sum_of_outers(grad, input);
}

WK_OPERATOR(linear, "Tensor input, Tensor weight, Tensor bias=None", .names = "nn.functional.linear", .run = linear,
            .derivative = linear_derivative, .saves = "input: weight; weight: input", .flags = WK_HOLOMORPHIC,
            .autocast = WK_LOWERED, .doc = "matmul(input, weight.T) + bias.")

WK_OPERATOR(linear_relu, "Tensor input, Tensor weight, Tensor bias=None", .names = "core.linear_relu",
            .variant = WK_RELU, .run = linear, .derivative = linear_derivative,
            .saves = "result; input: weight; weight: input", .autocast = WK_LOWERED,
            .doc = "linear and then relu, as one launch.")
