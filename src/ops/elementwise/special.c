#include "core/scalar/special.h"
#include "ops/elementwise/elementwise.h"

WK_FAMILY(special, "Error, gamma and probability functions")

/* grad * factor * exp(rate * at^2). */
WK_SLOPE(gaussian, ", float factor, float rate", x *(a *wk_math_exp(b *(y *y))),
         WK_CALL(gaussian_backward, at, at, 2 * b->arg[2].real * b->arg[3].real, b->arg[3]))

static wk_tensor *gaussian(wk_tensor *grad, double factor, double rate, wk_tensor *x) {
  return WK_CALL(gaussian_backward, grad, x, factor, rate);
}

WK_UNARY(erf, FLOAT, wk_math_erf(x), gaussian(grad, 2 / WK_SQRT_PI, -1, self), .saves = "self",
         .names = "erf special.erf", .doc = "Error function of each element.")

WK_UNARY(erfc, FLOAT, wk_math_erfc(x), gaussian(grad, -2 / WK_SQRT_PI, -1, self), .saves = "self",
         .names = "erfc special.erfc", .doc = "1 - erf(self), accurate for large elements.")

WK_MAP_WITH_SHORTCUT(erfinv, wk_math_erfinv(x), wk_is_modest_tail(1 - fabs(x)), WK_BY_TYPE(wk_modest_erfinv, x)(x))
WK_UNARY_OF_MAP(erfinv, gaussian(grad, WK_SQRT_PI / 2, 1, result), .saves = "result", .names = "erfinv special.erfinv",
                .autocast = WK_FULL_ON_CUDA, .doc = "Inverse error function of each element.")

WK_UNARY(erfcx, WIDE, wk_erfcx(x), wk_mul(wk_mul(grad, 2), wk_sub(wk_mul(self, result), 1 / WK_SQRT_PI)),
         .saves = "self result", .names = "special.erfcx", .doc = "exp(self^2) * erfc(self), without overflow.")

WK_UNARY(ndtr, FLOAT, wk_math_ndtr(x), gaussian(grad, 1 / WK_SQRT_2PI, -0.5, self), .saves = "self",
         .names = "special.ndtr", .doc = "The standard normal distribution function.")

WK_MAP_WITH_SHORTCUT(ndtri, (T)(0 - wk_erfcinv(2.0 * x) / WK_SQRT_HALF),
                     wk_is_modest_tail(2 * x) & wk_is_modest_tail(2 - 2 * x), WK_BY_TYPE(wk_modest_ndtri, x)(x))
WK_UNARY_OF_MAP(ndtri, gaussian(grad, WK_SQRT_2PI, 0.5, result), .saves = "result", .names = "special.ndtri",
                .doc = "Inverse of the standard normal distribution function.")

WK_UNARY(log_ndtr, WIDE, wk_log_ndtr(x),
         wk_div(wk_mul(grad, 2 / WK_SQRT_2PI), WK_CALL(erfcx, wk_mul(self, -WK_SQRT_HALF))), .saves = "self",
         .names = "special.log_ndtr", .doc = "log(ndtr(self)), without underflow.")

WK_UNARY(entr, FLOAT,
         (x < 0    ? -WK_INFINITY
          : x == 0 ? 0
                   : -x * wk_math_log(x)),
         wk_mul(grad, wk_sub(-1, wk_log(self))), .saves = "self", .names = "special.entr",
         .doc = "-self * log(self), which is 0 at zero and -inf below it.")

WK_MAP(logit, FLOAT, wk_math_log(WK_CLAMPED(x, a, b) / (1 - WK_CLAMPED(x, a, b))))

static bool clamps(wk_value eps) { return wk_given(eps) && eps.real >= 0; }

static wk_tensor *logit(wk_call *call) {
  double low = clamps(call->arg[1]) ? call->arg[1].real : -WK_INFINITY;
  return wk_pointwise(call->op, WK_TENSORS(call->arg[0].tensor), WK_REALS(low, 1 - low), call->destination);
}

static wk_tensor *logit_derivative(wk_backward *b, WK_UNUSED int argument) {
  wk_tensor *self = b->arg[0].tensor;
  double low = clamps(b->arg[1]) ? b->arg[1].real : 0;
  return wk_masked_fill(wk_div(b->grad[0], wk_mul(self, wk_sub(1, self))),
                        wk_logical_or(wk_lt(self, low), wk_gt(self, 1 - low)), clamps(b->arg[1]) ? 0 : WK_NAN);
}

WK_OPERATOR(logit, "Tensor self, float eps=None", .run = logit, .map = &logit_kernel, .derivative = logit_derivative,
            .saves = "self", .flags = WK_INPLACE, .names = "logit special.logit",
            .doc = "log(self / (1 - self)), with self first clamped to eps from 0 and 1.")

WK_MAP_WITH_FLOAT_SHORTCUT(lgamma, lgamma(x), fabs(x) < 1e30F, wk_modest_lgamma(x))
WK_UNARY_OF_MAP(lgamma, wk_mul(grad, WK_CALL(digamma, self)), .saves = "self", .names = "lgamma special.gammaln",
                .doc = "Logarithm of the gamma function's absolute value.")

WK_MAP_WITH_WIDE_SHORTCUT(digamma, wk_digamma(x), wk_is_modest_gamma(x), wk_modest_digamma(x))
WK_UNARY_OF_MAP(digamma, wk_mul(grad, WK_CALL(polygamma, self, 1)), .saves = "self",
                .names = "digamma special.digamma special.psi", .doc = "Derivative of lgamma.")

WK_MAP(polygamma, DOUBLE, wk_multivariate_polygamma(a, b, x))
WK_MAP_WITH_WIDE_SHORTCUT(trigamma, wk_zeta(2, x), wk_is_modest_gamma(x), wk_modest_trigamma(x))

/* The order is -1 for the logarithm itself. */
static wk_tensor *gamma_derivatives(wk_call *call, int64_t order, int64_t dimension) {
  const wk_operator rule = {.map = order == 1 && dimension == 1 ? &trigamma_kernel : &polygamma_kernel};
  return wk_pointwise(&rule, WK_TENSORS(call->arg[0].tensor), WK_REALS((double)order, (double)dimension),
                      call->destination);
}

static wk_tensor *polygamma(wk_call *call) {
  int64_t n = call->arg[1].integer;
  return wk_check_at_least("n", n, 0) ? gamma_derivatives(call, n, 1) : NULL;
}

WK_DERIVATIVE(polygamma, wk_mul(grad, WK_CALL(polygamma, self, b->arg[1].integer + 1)))
WK_OPERATOR(polygamma, "Tensor self, int n", .run = polygamma, .derivative = polygamma_derivative, .saves = "self",
            .flags = WK_INPLACE, .names = "Tensor.polygamma", .doc = "The nth derivative of digamma.")

static wk_tensor *polygamma_function(wk_call *call) { return WK_CALL(polygamma, call->arg[1], call->arg[0]); }
WK_OPERATOR(polygamma_function, "int n, Tensor input", .run = polygamma_function,
            .names = "polygamma special.polygamma", .doc = "The nth derivative of digamma.")

static wk_tensor *mvpolygamma(wk_call *call) {
  return gamma_derivatives(call, call->arg[2].integer, call->arg[1].integer);
}

WK_DERIVATIVE(mvpolygamma, wk_mul(grad, WK_CALL(mvpolygamma, self, b->arg[1], b->arg[2].integer + 1)))
WK_OPERATOR(mvpolygamma, "Tensor self, int p, int order", .run = mvpolygamma, .derivative = mvpolygamma_derivative,
            .saves = "self", .names = "", .doc = "Derivative number order + 1 of mvlgamma.")

static wk_tensor *mvlgamma(wk_call *call) {
  enum { HIGHEST_DIMENSION = 1000000 };
  int64_t p = call->arg[1].integer;
  if (p >= 1 && p <= HIGHEST_DIMENSION) return WK_CALL(mvpolygamma, call->arg[0], p, -1);
  return wk_fail_parameter("p", WK_VALUE_ERROR, "Expected a dimension from 1 to %d but got %" PRId64, HIGHEST_DIMENSION,
                           p);
}

WK_OPERATOR(mvlgamma, "Tensor self, int p", .run = mvlgamma, .flags = WK_INPLACE,
            .names = "mvlgamma special.multigammaln",
            .doc = "Logarithm of the multivariate gamma function of dimension p.")

static wk_tensor *no_gradient_for_first(const wk_backward *b) {
  return wk_fail(WK_NOT_IMPLEMENTED_ERROR,
                 "%s has no derivative for its first argument" WK_HINT "pass that argument through detach()",
                 b->op->id);
}

static wk_tensor *gamma_density(const wk_backward *b) {
  wk_tensor *shape = wk_promoted(b, 0), *x = wk_promoted(b, 1);
  return wk_exp(wk_sub(wk_sub(WK_CALL(xlogy, wk_sub(shape, 1), x), x), WK_CALL(lgamma, shape)));
}

/* The constant a, which is the variant, says whether it is the upper one. */
WK_MAP_WITH_FLOAT_SHORTCUT(incomplete_gamma, (T)wk_incomplete_gamma(x, y, a != 0), wk_is_modest_incomplete_gamma(x, y),
                           a + (1 - 2 * a) * wk_modest_lower_gamma(x, y))
WK_DERIVATIVE(incomplete_gamma,
              argument == 0 ? no_gradient_for_first(b) : wk_mul(b->op->variant ? wk_neg(grad) : grad, gamma_density(b)))
#define INCOMPLETE_GAMMA(name, ...)                                                                                    \
  WK_OPERATOR(name, WK_BINARY_SIGNATURE, .run = wk_run_variant, .map = &incomplete_gamma_kernel,                       \
              .derivative = incomplete_gamma_derivative, .saves = "self other",                                        \
              .flags = WK_INPLACE | WK_FLOATING_ONLY, __VA_ARGS__)

INCOMPLETE_GAMMA(igamma, .names = "igamma special.gammainc",
                 .doc = "Regularised lower incomplete gamma function, of shape self at other.")
INCOMPLETE_GAMMA(igammac, .variant = true, .names = "igammac special.gammaincc",
                 .doc = "1 - igamma(self, other), accurate where that is small.")

WK_BINARY(zeta, DOUBLE, wk_zeta(x, y), no_gradient_for_first(b),
          wk_mul(wk_mul(wk_neg(grad), self), WK_CALL(zeta, wk_add(wk_promoted(b, 0), 1), other)), .saves = "self other",
          .names = "special.zeta", .doc = "Hurwitz's zeta function: the sum of (k + other)^-self for k from 0.")
