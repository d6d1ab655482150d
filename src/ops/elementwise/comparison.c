#include "ops/elementwise/elementwise.h"

WK_FAMILY(comparison, "Comparisons")

#define COMPARISON(name, expression, ...)                                                                              \
  WK_POINTWISE_FROM(name, WK_BINARY_SIGNATURE, TEST, #expression, expression,                                          \
                    .flags = WK_INPLACE | WK_CONSTANT | WK_COMPARES, __VA_ARGS__)

/* A predicate's variant is its answer for every integer, and if its map is complex, for every real number. */
static wk_tensor *classify(wk_call *call) {
  wk_tensor *self = call->arg[0].tensor;
  if (wk_is_complex(self->dtype) || (wk_is_floating(self->dtype) && call->op->map->yields_bool))
    return wk_run_pointwise(call);
  return wk_assign(wk_tensor_new_like(self, WK_BOOL, WK_PRESERVE_FORMAT), wk_boolean(call->op->variant));
}

#define PREDICATE(name, types, expression, ...)                                                                        \
  WK_MAP_FROM(name, types, #expression, expression)                                                                    \
  WK_OPERATOR(name, "Tensor self", .run = classify, .map = &name##_kernel, .flags = WK_CONSTANT | WK_COMPARES,         \
              __VA_ARGS__)

/* As TEST, but for int64. */
#define WK_MAP_FLOAT_TEST WK_CONDITION_FLOAT
enum { WK_YIELDS_FLOAT_TEST = true };

WK_MAP(eq_complex, COMPLEX, wk_complex_of(wk_complex_equal(x, y), 0))
COMPARISON(eq, x == y, .complex = &eq_complex_kernel, .doc = "Where self equals other.")

WK_MAP(ne_complex, COMPLEX, wk_complex_of(!wk_complex_equal(x, y), 0))
COMPARISON(ne, x != y, .complex = &ne_complex_kernel, .names = "ne not_equal", .doc = "Where self differs from other.")

COMPARISON(lt, (x < y), .names = "lt less", .doc = "Where self is less than other.")
COMPARISON(le, x <= y, .names = "le less_equal", .doc = "Where self is at most other.")
COMPARISON(gt, (x > y), .names = "gt greater", .doc = "Where self is greater than other.")
COMPARISON(ge, x >= y, .names = "ge greater_equal", .doc = "Where self is at least other.")

WK_MAP(isnan_complex, COMPLEX, wk_complex_of(wk_complex_is_nan(x), 0))
PREDICATE(isnan, FLOAT_TEST, x != x, .complex = &isnan_complex_kernel, .doc = "Which elements are NaN.")

WK_MAP(isinf_complex, COMPLEX, wk_complex_of(fabs(x.re) == WK_INFINITY || fabs(x.im) == WK_INFINITY, 0))
PREDICATE(isinf, FLOAT_TEST, (x == WK_INFINITY) | (x == -WK_INFINITY), .complex = &isinf_complex_kernel,
          .doc = "Which elements are infinite.")

WK_MAP(isfinite_complex, COMPLEX, wk_complex_of(fabs(x.re) < WK_INFINITY && fabs(x.im) < WK_INFINITY, 0))
PREDICATE(isfinite, FLOAT_TEST, x - x == 0, .variant = true, .complex = &isfinite_complex_kernel,
          .doc = "Which elements are neither infinite nor NaN.")

PREDICATE(isposinf, FLOAT_TEST, x == WK_INFINITY, .doc = "Which elements are positive infinity.")
PREDICATE(isneginf, FLOAT_TEST, x == -WK_INFINITY, .doc = "Which elements are negative infinity.")

WK_POINTWISE(signbit, "Tensor self", TEST, wk_float_bits((float)x) >> 31, .flags = WK_CONSTANT | WK_COMPARES,
             .doc = "Which elements have their sign bit set, as -0 does.")

PREDICATE(isreal, COMPLEX, wk_complex_of(x.im == 0, 0), .variant = true,
          .doc = "Which elements have no imaginary part.")

/* c says whether NaN is close to NaN. */
WK_MAP(isclose, TEST,
       (x == y) | ((c != 0) & (x != x) & (y != y)) |
           (((x - y) - (x - y) == 0) & ((x < y ? y - x : x - y) <= b + a * (y < 0 ? -y : y))))
WK_MAP(isclose_complex, COMPLEX,
       wk_complex_of(wk_complex_equal(x, y) || (c != 0 && wk_complex_is_nan(x) && wk_complex_is_nan(y)) ||
                         (wk_complex_abs(wk_complex_sub(x, y)) < WK_INFINITY &&
                          wk_complex_abs(wk_complex_sub(x, y)) <= b + a * wk_complex_abs(y)),
                     0))

static bool check_tolerance(const char *name, double tolerance) {
  if (tolerance >= 0) return true;
  return wk_fail_parameter(name, WK_VALUE_ERROR, "Expected a tolerance of at least 0 but got %s",
                           wk_number_text(tolerance));
}

static wk_tensor *isclose(wk_call *call) {
  wk_tensor *self = call->arg[0].tensor, *other = call->arg[1].tensor;
  double rtol = call->arg[2].real, atol = call->arg[3].real;
  if (!check_tolerance("rtol", rtol) || !check_tolerance("atol", atol)) return NULL;
  if (!wk_is_inexact(wk_result_type(WK_TENSORS(self, other)))) self = wk_operand_as(self, WK_FLOAT64);
  return wk_pointwise(call->op, WK_TENSORS(self, other), WK_REALS(rtol, atol, (double)call->arg[4].integer),
                      call->destination);
}

#define CLOSE_SIGNATURE "Tensor self, Operand other, float rtol=1e-5, float atol=1e-8, bool equal_nan=false"

WK_OPERATOR(isclose, CLOSE_SIGNATURE, .run = isclose, .map = &isclose_kernel, .complex = &isclose_complex_kernel,
            .flags = WK_CONSTANT | WK_COMPARES, .doc = "Where |self - other| <= atol + rtol * |other|.")

static wk_tensor *return_whether_all(wk_call *call, wk_tensor *condition) {
  wk_tensor *answer = wk_to_host(wk_all(condition), WK_BOOL);
  return answer ? wk_return(call, (bool)*(const uint8_t *)wk_data(answer)) : NULL;
}

static wk_tensor *allclose(wk_call *call) {
  const wk_value *arg = call->arg;
  return return_whether_all(call, WK_CALL(isclose, arg[0], arg[1], arg[2], arg[3], arg[4]));
}

WK_OPERATOR(allclose, CLOSE_SIGNATURE " -> bool close", .run = allclose, .flags = WK_CONSTANT,
            .doc = "Whether isclose holds for every element.")

static wk_tensor *equal(wk_call *call) {
  wk_tensor *self = call->arg[0].tensor, *other = call->arg[1].tensor;
  if (!wk_ints_equal(wk_shape(self), wk_shape(other))) return wk_return(call, (bool)false);
  return return_whether_all(call, wk_eq(self, other));
}

WK_OPERATOR(equal, "Tensor self, Tensor other -> bool equal", .run = equal, .flags = WK_CONSTANT,
            .doc = "Whether two tensors have the same shape and elements.")
