/* Declares a kernel for WK_REDUCE.

   WK_FOLD(name, types, expression) defines name_kernel from an associative, commutative expression in x and y. Other
   devices see a map; the cpu gets loops that keep the running value in registers. `types` is REAL, COMPLEX, or ORDERED:
   as REAL, for an expression that picks x or y and so can take bytes as they are. */
#ifndef WK_CPU_FOLD_H
#define WK_CPU_FOLD_H

#include "core/scalar/fold.h"
#include "cpu/kernel.h"

/* Combines `count` elements, which is not 0, into each of out[0 .. width). Across rows, out[j] has those from
   in[j * stride]; down columns, it has in[j], in[j + stride] and so on, and `out` may be the first row. */
typedef void wk_fold_loop(void *out, int64_t width, const void *in, int64_t count, int64_t stride);

typedef struct wk_fold_loops {
  wk_fold_loop *rows[WK_ISA_COUNT], *columns[WK_ISA_COUNT];
} wk_fold_loops;

#define WK_FOLD_REAL WK_MAP_REAL
#define WK_FOLD_COMPLEX WK_MAP_COMPLEX
#define WK_FOLD_ORDERED(X, name, ...)                                                                                  \
  WK_MAP_REAL(X, name, __VA_ARGS__) X(name, WK_UINT8, uint8_t, T, double, WK_CLONED, WK_CLONES, __VA_ARGS__)

#define WK_DEFINE_FOLD_LOOPS(name, dtype, Element, Result, Constant, define, list, ...)                                \
  WK_INLINE Element name##_##dtype(Element x, Element y) { return __VA_ARGS__; }                                       \
  define(name##_##dtype##_rows, (void *out, int64_t width, const void *in, int64_t count, int64_t stride), {           \
    typedef Element T;                                                                                                 \
    for (int64_t j = 0; j < width; j++) {                                                                              \
      const T *row = (const T *)in + j * stride;                                                                       \
      T total;                                                                                                         \
      WK_FOLD_OVER(total, name##_##dtype, i, count, row[i]);                                                           \
      ((T *)out)[j] = total;                                                                                           \
    }                                                                                                                  \
  }) define(name##_##dtype##_columns, (void *out, int64_t width, const void *in, int64_t count, int64_t stride), {     \
    typedef Element T;                                                                                                 \
    const T *before = in, *row = before + stride;                                                                      \
    if (count == 1) memmove(out, in, (size_t)width * sizeof(T));                                                       \
    for (; count > 4; count -= 4, row += 4 * stride, before = out)                                                     \
      WK_EACH_VECTOR_LANE (j, width) {                                                                                 \
        T near = name##_##dtype(row[j], row[stride + j]);                                                              \
        T far = name##_##dtype(row[2 * stride + j], row[3 * stride + j]);                                              \
        ((T *)out)[j] = name##_##dtype(before[j], name##_##dtype(near, far));                                          \
      }                                                                                                                \
    for (; count > 1; count--, row += stride, before = out)                                                            \
      WK_EACH_VECTOR_LANE (j, width) ((T *)out)[j] = name##_##dtype(before[j], row[j]);                                \
  })

#define WK_LIST_FOLD_LOOPS(name, dtype, Element, Result, Constant, define, list, ...)                                  \
  [dtype] = {list(name##_##dtype##_rows), list(name##_##dtype##_columns)},

#define WK_FOLD(name, types, ...)                                                                                      \
  WK_FOLD_##types(WK_DEFINE_FOLD_LOOPS, name, __VA_ARGS__) static const wk_fold_loops name##_loops[WK_DTYPE_COUNT] = { \
      WK_FOLD_##types(WK_LIST_FOLD_LOOPS, name, 0)};                                                                   \
  WK_KERNEL_CALLED(name) = {#name, #__VA_ARGS__, (0 WK_FOLD_##types(WK_DTYPE_BIT, name, 0)) & ~(1U << WK_UINT8),       \
                            false, name##_loops};                                                                      \
  WK_REGISTER_KERNEL(name, WK_MAP_ELEMENTS)

#endif
