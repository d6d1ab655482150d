#include "ops/elementwise/elementwise.h"

WK_FAMILY(arithmetic, "Arithmetic")

/* Checks an argument that PyTorch takes as a Scalar, and gives it a form that takes no part in promotion. */
static wk_tensor *factor_for(wk_tensor *factor, wk_dtype dtype) {
  if (!wk_check_ndim(factor, 0, 0)) return NULL;
  wk_category category = wk_dtypes[factor->dtype].category;
  if (category > WK_INTEGRAL && category > wk_dtypes[dtype].category) {
    return wk_fail_tensor(factor, WK_TYPE_ERROR,
                          "Expected a %s number to scale a result of %s" WK_HINT "convert the tensors first, with to()",
                          wk_is_floating(dtype) ? "real" : "whole", wk_dtypes[dtype].name);
  }
  return factor->is_number && dtype != WK_BOOL ? factor : wk_cast(factor, dtype);
}

static wk_tensor *scaled_by(wk_tensor *tensor, wk_value factor) {
  return wk_given(factor) ? wk_mul(tensor, factor) : tensor;
}

WK_MAP_NARROW(add, REAL, WORDS, x + y)
WK_MAP_COMPLEX_PAIRS(add_complex, wk_complex_add(x, y))
WK_MAP_NARROW(sub, REAL, WORDS, x - y)
WK_MAP_COMPLEX_PAIRS(sub_complex, wk_complex_sub(x, y))
WK_MAP(add_scaled, REAL, x + y * z)
WK_MAP(add_scaled_complex, COMPLEX, wk_complex_add(x, wk_complex_mul(y, z)))

enum { ADDS, SUBTRACTS };

static wk_tensor *add_scaled(wk_call *call, wk_tensor *self, wk_tensor *other) {
  static const wk_operator rule = {.map = &add_scaled_kernel, .complex = &add_scaled_complex_kernel};
  wk_tensor *alpha = factor_for(call->arg[2].tensor, wk_result_type(WK_TENSORS(self, other)));
  if (alpha && call->op->variant == SUBTRACTS) {
    alpha = alpha->is_number && alpha->dtype == WK_FLOAT64 ? wk_number(-wk_number_value(alpha)) : wk_neg(alpha);
  }
  return wk_pointwise(&rule, WK_TENSORS(self, other, alpha), WK_NO_CONSTANTS, call->destination);
}

static wk_tensor *add(wk_call *call) {
  if (wk_given(call->arg[2])) return add_scaled(call, call->arg[0].tensor, call->arg[1].tensor);
  return wk_apply(call, call->op, 2);
}

static wk_tensor *sub(wk_call *call) {
  for (int i = 0; i < 2; i++) {
    if (call->arg[i].tensor->dtype != WK_BOOL) continue;
    return wk_fail_tensor(call->arg[i].tensor, WK_TYPE_ERROR,
                          "Cannot subtract with a bool" WK_HINT
                          "invert a mask with logical_not(), or find where two differ with logical_xor()");
  }
  return add(call);
}

static wk_tensor *add_derivative(wk_backward *b, int argument) {
  if (argument == 0) return b->grad[0];
  wk_tensor *grad = b->op->variant == SUBTRACTS ? wk_neg(b->grad[0]) : b->grad[0];
  return scaled_by(grad, b->arg[argument == 1 ? 2 : 1]);
}

#define SUM_SIGNATURE WK_BINARY_SIGNATURE ", *, Operand alpha=None"
#define SUM_FIELDS                                                                                                     \
  .plain_operands = 2, .derivative = add_derivative, .saves = "other: alpha; alpha: other",                            \
  .flags = WK_INPLACE | WK_HOLOMORPHIC

WK_OPERATOR(add, SUM_SIGNATURE, SUM_FIELDS, .run = add, .variant = ADDS, .map = &add_kernel,
            .complex = &add_complex_kernel, .doc = "self + alpha * other.")

WK_OPERATOR(sub, SUM_SIGNATURE, SUM_FIELDS, .run = sub, .variant = SUBTRACTS, .map = &sub_kernel,
            .complex = &sub_complex_kernel, .names = "sub subtract", .doc = "self - alpha * other.")

static wk_tensor *rsub(wk_call *call) { return wk_sub(call->arg[1], call->arg[0], call->arg[2]); }
WK_OPERATOR(rsub, SUM_SIGNATURE, .run = rsub, .doc = "other - alpha * self.")

WK_MAP_COMPLEX_PAIRS(mul_complex, wk_complex_mul(x, y))
WK_MAP_NARROW(mul, REAL, BOTH, (x * y))
WK_DERIVATIVE(mul, wk_mul(grad, argument == 0 ? other : self))
WK_OPERATOR(mul, WK_BINARY_SIGNATURE, .plain_operands = 2, .run = wk_run_pointwise, .map = &mul_kernel,
            .complex = &mul_complex_kernel, .derivative = mul_derivative, .saves = "self: other; other: self",
            .flags = WK_INPLACE | WK_HOLOMORPHIC, .names = "mul multiply", .doc = "Product of each pair of elements.")

WK_MAP(neg_complex, COMPLEX, wk_complex_neg(x))
WK_UNARY(neg, REAL, -x, wk_neg(grad), .complex = &neg_complex_kernel, .flags = WK_NO_BOOL, .names = "neg negative",
         .doc = "Each element with its sign changed.")

static wk_tensor *positive(wk_call *call) {
  wk_tensor *self = call->arg[0].tensor;
  return self->dtype == WK_BOOL ? wk_fail_tensor(self, WK_TYPE_ERROR, "Expected numbers but got bool") : self;
}
WK_OPERATOR(positive, "Tensor self", .run = positive, .doc = "The tensor itself, which must not be bool.")

WK_MAP(abs_integer, INTEGER, wk_integer_abs(x))
WK_MAP(abs_complex, COMPLEX, wk_complex_of(wk_complex_abs(x), 0))
WK_GATE(abs, "Tensor self", "self", (x * ((y > 0 ? (T)1 : 0) - (y < 0 ? (T)1 : 0))))
WK_UNARY(abs, FLOAT, fabs(x),
         wk_is_complex(self->dtype) ? wk_mul(grad, WK_CALL(sgn, self)) : WK_CALL(abs_backward, grad, self),
         .integer = &abs_integer_kernel, .complex = &abs_complex_kernel, .saves = "self",
         .flags = WK_REAL_RESULT | WK_NO_BOOL, .names = "abs absolute", .doc = "Absolute value of each element.")

WK_UNARY(sign, REAL, (x > 0 ? (T)1 : 0) - (x < 0 ? (T)1 : 0), wk_zeros_like(grad),
         .doc = "-1, 0 or 1 by the sign of each element; 0 for NaN.")

WK_BINARY(copysign, FLOAT, copysign(x, y), wk_mul(grad, wk_mul(wk_sign(self), wk_sign(result))), wk_zeros_like(grad),
          .saves = "self: self result", .doc = "The size of self with the sign of other.")

static wk_tensor *add_product(wk_call *call) {
  wk_tensor *self = call->arg[0].tensor, *first = call->arg[1].tensor, *second = call->arg[2].tensor;
  wk_tensor *value = wk_given(call->arg[3]) ? call->arg[3].tensor : wk_integer(1);
  value = factor_for(value, wk_result_type(WK_TENSORS(self, first, second)));
  return wk_pointwise(call->op, WK_TENSORS(self, first, second, value), WK_NO_CONSTANTS, call->destination);
}

static wk_tensor *addcmul_derivative(wk_backward *b, int argument) {
  wk_tensor *grad = b->grad[0], *first = b->arg[1].tensor, *second = b->arg[2].tensor;
  if (argument == 0) return grad;
  if (argument == 3) return wk_mul(wk_mul(grad, first), second);
  return scaled_by(wk_mul(grad, argument == 1 ? second : first), b->arg[3]);
}

#define PRODUCT_SIGNATURE "Tensor self, Tensor tensor1, Tensor tensor2, *, Operand value=None"

WK_MAP(addcmul, REAL, (x + w * y * z))
WK_MAP(addcmul_complex, COMPLEX, wk_complex_add(x, wk_complex_mul(wk_complex_mul(w, y), z)))
WK_OPERATOR(addcmul, PRODUCT_SIGNATURE, .run = add_product, .map = &addcmul_kernel, .complex = &addcmul_complex_kernel,
            .derivative = addcmul_derivative,
            .saves = "tensor1: tensor2 value; tensor2: tensor1 value; value: tensor1 tensor2",
            .flags = WK_INPLACE | WK_HOLOMORPHIC | WK_NO_BOOL, .autocast = WK_WIDEST,
            .doc = "self + value * tensor1 * tensor2.")

static wk_tensor *addcdiv(wk_call *call) {
  if (wk_is_inexact(call->arg[1].tensor->dtype) || wk_is_inexact(call->arg[2].tensor->dtype)) return add_product(call);
  return wk_fail_tensor(call->arg[2].tensor, WK_TYPE_ERROR,
                        "Cannot divide integers here" WK_HINT "convert tensor1 or tensor2 with float()");
}

static wk_tensor *addcdiv_derivative(wk_backward *b, int argument) {
  if (argument == 0) return b->grad[0];
  wk_tensor *first = b->arg[1].tensor, *second = b->arg[2].tensor, *share = wk_div(b->grad[0], second);
  if (argument == 3) return wk_mul(share, first);
  return scaled_by(argument == 1 ? share : wk_neg(wk_mul(share, wk_div(first, second))), b->arg[3]);
}

WK_MAP(addcdiv, FLOAT, (x + w * y / z))
WK_MAP(addcdiv_complex, COMPLEX, wk_complex_add(x, wk_complex_div(wk_complex_mul(w, y), z)))
WK_OPERATOR(addcdiv, PRODUCT_SIGNATURE, .run = addcdiv, .map = &addcdiv_kernel, .complex = &addcdiv_complex_kernel,
            .derivative = addcdiv_derivative,
            .saves = "tensor1: tensor2 value; tensor2: tensor1 tensor2 value; value: tensor1 tensor2",
            .flags = WK_INPLACE | WK_HOLOMORPHIC, .autocast = WK_WIDEST, .doc = "self + value * tensor1 / tensor2.")

static wk_tensor *lerp_derivative(wk_backward *b, int argument) {
  wk_tensor *grad = b->grad[0], *weight = b->arg[2].tensor;
  if (argument == 2) return wk_mul(grad, wk_sub(b->arg[1], b->arg[0]));
  return argument == 0 ? wk_sub(grad, wk_mul(grad, weight)) : wk_mul(grad, weight);
}

/* Stepping from the nearer end makes both ends exact. */
WK_MAP(lerp_complex, COMPLEX,
       wk_complex_abs(z) < 0.5 ? wk_complex_add(x, wk_complex_mul(z, wk_complex_sub(y, x)))
                               : wk_complex_add(y, wk_complex_mul(wk_complex_shift(z, -1), wk_complex_sub(y, x))))
WK_POINTWISE(lerp, "Tensor self, Tensor end, Operand weight", FLOAT,
             (fabs(z) < (T)0.5 ? x + z * (y - x) : y + (z - 1) * (y - x)), .complex = &lerp_complex_kernel,
             .derivative = lerp_derivative, .saves = "self: weight; end: weight; weight: self end",
             .flags = WK_INPLACE | WK_HOLOMORPHIC | WK_FLOATING_ONLY, .doc = "self + weight * (end - self).")
