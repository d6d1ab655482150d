#include "ops/elementwise/elementwise.h"
#include "ops/shape/shape.h"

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

static wk_tensor *masked_fill(wk_call *call) {
  wk_tensor *self = call->arg[0].tensor, *value = call->arg[2].tensor;
  if (!wk_check_fill_value(value, self->dtype) || (!wk_is_complex(self->dtype) && !wk_check_real(value))) return NULL;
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

/* The share of the gradient for `operand`, by whether it and its rival became the result. */
WK_GATE(chosen, "Operand operand, Operand rival, Tensor chosen", "operand rival chosen",
        (y != w ? 0 : x * (z == w ? (T)0.5 : 1)))

static wk_tensor *chosen_derivative(wk_backward *b, int argument) {
  return WK_CALL(chosen_backward, b->grad[0], wk_promoted(b, argument), wk_promoted(b, 1 - argument), b->result[0]);
}

WK_POINTWISE(fmax, WK_BINARY_SIGNATURE, REAL, ((x > y) | (y != y) ? x : y), .derivative = chosen_derivative,
             .saves = "self other result", .doc = "The larger of each pair of elements, passing over NaN.")

WK_POINTWISE(fmin, WK_BINARY_SIGNATURE, REAL, ((x < y) | (y != y) ? x : y), .derivative = chosen_derivative,
             .saves = "self other result", .doc = "The smaller of each pair of elements, passing over NaN.")

/* A tensor's place among the arguments, and a variant for which bounds an operator takes. */
enum { SELF, MIN, MAX, EITHER };

typedef struct bounds {
  wk_tensor *min, *max; /* WK_NONE where there is none */
} bounds;

static bounds bounds_of(const wk_operator *op, const wk_value *arg) {
  if (op->variant == EITHER) return (bounds){arg[MIN].tensor, arg[MAX].tensor};
  return op->variant == MIN ? (bounds){arg[1].tensor, WK_NONE} : (bounds){WK_NONE, arg[1].tensor};
}

/* Whether a bound can be a kernel's constant. */
static bool is_fixed(const wk_tensor *bound) {
  return bound == WK_NONE || (bound->is_number && !isnan(wk_number_value(bound)));
}

static double value_or(const wk_tensor *bound, double absent) {
  return bound == WK_NONE ? absent : wk_number_value(bound);
}

WK_MAP(clamp, REAL, (y != y) | (z != z) ? y + z : WK_CLAMPED(x, y, z))

static wk_tensor *clamp(wk_call *call) {
  wk_tensor *self = call->arg[SELF].tensor;
  bounds limit = bounds_of(call->op, call->arg);
  if (limit.min == WK_NONE && limit.max == WK_NONE)
    return wk_fail(WK_VALUE_ERROR, "Expected at least one of min and max");
  if (wk_is_floating(self->dtype) && is_fixed(limit.min) && is_fixed(limit.max)) {
    return wk_pointwise(WK_OP(hardtanh), WK_TENSORS(self),
                        WK_REALS(value_or(limit.min, -WK_INFINITY), value_or(limit.max, WK_INFINITY)),
                        call->destination);
  }
  if (limit.max == WK_NONE) return wk_apply(call, &wk_op_maximum, 2);
  if (limit.min != WK_NONE) return wk_apply(call, call->op, 3);
  return wk_pointwise(&wk_op_minimum, WK_TENSORS(self, limit.max), WK_NO_CONSTANTS, call->destination);
}

#define BOUNDED "Operand self, Operand min, Operand max"
WK_GATE(clamp, BOUNDED, "self min max", ((y < z) | (y > w) | (z > w) ? 0 : x * ((y == z) != (y == w) ? (T)0.5 : 1)))
WK_GATE(clamp_min, BOUNDED, "self min max", ((y < z) & (z <= w) ? x : (y == z) & (z < w) ? x / 2 : 0))
WK_GATE(clamp_max, BOUNDED, "self min max", ((y > w) | (z > w) ? x : (y == w) & (z < w) ? x / 2 : 0))

/* An element at a bound shares the gradient with it, unless the bounds are numbers: then it has none. */
static wk_tensor *clamp_derivative(wk_backward *b, int argument) {
  wk_tensor *grad = b->grad[0], *self = b->arg[SELF].tensor;
  bounds limit = bounds_of(b->op, b->arg);
  if (is_fixed(limit.min) && is_fixed(limit.max)) {
    return WK_CALL(hardtanh_backward, grad, self, value_or(limit.min, WK_NAN), value_or(limit.max, WK_NAN));
  }
  if (limit.min == WK_NONE || limit.max == WK_NONE) {
    wk_tensor *bound = limit.min == WK_NONE ? limit.max : limit.min;
    bool self_is_larger = (argument == SELF) == (limit.max == WK_NONE);
    return self_is_larger ? WK_CALL(maximum_backward, grad, self, bound) : WK_CALL(maximum_backward, grad, bound, self);
  }
  const wk_operator *gates[] = {&wk_op_clamp_backward, &wk_op_clamp_min_backward, &wk_op_clamp_max_backward};
  return wk_invoke(gates[argument], WK_VALUES(grad, self, limit.min, limit.max));
}

#define CLAMPING .run = clamp, .derivative = clamp_derivative, .implied_flags = WK_INPLACE

WK_OPERATOR(clamp, "Tensor self, Operand min=None, Operand max=None", CLAMPING, .variant = EITHER, .map = &clamp_kernel,
            .saves = "self min max", .flags = WK_NO_BOOL, .names = "clamp clip",
            .doc = "Each element raised to min and then lowered to max.")

WK_OPERATOR(clamp_min, "Tensor self, Operand min", CLAMPING, .variant = MIN, .saves = "self min",
            .doc = "Each element raised to min if it is below it.")

WK_OPERATOR(clamp_max, "Tensor self, Operand max", CLAMPING, .variant = MAX, .saves = "self max",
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
