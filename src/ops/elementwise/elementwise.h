/* What the families of element-wise operators share, beyond the mechanism in ops/pointwise.h. */
#ifndef WK_OPS_ELEMENTWISE_H
#define WK_OPS_ELEMENTWISE_H

#include "core/scalar/arithmetic.h"
#include "core/scalar/complex.h"
#include "cpu/shortcuts.h"
#include "ops/pointwise.h"
#include "ops/signature.h"

#define WK_BINARY_SIGNATURE "Operand self, Operand other"

/* A WK_UNARY whose kernel is already defined. */
#define WK_UNARY_OF_MAP(name, gradient, ...)                                                                           \
  WK_DERIVATIVE(name, gradient)                                                                                        \
  WK_OPERATOR(name, "Tensor self", .run = wk_run_pointwise, .map = &name##_kernel, .derivative = name##_derivative,    \
              .implied_flags = WK_INPLACE, __VA_ARGS__)

/* A WK_UNARY with a complex form, whose one derivative serves both. */
#define WK_ANALYTIC(name, expression, complex_expression, gradient, ...)                                               \
  WK_MAP_FROM(name##_complex, COMPLEX, #complex_expression, complex_expression)                                        \
  WK_DERIVATIVE(name, gradient)                                                                                        \
  WK_POINTWISE_FROM(name, "Tensor self", FLOAT, #expression, expression, .complex = &name##_complex_kernel,            \
                    .derivative = name##_derivative, .plain_operands = 1,                                              \
                    .implied_flags = WK_INPLACE | WK_HOLOMORPHIC, __VA_ARGS__)

/* Defines the internal operator name_backward(grad, at, constants...), a derivative in one kernel: `expression` is the
   gradient x times the slope at y. `curvature` is the slope's own derivative, written in operators on `at`. */
#define WK_SLOPE(name, constants, expression, curvature)                                                               \
  static wk_tensor *name##_backward_derivative(wk_backward *b, int argument) {                                         \
    WK_UNUSED wk_tensor *at = b->arg[1].tensor;                                                                        \
    return argument == 0 ? wk_invoke_again(b, b->grad[0]) : wk_mul(wk_mul(b->grad[0], b->arg[0].tensor), curvature);   \
  }                                                                                                                    \
  WK_POINTWISE_FROM(name##_backward, "Tensor grad, Tensor at" constants, FLOAT, #expression, expression, .names = "",  \
                    .derivative = name##_backward_derivative, .saves = "grad: at; at: grad at",                        \
                    .doc = "The gradient of " #name ".")

/* The same where the slope is piecewise constant in the tensors that `parameters` lists and `saved` names. */
#define WK_GATE(name, parameters, saved, expression)                                                                   \
  WK_POINTWISE_FROM(name##_backward, "Tensor grad, " parameters, FLOAT, #expression, expression, .names = "",          \
                    .derivative = wk_gate_derivative, .saves = "grad: " saved, .doc = "The gradient of " #name ".")

static inline wk_tensor *wk_zero_derivative(wk_backward *b, WK_UNUSED int argument) {
  return wk_zeros_like(b->grad[0]);
}

static inline wk_tensor *wk_gate_derivative(wk_backward *b, int argument) {
  return argument == 0 ? wk_invoke_again(b, b->grad[0]) : wk_zero_derivative(b, argument);
}

/* Applies a rule to the call's first `count` arguments. */
static inline wk_tensor *wk_apply(const wk_call *call, const wk_operator *rule, int count) {
  wk_tensor *operands[WK_MAP_INPUTS];
  for (int i = 0; i < count; i++) operands[i] = call->arg[i].tensor;
  return wk_pointwise(rule, (wk_tensors){operands, count}, WK_NO_CONSTANTS, call->destination);
}

/* The `run` of an operator of one or two tensors, whose kernel has the variant as `a`. */
static inline wk_tensor *wk_run_variant(wk_call *call) {
  wk_tensor *operands[] = {call->arg[0].tensor, call->arg[1].tensor};
  return wk_pointwise(call->op, (wk_tensors){operands, wk_signature_of(call->op)->count}, WK_REALS(call->op->variant),
                      call->destination);
}

/* An operand as a tensor of `dtype`. A function of a number alone would be computed in the default dtype. */
static inline wk_tensor *wk_operand_as(wk_tensor *operand, wk_dtype dtype) {
  if (!operand->is_number) return wk_cast(operand, dtype);
  return wk_assign(wk_tensor_new(WK_NO_INTS, dtype, operand->device), operand);
}

/* In a derivative, an argument as the operator's kernel saw it. */
static inline wk_tensor *wk_promoted(const wk_backward *b, int argument) {
  return wk_operand_as(b->arg[argument].tensor, b->result[0]->dtype);
}

#endif
