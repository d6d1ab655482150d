/* Maps that have quicker loops on the cpu for some inputs. To operators and other devices they are plain maps.

   WK_MAP_WITH_SHORTCUT(name, expression, condition, shortcut) is WK_MAP(name, FLOAT, expression), for an expression
   that would not vectorise. Each block of elements that all meet `condition` gets `shortcut` instead.
   WK_MAP_WITH_FLOAT_SHORTCUT is the same for a shortcut that has only a float's precision.

   WK_MAP_NARROW(name, types, narrow, expression) is WK_MAP with more loops, which spare small integers the trip through
   int64 where the operands and the result have one dtype. `narrow` is MASKS (bool), WORDS (uint8, int32) or BOTH.
   WK_MAP_COMPLEX_PAIRS(name, expression) does the same for complex64 and an expression in x and y. */
#ifndef WK_CPU_SHORTCUTS_H
#define WK_CPU_SHORTCUTS_H

#include "cpu/kernel.h"

typedef struct wk_shortcut {
  wk_map_loop *general[WK_DTYPE_COUNT][WK_ISA_COUNT];
  wk_map_loop *condition[WK_DTYPE_COUNT][WK_ISA_COUNT];
  wk_map_loop *shortcut[WK_DTYPE_COUNT][WK_ISA_COUNT];
} wk_shortcut;

static inline void wk_take_shortcut(const wk_shortcut *loops, wk_dtype dtype, int64_t n, void *out,
                                    const void *const *in, const double *constants) {
  enum { BLOCK = 512 };
  int size = wk_dtypes[dtype].size;
  for (int64_t first = 0; first < n; first += BLOCK) {
    int64_t count = n - first < BLOCK ? n - first : BLOCK;
    const void *block[WK_MAP_INPUTS];
    for (int i = 0; i < WK_MAP_INPUTS; i++) block[i] = (const char *)in[i] + first * size;
    uint8_t met[BLOCK];
    loops->condition[dtype][wk_cpu_isa](count, met, block, constants);
    wk_map_loop *loop = (memchr(met, 0, (size_t)count) ? loops->general : loops->shortcut)[dtype][wk_cpu_isa];
    loop(count, (char *)out + first * size, block, constants);
  }
}

#define WK_DESCRIBE_MAP(name, types, text, ...)                                                                        \
  static wk_map_loops name##_loops = {__VA_ARGS__};                                                                    \
  WK_KERNEL_CALLED(name) = {#name, text, 0 WK_MAP_##types(WK_DTYPE_BIT, name, 0), WK_YIELDS_##types, name##_loops};    \
  WK_REGISTER_KERNEL(name, WK_MAP_ELEMENTS)

#define WK_MAP_CONDITION(X, name, ...)                                                                                 \
  WK_AS_FLOAT(X, name, uint8_t, __VA_ARGS__) WK_AS_DOUBLE(X, name, uint8_t, __VA_ARGS__)

#define WK_DEFINE_CHOOSING_LOOP(name, dtype, ...)                                                                      \
  WK_UNCLONED(name##_##dtype, (int64_t n, void *out, const void *const *in, const double *constants),                  \
              { wk_take_shortcut(&name##_choices, dtype, n, out, in, constants); })

#define WK_SHORTCUT_FROM(name, text, expression, condition, shortcut)                                                  \
  WK_ITEMS_FLOAT(WK_DEFINE_MAP_LOOP, name##_general, expression)                                                       \
  WK_MAP_CONDITION(WK_DEFINE_MAP_LOOP, name##_condition, condition)                                                    \
  WK_MAP_FLOAT(WK_DEFINE_MAP_LOOP, name##_shortcut, shortcut)                                                          \
  static const wk_shortcut name##_choices = {{WK_ITEMS_FLOAT(WK_LIST_LOOP, name##_general, 0)},                        \
                                             {WK_MAP_CONDITION(WK_LIST_LOOP, name##_condition, 0)},                    \
                                             {WK_MAP_FLOAT(WK_LIST_LOOP, name##_shortcut, 0)}};                        \
  WK_ITEMS_FLOAT(WK_DEFINE_CHOOSING_LOOP, name, 0)                                                                     \
  WK_DESCRIBE_MAP(name, FLOAT, text, WK_ITEMS_FLOAT(WK_LIST_LOOP, name, 0))

#define WK_MAP_WITH_SHORTCUT(name, expression, ...) WK_SHORTCUT_FROM(name, #expression, expression, __VA_ARGS__)
#define WK_MAP_WITH_FLOAT_SHORTCUT(name, expression, condition, shortcut)                                              \
  WK_SHORTCUT_FROM(name, #expression, expression, sizeof(T) == sizeof(float) && (condition),                           \
                   sizeof(T) == sizeof(float) ? (T)(shortcut) : 0)

#define WK_AS_NARROW(X, name, dtype, T, ...) X(name, dtype, T, T, T, WK_CLONED, WK_CLONES, __VA_ARGS__)
#define WK_NARROW_MASKS(X, name, ...) WK_AS_NARROW(X, name, WK_BOOL, uint8_t, __VA_ARGS__)
#define WK_NARROW_WORDS(X, name, ...)                                                                                  \
  WK_AS_NARROW(X, name, WK_UINT8, uint8_t, __VA_ARGS__) WK_AS_NARROW(X, name, WK_INT32, int32_t, __VA_ARGS__)
#define WK_NARROW_BOTH(...) WK_NARROW_MASKS(__VA_ARGS__) WK_NARROW_WORDS(__VA_ARGS__)

#define WK_MAP_NARROW(name, types, narrow, expression)                                                                 \
  WK_MAP_##types(WK_DEFINE_MAP_LOOP, name, expression) WK_NARROW_##narrow(WK_DEFINE_MAP_LOOP, name, expression)        \
      WK_DESCRIBE_MAP(name, types, #expression,                                                                        \
                      WK_MAP_##types(WK_LIST_LOOP, name, 0) WK_NARROW_##narrow(WK_LIST_LOOP, name, 0))

/* The elements of complex64 are widened inside the loop, which reads and writes parts so that it is vectorised. */
#define WK_MAP_COMPLEX_PAIRS(name, expression)                                                                         \
  WK_MAP_COMPLEX(WK_DEFINE_MAP_LOOP, name, expression)                                                                 \
  WK_INLINE void name##_pair(float *out, const float *x_, const float *y_) {                                           \
    const wk_complex x = {x_[0], x_[1]}, y = {y_[0], y_[1]}, result = (expression);                                    \
    out[0] = (float)result.re;                                                                                         \
    out[1] = (float)result.im;                                                                                         \
  }                                                                                                                    \
  WK_CLONED(name##_pairs, (int64_t n, void *out, const void *const *in, WK_UNUSED const double *constants), {          \
    const float *x = in[0], *y = in[1];                                                                                \
    WK_SIMD                                                                                                            \
    for (int64_t i = 0; i < n; i++) name##_pair((float *)out + 2 * i, x + 2 * i, y + 2 * i);                           \
  })                                                                                                                   \
  WK_DESCRIBE_MAP(name, COMPLEX, #expression, [WK_COMPLEX64] = WK_CLONES(name##_pairs),                                \
                  WK_MAP_COMPLEX(WK_LIST_LOOP, name, 0))

#endif
