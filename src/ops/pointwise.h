/* Element-wise operators: one row gives the function, its in-place and `out` forms, meta, every device's kernel, the
   derivative and the documentation. cpu/kernel.h describes `types` and the expression.

     WK_UNARY(sin, FLOAT, wk_math_sin(x), wk_mul(grad, wk_cos(self)), .saves = "self", .doc = "...")

   Tensor arguments broadcast, are promoted together, and become x, y, z and w; float arguments become a, b and c. An
   operator with only floating loops promotes integers to the default dtype, and one with only integer loops refuses
   floats. `.integer` and `.complex` name kernels from WK_MAP for those dtypes; without `.complex`, complex numbers are
   refused. See also the flags in ops/operator.h. */
#ifndef WK_OPS_POINTWISE_H
#define WK_OPS_POINTWISE_H

#include "cpu/kernel.h"
#include "ops/functions.h"
#include "ops/support.h"

wk_tensor *wk_run_pointwise(wk_call *call);

/* The same for an operator with its own `run`, which picks the kernels and the operands. `rule` is an operator, or a
   bare wk_operator with just its kernels and flags. `destination` is the call's, or NULL. */
wk_tensor *wk_pointwise(const wk_operator *rule, wk_tensors operands, wk_reals constants, wk_tensor *destination);

/* Lower still: no promotion. Computes in what suits `operand_dtype`, and gives a tensor of `result_dtype`. */
wk_tensor *wk_map(const wk_kernel *kernel, wk_dtype operand_dtype, wk_dtype result_dtype, wk_tensors operands,
                  wk_reals constants, wk_tensor *destination);

#define WK_NO_CONSTANTS ((wk_reals){NULL, 0})

#define WK_POINTWISE_FROM(name, signature, types, text, expression, ...)                                               \
  WK_MAP_FROM(name, types, text, expression)                                                                           \
  WK_OPERATOR(name, signature, .run = wk_run_pointwise, .map = &name##_kernel, __VA_ARGS__)

/* Any signature. Name a derivative, or the flag WK_CONSTANT, among the fields. */
#define WK_POINTWISE(name, signature, types, expression, ...)                                                          \
  WK_POINTWISE_FROM(name, signature, types, #expression, expression, __VA_ARGS__)

/* Defines name_derivative from an expression in grad, self, other, result, argument and b. */
#define WK_DERIVATIVE(name, ...)                                                                                       \
  static wk_tensor *name##_derivative(wk_backward *b, WK_UNUSED int argument) {                                        \
    WK_UNUSED wk_tensor *grad = b->grad[0], *self = b->arg[0].tensor, *other = b->arg[1].tensor,                       \
                        *result = b->result[0];                                                                        \
    return __VA_ARGS__;                                                                                                \
  }

/* These have the in-place form without asking. */
#define WK_UNARY(name, types, expression, gradient, ...)                                                               \
  WK_DERIVATIVE(name, gradient)                                                                                        \
  WK_POINTWISE_FROM(name, "Tensor self", types, #expression, expression, .derivative = name##_derivative,              \
                    .implied_flags = WK_INPLACE, __VA_ARGS__)

#define WK_BINARY(name, types, expression, self_gradient, other_gradient, ...)                                         \
  WK_DERIVATIVE(name, argument == 0 ? (self_gradient) : (other_gradient))                                              \
  WK_POINTWISE_FROM(name, "Operand self, Operand other", types, #expression, expression,                               \
                    .derivative = name##_derivative, .implied_flags = WK_INPLACE, __VA_ARGS__)

#endif
