/* Loops for item kernels that combine many elements, laid out so that a cpu vectorises them without the compiler
   reordering any arithmetic. T is the kernel's element type. */
#ifndef WK_CORE_SCALAR_FOLD_H
#define WK_CORE_SCALAR_FOLD_H

#ifndef __CUDACC_RTC__
#include "core/scalar/math.h"
#endif

/* The most columns that an item takes side by side. On a GPU it is one, as the driver sets a kernel's arrays aside for
   every thread that the card can hold. */
#ifdef __CUDACC_RTC__
#define WK_SIDE_BY_SIDE(most) 1
#else
#define WK_SIDE_BY_SIDE(most) (most)
#endif

#define WK_PLUS(x, y) ((x) + (y))
/* x if it is `beyond` y, by > or <, and else y; NaN if either is. Unlike one nested choice, gcc vectorises this. */
#define WK_EXTREME(x, beyond, y) (((x)beyond(y) ? (x) : (y)) - ((x) != (x) ? (x) : 0))

/* WK_SUM_OVER sets `total` to the sum of `term` for each i below `count`, which is not 0. On a GPU a warp shares the
   work if the item has a whole one, so every thread of the item must come to it: it cannot be inside WK_EACH_LANE.
   The cpu also has WK_FOLD_OVER, which joins the terms with any function. */
#ifdef __CUDACC_RTC__
#define WK_SUM_OVER(total, i, count, term)                                                                             \
  do {                                                                                                                 \
    const bool shared_ = blockDim.x >= 32;                                                                             \
    T part_ = 0;                                                                                                       \
    for (int64_t i = shared_ ? threadIdx.x % 32 : 0; i < (count); i += shared_ ? 32 : 1) part_ += (term);              \
    (total) = shared_ ? across_warp(part_, WARP, [](T x_, T y_) { return x_ + y_; }) : part_;                          \
  } while (0)
#else
#define WK_TERM_AT(place, i, term)                                                                                     \
  __extension__({                                                                                                      \
    const int64_t i = (place);                                                                                         \
    (term);                                                                                                            \
  })
#define WK_FOLD_HALF(combine, half)                                                                                    \
  if (width_ > (half))                                                                                                 \
    WK_EACH_VECTOR_LANE (l_, half) part_[l_] = combine(part_[l_], part_[l_ + (half)]);
/* Taking four vectors in a step hides the latency of the running part. The last vector overlaps the one before, and
   its lanes that have had their term keep what they hold. */
#define WK_FOLD_OVER(total, combine, i, count, term)                                                                   \
  do {                                                                                                                 \
    enum { width_ = 64 / sizeof(T) };                                                                                  \
    const int64_t count_ = (count), step_ = width_;                                                                    \
    int64_t at_ = 1;                                                                                                   \
    if (count_ >= step_) {                                                                                             \
      T part_[64];                                                                                                     \
      WK_EACH_VECTOR_LANE (l_, step_) part_[l_] = WK_TERM_AT(l_, i, term);                                             \
      for (at_ = step_; at_ + 4 * step_ <= count_; at_ += 4 * step_)                                                   \
        WK_EACH_VECTOR_LANE (l_, step_) {                                                                              \
          T a_ = WK_TERM_AT(at_ + l_, i, term), b_ = WK_TERM_AT(at_ + step_ + l_, i, term);                            \
          T c_ = WK_TERM_AT(at_ + 2 * step_ + l_, i, term), d_ = WK_TERM_AT(at_ + 3 * step_ + l_, i, term);            \
          part_[l_] = combine(part_[l_], combine(combine(a_, b_), combine(c_, d_)));                                   \
        }                                                                                                              \
      for (; at_ + step_ <= count_; at_ += step_)                                                                      \
        WK_EACH_VECTOR_LANE (l_, step_) part_[l_] = combine(part_[l_], WK_TERM_AT(at_ + l_, i, term));                 \
      if (at_ < count_)                                                                                                \
        WK_EACH_VECTOR_LANE (l_, step_) {                                                                              \
          const T held_ = part_[l_], joined_ = combine(held_, WK_TERM_AT(count_ - step_ + l_, i, term));               \
          part_[l_] = (int)l_ < (int)(at_ + step_ - count_) ? held_ : joined_;                                         \
        }                                                                                                              \
      WK_FOLD_HALF(combine, 32) WK_FOLD_HALF(combine, 16) WK_FOLD_HALF(combine, 8) WK_FOLD_HALF(combine, 4);           \
      (total) = combine(combine(part_[0], part_[2]), combine(part_[1], part_[3]));                                     \
    } else {                                                                                                           \
      (total) = WK_TERM_AT(0, i, term);                                                                                \
      for (; at_ < count_; at_++) (total) = combine(total, WK_TERM_AT(at_, i, term));                                  \
    }                                                                                                                  \
  } while (0)
#define WK_SUM_OVER(total, i, count, term) WK_FOLD_OVER(total, WK_PLUS, i, count, term)
#endif

/* What a sum may take of each element: its square, its size, or itself unless it is NaN. */
typedef enum wk_terms { WK_SQUARES, WK_SIZES, WK_NUMBERS } wk_terms;
#define WK_TERM(terms, x) ((terms) == WK_SQUARES ? (x) * (x) : (terms) == WK_SIZES ? fabs(x) : (x) == (x) ? (x) : 0)
/* Runs a statement with `terms` as a constant, which a loop needs if it is to be vectorised. */
#define WK_WITH_TERMS(terms, given, ...)                                                                               \
  if ((given) == WK_SQUARES) {                                                                                         \
    const wk_terms terms = WK_SQUARES;                                                                                 \
    __VA_ARGS__;                                                                                                       \
  } else if ((given) == WK_SIZES) {                                                                                    \
    const wk_terms terms = WK_SIZES;                                                                                   \
    __VA_ARGS__;                                                                                                       \
  } else {                                                                                                             \
    const wk_terms terms = WK_NUMBERS;                                                                                 \
    __VA_ARGS__;                                                                                                       \
  }

/* Sets `mean`, and `rstd` to 1 / sqrt(variance + eps), for the n elements at x; unless `centre`, the mean is taken as
   0. Measuring from the first element makes the mean of a constant row exact. */
#define WK_ROW_MOMENTS(mean, rstd, x, n, centre, eps)                                                                  \
  do {                                                                                                                 \
    T sum_ = 0;                                                                                                        \
    if (centre) WK_SUM_OVER(sum_, i_, n, (x)[i_] - (x)[0]);                                                            \
    (mean) = (centre) ? (x)[0] + sum_ / (T)(n) : 0;                                                                    \
    WK_SUM_OVER(sum_, i_, n, ((x)[i_] - (mean)) * ((x)[i_] - (mean)));                                                 \
    (rstd) = 1 / sqrt(sum_ / (T)(n) + (T)(eps));                                                                       \
  } while (0)

/* Walks along the middle of packed [outer, n, inner], with ints {n, inner, columns in an item}. Each column has a
   `state`, set by the initialiser `start`. The statements run for each `place` from 0, whose element is `at`. */
enum { WK_MOST_SCAN_COLUMNS = WK_SIDE_BY_SIDE(256) };
#define WK_WALK(State, start, ...)                                                                                     \
  const int64_t n = k->ints[0], inner = k->ints[1], groups_ = inner == 1 ? 1 : (inner + k->ints[2] - 1) / k->ints[2];  \
  const int64_t outer_ = inner == 1 ? item : item / groups_;                                                           \
  const int64_t column_ = (item - outer_ * groups_) * k->ints[2], base_ = outer_ * n * inner + column_;                \
  const int64_t width_ = inner - column_ < k->ints[2] ? inner - column_ : k->ints[2];                                  \
  State alone_ = start, states_[WK_MOST_SCAN_COLUMNS];                                                                 \
  if (width_ == 1) {                                                                                                   \
    for (int64_t place = 0, at = base_; place < n; place++, at += inner) {                                             \
      State *state = &alone_;                                                                                          \
      __VA_ARGS__                                                                                                      \
    }                                                                                                                  \
    return;                                                                                                            \
  }                                                                                                                    \
  for (int64_t j_ = 0; j_ < width_; j_++) states_[j_] = alone_;                                                        \
  for (int64_t place = 0; place < n; place++)                                                                          \
    WK_EACH_VECTOR_LANE (j_, width_) {                                                                                 \
      const int64_t at = base_ + place * inner + j_;                                                                   \
      State *state = states_ + j_;                                                                                     \
      __VA_ARGS__                                                                                                      \
    }

/* A walk from in[0] to out[0], in which each element `x` turns the running `total` into `step`. */
#define WK_SCAN(Total, start, step)                                                                                    \
  const T *in_ = (const T *)k->in[0].data;                                                                             \
  T *out_ = (T *)k->out[0].data;                                                                                       \
  WK_WALK(Total, start, const Total x = in_[at], total = *state; out_[at] = *state = (step);)

#endif
