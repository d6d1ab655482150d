/* What the optimizers' kernels share. */
#ifndef WK_CORE_SCALAR_DESCENT_H
#define WK_CORE_SCALAR_DESCENT_H

#ifndef __CUDACC_RTC__
#include "core/scalar/number.h"
#endif

/* How many elements of a parameter an item updates. */
enum { WK_DESCENT_RUN = 4096 };

/* Every rule's settings start with these. */
enum { WK_SETTING_LR, WK_SETTING_WEIGHT_DECAY, WK_SETTING_MAXIMIZE, WK_SETTING_OWN };

WK_INLINE int64_t wk_descent_count(const wk_frame *k, int64_t item) {
  int64_t left = k->ints[0] - item * WK_DESCENT_RUN;
  return left < WK_DESCENT_RUN ? left : (int64_t)WK_DESCENT_RUN;
}

/* The least normal number of this many bytes. The average of a gradient that has stopped decays below it and sticks
   there, where arithmetic is many times slower, so it is taken to zero instead. */
WK_INLINE double wk_least_normal(int64_t bytes) {
  return bytes == 4 ? 1.1754943508222875e-38 : 2.2250738585072014e-308;
}

#endif
