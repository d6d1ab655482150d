#include "ops/elementwise.h"

WK_FAMILY(choice, "Choosing between elements")

WK_MAP(where, REAL, x != 0 ? y : z)
WK_MAP(where_complex, COMPLEX, x.re != 0 ? y : z)

static wk_tensor *choose(wk_call *call, wk_dtype dtype, wk_tensor *condition, wk_tensor *chosen, wk_tensor *otherwise) {
  if (condition->dtype != WK_BOOL) {
    return wk_fail_tensor(condition, WK_TYPE_ERROR,
                          "Expected a bool tensor but got %s" WK_HINT "convert it with bool()",
                          wk_dtypes[condition->dtype].name);
  }
  return wk_map(wk_is_complex(dtype) ? &where_complex_kernel : &where_kernel, dtype, dtype,
                WK_TENSORS(condition, chosen, otherwise), WK_NO_CONSTANTS, call->destination);
}

static wk_tensor *where(wk_call *call) {
  wk_tensor *self = call->arg[1].tensor, *other = call->arg[2].tensor;
  return choose(call, wk_result_type(WK_TENSORS(self, other)), call->arg[0].tensor, self, other);
}

WK_DERIVATIVE(where, argument == 1 ? wk_where(b->arg[0], grad, 0) : wk_where(b->arg[0], 0, grad))
WK_OPERATOR(where, "Tensor condition, Operand input, Operand other", .run = where, .derivative = where_derivative,
            .saves = "condition", .doc = "input where the condition holds, and other elsewhere.")

static wk_tensor *where_method(wk_call *call) { return wk_where(call->arg[1], call->arg[0], call->arg[2]); }
WK_OPERATOR(where_method, "Tensor self, Tensor condition, Operand other", .run = where_method, .names = "Tensor.where",
            .doc = "self where the condition holds, and other elsewhere.")

static bool check_storable(const wk_tensor *value, wk_dtype dtype) {
  if (wk_is_complex(value->dtype) && !wk_is_complex(dtype)) {
    return wk_fail_tensor(value, WK_TYPE_ERROR, "Cannot store a complex value as %s", wk_dtypes[dtype].name);
  }
  if (!value->is_number || !wk_is_integral(dtype)) return true;
  double number = wk_number_value(value);
  if (number >= wk_dtypes[dtype].lowest && number <= wk_dtypes[dtype].highest) return true;
  return wk_fail_tensor(value, WK_VALUE_ERROR, "Cannot store %s as %s", wk_number_text(number), wk_dtypes[dtype].name);
}

static wk_tensor *masked_fill(wk_call *call) {
  wk_tensor *self = call->arg[0].tensor, *value = call->arg[2].tensor;
  if (!wk_check_ndim(value, 0, 0) || !check_storable(value, self->dtype)) return NULL;
  if (self->dtype == WK_BOOL) value = wk_cast(value, WK_BOOL);
  return choose(call, self->dtype, call->arg[1].tensor, value, self);
}

WK_DERIVATIVE(masked_fill, argument == 0 ? wk_where(b->arg[1], 0, grad) : wk_where(b->arg[1], grad, 0))
WK_OPERATOR(masked_fill, "Tensor self, Tensor mask, Operand value", .run = masked_fill,
            .derivative = masked_fill_derivative, .saves = "mask", .flags = WK_INPLACE,
            .doc = "self with a value in place of the elements where the mask is true.")

/* The share of the gradient for `larger`. A tie splits it. */
WK_GATE(maximum, "Operand larger, Operand smaller", "larger smaller", (y < z ? 0 : x * (y == z ? (T)0.5 : 1)))

WK_BINARY(maximum, REAL, ((x > y) | (x != x) ? x : y), WK_CALL(maximum_backward, grad, self, other),
          WK_CALL(maximum_backward, grad, other, self), .saves = "self other",
          .doc = "The larger of each pair of elements, or NaN if either is.")

WK_BINARY(minimum, REAL, ((x < y) | (x != x) ? x : y), WK_CALL(maximum_backward, grad, other, self),
          WK_CALL(maximum_backward, grad, self, other), .saves = "self other",
          .doc = "The smaller of each pair of elements, or NaN if either is.")

/* All of the gradient goes to self wherever it could have been the one chosen. */
static wk_tensor *chosen_derivative(wk_backward *b, int argument) {
  wk_tensor *chose_self = wk_logical_or(wk_eq(wk_promoted(b, 0), b->result[0]), wk_isnan(b->result[0]));
  return argument == 0 ? wk_where(chose_self, b->grad[0], 0) : wk_where(chose_self, 0, b->grad[0]);
}

WK_POINTWISE(fmax, WK_BINARY_SIGNATURE, REAL, ((x > y) | (y != y) ? x : y), .derivative = chosen_derivative,
             .saves = "self result", .doc = "The larger of each pair of elements, passing over NaN.")

WK_POINTWISE(fmin, WK_BINARY_SIGNATURE, REAL, ((x < y) | (y != y) ? x : y), .derivative = chosen_derivative,
             .saves = "self result", .doc = "The smaller of each pair of elements, passing over NaN.")

WK_GATE(clamp, "Operand self, Operand min, Operand max", "self min max", ((y >= z) & (y <= w) ? x : 0))
WK_GATE(clamp_min, "Operand self, Operand min, Operand max", "self min max", ((y < z) & (z < w) ? x : 0))
WK_GATE(clamp_max, "Operand self, Operand min, Operand max", "self min max", ((y > w) | (w < z) ? x : 0))

enum { SELF, MIN, MAX };

static wk_tensor *clamp_gradient(wk_backward *b, int of, wk_value min, wk_value max) {
  const wk_operator *gates[] = {&wk_op_clamp_backward, &wk_op_clamp_min_backward, &wk_op_clamp_max_backward};
  return wk_invoke(gates[of], WK_VALUES(b->grad[0], b->arg[0], wk_given(min) ? min : wk_box_real(-WK_INFINITY),
                                        wk_given(max) ? max : wk_box_real(WK_INFINITY)));
}

static wk_tensor *clamp(wk_call *call) {
  wk_value min = call->arg[MIN], max = call->arg[MAX];
  if (wk_given(min) && wk_given(max)) return wk_apply(call, call->op, 3);
  if (wk_given(min)) return wk_apply(call, &wk_op_maximum, 2);
  if (!wk_given(max)) return wk_fail(WK_VALUE_ERROR, "Expected at least one of min and max");
  return wk_pointwise(&wk_op_minimum, WK_TENSORS(call->arg[SELF].tensor, max.tensor), WK_NO_CONSTANTS,
                      call->destination);
}

WK_MAP(clamp, REAL, (y != y) | (z != z) ? y + z : WK_CLAMPED(x, y, z))
WK_DERIVATIVE(clamp, clamp_gradient(b, argument, b->arg[MIN], b->arg[MAX]))
WK_OPERATOR(clamp, "Tensor self, Operand min=None, Operand max=None", .run = clamp, .map = &clamp_kernel,
            .derivative = clamp_derivative, .saves = "self min max", .flags = WK_INPLACE | WK_NO_BOOL,
            .names = "clamp clip", .doc = "Each element raised to min and then lowered to max.")

WK_DERIVATIVE(clamp_min, clamp_gradient(b, argument == 0 ? SELF : MIN, b->arg[1], WK_DEFAULT))
WK_OPERATOR(clamp_min, "Tensor self, Operand min", .run = wk_run_pointwise, .map = &maximum_kernel,
            .derivative = clamp_min_derivative, .saves = "self min", .flags = WK_INPLACE,
            .doc = "Each element raised to min if it is below it.")

WK_DERIVATIVE(clamp_max, clamp_gradient(b, argument == 0 ? SELF : MAX, WK_DEFAULT, b->arg[1]))
WK_OPERATOR(clamp_max, "Tensor self, Operand max", .run = wk_run_pointwise, .map = &minimum_kernel,
            .derivative = clamp_max_derivative, .saves = "self max", .flags = WK_INPLACE,
            .doc = "Each element lowered to max if it is above it.")

WK_POINTWISE(heaviside, "Tensor self, Operand values", REAL,
             (x == 0  ? y
              : x > 0 ? (T)1
                      : 0),
             .flags = WK_INPLACE | WK_CONSTANT, .doc = "0 below zero, 1 above it, and values at it.")

WK_MAP(nan_to_num, FLOAT, x != x ? a : x == WK_INFINITY ? b : x == -WK_INFINITY ? c : x)

static wk_tensor *nan_to_num(wk_call *call) {
  wk_tensor *self = call->arg[0].tensor;
  const wk_value *arg = call->arg;
  if (!wk_is_inexact(self->dtype)) return wk_clone(self);
  if (wk_is_complex(self->dtype)) {
    wk_tensor *parts = WK_CALL(nan_to_num, WK_CALL(view_as_real, self), arg[1], arg[2], arg[3]);
    return wk_clone(WK_CALL(view_as_complex, parts));
  }
  double highest = wk_dtypes[self->dtype].highest;
  wk_reals stand_ins =
      WK_REALS(arg[1].real, wk_given(arg[2]) ? arg[2].real : highest, wk_given(arg[3]) ? arg[3].real : -highest);
  return wk_pointwise(call->op, WK_TENSORS(self), stand_ins, call->destination);
}

WK_DERIVATIVE(nan_to_num, wk_mul(grad, WK_CALL(isfinite, self)))
WK_OPERATOR(nan_to_num, "Tensor self, float nan=0, float posinf=None, float neginf=None", .run = nan_to_num,
            .map = &nan_to_num_kernel, .derivative = nan_to_num_derivative, .saves = "self", .flags = WK_INPLACE,
            .doc = "Numbers in place of NaN and the infinities, which by default become the dtype's extremes.")
