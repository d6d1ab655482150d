/* Arithmetic that reads the same for float, double and wk_complex, so that a matrix kernel is written once. */
#ifndef WK_CORE_SCALAR_FIELD_H
#define WK_CORE_SCALAR_FIELD_H

#ifndef __CUDACC_RTC__
#include "core/scalar/complex.h"
#define WK_BY_FIELD(name, x) _Generic((x), float : name##_float, double : name##_double, wk_complex : name##_wk_complex)
#else
#define WK_BY_FIELD(name, x) WK_FOR_TYPE(name, any)
#endif

/* x - y z */
#define wk_less_product(x, y, z) WK_BY_FIELD(wk_less_product, x)(x, y, z)
#define wk_quotient(x, y) WK_BY_FIELD(wk_quotient, x)(x, y)
#define wk_conjugate_if(condition, x) WK_BY_FIELD(wk_conjugate_if, x)(condition, x)
#define wk_real_part(x) WK_BY_FIELD(wk_real_part, x)(x)
/* The sum of the parts' sizes, by which LAPACK chooses pivots. */
#define wk_taxicab(x) WK_BY_FIELD(wk_taxicab, x)(x)
/* A real number, in the type of x. */
#define wk_like(x, real) WK_BY_FIELD(wk_like, x)(x, real)

#define WK_REAL_FIELD(T)                                                                                               \
  WK_INLINE T WK_FOR_TYPE(wk_less_product, T)(T x, T y, T z) { return x - y * z; }                                     \
  WK_INLINE T WK_FOR_TYPE(wk_quotient, T)(T x, T y) { return x / y; }                                                  \
  WK_INLINE T WK_FOR_TYPE(wk_conjugate_if, T)(bool condition, T x) { return (void)condition, x; }                      \
  WK_INLINE T WK_FOR_TYPE(wk_real_part, T)(T x) { return x; }                                                          \
  WK_INLINE T WK_FOR_TYPE(wk_taxicab, T)(T x) { return fabs(x); }                                                      \
  WK_INLINE T WK_FOR_TYPE(wk_like, T)(T x, double real) { return (void)x, (T)real; }
WK_REAL_FIELD(float)
WK_REAL_FIELD(double)

WK_INLINE wk_complex WK_FOR_TYPE(wk_less_product, wk_complex)(wk_complex x, wk_complex y, wk_complex z) {
  return wk_complex_sub(x, wk_complex_mul(y, z));
}
WK_INLINE wk_complex WK_FOR_TYPE(wk_quotient, wk_complex)(wk_complex x, wk_complex y) { return wk_complex_div(x, y); }
WK_INLINE wk_complex WK_FOR_TYPE(wk_conjugate_if, wk_complex)(bool condition, wk_complex x) {
  return condition ? wk_complex_conj(x) : x;
}
WK_INLINE double WK_FOR_TYPE(wk_real_part, wk_complex)(wk_complex x) { return x.re; }
WK_INLINE double WK_FOR_TYPE(wk_taxicab, wk_complex)(wk_complex x) { return fabs(x.re) + fabs(x.im); }
WK_INLINE wk_complex WK_FOR_TYPE(wk_like, wk_complex)(wk_complex x, double real) {
  return (void)x, wk_complex_of(real, 0);
}

#define WK_SWAP(x, y)                                                                                                  \
  do {                                                                                                                 \
    const T held_ = (x);                                                                                               \
    (x) = (y);                                                                                                         \
    (y) = held_;                                                                                                       \
  } while (0)

/* Multiplies packed x by I - tau v v^H, where v has its elements `step` apart and its first is taken to be 1. */
#define WK_REFLECT(x, length, tau, v, step)                                                                            \
  do {                                                                                                                 \
    const T zero_ = wk_like(tau, 0), one_ = wk_like(tau, 1);                                                           \
    T minus_dot_ = wk_less_product(zero_, one_, (x)[0]);                                                               \
    for (int64_t i_ = 1; i_ < (length); i_++)                                                                          \
      minus_dot_ = wk_less_product(minus_dot_, wk_conjugate_if(true, (v)[i_ * (step)]), (x)[i_]);                      \
    const T amount_ = wk_less_product(zero_, tau, minus_dot_);                                                         \
    (x)[0] = wk_less_product((x)[0], one_, amount_);                                                                   \
    for (int64_t i_ = 1; i_ < (length); i_++) (x)[i_] = wk_less_product((x)[i_], (v)[i_ * (step)], amount_);           \
  } while (0)

/* Replaces (u, v) by the solution of {{p, q}, {r, s}} x = (u, v), where q and r are the large elements. */
#define WK_SOLVE_PAIR(p, q, r, s, u, v)                                                                                \
  do {                                                                                                                 \
    const T p_ = wk_quotient(p, q), s_ = wk_quotient(s, r), u_ = wk_quotient(u, q), v_ = wk_quotient(v, r);            \
    const T one_ = wk_like(p_, 1), divisor_ = wk_less_product(one_, p_, s_);                                           \
    const T first_ = wk_less_product(v_, s_, u_), second_ = wk_less_product(u_, p_, v_);                               \
    (u) = wk_quotient(first_, divisor_);                                                                               \
    (v) = wk_quotient(second_, divisor_);                                                                              \
  } while (0)

#endif
