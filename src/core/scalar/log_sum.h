/* Adding probabilities that are held as logarithms. */
#ifndef WK_CORE_SCALAR_LOG_SUM_H
#define WK_CORE_SCALAR_LOG_SUM_H

#ifndef __CUDACC_RTC__
#include "core/scalar/math.h"
#endif

#define wk_log_sum_of_three(x, y, z) WK_BY_TYPE(wk_log_sum, x)(x, y, z)
WK_GENERIC(wk_log_sum, (x, y, z), {
  T larger = x > y ? x : y, largest = larger > z ? larger : z, shift = largest == -WK_INFINITY ? 0 : largest;
  return shift + wk_math_log(wk_math_exp(x - shift) + wk_math_exp(y - shift) + wk_math_exp(z - shift));
})

#endif
