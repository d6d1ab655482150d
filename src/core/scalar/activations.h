/* The parts of activation functions, and of their slopes, that take more than an expression. */
#ifndef WK_CORE_SCALAR_ACTIVATIONS_H
#define WK_CORE_SCALAR_ACTIVATIONS_H

#ifndef __CUDACC_RTC__
#include "core/scalar/math.h"
#endif

/* Written as the square that wk_math_ndtr takes, so that the two share one exponential. */
#define wk_gelu_slope(x) WK_BY_TYPE(wk_gelu_slope, x)(x)
WK_GENERIC(wk_gelu_slope, (x), {
  T scaled = x * (T)-WK_SQRT_HALF;
  return wk_math_ndtr(x) + x * wk_math_exp(-scaled * scaled) * (T)(1 / WK_SQRT_2PI);
})

#define wk_gelu_tanh_slope(x) WK_BY_TYPE(wk_gelu_tanh_slope, x)(x)
WK_GENERIC(wk_gelu_tanh_slope, (x), {
  T gate = wk_math_sigmoid(x * ((T)WK_GELU_LINEAR + (T)WK_GELU_CUBIC * x * x));
  return gate + x * gate * (1 - gate) * ((T)WK_GELU_LINEAR + (T)(3 * WK_GELU_CUBIC) * x * x);
})

#define wk_silu_slope(x) WK_BY_TYPE(wk_silu_slope, x)(x)
WK_GENERIC(wk_silu_slope, (x), {
  T gate = wk_math_sigmoid(x);
  return gate * (1 + x * (1 - gate));
})

/* tanh(softplus(x)), which is a ratio of quadratics in e^x. */
#define wk_mish_gate(x) WK_BY_TYPE(wk_mish_gate, x)(x)
WK_GENERIC(wk_mish_gate, (x), {
  T power = wk_math_exp(x), quadratic = power * (power + 2), ratio = quadratic / (quadratic + 2);
  return x > 20 ? 1 : ratio;
})

#define wk_mish_slope(x) WK_BY_TYPE(wk_mish_slope, x)(x)
WK_GENERIC(wk_mish_slope, (x), {
  T gate = wk_mish_gate(x);
  return gate + x * (1 - gate * gate) * wk_math_sigmoid(x);
})

#endif
